//! Why a tree failed.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// What went wrong with a tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum FailureKind {
    /// A component failed a ticket or returned an error, or a tuple could not be sent.
    Failed,
    /// A bolt dropped a ticket without acking it.
    Dropped,
    /// A component panicked while it held a tuple of the tree.
    Panicked,
    /// The tree was not complete within the message timeout.
    TimedOut,
    /// On Storm, the pack that held the tuple or a descendant was lost, or timed out.
    PackFailed,
    /// The topology was stopped first.
    Stopped,
    /// Storm reported a failure, and it gives no reasons.
    Unknown,
}

impl FailureKind {
    pub(crate) const ALL: [Self; 7] = [
        Self::Failed,
        Self::Dropped,
        Self::Panicked,
        Self::TimedOut,
        Self::PackFailed,
        Self::Stopped,
        Self::Unknown,
    ];

    /// A name in snake case, for labels of metrics.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Failed => "failed",
            Self::Dropped => "dropped",
            Self::Panicked => "panicked",
            Self::TimedOut => "timed_out",
            Self::PackFailed => "pack_failed",
            Self::Stopped => "stopped",
            Self::Unknown => "unknown",
        }
    }
}

/// Why a tree failed, and where, as far as that is known.
///
/// It reads as `failed by parse: invalid digit` or `timed out at store`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failure(Arc<Reason>);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Reason {
    kind: FailureKind,
    component: Option<Arc<str>>,
    message: Option<String>,
    dead_lettered: bool,
    /// Only the task that made the failure reads this, so it is no part of the serialized form.
    #[serde(skip)]
    is_final: bool,
}

impl Failure {
    /// A failure of which only the kind is known.
    pub fn new(kind: FailureKind) -> Self {
        Self(Arc::new(Reason {
            kind,
            component: None,
            message: None,
            dead_lettered: false,
            is_final: false,
        }))
    }

    /// Names the component where it happened.
    #[must_use]
    pub fn with_component(mut self, component: impl Into<Arc<str>>) -> Self {
        Arc::make_mut(&mut self.0).component = Some(component.into());
        self
    }

    /// Gives the text of the error or panic.
    #[must_use]
    pub fn with_message(mut self, message: impl fmt::Display) -> Self {
        Arc::make_mut(&mut self.0).message = Some(message.to_string());
        self
    }

    /// Marks a failure that every replay would meet again, so that none is made.
    #[doc(hidden)]
    #[must_use]
    pub fn into_final(mut self) -> Self {
        Arc::make_mut(&mut self.0).is_final = true;
        self
    }

    pub(crate) fn is_final(&self) -> bool {
        self.0.is_final
    }

    pub(crate) fn into_dead_lettered(mut self) -> Self {
        Arc::make_mut(&mut self.0).dead_lettered = true;
        self
    }

    /// What went wrong.
    pub fn kind(&self) -> FailureKind {
        self.0.kind
    }

    /// The component that failed the tuple, or that held it when time ran out.
    pub fn component(&self) -> Option<&str> {
        self.0.component.as_deref()
    }

    /// The text of the error or panic.
    pub fn message(&self) -> Option<&str> {
        self.0.message.as_deref()
    }

    /// Whether the tuple used up its retries and its dead letter has been fully processed.
    pub fn is_dead_lettered(&self) -> bool {
        self.0.dead_lettered
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (what, preposition) = match self.kind() {
            FailureKind::Failed => ("failed", "by"),
            FailureKind::Dropped => ("dropped", "by"),
            FailureKind::Panicked => ("panicked", "in"),
            FailureKind::TimedOut => ("timed out", "at"),
            FailureKind::PackFailed => ("failed with its pack", "at"),
            FailureKind::Stopped => ("stopped with the topology", "at"),
            FailureKind::Unknown => ("failed for an unknown reason", "at"),
        };
        f.write_str(what)?;
        if let Some(component) = self.component() {
            write!(f, " {preposition} {component}")?;
        }
        self.message().map_or(Ok(()), |text| write!(f, ": {text}"))
    }
}

impl std::error::Error for Failure {}
