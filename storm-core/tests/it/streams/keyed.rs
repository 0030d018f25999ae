//! The operators by key, without windows.

use std::collections::{BTreeMap, BTreeSet};

use storm_core::service::Inlet;
use storm_core::state::Timer;
use tokio::time::sleep;

use super::*;

const EVENTS: [Event; 5] = [(1, 0, 5), (2, 1, -3), (1, 2, 9), (1, 3, 7), (2, 4, -8)];

fn latest<V>(collected: &Collected<(u8, V)>) -> Vec<V> {
    BTreeMap::from_iter(collected.take())
        .into_values()
        .collect()
}

#[tokio::test(start_paused = true)]
async fn running_aggregates_end_at_their_totals() {
    let mut t = TopologyBuilder::new();
    let events = events(&mut t, "events", &EVENTS).repartition(2);
    let keyed = || by_key(events.clone());
    let (count, sum) = (keyed().count().collect(), keyed().sum(|n| *n).collect());
    let (min, max) = (keyed().min(|n| *n).collect(), keyed().max(|n| *n).collect());
    let product = keyed().reduce(|a, b| *a *= b).collect();
    let top = keyed().top(2, |n| n.abs()).collect();
    let add = |all: &mut BTreeSet<i64>, n| _ = all.insert(n % 2);
    let distinct = keyed()
        .aggregate(BTreeSet::new(), add, BTreeSet::extend)
        .map(|(key, all)| (key, all.len() as i64))
        .collect();
    let nan = keyed()
        .max(|n| {
            if *n == 5 || *n == -8 {
                f64::NAN
            } else {
                *n as f64
            }
        })
        .map(|(key, max)| (key, max as i64))
        .collect();
    run(t).await;
    assert_eq!(latest(&count), [3, 2]);
    assert_eq!(
        [sum, min, max, product, distinct, nan].map(|it| latest(&it)),
        [[21, -11], [5, -8], [9, -3], [315, 24], [1, 2], [9, -3]]
    );
    assert_eq!(latest(&top), [[9, 7], [-8, -3]]);
}

#[tokio::test(start_paused = true)]
async fn a_running_top_follows_a_value_that_falls() {
    let mut t = TopologyBuilder::new();
    let changes = events(
        &mut t,
        "events",
        &[(1, 0, 5), (2, 0, 3), (3, 0, 1), (3, 0, 1), (1, 0, -9)],
    );
    let best = by_key(changes.rate_limit(1.0).share())
        .sum(|n| *n)
        .top(2)
        .collect();
    run(t).await;
    assert_eq!(
        best.take(),
        [vec![(1, 5)], vec![(1, 5), (2, 3)], vec![(2, 3), (3, 2)]]
    );
}

#[tokio::test(start_paused = true)]
async fn an_aggregate_can_be_read_as_soon_as_the_topology_has_started() {
    for has_checkpoints in [false, true] {
        let (mut t, store) = (TopologyBuilder::new(), Store::memory());
        t.store(store.clone());
        if has_checkpoints {
            t.checkpoints(secs(1));
        }
        let numbers = t.stream("numbers", [1_u64, 3, 5]).rate_limit(1.0);
        numbers.key_by(|n| n % 2).count().named("counts").discard();
        let _running = t.build().unwrap().start().await.unwrap();
        assert_eq!(store.get::<u64, u64>("counts", &0).await.unwrap(), None);
    }
}

