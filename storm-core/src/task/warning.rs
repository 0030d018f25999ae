//! Trouble that fails no task, but that someone should look into.

/// A sign that a running topology is in trouble. It is logged too, at most once a minute.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct Warning {
    /// What has happened.
    pub kind: WarningKind,
    /// The bolt at fault, or the spout if no bolt is known.
    pub component: String,
    /// What has happened, and what to do.
    pub message: String,
}

/// What a [`Warning`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum WarningKind {
    /// Trees are passing the message timeout.
    Timeouts,
    /// A tuple has failed several times, and is still being replayed.
    Replays,
    /// A bolt has work, and has finished none of it for a whole message timeout.
    NoProgress,
    /// A checkpoint has waited for a component for longer than the message timeout.
    Checkpoints,
    /// A spout has waited for a table to be loaded for longer than the message timeout.
    Tables,
    /// A stream has a `Retry`, which cannot act as the spout does not track its emits.
    Untracked,
    /// An aggregate has been given the update of a window's result, after the earlier one. A sum counts both.
    Updates,
}

/// How often one kind of trouble is told of for one component.
pub(crate) const WARNING_PERIOD: std::time::Duration = std::time::Duration::from_secs(60);
