//! Timers, expiry, and the other ways into a task's state.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use storm_core::BoltDeclarer;
use storm_core::prelude::*;
use storm_core::state::{StatefulKind, Timer};
use storm_core::testing::{BoltTest, stand_in};

use crate::support::{Log, millis, secs};

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) enum Action {
    Write,
    Read,
    At(i64),
    AtClock(i64),
    After(u64),
    Cancel(i64),
    CancelAll,
}

#[derive(Clone, Tuple)]
pub(super) struct Order {
    key: u32,
    action: Action,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Tuple)]
pub(super) struct Note {
    pub(super) key: u32,
    pub(super) value: Option<u64>,
    /// That of a timer in event time.
    pub(super) time: Option<i64>,
}

/// A timer with this key sets itself again, and one with the next fails once.
const SPINS: u32 = 1_000_000;
const FAILS: u32 = SPINS + 1;

/// Does as it is told, and emits a note of each read and timer.
#[bolt(output = Note)]
#[derive(Default)]
pub(super) struct Obey {
    has_failed: bool,
    #[shared]
    lengths: Log<usize>,
}

impl StatefulBolt for Obey {
    type Input = Order;
    type Key = u32;
    type Value = u64;

    async fn execute(
        &mut self,
        order: Order,
        entry: &mut Entry<'_, u32, u64>,
        out: &mut Collector<Self>,
    ) -> Result<()> {
        match order.action {
            Action::Write => *entry.or_default() += 1,
            Action::Read => {
                out.emit(Note {
                    key: order.key,
                    value: entry.get().copied(),
                    time: None,
                })
                .await
            }
            Action::At(time) => entry.set_timer(Timer::at_event_time(time)),
            Action::AtClock(time) => entry.set_timer(Timer::at_processing_time(time)),
            Action::After(seconds) => _ = entry.set_timer_after(secs(seconds)),
            Action::Cancel(time) => assert!(entry.cancel_timer(Timer::at_event_time(time))),
            Action::CancelAll => entry.cancel_timers(),
        }
        Ok(())
    }

    async fn on_timer(
        &mut self,
        timer: Timer,
        entry: &mut Entry<'_, u32, u64>,
        out: &mut Collector<Self>,
    ) -> Result<()> {
        match *entry.key() {
            SPINS => entry.set_timer(timer),
            FAILS if !std::mem::replace(&mut self.has_failed, true) => return Err("not now".into()),
            _ => {}
        }
        let time = timer.is_in_event_time().then_some(timer.millis());
        out.emit(Note {
            key: *entry.key(),
            value: entry.get().copied(),
            time,
        })
        .await;
        Ok(())
    }

    async fn tick(&mut self, state: &mut State<u32, u64>, _: &mut Collector<Self>) -> Result<()> {
        self.lengths.push(state.len());
        state.retain(|key, _| key % 2 == 0);
        state
            .get_mut(&0)
            .into_iter()
            .for_each(|value| *value += 100);
        assert!(state.get_mut(&1).is_none());
        self.lengths.push(state.len());
        Ok(())
    }
}

type Declarer<'a> = BoltDeclarer<'a, Obey, StatefulKind>;
pub(super) type Test = BoltTest<Obey, StatefulKind>;

