//! A topology as Storm sees it: every component is the Java bridge.

use std::collections::BTreeMap;

use storm_core::Topology;
use storm_core::internal::{ComponentSpec, Grouping, InputSpec, Role, StreamSpec};

use super::routing::{Deliveries, PACK_STREAM_SUFFIX};
use super::{Delivery, PlanError, WireFormat, conf};
use crate::foreign;
use crate::nimbus::definition::{Definition, StormComponent, StormGrouping, StormStream, StreamId};

pub(super) fn of(topology: &Topology, deliveries: &Deliveries) -> Result<Definition, PlanError> {
    let mut definition = Definition::default();
    for (spec, deliveries) in topology.components().iter().zip(deliveries) {
        if let Some(kind) = spec.embedded_only() {
            let problem = format!("is {kind}, which works only inside the process that made it");
            return Err(PlanError::at(spec, problem));
        }
        let (class, declared) = match spec.role {
            Role::Spout => ("rs.storm.bridge.RustSpout", &mut definition.spouts),
            Role::Bolt => ("rs.storm.bridge.RustBolt", &mut definition.bolts),
        };
        let inputs = spec.inputs.iter().zip(deliveries);
        let component = StormComponent {
            class: foreign::class_of(spec).unwrap_or(class),
            inputs: (inputs.map(|(input, &how)| subscription(topology, input, how))).collect(),
            streams: streams(spec)?,
            parallelism_hint: spec.parallelism.try_into().unwrap_or(u32::MAX),
            json_conf: Some(conf::of_component(topology, spec)?),
        };
        declared.insert(spec.id.to_string(), component);
    }
    Ok(definition)
}

/// Each stream under its own id with its real fields, and its companion for packs.
fn streams(spec: &ComponentSpec) -> Result<BTreeMap<String, StormStream>, PlanError> {
    let mut streams = BTreeMap::new();
    for stream in &spec.streams {
        check_stream(stream).map_err(|problem| PlanError::at(spec, problem))?;
        let plain = StormStream {
            fields: stream.fields.iter().map(str::to_owned).collect(),
            direct: false,
        };
        let packs = StormStream {
            fields: vec!["pack".to_owned()],
            direct: true,
        };
        streams.insert(stream.id.clone(), plain);
        if !foreign::runs_in_the_jvm(spec) {
            streams.insert(format!("{}{PACK_STREAM_SUFFIX}", stream.id), packs);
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
    if id.starts_with("__") || id.ends_with(PACK_STREAM_SUFFIX) {
        return Err(format!(
            "has a stream `{id}`, but on Storm no id may start with `__` or end with \
             `{PACK_STREAM_SUFFIX}`"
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
        Grouping::Shuffle => StormGrouping::Shuffle,
        Grouping::LocalOrShuffle => StormGrouping::LocalOrShuffle,
        Grouping::None => StormGrouping::None,
        Grouping::Fields(names) => StormGrouping::Fields(names.clone()),
        Grouping::Global => StormGrouping::Fields(Vec::new()),
        Grouping::All => StormGrouping::All,
        Grouping::Direct | Grouping::Custom | Grouping::PartialKey(_) => StormGrouping::Direct,
    }
}
