//! Word count with its counts in a redb file, beside the plain one.

mod recovery;
mod restart;
mod timers;

use std::ops::Range;
use std::process::ExitCode;
use std::time::Duration;

use storm_benches::harness::{self, Run, Workload};
use storm_benches::word_count::{self, Answer, Book, COPIES, Line, Word};
use storm_benches::{book, folder, on_tokio};
use storm_core::prelude::*;

const TASKS: usize = 2;

#[bolt]
struct Count;

impl StatefulBolt for Count {
    type Input = Word;
    type Key = Text;
    type Value = u64;

    async fn execute(
        &mut self,
        _: Word,
        count: &mut Entry<'_, Text, u64>,
        _: &mut Collector<Self>,
    ) -> Result<()> {
        *count.or_default() += 1;
        Ok(())
    }
}

/// Each batch is four copies of the book.
#[spout(output = Line)]
struct Copies {
    #[shared]
    book: Book,
}

impl BatchSpout for Copies {
    type Plan = Range<usize>;

    async fn plan(&mut self, previous: Option<&Range<usize>>) -> Result<NextBatch<Range<usize>>> {
        Ok(match previous.map_or(0, |copies| copies.end) {
            COPIES => NextBatch::End,
            start => NextBatch::Ready(start..COPIES.min(start + 4)),
        })
    }

    async fn emit(
        &mut self,
        copies: Range<usize>,
        _: Attempt,
        _: &TaskContext,
        out: &mut Collector<Self>,
    ) -> Result<()> {
        for _ in copies {
            for &text in self.book {
                out.emit(Line { text }).await;
            }
        }
        Ok(())
    }
}

#[bolt(output = Word)]
struct Split;

impl BatchBolt for Split {
    type Input = Line;

    async fn execute(&mut self, line: Line, out: &mut Collector<Self>) -> Result<()> {
        for word in line.text.split_ascii_whitespace() {
            out.emit(Word { word: word.into() }).await;
        }
        Ok(())
    }
}

#[bolt]
struct CountOnce;

impl TransactionalBolt for CountOnce {
    type Input = Word;
    type Key = Text;
    type Change = u64;
    type Value = u64;

    async fn execute(&mut self, _: Word, seen: &mut u64) -> Result<()> {
        *seen += 1;
        Ok(())
    }

    async fn apply(&mut self, seen: u64, total: &mut Entry<'_, Text, u64>) -> Result<()> {
        *total.or_default() += seen;
        Ok(())
    }
}

/// The time includes making the file, and reading the answer back from it.
fn in_a_file(run: impl FnOnce(TopologyBuilder) -> Result<()>) -> Result<Run> {
    let folder = folder()?;
    let store = Store::redb(folder.path().join("counts.redb"));
    word_count::timed(|| {
        let mut t = TopologyBuilder::new();
        t.store(store.clone());
        run(t)?;
        let counts = on_tokio(async { Ok(store.read::<Text, u64>("count").await?) })?;
        Ok(Answer::of(&counts))
    })
}

fn stateful(book: Book, checkpoints: Option<Duration>) -> Result<Run> {
    in_a_file(|mut t| {
        if let Some(interval) = checkpoints {
            t.checkpoints(interval);
        }
        let words = word_count::words(&mut t, book, TASKS);
        let count = t.bolt("count", Count).parallelism(TASKS);
        count.fields(&words, Word::WORD);
        word_count::run_acked(t, "lines")
    })
}

fn transactional(book: Book) -> Result<Run> {
    in_a_file(|mut t| {
        let lines = t.batch_spout("lines", Copies { book }).output();
        let split = t.bolt("split", Split).parallelism(TASKS);
        let words = split.shuffle(&lines).output();
        let count = t.bolt("count", CountOnce).parallelism(TASKS);
        count.fields(&words, Word::WORD);
        word_count::run_acked(t, "lines-coordinator")
    })
}

fn main() -> ExitCode {
    harness::main(|workload| {
        if let Some(folder) = std::env::var_os(recovery::FOLDER_VARIABLE) {
            recovery::serve(folder.as_ref())?;
            return Err("the endless topology has ended".into());
        }
        if workload == "recovery" {
            return Ok(Workload::new("seconds to the next output")
                .rounds(1)
                .contender("ours", recovery::run));
        }
        if workload == "timers" {
            return Ok(timers::workload());
        }
        if workload == "restart" {
            return restart::workload();
        }
        let book = book::lines()?;
        if workload == "checkpoint" {
            return Ok(Workload::new("words per second")
                .contender("ours", move || stateful(book, Some(Duration::from_secs(1))))
                .contender("acked", move || stateful(book, None)));
        }
        Ok(Workload::new("words per second")
            .contender("redb", move || stateful(book, None))
            .contender("plain", move || word_count::ours(book, TASKS))
            .contender("transactional", move || transactional(book)))
    })
}
