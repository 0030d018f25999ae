//! Keys that are equal, but that serde writes differently.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::hash::{Hash, Hasher};
use std::marker::PhantomData;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use storm_core::prelude::*;
use storm_core::state::StateKey;
use storm_core::testing::{BoltTest, stand_in};
use storm_core::window::FoldKind;
use storm_core::{BoltDeclarer, Fields, Key, Summary, Value};

use crate::support::{Log, millis};

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Caseless(String);

impl PartialEq for Caseless {
    fn eq(&self, other: &Self) -> bool {
        self.0.eq_ignore_ascii_case(&other.0)
    }
}

impl Eq for Caseless {}

impl Hash for Caseless {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.0.to_ascii_lowercase().hash(hasher);
    }
}

fn caseless(text: &str) -> Vec<Caseless> {
    Vec::from_iter(text.split_whitespace().map(|word| Caseless(word.into())))
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Tags(HashSet<u8>);

impl Hash for Tags {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        BTreeSet::from_iter(&self.0).hash(hasher);
    }
}

/// Each set has its own random order.
fn tags(from: u8) -> Tags {
    Tags((from..from + 8).collect())
}

/// It has no `Hash`.
#[derive(Clone, Serialize, Deserialize)]
struct Decimal(String);

impl PartialEq for Decimal {
    fn eq(&self, other: &Self) -> bool {
        self.0.parse::<f64>() == other.0.parse()
    }
}

#[derive(Clone, Tuple)]
struct Row {
    word: Caseless,
    maybe: Option<Caseless>,
    price: Decimal,
    path: PathBuf,
    tags: Tags,
    number: u64,
}

fn row(text: &str) -> Row {
    Row {
        word: Caseless(text.into()),
        maybe: Some(Caseless(text.into())),
        price: Decimal(text.into()),
        path: text.into(),
        tags: tags(0),
        number: 0,
    }
}

#[derive(Clone, Tuple)]
struct One<K> {
    key: K,
}

async fn run(t: TopologyBuilder) -> Summary {
    t.build().unwrap().run().await.unwrap()
}

#[track_caller]
fn assert_reported_once(summary: &Summary, parts: &[&str]) {
    let [error] = summary.errors() else {
        panic!("{:?}", summary.errors());
    };
    for part in parts {
        assert!(error.message.contains(part), "{error}");
    }
}

#[bolt]
async fn note(_: Row, cx: &TaskContext, #[shared] tasks: &Log<usize>) {
    tasks.push(cx.task_index());
}

/// Groups the rows of two spouts by `key`, and gives the task that got each.
async fn group(
    key: impl Key<Row>,
    is_partial: bool,
    texts: [&str; 2],
) -> (Summary, BTreeSet<usize>) {
    let (mut t, tasks) = (TopologyBuilder::new(), Log::default());
    let rows = texts.map(|text| Vec::from_iter(text.split_whitespace().map(row)));
    let count = rows[0].len() + rows[1].len();
    let [left, right] = rows;
    let streams = [("left", left), ("right", right)].map(|(id, it)| t.spout_iter(id, it).output());
    let mut bolt = t.bolt("note", note(tasks.clone())).parallelism(8);
    for stream in &streams {
        bolt = match is_partial {
            true => bolt.partial_key(stream, key.clone()),
            false => bolt.fields(stream, key.clone()),
        };
    }
    let summary = run(t).await;
    assert_eq!(tasks.len(), count);
    (summary, BTreeSet::from_iter(tasks.all()))
}

