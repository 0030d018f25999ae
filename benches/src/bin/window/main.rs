//! The workloads of windows: each counts the book's words in tumbling windows, by word.

mod counting;
mod memory;

use std::process::ExitCode;
use std::time::Duration;

use storm_benches::book;
use storm_benches::harness::{self, Run, Workload};
use storm_benches::word_count::{self, COPIES, timed};
use storm_core::Result;

use crate::counting::{Counter, Length, TASKS, count};

/// Against the plain word count. A run takes about a second, so windows are shorter than that.
fn rate() -> Result<Workload> {
    let book = book::lines()?;
    let windowed = |counter, length| move || timed(|| count(book, COPIES, counter, length));
    let half_second = Length::Time(Duration::from_millis(500));
    Ok(Workload::new("words per second")
        .contender("fold", windowed(Counter::Fold, half_second))
        .contender("plain", move || word_count::ours(book, TASKS))
        .contender(
            "fold-event-time",
            windowed(Counter::Fold, Length::Lines(100_000)),
        )
        .contender(
            "fold-source-time",
            windowed(Counter::Fold, Length::SourceLines(100_000)),
        )
        .contender("tuples", windowed(Counter::Tuples, half_second)))
}

fn cost_by_length() -> Result<Workload> {
    let book = book::lines()?;
    let contenders = [
        ("fold-1000", Counter::Fold, 1_000),
        ("fold-10000", Counter::Fold, 10_000),
        ("fold-100000", Counter::Fold, 100_000),
        ("tuples-1000", Counter::Tuples, 1_000),
        ("tuples-10000", Counter::Tuples, 10_000),
        ("tuples-100000", Counter::Tuples, 100_000),
    ];
    let mut workload = Workload::new("nanoseconds per word, by the lines in a window").rounds(3);
    for (name, counter, lines) in contenders {
        workload = workload.contender(name, move || {
            let run = timed(|| count(book, COPIES, counter, Length::Lines(lines)))?;
            Ok(Run {
                figure: 1e9 / run.figure,
                ..run
            })
        });
    }
    Ok(workload)
}

fn main() -> ExitCode {
    if let Some(exit) = memory::serve_if_child() {
        return exit;
    }
    harness::main(|name| match name {
        "window" => rate(),
        "window-length" => cost_by_length(),
        "window-memory" => Ok(memory::workload()),
        _ => Err(format!("no workload is called `{name}`").into()),
    })
}
