//! What became of one input.

use std::fmt;
use std::sync::Arc;

use super::harness::TaskHarness;
use crate::ack::{Failure, Root};

/// An input that a bolt under test was given. It always tells the input's present state, and
/// equals only its own clones.
#[derive(Clone)]
pub struct Fed {
    pub(super) harness: Arc<TaskHarness>,
    pub(super) root: Root,
}

impl Fed {
    /// Whether the bolt has acked it.
    pub fn is_acked(&self) -> bool {
        self.state() == Some(Ok(()))
    }

    /// Whether the bolt has neither acked nor failed it.
    pub fn is_pending(&self) -> bool {
        self.state().is_none()
    }

    /// Why it failed, if it has.
    pub fn failure(&self) -> Option<Failure> {
        self.state()?.err()
    }

    /// How often the bolt has reset its timeout.
    pub fn timeout_resets(&self) -> usize {
        self.harness.recorder.log().input(self.root).renewals
    }

    /// Waits until it is acked or failed. A paused clock moves on meanwhile.
    ///
    /// # Errors
    /// If it fails.
    ///
    /// # Panics
    /// If the bolt ends first, or after ten minutes on tokio's clock.
    pub async fn outcome(&self) -> Result<(), Failure> {
        let what = "an input to be acked or failed";
        (self.harness.driver.parked_with(what, || !self.is_pending())).await;
        self.state().expect("the bolt ended with the input pending")
    }

    fn state(&self) -> Option<Result<(), Failure>> {
        self.harness.recorder.log().input(self.root).outcome.clone()
    }
}

impl PartialEq for Fed {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.harness, &other.harness) && self.root == other.root
    }
}

impl Eq for Fed {}

/// Allows `assert_eq!(emit.anchors(), [&first, &second])`.
impl PartialEq<&Fed> for Fed {
    fn eq(&self, other: &&Fed) -> bool {
        self == *other
    }
}

impl fmt::Debug for Fed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "input {} ", self.root.number())?;
        match self.state() {
            None => f.write_str("(pending)"),
            Some(Ok(())) => f.write_str("(acked)"),
            Some(Err(failure)) => write!(f, "({failure})"),
        }
    }
}
