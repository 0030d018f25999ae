//! Random windows over random input, against their definitions.

use proptest::prelude::*;
use proptest::test_runner::{Config as Cases, RngSeed};
use storm_core::prelude::*;
use storm_core::testing::BoltTest;

use super::*;
use crate::support::{millis, secs};

const KEYS: u8 = 3;
const LAG: i64 = 6;

#[derive(Clone, Copy, Debug)]
enum Shape {
    Time { length: i64, slide: i64 },
    Count { length: usize, slide: usize },
    Session { gap: i64 },
}

/// The bounds and times of each window of one key's sorted times. Windows by count get no bounds.
fn windows_of(times: &[i64], shape: Shape, includes_start: bool) -> Vec<(i64, i64, Vec<i64>)> {
    let shift = i64::from(includes_start);
    let mut windows = match shape {
        Shape::Time { length, slide } => Vec::from_iter((-100..400).map(|step| {
            let (start, end) = (step * slide - length, step * slide);
            let inside = times
                .iter()
                .filter(|&time| start < time + shift && time + shift <= end);
            (start, end, inside.copied().collect())
        })),
        Shape::Count { length, slide } => {
            Vec::from_iter((1..=times.len().div_ceil(slide)).map(|step| {
                let first = (step * slide).saturating_sub(length);
                (
                    0,
                    0,
                    times
                        .iter()
                        .copied()
                        .take(step * slide)
                        .skip(first)
                        .collect(),
                )
            }))
        }
        Shape::Session { gap } => Vec::from_iter(
            (times.chunk_by(|a, b| b - a + shift <= gap))
                .map(|run| (run[0], run[run.len() - 1] + gap, run.to_vec())),
        ),
    };
    windows.retain(|(_, _, times): &(_, _, Vec<_>)| !times.is_empty());
    windows
}

fn on_time(events: &[Event]) -> Vec<Event> {
    let mut highest = i64::MIN;
    let mut events = events.to_vec();
    events.retain(|event| {
        highest = highest.max(event.at);
        event.at >= highest - LAG
    });
    events
}

macro_rules! declare {
    ($bolt:expr, $shape:expr, $includes_start:expr) => {{
        let time = |span: i64| millis(span as u64);
        let bolt = match $shape {
            Shape::Time { length, slide } => $bolt.sliding_window(time(length), time(slide)),
            Shape::Session { gap } => $bolt.session_window(time(gap)),
            Shape::Count { length, slide } => {
                $bolt.sliding_window(Span::Count(length as u32), Span::Count(slide as u32))
            }
        };
        match $includes_start {
            None => bolt,
            Some(false) => bolt.event_time(|event| event.at).lag(time(LAG)),
            Some(true) => bolt
                .event_time(|event| event.at)
                .lag(time(LAG))
                .include_start(),
        }
    }};
}

fn check(seen: &[Seen], events: &[Event], shape: Shape, includes_start: bool) {
    for key in 0..KEYS {
        let mut times = times(events.iter().filter(|event| event.key == key));
        times.sort();
        let own = seen
            .iter()
            .filter(|seen| seen.key == key && !seen.all.is_empty());
        let mut found = spans(own.cloned().collect());
        if let Shape::Count { .. } = shape {
            found.iter_mut().for_each(|span| (span.0, span.1) = (0, 0));
        }
        assert_eq!(found, windows_of(&times, shape, includes_start));
    }
}

/// Adding what is added and taking away what has expired must give each window.
fn check_differences(seen: &[Seen]) {
    for key in 0..KEYS {
        let mut running = Vec::<i64>::new();
        for seen in seen.iter().filter(|seen| seen.key == key) {
            assert_eq!(
                Vec::from_iter(running.drain(..seen.expired.len())),
                seen.expired
            );
            running.extend(&seen.added);
            assert_eq!(running, seen.all);
        }
    }
}

async fn with_tuples(events: &[Event], shape: Shape, includes_start: bool) {
    let mut t = TopologyBuilder::new();
    let stream = stand_in::<Event>(&mut t, "events").output();
    let bolt = t.bolt("show", ShowByKey).fields(&stream, Event::KEY);
    let bolt = declare!(bolt, shape, Some(includes_start)).bolt_ref();
    let mut test = BoltTest::start_in(t, &bolt).await.unwrap();
    let fed = test.feed_all(events.to_vec()).await;
    test.finish().await.unwrap();
    assert!(fed.iter().all(Fed::is_acked));
    let seen = test.out.take();
    check(&seen, &on_time(events), shape, includes_start);
    if !matches!(shape, Shape::Session { .. }) {
        check_differences(&seen);
    }
    if !matches!(shape, Shape::Count { .. }) {
        assert!(seen.is_sorted_by_key(|seen| seen.end));
    }
}

/// The task is replaced after `restart_at` tuples, so part of each window comes from the store.
async fn with_a_fold(events: &[Event], shape: Shape, includes_start: bool, restart_at: usize) {
    let mut events = on_time(events);
    let mut event_time = Some(includes_start);
    if let Shape::Count { .. } = shape {
        events.sort_by_key(|event| event.at);
        event_time = None;
    }
    let (store, mut seen) = (Store::memory(), Vec::new());
    let (before, after) = events.split_at(restart_at.min(events.len()));
    for (part, is_last) in [(before, false), (after, true)] {
        let mut test = gather(&store, |bolt| declare!(bolt, shape, event_time))
            .await
            .unwrap();
        let fed = test.feed_all(part.to_vec()).await;
        test.advance(secs(2)).await;
        assert!(fed.iter().all(Fed::is_acked));
        match is_last {
            true => test.finish().await.unwrap(),
            false => test.stop().await.unwrap(),
        }
        seen.extend(test.out.take());
    }
    check(&seen, &events, shape, includes_start);
}

fn shapes() -> impl Strategy<Value = Shape> {
    prop_oneof![
        (1..12_i64, 1..12_i64).prop_map(|(length, slide)| Shape::Time { length, slide }),
        (1..6_usize, 1..6_usize).prop_map(|(length, slide)| Shape::Count { length, slide }),
        // A fold keeps merges between the windows that have many panes.
        (20..90_i64, 1..4_i64).prop_map(|(length, slide)| Shape::Time { length, slide }),
        (1..8_i64).prop_map(|gap| Shape::Session { gap }),
    ]
}

/// Times that drift upwards through zero, some of them further out of order than the lag.
fn events() -> impl Strategy<Value = Vec<Event>> {
    prop::collection::vec((0..KEYS, 0..5_i64, 0..10_i64), 0..50).prop_map(|steps| {
        let mut time = -20;
        let event = |(key, step, delay)| {
            time += step;
            Event {
                key,
                at: time - delay,
            }
        };
        steps.into_iter().map(event).collect()
    })
}

proptest! {
    #![proptest_config(Cases {
        cases: 400,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..Cases::default()
    })]

    #[test]
    fn windows_match_their_definition(
        events in events(),
        shape in shapes(),
        includes_start: bool,
        restart_at in 0..50_usize,
    ) {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        runtime.enable_time().start_paused(true).build().unwrap().block_on(async {
            with_tuples(&events, shape, includes_start).await;
            with_a_fold(&events, shape, includes_start, restart_at).await;
        });
    }
}
