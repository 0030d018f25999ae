//! Wiring a batch spout's coordinator to every component of its batches.

use super::BuildErrorKind::InvalidBatch;
use super::{BuildError, ComponentSpec, Grouping, InputSpec, Role};
use crate::config::Config;

/// The key of the coordinator's configuration that says how many batches may be open.
pub(crate) const MAX_BATCHES: &str = "rust.max.batches";

/// A component's part in the batches of one batch spout.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct BatchSpec {
    /// The index of the coordinator, to which its last input subscribes. A batch bolt learns it
    /// in `build`.
    pub coordinator: Option<usize>,
    /// Whether it finishes its share only in the commit: a committer, or a batch bolt after one.
    pub commits: bool,
    /// Whether a replay may hold other tuples.
    pub is_opaque: bool,
}

impl ComponentSpec {
    /// Marks the component as a batch bolt. `build` finds its coordinator.
    pub(crate) fn join_batches(&mut self, commits: bool, is_opaque: bool) {
        self.batch = Some(BatchSpec {
            coordinator: None,
            commits,
            is_opaque,
        });
    }

    /// Its subscriptions, without that to a coordinator.
    pub(crate) fn data_inputs(&self) -> &[InputSpec] {
        let is_wired = self.batch.is_some_and(|batch| batch.coordinator.is_some());
        &self.inputs[..self.inputs.len().saturating_sub(is_wired.into())]
    }
}

pub(super) fn wire(components: &mut [ComponentSpec]) -> Result<(), BuildError> {
    let parts: Vec<_> = (0..components.len())
        .map(|index| part_of(index, components))
        .collect::<Result<_, _>>()?;
    for (index, part) in parts.into_iter().enumerate() {
        // A bolt without a coordinator has no input or is in a cycle, which is reported later.
        let Some(coordinator) = part.and_then(|part| part.coordinator) else {
            continue;
        };
        // The test kit has spouts stand in for batch spouts.
        if components[index].role == Role::Spout {
            continue;
        }
        if components[index].inputs.is_empty() {
            configure_coordinator(coordinator, index, components);
        }
        let member = &mut components[index];
        member.batch = part;
        (member.holds_inputs, member.has_tickets) = (true, true);
        member.inputs.push(InputSpec {
            source: coordinator,
            stream: 0,
            grouping: Grouping::All,
            is_mapped: false,
            custom: None,
            key: None,
            conversion: None,
        });
    }
    Ok(())
}

/// A component's own part, with what it inherits from all those upstream.
fn part_of(index: usize, components: &[ComponentSpec]) -> Result<Option<BatchSpec>, BuildError> {
    let bolt = &components[index];
    let Some(mut part) = bolt.batch else {
        return Ok(None);
    };
    let refuse = |problem: String| Err(BuildError::at(InvalidBatch, &bolt.id, problem));
    let mut sources = bolt.inputs.iter().map(|input| &components[input.source]);
    if let Some(outsider) = sources.find(|source| source.batch.is_none()) {
        return refuse(format!(
            "is a batch bolt, but its source `{}` is neither a batch spout nor a batch bolt",
            outsider.id
        ));
    }
    let (mut upstream, mut next) = (vec![index], 0);
    while let Some(component) = upstream.get(next).map(|&index| &components[index]) {
        next += 1;
        let Some(inherited) = component.batch else {
            continue;
        };
        if let (Some(one), Some(other)) = (part.coordinator, inherited.coordinator)
            && one != other
        {
            return refuse(format!(
                "would mix the batches of `{}` and `{}`",
                components[one].id, components[other].id
            ));
        }
        part.coordinator = part.coordinator.or(inherited.coordinator);
        part.commits |= inherited.commits;
        part.is_opaque |= inherited.is_opaque;
        for input in &component.inputs {
            if !upstream.contains(&input.source) {
                upstream.push(input.source);
            }
        }
    }
    Ok(Some(part))
}

/// Derives the coordinator's settings from the emitters', since the user sees one batch spout.
fn configure_coordinator(coordinator: usize, emitters: usize, components: &mut [ComponentSpec]) {
    let max_batches = components[emitters]
        .config
        .remove(Config::MAX_SPOUT_PENDING);
    let mut config = components[emitters].config.clone();
    if let Some(batches) = max_batches {
        config.set(MAX_BATCHES, batches);
    }
    // Orders of attempts that were given up stay pending, and must not hold back their replays.
    config.set(Config::MAX_SPOUT_PENDING, i32::MAX);
    config.set(Config::TASKS, 1);
    components[coordinator].config = config;
    components[coordinator].blocking = components[emitters].blocking;
}
