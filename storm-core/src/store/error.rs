//! Why a store cannot be used.

use std::fmt::Display;

/// A [`Store`](super::Store) cannot be used. The message names the store and the cause.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct StoreError {
    kind: StoreErrorKind,
    message: String,
}

/// What is wrong with a store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum StoreErrorKind {
    /// It cannot be reached, read or written now.
    Unavailable,
    /// Its file is open elsewhere.
    Locked,
    /// It is not a store, or some of it has been changed or lost.
    Damaged,
    /// A later release wrote it.
    NewerFormat,
    /// It holds other types of keys or values, another kind of state, or another spout's batches.
    WrongType,
    /// Another task has taken over this one's keys.
    Fenced,
    /// No component of that name has ever used it.
    NoSuchComponent,
}

impl StoreError {
    /// An error of a [`Backend`](super::Backend). `message` continues a sentence that begins with the
    /// store, as in `is unavailable: connection refused`.
    pub fn new(kind: StoreErrorKind, message: impl Display) -> Self {
        let message = message.to_string();
        Self { kind, message }
    }

    /// Puts `subject` in front of a message that is the rest of its sentence.
    pub(crate) fn about(self, subject: impl Display) -> Self {
        Self::new(self.kind, format_args!("{subject} {self}"))
    }

    pub(crate) fn damaged(cause: impl Display) -> Self {
        Self::new(StoreErrorKind::Damaged, format_args!("is damaged: {cause}"))
    }

    pub(crate) fn fenced() -> Self {
        Self::new(
            StoreErrorKind::Fenced,
            "has been taken over by a newer task, so this one must stop",
        )
    }

    pub(crate) fn unavailable(cause: impl Display) -> Self {
        let message = format!("is unavailable: {cause}");
        Self::new(StoreErrorKind::Unavailable, message)
    }

    /// What is wrong.
    pub fn kind(&self) -> StoreErrorKind {
        self.kind
    }
}
