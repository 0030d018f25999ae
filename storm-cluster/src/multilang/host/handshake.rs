//! Our topology, as Storm would describe it to a child.

use std::path::Path;

use storm_core::internal::Grouping;
use storm_core::{Config, Fields, TaskContext};

use crate::multilang::message::{self, Handshake, HandshakeContext};

pub(super) fn of(cx: &TaskContext, pid_dir: &Path) -> Handshake {
    let mut conf = Config::new();
    conf.set("topology.name", cx.topology_name())
        .set("storm.id", cx.topology_name())
        .set(Config::DEBUG, false)
        .set(Config::MESSAGE_TIMEOUT, 30)
        .merge(cx.config());
    Handshake {
        conf,
        pid_dir: pid_dir.to_owned(),
        context: context(cx),
    }
}

fn context(cx: &TaskContext) -> HandshakeContext {
    let (components, own) = (cx.internals().graph.components(), cx.internals().component);
    let mut context = HandshakeContext {
        taskid: cx.task_id().into(),
        componentid: cx.component_id().to_owned(),
        ..HandshakeContext::default()
    };
    for stream in &components[own].streams {
        context.streams.push(stream.id.clone());
        (context.output_fields).insert(stream.id.clone(), names(&stream.fields));
    }
    for (index, component) in components.iter().enumerate() {
        for &task in cx.tasks_of(&component.id).unwrap_or_default() {
            (context.components).insert(task.into(), component.id.to_string());
        }
        for input in &component.inputs {
            let source = &components[input.source];
            let stream = &source.streams[input.stream];
            if input.source == own {
                let targets = context.targets.entry(stream.id.clone()).or_default();
                targets.insert(component.id.to_string(), grouping(&input.grouping));
            }
            if index == own {
                let groupings = context.sources.entry(source.id.to_string()).or_default();
                groupings.insert(stream.id.clone(), grouping(&input.grouping));
                let fields = context
                    .input_fields
                    .entry(source.id.to_string())
                    .or_default();
                fields.insert(stream.id.clone(), names(&stream.fields));
            }
        }
    }
    context
}

fn names(fields: &Fields) -> Vec<String> {
    fields.iter().map(str::to_owned).collect()
}

fn grouping(ours: &Grouping) -> message::HandshakeGrouping {
    let (kind, fields) = match ours {
        Grouping::Shuffle | Grouping::Forward => ("SHUFFLE", None),
        Grouping::LocalOrShuffle => ("LOCAL_OR_SHUFFLE", None),
        Grouping::None => ("NONE", None),
        Grouping::Fields(names) => ("FIELDS", Some(names.clone())),
        Grouping::Global => ("FIELDS", Some(Vec::new())),
        Grouping::All => ("ALL", None),
        Grouping::Direct => ("DIRECT", None),
        Grouping::PartialKey(_) | Grouping::Custom => ("CUSTOM_SERIALIZED", None),
    };
    let kind = kind.to_owned();
    message::HandshakeGrouping { kind, fields }
}
