//! What a bolt tells a spout task about its records.
//!
//! A notice is anchored to the pack that brought those records, so the spout has it before that
//! pack's trees end.

use serde::{Deserialize, Serialize};
use storm_core::Failure;

use super::WireError;
use super::origins::OriginSet;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::worker) enum Notice {
    /// These records have failed. Their pack is acked all the same.
    Failed(Failure, OriginSet),
    /// These records go on in a new tree, so that their pack's trees can end without them.
    Moved { tree: u64, origins: OriginSet },
    /// Plain tuples that descend from all of these records are in a new tree, whose failure is
    /// then that of each.
    Branched { tree: u64, origins: OriginSet },
    /// These records, if they are requests, have this encoded answer.
    Answered(Vec<u8>, OriginSet),
}

impl Notice {
    /// One Storm tuple holds any number of notices, one after the other.
    pub(in crate::worker) fn put(&self, out: &mut Vec<u8>) {
        super::put_serialized(out, self);
    }

    pub(in crate::worker) fn take_all(mut bytes: &[u8]) -> Result<Vec<Self>, WireError> {
        std::iter::from_fn(|| (!bytes.is_empty()).then(|| super::take_serialized(&mut bytes)))
            .collect()
    }
}
