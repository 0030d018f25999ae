//! The trees that have timed out and will be replayed, so that nobody need work on them.

use std::sync::atomic::{AtomicBool, Ordering};

use foldhash::HashSet;
use parking_lot::RwLock;

use crate::ack::{Record, Root};

/// Spouts add to the set and bolts read it, so all tasks of one process share one.
#[derive(Debug, Default)]
pub(crate) struct AbandonedTrees {
    roots: RwLock<HashSet<Root>>,
    has_any: AtomicBool,
}

impl AbandonedTrees {
    pub(crate) fn change(&self, change: impl FnOnce(&mut HashSet<Root>)) {
        let mut roots = self.roots.write();
        change(&mut roots);
        self.has_any.store(!roots.is_empty(), Ordering::Relaxed);
    }

    /// How many of `records` are abandoned at the front, and how many of the next `limit` are not.
    pub(crate) fn split<T>(&self, records: &[Record<T>], limit: usize) -> (usize, usize) {
        if !self.has_any.load(Ordering::Relaxed) {
            return (0, limit);
        }
        let roots = self.roots.read();
        let is_abandoned =
            |(_, anchor): &&Record<T>| anchor.root().is_some_and(|root| roots.contains(&root));
        let skipped = records.iter().take_while(is_abandoned).count();
        let rest = records[skipped..].iter().take(limit);
        (
            skipped,
            rest.take_while(|record| !is_abandoned(record)).count(),
        )
    }
}
