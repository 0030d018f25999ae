//! Keyed state and its stores.

mod cost;
#[cfg(all(feature = "redb", feature = "redis"))]
mod every_kind;
#[cfg(feature = "redb")]
mod file;
#[cfg(all(feature = "redb", feature = "redis"))]
pub(crate) mod fixtures;
mod keyed;
#[cfg(feature = "redis")]
mod proxy;
#[cfg(feature = "redis")]
mod redis;
mod time_fixtures;
mod timers;
mod wiring;

use std::collections::HashMap;

use storm_core::prelude::*;
use storm_core::state::StoreErrorKind;
use storm_core::testing::{BoltTest, stand_in};
use storm_core::{RunError, Summary, state::StatefulKind};

use crate::support::crash;

#[derive(Clone, Debug, PartialEq, Tuple)]
pub(crate) struct Word {
    pub(crate) text: Text,
}

pub(crate) fn words(text: &str) -> Vec<Word> {
    let words = text.split_whitespace();
    words.map(|text| Word { text: text.into() }).collect()
}

fn word(text: &str) -> Word {
    Word { text: text.into() }
}

/// The table of a [`Count`] in format 1, which has counted each of `words` once.
#[cfg(any(feature = "redb", feature = "redis"))]
fn in_format_1(words: &[Word]) -> Vec<(Vec<u8>, Vec<u8>)> {
    let header =
        r#"{"format":1,"contents":"keyed","types":"CompactString -> u64","owners":[7],"turn":1}"#;
    let entries = words.iter().map(|word| {
        let text = postcard::to_extend(&*word.text, Vec::new()).unwrap();
        ([&[9], &*text].concat(), [&[4], &*text, &[2, 2]].concat())
    });
    entries.chain([(Vec::new(), header.into())]).collect()
}

/// Tasks that start at once, as on Storm, without knowing of each other.
#[cfg(any(feature = "redb", feature = "redis"))]
async fn start_apart(store: &Store) {
    futures_util::future::join_all((0..4).map(|_| counter(store, 4))).await;
}

/// A text of `count` different words.
fn numbered(count: usize) -> String {
    String::from_iter((0..count).map(|n| format!("w{n} ")))
}

/// The state of the bolt `count`, as `a=2 b=1`.
pub(crate) async fn counts(store: &Store) -> String {
    let counts = store.read::<Text, u64>("count").await.unwrap();
    let mut counts = Vec::from_iter(counts.iter().map(|(word, n)| format!("{word}={n}")));
    counts.sort();
    counts.join(" ")
}

#[bolt]
struct Count;

impl StatefulBolt for Count {
    type Input = Word;
    type Key = Text;
    type Value = u64;

    async fn execute(
        &mut self,
        word: Word,
        count: &mut Entry<'_, Text, u64>,
        _: &mut Collector<Self>,
    ) -> Result<()> {
        match &*word.text {
            "error" => return Err("no".into()),
            "panic" => crash(),
            "odd" if count.get().is_some() => _ = count.remove(),
            _ => *count.or_default() += 1,
        }
        Ok(())
    }

    /// Takes one from each count.
    async fn tick(&mut self, state: &mut State<Text, u64>, _: &mut Collector<Self>) -> Result<()> {
        state.for_each(|count| match count.get() {
            Some(1) => _ = count.remove(),
            _ => *count.or_default() -= 1,
        });
        Ok(())
    }
}

/// Keeps another type than [`Count`].
#[bolt]
struct Spell;

impl StatefulBolt for Spell {
    type Input = Word;
    type Key = Text;
    type Value = Vec<char>;

    async fn execute(
        &mut self,
        word: Word,
        letters: &mut Entry<'_, Text, Vec<char>>,
        _: &mut Collector<Self>,
    ) -> Result<()> {
        letters.insert(word.text.chars().collect());
        Ok(())
    }
}

/// Runs `bolt`, under the id `count`, over the words of `text`.
async fn run_over<B>(bolt: B, store: &Store, tasks: usize, text: &str) -> Result<Summary, RunError>
where
    B: StatefulBolt<Input = Word> + storm_core::Prototype,
{
    let mut t = TopologyBuilder::new();
    t.store(store.clone());
    let words = t.spout_iter("words", words(text)).output();
    let bolt = t.bolt::<StatefulKind, B>("count", bolt).parallelism(tasks);
    bolt.fields(&words, Word::TEXT);
    t.build()?.run().await
}

/// The first of the `tasks` tasks of a [`Count`].
async fn counter(store: &Store, tasks: usize) -> BoltTest<Count, StatefulKind> {
    let mut t = TopologyBuilder::new();
    t.store(store.clone());
    let words = stand_in::<Word>(&mut t, "words").output();
    let count = t.bolt("count", Count).parallelism(tasks);
    let count = count.fields(&words, Word::TEXT).bolt_ref();
    BoltTest::start_in(t, &count).await.unwrap()
}

/// Neither a topology nor a reader can use the state of `count`.
async fn assert_refused(store: &Store, kind: StoreErrorKind, cause: &str) {
    let error = store.read::<Text, u64>("count").await.unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
    let at_start = run_over(Count, store, 2, "a").await.unwrap_err();
    for message in [error.to_string(), at_start.to_string()] {
        assert!(message.contains("the state of `count` in "), "{message}");
        assert!(message.contains(cause), "{message}");
    }
}

async fn check_changes_of_parallelism(store: &Store) {
    let text = String::from_iter((0..300).map(|n| format!("w{} ", n % 100)));
    for (run, tasks) in (1..).zip([3, 1, 5, 2]) {
        run_over(Count, store, tasks, &text).await.unwrap();
        let expected = (0..100).map(|n| (format!("w{n}").into(), 3 * run));
        let counts = store.read::<Text, u64>("count").await.unwrap();
        assert_eq!(counts, HashMap::from_iter(expected));
    }
}

async fn check_removal(store: &Store) {
    run_over(Count, store, 1, "odd a").await.unwrap();
    assert_eq!(counts(store).await, "a=1 odd=1");
    run_over(Count, store, 1, "odd").await.unwrap();
    assert_eq!(counts(store).await, "a=1");
}

async fn check_fencing(store: &Store) {
    let mut first = counter(store, 1).await;
    first.feed(word("a")).await.outcome().await.unwrap();
    let mut second = counter(store, 1).await;
    assert_fenced(first).await;
    second.feed(word("a")).await.outcome().await.unwrap();

    let mut one_of_three = counter(store, 3).await;
    assert_fenced(second).await;
    one_of_three.finish().await.unwrap();
    assert_eq!(counts(store).await, "a=2");
}

async fn assert_fenced(mut stale: BoltTest<Count, StatefulKind>) {
    assert!(stale.feed(word("a")).await.outcome().await.is_err());
    let error = stale.finish().await.unwrap_err().to_string();
    assert!(error.contains("taken over by a newer task"), "{error}");
}
