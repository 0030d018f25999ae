//! Windows and joins. `storm_cases` has the worked cases of Storm's own tests.

mod cost;
mod declaring;
mod ending;
mod fold;
mod joins;
mod model;
mod parts;
mod random_pipelines;
mod results;
mod source_time;
mod storm_cases;
mod time;
mod tracking;
mod updates;

use storm_core::BoltDeclarer;
use storm_core::prelude::*;
use storm_core::testing::{BoltTest, Fed, stand_in};
use storm_core::window::{FoldKind, WindowedKind};

#[derive(Clone, Debug, PartialEq, Tuple)]
struct Event {
    key: u8,
    at: i64,
}

fn at(at: i64) -> Event {
    Event { key: 0, at }
}

fn times<'a>(events: impl IntoIterator<Item = &'a Event>) -> Vec<i64> {
    events.into_iter().map(|event| event.at).collect()
}

/// What a bolt saw of one window.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Tuple)]
struct Seen {
    end: i64,
    key: u8,
    start: i64,
    all: Vec<i64>,
    added: Vec<i64>,
    expired: Vec<i64>,
}

impl Seen {
    fn of<K>(key: u8, window: &Window<'_, Event, K>) -> Self {
        Self {
            key,
            start: window.bounds().start(),
            end: window.bounds().end(),
            all: times(window.iter()),
            added: times(window.added()),
            expired: times(window.expired()),
        }
    }
}

const REFUSED: i64 = 4_004;
const EXPLOSIVE: i64 = 5_005;

fn object_to(event: &Event) -> Result<()> {
    assert!(event.at != EXPLOSIVE, "boom");
    match event.at {
        REFUSED => Err("refused".into()),
        _ => Ok(()),
    }
}

/// Emits each window of its task.
#[bolt(output = Seen)]
struct Show;

impl WindowedBolt for Show {
    type Input = Event;
    type Key = ();

    async fn execute(
        &mut self,
        window: Window<'_, Event>,
        out: &mut Collector<Self>,
    ) -> Result<()> {
        window.iter().try_for_each(object_to)?;
        out.emit(Seen::of(0, &window)).await;
        Ok(())
    }
}

/// Emits each window of each key, and the empty one that follows them.
#[bolt(output = Seen)]
struct ShowByKey;

impl WindowedBolt for ShowByKey {
    type Input = Event;
    type Key = u8;

    async fn execute(
        &mut self,
        window: Window<'_, Event, u8>,
        out: &mut Collector<Self>,
    ) -> Result<()> {
        out.emit(Seen::of(*window.key(), &window)).await;
        Ok(())
    }

    async fn emptied(
        &mut self,
        window: Window<'_, Event, u8>,
        out: &mut Collector<Self>,
    ) -> Result<()> {
        self.execute(window, out).await
    }
}

/// Folds the times of each key into a sorted list.
#[bolt(output = Seen)]
struct Gather;

impl FoldBolt for Gather {
    type Input = Event;
    type Key = u8;
    type Accumulator = Vec<i64>;

    fn fold(&mut self, all: &mut Vec<i64>, event: &Event) -> Result<()> {
        object_to(event)?;
        all.push(event.at);
        Ok(())
    }

    fn merge(&mut self, all: &mut Vec<i64>, later: &Vec<i64>) {
        all.extend(later);
    }

    async fn finish(
        &mut self,
        key: &u8,
        bounds: Bounds,
        mut all: Vec<i64>,
        out: &mut Collector<Self>,
    ) -> Result<()> {
        all.sort();
        let (key, start, end) = (*key, bounds.start(), bounds.end());
        out.emit(Seen {
            key,
            start,
            end,
            all,
            ..Seen::default()
        })
        .await;
        Ok(())
    }
}

type Showing = BoltTest<Show, WindowedKind>;

async fn show(
    windows: impl FnOnce(BoltDeclarer<'_, Show, WindowedKind>) -> BoltDeclarer<'_, Show, WindowedKind>,
) -> Showing {
    BoltTest::start_with(Show, windows).await.unwrap()
}

async fn gather(
    store: &Store,
    windows: impl FnOnce(BoltDeclarer<'_, Gather, FoldKind>) -> BoltDeclarer<'_, Gather, FoldKind>,
) -> Result<BoltTest<Gather, FoldKind>> {
    let mut t = TopologyBuilder::new();
    t.store(store.clone());
    let events = stand_in::<Event>(&mut t, "events").output();
    let bolt = windows(t.bolt("gather", Gather).fields(&events, Event::KEY)).bolt_ref();
    BoltTest::start_in(t, &bolt).await
}

async fn feed(test: &mut Showing, times: impl IntoIterator<Item = i64>) -> Vec<Fed> {
    test.feed_all(times.into_iter().map(at)).await
}

fn contents(windows: Vec<Seen>) -> Vec<Vec<i64>> {
    windows.into_iter().map(|seen| seen.all).collect()
}

fn spans(windows: Vec<Seen>) -> Vec<(i64, i64, Vec<i64>)> {
    let span = |seen: Seen| (seen.start, seen.end, seen.all);
    windows.into_iter().map(span).collect()
}

fn acks(fed: &[Fed]) -> Vec<bool> {
    fed.iter().map(Fed::is_acked).collect()
}
