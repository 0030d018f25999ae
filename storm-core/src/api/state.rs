//! A task's keys and values in memory, and which of them have changed.

use std::borrow::Borrow;
use std::fmt;
use std::hash::Hash;

use indexmap::IndexMap;
use tokio::task::coop::consume_budget;

use super::entry::{Entry, Log, Marks, Place};
use super::timer::{Domain, Due, Schedule, Timer};
use crate::graph::Expiry;
use crate::store::{Rows, StateKey, StateValue, StoredTimers, format, push_timers};
use crate::tuple::ValueError;

/// The keys of one task with their values, in no particular order.
///
/// Only an input can add a key, since its grouping is what gives the key to this task.
#[doc(alias = "KeyValueState")]
pub struct State<K, V> {
    slots: IndexMap<K, Slot<V>, foldhash::fast::RandomState>,
    log: Log,
}

/// An empty slot stays until the next commit, so that the indices of changed slots stay valid.
struct Slot<V> {
    value: Option<V>,
    is_noted: bool,
    marks: Marks,
}

impl<K: StateKey, V: StateValue> State<K, V> {
    pub(crate) async fn loaded(entries: Vec<(K, V)>) -> Self {
        let mut slots = IndexMap::with_capacity_and_hasher(entries.len(), Default::default());
        for (key, value) in entries {
            let mut slot = Slot {
                value: Some(value),
                is_noted: false,
                marks: Marks::default(),
            };
            slot.marks.value.is_stored = true;
            slots.insert(key, slot);
            consume_budget().await;
        }
        let log = Log {
            changed: Vec::new(),
            values: slots.len(),
            schedule: Schedule::new(None),
        };
        Self { slots, log }
    }

    /// Gives the keys their stored timers. A value that has not been expiring starts to now.
    pub(crate) async fn restore_timers(
        &mut self,
        stored: Vec<(K, StoredTimers)>,
        expiry: Option<Expiry>,
    ) {
        self.log.schedule = Schedule::new(expiry);
        for (key, timers) in stored {
            let slot = self.slot_of(key);
            let mut place = self.place_at(slot);
            place.marks.timers_row.is_stored = true;
            if !(place.log.schedule).restore(
                slot,
                place.marks.timers.get_or_insert_default(),
                timers,
            ) {
                place.change_timers();
            }
            consume_budget().await;
        }
        for slot in 0..expiry.map_or(0, |_| self.slots.len()) {
            let Slot { value, marks, .. } = &self.slots[slot];
            if value.is_some()
                && marks
                    .timers
                    .as_ref()
                    .is_none_or(|own| own.written.is_none())
            {
                let mut place = self.place_at(slot);
                let (schedule, own) = place.change_timers();
                schedule.note_write(slot, own);
            }
            consume_budget().await;
        }
    }

    /// Visits each value, to set what is not stored of it. None counts as changed.
    pub(crate) async fn restore(&mut self, mut visit: impl FnMut(&K, &mut V)) {
        for (key, slot) in &mut self.slots {
            if let Some(value) = &mut slot.value {
                visit(key, value);
            }
            consume_budget().await;
        }
    }

    /// Drops the entries without holding up other tasks.
    pub(crate) async fn discard(self) {
        for entry in self.slots {
            drop(entry);
            consume_budget().await;
        }
    }

    /// The value of `key`, if this task has it.
    pub fn get<Q: Hash + Eq + ?Sized>(&self, key: &Q) -> Option<&V>
    where
        K: Borrow<Q>,
    {
        self.slots.get(key)?.value.as_ref()
    }

    /// The value of `key` to change, if this task has it. It is written at the next commit.
    pub fn get_mut<Q: Hash + Eq + ?Sized>(&mut self, key: &Q) -> Option<&mut V>
    where
        K: Borrow<Q>,
    {
        let slot = self
            .slots
            .get_index_of(key)
            .filter(|&slot| self.slots[slot].value.is_some())?;
        self.entry_at(slot).get_mut();
        self.slots[slot].value.as_mut()
    }

    /// How many keys have a value in this task.
    pub fn len(&self) -> usize {
        self.log.values
    }

    /// Whether none has.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Removes the values that `keep` refuses. The others are not written again.
    pub fn retain(&mut self, mut keep: impl FnMut(&K, &V) -> bool) {
        self.for_each(|entry| {
            if entry.get().is_some_and(|value| !keep(entry.key(), value)) {
                entry.remove();
            }
        });
    }

    /// The keys and their values.
    pub fn iter(&self) -> impl Iterator<Item = (&K, &V)> {
        (self.slots.iter()).filter_map(|(key, slot)| Some((key, slot.value.as_ref()?)))
    }

    /// Visits the entry of each key, to change or remove some. Only those are written again.
    pub fn for_each(&mut self, mut visit: impl FnMut(&mut Entry<'_, K, V>)) {
        for index in 0..self.slots.len() {
            if self.slots[index].value.is_some() {
                visit(&mut self.entry_at(index));
            }
        }
    }

    #[inline]
    pub(crate) fn entry(&mut self, key: K) -> Entry<'_, K, V> {
        let slot = self.slot_of(key);
        self.entry_at(slot)
    }

