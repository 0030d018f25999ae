//! Processing time, watermarks and late tuples.

use storm_core::prelude::*;
use storm_core::testing::BoltTest;

use super::*;
use crate::support::{Log, millis, secs};

#[tokio::test(start_paused = true)]
async fn processing_time_counts_from_the_start_of_the_task() {
    let mut test = show(|bolt| bolt.sliding_window(secs(20), secs(10))).await;
    let first = test.feed(at(1)).await;
    test.advance(millis(9_999)).await;
    test.feed(at(2)).await;
    assert!(test.out.is_empty());
    test.advance(millis(1)).await;
    test.feed(at(3)).await;
    assert!(first.is_pending());
    test.advance(secs(10)).await;
    assert!(first.is_acked());
    test.advance(secs(100)).await;
    let windows = spans(test.out.take());
    let start = windows[0].0;
    let expected = [
        (start, start + 20_000, vec![1, 2]),
        (start + 10_000, start + 30_000, vec![1, 2, 3]),
        (start + 20_000, start + 40_000, vec![3]),
    ];
    assert_eq!(windows, expected);
}

#[tokio::test(start_paused = true)]
async fn aligned_windows_end_at_multiples_of_the_slide() {
    let before = std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64;
    let mut test = show(|bolt| bolt.tumbling_window(secs(3600)).align_to_clock()).await;
    test.feed(at(1)).await;
    test.advance(secs(3600)).await;
    let [seen] = &test.out.take()[..] else {
        panic!("one window fires")
    };
    assert!(seen.end % 3_600_000 == 0 && seen.end > before, "{seen:?}");
}

#[tokio::test(start_paused = true)]
async fn a_session_in_processing_time_ends_after_its_gap() {
    let mut test = show(|bolt| bolt.session_window(secs(5))).await;
    for (value, pause) in [(1, 4), (2, 4), (3, 5), (4, 4)] {
        test.feed(at(value)).await;
        test.advance(secs(pause)).await;
    }
    let [seen] = &test.out.take()[..] else {
        panic!("one window fires")
    };
    assert_eq!(
        (seen.end - seen.start, &seen.all[..]),
        (13_000, &[1, 2, 3][..])
    );
}

#[tokio::test(start_paused = true)]
async fn a_count_slides_by_processing_time_without_new_tuples() {
    let mut test = show(|bolt| bolt.sliding_window(Span::Count(2), secs(1))).await;
    let fed = feed(&mut test, 1..=3).await;
    assert_eq!(acks(&fed), [true, false, false]);
    test.advance(secs(2)).await;
    test.finish().await.unwrap();
    assert_eq!(contents(test.out.take()), [[2, 3], [2, 3]]);
    assert_eq!(acks(&fed), [true; 3]);
}

#[tokio::test(start_paused = true)]
async fn a_tuple_that_time_has_left_behind_is_acked_between_slides_by_count() {
    let mut test = show(|bolt| bolt.sliding_window(secs(5), Span::Count(2))).await;
    let old = test.feed(at(1)).await;
    test.advance(millis(4_999)).await;
    assert!(old.is_pending());
    test.advance(millis(1)).await;
    assert!(old.is_acked());
    test.feed(at(2)).await;
    assert_eq!(contents(test.out.take()), [[2]]);
}

/// Storm fires at the first 10, and acks the second unseen.
#[tokio::test(start_paused = true)]
async fn every_tuple_on_a_bound_is_in_its_window() {
    let mut test = show(|bolt| bolt.tumbling_window(millis(10)).event_time(|e| e.at)).await;
    feed(&mut test, [0, 9, 10, 10, 11]).await;
    assert_eq!(
        spans(test.out.take()),
        [(-10, 0, vec![0]), (0, 10, vec![9, 10, 10])]
    );

    let mut test = show(|bolt| {
        bolt.tumbling_window(millis(10))
            .event_time(|e| e.at)
            .include_start()
    })
    .await;
    feed(&mut test, [0, 9, 9, 10]).await;
    assert_eq!(spans(test.out.take()), [(0, 10, vec![0, 9, 9])]);
}

#[tokio::test(start_paused = true)]
async fn a_late_tuple_goes_out_typed_and_anchored() {
    let mut t = TopologyBuilder::new();
    let events = stand_in::<Event>(&mut t, "events").output();
    let mut bolt = (t.bolt("show", Show).sliding_window(millis(20), millis(10)))
        .event_time(|event| event.at)
        .lag(millis(5))
        .shuffle(&events);
    let (late, bolt) = (bolt.late(), bolt.bolt_ref());
    let mut test = BoltTest::start_in(t, &bolt).await.unwrap();
    let fed = feed(&mut test, [603, 636, 600]).await;
    let [emit] = &test.stream(&late).take_emits()[..] else {
        panic!("one tuple is late")
    };
    assert_eq!(
        (&emit.tuple, emit.anchors()),
        (&at(600), vec![fed[2].clone()])
    );
    assert!(fed[2].is_acked());
    assert_eq!(contents(test.out.take()), [[603], [603]]);
}

