//! What Rust tasks send each other inside one `byte[]`. The bridge never looks in.

use serde::{Deserialize, Serialize};
use storm_core::TaskId;
use storm_core::internal::{Control, Signal};

use super::{WireError, put_serialized, take_serialized};
use crate::process::Tuning;

/// Whom the records of a pack, and their descendants, may share a pack with.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(in crate::worker) enum PackSharing {
    /// Any records.
    #[default]
    Shared,
    /// Only records of the very same trees, so that the loss of a pack costs no other tree.
    Apart,
    /// The same, and every record descends from all that those trees stand for. So what becomes of
    /// the trees becomes of each record.
    Alone,
}

/// A time by the clock of one process.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::worker) struct SentAt {
    pub clock: u32,
    /// It wraps around.
    pub millis: u32,
}

/// How a pack begins. `input` is the index of the subscription among the receiver's inputs, and
/// `attempt` is 0 without checkpoints.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::worker) enum PackHeader {
    /// The records' origins follow, then their stamps if they have event time, and then the records.
    Records {
        input: usize,
        attempt: u64,
        sharing: PackSharing,
        count: usize,
        origin_bytes: usize,
        stamp_bytes: usize,
        /// Set only if the spouts' executors replay every record once its tree has timed out.
        sent_at: Option<SentAt>,
        has_replays: bool,
    },
    Signal {
        input: usize,
        attempt: u64,
        signal: Signal,
    },
    /// From the spout task `origin`. It is the only record of its tree.
    Probe {
        input: usize,
        attempt: u64,
        origin: TaskId,
    },
    /// It only takes a place in Storm's queues.
    Filler,
    /// An order of the coordinator of checkpoints, or a reply to it.
    Control(Control),
}

impl PackHeader {
    pub(in crate::worker) fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(16);
        put_serialized(&mut bytes, self);
        bytes
    }

    /// Takes it from the front of a pack.
    pub(in crate::worker) fn take(pack: &mut &[u8]) -> Result<Self, WireError> {
        match take_serialized(pack)? {
            // Records may take no bytes at all, so only this bounds what a header can ask for.
            Self::Records { count, .. } if !(1..=Tuning::MAX_PACK_RECORDS).contains(&count) => {
                Err(WireError::Invalid(format!("a pack of {count} records")))
            }
            Self::Records {
                origin_bytes,
                stamp_bytes,
                ..
            } if origin_bytes.saturating_add(stamp_bytes) > pack.len() => Err(WireError::Truncated),
            header => Ok(header),
        }
    }
}
