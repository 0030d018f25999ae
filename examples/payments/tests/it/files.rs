//! From a file to files.

use std::fs;
use std::path::Path;

use crate::model::{Payment, Results, payments};
use crate::program::{command, kill_20_times};

fn arguments(folder: &Path) -> Vec<String> {
    let path = |name: &str| folder.join(name).display().to_string();
    let options = ["state", "totals", "alerts"].map(|name| format!("--{name}={}", path(name)));
    [path("input")].into_iter().chain(options).collect()
}

fn lines(path: &Path) -> Vec<String> {
    fs::read_to_string(path)
        .unwrap_or_default()
        .lines()
        .map(String::from)
        .collect()
}

/// Gives its standard error too.
fn run_to_the_end(folder: &Path) -> (Results, String) {
    let output = command(&arguments(folder)).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let results = Results::parse(
        &lines(&folder.join("totals")),
        &lines(&folder.join("alerts")),
    );
    (results, String::from_utf8(output.stderr).unwrap())
}

#[test]
fn twenty_kills_change_nothing_and_neither_does_another_run() {
    let (folder, payments) = (tempfile::tempdir().unwrap(), payments(30_000));
    let (folder, expected) = (folder.path(), Results::of(&payments));
    fs::write(
        folder.join("input"),
        Vec::from_iter(payments.iter().map(Payment::line)).join("\n"),
    )
    .unwrap();
    kill_20_times(&arguments(folder), "--interval 40 --rate 1000", || {
        lines(&folder.join("totals")).len()
    });
    assert!(lines(&folder.join("totals")).len() < expected.totals.len());
    for _ in 0..2 {
        run_to_the_end(folder).0.assert_equal(&expected);
    }
}

#[test]
fn a_file_from_windows_with_a_bad_line_gives_the_same() {
    let (folder, payments) = (tempfile::tempdir().unwrap(), payments(300));
    let text = Vec::from_iter(payments.iter().map(Payment::line)).join("\r\n\r\n");
    fs::write(
        folder.path().join("input"),
        format!("\u{feff}{{\"id\": 1}}\r\n{text}\r\n"),
    )
    .unwrap();
    let (results, complaints) = run_to_the_end(folder.path());
    results.assert_equal(&Results::of(&payments));
    assert!(
        complaints.contains("line 1: missing field `card`"),
        "{complaints}"
    );
}
