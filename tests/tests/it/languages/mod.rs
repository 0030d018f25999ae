//! Java and Python components in our topologies, and ours in theirs.

mod children;
mod in_java;
mod mixed;
mod mock_storm;
mod protocol;
mod served;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use libtest_mimic::Trial;
use storm_cluster::Shell;
use storm_tests::{Case, Journal};

pub(crate) use self::served::serve_if_asked;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures");

pub(crate) fn cases() -> Vec<Case> {
    [children::cases(), mixed::cases()].concat()
}

pub(crate) fn trials() -> Vec<Trial> {
    let mut trials = protocol::trials();
    trials.push(trial("storm::built-in-java", in_java::check).with_ignored_flag(true));
    trials
}

fn trial(name: &str, check: fn()) -> Trial {
    Trial::test(name, move || {
        check();
        Ok(())
    })
}

/// A class of `components.py`, in the virtualenv of `scripts/python-env`.
fn python(class: &str, journal: &Journal) -> Shell {
    let home = || Some(Path::new(&env::var_os("HOME")?).join(".cache"));
    let cache = env::var_os("XDG_CACHE_HOME")
        .map(PathBuf::from)
        .or_else(home);
    let python = cache.unwrap().join("storm-rs/python/bin/python");
    assert!(python.exists(), "run scripts/python-env first");
    Shell::new(python.to_str().unwrap())
        .args(["components.py", class])
        .env("JOURNAL", journal.folder().to_str().unwrap())
        .resources(format!("{FIXTURES}/python"))
}

#[track_caller]
pub(crate) fn run(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
}

pub(crate) fn storm_jars() -> String {
    env::var("STORM_HOME").expect("this test runs under scripts/with-storm") + "/lib/*"
}

/// Compiles the Java fixtures into `folder/classes`, and packs all that is there.
fn build_jar(folder: &Path, jar: &Path) {
    let classes = folder.join("classes");
    let sources = fs::read_dir(format!("{FIXTURES}/java")).unwrap();
    run(Command::new("javac")
        .args([
            "-J-XX:TieredStopAtLevel=1",
            "-Xlint:all,-path",
            "-Werror",
            "-proc:none",
        ])
        .args(["-cp", &storm_jars(), "-d"])
        .arg(&classes)
        .args(sources.map(|source| source.unwrap().path())));
    run(Command::new("jar")
        .arg("c0f")
        .arg(jar)
        .arg("-C")
        .arg(&classes)
        .arg("."));
}
