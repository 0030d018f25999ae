//! Ties the executor's counts of records to Storm's trees of tuples.
//!
//! A tree tells its spout only that all of its tuples were handled, or that one was lost. What
//! became of each record goes back in *notices*, which name records by their *origins*.

mod notices;
mod open;
mod sent;
mod sent_packs;
mod suspects;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use storm_core::Failure;
use storm_core::internal::{AckDeltas, Root};
use xxhash_rust::xxh3::xxh3_64_with_seed;

pub(super) use self::open::{OpenTuples, TupleRoots};
pub(super) use self::sent::SentTuples;
pub(super) use self::sent_packs::SentRecord;

/// The id of the made-up input that a bolt starts a tree with. The bridge counts its own ids from 1.
const BRANCH: u64 = u64::MAX;

/// A bolt with windows may have both parts.
pub(super) struct Tracker {
    /// A bolt's inputs.
    pub open: Option<OpenTuples>,
    /// The trees that the task has started.
    pub sent: Option<SentTuples>,
}

/// The part that the roots of one stream belong to.
pub(super) enum Tracked<'a> {
    Open(&'a mut OpenTuples),
    Sent(&'a mut SentTuples),
}

/// The task that stands between the ackers and the bolts which start trees.
#[derive(Clone)]
pub(super) struct Relay {
    pub task: u32,
    /// The tasks of those bolts.
    pub owners: BTreeSet<u32>,
}

impl Tracker {
    #[inline]
    pub(super) fn of_stream(&mut self, starts_trees: bool) -> Tracked<'_> {
        match (&mut self.open, &mut self.sent) {
            (_, Some(sent)) if starts_trees => Tracked::Sent(sent),
            (Some(open), _) => Tracked::Open(open),
            (None, _) => unreachable!("every stream of a spout starts trees"),
        }
    }
}

impl Tracked<'_> {
    /// Fails the tree of a record that cannot be sent.
    pub(super) fn refuse(self, root: Option<Root>, failure: &Failure, out: &mut Vec<u8>) {
        let mut deltas = AckDeltas::default();
        deltas.fail(root, failure);
        match self {
            Self::Open(open) => open.apply(deltas, out),
            Self::Sent(sent) => (sent.tell_owner)(deltas),
        }
    }
}

/// Random numbers, since Storm's ackers need the ids of all trees of a topology to differ.
pub(super) struct TreeIds {
    seed: u64,
    count: u64,
}

impl TreeIds {
    /// Every process needs a seed of its own.
    pub(super) fn new(seed: u64) -> Self {
        Self { seed, count: 0 }
    }

    fn next(&mut self) -> u64 {
        self.count += 1;
        xxh3_64_with_seed(&self.count.to_le_bytes(), self.seed)
    }
}
