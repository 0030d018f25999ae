//! A shuffle among tasks of different speeds.

use std::time::Duration;

use storm_core::prelude::*;
use tokio::time::{Instant, sleep};

use crate::support::{Log, N, millis, numbers, run, secs};

/// Takes a millisecond, but 20 in its first task for the tuples before `recovery`.
#[bolt]
async fn work(input: N, cx: &TaskContext, recovery: &u64, #[shared] tasks: &Log<usize>) {
    let is_slow = cx.task_index() == 0 && input.n < *recovery;
    sleep(millis(if is_slow { 20 } else { 1 })).await;
    tasks.push(cx.task_index());
}

/// How long 20,000 tuples take on four tasks, and how many each task has executed.
async fn shuffled(max_pending: Option<u32>, recovery: u64) -> (Duration, [usize; 4]) {
    let ((mut t, numbers, _), tasks) = (numbers(20_000), Log::default());
    if let Some(trees) = max_pending {
        t.config_mut().set_max_spout_pending(trees);
    }
    let work = t.bolt("work", work(recovery, tasks.clone()));
    work.parallelism(4).shuffle(&numbers);
    let start = Instant::now();
    run(t).await;
    let mut shares = [0; 4];
    tasks.all().into_iter().for_each(|task| shares[task] += 1);
    (start.elapsed(), shares)
}

#[tokio::test(start_paused = true)]
async fn a_slow_task_gets_what_it_can_do() {
    for max_pending in [None, Some(24), Some(1_000)] {
        let (took, shares) = shuffled(max_pending, u64::MAX).await;
        assert!(took < secs(8), "{max_pending:?}: {took:?}, {shares:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_task_that_recovers_gets_its_share_again() {
    let (took, shares) = shuffled(Some(24), 2_000).await;
    assert!(took < secs(6) && shares[0] > 4_000, "{took:?}, {shares:?}");
}

#[tokio::test(start_paused = true)]
async fn equally_slow_tasks_get_equal_shares() {
    assert_eq!(shuffled(Some(25), 0).await.1, [5_000; 4]);
}
