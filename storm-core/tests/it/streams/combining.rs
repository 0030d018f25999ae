//! What the combiner before an aggregate saves, and what becomes of its inputs when something fails.

use super::*;

#[tokio::test(start_paused = true)]
async fn an_aggregate_gets_far_fewer_records_than_its_source_has() {
    let mut t = TopologyBuilder::new();
    let all = Vec::from_iter((0..50_000).map(|n| ((n % 5) as u8, n, 1)));
    let events = events(&mut t, "events", &all);
    by_key(events.clone())
        .sum(|n| *n)
        .named("running")
        .discard();
    let passed = by_key(events).stateful_map(|n, entry: &mut Entry<'_, u8, i64>| (*entry.key(), n));
    let sums = passed
        .keyed()
        .tumbling(secs(25))
        .sum(|n| *n)
        .named("windowed")
        .collect();
    let summary = run(t).await;
    assert_eq!(
        Vec::from_iter(windows(&sums).iter().map(|it| it.2)),
        [5_000; 10]
    );
    for id in ["running", "windowed"] {
        let executed = summary.stats().component(id).unwrap().executed();
        assert!(executed < 1_000, "{id}: {executed}");
    }
    assert_eq!(summary.stats().component("events").unwrap().acked(), 50_000);
}

/// Gives the dead letters with their attempts, and the records that are in each key's last total.
async fn with_a_bad_record(
    has_checkpoints: bool,
    bad_in_sink: bool,
) -> (Vec<(u64, u32)>, Vec<u64>) {
    let (mut t, store) = (TopologyBuilder::new(), Store::memory());
    t.store(store.clone());
    t.config_mut().set_max_spout_pending(1_000);
    if has_checkpoints {
        t.checkpoints(millis(100));
    }
    let numbers = t.stream("numbers", 0..200_u64);
    let letters = numbers
        .retry_with_dead_letters(&mut t, Retry::times(0))
        .map(|it| (it.tuple, it.attempts))
        .collect();
    let add = move |all: &mut Vec<u64>, n| {
        if n == 77 && !bad_in_sink {
            crash()
        } else {
            all.push(n)
        }
    };
    (numbers
        .repartition(2)
        .key_by(|n| if *n == 77 { 99 } else { n % 3 }))
    .aggregate(Vec::new(), add, Vec::extend)
    .named("all")
    .try_for_each(|(key, _)| {
        if key == 99 {
            Err("a bad key".into())
        } else {
            Ok(())
        }
    });
    run(t).await;
    let mut all = Vec::from_iter(
        store
            .read::<u64, Vec<u64>>("all")
            .await
            .unwrap()
            .into_values()
            .flatten(),
    );
    all.sort_unstable();
    (letters.take(), all)
}

#[tokio::test(start_paused = true)]
async fn a_bad_record_ends_alone_and_costs_its_neighbours_no_attempt() {
    let others = Vec::from_iter((0..200).filter(|n| *n != 77));
    for bad_in_sink in [true, false] {
        assert_eq!(
            with_a_bad_record(true, bad_in_sink).await,
            (vec![(77, 1)], others.clone())
        );
        let (letters, mut all) = with_a_bad_record(false, bad_in_sink).await;
        all.dedup();
        all.retain(|n| *n != 77);
        assert_eq!((letters, all), (vec![(77, 1)], others.clone()));
    }
}

#[tokio::test(start_paused = true)]
async fn a_combined_record_that_fails_fails_all_its_inputs() {
    let (mut t, numbers, heard) = crate::support::numbers(10);
    t.config_mut().set_max_spout_pending(100);
    t.stream_of(&numbers)
        .filter(|it| it.n != 4)
        .key_by(|_| 0_u64)
        .count()
        .try_for_each(|_| Err("no".into()));
    run(t).await;
    assert_eq!((heard.acked(), heard.failed().len()), (vec![4], 9));
}

#[tokio::test(start_paused = true)]
async fn a_lone_record_waits_only_a_moment() {
    let (mut t, times, start) = (
        TopologyBuilder::new(),
        Log::default(),
        tokio::time::Instant::now(),
    );
    let log = times.clone();
    let numbers = t.stream("numbers", 0..3_u64).rate_limit(1.0);
    numbers
        .key_by(|_| 0_u64)
        .count()
        .for_each(move |(_, count)| log.push((count, start.elapsed().as_millis() / 5)));
    run(t).await;
    assert_eq!(times.all(), [(1, 0), (2, 200), (3, 400)]);
}
