//! Mistakes that only the whole graph shows.

use std::fmt;

/// A topology is not valid.
#[doc(alias = "InvalidTopologyException")]
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct BuildError {
    kind: BuildErrorKind,
    component: Option<String>,
    message: String,
}

/// What is wrong with a topology.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum BuildErrorKind {
    /// A component's id is empty, starts with `__` or is used twice.
    InvalidId,
    /// There is no spout.
    NoSpout,
    /// A bolt subscribes to nothing.
    NoInput,
    /// A parallelism, concurrency or configuration value cannot be used.
    InvalidSetting,
    /// A stream lacks its fields or repeats one, or is not this builder's.
    InvalidStream,
    /// A subscription is repeated, names an unknown field, or does not go with the others.
    InvalidGrouping,
    /// Tuples could come back to a bolt, which bounded queues cannot allow.
    Cycle,
    /// A batch bolt has a source outside its batches, or would mix those of two spouts.
    InvalidBatch,
    /// The topology has checkpoints, and a component that cannot be rewound or stored.
    NotCheckpointable,
}

impl BuildError {
    pub(crate) fn new(kind: BuildErrorKind, message: impl fmt::Display) -> Self {
        Self {
            kind,
            component: None,
            message: message.to_string(),
        }
    }

    /// `problem` continues a sentence that begins with the component.
    pub(crate) fn at(kind: BuildErrorKind, component: &str, problem: impl fmt::Display) -> Self {
        Self {
            kind,
            component: Some(component.to_owned()),
            message: format!("component `{component}` {problem}"),
        }
    }

    /// What is wrong.
    pub fn kind(&self) -> BuildErrorKind {
        self.kind
    }

    /// The component at fault, if one is.
    pub fn component(&self) -> Option<&str> {
        self.component.as_deref()
    }
}
