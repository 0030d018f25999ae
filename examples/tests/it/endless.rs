//! The examples that run for a given time.

use std::process::Command;

fn stdout_after_a_second(program: &str) -> String {
    let output = Command::new(program)
        .args(["--seconds", "1"])
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn exclamation_appends_six_marks() {
    let printed = stdout_after_a_second(env!("CARGO_BIN_EXE_exclamation"));
    assert!(printed.lines().count() >= 10, "{printed}");
    for line in printed.lines() {
        let word = line.strip_suffix("!!!!!!").unwrap();
        assert!(word.chars().all(char::is_alphabetic), "{line}");
    }
}

#[test]
fn classify_counts_both_streams() {
    let printed = stdout_after_a_second(env!("CARGO_BIN_EXE_classify"));
    for stream in ["geThan\t", "lessThan\t"] {
        let latest = printed
            .lines()
            .rev()
            .find_map(|line| line.strip_prefix(stream));
        assert!(latest.unwrap().parse::<u64>().unwrap() > 0, "{printed}");
    }
}
