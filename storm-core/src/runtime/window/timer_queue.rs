//! Things that wait for a time.

use std::collections::{BTreeMap, VecDeque};

/// Gives its items back in order of time, and then of arrival. Many share a time, so each time has
/// a queue.
pub(super) struct TimerQueue<T> {
    queues: BTreeMap<i64, VecDeque<T>>,
    /// The lowest key of `queues`, which is asked for with every tuple.
    earliest: i64,
    spare: VecDeque<T>,
}

impl<T> TimerQueue<T> {
    pub(super) fn new() -> Self {
        Self {
            queues: BTreeMap::new(),
            earliest: i64::MAX,
            spare: VecDeque::new(),
        }
    }

    #[inline]
    pub(super) fn add(&mut self, time: i64, item: T) {
        self.earliest = self.earliest.min(time);
        let queue = self.queues.entry(time);
        (queue.or_insert_with(|| std::mem::take(&mut self.spare))).push_back(item);
    }

    /// The time of the next item, or `i64::MAX`.
    #[inline]
    pub(super) fn earliest(&self) -> i64 {
        self.earliest
    }

    #[inline]
    pub(super) fn pop_before(&mut self, limit: i64) -> Option<(i64, T)> {
        let time = self.earliest;
        if time >= limit {
            return None;
        }
        let mut queue = self.queues.first_entry()?;
        let item = queue.get_mut().pop_front()?;
        if queue.get().is_empty() {
            self.spare = queue.remove();
            self.earliest = self.queues.keys().next().copied().unwrap_or(i64::MAX);
        }
        Some((time, item))
    }
}
