//! The counts that `word-count` should give, and those that it has saved.

use std::path::Path;
use std::process::Command;

/// The lines of all tasks' files, sorted.
pub(crate) fn saved_counts(folder: &Path) -> Vec<String> {
    let read = |task| std::fs::read_to_string(folder.join(format!("count-{task}.tsv")));
    let text: String = (0..2).flat_map(read).collect();
    let mut lines: Vec<_> = text.lines().map(String::from).collect();
    lines.sort();
    lines
}

/// Writes the King James Bible to `kjv.txt`, and gives its counts by coreutils.
pub(crate) fn bible(folder: &Path) -> String {
    let script = r#"set -eo pipefail; export LC_ALL=C
        bible -f gen1:1-rev22:21 >kjv.txt
        tr -s '[:space:]' '\n' <kjv.txt | sort | uniq -c | sort -k1,1nr -k2 | awk '{print $1 "\t" $2}'"#;
    let expected = Command::new("bash")
        .args(["-c", script])
        .current_dir(folder)
        .output();
    let expected = String::from_utf8(expected.unwrap().stdout).unwrap();
    let words = expected
        .lines()
        .map(|line| line.split('\t').next().unwrap().parse::<u64>().unwrap());
    assert_eq!(words.sum::<u64>(), 820_736);
    expected
}
