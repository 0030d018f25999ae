//! The cases of Storm's `WindowManagerTest` and `WaterMarkEventGeneratorTest`, in the test kit.
//! Those of `TestJoinBolt` are in `joins`.

use storm_core::prelude::*;
use storm_core::testing::BoltTest;

use super::*;
use crate::support::millis;

async fn show_in_event_time(length: impl Into<Span>, slide: impl Into<Span>) -> Showing {
    show(|bolt| {
        (bolt
            .sliding_window(length, slide)
            .event_time(|event| event.at))
        .lag(millis(5))
    })
    .await
}

/// Storm acks 1 only at the third firing, and 2 and 3 at the fourth.
#[tokio::test(start_paused = true)]
async fn count_sliding_by_count() {
    let mut test = show(|bolt| bolt.sliding_window(Span::Count(5), Span::Count(2))).await;
    let mut fed = Vec::new();
    for (pair, acked) in [([1, 2], 0), ([3, 4], 1), ([5, 6], 3), ([7, 8], 5)] {
        fed.extend(feed(&mut test, pair).await);
        assert_eq!(
            acks(&fed),
            Vec::from_iter((0..fed.len()).map(|index| index < acked))
        );
    }
    let seen = test.out.take().into_iter();
    assert_eq!(
        Vec::from_iter(seen.map(|seen| (seen.all, seen.added, seen.expired))),
        [
            (vec![1, 2], vec![1, 2], vec![]),
            (vec![1, 2, 3, 4], vec![3, 4], vec![]),
            (vec![2, 3, 4, 5, 6], vec![5, 6], vec![1]),
            (vec![4, 5, 6, 7, 8], vec![7, 8], vec![2, 3]),
        ]
    );
}

/// Storm leaves 4, 5 and 6 pending, and never shows 7.
#[tokio::test(start_paused = true)]
async fn tumbling_by_count() {
    let mut test = show(|bolt| bolt.tumbling_window(Span::Count(3))).await;
    let fed = feed(&mut test, 1..=7).await;
    assert_eq!(contents(test.out.take()), [[1, 2, 3], [4, 5, 6]]);
    assert_eq!(acks(&fed), [true, true, true, true, true, true, false]);
    test.finish().await.unwrap();
    assert_eq!(contents(test.out.take()), [[7]]);
    assert!(fed[6].is_acked());
}

#[tokio::test(start_paused = true)]
async fn time_sliding_by_time_skips_empty_stretches() {
    let mut test = show_in_event_time(millis(20), millis(10)).await;
    feed(&mut test, [603, 605, 607]).await;
    assert!(test.out.is_empty());
    feed(&mut test, [618, 626, 636]).await;
    assert_eq!(
        spans(test.out.take()),
        [
            (590, 610, vec![603, 605, 607]),
            (600, 620, vec![603, 605, 607, 618]),
            (610, 630, vec![618, 626]),
        ]
    );
    feed(&mut test, [825, 826, 827, 839]).await;
    assert_eq!(
        spans(test.out.take()),
        [
            (620, 640, vec![626, 636]),
            (630, 650, vec![636]),
            (810, 830, vec![825, 826, 827]),
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn lag_admits_a_tuple_out_of_order() {
    let mut test = show_in_event_time(millis(20), millis(10)).await;
    feed(&mut test, [603, 605, 607, 618, 626, 632, 629, 636]).await;
    let expected = [
        vec![603, 605, 607],
        vec![603, 605, 607, 618],
        vec![618, 626, 629],
    ];
    assert_eq!(contents(test.out.take()), expected);
}

#[tokio::test(start_paused = true)]
async fn count_sliding_by_time() {
    let mut test = show_in_event_time(Span::Count(3), millis(10)).await;
    feed(&mut test, [603, 605, 607, 618, 626, 636]).await;
    let expected = [[603, 605, 607], [605, 607, 618], [607, 618, 626]];
    assert_eq!(contents(test.out.take()), expected);
}

#[tokio::test(start_paused = true)]
async fn time_sliding_by_count() {
    let mut test = show_in_event_time(millis(20), Span::Count(3)).await;
    feed(&mut test, [603, 605, 607, 618, 625, 626, 629, 636]).await;
    let expected = [vec![603, 605, 607], vec![607, 618, 625, 626]];
    assert_eq!(contents(test.out.take()), expected);
}

/// A window of one tuple fires when the watermark reaches that tuple, which shows where it is.
#[tokio::test(start_paused = true)]
async fn the_watermark_trails_the_highest_timestamp() {
    let mut test = show_in_event_time(Span::Count(1), Span::Count(1)).await;
    feed(&mut test, [100, 110, 105, 106]).await;
    assert_eq!(contents(test.out.take()), [[100], [105]]);
    let fed = feed(&mut test, [115, 104]).await;
    assert_eq!(contents(test.out.take()), [[106], [110]]);
    assert_eq!(acks(&fed), [false, true]);
}

#[tokio::test(start_paused = true)]
async fn the_watermark_waits_for_every_stream() {
    let mut t = TopologyBuilder::new();
    let [a, b] = ["a", "b"].map(|id| stand_in::<Event>(&mut t, id).output());
    let bolt = (t.bolt("show", Show).tumbling_window(Span::Count(1)))
        .event_time(|event| event.at)
        .lag(millis(5));
    let bolt = bolt.shuffle(&a).shuffle(&b).bolt_ref();
    let mut test = BoltTest::start_in(t, &bolt).await.unwrap();
    for time in [100, 110, 93, 94] {
        test.feed_from(&a, 0, at(time)).await;
    }
    assert!(test.out.is_empty());
    for time in [95, 98] {
        test.feed_from(&b, 0, at(time)).await;
    }
    assert_eq!(contents(test.out.take()), [[93]]);
}
