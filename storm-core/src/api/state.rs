//! A task's keys and values in memory, and which of them have changed.

use std::borrow::Borrow;
use std::fmt;
use std::hash::Hash;

use indexmap::IndexMap;
use tokio::task::coop::consume_budget;

use crate::store::{Rows, StateKey, StateValue, format};
use crate::tuple::ValueError;

/// The keys of one task with their values, in no particular order.
///
/// Only an input can add a key, since its grouping is what gives the key to this task.
#[doc(alias = "KeyValueState")]
pub struct State<K, V> {
    slots: IndexMap<K, Slot<V>, foldhash::fast::RandomState>,
    /// The indices of the slots that are marked as changed.
    changed: Vec<usize>,
}

/// An empty slot stays until the next commit, so that the indices of changed slots stay valid.
struct Slot<V> {
    value: Option<V>,
    is_changed: bool,
    is_stored: bool,
}

impl<K: StateKey, V: StateValue> State<K, V> {
    pub(crate) async fn loaded(entries: Vec<(K, V)>) -> Self {
        let mut slots = IndexMap::with_capacity_and_hasher(entries.len(), Default::default());
        for (key, value) in entries {
            let slot = Slot {
                value: Some(value),
                is_changed: false,
                is_stored: true,
            };
            slots.insert(key, slot);
            consume_budget().await;
        }
        Self {
            slots,
            changed: Vec::new(),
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
        let index = match self.slots.get_index_of(&key) {
            Some(index) => index,
            None => self.add_empty(key),
        };
        self.entry_at(index)
    }

    /// The new slot counts as changed, so that the next commit removes it if it stays empty.
    fn add_empty(&mut self, key: K) -> usize {
        let slot = Slot {
            value: None,
            is_changed: true,
            is_stored: false,
        };
        let (index, _) = self.slots.insert_full(key, slot);
        self.changed.push(index);
        index
    }

    #[inline]
    fn entry_at(&mut self, index: usize) -> Entry<'_, K, V> {
        let (key, slot) = (self.slots.get_index_mut(index)).expect("the index is a slot's");
        Entry {
            key,
            value: &mut slot.value,
            is_changed: &mut slot.is_changed,
            log: Some((&mut self.changed, index)),
        }
    }

    pub(crate) fn has_changes(&self) -> bool {
        !self.changed.is_empty()
    }

    /// Encodes what has changed since this was last called.
    pub(crate) async fn take_changes(&mut self) -> Result<Rows, ValueError> {
        let mut changes = Rows::default();
        while let Some(index) = self.changed.pop() {
            let before = changes.bytes();
            if let Some((key, slot)) = self.slots.get_index_mut(index)
                && slot.is_changed
            {
                if slot.value.is_some() || slot.is_stored {
                    format::push_change(&mut changes, key, slot.value.as_ref())?;
                }
                (slot.is_changed, slot.is_stored) = (false, true);
                if slot.value.is_none() {
                    // The last slot moves here. If it has changed, its old index no longer finds it.
                    self.slots.swap_remove_index(index);
                    self.changed.push(index);
                }
            }
            format::yield_while_encoding(before, &changes).await;
        }
        Ok(changes)
    }
}

impl<K: StateKey + fmt::Debug, V: StateValue + fmt::Debug> fmt::Debug for State<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

/// One key's place in the state, with or without a value. Any method that could change the value
/// has it written at the next commit.
pub struct Entry<'a, K, V> {
    key: &'a K,
    value: &'a mut Option<V>,
    is_changed: &'a mut bool,
    /// Where to note the first change, and as what.
    log: Option<(&'a mut Vec<usize>, usize)>,
}

impl<'a, K, V> Entry<'a, K, V> {
    /// An entry that is in no [`State`].
    pub(crate) fn of(key: &'a K, value: &'a mut Option<V>, is_changed: &'a mut bool) -> Self {
        Self {
            key,
            value,
            is_changed,
            log: None,
        }
    }

    /// The key.
    pub fn key(&self) -> &'a K {
        self.key
    }

    /// The value, if there is one.
    pub fn get(&self) -> Option<&V> {
        self.value.as_ref()
    }

    /// The value to change, if there is one.
    pub fn get_mut(&mut self) -> Option<&mut V> {
        self.change().as_mut()
    }

    /// The value to change, which starts as its type's default.
    #[inline]
    pub fn or_default(&mut self) -> &mut V
    where
        V: Default,
    {
        self.or_insert_with(V::default)
    }

    /// The value to change, which starts as what `first` gives.
    #[inline]
    pub fn or_insert_with(&mut self, first: impl FnOnce() -> V) -> &mut V {
        self.change().get_or_insert_with(first)
    }

    /// Sets the value, and gives the one before.
    #[doc(alias = "put")]
    pub fn insert(&mut self, value: V) -> Option<V> {
        self.change().replace(value)
    }

    /// Removes the key from the state, and gives its value.
    #[doc(alias = "delete")]
    pub fn remove(&mut self) -> Option<V> {
        self.change().take()
    }

    #[inline]
    fn change(&mut self) -> &mut Option<V> {
        if !*self.is_changed {
            *self.is_changed = true;
            if let Some((changed, index)) = &mut self.log {
                changed.push(*index);
            }
        }
        self.value
    }
}

impl<K: fmt::Debug, V: fmt::Debug> fmt::Debug for Entry<'_, K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_tuple("Entry").field(self.key).field(self.value)).finish()
    }
}
