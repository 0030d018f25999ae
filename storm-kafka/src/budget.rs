//! Bounds a queue in bytes, since a count of records says nothing about their size.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// The default for what librdkafka prefetches for a spout's task, or queues for a bolt's.
pub(crate) const CLIENT_KBYTES: u32 = 16 * 1024;
/// What may be on its way from the thread that fetches to a spout's task.
pub(crate) const HAND_OVER_KBYTES: u32 = 4 * 1024;

/// Bytes that are taken from a [`ByteBudget`] until this is dropped.
pub(crate) type Reservation = OwnedSemaphorePermit;

/// An item that is larger than the whole budget reserves all of it, and so passes alone.
pub(crate) struct ByteBudget {
    free: Arc<Semaphore>,
    total: usize,
}

impl ByteBudget {
    pub(crate) fn new(kbytes: u32) -> Self {
        let total = (kbytes as usize).saturating_mul(1024);
        let total = total.min(Semaphore::MAX_PERMITS);
        let free = Arc::new(Semaphore::new(total));
        Self { free, total }
    }

    fn permits(&self, bytes: usize) -> u32 {
        u32::try_from(bytes.min(self.total)).unwrap_or(u32::MAX)
    }

    pub(crate) fn try_reserve(&self, bytes: usize) -> Option<Reservation> {
        let free = self.free.clone();
        free.try_acquire_many_owned(self.permits(bytes)).ok()
    }

    pub(crate) async fn reserve(&self, bytes: usize) -> Reservation {
        let reserved = self.free.clone().acquire_many_owned(self.permits(bytes));
        reserved.await.expect("the semaphore is never closed")
    }
}

#[cfg(test)]
mod tests {
    use super::ByteBudget;

    #[test]
    fn an_item_above_the_budget_passes_alone() {
        let budget = ByteBudget::new(1);
        let small = budget.try_reserve(1).unwrap();
        assert!(budget.try_reserve(5_000).is_none());
        drop(small);
        let _large = budget.try_reserve(5_000).unwrap();
        assert!(budget.try_reserve(1).is_none());
    }
}
