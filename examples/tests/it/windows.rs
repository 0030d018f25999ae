//! The examples of windows and joins.

use std::collections::BTreeMap;
use std::fmt::Write;

use crate::command_line::{command, fails, succeeds};

const ACCESS_LOG: &str = env!("CARGO_BIN_EXE_access-log");

/// Standard output and standard error.
fn access_log(log: impl AsRef<[u8]>) -> (String, String) {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, log).unwrap();
    let output = command(ACCESS_LOG, &[]).arg(file.path()).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (text(output.stdout), text(output.stderr))
}

fn line(time: &str, status: u16) -> String {
    format!("192.0.2.7 - - [31/Jan/2026:{time} +0000] \"GET / HTTP/1.1\" {status} 12\n")
}

const LOG: &str = r#"192.0.2.7 - - [31/Jan/2026:09:05:00 +0000] "GET / HTTP/1.1" 404 -
2001:db8::1 - ann [b] [31/Jan/2026:10:05:59 +0100] "GET /\" 500 \\" 200 7 "-" "curl [en] \"x\""
192.0.2.7 - - [30/Jan/2026:23:36:00 -0930] "-" 400 0 "-" "-"
192.0.2.8 - - [31/Jan/2026:09:05:00 +0000] "GET /café HTTP/1.1" 200 9
"#;
const COUNTS: &str = "2026-01-31T09:05:00Z\t200\t2\n\
                      2026-01-31T09:05:00Z\t404\t1\n\
                      2026-01-31T09:06:00Z\t400\t1\n";

#[test]
fn a_log_is_counted_by_utc_minute_however_it_was_saved() {
    let windows = format!("\u{feff}{}", LOG.trim_end().replace('\n', "\r\n\r\n"));
    let utf16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let latin1 = LOG.chars().map(|letter| letter as u8).collect();
    for saved in [LOG.into(), windows.into_bytes(), utf16, latin1] {
        let (counts, messages) = access_log(saved);
        assert_eq!(
            (&*counts, &*messages),
            (COUNTS, "4 lines, 0 late, 0 unparsable\n")
        );
    }
    assert_eq!(access_log("").0, "");
}

#[test]
fn a_line_is_late_beyond_sixty_seconds() {
    let times = ["09:06:30", "09:05:30", "09:05:29", "09:09:00", "09:06:31"];
    let (counts, messages) = access_log(times.map(|time| line(time, 200)).concat());
    let minutes = ["05", "06", "09"].map(|minute| format!("2026-01-31T09:{minute}:00Z\t200\t1\n"));
    assert_eq!(counts, minutes.concat());
    assert_eq!(messages, "5 lines, 2 late, 0 unparsable\n");
}

#[test]
fn an_unparsable_line_is_named_and_stops_nothing() {
    let good = line("09:05:00", 200);
    let log = [
        "\nnonsense\n".to_owned(),
        good.replace("31/Jan", "31/Feb"),
        good.replace("200", "2000"),
        "x".repeat(17 << 20) + "\n",
        good.clone(),
        good.replace('\n', "\r") + &good,
        good[..50].to_owned(),
    ];
    let (counts, messages) = access_log(log.concat());
    assert_eq!(counts, "2026-01-31T09:05:00Z\t200\t1\n");
    let expected = [
        "line 2 is unparsable: it has no [time]",
        "line 3 is unparsable: its time is not a date",
        "line 4 is unparsable: it has no status",
        "line 5 is unparsable: it has no [time]",
        "line 7 is unparsable: it has no line feed",
        "line 8 is unparsable: its request has no closing quote",
        "7 lines, 0 late, 6 unparsable",
    ];
    assert_eq!(messages.lines().count(), expected.len(), "{messages}");
    for (message, expected) in messages.lines().zip(expected) {
        assert!(message.starts_with(expected), "{messages}");
    }
}

#[test]
fn a_log_without_one_good_line_is_an_error() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "{\"json\": true}\n").unwrap();
    let mut from_stdin = command(ACCESS_LOG, &["-"]);
    fails(
        from_stdin.stdin(file.reopen().unwrap()),
        "no line is in the common",
    );
}

#[test]
fn a_day_of_shuffled_requests_has_exact_counts() {
    let mut random = fastrand::Rng::with_seed(6);
    let (mut log, mut counts) = (String::new(), BTreeMap::<_, u64>::new());
    for second in (0..86_000).step_by(4) {
        let second = second + random.u32(..=60);
        let minute = format!("{:02}:{:02}", second / 3600, second / 60 % 60);
        let status = random.choice([200, 304, 404, 500]).unwrap();
        log += &line(&format!("{minute}:{:02}", second % 60), status);
        *counts.entry((minute, status)).or_default() += 1;
    }
    let mut expected = String::new();
    for ((minute, status), count) in counts {
        writeln!(expected, "2026-01-31T{minute}:00Z\t{status}\t{count}").unwrap();
    }
    assert!(access_log(log).0 == expected);
}

#[test]
fn a_log_that_cannot_be_read_is_named() {
    let folder = tempfile::tempdir().unwrap();
    for path in [folder.path(), &folder.path().join("missing.log")] {
        fails(command(ACCESS_LOG, &[]).arg(path), path.to_str().unwrap());
    }
}

#[test]
fn join_gives_each_order_one_verdict() {
    let printed = succeeds(&mut command(
        env!("CARGO_BIN_EXE_join"),
        &["--orders", "3000"],
    ));
    let expected = (1..=3000).map(|id| match id % 5 == 0 || id % 7 == 0 {
        true => format!("order {id}\tunpaid"),
        false => format!("order {id}\tpaid after {} min", id % 7),
    });
    let (mut printed, mut expected) = (Vec::from_iter(printed.lines()), Vec::from_iter(expected));
    printed.sort();
    expected.sort();
    assert_eq!(printed, expected);
}

#[test]
fn rolling_top_words_ranks_each_window() {
    let program = env!("CARGO_BIN_EXE_rolling-top-words");
    let printed = succeeds(&mut command(
        program,
        &["--seconds", "1", "--window", "3", "--top", "2"],
    ));
    let count = |entry: &str| entry.split_once(' ').unwrap().1.parse::<u64>().unwrap();
    let rankings = printed
        .lines()
        .map(|line| Vec::from_iter(line.split('\t').map(count)));
    let rankings = Vec::from_iter(rankings);
    assert!(
        rankings.len() >= 3,
        "each word is in three windows: {printed}"
    );
    assert_eq!(rankings.iter().map(Vec::len).max(), Some(2), "{printed}");
    assert!(
        rankings
            .iter()
            .all(|counts| counts.iter().rev().is_sorted()),
        "{printed}"
    );
}
