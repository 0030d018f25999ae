//! What the components of a batch tell each other.
//!
//! The coordinator sends each task a tracked [`Order`] for each phase. The task holds it until it
//! has done its part, so the order's tree is the phase's outcome. The tuples themselves need no
//! tracking: [`Mark`]s around them say whose they are and how many there were. If anything is lost,
//! a count is wrong or an order times out.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::attempt::Attempt;
use crate::tuple::{Tuple, Value, ValueError};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum BatchPhase {
    Process,
    Commit,
}

#[derive(Clone, Tuple)]
pub(crate) struct Order {
    pub(crate) attempt: Attempt,
    pub(crate) phase: BatchPhase,
    /// The last batch that will never be replayed.
    pub(crate) committed: u64,
    /// For the emitters. `None` in a commit, and for a batch that must be empty.
    pub(crate) plan: Option<Vec<u8>>,
}

pub(crate) fn encode_plan(plan: &impl Serialize) -> Result<Vec<u8>, ValueError> {
    let mut bytes = Vec::new();
    Value::from_serde(plan)?.encode(&mut bytes)?;
    Ok(bytes)
}

pub(crate) fn decode_plan<P: DeserializeOwned>(mut bytes: &[u8]) -> Result<P, ValueError> {
    Value::decode(&mut bytes)?.into_serde()
}

/// Divides a sender's tuples among attempts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    /// Counts the sender's marks from a random start. After a gap, the tuples before this mark may
    /// not have been whose they seemed.
    pub(crate) serial: u64,
    pub(crate) attempt: Attempt,
    /// `None`: the tuples that follow are the attempt's. `Some`: it is done, and had this many.
    pub(crate) total: Option<u64>,
}
