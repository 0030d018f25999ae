//! A topology that Java builds and submits, with Rust components under `ShellSpout` and `ShellBolt`.

use std::process::Command;
use std::{env, fs};

use storm_tests::{Journal, Storm, until};
use tempfile::TempDir;

use super::served::COUNT;
use super::{build_jar, run, storm_jars};
use crate::parts::{Outcomes, sorted};

const NAME: &str = "built-in-java";

pub(super) fn check() {
    let folder = TempDir::new().unwrap();
    let (jar, resources) = (
        folder.path().join("java.jar"),
        folder.path().join("classes/resources"),
    );
    fs::create_dir_all(&resources).unwrap();
    fs::copy(env::current_exe().unwrap(), resources.join("program")).unwrap();
    build_jar(folder.path(), &jar);
    let (jar, conf) = (jar.display(), env::var("STORM_CONF_DIR").unwrap());
    run(Command::new("java")
        .args(["-XX:TieredStopAtLevel=1", &format!("-Dstorm.jar={jar}")])
        .args([
            "-cp",
            &format!("{}:{conf}:{jar}", storm_jars()),
            "WithRust",
            NAME,
        ])
        .arg(folder.path()));
    let (storm, journal) = (Storm::adopt(NAME), Journal::new(folder.path(), true));

    until("the spout has every outcome", || {
        journal.count("numbers") > 0
    });
    // Java fails 3, Rust cannot read what Java makes of 4, and Rust fails 7.
    assert_eq!(Outcomes::of(&journal, "numbers").failed_values(), [3, 4, 7]);
    let chosen = journal.notes::<(u64, u64)>("chosen");
    assert!(chosen.iter().all(|(value, task)| value % 2 == *task));
    let expected = sorted((0..COUNT).filter(|value| ![3, 4, 7].contains(value)));
    assert_eq!(sorted(chosen.iter().map(|(value, _)| *value)), expected);

    storm.await_error(
        "noisy",
        "stream `default` from `scale` cannot be read: field `value`",
    );
    until("what was printed is in the log", || {
        let log = storm.log();
        log.contains("printed 999") && log.contains("written 999")
    });

    // Every child of `anchoring` is failed. They have no anchor, one and two.
    until("`four` has every outcome", || journal.count("four") > 0);
    let four = Outcomes::of(&journal, "four");
    assert_eq!((four.failed_values(), four.acked), (vec![1, 2, 3], vec![0]));

    // One call took longer than the subprocess timeout, and nothing was started again.
    assert_eq!(storm.log().matches("Launched subprocess").count(), 9);
}
