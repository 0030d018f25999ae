//! The checks of `build`.

use std::collections::HashSet;
use std::hash::Hash;

use super::error::BuildError;
use super::error::BuildErrorKind::{
    Cycle, InvalidGrouping, InvalidId, InvalidSetting, InvalidStream, NoInput, NoSpout,
};
use super::grouping::Grouping;
use super::layout::Layout;
use super::spec::{ComponentSpec, Role};
use super::window_check::check_span;
use super::{Graph, keys};
use crate::store::COORDINATOR;

const NEEDS_EVENT_TIME: &str = "which no spout before it has: see `TopologyBuilder::event_time`";

/// Gives the indices of the components, each after its sources.
pub(super) fn check_wiring(components: &[ComponentSpec]) -> Result<Vec<usize>, BuildError> {
    if let Some(id) = first_repeated(components.iter().map(|component| &*component.id)) {
        return Err(BuildError::at(InvalidId, id, "is declared twice"));
    }
    if components
        .iter()
        .all(|component| component.role != Role::Spout || *component.id == *COORDINATOR)
    {
        return Err(BuildError::new(NoSpout, "the topology has no spout"));
    }
    for component in components {
        check_own_settings(component)?;
        check_streams(component)?;
        check_inputs(component, components)?;
    }
    sources_first(components)
}

pub(super) fn check_tasks(graph: &Graph) -> Result<(), BuildError> {
    let (components, layout) = (graph.components(), Layout::embedded(graph)?);
    for (index, component) in components.iter().enumerate() {
        keys::check(component, layout.tasks(index).len(), components)?;
        if let Some(expiry) = component.expiry {
            let refuse = |problem| BuildError::at(InvalidSetting, &component.id, problem);
            check_span("an expiry", expiry.span.into()).map_err(refuse)?;
            if expiry.in_event_time && !component.has_source_time() {
                return Err(refuse(format!(
                    "expires its state in event time, {NEEDS_EVENT_TIME}"
                )));
            }
        }
    }
    Ok(())
}

fn check_own_settings(component: &ComponentSpec) -> Result<(), BuildError> {
    let (kind, problem) = if component.id.is_empty() {
        (InvalidId, "has an empty id")
    } else if component.id.starts_with("__") {
        (
            InvalidId,
            "has an id that starts with `__`, which is reserved",
        )
    } else if component.parallelism == 0 {
        (InvalidSetting, "has a parallelism of zero")
    } else if component.concurrency == 0 {
        (InvalidSetting, "has a concurrency of zero")
    } else if component.concurrency > 1 && !component.can_be_concurrent {
        (
            InvalidSetting,
            "has a concurrency above 1, but is not a `ConcurrentBolt`",
        )
    } else if component.role == Role::Bolt && component.inputs.is_empty() {
        (
            NoInput,
            "has no input: subscribe it with a grouping such as `.shuffle(&stream)`",
        )
    } else {
        return Ok(());
    };
    Err(BuildError::at(kind, &component.id, problem))
}

fn check_streams(component: &ComponentSpec) -> Result<(), BuildError> {
    let refuse = |problem: String| Err(BuildError::at(InvalidStream, &component.id, problem));
    if let Some(id) = first_repeated(component.streams.iter().map(|stream| &stream.id)) {
        return refuse(format!("has two streams called `{id}`"));
    }
    let dead_letters: Vec<_> = (component.streams.iter())
        .filter_map(|stream| stream.dead_letters())
        .collect();
    for (index, stream) in component.streams.iter().enumerate() {
        let id = &stream.id;
        if stream.lacks_fields {
            return refuse(format!(
                "emits `DynTuple`s on stream `{id}`, whose fields need `TopologyBuilder::declare_fields`"
            ));
        }
        if let Some(field) = first_repeated(stream.fields.iter()) {
            return refuse(format!("has two fields called `{field}` on stream `{id}`"));
        }
        let can_retry = component.role == Role::Spout
            || (component.windows.is_some() && index < component.declared_streams);
        if stream.retry.is_some() && (!can_retry || dead_letters.contains(&index)) {
            return refuse(format!(
                "cannot retry stream `{id}`: only a spout's own tuples and the results of windows are replayed"
            ));
        }
    }
    Ok(())
}

fn check_inputs(bolt: &ComponentSpec, components: &[ComponentSpec]) -> Result<(), BuildError> {
    let mut subscribed = HashSet::new();
    for input in &bolt.inputs {
        let source = &components[input.source];
        let stream = &source.streams[input.stream];
        let refuse = |problem: &str| {
            let problem = format!(
                "subscribes to stream `{}` of `{}` {problem}",
                stream.id, source.id
            );
            Err(BuildError::at(InvalidGrouping, &bolt.id, problem))
        };
        if !subscribed.insert((input.source, input.stream)) {
            return refuse("twice");
        }
        if input.is_mapped && bolt.foreign().is_some() {
            return refuse("through a map, which a bolt in another language cannot run");
        }
        if let Grouping::Fields(names) | Grouping::PartialKey(names) = &input.grouping
            && let Some(name) = names
                .iter()
                .find(|name| stream.fields.position(name).is_none())
        {
            return refuse(&format!(
                "by field `{name}`, but it has only {:?}",
                stream.fields
            ));
        }
        let has_direct_rival = (components.iter().flat_map(|other| &other.inputs)).any(|other| {
            (other.source, other.stream) == (input.source, input.stream)
                && other.grouping == Grouping::Direct
        });
        if has_direct_rival && input.grouping != Grouping::Direct {
            return refuse(
                "with a grouping other than direct, while another bolt takes it directly",
            );
        }
    }
    Ok(())
}

fn sources_first(components: &[ComponentSpec]) -> Result<Vec<usize>, BuildError> {
    // Removes each component whose sources have all been removed. Any that stays has a source that
    // stays, so following those leads into a cycle.
    let mut stays = vec![true; components.len()];
    let staying_source = |stays: &[bool], index: usize| {
        let mut sources = components[index].inputs.iter().map(|input| input.source);
        sources.find(|&source| stays[source])
    };
    let (mut peeled, mut order) = (true, Vec::new());
    while std::mem::take(&mut peeled) {
        for index in 0..components.len() {
            if stays[index] && staying_source(&stays, index).is_none() {
                stays[index] = false;
                order.push(index);
                peeled = true;
            }
        }
    }
    let start = stays.iter().position(|&stays| stays);
    let mut upstream = Vec::new();
    for index in std::iter::successors(start, |&index| staying_source(&stays, index)) {
        let closes_at = upstream.iter().position(|&seen| seen == index);
        upstream.push(index);
        if let Some(first) = closes_at {
            let ids: Vec<_> = upstream[first..]
                .iter()
                .rev()
                .map(|&i| &*components[i].id)
                .collect();
            let problem = format!("is in a cycle: {}", ids.join(" -> "));
            return Err(BuildError::at(Cycle, ids[0], problem));
        }
    }
    Ok(order)
}

fn first_repeated<T: Copy + Eq + Hash>(mut items: impl Iterator<Item = T>) -> Option<T> {
    let mut seen = HashSet::new();
    items.find(|item| !seen.insert(*item))
}
