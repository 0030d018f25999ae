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

use storm_core::Failure;
use storm_core::internal::{AckDeltas, Root};
use xxhash_rust::xxh3::xxh3_64_with_seed;

pub(super) use self::open::{OpenTuples, TupleRoots};
pub(super) use self::sent::SentTuples;
pub(super) use self::sent_packs::SentRecord;

pub(super) enum Tracker {
    Bolt(OpenTuples),
    Spout(SentTuples),
}

impl Tracker {
    /// Fails the tree of a record that cannot be sent.
    pub(super) fn refuse(&mut self, root: Option<Root>, failure: &Failure, out: &mut Vec<u8>) {
        let mut deltas = AckDeltas::default();
        deltas.fail(root, failure);
        match self {
            Self::Bolt(open) => open.apply(deltas, out),
            Self::Spout(sent) => (sent.tell_spout)(deltas),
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
