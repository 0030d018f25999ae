//! `word-count` on files as people save them, and on a whole book.

mod counts;

use std::io::Write;
use std::path::Path;
use std::process::{Command, Output, Stdio};

use crate::counts::{bible, saved_counts};

fn word_count(file: &Path, flags: &[&str]) -> Output {
    Command::new(env!("CARGO_BIN_EXE_word-count"))
        .arg(file)
        .args(flags)
        .output()
        .unwrap()
}

fn of_bytes(text: &[u8], flags: &[&str]) -> Output {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    word_count(file.path(), flags)
}

fn counts(output: Output) -> String {
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn complaint(output: Output) -> String {
    assert!(
        !output.status.success() && output.stdout.is_empty(),
        "{output:?}"
    );
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn how_a_file_was_saved_changes_nothing() {
    let utf16: Vec<u8> = "\u{feff}b a\r\nb B é b a"
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let saved = [
        "b a\nb B é b a\n".as_bytes(),
        "\u{feff}b a\r\n\r\nb B\té b a".as_bytes(),
        &utf16,
    ];
    for text in saved {
        assert_eq!(counts(of_bytes(text, &[])), "3\tb\n2\ta\n1\tB\n1\té\n");
    }
    assert_eq!(counts(of_bytes(saved[0], &["--top", "1"])), "3\tb\n");
    assert_eq!(counts(of_bytes(b"", &[])), "");
}

#[test]
fn a_file_that_cannot_be_read_is_named() {
    let folder = tempfile::tempdir().unwrap();
    for path in [folder.path(), &folder.path().join("missing.txt")] {
        let message = complaint(word_count(path, &[]));
        assert!(message.contains(path.to_str().unwrap()), "{message}");
    }
    let message = complaint(of_bytes(b"fine\ncaf\xe9\n", &[]));
    assert!(
        message.contains("line 2: it is not UTF-8 text"),
        "{message}"
    );
    let message = complaint(of_bytes(&vec![b'x'; 17 << 20], &[]));
    assert!(
        message.contains("line 1: it is longer than 16 MiB"),
        "{message}"
    );
}

#[test]
fn counts_go_to_one_file_for_each_task() {
    let folder = tempfile::tempdir().unwrap();
    let out = folder.path().join("counts");
    let printed = counts(of_bytes(b"b a b", &["--out", out.to_str().unwrap()]));
    assert_eq!(printed, "");
    assert_eq!(std::fs::read_dir(&out).unwrap().count(), 2);
    assert_eq!(saved_counts(&out), ["1\ta", "2\tb"]);
}

#[test]
#[ignore = "needs Debian's bible-kjv; scripts/test runs it"]
fn the_king_james_bible_has_the_counts_that_coreutils_gives() {
    let folder = tempfile::tempdir().unwrap();
    let expected = bible(folder.path());
    assert!(counts(word_count(&folder.path().join("kjv.txt"), &[])) == expected);
}

#[test]
fn a_pipe_is_counted_although_standard_error_is_closed() {
    let (reader, closed) = std::io::pipe().unwrap();
    drop(reader);
    let mut command = Command::new(env!("CARGO_BIN_EXE_word-count"));
    command
        .arg("-")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped());
    let mut running = command.stderr(closed).spawn().unwrap();
    running.stdin.take().unwrap().write_all(b"b a b").unwrap();
    assert_eq!(counts(running.wait_with_output().unwrap()), "2\tb\n1\ta\n");
}
