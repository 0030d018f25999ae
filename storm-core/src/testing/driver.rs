//! Runs a task, and knows when it has nothing to do.

use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use tokio::sync::watch;

use crate::runtime::TaskFuture;

/// Turns a wait for what never comes into a failed test. A paused clock gets there at once.
const PATIENCE: Duration = Duration::from_secs(600);

#[derive(Debug, Default)]
pub(super) struct DriverState {
    /// Whether the task waits, and nothing has woken it.
    pub(super) is_parked: bool,
    is_woken: bool,
    pub(super) end: Option<Result<(), String>>,
}

#[derive(Debug, Default)]
pub(super) struct Driver(watch::Sender<DriverState>);

impl Driver {
    pub(super) async fn drive(self: Arc<Self>, mut task: TaskFuture) {
        let waker = Waker::from(self.clone());
        let mut state = self.0.subscribe();
        let end = loop {
            self.0.send_modify(|state| state.is_woken = false);
            if let Poll::Ready(end) = task.as_mut().poll(&mut Context::from_waker(&waker)) {
                break end;
            }
            // A task that has yielded is woken only once the runtime has gone round, and what it
            // has spawned needs a turn too.
            tokio::task::yield_now().await;
            tokio::task::yield_now().await;
            (self.0).send_modify(|state| state.is_parked = !state.is_woken);
            let _ = state.wait_for(|state| state.is_woken).await;
        };
        drop(task);
        let end = end.map_err(|error| error.to_string());
        self.0.send_modify(|state| state.end = Some(end));
    }

    pub(super) fn end(&self) -> Option<Result<(), String>> {
        self.0.borrow().end.clone()
    }

    /// Waits until the task has parked with `is_done` true, or has ended.
    ///
    /// # Panics
    /// If that takes too long. `what` continues "waited for".
    pub(super) async fn parked_with(&self, what: &str, mut is_done: impl FnMut() -> bool) {
        let mut state = self.0.subscribe();
        let reached = async {
            loop {
                let (is_parked, has_ended) = {
                    let state = state.borrow_and_update();
                    (state.is_parked, state.end.is_some())
                };
                if has_ended || (is_parked && is_done()) {
                    return;
                }
                let _ = state.changed().await;
            }
        };
        let in_time = tokio::time::timeout(PATIENCE, reached).await.is_ok();
        assert!(in_time, "waited {PATIENCE:?} for {what}");
    }
}

impl Wake for Driver {
    fn wake(self: Arc<Self>) {
        self.0.send_modify(|state| {
            state.is_woken = true;
            state.is_parked = false;
        });
    }
}
