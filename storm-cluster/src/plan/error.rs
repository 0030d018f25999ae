//! Why a topology cannot go to Storm.

use std::fmt::Display;

use storm_core::internal::ComponentSpec;
use storm_core::{BuildError, ConfigError, ValueError};

use crate::process::TuningError;

#[derive(Debug, thiserror::Error)]
pub(crate) enum PlanError {
    #[error(
        "an earlier call of `serve_if_worker` would take this topology's workers; call it once, \
         and let the arguments choose among topologies"
    )]
    SecondEntry,
    #[error("the topology's arguments cannot be sent to the workers: {0}")]
    Args(ValueError),
    #[error("{0}")]
    Topology(storm_core::Error),
    #[error(transparent)]
    Build(#[from] BuildError),
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Tuning(#[from] TuningError),
    #[error("component `{component}` {problem}")]
    Component { component: String, problem: String },
}

impl PlanError {
    pub(super) fn at(component: &ComponentSpec, problem: impl Display) -> Self {
        Self::Component {
            component: component.id.to_string(),
            problem: problem.to_string(),
        }
    }
}