async fn with_two_senders(idle_timeout: Option<u64>) -> (Showing, StreamRef<Event>) {
    let mut t = TopologyBuilder::new();
    let events = stand_in::<Event>(&mut t, "events").parallelism(2).output();
    let mut bolt = (t.bolt("show", Show).tumbling_window(millis(10))).event_time(|event| event.at);
    if let Some(seconds) = idle_timeout {
        bolt = bolt.idle_timeout(secs(seconds));
    }
    let bolt = bolt.shuffle(&events).bolt_ref();
    let mut test = BoltTest::start_in(t, &bolt).await.unwrap();
    feed(&mut test, [1, 5, 12]).await;
    (test, events)
}

#[tokio::test(start_paused = true)]
async fn a_quiet_sender_holds_the_watermark_until_it_ends() {
    let (mut test, events) = with_two_senders(None).await;
    test.advance(secs(3600)).await;
    assert!(test.out.is_empty());
    test.exhaust_from(&events, 1).await;
    assert_eq!(spans(test.out.take()), [(0, 10, vec![1, 5])]);
}

#[tokio::test(start_paused = true)]
async fn an_idle_sender_is_left_behind_until_it_speaks() {
    let (mut test, events) = with_two_senders(Some(5)).await;
    test.advance(millis(4_999)).await;
    assert!(test.out.is_empty());
    test.advance(secs(3600)).await;
    assert_eq!(spans(test.out.take()), [(0, 10, vec![1, 5])]);

    test.feed_from(&events, 1, at(13)).await;
    test.feed_from(&events, 0, at(25)).await;
    assert!(test.out.is_empty());
    test.feed_from(&events, 1, at(21)).await;
    assert_eq!(contents(test.out.take()), [[12, 13]]);
}

#[tokio::test(start_paused = true)]
async fn a_sender_whose_tuples_wait_in_the_inbox_is_not_idle() {
    #[bolt(output = Seen)]
    struct Slow;

    impl WindowedBolt for Slow {
        type Input = Event;
        type Key = ();

        async fn execute(
            &mut self,
            window: Window<'_, Event>,
            out: &mut Collector<Self>,
        ) -> Result<()> {
            tokio::time::sleep(secs(60)).await;
            out.emit(Seen::of(0, &window)).await;
            Ok(())
        }
    }

    let mut t = TopologyBuilder::new();
    let [a, b] = ["a", "b"].map(|id| stand_in::<Event>(&mut t, id).output());
    let bolt = (t.bolt("slow", Slow).tumbling_window(millis(10))).event_time(|event| event.at);
    let bolt = bolt
        .idle_timeout(secs(5))
        .shuffle(&a)
        .shuffle(&b)
        .bolt_ref();
    let mut test = BoltTest::start_in(t, &bolt).await.unwrap();
    test.feed_from(&b, 0, at(11)).await;
    for time in [1, 50, 51] {
        test.enqueue(at(time));
    }
    test.feed_from(&b, 0, at(12)).await;
    test.finish().await.unwrap();
    assert_eq!(
        contents(test.out.take()),
        [vec![1], vec![11, 12], vec![50], vec![51]]
    );
}

#[tokio::test(start_paused = true)]
async fn a_tuple_without_a_usable_timestamp_fails_alone() {
    let timestamp = |event: &Event| event.at.checked_abs().expect("no time");
    let mut test = show(|bolt| bolt.tumbling_window(millis(10)).event_time(timestamp)).await;
    let fed = feed(&mut test, [1, i64::MAX, i64::MIN, 2, 1 << 62]).await;
    assert!(
        fed[1]
            .failure()
            .unwrap()
            .to_string()
            .contains("is beyond 2^62")
    );
    assert!(
        fed[2]
            .failure()
            .unwrap()
            .to_string()
            .contains("panicked: no time")
    );
    test.finish().await.unwrap();
    assert_eq!(contents(test.out.take()), [vec![1, 2], vec![1 << 62]]);
}

#[bolt]
async fn note(seen: Seen, #[shared] log: &Log<Seen>) {
    log.push(seen);
}

/// Keys 1 to 7 have one tuple each, so their tasks can learn the time only from the sender.
#[tokio::test(start_paused = true)]
async fn a_task_that_gets_no_more_tuples_still_follows_the_watermark() {
    for is_converted in [false, true] {
        let log = Log::default();
        let mut t = TopologyBuilder::new();
        let events = t.spout_stream("events", |_| {
            let events = (1..8).map(|key| Event { key, at: 5 }).chain([at(11)]);
            futures_util::StreamExt::chain(source::iter(events), futures_util::stream::pending())
        });
        let events = events.output();
        let bolt = (t.bolt("show", ShowByKey).tumbling_window(millis(10)))
            .event_time(|event| event.at)
            .parallelism(4);
        let seen = match is_converted {
            true => bolt.fields(&events.map(|event| event), Event::KEY),
            false => bolt.fields(&events, Event::KEY),
        };
        let seen = seen.output();
        t.bolt("note", note(log.clone())).global(&seen);
        let _running = t.build().unwrap().start().await.unwrap();
        tokio::time::sleep(secs(1)).await;
        let keys = Vec::from_iter(log.sorted().iter().map(|seen| seen.key));
        assert_eq!(keys, [1, 2, 3, 4, 5, 6, 7]);
    }
}
