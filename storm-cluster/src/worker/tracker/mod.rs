//! Ties the executor's counts of records to Storm's acks of tuples.

mod limit;
mod open;
mod sent;
#[cfg(test)]
mod tests;

use storm_core::Failure;
use storm_core::internal::Root;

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
    /// Only records of the very same trees, whose fate it shares anyway.
    Alone,
}

/// How many records of a pack are in each tree. A tree may be listed more than once.
pub(super) type RecordsByRoot = Vec<(Root, i64)>;

pub(super) enum Tracker {
    Bolt(OpenTuples),
    Spout(SentTuples),
}

impl Tracker {
    /// For a record of these trees, that is about to be sent.
    #[inline]
    pub(super) fn sharing(&mut self, roots: &[Root], may_be_held: bool) -> PackSharing {
        match self {
            _ if roots.is_empty() => PackSharing::Untracked,
            Self::Bolt(inputs) => inputs.sharing(roots),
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

    /// Lets one Storm tuple go. `write` gets its ids and whether it is alone, and appends its
    /// frame; the acks that this brings about follow it.
    pub(super) fn dispatch(
        &mut self,
        records_by_root: &mut RecordsByRoot,
        sharing: PackSharing,
        out: &mut Vec<u8>,
        write: impl FnOnce(&[u64], bool, &mut Vec<u8>),
    ) {
        match self {
            _ if records_by_root.is_empty() => write(&[], false, out),
            Self::Bolt(inputs) => {
                write(
                    inputs.anchors(records_by_root),
                    sharing == PackSharing::Alone,
                    out,
                );
                for (root, records) in records_by_root.drain(..) {
                    inputs.add(root, -records, out);
                }
            }
            Self::Spout(pending) => {
                // A record without neighbours stays so, and then its outcome is its own.
                let alone = sharing == PackSharing::Alone || records_by_root.len() == 1;
                let room = RecordsByRoot::with_capacity(records_by_root.len());
                let id = pending.insert(std::mem::replace(records_by_root, room), alone);
                write(&[id], alone, out);
            }
        }
    }

    /// Fails the trees of a record that cannot be sent.
    pub(super) fn refuse(&mut self, roots: &[Root], failure: &Failure, out: &mut Vec<u8>) {
        match self {
            Self::Bolt(inputs) => roots.iter().for_each(|&root| inputs.fail(root, out)),
            Self::Spout(pending) => pending.refuse(roots, failure),
        }
    }
}