#[test]
fn a_hash_set_is_the_list_of_its_items_in_the_order_of_their_bytes() {
    fn identity<K: Serialize + Clone + 'static>(key: K) -> (u64, Vec<u8>) {
        let (one, mut bytes) = (One { key }, Vec::new());
        One::KEY.write_bytes(&one, &mut bytes).unwrap();
        (One::KEY.hash(&one).unwrap(), bytes)
    }
    let sorted = Vec::from_iter(0..8);
    assert_eq!(identity(tags(0)), identity(sorted.clone()));
    assert_eq!(
        identity(HashMap::from([("a", HashSet::from([tags(8), tags(0)]))])),
        identity(HashMap::from([("a", [sorted, Vec::from_iter(8..16)])]))
    );
    let value = Value::from_serde(&tags(0)).unwrap();
    assert_eq!(identity(value), identity(tags(0)));
    assert_ne!(identity(vec![1, 2]), identity(vec![2, 1]));
}

#[tokio::test(start_paused = true)]
async fn equal_hash_sets_meet() {
    let (summary, tasks) = group(Row::TAGS, false, ["a a a a a", "a a a a a"]).await;
    assert_eq!((summary.errors(), tasks.len()), (&[][..], 1));

    let store = Store::memory();
    for tasks in [3, 5] {
        let summary = count(&store, "count", tasks, [0; 4].map(tags)).await;
        assert_eq!(summary.errors(), []);
    }
    let counts = store.read("count").await.unwrap();
    assert_eq!(counts, HashMap::from([(tags(0), 8_u64)]));
}

#[tokio::test(start_paused = true)]
async fn a_grouping_reports_equal_keys_that_it_can_part_and_goes_on() {
    let words = ["a hail", "b HAIL Hail"];
    for is_partial in [false, true] {
        let (summary, _) = group(Row::WORD, is_partial, words).await;
        assert_reported_once(&summary, &["`note`", "Caseless`", "hail", "one form"]);
    }
    let (summary, _) = group((Row::NUMBER, Row::MAYBE), false, words).await;
    assert_reported_once(&summary, &["Caseless`"]);
    let (summary, _) = group(Row::PRICE, false, ["1 2", "1.00"]).await;
    assert_reported_once(&summary, &["Decimal`", "1.00"]);
    let (summary, _) = group(Row::PATH, false, ["a/b", "a//b"]).await;
    assert_reported_once(&summary, &["PathBuf`"]);
}

#[tokio::test(start_paused = true)]
async fn keys_that_come_in_one_form_are_not_reported() {
    let (summary, _) = group(Row::WORD, false, ["a B a", "B c"]).await;
    assert_eq!(summary.errors(), []);
}

#[tokio::test(start_paused = true)]
async fn equal_keys_are_found_far_apart_among_many() {
    let spelt = |letter| (0..20_000).map(move |n| format!("{letter}{n} "));
    let text = String::from_iter(spelt('k').chain(spelt('K')));
    let (summary, _) = group(Row::WORD, false, [&text, ""]).await;
    assert_reported_once(&summary, &["Caseless`"]);
}

#[tokio::test(start_paused = true)]
async fn a_join_matches_equal_sets_and_reports_what_it_cannot_match() {
    async fn join(
        start: impl FnOnce(&mut TopologyBuilder, [StreamRef<Row>; 2]) -> StreamRef<Row>,
    ) -> (Summary, usize) {
        let (mut t, rows) = (TopologyBuilder::new(), Log::default());
        let sides = ["hail", "HAIL"].map(|text| t.spout_iter(text, [row(text)]).output());
        let joined = start(&mut t, sides);
        t.bolt("note", note(rows.clone())).global(&joined);
        (run(t).await, rows.len())
    }
    macro_rules! on {
        ($left:expr, $right:expr) => {
            join(|t, [left, right]| {
                let join = t.join("join", &left, $left).inner(&right, $right);
                let join = join.select(|left, _| left.clone());
                join.session_window(millis(1_000)).output()
            })
        };
    }
    let (summary, rows) = on!(Row::TAGS, Row::TAGS).await;
    assert_eq!((summary.errors(), rows), (&[][..], 1));
    let (summary, _) = on!(Row::WORD, Row::MAYBE).await;
    assert_reported_once(&summary, &["`join`", "Caseless`"]);
}

