//! Our plain word count, and the parts that its peers and variants share with it.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::mpsc::{Sender, channel};

use storm_core::prelude::*;

use crate::harness::Run;
use crate::{book, on_tokio};

/// How many times the book is read.
pub const COPIES: usize = 20;

/// Every contender counts in this map, with this key.
pub type Counts = HashMap<Text, u64>;

/// The lines of the book.
pub type Book = &'static [&'static str];

/// A digest of all counts, which a word that was split between two counters changes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Answer {
    pub distinct: usize,
    pub digest: u64,
}

impl Answer {
    pub fn of<'a>(counts: impl IntoIterator<Item = (&'a Text, &'a u64)>) -> Self {
        let digests = counts.into_iter().map(|entry| {
            let mut hasher = DefaultHasher::new();
            entry.hash(&mut hasher);
            Self {
                distinct: 1,
                digest: hasher.finish(),
            }
        });
        digests.sum()
    }
}

impl std::iter::Sum for Answer {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), |a, b| Self {
            distinct: a.distinct + b.distinct,
            digest: a.digest.wrapping_add(b.digest),
        })
    }
}

/// Times a contender that counts [`COPIES`] of the book.
pub fn timed(count: impl FnOnce() -> Result<Answer>) -> Result<Run> {
    Run::timed(book::WORDS * COPIES as u64, count)
}

/// Every line of every copy. They are borrowed, as reading and allocating are not under test.
pub fn all_lines(book: Book) -> impl Iterator<Item = &'static str> + Clone + Send {
    book.iter().copied().cycle().take(book.len() * COPIES)
}

#[derive(Clone, Tuple)]
#[tuple(local)]
pub struct Line {
    pub text: &'static str,
}

#[derive(Clone, Tuple)]
pub struct Word {
    pub word: Text,
}

#[bolt]
pub async fn split(line: Line, out: &mut Output<Word>) {
    for word in line.text.split_ascii_whitespace() {
        out.emit(Word { word: word.into() }).await;
    }
}

#[bolt]
struct Count {
    #[transient]
    counts: Counts,
    #[shared]
    answers: Sender<Answer>,
}

impl BasicBolt for Count {
    type Input = Word;

    async fn execute(&mut self, input: Word, _: &mut Collector<Self>) -> Result<()> {
        *self.counts.entry(input.word).or_default() += 1;
        Ok(())
    }

    async fn cleanup(&mut self, _: &mut Collector<Self>) -> Result<()> {
        Ok(self.answers.send(Answer::of(&self.counts))?)
    }
}

/// Adds a spout of tracked lines and `tasks` splitters, and gives the stream of words.
pub fn words(t: &mut TopologyBuilder, book: Book, tasks: usize) -> StreamRef<Word> {
    let lines = t
        .spout_iter("lines", all_lines(book).map(|text| Line { text }))
        .output();
    t.bolt("split", split())
        .parallelism(tasks)
        .shuffle(&lines)
        .output()
}

/// Runs a finite topology, and checks that every tree of the spout `spout` was acked.
pub fn run_acked(t: TopologyBuilder, spout: &str) -> Result<()> {
    let summary = on_tokio(async { Ok(t.build()?.run().await?) })?;
    let spout = summary.stats().component(spout).ok_or("no such spout")?;
    match spout.acked() == spout.emitted() {
        true => Ok(()),
        false => Err(format!("{} of {} trees were acked", spout.acked(), spout.emitted()).into()),
    }
}

/// The word count with `tasks` splitters and as many counters.
pub fn ours(book: Book, tasks: usize) -> Result<Run> {
    timed(|| {
        let (answers, parts) = channel();
        let mut t = TopologyBuilder::new();
        let words = words(&mut t, book, tasks);
        let count = Count {
            counts: Counts::new(),
            answers,
        };
        t.bolt("count", count)
            .parallelism(tasks)
            .fields(&words, Word::WORD);
        run_acked(t, "lines")?;
        Ok(parts.try_iter().sum())
    })
}
