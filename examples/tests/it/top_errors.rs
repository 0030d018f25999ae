//! The example of stream operators.

use crate::command_line::{command, fails};

const TOP_ERRORS: &str = env!("CARGO_BIN_EXE_top-errors");

#[test]
fn each_minute_has_its_three_worst_paths_and_a_bad_line_is_named() {
    let hits = [
        (5, "/a", 500),
        (61, "/z", 503),
        (9, "/B", 502),
        (9, "/b", 500),
        (10, "/c", 500),
        (11, "/d", 500),
        (12, "/d", 200),
    ];
    let line = |(second, path, status)| {
        format!(
            "{}\r\n",
            serde_json::json!({"ts": second * 1_000, "path": path, "status": status})
        )
    };
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(
        &file,
        format!("\u{feff}{}\r\noops\r\n", hits.map(line).concat()),
    )
    .unwrap();
    let output = command(TOP_ERRORS, &[]).arg(file.path()).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let (out, log) = (
        String::from_utf8(output.stdout).unwrap(),
        String::from_utf8(output.stderr).unwrap(),
    );
    let lines = Vec::from_iter(out.lines());
    assert_eq!(lines.len(), 2, "{out}");
    assert!(
        lines[0].contains(r#"start: 0, end: 60000, value: [("/b", 2), ("/a", 1), ("/c", 1)]"#),
        "{out}"
    );
    assert!(
        lines[1].contains(r#"[("/z", 1)]"#) && log.contains("line 9"),
        "{out}{log}"
    );
    fails(
        &mut command(TOP_ERRORS, &["missing.jsonl"]),
        "missing.jsonl",
    );
}
