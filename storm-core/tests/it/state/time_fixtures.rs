//! The rows of format 2 that are about time. The fixtures hold what [`fill`] left there.

use storm_core::prelude::*;
use storm_core::testing::{BoltTest, stand_in};
use storm_core::window::FoldKind;

use super::every_kind::{Event, List};
use super::fixtures::{file_fixture, redis_fixture};
use super::timers::{Action, Obey, Test, keys, obey, tell};
use crate::support::millis;

async fn timers(store: &Store) -> Test {
    obey(store, Obey::default(), |bolt| {
        bolt.expire_after_event_time(millis(100))
    })
    .await
}

async fn windows(store: &Store, id: &str) -> BoltTest<List, FoldKind> {
    let mut t = TopologyBuilder::new();
    t.store(store.clone());
    let events = stand_in::<Event>(&mut t, "events").output();
    t.event_time(&events, |event| event.at);
    let bolt = match t
        .bolt(id, List { has_bounds: true })
        .allowed_lateness(millis(30))
    {
        bolt if id == "sessions" => bolt.session_window(millis(10)),
        bolt => bolt.tumbling_window(millis(10)),
    };
    let bolt = bolt.fields(&events, Event::KEY).bolt_ref();
    BoltTest::start_in(t, &bolt).await.unwrap()
}

async fn feed(test: &mut BoltTest<List, FoldKind>, times: &[i64]) {
    for &at in times {
        test.feed(Event { key: 7, at })
            .await
            .outcome()
            .await
            .unwrap();
    }
}

/// 1 January 2500.
const FAR: i64 = 16_725_225_600_000;

async fn fill(store: &Store) {
    let mut test = timers(store).await;
    test.advance_watermark(1).await;
    tell(
        &mut test,
        [
            (1, Action::At(50)),
            (2, Action::AtClock(FAR)),
            (3, Action::Write),
        ],
    )
    .await;
    test.stop().await.unwrap();
    for (id, refused) in [("tumbling", &[60, 42][..]), ("sessions", &[58, 50, 42])] {
        let mut test = windows(store, id).await;
        feed(&mut test, &[1, 41]).await;
        test.refuse_results(usize::MAX);
        feed(&mut test, refused).await;
        test.stop().await.unwrap();
    }
}

async fn resume(store: &Store) {
    let mut test = timers(store).await;
    test.advance_watermark(100).await;
    assert_eq!(
        (keys(&test), store.get("obey", &3_u32).await.unwrap()),
        (vec![1], Some(1_u64))
    );
    test.advance_watermark(101).await;
    test.finish().await.unwrap();
    assert_eq!(
        (
            keys(&test),
            store.get::<u32, u64>("obey", &3).await.unwrap()
        ),
        (vec![2], None)
    );

    for (id, expected) in [
        ("tumbling", "40-50[41] 40-50[41, 42] 60-70[60]"),
        ("sessions", "41-51[41] 41-68[41, 42, 50, 58]"),
    ] {
        let mut test = windows(store, id).await;
        feed(&mut test, &[2]).await;
        test.finish().await.unwrap();
        let fired = Vec::from_iter(test.out.take().into_iter().map(|fired| fired.text));
        assert_eq!((&*fired.join(" "), test.stats().late), (expected, 1));
    }
}

#[tokio::test(start_paused = true)]
async fn what_this_release_stores_is_resumed() {
    let store = Store::memory();
    fill(&store).await;
    resume(&store).await;
}

#[tokio::test]
async fn a_file_is_resumed() {
    let (store, _folder) = file_fixture("time-2.redb");
    resume(&store).await;
}

#[tokio::test]
#[ignore = "needs Redis; scripts/test runs it"]
async fn redis_hashes_are_resumed() {
    let (store, _server) = redis_fixture("time-2.redis").await;
    resume(&store).await;
}
