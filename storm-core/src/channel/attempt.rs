//! The name of one try at one batch.

use std::fmt;

use serde::{Deserialize, Serialize};

/// One try at one batch. Tuples of different attempts never meet in a bolt.
#[doc(alias = "TransactionAttempt")]
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Attempt {
    pub(crate) era: u64,
    pub(crate) txid: u64,
    pub(crate) id: u64,
}

impl Attempt {
    /// Names the series of transaction ids that this batch belongs to. A coordinator that finds no
    /// stored position starts a new era and counts from 1 again, so ids of two eras say nothing
    /// about each other. Compare eras only for equality.
    pub fn era(self) -> u64 {
        self.era
    }

    /// The batch's transaction id. These count from 1, and a replay keeps its own.
    #[doc(alias = "getTransactionId")]
    pub fn txid(self) -> u64 {
        self.txid
    }

    /// Tells the tries at one batch apart: a later one has a greater id, after a restart too.
    #[doc(alias = "getAttemptId")]
    pub fn id(self) -> u64 {
        self.id
    }
}

impl fmt::Display for Attempt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "batch {} (attempt {})", self.txid, self.id)
    }
}

impl fmt::Debug for Attempt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
