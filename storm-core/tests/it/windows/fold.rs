//! A fold and its store.

use storm_core::prelude::*;

use super::*;
use crate::support::{millis, secs};

fn tumbling(bolt: BoltDeclarer<'_, Gather, FoldKind>) -> BoltDeclarer<'_, Gather, FoldKind> {
    bolt.tumbling_window(millis(10))
        .event_time(|event| event.at)
}

#[tokio::test(start_paused = true)]
async fn an_input_is_acked_at_the_commit_and_its_window_outlives_the_task() {
    let store = Store::memory();
    let mut test = gather(&store, tumbling).await.unwrap();
    let fed = test.feed_all([1, 11, 12].map(at)).await;
    assert_eq!(acks(&fed), [false; 3]);
    test.advance(secs(2)).await;
    assert_eq!(acks(&fed), [true; 3]);
    assert_eq!(contents(test.out.take()), [[1]]);
    let uncommitted = test.feed(at(13)).await;
    test.stop().await.unwrap();
    assert_eq!(uncommitted.failure().unwrap().kind(), FailureKind::Stopped);

    let mut test = gather(&store, tumbling).await.unwrap();
    test.feed_all([13, 21].map(at)).await;
    assert_eq!(spans(test.out.take()), [(10, 20, vec![11, 12, 13])]);
    test.finish().await.unwrap();
    assert_eq!(contents(test.out.take()), [[21]]);

    let mut test = gather(&store, tumbling).await.unwrap();
    test.finish().await.unwrap();
    assert!(test.out.is_empty());
}

#[tokio::test(start_paused = true)]
async fn stored_windows_of_another_shape_are_refused_and_kept() {
    let store = Store::memory();
    let mut test = gather(&store, tumbling).await.unwrap();
    test.feed(at(1)).await.outcome().await.unwrap();
    test.stop().await.unwrap();

    let error = gather(&store, |bolt| bolt.tumbling_window(Span::Count(10)))
        .await
        .unwrap_err();
    assert!(error.to_string().contains("another shape"), "{error}");
    let mut test = gather(&store, tumbling).await.unwrap();
    test.finish().await.unwrap();
    assert_eq!(contents(test.out.take()), [[1]]);
}

#[tokio::test(start_paused = true)]
async fn an_error_fails_one_input_and_opens_no_window() {
    let mut test = gather(&Store::memory(), tumbling).await.unwrap();
    let fed = test.feed_all([1, REFUSED, 9_000].map(at)).await;
    test.finish().await.unwrap();
    assert_eq!(acks(&fed), [true, false, true]);
    assert_eq!(contents(test.out.take()), [[1], [9_000]]);
}

#[tokio::test(start_paused = true)]
async fn a_panic_keeps_what_was_acked() {
    let mut test = gather(&Store::memory(), |bolt| bolt.tumbling_window(secs(60)))
        .await
        .unwrap();
    test.feed(at(1)).await.outcome().await.unwrap();
    let lost = test.feed_all([2, EXPLOSIVE].map(at)).await;
    test.advance(secs(200)).await;
    assert!(
        lost.iter()
            .all(|fed| fed.failure().unwrap().kind() == FailureKind::Panicked)
    );
    assert_eq!(contents(test.out.take()), [[1]]);
}

#[tokio::test(start_paused = true)]
async fn a_fold_is_not_held_back_by_max_pending() {
    let mut t = TopologyBuilder::new();
    let events = t
        .spout_iter("events", (1..=100).map(at))
        .max_pending(3)
        .output();
    tumbling(t.bolt("gather", Gather))
        .parallelism(2)
        .fields(&events, Event::KEY);
    let summary = t.build().unwrap().run().await.unwrap();
    assert_eq!(summary.stats().component("events").unwrap().acked(), 100);
    assert_eq!(summary.stats().component("gather").unwrap().emitted(), 10);
}
