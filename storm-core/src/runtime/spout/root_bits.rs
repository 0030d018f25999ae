//! How a spout's root names its task, its slot and the slot's generation.
//!
//! Sums for a tree that has ended arrive late, and the generation tells them from those of the
//! slot's next tree. It wraps after 2^29 trees in that one slot.

use crate::ack::Root;
use crate::graph::Layout;

const SLOT_BITS: u32 = 22;
const ORIGIN_BITS: u32 = Layout::MAX_SPOUT_TASKS.ilog2();

/// The most trees that one task can have pending.
pub(super) const SLOTS: usize = 1 << SLOT_BITS;

pub(super) fn first(origin: u16, slot: usize) -> Root {
    Root::new(u64::from(origin) << SLOT_BITS | slot as u64)
}

#[inline]
pub(super) fn next_generation(root: Root) -> Root {
    Root::new(root.number() + (1 << (SLOT_BITS + ORIGIN_BITS)))
}

#[inline]
pub(super) fn slot_of(root: Root) -> usize {
    root.number() as usize & (SLOTS - 1)
}

/// The [`TaskSetup::origin`](crate::internal::TaskSetup::origin) of the spout task that made `root`.
#[inline]
pub(crate) fn origin_of(root: Root) -> usize {
    (root.number() >> SLOT_BITS) as usize & (Layout::MAX_SPOUT_TASKS - 1)
}