#[tokio::test(start_paused = true)]
async fn a_service_reads_a_running_aggregate_that_outlives_a_new_map() {
    let store = Store::memory();
    for (run, expected) in [(0, 3), (1, 6)] {
        let (mut t, inlet) = (TopologyBuilder::new(), Inlet::new(8));
        t.store(store.clone());
        let numbers = t.inlet("in", &inlet).stream().map(|it: N| it.n).share();
        let numbers = if run == 0 {
            numbers
        } else {
            numbers.map(|n| n + 2).repartition(3)
        };
        numbers.key_by(|n| n % 2).count().named("counts").discard();
        let handle = t.build().unwrap().start().await.unwrap();
        for n in 0..5 {
            inlet.send(N { n }).await.unwrap();
        }
        sleep(millis(20)).await;
        assert_eq!(
            store.get::<u64, u64>("counts", &0).await.unwrap(),
            Some(expected)
        );
        handle.shutdown(secs(1)).await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn a_process_has_state_and_timers() {
    let mut t = TopologyBuilder::new();
    let events = events(
        &mut t,
        "events",
        &[(1, 0, 5), (1, 5, 2), (2, 30, 1), (1, 50, 4)],
    )
    .rate_limit(1.0)
    .share();
    let previous = by_key(events.clone())
        .stateful_map(|n, last: &mut Entry<'_, u8, i64>| last.insert(n).unwrap_or(0))
        .collect();
    let sums = by_key(events)
        .process(|n, sum: &mut Entry<'_, u8, i64>, out| {
            *sum.or_default() += n;
            sum.cancel_timers();
            sum.set_timer(Timer::at_event_time(
                out.event_time().ok_or("no time")? + 10,
            ));
            Ok(())
        })
        .on_timer(|timer, sum, out| {
            out.emit((*sum.key(), timer.millis(), sum.remove().unwrap_or(0)));
            Ok(())
        })
        .collect();
    run(t).await;
    assert_eq!(previous.take(), [0, 5, 0, 2]);
    assert_eq!(sums.take(), [(1, 15, 7), (2, 40, 1), (1, 60, 4)]);
}

#[tokio::test(start_paused = true)]
async fn dedupe_lets_a_replay_pass_however_far_time_has_gone_on() {
    for has_checkpoints in [false, true] {
        let (mut t, fail) = (TopologyBuilder::new(), failing(3));
        if has_checkpoints {
            t.checkpoints(millis(100));
        }
        let all = [
            (1, 0, 1),
            (1, 5, 2),
            (2, 6, 3),
            (1, 10, 4),
            (1, 11, 5),
            (2, 500, 6),
        ];
        // Both halves of a record have its position.
        let halves = events(&mut t, "events", &all)
            .flat_map(|event| [event, event])
            .repartition(1);
        let out = by_key(halves)
            .dedupe(millis(10))
            .try_map(move |n| if n == 3 { fail().map(|()| n) } else { Ok(n) })
            .collect();
        run(t).await;
        assert_eq!(sorted(&out), [1, 3, 5, 6]);
    }
}

#[tokio::test(start_paused = true)]
async fn dedupe_goes_by_the_clock_without_event_time() {
    let mut t = TopologyBuilder::new();
    let numbers = t
        .stream("numbers", Vec::from_iter((0..7).map(|n| (1, 0, n))))
        .rate_limit(1.0)
        .share();
    let out = by_key(numbers).dedupe(millis(2_500)).collect();
    run(t).await;
    assert_eq!(out.take(), [0, 3, 6]);
}

#[cfg(feature = "files")]
#[tokio::test]
async fn the_lines_of_files_have_positions() {
    let (mut t, fail, file) = (
        TopologyBuilder::new(),
        failing(1),
        tempfile::NamedTempFile::new().unwrap(),
    );
    std::fs::write(&file, "a\nb\na\n").unwrap();
    let lines = t.stream(
        "lines",
        storm_core::file::lines(file.path()).and([file.path()]),
    );
    let out = lines
        .map(|line| line.text)
        .key_by(String::clone)
        .dedupe(secs(60))
        .try_map(move |text| fail().map(|()| text))
        .collect();
    run(t).await;
    assert_eq!(sorted(&out), ["a", "b"]);
}

#[tokio::test(start_paused = true)]
async fn records_come_in_time_order_from_any_tasks() {
    let (mut t, mut random) = (TopologyBuilder::new(), fastrand::Rng::with_seed(1));
    let all = Vec::from_iter(
        (0..500)
            .map(|n| n * 3 + random.i64(0..100))
            .map(|time| (0, time, time)),
    );
    let events = t
        .stream("events", all.clone())
        .event_time(|event| event.1)
        .lag(millis(100));
    let out = by_key(events.repartition(3)).in_time_order().collect();
    run(t).await;
    let mut times = Vec::from_iter(all.iter().map(|event| event.1));
    times.sort_unstable();
    assert_eq!(out.take(), times);
}

#[tokio::test(start_paused = true)]
async fn dedupe_finds_duplicates_out_of_order_and_across_a_union() {
    let mut t = TopologyBuilder::new();
    let all = [(1, 100, 1), (1, 0, 2), (1, 101, 3), (1, 1, 4)];
    let source = t
        .stream("events", all)
        .event_time(|event| event.1)
        .lag(secs(1))
        .retry(Retry::forever())
        .share();
    let apart = by_key(source.clone()).dedupe(millis(10)).collect();
    let united = by_key(source.clone().union(source))
        .dedupe(millis(10))
        .collect();
    run(t).await;
    assert_eq!(sorted(&apart), [1, 2]);
    assert_eq!(sorted(&united), [1, 2]);
}

#[tokio::test(start_paused = true)]
async fn the_results_of_a_key_keep_their_order_where_tasks_differ() {
    for (before, after) in [(3, 2), (2, 5)] {
        let mut t = TopologyBuilder::new();
        let all = Vec::from_iter((0..600).map(|n| ((n % 3) as u8, n, n)));
        let results = by_key(events(&mut t, "events", &all))
            .stateful_map(|n, _: &mut storm_core::state::Entry<'_, u8, u8>| n);
        let slow = results.parallelism(before).map_async(1, async |n| {
            tokio::time::sleep(millis((n * n % 7) as u64)).await;
            Ok(n)
        });
        let out = slow.parallelism(after).collect();
        run(t).await;
        let out = out.take();
        assert_eq!(out.len(), 600);
        assert!((0..3).all(|key| out.iter().filter(|n| *n % 3 == key).is_sorted()));
    }
}

#[tokio::test(start_paused = true)]
async fn a_running_aggregate_starts_over_once_it_has_expired() {
    let mut t = TopologyBuilder::new();
    let all = [(1, 0, 5), (1, 5, 2), (2, 100, 1), (1, 101, 4)];
    let sums = by_key(events(&mut t, "events", &all).rate_limit(1.0).share())
        .sum(|n| *n)
        .expire_after_event_time(millis(50))
        .collect();
    run(t).await;
    assert_eq!(sums.take(), [(1, 5), (1, 7), (2, 1), (1, 4)]);
}

/// Under acks each record comes out, and under checkpoints each comes once.
#[tokio::test(start_paused = true)]
async fn a_failure_behind_keyed_operators_and_joins_loses_nothing() {
    for has_checkpoints in [false, true] {
        let (mut t, taken) = (TopologyBuilder::new(), Log::default());
        if has_checkpoints {
            t.checkpoints(millis(100));
        }
        let all = events(&mut t, "events", &[(1, 0, 1), (2, 10, 2), (3, 20, 3)]);
        let keyed = || by_key(all.clone().rate_limit(5.0).share());
        let both = || keyed().connect(keyed());
        let rows = keyed().map_values(Some).table();
        let streams = [
            keyed().in_time_order().share(),
            (keyed().stateful_map(|n, last: &mut Entry<'_, u8, i64>| *last.or_insert_with(|| n)))
                .share(),
            rows.filter_map(|(_, row)| row).share(),
            (both().interval_join(millis(1), millis(1)))
                .map(|pair| pair.0)
                .share(),
            (both().tumbling(millis(10)).inner_join())
                .map(|row| row.value.0)
                .share(),
        ];
        let outputs = streams.map(|stream| {
            let fail = failing(1);
            let checked = move |n| if n == 2 { fail().map(|()| n) } else { Ok(n) };
            stream.try_map(checked).collect()
        });
        let log = taken.clone();
        all.for_each(move |event| log.push(event.2));
        run(t).await;
        for (index, output) in outputs.iter().enumerate() {
            let mut numbers = sorted(output);
            if !has_checkpoints {
                numbers.dedup();
            }
            assert_eq!(numbers, [1, 2, 3], "{index} {has_checkpoints}");
        }
        let mut taken = taken.all();
        taken.sort_unstable();
        taken.dedup();
        assert_eq!(taken, [1, 2, 3]);
    }
}
