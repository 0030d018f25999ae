//! `transactional-count` prints what `word-count` does, whatever happens to it.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;
use std::{fs, thread};

use storm_core::Text;
use storm_core::state::Store;
use tempfile::TempDir;

use crate::command_line::{WORD_COUNT, fails, succeeds};

struct Files {
    text: PathBuf,
    state: PathBuf,
    folder: TempDir,
}

impl Files {
    fn with(text: impl AsRef<[u8]>) -> Self {
        let folder = TempDir::new().unwrap();
        fs::write(folder.path().join("text"), text).unwrap();
        Self {
            text: folder.path().join("text"),
            state: folder.path().join("state"),
            folder,
        }
    }

    fn count(&self) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_transactional-count"));
        command.arg(&self.text).arg("--state").arg(&self.state);
        command.args(["--batch-lines", "100"]);
        command
    }

    fn expected(&self) -> String {
        succeeds(Command::new(&*WORD_COUNT).arg(&self.text))
    }
}

fn words_counted(state: &Path) -> u64 {
    let (runtime, store) = (tokio::runtime::Runtime::new().unwrap(), Store::redb(state));
    let counts = runtime.block_on(store.read::<Text, u64>("count"));
    counts.unwrap().values().sum()
}

#[test]
fn twenty_kills_at_random_points_change_no_count() {
    const LINES: u64 = 4_000;
    const WORDS_PER_LINE: u64 = 8;
    let mut random = fastrand::Rng::with_seed(6);
    let mut word = || format!("w{} ", random.u32(..20) * random.u32(..20));
    let mut line = || String::from_iter((0..WORDS_PER_LINE).map(|_| word())) + "\n";
    let files = Files::with(String::from_iter((0..LINES).map(|_| line())));
    let expected = files.expected();
    let finish = || {
        assert!(succeeds(&mut files.count()) == expected);
        fs::remove_file(&files.state).unwrap();
    };
    let start = Instant::now();
    finish();
    let whole_run = start.elapsed();

    // Only kills that leave a part of the text counted are among the twenty.
    let (mut midway, mut counted) = (0, 0);
    for _ in 0..1_000 {
        let mut running = files.count().stdout(Stdio::null()).spawn().unwrap();
        thread::sleep(whole_run.mul_f64(random.f64() * 0.4));
        running.kill().unwrap();
        let status = running.wait().unwrap();
        assert!(status.success() || status.code().is_none(), "{status}");
        // Reading would recover the file, and that is for the next run to do.
        let copy = files.folder.path().join("copy");
        if fs::copy(&files.state, &copy).is_ok() {
            let before = std::mem::replace(&mut counted, words_counted(&copy));
            assert!(counted >= before, "{before} words have become {counted}");
        }
        if counted >= LINES * WORDS_PER_LINE {
            finish();
            counted = 0;
        }
        midway += u32::from(counted > 0);
        if midway == 20 {
            return finish();
        }
    }
    panic!("only {midway} kills came in the middle of a run");
}

#[test]
fn a_second_run_counts_only_the_lines_that_were_added() {
    let files = Files::with("\u{feff}b a\r\n\r\nb B\té b a\r\n");
    for _ in 0..2 {
        assert_eq!(succeeds(&mut files.count()), "3\tb\n2\ta\n1\tB\n1\té\n");
    }
    fs::write(&files.text, "b a\n\nb B\té b a\na a").unwrap();
    assert_eq!(succeeds(&mut files.count()), files.expected());
    assert_eq!(succeeds(files.count().args(["--top", "1"])), "4\ta\n");
    assert_eq!(succeeds(&mut Files::with("").count()), "");
}

#[test]
fn what_cannot_be_used_is_named_and_kept() {
    let files = Files::with("one text\n");
    succeeds(&mut files.count());
    fs::write(&files.text, "another text\n").unwrap();
    fails(&mut files.count(), "the counts of another text");
    assert_eq!(words_counted(&files.state), 2);

    fs::write(&files.state, "my notes").unwrap();
    fails(&mut files.count(), "state is damaged");
    assert_eq!(fs::read(&files.state).unwrap(), b"my notes");

    let files = Files::with(b"caf\xe9");
    fails(&mut files.count(), "line 1: it is not UTF-8 text");
    fs::remove_file(&files.text).unwrap();
    fails(&mut files.count(), files.text.to_str().unwrap());
}

#[test]
fn the_store_can_be_read_from_the_command_line() {
    let files = Files::with("b 7 b\n");
    let state = |options: &[&str]| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_transactional-count"));
        command
            .arg("state")
            .args(files.count().get_args())
            .args(options);
        command
    };
    assert_eq!(succeeds(&mut state(&[])), "The store is empty.\n");
    assert!(!files.state.exists());
    succeeds(&mut files.count());
    let stored = fs::read(&files.state).unwrap();

    let list: serde_json::Value = serde_json::from_str(&succeeds(&mut state(&["--json"]))).unwrap();
    assert_eq!(list["count"]["keys"], 2, "{list}");
    let table = succeeds(&mut state(&[]));
    assert!(
        table.contains("transactional state") && table.contains("\"committed\":"),
        "{table}"
    );
    let all = succeeds(&mut state(&["--component", "count"]));
    assert_eq!(
        all,
        "{\"key\":\"7\",\"value\":1}\n{\"key\":\"b\",\"value\":2}\n"
    );
    for (key, count) in [("b", "2\n"), ("\"b\"", "2\n"), ("7", "1\n")] {
        assert_eq!(
            succeeds(&mut state(&["--component", "count", "--key", key])),
            count
        );
    }
    fails(
        &mut state(&["--component", "count", "--key", "c"]),
        "no key c",
    );
    fails(&mut state(&["--component", "other"]), "stored nothing");
    assert!(fs::read(&files.state).unwrap() == stored);
}

#[test]
fn a_last_line_that_has_been_completed_since_is_counted_as_it_is_now() {
    let files = Files::with("");
    for text in [
        "a b\nst",
        "a b\nsto",
        "a b\nstorm b\nc",
        "a b\nstorm b\nc\n",
    ] {
        fs::write(&files.text, text).unwrap();
        assert_eq!(succeeds(&mut files.count()), files.expected(), "{text:?}");
    }
}

#[test]
fn a_missing_input_leaves_no_temporary_file() {
    for _ in 0..10 {
        let files = Files::with("");
        fs::remove_file(&files.text).unwrap();
        fails(&mut files.count(), "No such file");
        for left in fs::read_dir(files.folder.path()).unwrap() {
            assert_eq!(left.unwrap().path(), files.state);
        }
    }
}