/// Counts each key, and removes it at its tenth input.
#[bolt]
struct Count<K>(#[transient] PhantomData<K>);

fn add_one<K>(count: &mut Entry<'_, K, u64>) {
    *count.or_default() += 1;
    if count.get() == Some(&10) {
        count.remove();
    }
}

impl<K: StateKey> StatefulBolt for Count<K> {
    type Input = ();
    type Key = K;
    type Value = u64;

    async fn execute(
        &mut self,
        (): (),
        count: &mut Entry<'_, K, u64>,
        _: &mut Collector<Self>,
    ) -> Result<()> {
        add_one(count);
        Ok(())
    }
}

async fn count<K: StateKey>(
    store: &Store,
    id: &str,
    tasks: usize,
    keys: impl IntoIterator<Item = K>,
) -> Summary {
    let mut t = TopologyBuilder::new();
    t.store(store.clone());
    let keys = Vec::from_iter(keys.into_iter().map(|key| One { key }));
    let keys = t.spout_iter("keys", keys).output();
    let count = t.bolt(id, Count::<K>(PhantomData)).parallelism(tasks);
    count.fields(&keys.map(drop), One::KEY);
    run(t).await
}

/// Each stored row, as `Hail=1 hail=2`.
async fn rows(store: &Store, id: &str) -> String {
    let rows = store.read::<Text, u64>(id).await.unwrap();
    let rows = BTreeSet::from_iter(rows.iter().map(|(word, n)| format!("{word}={n}")));
    Vec::from_iter(rows).join(" ")
}

#[tokio::test(start_paused = true)]
async fn state_has_one_entry_in_one_task_and_reports_more_tasks() {
    let store = Store::memory();
    for text in ["hail HAIL", "Hail"] {
        assert_eq!(count(&store, "a", 1, caseless(text)).await.errors(), []);
    }
    assert_eq!(rows(&store, "a").await, "hail=3");

    // The other form is only in the store.
    let summary = count(&store, "a", 7, caseless("Hail")).await;
    assert_reported_once(&summary, &["`a`", "Caseless`"]);
    let summary = count(&store, "b", 7, caseless("hail Hail")).await;
    assert_reported_once(&summary, &["`b`", "Caseless`"]);
}

async fn count_dynamic<K: StateKey>(store: &Store, tasks: usize, keys: [Value; 2]) -> Summary {
    let (mut t, fields) = (TopologyBuilder::new(), Fields::new(["key"]));
    t.store(store.clone());
    let keys = keys.map(|key| DynTuple::new(&fields, [key]).unwrap());
    let keys = t.spout_iter("keys", keys).output();
    t.declare_fields(&keys, &fields);
    let count = t.bolt("count", Count::<K>(PhantomData)).parallelism(tasks);
    count.fields(&keys.map(drop), DynTuple::field("key"));
    run(t).await
}

#[tokio::test(start_paused = true)]
async fn dynamic_keys_are_compared_as_the_key_of_the_state() {
    let words = ["hail", "Hail"].map(Value::from);
    let summary = count_dynamic::<Caseless>(&Store::memory(), 7, words).await;
    assert_reported_once(&summary, &["Caseless`"]);

    let lists = [[0, 1, 2, 3, 4, 5, 6, 7], [7, 6, 5, 4, 3, 2, 1, 0]];
    let (store, lists) = (
        Store::memory(),
        lists.map(|it| Value::from_serde(&it).unwrap()),
    );
    let summary = count_dynamic::<Tags>(&store, 1, lists.clone()).await;
    assert_eq!(summary.errors(), []);
    assert_eq!(store.read::<Tags, u64>("count").await.unwrap()[&tags(0)], 2);
    let summary = count_dynamic::<Tags>(&store, 7, lists).await;
    assert_reported_once(&summary, &["Tags`", "one task"]);
}

/// Emits one word as each batch.
#[spout(output = One<Caseless>)]
struct Words(Vec<Caseless>);

impl BatchSpout for Words {
    type Plan = usize;

    async fn plan(&mut self, previous: Option<&usize>) -> Result<NextBatch<usize>> {
        let next = Some(previous.map_or(0, |index| index + 1));
        let next = next.filter(|&index| index < self.0.len());
        Ok(next.map_or(NextBatch::End, NextBatch::Ready))
    }

    async fn emit(
        &mut self,
        index: usize,
        _: Attempt,
        _: &TaskContext,
        out: &mut Collector<Self>,
    ) -> Result<()> {
        let key = self.0[index].clone();
        out.emit(One { key }).await;
        Ok(())
    }
}

#[bolt]
struct Total;

impl TransactionalBolt for Total {
    type Input = One<Caseless>;
    type Key = Caseless;
    type Change = ();
    type Value = u64;

    async fn execute(&mut self, _: One<Caseless>, (): &mut ()) -> Result<()> {
        Ok(())
    }

    async fn apply(&mut self, (): (), total: &mut Entry<'_, Caseless, u64>) -> Result<()> {
        add_one(total);
        Ok(())
    }
}

async fn total(store: &Store, tasks: usize, text: &str) -> Summary {
    let mut t = TopologyBuilder::new();
    t.store(store.clone());
    let words = t.batch_spout("words", Words(caseless(text))).output();
    let total = t.bolt("total", Total).parallelism(tasks);
    total.fields(&words, One::KEY);
    run(t).await
}

#[tokio::test(start_paused = true)]
async fn transactional_state_has_one_row_for_a_key_and_none_once_it_is_removed() {
    let (store, three) = (Store::memory(), "rain RAIN Rain ");
    assert_eq!(total(&store, 1, three).await.errors(), []);
    assert_eq!(rows(&store, "total").await, "rain=3");
    total(&store, 1, &(three.repeat(3) + "raIN calm")).await;
    assert_eq!(rows(&store, "total").await, "calm=1");

    let summary = total(&Store::memory(), 7, "hail Hail").await;
    assert_reported_once(&summary, &["`total`", "Caseless`"]);
}

#[derive(Clone, Tuple)]
struct Event {
    word: Caseless,
    at: i64,
}

#[bolt(output = One<Vec<i64>>)]
struct Times;

impl FoldBolt for Times {
    type Input = Event;
    type Key = Caseless;
    type Accumulator = Vec<i64>;

    fn fold(&mut self, times: &mut Vec<i64>, event: &Event) -> Result<()> {
        times.push(event.at);
        Ok(())
    }

    fn merge(&mut self, times: &mut Vec<i64>, later: &Vec<i64>) {
        times.extend(later);
    }

    async fn finish(
        &mut self,
        _: &Caseless,
        _: Bounds,
        mut key: Vec<i64>,
        out: &mut Collector<Self>,
    ) -> Result<()> {
        key.sort();
        out.emit(One { key }).await;
        Ok(())
    }
}

#[tokio::test(start_paused = true)]
async fn the_stored_windows_of_equal_keys_are_merged() {
    type Windows = fn(BoltDeclarer<'_, Times, FoldKind>) -> BoltDeclarer<'_, Times, FoldKind>;
    let start = async |store: &Store, tasks, windows: Windows| {
        let mut t = TopologyBuilder::new();
        t.store(store.clone());
        let events = stand_in::<Event>(&mut t, "events").output();
        let bolt = windows(t.bolt("times", Times)).parallelism(tasks);
        let bolt = bolt.fields(&events, Event::WORD).bolt_ref();
        BoltTest::start_in(t, &bolt).await.unwrap()
    };
    let cases: [(Windows, &str); 3] = [
        (
            |bolt| (bolt.tumbling_window(millis(10)).event_time(|it| it.at)).lag(millis(99)),
            "[[1, 8], [15], [40]]",
        ),
        (
            |bolt| (bolt.session_window(millis(10)).event_time(|it| it.at)).lag(millis(99)),
            "[[1, 8, 15], [40]]",
        ),
        (
            |bolt| bolt.tumbling_window(Span::Count(5)),
            "[[1, 8, 15, 40]]",
        ),
    ];
    for (windows, expected) in cases {
        let store = Store::memory();
        // The task under test loads neither form, so each gets a row.
        for (word, times) in [("Hail", [1, 15]), ("hail", [8, 40])] {
            let mut test = start(&store, 7, windows).await;
            for at in times {
                let word = Caseless(word.into());
                test.feed(Event { word, at }).await.outcome().await.unwrap();
            }
            test.stop().await.unwrap();
        }
        for expected in [expected, "[]"] {
            let mut test = start(&store, 1, windows).await;
            test.finish().await.unwrap();
            let fired = Vec::from_iter(test.out.take().into_iter().map(|one| one.key));
            assert_eq!(format!("{fired:?}"), expected);
            assert_eq!(test.errors(), [""; 0]);
        }
    }
}

#[bolt]
struct Ignore;

impl WindowedBolt for Ignore {
    type Input = One<Caseless>;
    type Key = Caseless;

    async fn execute(
        &mut self,
        _: Window<'_, One<Caseless>, Caseless>,
        _: &mut Collector<Self>,
    ) -> Result<()> {
        Ok(())
    }
}

#[tokio::test(start_paused = true)]
async fn keyed_windows_report_equal_keys_that_can_part() {
    let mut t = TopologyBuilder::new();
    let words = caseless("hail Hail").into_iter().map(|key| One { key });
    let words = t.spout_iter("words", words).output();
    let windows = t.bolt("windows", Ignore).tumbling_window(millis(10));
    windows.parallelism(7).fields(&words, One::KEY);
    assert_reported_once(&run(t).await, &["`windows`", "Caseless`"]);
}

/// What release 0.1.0 stored for such keys: in `tags`, sets in the order that they happened to
/// have; in `caseless`, rows from two tasks; in `total`, a row for each of three batches.
#[cfg(all(feature = "redb", feature = "redis"))]
mod stored {
    use super::*;
    use crate::state::fixtures::{file_fixture, redis_fixture};

    async fn resume(store: &Store) {
        let counts = |first: u64, second| HashMap::from([(tags(0), first), (tags(10), second)]);
        assert_eq!(store.read("tags").await.unwrap(), counts(2, 1));
        assert_eq!(
            count(store, "tags", 5, [0, 10].map(tags)).await.errors(),
            []
        );
        assert_eq!(store.read("tags").await.unwrap(), counts(3, 2));
        let lists = store.read::<Vec<u8>, u64>("tags").await.unwrap();
        assert_eq!(lists.len(), 2, "the old rows are gone");

        let summary = count(store, "caseless", 1, caseless("HAIL")).await;
        assert_reported_once(&summary, &["`caseless`", "Caseless`", "one form"]);
        assert_eq!(rows(store, "caseless").await, "Hail=1 calm=1 hail=3");
        count(store, "caseless", 1, caseless(&"HAIL ".repeat(7))).await;
        assert_eq!(rows(store, "caseless").await, "calm=1");

        let totals = store.read::<Caseless, u64>("total").await.unwrap();
        assert_eq!(Vec::from_iter(totals.into_values()), [3]);
        total(store, 1, &"rain ".repeat(4)).await;
        assert_eq!(rows(store, "total").await, "RAIN=2 Rain=4 rain=1");
        total(store, 1, &("rain ".repeat(10) + "calm")).await;
        assert_eq!(rows(store, "total").await, "calm=1");
    }

    #[tokio::test]
    async fn a_file_of_format_1_is_resumed() {
        let (store, _folder) = file_fixture("equal-keys-1.redb");
        resume(&store).await;
    }

    #[tokio::test]
    #[ignore = "needs Redis; scripts/test runs it"]
    async fn redis_hashes_of_format_1_are_resumed() {
        let (store, _server) = redis_fixture("equal-keys-1.redis").await;
        resume(&store).await;
    }
}
