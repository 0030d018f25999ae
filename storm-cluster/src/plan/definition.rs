//! A topology as Storm sees it: every component is the Java bridge.
//!
//! A Rust spout is declared as a bolt, so that it can take the notices of the bolts after it.

use std::collections::BTreeMap;

use serde_json::json;
use storm_core::internal::{ComponentSpec, Grouping, InputSpec, Role, StreamSpec};
use storm_core::{Config, Topology};

use super::routing::{Deliveries, PACK_STREAM_SUFFIX};
use super::{Delivery, PlanError, WireFormat, conf, downstream_of};
use crate::foreign;
use crate::nimbus::definition::{
    ACKER, CONTROL_STREAM, Definition, IDLE_SPOUT, IDLE_STREAM, NOTICE_STREAM, OUTCOME_STREAM,
    RELAY, StormComponent, StormGrouping, StormStream, StreamId,
};

pub(super) fn of(topology: &Topology, deliveries: &Deliveries) -> Result<Definition, PlanError> {
    let mut definition = Definition::default();
    for (index, (spec, deliveries)) in topology.components().iter().zip(deliveries).enumerate() {
        if let Some(kind) = spec
            .embedded_only()
            .filter(|_| !spec.serves_remote_callers())
        {
            let problem = format!("is {kind}, which works only inside the process that made it");
            return Err(PlanError::at(spec, problem));
        }
        if [IDLE_SPOUT, RELAY].contains(&&*spec.id) {
            return Err(PlanError::at(spec, "has an id that is reserved on Storm"));
        }
        let class = match spec.role {
            Role::Spout => "rs.storm.bridge.RustSpout",
            Role::Bolt => "rs.storm.bridge.RustBolt",
        };
        let inputs = spec.inputs.iter().zip(deliveries);
        let mut component = StormComponent {
            class: foreign::class_of(spec).unwrap_or(class),
            inputs: (inputs.map(|(input, &how)| subscription(topology, input, how))).collect(),
            streams: streams(spec)?,
            parallelism_hint: spec.parallelism.try_into().unwrap_or(u32::MAX),
            json_conf: Some(conf::of_component(topology, spec)?),
        };
        if let Some(coordinator) = topology.graph().checkpoint_coordinator() {
            let (others, own) = topology.components().split_at(coordinator);
            let peers = if index == coordinator { others } else { own };
            component
                .inputs
                .extend(peers.iter().map(|peer| direct(&peer.id, CONTROL_STREAM)));
            component
                .streams
                .insert(CONTROL_STREAM.to_owned(), pack_stream());
        }
        let declared = match spec.role {
            Role::Spout if foreign::runs_in_the_jvm(spec) => &mut definition.spouts,
            Role::Spout => {
                component
                    .inputs
                    .extend(outcomes_from(downstream_of(topology, index)));
                (definition.spouts).insert(IDLE_SPOUT.to_owned(), idle_spout());
                &mut definition.bolts
            }
            Role::Bolt if spec.starts_trees() => {
                component.inputs.extend([direct(RELAY, OUTCOME_STREAM)]);
                (definition.spouts).insert(IDLE_SPOUT.to_owned(), idle_spout());
                let relay = definition
                    .bolts
                    .entry(RELAY.to_owned())
                    .or_insert_with(relay);
                relay
                    .inputs
                    .extend(outcomes_from(downstream_of(topology, index).chain([spec])));
                &mut definition.bolts
            }
            Role::Bolt => &mut definition.bolts,
        };
        declared.insert(spec.id.to_string(), component);
    }
    Ok(definition)
}

/// What the ackers would tell a spout, and the notices of the Rust bolts among `bolts`.
fn outcomes_from<'a>(
    bolts: impl Iterator<Item = &'a ComponentSpec>,
) -> impl Iterator<Item = (StreamId, StormGrouping)> {
    let reports = ["__ack_ack", "__ack_fail", "__ack_reset_timeout"].map(|id| direct(ACKER, id));
    let bolts = bolts.filter(|bolt| !foreign::runs_in_the_jvm(bolt));
    bolts
        .map(|bolt| direct(&bolt.id, NOTICE_STREAM))
        .chain(reports)
}

