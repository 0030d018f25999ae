//! Why a tuple was not taken, or a request not answered.

use std::fmt;

use crate::ack::Failure;

const CLOSED: &str = "the topology takes no more tuples";
const FULL: &str = "the topology has no room for now";

/// The inlet is closed. Here is the tuple again.
#[derive(Clone, PartialEq, Eq, thiserror::Error)]
#[error("{CLOSED}")]
pub struct SendError<T>(pub T);

/// The inlet did not take what it was offered, which is given back.
#[derive(Clone, PartialEq, Eq, thiserror::Error)]
pub enum TrySendError<T> {
    /// There is no room at the moment.
    #[error("{FULL}")]
    Full(T),
    /// The topology is shutting down, or has ended.
    #[error("{CLOSED}")]
    Closed(T),
}

impl<T> TrySendError<T> {
    /// What was offered.
    pub fn into_inner(self) -> T {
        match self {
            Self::Full(tuple) | Self::Closed(tuple) => tuple,
        }
    }
}

// Tuples need not be `Debug`, and `?` needs these to be.
impl<T> fmt::Debug for SendError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("SendError(..)")
    }
}

impl<T> fmt::Debug for TrySendError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Full(_) => "Full(..)",
            Self::Closed(_) => "Closed(..)",
        })
    }
}

/// A request got no answer.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RequestError {
    /// The topology is shutting down or has ended, and did not take the request.
    #[error("{CLOSED}")]
    Closed,
    /// There was no room, and [`try_request`](super::Requester::try_request) does not wait.
    #[error("{FULL}")]
    Full,
    /// The request's tree failed, timed out or was stopped.
    #[error("the request {0}")]
    Failed(Failure),
    /// The tree was completed, but no tuple anchored in it reached the replies.
    #[error("the request was processed, but no answer was anchored to it")]
    NoAnswer,
}
