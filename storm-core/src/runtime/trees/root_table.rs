//! A task's roots, and a value for each that is in use.
//!
//! A root is the task's origin followed by a serial number. Serials are not used again, so a sum
//! for a tree that has ended finds nothing. They are handed out in blocks, so neighbouring tuples
//! have neighbouring values, and a tree that is held for long keeps only its own block alive.

use std::collections::hash_map::Entry;

use foldhash::HashMap;

use crate::ack::Root;
use crate::graph::Layout;

const SERIAL_BITS: u32 = 62 - Layout::MAX_SPOUT_TASKS.ilog2();
pub(super) const BLOCK: u64 = 64;
/// Enough for the trees of a few pumps.
const MOST_SPARE_BLOCKS: usize = 256;

/// Consecutive roots.
#[derive(Clone, Copy)]
pub(crate) struct Run {
    pub(crate) first: Root,
    pub(crate) length: u64,
}

impl Run {
    pub(super) fn of_one(first: Root) -> Self {
        Self { first, length: 1 }
    }
}

/// The [`TaskSetup::origin`](crate::internal::TaskSetup::origin) of the spout task that made `root`.
#[inline]
pub(crate) fn origin_of(root: Root) -> usize {
    (root.number() >> SERIAL_BITS) as usize
}

/// The first root of a task's block. The serials come round after four months at 100 million a
/// second. Block 0 and the last ones start no run of roots, so none crosses from one origin to the next.
pub(super) fn first_root(origin: u16, block: u64) -> Root {
    let blocks = (1 << SERIAL_BITS) / BLOCK - (1 << 20);
    Root::new((u64::from(origin) << SERIAL_BITS) + (block % blocks + 1) * BLOCK)
}

/// `Head` is what the values of one block have in common.
pub(super) struct RootTable<Head, V> {
    blocks: HashMap<u64, Block<Head, V>>,
    /// The empty buffers of blocks that have ended.
    spare: Vec<Vec<Option<V>>>,
}

struct Block<Head, V> {
    head: Head,
    values: Vec<Option<V>>,
    live: usize,
}

impl<Head, V> RootTable<Head, V> {
    pub(super) fn new() -> Self {
        Self {
            blocks: HashMap::default(),
            spare: Vec::new(),
        }
    }

    /// Adds up to [`BLOCK`] values, for the roots from the [`first_root`] of a new block.
    pub(super) fn insert(
        &mut self,
        first: Root,
        head: Head,
        new: impl ExactSizeIterator<Item = V>,
    ) {
        // A block of a few trees can be held for long, and should not keep a large buffer.
        let spare = (new.len() == BLOCK as usize).then(|| self.spare.pop());
        let mut values = spare.flatten().unwrap_or_default();
        values.reserve_exact(new.len());
        values.extend(new.map(Some));
        let live = values.len();
        if live > 0 {
            self.blocks
                .insert(first.number() / BLOCK, Block { head, values, live });
        }
    }

    /// Visits the values of `length` roots from `first`, a block at a time, each with its first
    /// root. `visit` says how many values it has taken out.
    #[inline]
    pub(super) fn update(
        &mut self,
        first: Root,
        length: u64,
        mut visit: impl FnMut(&mut Head, Root, &mut [Option<V>]) -> usize,
    ) {
        let (mut next, end) = (first.number(), first.number() + length);
        while next < end {
            let (index, offset) = (next / BLOCK, next % BLOCK);
            let count = (BLOCK - offset).min(end - next);
            if let Entry::Occupied(mut entry) = self.blocks.entry(index) {
                let block = entry.get_mut();
                let stop = block.values.len().min((offset + count) as usize);
                if let Some(values) = block.values.get_mut(offset as usize..stop) {
                    block.live -= visit(&mut block.head, Root::new(next), values);
                }
                if block.live == 0 {
                    let mut values = entry.remove().values;
                    if values.len() == BLOCK as usize && self.spare.len() < MOST_SPARE_BLOCKS {
                        values.clear();
                        self.spare.push(values);
                    }
                }
            }
            next += count;
        }
    }

    pub(super) fn contains(&self, root: Root) -> bool {
        let block = self.blocks.get(&(root.number() / BLOCK));
        block.is_some_and(|block| {
            matches!(
                block.values.get((root.number() % BLOCK) as usize),
                Some(Some(_))
            )
        })
    }

    pub(super) fn get_mut(&mut self, root: Root) -> Option<(&Head, &mut V)> {
        let block = self.blocks.get_mut(&(root.number() / BLOCK))?;
        let value = block.values.get_mut((root.number() % BLOCK) as usize)?;
        Some((&block.head, value.as_mut()?))
    }

    pub(super) fn remove(&mut self, root: Root) -> Option<(Head, V)>
    where
        Head: Copy,
    {
        let mut removed = None;
        self.update(root, 1, |head, _, values| {
            removed = values
                .first_mut()
                .and_then(|value| Some((*head, value.take()?)));
            removed.is_some().into()
        });
        removed
    }

    /// The roots whose values are `wanted`, oldest first.
    pub(super) fn find(&self, wanted: impl Fn(&V) -> bool) -> Vec<Root> {
        let mut roots = Vec::new();
        for (index, block) in &self.blocks {
            let values = (index * BLOCK..).zip(&block.values);
            let found = values.filter(|(_, value)| value.as_ref().is_some_and(&wanted));
            roots.extend(found.map(|(number, _)| Root::new(number)));
        }
        roots.sort_unstable();
        roots
    }
}
