//! Each kind of state in each format. The fixtures hold what [`fill`] left there.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt::Debug;
use std::marker::PhantomData;
use std::net::IpAddr;
use std::ops::Range;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use storm_core::BoltDeclarer;
use storm_core::prelude::*;
use storm_core::state::StateKey;
use storm_core::state::StoreErrorKind;
use storm_core::testing::{BoltTest, stand_in};
use storm_core::window::FoldKind;

use super::fixtures::{file_fixture, redis_fixture};
use crate::support::{millis, secs};

#[derive(Clone, Tuple)]
struct Keyed<K> {
    key: K,
}

#[bolt]
struct Tally<K> {
    #[transient]
    key: PhantomData<K>,
}

impl<K: StateKey> StatefulBolt for Tally<K> {
    type Input = Keyed<K>;
    type Key = K;
    type Value = u64;

    async fn execute(
        &mut self,
        _: Keyed<K>,
        count: &mut Entry<'_, K, u64>,
        _: &mut Collector<Self>,
    ) -> Result<()> {
        *count.or_default() += 1;
        Ok(())
    }
}

/// Counts `keys` in the bolt `id`.
async fn tally<K: StateKey>(store: &Store, id: &str, tasks: usize, keys: &[K]) {
    let mut t = TopologyBuilder::new();
    t.store(store.clone());
    let keys = Vec::from_iter(keys.iter().map(|key| Keyed { key: key.clone() }));
    let keys = t.spout_iter("keys", keys).output();
    let tally = t.bolt(id, Tally::<K> { key: PhantomData });
    tally.parallelism(tasks).fields(&keys, Keyed::KEY);
    t.build().unwrap().run().await.unwrap();
}

/// With another number of tasks, each of which must find its keys by their stored bytes.
async fn resume_tally<K: StateKey + Debug>(store: &Store, id: &str, keys: &[K]) {
    let each = |count: u64| HashMap::from_iter(keys.iter().map(|key| (key.clone(), count)));
    assert_eq!(store.read(id).await.unwrap(), each(1));
    for key in keys {
        assert_eq!(store.get(id, key).await.unwrap(), Some(1_u64), "{key:?}");
    }
    tally(store, id, 5, keys).await;
    assert_eq!(store.read(id).await.unwrap(), each(2));
    assert_eq!(store.get(id, &keys[0]).await.unwrap(), Some(2_u64));
    let misspelt = store.get::<K, u64>("nobody", &keys[0]).await.unwrap_err();
    assert_eq!(misspelt.kind(), StoreErrorKind::NoSuchComponent);
    let mistyped = store.get::<[bool; 9], u64>(id, &[true; 9]).await;
    assert_eq!(mistyped.unwrap_err().kind(), StoreErrorKind::WrongType);
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct Id(u32);

/// Every shape that serde has.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
enum Unusual {
    Unit,
    Scalars(bool, char, i8, ()),
    Extremes(u64, i64),
    Wide(u128, i128),
    Bytes(Vec<u8>),
    List(Vec<i32>),
    Set(BTreeSet<String>),
    Map(BTreeMap<i32, Option<bool>>),
    Struct { z: Id, a: Option<Box<Unusual>> },
    Address(IpAddr),
    Span(Duration),
}

fn unusual_keys() -> Vec<Unusual> {
    let nested = Some(Box::new(Unusual::List(vec![])));
    vec![
        Unusual::Unit,
        Unusual::Scalars(true, '⛈', -128, ()),
        Unusual::Extremes(u64::MAX, i64::MIN),
        Unusual::Wide(1 << 100, i128::MIN),
        Unusual::Bytes(vec![0, 255, 10]),
        Unusual::List(vec![1, 2]),
        Unusual::List(vec![2, 1]),
        Unusual::Set(["b", "aa", ""].map(String::from).into()),
        Unusual::Map([(-1, None), (300, Some(false))].into()),
        Unusual::Struct { z: Id(7), a: None },
        Unusual::Struct {
            z: Id(7),
            a: nested,
        },
        Unusual::Address("2001:db8::1".parse().unwrap()),
        Unusual::Span(millis(1_500)),
    ]
}

fn optional_keys() -> [Option<String>; 4] {
    [None, Some(""), Some("\0"), Some("é\n")].map(|text| text.map(String::from))
}

const INTEGERS: [i64; 5] = [i64::MIN, -1, 0, 128, i64::MAX];

#[derive(Clone, Tuple)]
pub(super) struct Event {
    pub(super) key: u8,
    pub(super) at: i64,
}

#[derive(Clone, Tuple)]
pub(super) struct Fired {
    pub(super) text: String,
}

/// Lists the times of each window.
#[bolt(output = Fired)]
pub(super) struct List {
    pub(super) has_bounds: bool,
}

impl FoldBolt for List {
    type Input = Event;
    type Key = u8;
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
        _: &u8,
        bounds: Bounds,
        mut times: Vec<i64>,
        out: &mut Collector<Self>,
    ) -> Result<()> {
        times.sort();
        let text = match self.has_bounds {
            true => format!("{}-{}{times:?}", bounds.start(), bounds.end()),
            false => format!("{times:?}"),
        };
        out.emit(Fired { text }).await;
        Ok(())
    }
}

