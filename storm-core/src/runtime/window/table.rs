//! The keys that have open windows, and when each is next due.

use std::hash::Hash;

use foldhash::HashMap;
use slab::Slab;

use super::timer_queue::TimerQueue;

pub(super) struct Slot<K, V> {
    pub(super) key: K,
    pub(super) value: V,
    is_scheduled: bool,
}

pub(super) struct KeyTable<K, V> {
    index: HashMap<K, usize>,
    pub(super) slots: Slab<Slot<K, V>>,
    timers: TimerQueue<usize>,
}

impl<K: Clone + Eq + Hash, V: Default> KeyTable<K, V> {
    pub(super) fn new() -> Self {
        Self {
            index: HashMap::default(),
            slots: Slab::new(),
            timers: TimerQueue::new(),
        }
    }

    #[inline]
    pub(super) fn find_or_add(&mut self, key: K) -> usize {
        *self.index.entry(key).or_insert_with_key(|key| {
            self.slots.insert(Slot {
                key: key.clone(),
                value: V::default(),
                is_scheduled: false,
            })
        })
    }

    pub(super) fn get(&self, key: &K) -> Option<&V> {
        Some(&self.slots[*self.index.get(key)?].value)
    }

    /// The slot must not be scheduled.
    pub(super) fn remove(&mut self, slot: usize) -> Slot<K, V> {
        let removed = self.slots.remove(slot);
        self.index.remove(&removed.key);
        removed
    }

    pub(super) fn unschedule_all(&mut self) {
        while self.pop_before(i64::MAX).is_some() {}
    }

    pub(super) fn all_slots(&self) -> Vec<usize> {
        self.slots.iter().map(|(slot, _)| slot).collect()
    }

    #[inline]
    pub(super) fn is_scheduled(&self, slot: usize) -> bool {
        self.slots[slot].is_scheduled
    }

    /// Has an unscheduled slot come up at `due`.
    #[inline]
    pub(super) fn schedule(&mut self, slot: usize, due: Option<i64>) {
        if let Some(due) = due {
            self.slots[slot].is_scheduled = true;
            self.timers.add(due, slot);
        }
    }

    #[inline]
    pub(super) fn earliest(&self) -> i64 {
        self.timers.earliest()
    }

    /// Unschedules the next slot that was scheduled before `limit`, and gives it with that time.
    pub(super) fn pop_before(&mut self, limit: i64) -> Option<(i64, usize)> {
        let (time, slot) = self.timers.pop_before(limit)?;
        self.slots[slot].is_scheduled = false;
        Some((time, slot))
    }
}
