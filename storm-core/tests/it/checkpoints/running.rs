//! Stopping, resuming, and what checkpoints cost.

use super::*;
use crate::support::slow;

#[tokio::test(start_paused = true)]
async fn an_iterator_is_resumed_across_changes_of_parallelism() {
    let (store, table) = (Store::memory(), Table::<N>::default());
    for (round, tasks) in [3, 1, 4, 2, 2, 5].into_iter().enumerate() {
        let mut t = checkpointed(&store);
        let numbers = t
            .spout_iter("numbers", (0..3_000).map(|n| N { n }))
            .parallelism(tasks)
            .output();
        let numbers = t.bolt("slow", slow(millis(1))).shuffle(&numbers).output();
        t.bolt("table", table.clone())
            .parallelism(tasks)
            .shuffle(&numbers);
        let handle = t.build().unwrap().start().await.unwrap();
        if round == 5 {
            assert!((1..3_000).contains(&table.numbers().len()));
            handle.wait().await.unwrap();
        } else {
            tokio::time::sleep(millis(300)).await;
            handle.suspend(secs(round as u64 % 2 * 60)).await.unwrap();
        }
    }
    assert_eq!(table.numbers(), below(3_000));
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_ends_with_a_checkpoint_that_the_spout_hears_of() {
    let (table, source) = (Table::<N>::default(), counter(u64::MAX, millis(10)));
    let (mut t, complete) = (checkpointed(&Store::memory()), source.complete.clone());
    let numbers = t.spout("numbers", source).output();
    t.bolt("table", table.clone()).shuffle(&numbers);
    let handle = t.build().unwrap().start().await.unwrap();
    tokio::time::sleep(millis(1_055)).await;
    let stats = handle.stats();
    let last = stats.last_checkpoint().unwrap();
    assert!(last.age <= millis(120) && last.bytes > 0, "{last:?}");
    assert!((9..=11).contains(&complete.len()), "{complete:?}");
    assert!(handle.shutdown(secs(10)).await.unwrap().is_drained());
    assert_eq!(table.numbers(), below(105));
    assert_eq!(complete.all().last(), Some(&105));
}

#[tokio::test(start_paused = true)]
async fn a_checkpoint_costs_what_has_changed_and_an_idle_topology_nothing() {
    let world = World::default();
    let mut t = checkpointed(&world.store());
    let many = t
        .spout_iter("many", (1_000..21_000).map(|n| N { n }))
        .output();
    let few = t.spout("few", counter(9, secs(60))).output();
    t.bolt("deduplicate", Deduplicate)
        .fields(&many, N::N)
        .fields(&few, N::N);
    let _handle = t.build().unwrap().start().await.unwrap();
    tokio::time::sleep(secs(10)).await;
    let stored = world.bytes();
    tokio::time::sleep(secs(40)).await;
    assert_eq!(world.bytes(), stored);
    tokio::time::sleep(secs(20)).await;
    let written = world.bytes() - stored;
    assert!(
        stored > 200_000 && (1..2_000).contains(&written),
        "{stored}, then {written}"
    );
}

#[tokio::test(start_paused = true)]
async fn a_slow_bolt_behind_a_backlog_does_not_hold_checkpoints_up() {
    let table = Table::<N>::default();
    let mut t = checkpointed(&Store::memory());
    let numbers = t
        .spout_iter("numbers", (0..5_000).map(|n| N { n }))
        .output();
    let numbers = t.bolt("slow", slow(millis(20))).shuffle(&numbers).output();
    let numbers = deduplicated(&mut t, &numbers);
    let numbers = t.bolt("forward", forward()).shuffle(&numbers).output();
    t.bolt("table", table.clone()).shuffle(&numbers);
    let start = tokio::time::Instant::now();
    run(t).await;
    assert_eq!(table.numbers(), below(5_000));
    let calls = table.content().calls.len();
    assert!(
        start.elapsed() < secs(110) && calls > 20,
        "{calls} calls in {:?}",
        start.elapsed()
    );
}

#[tokio::test(start_paused = true)]
async fn checkpoints_that_take_longer_than_their_interval_leave_the_spouts_reading() {
    let world = World::default();
    world.slow_down(millis(200));
    let (mut t, table) = (checkpointed(&world.store()), Table::<N>::new(&world));
    let numbers = t.spout("numbers", counter(3_000, millis(10))).output();
    let numbers = deduplicated(&mut t, &numbers);
    t.bolt("table", table.clone()).shuffle(&numbers);
    let start = tokio::time::Instant::now();
    run(t).await;
    assert_eq!(table.numbers(), below(3_000));
    assert!(start.elapsed() < secs(36), "{:?}", start.elapsed());
}

#[tokio::test(start_paused = true)]
async fn a_store_that_is_away_stops_the_spouts() {
    let (world, seen) = (World::default(), Log::default());
    let mut t = checkpointed(&world.store());
    let numbers = t.spout("numbers", counter(u64::MAX, millis(100))).output();
    t.bolt("record", crate::support::record(seen.clone()))
        .shuffle(&numbers);
    let _handle = t.build().unwrap().start().await.unwrap();
    world.slow_down(secs(10_000));
    tokio::time::sleep(secs(100)).await;
    assert!((90..130).contains(&seen.len()), "{}", seen.len());
}

#[bolt(output = N)]
pub(super) struct PassWindow;

impl WindowedBolt for PassWindow {
    type Input = N;
    type Key = ();

    async fn execute(&mut self, window: Window<'_, N>, out: &mut Collector<Self>) -> Result<()> {
        for number in window.iter() {
            out.emit(number.clone()).await;
        }
        Ok(())
    }
}

#[tokio::test(start_paused = true)]
async fn a_window_by_the_clock_outlives_its_process_and_the_message_timeout() {
    let (store, table) = (Store::memory(), Table::<N>::default());
    for life in [secs(100), secs(10_000)] {
        let mut t = checkpointed(&store);
        let numbers = t.spout("numbers", counter(200, secs(1))).output();
        let numbers = t
            .bolt("window", PassWindow)
            .tumbling_window(secs(3_600))
            .global(&numbers)
            .output();
        t.bolt("table", table.clone()).shuffle(&numbers);
        let handle = t.build().unwrap().start().await.unwrap();
        tokio::time::sleep(life).await;
        handle.suspend(Duration::ZERO).await.unwrap();
    }
    assert_eq!(table.numbers(), below(200));
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_splits_no_window() {
    let (store, table) = (Store::memory(), Table::<N>::default());
    for life in [millis(55), secs(10)] {
        let mut t = checkpointed(&store);
        let numbers = t.spout("numbers", counter(10, millis(10))).output();
        let numbers = t
            .bolt("window", PassWindow)
            .tumbling_window(Span::Count(10))
            .global(&numbers)
            .output();
        t.bolt("table", table.clone()).shuffle(&numbers);
        let handle = t.build().unwrap().start().await.unwrap();
        tokio::time::sleep(life).await;
        handle.shutdown(secs(10)).await.unwrap();
    }
    assert_eq!(
        (table.numbers(), table.content().calls.len()),
        (below(10), 1)
    );
}

#[bolt(output = N)]
struct Total;

impl StatefulBolt for Total {
    type Input = N;
    type Key = ();
    type Value = u64;

    async fn execute(
        &mut self,
        _: N,
        count: &mut Entry<'_, (), u64>,
        _: &mut Collector<Self>,
    ) -> Result<()> {
        *count.or_default() += 1;
        Ok(())
    }

    async fn cleanup(&mut self, state: &State<(), u64>, out: &mut Collector<Self>) -> Result<()> {
        out.emit(N {
            n: state.get(&()).copied().unwrap_or(0),
        })
        .await;
        Ok(())
    }
}

#[tokio::test(start_paused = true)]
async fn what_cleanup_emits_is_published_again_only_after_more_input() {
    let (store, table) = (Store::memory(), Table::<N>::default());
    for end in [3, 3, 3, 5, 5] {
        let mut t = checkpointed(&store);
        let numbers = t.spout("numbers", counter(end, millis(10))).output();
        let totals = t.bolt("total", Total).global(&numbers).output();
        t.bolt("table", table.clone()).shuffle(&totals);
        run(t).await;
    }
    assert_eq!(table.numbers(), [3, 5]);
}