type Declarer<'a> = BoltDeclarer<'a, List, FoldKind>;

struct Fold {
    id: &'static str,
    windows: fn(Declarer<'_>) -> Declarer<'_>,
    in_event_time: bool,
    stored: &'static [i64],
    later: &'static [i64],
    /// What fires once the stored windows have had the later events.
    fired: &'static str,
}

const FOLDS: [Fold; 9] = [
    Fold {
        id: "tumbling",
        windows: |bolt| bolt.tumbling_window(millis(10)),
        in_event_time: true,
        stored: &[1, 11, 12],
        later: &[20, 21],
        fired: "10-20[11, 12, 20] 20-30[21]",
    },
    Fold {
        id: "including-start",
        windows: |bolt| bolt.tumbling_window(millis(10)).include_start(),
        in_event_time: true,
        stored: &[1, 10, 12],
        later: &[19, 20],
        fired: "10-20[10, 12, 19] 20-30[20]",
    },
    Fold {
        id: "sliding",
        windows: |bolt| bolt.sliding_window(millis(25), millis(10)),
        in_event_time: true,
        stored: &[1, 7, 12],
        later: &[18],
        fired: "-5-20[1, 7, 12, 18] 5-30[7, 12, 18] 15-40[18]",
    },
    Fold {
        id: "with-gaps",
        windows: |bolt| bolt.sliding_window(millis(5), millis(10)),
        in_event_time: true,
        stored: &[2, 7],
        later: &[9, 12, 17],
        fired: "5-10[7, 9] 15-20[17]",
    },
    Fold {
        id: "sessions",
        windows: |bolt| bolt.session_window(millis(10)).lag(millis(100)),
        in_event_time: true,
        stored: &[1, 18, 50],
        later: &[10],
        fired: "1-28[1, 10, 18] 50-60[50]",
    },
    Fold {
        id: "tumbling-count",
        windows: |bolt| bolt.tumbling_window(Span::Count(3)),
        in_event_time: false,
        stored: &[1, 2, 3, 4, 5],
        later: &[6, 7],
        fired: "[4, 5, 6] [7]",
    },
    Fold {
        id: "sliding-count",
        windows: |bolt| bolt.sliding_window(Span::Count(3), Span::Count(2)),
        in_event_time: false,
        stored: &[1, 2, 3],
        later: &[4, 5, 6],
        fired: "[2, 3, 4] [4, 5, 6]",
    },
    // These two get no later event, as its window would depend on today's date.
    Fold {
        id: "processing-time",
        windows: |bolt| bolt.tumbling_window(secs(3_600)),
        in_event_time: false,
        stored: &[1, 2],
        later: &[],
        fired: "[1, 2]",
    },
    Fold {
        id: "processing-time-sessions",
        windows: |bolt| bolt.session_window(secs(3_600)),
        in_event_time: false,
        stored: &[1, 2],
        later: &[],
        fired: "[1, 2]",
    },
];

impl Fold {
    /// A task that has committed the events at `times`.
    async fn after(&self, store: &Store, times: &[i64]) -> BoltTest<List, FoldKind> {
        let mut t = TopologyBuilder::new();
        t.store(store.clone());
        let events = stand_in::<Event>(&mut t, "events").output();
        let has_bounds = self.in_event_time;
        let mut bolt = t.bolt(self.id, List { has_bounds });
        if self.in_event_time {
            bolt = bolt.event_time(|event| event.at);
        }
        let bolt = (self.windows)(bolt).fields(&events, Event::KEY).bolt_ref();
        let mut test = BoltTest::start_in(t, &bolt).await.unwrap();
        let events = times.iter().map(|&at| Event { key: 7, at });
        for fed in test.feed_all(events).await {
            fed.outcome().await.unwrap();
        }
        test
    }
}

#[derive(Clone, Tuple)]
struct Number {
    value: u64,
    remainder: u64,
}

/// Emits the numbers below `end`, in batches of `size`.
#[spout(output = Number)]
struct Numbers<const OPAQUE: bool> {
    size: u64,
    end: u64,
}

impl<const OPAQUE: bool> BatchSpout for Numbers<OPAQUE> {
    type Plan = Range<u64>;

    const OPAQUE: bool = OPAQUE;

    async fn plan(&mut self, previous: Option<&Range<u64>>) -> Result<NextBatch<Range<u64>>> {
        let start = previous.map_or(0, |range| range.end);
        Ok(match start < self.end {
            true => NextBatch::Ready(start..self.end.min(start + self.size)),
            false => NextBatch::End,
        })
    }

