//! Ties the executor's counts of records to Storm's acks of tuples.

mod limit;
mod open;
mod sent;
#[cfg(test)]
mod tests;

use storm_core::Failure;
use storm_core::internal::{AckDeltas, Root};

pub(super) use self::limit::SendLimit;
pub(super) use self::open::OpenTuples;
pub(super) use self::sent::SentTuples;

/// Which records may share a pack. A pack fails as a whole, and is held as a whole.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum PackSharing {
    /// Other records that are in no tree.
    #[default]
    Untracked,
    /// Any tracked records.
    Shared,
    /// Only records of the very same tree, whose fate it shares anyway.
    Alone,
}

pub(super) enum Tracker {
    Bolt(OpenTuples),
    Spout(SentTuples),
}

impl Tracker {
    /// For a record of this tree, that is about to be sent.
    #[inline]
    pub(super) fn sharing(&mut self, root: Option<Root>, may_be_held: bool) -> PackSharing {
        let Some(root) = root else {
            return PackSharing::Untracked;
        };
        match self {
            Self::Bolt(inputs) => inputs.sharing(root),
            Self::Spout(_) if may_be_held => PackSharing::Alone,
            Self::Spout(pending) => pending.sharing(),
        }
    }

    /// The most records that a pack should have just now.
    pub(super) fn pack_limit(&self) -> usize {
        match self {
            Self::Bolt(_) => usize::MAX,
            Self::Spout(pending) => pending.pack_limit(),
        }
    }

    /// Whether the task may send more.
    pub(super) fn has_room(&self) -> bool {
        match self {
            Self::Bolt(_) => true,
            Self::Spout(pending) => pending.has_room(),
        }
    }

    /// Lets one Storm tuple go. `records` takes each of its records from the count of its tree.
    /// `write` gets its ids and whether it is alone, and appends its
    /// frame; the acks that this brings about follow it.
    pub(super) fn dispatch(
        &mut self,
        records: AckDeltas,
        sharing: PackSharing,
        out: &mut Vec<u8>,
        write: impl FnOnce(&[u64], bool, &mut Vec<u8>),
    ) {
        match self {
            _ if records.is_empty() => write(&[], false, out),
            Self::Bolt(inputs) => {
                write(
                    &inputs.anchors(&records),
                    sharing == PackSharing::Alone,
                    out,
                );
                inputs.apply(records, out);
            }
            Self::Spout(pending) => {
                let (id, alone) = pending.insert(records, sharing == PackSharing::Alone);
                write(&[id], alone, out);
            }
        }
    }

    /// Fails the tree of a record that cannot be sent.
    pub(super) fn refuse(&mut self, root: Option<Root>, failure: &Failure, out: &mut Vec<u8>) {
        let mut deltas = AckDeltas::default();
        deltas.fail(root, failure);
        match self {
            Self::Bolt(inputs) => inputs.apply(deltas, out),
            Self::Spout(pending) => (pending.tell_spout)(deltas),
        }
    }
}
