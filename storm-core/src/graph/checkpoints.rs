//! What a topology with checkpoints cannot have.

use std::time::Duration;

use super::error::BuildError;
use super::error::BuildErrorKind::{InvalidSetting, NotCheckpointable};
use super::spec::{ComponentSpec, Role};
use super::{Graph, Settings};

impl Graph {
    /// Whether the topology is exactly once.
    pub fn has_checkpoints(&self) -> bool {
        self.checkpoint_interval.is_some()
    }

    /// Whether its state outlives the process.
    pub fn has_durable_store(&self) -> bool {
        let mut stores = self.components().iter().filter_map(|it| it.store.as_ref());
        stores.any(|store| store.scope() != crate::store::StoreScope::Memory)
    }

    /// The index of the coordinator of checkpoints, which is the last component.
    pub fn checkpoint_coordinator(&self) -> Option<usize> {
        self.has_checkpoints().then(|| self.components.len() - 1)
    }
}

impl ComponentSpec {
    /// Whether it has a table in the store under checkpoints.
    pub(crate) fn is_in_checkpoints(&self) -> bool {
        self.keeps_state || self.resumes || self.windows.is_some() || self.sink.is_some()
    }

    /// Whether it is a source of requests, whose callers hear of failures and are never replayed.
    pub(crate) fn takes_requests(&self) -> bool {
        (self.endpoint.as_ref()).is_some_and(|it| it.role == Role::Spout && it.has_replies)
    }
}

pub(super) fn check(graph: &Graph, interval: Duration) -> Result<(), BuildError> {
    if interval < Duration::from_millis(1) {
        let problem =
            format!("the interval of checkpoints is {interval:?}, less than a millisecond");
        return Err(BuildError::new(InvalidSetting, problem));
    }
    for (index, spec) in graph.components().iter().enumerate() {
        if Some(index) == graph.checkpoint_coordinator() {
            continue;
        }
        let problem = match spec.role {
            _ if !Settings::of(graph, spec)?.tracks => {
                Some("has no ackers, so nothing would say which record has failed".to_owned())
            }
            Role::Spout => problem_of_spout(graph, index),
            Role::Bolt => problem_of_bolt(graph, spec),
        };
        if let Some(problem) = problem.or_else(|| problem_of_retries(spec)) {
            let problem = format!("cannot run under checkpoints: it {problem}");
            return Err(BuildError::at(NotCheckpointable, &spec.id, problem));
        }
    }
    Ok(())
}

fn problem_of_spout(graph: &Graph, index: usize) -> Option<String> {
    let spout = &graph.components()[index];
    if spout.takes_requests() {
        let mut later = graph
            .downstream_of(index)
            .into_iter()
            .map(|bolt| &graph.components()[bolt]);
        let keeper = later.find(|bolt| bolt.windows.is_some() || bolt.sink.is_some())?;
        return Some(format!(
            "sends requests to `{}`, but requests may only read state",
            keeper.id
        ));
    }
    match spout.embedded_only() {
        _ if spout.resumes => None,
        Some(kind) => Some(format!("is {kind}, which cannot be rewound")),
        None if spout.is_coordinator() => {
            Some("is a batch spout, which has commits of its own".to_owned())
        }
        None if spout.foreign().is_some() => {
            Some("is a spout in another language, which cannot be rewound".to_owned())
        }
        None => Some(
            "cannot be rewound: make it a `Spout` that sets `RESUMES` and has `save_positions`"
                .to_owned(),
        ),
    }
}

fn problem_of_bolt(graph: &Graph, bolt: &ComponentSpec) -> Option<String> {
    if bolt.batch.is_some() {
        return Some("is part of a batch, which has commits of its own".to_owned());
    }
    if bolt.holds_inputs {
        return Some("is marked `holds_inputs`, and tickets cannot be stored: keep the inputs in state or in a window".to_owned());
    }
    if bolt.sink.as_ref().is_some_and(|sink| sink.is_local) {
        return Some(
            "would have to store `#[tuple(local)]` tuples until they are published".to_owned(),
        );
    }
    let mut streams =
        (bolt.inputs.iter()).map(|input| &graph.components()[input.source].streams[input.stream]);
    let local = streams.find(|stream| stream.local && bolt.keeps_tuples_in_windows())?;
    Some(format!(
        "would have to store `{}` in its windows, which is `#[tuple(local)]`",
        local.type_name
    ))
}

fn problem_of_retries(spec: &ComponentSpec) -> Option<String> {
    let has_limit = |stream: &&super::StreamSpec| {
        (stream.retry.as_ref()).is_some_and(|it| it.policy.patience() < u64::MAX)
    };
    let stream = spec
        .streams
        .iter()
        .filter(has_limit)
        .find(|stream| stream.local && !spec.takes_requests())?;
    Some(format!(
        "limits the retries of `{}`, but a `#[tuple(local)]` tuple cannot be recognized after a rollback",
        stream.type_name
    ))
}
