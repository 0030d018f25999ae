//! Whether a fold's memory follows its tuples: the same keys, and ever more tuples in one window.

use std::process::{Command, ExitCode};
use std::time::Duration;
use std::{env, fs};

use storm_benches::book;
use storm_benches::harness::{Run, Workload};
use storm_core::Result;

use crate::counting::{Counter, Length, count};

/// Holds the name of a contender. Each runs in a process of its own, for a peak of its own.
const CHILD: &str = "WINDOW_MEMORY_CONTENDER";

const CONTENDERS: [(&str, Counter, usize); 4] = [
    ("fold-200-copies", Counter::Fold, 200),
    ("fold-20-copies", Counter::Fold, 20),
    ("fold-2-copies", Counter::Fold, 2),
    ("tuples-2-copies", Counter::Tuples, 2),
];

pub fn workload() -> Workload {
    let workload = Workload::new("KiB at the peak, with all words in one window").rounds(3);
    CONTENDERS.iter().fold(workload, |workload, &(name, ..)| {
        workload.contender(name, move || in_a_child(name))
    })
}

fn in_a_child(name: &str) -> Result<Run> {
    let output = Command::new(env::current_exe()?)
        .env(CHILD, name)
        .output()?;
    let printed = String::from_utf8(output.stdout)?;
    match printed.trim().split_once(' ') {
        Some((peak, keys)) => Ok(Run::new(peak.parse()?, keys)),
        None => Err(String::from_utf8(output.stderr)?.into()),
    }
}

pub fn serve_if_child() -> Option<ExitCode> {
    let name = env::var(CHILD).ok()?;
    let &(_, counter, copies) = CONTENDERS.iter().find(|(own, ..)| *own == name)?;
    Some(match print_peak_and_keys(counter, copies) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprint!("{error}");
            ExitCode::FAILURE
        }
    })
}

fn print_peak_and_keys(counter: Counter, copies: usize) -> Result<()> {
    let hour = Length::Time(Duration::from_secs(3600));
    let answer = count(book::lines()?, copies, counter, hour)?;
    let status = fs::read_to_string("/proc/self/status")?;
    let peak =
        (status.lines()).find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next());
    println!("{} {}", peak.ok_or("Linux shows no peak")?, answer.distinct);
    Ok(())
}
