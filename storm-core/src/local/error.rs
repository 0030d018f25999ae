//! Why an embedded topology did not start, or did not end well.

use super::ReportedError;
use crate::graph::BuildError;

/// An embedded topology could not be started or found, or it failed.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RunError {
    /// The configuration was changed after `build`, to something that cannot be used.
    #[error(transparent)]
    Invalid(#[from] BuildError),
    /// A running topology already has this name.
    #[doc(alias = "AlreadyAliveException")]
    #[error("a topology called `{0}` is already running")]
    NameInUse(String),
    /// The cluster has no topology of this name.
    #[doc(alias = "NotAliveException")]
    #[error("no topology called `{0}` is running")]
    NotAlive(String),
    /// A task could not start, met a [fatal](crate::Error::fatal) error or passed the restart
    /// limit. The other tasks were stopped.
    #[error(transparent)]
    Task(ReportedError),
    /// The tokio runtime that ran the topology was shut down.
    #[error("the topology's tokio runtime was shut down")]
    RuntimeGone,
}
