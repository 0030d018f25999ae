//! Lets the tasks of one component that start in one process share the check of their state.

use tokio::sync::{Mutex, MutexGuard, watch};

/// All of a component's tasks. Each reads its own keys, and none writes until all have.
#[derive(Debug)]
pub(crate) struct Siblings {
    unread: watch::Sender<usize>,
    migration: Mutex<()>,
}

impl Siblings {
    pub(crate) fn new(tasks: usize) -> Self {
        Self {
            unread: watch::Sender::new(tasks),
            migration: Mutex::new(()),
        }
    }

    /// Keeps the others waiting, so that only one task migrates.
    pub(super) async fn take_turn(&self) -> MutexGuard<'_, ()> {
        self.migration.lock().await
    }

    /// Waits until each task has accepted its keys. One that refuses them ends the topology, and
    /// one that restarts later does not wait.
    pub(super) async fn accept(&self) {
        (self.unread).send_modify(|unread| *unread = unread.saturating_sub(1));
        let _ = self
            .unread
            .subscribe()
            .wait_for(|&unread| unread == 0)
            .await;
    }
}
