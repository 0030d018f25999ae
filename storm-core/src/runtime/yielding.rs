//! Keeps the runtime's timers and sockets prompt beside busy tasks.
//!
//! A busy task steps aside by waking itself. Unlike after `yield_now`, an idle thread can then
//! steal it, which keeps every thread at work. But a busy tokio thread looks at timers and
//! sockets only every 61 polls, however long those take. So empty polls follow each long one.

use std::future::poll_fn;
use std::pin::pin;
use std::task::{Poll, Waker};
use std::time::Duration;

use tokio::time::Instant;

/// The work for which one poll is counted, so that 61 of them take about a millisecond.
const TURN: Duration = Duration::from_micros(20);
/// Bounds the delay after a very long poll: the timers are late by then, whatever follows.
const MOST_EMPTY_POLLS: u32 = 8;

/// Lets other tasks run.
pub(super) async fn yield_now() {
    pending_once(Waker::wake_by_ref).await;
}

/// Waits until something wakes the task.
pub(super) async fn park() {
    pending_once(|_| {}).await;
}

async fn pending_once(before: fn(&Waker)) {
    let mut before = Some(before);
    poll_fn(|cx| match before.take() {
        Some(before) => {
            before(cx.waker());
            Poll::Pending
        }
        None => Poll::Ready(()),
    })
    .await;
}

/// Runs a whole task. The empty polls come when it is next woken, so an idle one stays parked.
pub(super) async fn with_empty_polls<T>(task: impl Future<Output = T>) -> T {
    let (mut task, mut owed) = (pin!(task), 0);
    poll_fn(|cx| {
        if owed > 0 {
            owed -= 1;
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        let start = Instant::now();
        let poll = task.as_mut().poll(cx);
        owed = (start.elapsed().div_duration_f32(TURN) as u32).min(MOST_EMPTY_POLLS);
        poll
    })
    .await
}
