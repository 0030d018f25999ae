//! Waking someone who looks at the statistics, only if they may have changed.

use std::sync::atomic::{AtomicBool, Ordering};

use futures_util::FutureExt;
use tokio::sync::Notify;

/// A flag that costs one load to raise while it is up, so tasks can raise it at each pump.
#[derive(Debug, Default)]
pub(crate) struct ActivityFlag {
    is_up: AtomicBool,
    went_up: Notify,
}

impl ActivityFlag {
    pub(crate) fn raise(&self) {
        if !self.is_up.load(Ordering::SeqCst) && !self.is_up.swap(true, Ordering::SeqCst) {
            self.went_up.notify_one();
        }
    }

    pub(crate) async fn raised(&self) {
        self.went_up.notified().await;
    }

    pub(crate) fn lower(&self) {
        // This takes a wake-up that nobody was waiting for.
        let _ = self.went_up.notified().now_or_never();
        self.is_up.store(false, Ordering::SeqCst);
    }
}
