//! The word count with windows. A last bolt adds them up, so its answer is the plain one's.

use std::sync::mpsc::{Sender, channel};
use std::time::Duration;

use storm_benches::word_count::{self, Answer, Book, Counts, Line, Word, run_acked};
use storm_core::prelude::*;

pub const TASKS: usize = 2;

#[derive(Clone, Copy)]
pub enum Counter {
    Fold,
    Tuples,
}

#[derive(Clone, Copy)]
pub enum Length {
    /// Processing time, on the plain word count's own tuples.
    Time(Duration),
    /// Event time, in which each line takes a millisecond.
    Lines(u64),
    /// The same for a fold, with the time declared at a spout that retries, so that results are tracked.
    SourceLines(u64),
}

#[derive(Clone, Tuple)]
#[tuple(local)]
struct TimedLine {
    text: &'static str,
    millis: i64,
}

#[derive(Clone, Tuple)]
struct TimedWord {
    word: Text,
    millis: i64,
}

#[derive(Clone, Tuple)]
struct Count {
    word: Text,
    count: u64,
}

#[bolt]
async fn split_timed(line: TimedLine, out: &mut Output<TimedWord>) {
    for word in line.text.split_ascii_whitespace() {
        let (word, millis) = (word.into(), line.millis);
        out.emit(TimedWord { word, millis }).await;
    }
}

/// Makes both counters for one type of input.
macro_rules! counters {
    ($Fold:ident, $Tuples:ident, $Input:ty) => {
        #[bolt(output = Count)]
        struct $Fold;

        impl FoldBolt for $Fold {
            type Input = $Input;
            type Key = Text;
            type Accumulator = u64;

            fn fold(&mut self, count: &mut u64, _: &$Input) -> Result<()> {
                *count += 1;
                Ok(())
            }

            fn merge(&mut self, count: &mut u64, later: &u64) {
                *count += later;
            }

            async fn finish(
                &mut self,
                word: &Text,
                _: Bounds,
                count: u64,
                out: &mut Collector<Self>,
            ) -> Result<()> {
                let word = word.clone();
                out.emit(Count { word, count }).await;
                Ok(())
            }
        }

        #[bolt(output = Count)]
        struct $Tuples;

        impl WindowedBolt for $Tuples {
            type Input = $Input;
            type Key = Text;

            async fn execute(
                &mut self,
                window: Window<'_, $Input, Text>,
                out: &mut Collector<Self>,
            ) -> Result<()> {
                let (word, count) = (window.key().clone(), window.len() as u64);
                out.emit(Count { word, count }).await;
                Ok(())
            }
        }
    };
}
counters!(Fold, Tuples, Word);
counters!(TimedFold, TimedTuples, TimedWord);

#[bolt]
struct Total {
    #[transient]
    counts: Counts,
    #[shared]
    answers: Sender<Answer>,
}

impl BasicBolt for Total {
    type Input = Count;

    async fn execute(&mut self, input: Count, _: &mut Collector<Self>) -> Result<()> {
        *self.counts.entry(input.word).or_default() += input.count;
        Ok(())
    }

    async fn cleanup(&mut self, _: &mut Collector<Self>) -> Result<()> {
        Ok(self.answers.send(Answer::of(&self.counts))?)
    }
}

/// Counts `copies` of the book, with every line acked.
pub fn count(book: Book, copies: usize, counter: Counter, length: Length) -> Result<Answer> {
    let mut t = TopologyBuilder::new();
    let lines = book.iter().copied().cycle().take(book.len() * copies);
    let counts = match length {
        Length::SourceLines(length) => in_source_time(&mut t, lines, Duration::from_millis(length)),
        Length::Time(length) => in_processing_time(&mut t, lines, counter, length),
        Length::Lines(length) => {
            in_event_time(&mut t, lines, counter, Duration::from_millis(length))
        }
    };
    let (answers, parts) = channel();
    let total = Total {
        counts: Counts::new(),
        answers,
    };
    t.bolt("total", total)
        .parallelism(TASKS)
        .fields(&counts, Count::WORD);
    run_acked(t, "lines")?;
    Ok(parts.try_iter().sum())
}

trait Lines: Iterator<Item = &'static str> + Clone + Send + Sync + 'static {}

impl<I: Iterator<Item = &'static str> + Clone + Send + Sync + 'static> Lines for I {}

fn in_processing_time(
    t: &mut TopologyBuilder,
    lines: impl Lines,
    counter: Counter,
    length: Duration,
) -> StreamRef<Count> {
    let lines = t
        .spout_iter("lines", lines.map(|text| Line { text }))
        .output();
    let words = t
        .bolt("split", word_count::split())
        .parallelism(TASKS)
        .shuffle(&lines)
        .output();
    match counter {
        Counter::Fold => t
            .bolt("count", Fold)
            .tumbling_window(length)
            .parallelism(TASKS)
            .fields(&words, Word::WORD)
            .output(),
        Counter::Tuples => t
            .bolt("count", Tuples)
            .tumbling_window(length)
            .parallelism(TASKS)
            .fields(&words, Word::WORD)
            .output(),
    }
}

fn in_event_time(
    t: &mut TopologyBuilder,
    lines: impl Lines,
    counter: Counter,
    length: Duration,
) -> StreamRef<Count> {
    let lines = lines
        .zip(1..)
        .map(|(text, millis)| TimedLine { text, millis });
    let lines = t.spout_iter("lines", lines).output();
    let words = t
        .bolt("split", split_timed())
        .parallelism(TASKS)
        .shuffle(&lines)
        .output();
    match counter {
        Counter::Fold => t
            .bolt("count", TimedFold)
            .tumbling_window(length)
            .event_time(|word| word.millis)
            .parallelism(TASKS)
            .fields(&words, TimedWord::WORD)
            .output(),
        Counter::Tuples => t
            .bolt("count", TimedTuples)
            .tumbling_window(length)
            .event_time(|word| word.millis)
            .parallelism(TASKS)
            .fields(&words, TimedWord::WORD)
            .output(),
    }
}

#[bolt]
async fn split_line(line: TimedLine, out: &mut Output<Word>) {
    for word in line.text.split_ascii_whitespace() {
        out.emit(Word { word: word.into() }).await;
    }
}

fn in_source_time(
    t: &mut TopologyBuilder,
    lines: impl Lines,
    length: Duration,
) -> StreamRef<Count> {
    let lines = lines
        .zip(1..)
        .map(|(text, millis)| TimedLine { text, millis });
    let lines = t.spout_iter("lines", lines).output();
    t.event_time(&lines, |line| line.millis);
    t.retry(&lines, Retry::forever());
    let words = t
        .bolt("split", split_line())
        .parallelism(TASKS)
        .shuffle(&lines)
        .output();
    t.bolt("count", Fold)
        .tumbling_window(length)
        .parallelism(TASKS)
        .fields(&words, Word::WORD)
        .output()
}