pub(super) async fn obey(
    store: &Store,
    bolt: Obey,
    settings: impl FnOnce(Declarer<'_>) -> Declarer<'_>,
) -> Test {
    let mut t = TopologyBuilder::new();
    t.store(store.clone());
    let orders = stand_in::<Order>(&mut t, "orders").output();
    t.event_time(&orders, |_| None).manual_watermarks();
    let bolt = settings(t.bolt("obey", bolt).fields(&orders, Order::KEY)).bolt_ref();
    BoltTest::start_in(t, &bolt).await.unwrap()
}

async fn plain(store: &Store) -> Test {
    obey(store, Obey::default(), |bolt| bolt).await
}

/// Returns once they are committed.
pub(super) async fn tell(test: &mut Test, orders: impl IntoIterator<Item = (u32, Action)>) {
    for fed in test
        .feed_all(
            orders
                .into_iter()
                .map(|(key, action)| Order { key, action }),
        )
        .await
    {
        fed.outcome().await.unwrap();
    }
}

pub(super) fn keys(test: &Test) -> Vec<u32> {
    test.out.take().into_iter().map(|note| note.key).collect()
}

#[tokio::test(start_paused = true)]
async fn event_timers_fire_once_and_in_order_as_the_watermark_reaches_them() {
    use Action::*;
    let mut test = plain(&Store::memory()).await;
    let orders = [
        (1, At(30)),
        (2, At(20)),
        (1, At(10)),
        (1, At(10)),
        (1, Write),
        (3, At(15)),
        (3, Cancel(15)),
        (4, At(5)),
        (4, CancelAll),
    ];
    tell(&mut test, orders).await;
    test.advance_watermark(9).await;
    assert!(test.out.is_empty());
    test.advance_watermark(20).await;
    let emits = test.out.take_emits();
    assert_eq!(
        Vec::from_iter(emits.iter().map(|emit| emit.event_time())),
        [Some(10), Some(20)]
    );
    assert_eq!(
        emits[0].tuple,
        Note {
            key: 1,
            value: Some(1),
            time: Some(10)
        }
    );
    test.finish().await.unwrap();
    assert_eq!(keys(&test), [1], "the end of input fires the rest");
}

#[tokio::test(start_paused = true)]
async fn a_processing_timer_fires_at_its_time() {
    let mut test = plain(&Store::memory()).await;
    tell(&mut test, [(1, Action::After(60)), (2, Action::After(30))]).await;
    test.advance(secs(59)).await;
    assert_eq!(keys(&test), [2]);
    test.advance(secs(1)).await;
    assert_eq!(keys(&test), [1]);
}

#[tokio::test(start_paused = true)]
async fn a_timer_that_sets_itself_in_the_past_does_not_spin() {
    let mut test = plain(&Store::memory()).await;
    tell(&mut test, [(SPINS, Action::At(0))]).await;
    test.advance_watermark(5).await;
    test.advance(secs(10)).await;
    test.advance_watermark(6).await;
    assert_eq!(keys(&test).len(), 2);
    tell(
        &mut test,
        [(SPINS, Action::CancelAll), (SPINS, Action::AtClock(0))],
    )
    .await;
    test.advance(secs(1)).await;
    assert_eq!(keys(&test).len(), 11);
    test.finish().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_timer_whose_call_fails_fires_again() {
    let mut test = plain(&Store::memory()).await;
    tell(&mut test, [(FAILS, Action::At(1))]).await;
    test.advance_watermark(1).await;
    assert_eq!((keys(&test).len(), test.errors().len()), (0, 1));
    test.advance(secs(5)).await;
    assert_eq!(keys(&test), [FAILS]);
}

#[tokio::test(start_paused = true)]
async fn timers_follow_their_keys_when_others_are_removed() {
    let mut test = plain(&Store::memory()).await;
    tell(
        &mut test,
        (0..100).map(|key| (key, Action::At(i64::from(key * 7 % 100)))),
    )
    .await;
    for step in 0..10 {
        test.advance_watermark(step * 10 + 9).await;
        test.advance(secs(2)).await;
    }
    assert_eq!(
        keys(&test),
        Vec::from_iter((0..100).map(|time| time * 43 % 100))
    );
}

#[tokio::test(start_paused = true)]
async fn timers_survive_a_suspension_and_another_number_of_tasks() {
    #[bolt]
    async fn keep(note: Note, #[shared] log: &Log<u32>) {
        log.push(note.key);
    }
    let (store, log) = (Store::memory(), Log::default());
    let run = async |tasks, keys: std::ops::Range<u32>, lasts: Duration| {
        let mut t = TopologyBuilder::new();
        t.store(store.clone());
        let orders = keys.map(|key| Order {
            key,
            action: Action::After(60),
        });
        let orders = t.spout_iter("orders", Vec::from_iter(orders)).output();
        let silence = t
            .spout_stream("silence", |_| futures_util::stream::pending::<Order>())
            .output();
        let obey = t.bolt("obey", Obey::default()).parallelism(tasks);
        let notes = obey
            .fields(&orders, Order::KEY)
            .fields(&silence, Order::KEY)
            .output();
        t.bolt("keep", keep(log.clone())).global(&notes);
        let handle = t.build().unwrap().start().await.unwrap();
        tokio::time::sleep(lasts).await;
        assert!(handle.suspend(secs(10)).await.unwrap().is_drained());
    };
    run(2, 0..50, secs(1)).await;
    assert_eq!(log.len(), 0);
    run(5, 0..0, secs(100)).await;
    run(3, 0..0, secs(100)).await;
    assert_eq!(log.sorted(), Vec::from_iter(0..50));
}

#[tokio::test]
async fn an_overdue_timer_fires_at_the_start() {
    let store = Store::memory();
    let mut test = plain(&store).await;
    let soon = std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64 + 1_000;
    tell(&mut test, [(7, Action::AtClock(soon))]).await;
    test.stop().await.unwrap();
    let early = keys(&test);
    tokio::time::sleep(millis(1_000)).await;
    let mut test = plain(&store).await;
    test.advance(millis(5)).await;
    assert_eq!([early, keys(&test)].concat(), [7]);
}

#[tokio::test(start_paused = true)]
async fn a_value_expires_a_span_after_its_last_write_and_reads_do_not_count() {
    for in_event_time in [false, true] {
        let store = Store::memory();
        let mut test = obey(&store, Obey::default(), |bolt| match in_event_time {
            true => bolt.expire_after_event_time(secs(10)),
            false => bolt.expire_after(secs(10)),
        })
        .await;
        let mut now = 0;
        let mut pass = async |test: &mut Test, seconds: u64| {
            now += seconds as i64 * 1_000;
            test.advance_watermark(now).await;
            test.advance(secs(seconds)).await;
        };
        pass(&mut test, 1).await;
        tell(
            &mut test,
            [
                (1, Action::Write),
                (2, Action::Write),
                (2, Action::At(i64::MAX)),
            ],
        )
        .await;
        pass(&mut test, 6).await;
        tell(&mut test, [(1, Action::Write), (2, Action::Read)]).await;
        pass(&mut test, 6).await;
        assert_eq!(
            store.read::<u32, u64>("obey").await.unwrap(),
            [(1, 2)].into()
        );
        pass(&mut test, 6).await;
        assert_eq!(store.read::<u32, u64>("obey").await.unwrap(), [].into());
        test.finish().await.unwrap();
        assert_eq!(keys(&test), [2, 2], "the timer has outlived the value");
    }
}

#[tokio::test(start_paused = true)]
async fn values_that_were_stored_without_expiry_get_a_whole_span() {
    let store = Store::memory();
    let mut test = plain(&store).await;
    tell(&mut test, [(1, Action::Write)]).await;
    test.finish().await.unwrap();
    let mut test = obey(&store, Obey::default(), |bolt| {
        bolt.expire_after_event_time(millis(10))
    })
    .await;
    for (watermark, value) in [(500, Some(1)), (509, Some(1)), (510, None)] {
        test.advance_watermark(watermark).await;
        test.advance(secs(2)).await;
        assert_eq!(store.get::<u32, u64>("obey", &1).await.unwrap(), value);
    }
}

#[tokio::test(start_paused = true)]
async fn a_tick_can_count_change_and_thin_out_the_values() {
    let (store, lengths) = (Store::memory(), Log::default());
    let bolt = Obey {
        lengths: lengths.clone(),
        ..Obey::default()
    };
    let mut test = obey(&store, bolt, |bolt| bolt.tick(secs(60))).await;
    tell(
        &mut test,
        (0..5)
            .map(|key| (key, Action::Write))
            .chain([(9, Action::At(1))]),
    )
    .await;
    test.tick().await;
    test.finish().await.unwrap();
    assert_eq!(lengths.all(), [5, 3]);
    assert_eq!(
        store.read::<u32, u64>("obey").await.unwrap(),
        [(0, 101), (2, 1), (4, 1)].into()
    );
}