    /// The entry of a key that has a slot.
    pub(crate) fn existing(&mut self, key: &K) -> Option<Entry<'_, K, V>> {
        Some(self.entry_at(self.slots.get_index_of(key)?))
    }

    #[inline]
    fn slot_of(&mut self, key: K) -> usize {
        match self.slots.get_index_of(&key) {
            Some(slot) => slot,
            None => self.add_empty(key),
        }
    }

    /// The new slot counts as changed, so that the next commit removes it if it stays empty.
    fn add_empty(&mut self, key: K) -> usize {
        let empty = Slot {
            value: None,
            is_noted: false,
            marks: Marks::default(),
        };
        let (slot, _) = self.slots.insert_full(key, empty);
        self.place_at(slot).change_value();
        slot
    }

    /// The index of a slot holds until the next commit.
    #[inline]
    pub(crate) fn entry_at(&mut self, slot: usize) -> Entry<'_, K, V> {
        let (
            key,
            Slot {
                value,
                is_noted,
                marks,
            },
        ) = (self.slots.get_index_mut(slot)).expect("the index is a slot's");
        Entry {
            key,
            value,
            is_noted,
            place: Some(Place {
                slot,
                marks,
                log: &mut self.log,
            }),
        }
    }

    fn place_at(&mut self, slot: usize) -> Place<'_> {
        Place {
            slot,
            marks: &mut self.slots[slot].marks,
            log: &mut self.log,
        }
    }

    #[inline]
    pub(crate) fn schedule(&mut self) -> &mut Schedule {
        &mut self.log.schedule
    }

    /// Deals with the key that is first in the schedule. Gives its slot and timer if that must fire.
    pub(crate) fn take_due(&mut self, domain: Domain) -> Option<(usize, Timer)> {
        let slot = self.log.schedule.first_slot(domain)?;
        let own = self.slots[slot].marks.timers.as_mut()?;
        let due = self.log.schedule.take_due(slot, own, domain)?;
        self.place_at(slot).change_timers();
        match due {
            Due::Timer(timer) => return Some((slot, timer)),
            Due::Expiry => _ = self.entry_at(slot).remove(),
        }
        None
    }

    pub(crate) fn may_have_timers(&self) -> bool {
        Domain::BOTH
            .iter()
            .any(|&domain| self.log.schedule.earliest(domain).is_some())
    }

    /// Has a timer fire again whose call has failed.
    pub(crate) fn retry(&mut self, slot: usize, timer: Timer) {
        let mut place = self.place_at(slot);
        let (schedule, own) = place.change_timers();
        schedule.retry(slot, own, timer);
    }

    /// Every timer with its slot, in order.
    pub(crate) fn all_timers(&self) -> Vec<(Timer, usize)> {
        let slots = self.slots.values().enumerate();
        let timers = slots.filter_map(|(slot, own)| {
            Some(own.marks.timers.as_ref()?.iter().map(move |it| (it, slot)))
        });
        let mut timers = Vec::from_iter(timers.flatten());
        timers.sort_unstable();
        timers
    }

    pub(crate) fn has_changes(&self) -> bool {
        !self.log.changed.is_empty()
    }

    /// Encodes what has changed since this was last called.
    pub(crate) async fn take_changes(&mut self) -> Result<Rows, ValueError> {
        let mut changes = Rows::default();
        while let Some(slot) = self.log.changed.pop() {
            let before = changes.bytes();
            if self
                .slots
                .get_index(slot)
                .is_some_and(|(_, own)| own.marks.is_changed())
            {
                self.take_change(slot, &mut changes)?;
            }
            format::yield_while_encoding(before, &changes).await;
        }
        Ok(changes)
    }

    fn take_change(&mut self, slot: usize, changes: &mut Rows) -> Result<(), ValueError> {
        let (
            key,
            Slot {
                value,
                is_noted,
                marks,
            },
        ) = (self.slots.get_index_mut(slot)).expect("the index is a slot's");
        let schedule = &mut self.log.schedule;
        *is_noted = false;
        if marks.value.take_change(value.is_some()) {
            format::push_change(changes, key, value.as_ref())?;
        }
        if let (None, Some(own)) = (&value, &mut marks.timers) {
            own.written = None;
        }
        if let Some(own) = marks.timers.take_if(|own| own.is_empty()) {
            schedule.move_key(&own, slot, None);
        }
        if marks.timers_row.take_change(marks.timers.is_some()) {
            let stored = marks.timers.as_ref().map(|own| schedule.to_stored(own));
            push_timers(changes, key, stored.as_ref())?;
        }
        if value.is_none() && marks.timers.is_none() {
            // The last slot moves here. If it has changed, its old index no longer finds it.
            self.slots.swap_remove_index(slot);
            self.log.changed.push(slot);
            if let Some(own) = self
                .slots
                .get_index(slot)
                .and_then(|(_, moved)| moved.marks.timers.as_ref())
            {
                schedule.move_key(own, self.slots.len(), Some(slot));
            }
        }
        Ok(())
    }
}

impl<K: StateKey + fmt::Debug, V: StateValue + fmt::Debug> fmt::Debug for State<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}
