//! What becomes of the trees of the tuples in a window.

use futures_util::StreamExt;
use storm_core::prelude::*;
use storm_core::testing::BoltTest;

use super::*;
use crate::support::{Log, millis, run, secs};

fn kinds(fed: &[Fed]) -> Vec<Option<FailureKind>> {
    fed.iter().map(|fed| Some(fed.failure()?.kind())).collect()
}

#[tokio::test(start_paused = true)]
async fn an_emit_is_anchored_to_its_whole_window() {
    let mut test = show(|bolt| bolt.sliding_window(Span::Count(3), Span::Count(2))).await;
    let fed = feed(&mut test, 1..=4).await;
    let anchors = Vec::from_iter(test.out.take_emits().iter().map(|emit| emit.anchors()));
    assert_eq!(anchors, [&fed[..2], &fed[1..]]);
}

#[tokio::test(start_paused = true)]
async fn an_error_fails_the_tuples_of_its_window_alone() {
    let mut test = show(|bolt| bolt.tumbling_window(Span::Count(2))).await;
    let fed = feed(&mut test, [1, REFUSED, 3, 4]).await;
    let failed = Some(FailureKind::Failed);
    assert_eq!(kinds(&fed), [failed, failed, None, None]);
    assert_eq!(contents(test.out.take()), [[3, 4]]);
    assert_eq!((test.stats().acked(), test.stats().failed()), (2, 2));
}

#[tokio::test(start_paused = true)]
async fn a_panic_fails_all_that_is_held_and_the_watermark_goes_on() {
    let mut t = TopologyBuilder::new();
    let events = stand_in::<Event>(&mut t, "events").parallelism(2).output();
    let bolt = (t.bolt("show", Show).tumbling_window(millis(10))).event_time(|event| event.at);
    let bolt = bolt.shuffle(&events).bolt_ref();
    let mut test = BoltTest::start_in(t, &bolt).await.unwrap();
    test.exhaust_from(&events, 1).await;
    let fed = feed(&mut test, [EXPLOSIVE, 6_000, 1, 11]).await;
    test.advance(secs(5)).await;
    let panicked = Some(FailureKind::Panicked);
    assert_eq!(kinds(&fed), [panicked, panicked, None, None]);
    assert_eq!(contents(test.out.take()), [[1]]);
}

#[tokio::test(start_paused = true)]
async fn a_stop_fails_what_is_held() {
    let mut test = show(|bolt| bolt.tumbling_window(secs(60))).await;
    let fed = feed(&mut test, [1]).await;
    test.stop().await.unwrap();
    assert_eq!(kinds(&fed), [Some(FailureKind::Stopped)]);
    assert!(test.out.is_empty());
}

#[tokio::test(start_paused = true)]
async fn replays_after_the_end_of_input_are_not_late() {
    let mut test = show(|bolt| bolt.tumbling_window(millis(10)).event_time(|e| e.at)).await;
    feed(&mut test, [1, 25]).await;
    test.exhaust().await;
    let replay = feed(&mut test, [1]).await;
    assert_eq!(contents(test.out.take()), [[1], [25], [1]]);
    assert!(replay[0].is_acked());
}

#[bolt]
async fn note(seen: Seen, #[shared] log: &Log<Vec<i64>>) {
    log.push(seen.all);
}

fn endless(t: &mut TopologyBuilder, times: std::ops::Range<i64>) -> StreamRef<Event> {
    let events =
        move |_: &_| source::iter(times.clone().map(at)).chain(futures_util::stream::pending());
    t.spout_stream("events", events).output()
}

#[tokio::test(start_paused = true)]
async fn a_window_may_be_longer_than_the_message_timeout() {
    let mut t = TopologyBuilder::new();
    t.config_mut().set_message_timeout(secs(2));
    let events = endless(&mut t, 0..3);
    t.bolt("show", Show)
        .tumbling_window(secs(600))
        .shuffle(&events);
    let running = t.build().unwrap().start().await.unwrap();
    tokio::time::sleep(secs(601)).await;
    let stats = running.stats();
    let spout = stats.component("events").unwrap();
    assert_eq!((spout.acked(), spout.failed()), (3, 0));
}

/// The first result is done with while the bolt waits, and the last one fails.
#[tokio::test(start_paused = true)]
async fn a_tree_lasts_until_every_result_of_its_windows_is_done() {
    #[bolt(output = Event)]
    struct Twice;

    impl WindowedBolt for Twice {
        type Input = Event;
        type Key = ();

        async fn execute(
            &mut self,
            window: Window<'_, Event>,
            out: &mut Collector<Self>,
        ) -> Result<()> {
            out.emit(at(0)).await;
            tokio::time::sleep(secs(1)).await;
            out.emit(window.iter().last().unwrap().clone()).await;
            Ok(())
        }
    }

    #[bolt]
    async fn judge(event: Event) -> Result<()> {
        object_to(&event)
    }

    let mut t = TopologyBuilder::new();
    let events = t
        .spout_iter("events", [1, REFUSED, 3, 4, 5].map(at))
        .output();
    let results = t
        .bolt("twice", Twice)
        .tumbling_window(Span::Count(2))
        .shuffle(&events)
        .output();
    t.bolt("judge", judge()).shuffle(&results);
    let summary = t.build().unwrap().run().await.unwrap();
    let spout = summary.stats().component("events").unwrap();
    assert_eq!((spout.acked(), spout.failed()), (3, 2));
}