    async fn emit(
        &mut self,
        range: Range<u64>,
        _: Attempt,
        _: &TaskContext,
        out: &mut Collector<Self>,
    ) -> Result<()> {
        for value in range {
            let remainder = value % 4;
            out.emit(Number { value, remainder }).await;
        }
        Ok(())
    }
}

/// Lists the numbers of each remainder. The number 5 removes its list.
#[bolt]
struct Append {
    stops_in_second_commit: bool,
}

impl TransactionalBolt for Append {
    type Input = Number;
    type Key = u64;
    type Change = Vec<u64>;
    type Value = Vec<u64>;

    async fn execute(&mut self, number: Number, new: &mut Vec<u64>) -> Result<()> {
        new.push(number.value);
        Ok(())
    }

    async fn apply(&mut self, new: Vec<u64>, all: &mut Entry<'_, u64, Vec<u64>>) -> Result<()> {
        for value in new {
            match value {
                5 => _ = all.remove(),
                _ => all.or_default().push(value),
            }
        }
        Ok(())
    }

    async fn finish_batch(
        &mut self,
        lists: &State<u64, Vec<u64>>,
        _: &mut Collector<Self>,
    ) -> Result<()> {
        match self.stops_in_second_commit && lists.get(&3).is_some() {
            true => Err(Error::from("stopped").fatal()),
            false => Ok(()),
        }
    }
}

/// Runs the bolt `id` over the numbers below `end`, or until its second batch is stored.
async fn append<const OPAQUE: bool>(store: &Store, id: &str, size: u64, end: u64, stops: bool) {
    let mut t = TopologyBuilder::new();
    t.store(store.clone());
    let numbers = t.batch_spout(format!("{id}-numbers"), Numbers::<OPAQUE> { size, end });
    let numbers = numbers.output();
    let append = Append {
        stops_in_second_commit: stops,
    };
    let append = t.bolt(id, append).parallelism(if stops { 1 } else { 2 });
    append.fields(&numbers, Number::REMAINDER);
    let ended = t.build().unwrap().run().await;
    assert_eq!(ended.is_err(), stops, "{ended:?}");
}

async fn lists(store: &Store, id: &str) -> String {
    let lists = store.read::<u64, Vec<u64>>(id).await.unwrap();
    format!("{:?}", BTreeMap::from_iter(lists))
}

async fn fill(store: &Store) {
    tally(store, "unusual", 2, &unusual_keys()).await;
    tally(store, "optional", 2, &optional_keys()).await;
    tally(store, "integers", 2, &INTEGERS).await;
    tally(store, "unit", 1, &[()]).await;
    for fold in FOLDS {
        fold.after(store, fold.stored).await.stop().await.unwrap();
    }
    append::<false>(store, "transactional", 3, 12, true).await;
    append::<true>(store, "opaque", 3, 12, true).await;
    append::<false>(store, "finished", 3, 7, false).await;
}

async fn resume(store: &Store) {
    resume_tally(store, "unusual", &unusual_keys()).await;
    resume_tally(store, "optional", &optional_keys()).await;
    resume_tally(store, "integers", &INTEGERS).await;
    resume_tally(store, "unit", &[()]).await;

    for fold in FOLDS {
        let mut test = fold.after(store, fold.later).await;
        test.finish().await.unwrap();
        let fired = Vec::from_iter(test.out.take().into_iter().map(|fired| fired.text));
        assert_eq!(fired.join(" "), fold.fired, "{}", fold.id);
    }

    for id in ["transactional", "opaque"] {
        assert_eq!(lists(store, id).await, "{0: [0, 4], 2: [2], 3: [3]}");
    }
    // The stored plans are replayed, and the keys that have had theirs are skipped.
    append::<false>(store, "transactional", 1, 14, false).await;
    append::<false>(store, "finished", 1, 14, false).await;
    for id in ["transactional", "finished"] {
        let all = "{0: [0, 4, 8, 12], 1: [9, 13], 2: [2, 6, 10], 3: [3, 7, 11]}";
        assert_eq!(lists(store, id).await, all);
    }
    // The second batch is planned again without 4 and 5, so the removal is undone too.
    append::<true>(store, "opaque", 1, 4, false).await;
    let undone = "{0: [0], 1: [1], 2: [2], 3: [3]}";
    assert_eq!(lists(store, "opaque").await, undone);
}

#[tokio::test(start_paused = true)]
async fn what_this_release_stores_is_resumed() {
    let store = Store::memory();
    fill(&store).await;
    resume(&store).await;
}

#[tokio::test]
async fn a_file_of_each_format_is_resumed() {
    for name in ["every-kind-1.redb", "every-kind-2.redb"] {
        let (store, _folder) = file_fixture(name);
        resume(&store).await;
    }
}

#[tokio::test]
#[ignore = "needs Redis; scripts/test runs it"]
async fn redis_hashes_of_each_format_are_resumed() {
    for name in ["every-kind-1.redis", "every-kind-2.redis"] {
        let (store, _server) = redis_fixture(name).await;
        resume(&store).await;
    }
}
