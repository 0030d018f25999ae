//! Which key each row of a component's table has.
//!
//! The root has the header and the counts of commits. Every other row is filed under a byte for its
//! kind and then the hash that routes it. Each task has a range of hashes, so its rows of one kind
//! lie together whatever the number of tasks, and a new kind of row moves no other.

use std::ops::{Range, RangeInclusive};

use crate::tuple::ValueError;
use crate::tuple::key::hash_of_bytes;

/// No key's canonical bytes are empty.
pub(super) const HEADER_KEY: &[u8] = b"";
/// Starts the key of a count of commits, and no key's canonical bytes.
const COUNT: u8 = 0;
/// The keys of the root start with a lower byte, as do canonical bytes.
const FIRST_KIND: u8 = b'a';
const ENTRY: u8 = b'e';
const TIMERS: u8 = b't';
const WATERMARK: u8 = b'w';
/// The changes of a checkpoint that is not complete, or not yet applied.
pub(super) const STAGED: u8 = b'u';

/// The kinds of row that only checkpoints have. Their owners encode them.
#[derive(Clone, Copy)]
#[repr(u8)]
pub(crate) enum RowKind {
    /// A tuple in an open window.
    Input = b'i',
    /// Where the windows of a key fall among its tuples.
    Buffer = b'k',
    /// A sink's rows, and how far it has published.
    Output = b'o',
}

/// The rows that one read gives.
#[derive(Clone, Debug)]
pub(super) enum Section {
    /// It also has the entries of format 1, until they have been moved.
    Root,
    Hashed {
        kind: u8,
        hashes: RangeInclusive<u64>,
    },
    /// The one row with this key.
    Row(Vec<u8>),
}

impl Section {
    /// The entries that `task_of_hash` gives to the task at index `task` of `tasks`.
    pub(super) fn entries_of(task: usize, tasks: usize) -> Self {
        Self::Hashed {
            kind: ENTRY,
            hashes: hashes_of(task, tasks),
        }
    }

    pub(super) fn timers_of(task: usize, tasks: usize) -> Self {
        Self::Hashed {
            kind: TIMERS,
            hashes: hashes_of(task, tasks),
        }
    }

    /// Those of all tasks, for every number of tasks that there has been.
    pub(super) fn watermarks() -> Self {
        Self::Hashed {
            kind: WATERMARK,
            hashes: 0..=0,
        }
    }

    pub(super) fn staged() -> Self {
        Self::Hashed {
            kind: STAGED,
            hashes: 0..=0,
        }
    }

    pub(super) fn all_entries() -> Self {
        Self::entries_of(0, 1)
    }

    pub(super) fn keys(&self) -> Range<Vec<u8>> {
        let (kind, hashes) = match self {
            Self::Root => return Vec::new()..vec![FIRST_KIND],
            Self::Row(key) => return key.clone()..[key, &[0][..]].concat(),
            Self::Hashed { kind, hashes } => (kind, hashes),
        };
        let end = (hashes.end().checked_add(1)).map(|next| hashed_key(*kind, next, &[]));
        hashed_key(*kind, *hashes.start(), &[])..end.unwrap_or_else(|| vec![kind + 1])
    }
}

pub(crate) fn hashes_of(task: usize, tasks: usize) -> RangeInclusive<u64> {
    let start = |task: usize| ((task as u128) << 64).div_ceil(tasks as u128);
    start(task) as u64..=(start(task + 1) - 1) as u64
}

pub(super) fn hashed_key(kind: u8, hash: u64, rest: &[u8]) -> Vec<u8> {
    [&[kind][..], &hash.to_be_bytes(), rest].concat()
}

/// The key of the entry for a key with the canonical bytes `own`. `written` differs from them only
/// where format 1 had a hash set in another order.
pub(super) fn entry_key(own: &[u8], written: &[u8]) -> Result<Vec<u8>, ValueError> {
    Ok(hashed_key(ENTRY, hash_of_bytes(own)?, written))
}

pub(super) fn timers_key(canonical: &[u8]) -> Result<Vec<u8>, ValueError> {
    Ok(hashed_key(TIMERS, hash_of_bytes(canonical)?, canonical))
}

pub(super) fn watermark_key(task: usize, tasks: usize) -> Vec<u8> {
    hashed_key(WATERMARK, 0, format!("{tasks}/{task}").as_bytes())
}

/// The key of a page of one task's staged changes.
pub(super) fn staged_key(epoch: u64, task: usize, page: usize) -> Vec<u8> {
    let numbers = [epoch, task as u64, page as u64];
    hashed_key(STAGED, 0, numbers.map(u64::to_be_bytes).as_flattened())
}

/// What follows the kind and the hash.
pub(crate) fn rest_of(key: &[u8]) -> &[u8] {
    key.get(9..).unwrap_or_default()
}

/// The canonical bytes in the key of an entry of either format.
pub(super) fn written_in(key: &[u8]) -> &[u8] {
    match key {
        [ENTRY, _, _, _, _, _, _, _, _, written @ ..] => written,
        _ => key,
    }
}

pub(super) fn is_entry(key: &[u8]) -> bool {
    key.first() == Some(&ENTRY)
}

pub(super) fn is_count(key: &[u8]) -> bool {
    key.first() == Some(&COUNT)
}

pub(super) fn is_entry_of_format_1(key: &[u8]) -> bool {
    key.first()
        .is_some_and(|&byte| byte != COUNT && byte < FIRST_KIND)
}

/// Starts the keys of the counts that the tasks keep while there are `tasks` of them.
pub(super) fn count_prefix(tasks: usize) -> Vec<u8> {
    format!("{}{tasks}/", COUNT as char).into_bytes()
}

pub(super) fn count_key(task: usize, tasks: usize) -> Vec<u8> {
    [count_prefix(tasks), task.to_string().into_bytes()].concat()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tuple::key::task_of_hash;

    #[test]
    fn a_section_has_the_hashes_that_are_routed_to_its_task() {
        for tasks in (1..=70_usize).chain([257, 1_000]) {
            for task in 0..tasks {
                let section = Section::entries_of(task, tasks);
                let Section::Hashed { hashes, .. } = &section else {
                    unreachable!()
                };
                let (first, last) = (*hashes.start(), *hashes.end());
                for hash in [first.wrapping_sub(1), first, last, last.wrapping_add(1)] {
                    let is_read = section.keys().contains(&hashed_key(ENTRY, hash, b"key"));
                    assert_eq!(is_read, task_of_hash(hash, tasks) == task);
                }
            }
        }
    }
}