#[tokio::test(start_paused = true)]
async fn a_count_window_runs_at_the_lowest_max_pending_that_it_accepts() {
    let log = Log::default();
    let mut t = TopologyBuilder::new();
    t.config_mut().set_max_spout_pending(5);
    let events = t.spout_iter("events", (0..100).map(at)).output();
    let bolt = t
        .bolt("show", Show)
        .sliding_window(Span::Count(5), Span::Count(2));
    let seen = bolt.shuffle(&events).output();
    t.bolt("note", note(log.clone())).shuffle(&seen);
    t.build().unwrap().run().await.unwrap();
    assert_eq!(log.len(), 50);
}

#[tokio::test(start_paused = true)]
async fn an_event_time_window_that_outgrows_max_pending_is_an_error() {
    for (tasks, tuples, is_stuck) in [(1, 1_000, true), (3, 1_000, true), (1, 49, false)] {
        let mut t = TopologyBuilder::new();
        t.config_mut().set_max_spout_pending(50);
        let events = endless(&mut t, 1..tuples + 1);
        let bolt = t.bolt("show", Show).tumbling_window(millis(100));
        bolt.event_time(|event| event.at)
            .parallelism(tasks)
            .shuffle(&events);
        let ended = tokio::time::timeout(secs(60), t.build().unwrap().run()).await;
        assert_eq!(ended.is_ok(), is_stuck);
        if let Ok(ended) = ended {
            let message = ended.unwrap_err().to_string();
            assert!(message.contains("max pending lets only 50"), "{message}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_window_is_not_taken_for_a_starved_one() {
    #[bolt]
    struct Slow;

    impl WindowedBolt for Slow {
        type Input = Event;
        type Key = ();

        async fn execute(&mut self, _: Window<'_, Event>, _: &mut Collector<Self>) -> Result<()> {
            tokio::time::sleep(secs(60)).await;
            Ok(())
        }
    }

    let mut t = TopologyBuilder::new();
    let events = t
        .spout_iter("events", (0..30).map(at))
        .max_pending(10)
        .output();
    t.bolt("slow", Slow)
        .sliding_window(Span::Count(8), Span::Count(1))
        .parallelism(2)
        .global(&events);
    let summary = t.build().unwrap().run().await.unwrap();
    assert_eq!(summary.stats().component("slow").unwrap().executed(), 30);
}

/// The bytes that a run allocates, in which one window of `TREES` tuples has `results` results.
fn bytes_for(results: i64, subscribe: fn(&mut TopologyBuilder, &StreamRef<Event>)) -> u64 {
    const TREES: i64 = 4_000;

    #[bolt(output = Event)]
    struct Many(i64);

    impl WindowedBolt for Many {
        type Input = Event;
        type Key = ();

        async fn execute(&mut self, _: Window<'_, Event>, out: &mut Collector<Self>) -> Result<()> {
            for result in 0..self.0 {
                out.emit(at(result)).await;
            }
            Ok(())
        }
    }

    let mut t = TopologyBuilder::new();
    let events = t.spout_iter("events", (0..TREES).map(at)).output();
    let window = t.bolt("many", Many(results)).tumbling_window(secs(60));
    let results = window.shuffle(&events).output();
    subscribe(&mut t, &results);
    // Only this thread's allocations are counted, so every task runs on it.
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_time().start_paused(true).build().unwrap();
    let allocated = allocation_counter::measure(|| {
        let summary = runtime.block_on(run(t));
        let spout = summary.stats().component("events").unwrap();
        assert_eq!((spout.acked(), spout.failed()), (TREES as u64, 0));
    });
    allocated.bytes_total
}

/// A result that named each tree of its window would take at least 32 KB.
fn assert_results_are_cheap(subscribe: fn(&mut TopologyBuilder, &StreamRef<Event>)) {
    let (few, many) = (bytes_for(10, subscribe), bytes_for(510, subscribe));
    let each = many.saturating_sub(few) / 500;
    assert!(each < 2_000, "each result took {each} bytes");
}

#[bolt]
async fn pass_on(event: Event, out: &mut Output<Event>) {
    out.emit(event).await;
}

#[test]
fn the_results_of_a_large_window_are_cheap_with_no_subscriber() {
    assert_results_are_cheap(|_, _| {});
}

#[test]
fn the_results_of_a_large_window_are_cheap_with_one_subscriber() {
    assert_results_are_cheap(|t, results| _ = t.bolt("one", pass_on()).shuffle(results));
}

#[test]
fn the_results_of_a_large_window_are_cheap_with_two_subscribers() {
    assert_results_are_cheap(|t, results| {
        t.bolt("one", pass_on()).shuffle(results);
        t.bolt("two", pass_on()).parallelism(2).shuffle(results);
    });
}

#[test]
fn the_results_of_a_large_window_are_cheap_for_a_stateful_bolt() {
    #[bolt(output = Event)]
    struct Count;

    impl StatefulBolt for Count {
        type Input = Event;
        type Key = u8;
        type Value = i64;

        async fn execute(
            &mut self,
            _: Event,
            count: &mut Entry<'_, u8, i64>,
            out: &mut Collector<Self>,
        ) -> Result<()> {
            let count = count.or_default();
            *count += 1;
            out.emit(at(*count)).await;
            Ok(())
        }
    }

    assert_results_are_cheap(|t, results| _ = t.bolt("count", Count).fields(results, Event::KEY));
}

#[test]
fn the_results_of_a_large_window_are_cheap_for_another_window() {
    assert_results_are_cheap(|t, results| {
        let window = t.bolt("show", Show).tumbling_window(Span::Count(2));
        window.shuffle(results);
    });
}
