//! Rollbacks within a run, and records that always fail.

use super::*;

type Numbers = Vec<u64>;

/// Fails each of `bad` that has `times` failures or fewer so far.
#[bolt]
async fn check(
    input: N,
    out: &mut Output<N>,
    bad: &Numbers,
    times: &usize,
    #[shared] failed: &Log<u64>,
) -> Result<()> {
    if bad.contains(&input.n) && failed.all().iter().filter(|n| **n == input.n).count() < *times {
        failed.push(input.n);
        return if input.n.is_multiple_of(2) {
            Err("no".into())
        } else {
            crash()
        };
    }
    out.emit(input).await;
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_replay_is_not_taken_for_a_duplicate() {
    let (store, table, failed) = (Store::memory(), Table::<N>::default(), Log::default());
    let mut t = checkpointed(&store);
    let numbers = t.spout("numbers", counter(100, millis(10))).output();
    let numbers = deduplicated(&mut t, &numbers);
    let numbers = t
        .bolt("check", check(vec![10, 51], 1, failed.clone()))
        .shuffle(&numbers)
        .output();
    t.bolt("table", table.clone()).shuffle(&numbers);
    run(t).await;
    assert_eq!(
        (table.numbers(), failed.sorted()),
        (below(100), vec![10, 51])
    );
    assert_eq!(
        store.read::<u64, u64>("deduplicate").await.unwrap(),
        (0..100).map(|n| (n, 1)).collect()
    );
}

#[tokio::test(start_paused = true)]
async fn a_record_that_always_fails_is_a_dead_letter_once() {
    for gap in [0, 10] {
        let (store, table, dead) = (
            Store::memory(),
            Table::<N>::default(),
            Table::<DeadLetter<N>>::default(),
        );
        let bad = vec![0, 7, 8, 150, 299];
        for _ in 0..2 {
            let mut t = checkpointed(&store);
            let numbers = t.spout("numbers", counter(300, millis(gap))).output();
            let letters = t.retry(&numbers, Retry::times(2));
            t.bolt("dead", dead.clone()).shuffle(&letters);
            let numbers = deduplicated(&mut t, &numbers);
            let numbers = t
                .bolt("check", check(bad.clone(), usize::MAX, Log::default()))
                .shuffle(&numbers)
                .output();
            t.bolt("table", table.clone()).shuffle(&numbers);
            run(t).await;
        }
        assert_eq!(
            table.numbers(),
            Vec::from_iter((0..300).filter(|n| !bad.contains(n)))
        );
        assert_eq!(dead.letters(), Vec::from_iter(bad.iter().map(|&n| (n, 3))));
        assert_eq!(
            store.read::<u64, u64>("deduplicate").await.unwrap().len(),
            295
        );
    }
}

#[tokio::test(start_paused = true)]
async fn of_equal_records_that_fail_each_is_a_dead_letter() {
    let (table, dead) = (Table::<N>::default(), Table::<DeadLetter<N>>::default());
    let mut t = checkpointed(&Store::memory());
    let numbers = t
        .spout_iter("numbers", [1, 2, 2, 3, 2].map(|n| N { n }))
        .output();
    let letters = t.retry(&numbers, Retry::times(1));
    t.bolt("dead", dead.clone()).shuffle(&letters);
    let numbers = t
        .bolt("check", check(vec![2], usize::MAX, Log::default()))
        .shuffle(&numbers)
        .output();
    t.bolt("table", table.clone()).shuffle(&numbers);
    run(t).await;
    assert_eq!(
        (table.numbers(), dead.letters()),
        (vec![1, 3], vec![(2, 2); 3])
    );
}

#[bolt(output = N)]
struct Sum;

impl FoldBolt for Sum {
    type Input = N;
    type Key = ();
    type Accumulator = u64;

    fn fold(&mut self, sum: &mut u64, input: &N) -> Result<()> {
        *sum += input.n;
        Ok(())
    }

    fn merge(&mut self, sum: &mut u64, later: &u64) {
        *sum += later;
    }

    async fn finish(
        &mut self,
        (): &(),
        _: Bounds,
        n: u64,
        out: &mut Collector<Self>,
    ) -> Result<()> {
        out.emit(N { n }).await;
        Ok(())
    }
}

#[tokio::test(start_paused = true)]
async fn a_result_that_always_fails_is_a_dead_letter_itself() {
    let (table, dead) = (Table::<N>::default(), Table::<DeadLetter<N>>::default());
    let mut t = checkpointed(&Store::memory());
    let numbers = t.spout("numbers", counter(12, millis(60))).output();
    t.event_time(&numbers, |number| number.n as i64);
    let sums = t
        .bolt("sum", Sum)
        .tumbling_window(millis(4))
        .global(&numbers)
        .output();
    let letters = t.retry(&sums, Retry::times(1));
    t.bolt("dead", dead.clone()).shuffle(&letters);
    let sums = t
        .bolt("check", check(vec![22], usize::MAX, Log::default()))
        .shuffle(&sums)
        .output();
    t.bolt("table", table.clone()).shuffle(&sums);
    run(t).await;
    assert_eq!(
        (table.numbers(), dead.letters()),
        (vec![6, 38], vec![(22, 2)])
    );
}

#[tokio::test(start_paused = true)]
async fn without_a_limit_it_goes_on_trying_and_says_so() {
    let table = Table::<N>::default();
    let mut t = checkpointed(&Store::memory());
    let numbers = t.spout("numbers", counter(10, millis(1))).output();
    let numbers = t
        .bolt("check", check(vec![4], 8, Log::default()))
        .shuffle(&numbers)
        .output();
    t.bolt("table", table.clone()).shuffle(&numbers);
    let handle = t.build().unwrap().start().await.unwrap();
    handle.wait().await.unwrap();
    assert_eq!(table.numbers(), below(10));
    let warnings = handle.warnings();
    assert!(
        warnings
            .iter()
            .any(|it| it.to_string().contains("rolled back 3 times in a row")),
        "{warnings:?}"
    );
}

#[bolt(output = N)]
struct CountInField {
    #[transient]
    count: u64,
    #[shared]
    firsts: Log<u64>,
}

impl BasicBolt for CountInField {
    type Input = N;

    async fn execute(&mut self, input: N, out: &mut Collector<Self>) -> Result<()> {
        if self.count == 0 {
            self.firsts.push(input.n);
        }
        self.count += 1;
        out.emit(input).await;
        Ok(())
    }
}

#[tokio::test(start_paused = true)]
async fn a_rollback_starts_every_bolt_afresh_from_the_last_checkpoint() {
    let firsts = Log::default();
    let mut t = checkpointed(&Store::memory());
    let numbers = t.spout("numbers", counter(100, millis(10))).output();
    let numbers = t
        .bolt(
            "count",
            CountInField {
                count: 0,
                firsts: firsts.clone(),
            },
        )
        .shuffle(&numbers)
        .output();
    t.bolt("check", check(vec![56], 1, Log::default()))
        .shuffle(&numbers);
    run(t).await;
    assert!(matches!(firsts.all()[..], [0, 45..=56]), "{firsts:?}");
}

/// Fails on any window that has 5.
#[bolt(output = N)]
struct Picky;

impl WindowedBolt for Picky {
    type Input = N;
    type Key = ();

    async fn execute(&mut self, window: Window<'_, N>, out: &mut Collector<Self>) -> Result<()> {
        for number in window.iter() {
            out.emit(number.clone()).await;
            if number.n == 5 {
                crash();
            }
        }
        Ok(())
    }
}

#[tokio::test(start_paused = true)]
async fn a_window_whose_call_always_fails_is_given_up_whole() {
    let table = Table::<N>::default();
    let mut t = checkpointed(&Store::memory());
    let numbers = t.spout("numbers", counter(12, millis(60))).output();
    t.event_time(&numbers, |number| number.n as i64);
    let numbers = t
        .bolt("picky", Picky)
        .tumbling_window(millis(4))
        .global(&numbers)
        .output();
    t.retry(&numbers, Retry::times(1));
    t.bolt("table", table.clone()).shuffle(&numbers);
    let summary = run(t).await;
    assert_eq!(table.numbers(), [0, 1, 2, 3, 8, 9, 10, 11]);
    assert!(summary.errors().iter().any(|it| {
        it.message
            .contains("window from 4 to 8 of one key after 2 attempts")
    }));
}

/// Emits each number from a timer, whose first call fails afterwards.
#[bolt(output = N)]
struct Delay(#[shared] Log<()>);

impl StatefulBolt for Delay {
    type Input = N;
    type Key = u64;
    type Value = ();

    async fn execute(
        &mut self,
        _: N,
        entry: &mut Entry<'_, u64, ()>,
        _: &mut Collector<Self>,
    ) -> Result<()> {
        entry.set_timer_after(millis(500));
        Ok(())
    }

    async fn on_timer(
        &mut self,
        _: storm_core::state::Timer,
        entry: &mut Entry<'_, u64, ()>,
        out: &mut Collector<Self>,
    ) -> Result<()> {
        out.emit(N { n: *entry.key() }).await;
        self.0.push(());
        if self.0.len() == 1 {
            Err("no".into())
        } else {
            Ok(())
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_timer_that_fails_is_undone() {
    let table = Table::<N>::default();
    let mut t = checkpointed(&Store::memory());
    let numbers = t.spout("numbers", counter(30, millis(100))).output();
    let numbers = t
        .bolt("delay", Delay(Log::default()))
        .fields(&numbers, N::N)
        .output();
    t.bolt("table", table.clone()).shuffle(&numbers);
    run(t).await;
    assert_eq!(table.numbers(), below(30));
}

#[tokio::test(start_paused = true)]
async fn no_record_times_out_before_a_bolt_that_is_slow_to_start() {
    let (table, dead) = (Table::<N>::default(), Table::<DeadLetter<N>>::default());
    let mut t = checkpointed(&Store::memory());
    let numbers = t.spout("numbers", counter(30, millis(10))).output();
    let letters = t.retry(&numbers, Retry::times(1));
    t.bolt("dead", dead.clone()).shuffle(&letters);
    let numbers = t
        .bolt("check", check(vec![20], 1, Log::default()))
        .shuffle(&numbers)
        .output();
    let late = t.bolt_with("late", |_| async {
        tokio::time::sleep(secs(100)).await;
        Ok(forward())
    });
    let numbers = late.shuffle(&numbers).output();
    t.bolt("table", table.clone()).shuffle(&numbers);
    run(t).await;
    assert_eq!((table.numbers(), dead.letters()), (below(30), Vec::new()));
}

#[tokio::test(start_paused = true)]
async fn an_outlet_misses_nothing_in_a_rollback() {
    let (mut t, mut outlet, seen) = (
        checkpointed(&Store::memory()),
        storm_core::service::Outlet::<N>::new(200),
        Log::default(),
    );
    let numbers = t.spout("numbers", counter(30, millis(10))).output();
    t.outlet("out", &outlet).shuffle(&numbers);
    (t.stream_of(&numbers))
        .try_map(move |it: N| {
            seen.push(it.n);
            match it.n == 15 && seen.len() == 16 {
                true => Err("once".into()),
                false => Ok(()),
            }
        })
        .discard();
    let (_, mut all) = tokio::join!(run(t), outlet.by_ref().map(|it| it.n).collect::<Vec<_>>());
    assert!(all.len() > 30, "{all:?}");
    all.sort_unstable();
    all.dedup();
    assert_eq!(all, below(30));
}
