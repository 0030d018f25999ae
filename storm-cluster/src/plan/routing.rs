//! How each subscription is served. This is the one place that chooses between packs and plain
//! tuples; the definition and the workers both follow its result.

use serde::{Deserialize, Serialize};
use storm_core::internal::{ComponentSpec, Grouping, Role, Settings};
use storm_core::{Config, Topology};

use super::PlanError;
use crate::process::Tuning;

/// Ends the id of the companion stream that carries a stream's packs. `RustBolt.java` knows it too.
pub(super) const PACK_STREAM_SUFFIX: &str = "#packs";

/// The form in which records travel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum WireFormat {
    /// Many to a `byte[]`, on the companion stream.
    Packs {
        /// The receiver, or a bolt after it, may hold a record without end. A spout then sends
        /// each in a pack of its own.
        may_be_held: bool,
    },
    /// One Storm tuple each, with ordinary Java values.
    Plain,
}

impl WireFormat {
    /// The id of the Storm stream that carries `stream` in this form.
    pub(crate) fn storm_stream(self, stream: &str) -> String {
        match self {
            Self::Packs { .. } => format!("{stream}{PACK_STREAM_SUFFIX}"),
            Self::Plain => stream.to_owned(),
        }
    }
}

/// Who chooses the tasks of one subscription.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Delivery {
    /// The sender, which emits directly.
    Routed(WireFormat),
    /// Storm's own grouping, on plain tuples. No signals follow.
    ByStorm,
}

/// For each component, the delivery of each of its inputs.
pub(super) type Deliveries = Vec<Vec<Delivery>>;

pub(super) fn choose(topology: &Topology) -> Result<Deliveries, PlanError> {
    let components = topology.components();
    let deliveries = (0..components.len())
        .map(|bolt| for_bolt(topology, bolt))
        .collect::<Result<Deliveries, _>>()?;
    refuse_mixed_emits(components, &deliveries)?;
    refuse_lost_answers(topology, &deliveries)?;
    Ok(deliveries)
}

/// All keyed inputs of a bolt go one way, since Storm and we would send equal keys to different tasks.
fn for_bolt(topology: &Topology, index: usize) -> Result<Vec<Delivery>, PlanError> {
    let bolt = &topology.components()[index];
    let settings = Settings::of(topology.graph(), bolt)?;
    let all_plain = Tuning::read(&settings.config)?.plain_inputs;
    let plain = crate::foreign::plain_inputs(topology, bolt, settings.tasks)
        .map_err(|problem| PlanError::at(bolt, problem))?;
    let may_be_held = bolt.holds_without_end()
        || downstream_of(topology, index).any(ComponentSpec::holds_without_end);
    let deliveries = bolt
        .inputs
        .iter()
        .zip(plain)
        .map(|(input, plain)| match input.grouping {
            _ if !(plain || all_plain) => Delivery::Routed(WireFormat::Packs { may_be_held }),
            Grouping::Direct | Grouping::Custom | Grouping::PartialKey(_) => {
                Delivery::Routed(WireFormat::Plain)
            }
            _ => Delivery::ByStorm,
        });
    Ok(deliveries.collect())
}

/// An answer finds its request by the origins of its records, which only tracked packs have.
fn refuse_lost_answers(topology: &Topology, deliveries: &Deliveries) -> Result<(), PlanError> {
    let components = topology.components();
    for (index, spout) in components
        .iter()
        .enumerate()
        .filter(|(_, it)| it.role == Role::Spout && it.serves_remote_callers())
    {
        if topology.config().get::<u64>(Config::ACKERS)? == Some(0) {
            return Err(PlanError::at(spout, "serves DRPC, which needs ackers"));
        }
        let has_requests = |source: usize| {
            source == index
                || downstream_of(topology, index).any(|it| it.id == components[source].id)
        };
        for (index, bolt) in components.iter().enumerate() {
            let mut inputs = bolt.inputs.iter().zip(&deliveries[index]);
            let is_plain = inputs.any(|(input, how)| {
                has_requests(input.source)
                    && !matches!(how, Delivery::Routed(WireFormat::Packs { .. }))
            });
            if is_plain
                && downstream_of(topology, index)
                    .chain([bolt])
                    .any(ComponentSpec::serves_remote_callers)
            {
                let problem = format!(
                    "takes the requests of `{}` as plain tuples, so its answers could not find their callers: use a Rust bolt, or a `hosted` command",
                    spout.id
                );
                return Err(PlanError::at(bolt, problem));
            }
        }
    }
    Ok(())
}

/// Storm lets a stream's subscribers be all direct or none, and throws at the first emit otherwise.
fn refuse_mixed_emits(
    components: &[ComponentSpec],
    deliveries: &Deliveries,
) -> Result<(), PlanError> {
    let delivered = |wanted| {
        (components.iter().zip(deliveries)).flat_map(move |(bolt, deliveries)| {
            (bolt.inputs.iter().zip(deliveries))
                .filter(move |(_, delivery)| **delivery == wanted)
                .map(move |(input, _)| (bolt, (input.source, input.stream)))
        })
    };
    for (bolt, stream) in delivered(Delivery::Routed(WireFormat::Plain)) {
        if let Some((rival, _)) = delivered(Delivery::ByStorm).find(|(_, other)| *other == stream) {
            let problem = format!(
                "takes plain tuples from `{}` by a grouping that Storm lacks, which cannot share \
                 a stream with the grouping of `{}`",
                components[stream.0].id, rival.id
            );
            return Err(PlanError::at(bolt, problem));
        }
    }
    Ok(())
}

/// Every bolt that the tuples of a component can lead to.
pub(crate) fn downstream_of(
    topology: &Topology,
    component: usize,
) -> impl Iterator<Item = &ComponentSpec> {
    let components = topology.components();
    let mut reached = vec![false; components.len()];
    let mut sources = vec![component];
    while let Some(source) = sources.pop() {
        for (index, bolt) in components.iter().enumerate() {
            if !reached[index] && bolt.inputs.iter().any(|input| input.source == source) {
                reached[index] = true;
                sources.push(index);
            }
        }
    }
    (components.iter().zip(reached)).filter_map(|(bolt, reached)| reached.then_some(bolt))
}
