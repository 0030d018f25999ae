//! Makes one entry of the rows that a store has for one key.
//!
//! There are several if equal keys with different bytes went to different tasks. And release 0.1.0
//! filed a key with a hash set under the order that the set happened to have.

use std::collections::HashSet;

use foldhash::HashMap;
use tokio::task::coop::consume_budget;

use super::bounds::StateKey;
use super::format::{Row, Versioned, key_of};
use super::layout::written_in;
use super::rows::Rows;
use crate::tuple::key::{USE_ONE_FORM, describe_pair, is_plain};

/// What is left in the first of two values for one key, once it has been given the second.
pub(crate) enum Kept {
    First,
    Second,
    Both,
}

/// For values that cannot be merged or told apart by age.
pub(crate) fn keep_second<V>(first: &mut V, second: V) -> Kept {
    *first = second;
    Kept::Second
}

pub(crate) fn keep_newer<V>(first: &mut Versioned<V>, second: Versioned<V>) -> Kept {
    match second.txid() < first.txid() {
        true => Kept::First,
        false => keep_second(first, second),
    }
}

/// Decoded rows, of which only a few need the task's own attention.
pub(super) struct Separated<K, V> {
    entries: Vec<(K, V)>,
    /// The rows that share their key, or are misfiled.
    pub(super) irregular: Vec<Row<K, V>>,
}

pub(super) fn separate<K: StateKey, V>(rows: Vec<Row<K, V>>) -> Separated<K, V> {
    let mut is_irregular = Vec::from_iter(rows.iter().map(|row| row.is_misfiled));
    if !is_plain::<K>() {
        let mut seen = HashMap::default();
        for (index, row) in rows.iter().enumerate() {
            if let Some(other) = seen.insert(&row.key, index) {
                (is_irregular[index], is_irregular[other]) = (true, true);
            }
        }
    }
    let (mut entries, mut irregular) = (Vec::with_capacity(rows.len()), Vec::new());
    for (row, is_irregular) in rows.into_iter().zip(is_irregular) {
        match is_irregular {
            true => irregular.push(row),
            false => entries.push((row.key, row.value)),
        }
    }
    Separated { entries, irregular }
}

impl<K: StateKey, V> Separated<K, V> {
    /// Gives one entry for each key. `combine` chooses among the values of one key.
    pub(super) fn combine(
        mut self,
        combine: impl FnMut(&mut V, V) -> Kept,
    ) -> (OtherRows, Vec<(K, V)>) {
        let (others, entries) = OtherRows::split_off(self.irregular, combine);
        self.entries.extend(entries);
        (others, self.entries)
    }
}

/// The error to report if two of `rows` have equal keys.
pub(super) fn find<K: StateKey, V>(rows: &[Row<K, V>]) -> Option<String> {
    let mut seen = HashSet::new();
    let pair =
        (rows.iter()).find_map(|row| Some(describe_pair(seen.replace(&row.key)?, &row.key)))?;
    Some(format!(
        "has several entries for one key: {pair}. A task that has both uses one, and leaves the \
         other until the key is removed. {USE_ONE_FORM}"
    ))
}

/// The bytes that one key's rows are filed under.
#[derive(Default)]
struct RowsOfKey {
    /// Their content is in the key's entry, so its next write replaces them.
    used: Vec<Vec<u8>>,
    /// Their content is nowhere else, so they stay until the key is removed.
    unused: Vec<Vec<u8>>,
}

/// The rows that keys have under other bytes than their own.
#[derive(Default)]
pub(super) struct OtherRows(HashMap<Vec<u8>, RowsOfKey>);

impl OtherRows {
    /// Gives one entry for each key of `rows`. `combine` chooses among the values of one key.
    fn split_off<K: StateKey, V>(
        mut rows: Vec<Row<K, V>>,
        mut combine: impl FnMut(&mut V, V) -> Kept,
    ) -> (Self, Vec<(K, V)>) {
        let mut others = Self::default();
        // A key is written under its own bytes, so that row must win over the ones before it.
        // The others are in the order of format 1, so that a migration changes no choice.
        rows.sort_by_cached_key(|row| (!row.is_misfiled, written_in(&row.filed_under).to_vec()));
        let mut by_key = HashMap::<K, (V, RowsOfKey)>::default();
        for row in rows {
            let Some((mut key, (mut value, mut filed))) = by_key.remove_entry(&row.key) else {
                let (used, unused) = (vec![row.filed_under], Vec::new());
                by_key.insert(row.key, (row.value, RowsOfKey { used, unused }));
                continue;
            };
            match combine(&mut value, row.value) {
                Kept::First => filed.unused.push(row.filed_under),
                Kept::Both => filed.used.push(row.filed_under),
                Kept::Second => {
                    filed.unused.append(&mut filed.used);
                    filed.used.push(row.filed_under);
                    key = row.key;
                }
            }
            by_key.insert(key, (value, filed));
        }
        let entries = by_key.into_iter().map(|(key, (value, filed))| {
            others.add(&key, filed);
            (key, value)
        });
        let entries = entries.collect();
        (others, entries)
    }

    fn add(&mut self, key: &impl StateKey, mut filed: RowsOfKey) {
        // A key that cannot be encoded is never written.
        let Ok(own) = key_of(key) else { return };
        filed.used.retain(|bytes| *bytes != own);
        filed.unused.retain(|bytes| *bytes != own);
        if !(filed.used.is_empty() && filed.unused.is_empty()) {
            self.0.insert(own, filed);
        }
    }

    /// Adds to `changes` the deletion of the rows that they make stale.
    pub(super) async fn delete_stale(&mut self, changes: &mut Rows) {
        if self.0.is_empty() {
            return;
        }
        let mut stale = Vec::new();
        for (key, content) in changes.iter() {
            consume_budget().await;
            if let Some(filed) = self.0.get_mut(key) {
                stale.append(&mut filed.used);
                if content.is_empty() {
                    stale.append(&mut filed.unused);
                }
            }
        }
        if stale.is_empty() {
            return;
        }
        // An equal key's own change may be among them, and it counts.
        let mut stale = HashSet::<Vec<u8>>::from_iter(stale);
        for (key, _) in changes.iter() {
            consume_budget().await;
            stale.remove(key);
        }
        stale.iter().for_each(|key| changes.push(key, &[]));
    }
}
