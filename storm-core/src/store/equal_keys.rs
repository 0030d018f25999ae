//! Makes one entry of the rows that a store has for one key.
//!
//! There are several if equal keys with different bytes went to different tasks. And release 0.1.0
//! filed a key with a hash set under the order that the set happened to have.

use std::collections::HashSet;

use foldhash::HashMap;

use super::bounds::StateKey;
use super::format::{Change, Row, Versioned, canonical};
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

/// The error to report if two of `rows` have equal keys.
pub(super) fn find<K: StateKey, V>(rows: &[Row<K, V>]) -> Option<String> {
    if is_plain::<K>() {
        return None;
    }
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
    pub(super) fn split_off<K: StateKey, V>(
        mut rows: Vec<Row<K, V>>,
        mut combine: impl FnMut(&mut V, V) -> Kept,
    ) -> (Self, Vec<(K, V)>) {
        let mut others = Self::default();
        if is_plain::<K>() {
            return (
                others,
                rows.into_iter().map(|row| (row.key, row.value)).collect(),
            );
        }
        // A key is written under its own bytes, so that row must win over the ones before it.
        rows.sort_by_key(|row| !row.is_misfiled);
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
        let Ok(own) = canonical(key) else { return };
        filed.used.retain(|bytes| *bytes != own);
        filed.unused.retain(|bytes| *bytes != own);
        if !(filed.used.is_empty() && filed.unused.is_empty()) {
            self.0.insert(own, filed);
        }
    }

    /// Adds to `changes` the deletion of the rows that they make stale.
    pub(super) fn delete_stale(&mut self, changes: &mut Vec<Change>) {
        if self.0.is_empty() {
            return;
        }
        let mut stale = Vec::new();
        for (key, content) in &*changes {
            if let Some(filed) = self.0.get_mut(key) {
                stale.append(&mut filed.used);
                if content.is_none() {
                    stale.append(&mut filed.unused);
                }
            }
        }
        changes.splice(..0, stale.into_iter().map(|bytes| (bytes, None)));
    }
}