fn direct(component: &str, stream: &str) -> (StreamId, StormGrouping) {
    let (component, stream) = (component.to_owned(), stream.to_owned());
    (StreamId { component, stream }, StormGrouping::Direct)
}

fn idle_spout() -> StormComponent {
    helper(
        "rs.storm.bridge.IdleSpout",
        IDLE_STREAM,
        StormStream {
            fields: Vec::new(),
            direct: false,
        },
    )
}

fn relay() -> StormComponent {
    helper(
        "rs.storm.bridge.OutcomeRelay",
        OUTCOME_STREAM,
        StormStream {
            fields: vec!["frames".to_owned()],
            direct: true,
        },
    )
}

/// A component of our own, with one task and one stream.
fn helper(class: &'static str, id: &str, stream: StormStream) -> StormComponent {
    // The resource-aware scheduler would set aside as much as for a component that works.
    let conf = json!({
        Config::TASKS: 1,
        Config::HEAP_MB: 1,
        Config::OFF_HEAP_MB: 0,
        Config::CPU_PERCENT: 1,
    });
    StormComponent {
        class,
        inputs: BTreeMap::new(),
        streams: [(id.to_owned(), stream)].into(),
        parallelism_hint: 1,
        json_conf: Some(conf.to_string()),
    }
}

fn pack_stream() -> StormStream {
    StormStream {
        fields: vec!["pack".to_owned()],
        direct: true,
    }
}

/// Each stream under its own id with its real fields, and its companion for packs.
fn streams(spec: &ComponentSpec) -> Result<BTreeMap<String, StormStream>, PlanError> {
    let mut streams = BTreeMap::new();
    let packs = pack_stream();
    if spec.role == Role::Bolt && !foreign::runs_in_the_jvm(spec) {
        streams.insert(NOTICE_STREAM.to_owned(), packs.clone());
    }
    for stream in &spec.streams {
        check_stream(stream).map_err(|problem| PlanError::at(spec, problem))?;
        let plain = StormStream {
            fields: stream.fields.iter().map(str::to_owned).collect(),
            direct: false,
        };
        streams.insert(stream.id.clone(), plain);
        if !foreign::runs_in_the_jvm(spec) {
            streams.insert(format!("{}{PACK_STREAM_SUFFIX}", stream.id), packs.clone());
        }
    }
    Ok(streams)
}

fn check_stream(stream: &StreamSpec) -> Result<(), String> {
    let id = &stream.id;
    if stream.local {
        return Err(format!(
            "emits `{}` on stream `{id}`, which is `#[tuple(local)]` and cannot leave its process",
            stream.type_name
        ));
    }
    if id.starts_with("__")
        || id.ends_with(PACK_STREAM_SUFFIX)
        || [NOTICE_STREAM, "#control"].contains(&&**id)
    {
        return Err(format!(
            "has a stream `{id}`, but on Storm no id may start with `__`, end with \
             `{PACK_STREAM_SUFFIX}` or be `{NOTICE_STREAM}` or `#control`"
        ));
    }
    Ok(())
}

fn subscription(
    topology: &Topology,
    input: &InputSpec,
    delivery: Delivery,
) -> (StreamId, StormGrouping) {
    let (format, grouping) = match delivery {
        Delivery::Routed(format) => (format, StormGrouping::Direct),
        Delivery::ByStorm => (WireFormat::Plain, storm_grouping(&input.grouping)),
    };
    let source = &topology.components()[input.source];
    let stream = StreamId {
        component: source.id.to_string(),
        stream: format.storm_stream(&source.streams[input.stream].id),
    };
    (stream, grouping)
}

fn storm_grouping(grouping: &Grouping) -> StormGrouping {
    match grouping {
        Grouping::Shuffle | Grouping::Forward => StormGrouping::Shuffle,
        Grouping::LocalOrShuffle => StormGrouping::LocalOrShuffle,
        Grouping::None => StormGrouping::None,
        Grouping::Fields(names) => StormGrouping::Fields(names.clone()),
        Grouping::Global => StormGrouping::Fields(Vec::new()),
        Grouping::All => StormGrouping::All,
        Grouping::Direct | Grouping::Custom | Grouping::PartialKey(_) => StormGrouping::Direct,
    }
}
