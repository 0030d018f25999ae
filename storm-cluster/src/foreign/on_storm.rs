//! What Storm is told about a component that its worker runs itself.

use serde_json::{Value as Json, json};
use storm_core::internal::{ComponentSpec, Role, Settings};
use storm_core::{Config, ConfigError, Topology};

use super::Foreign;
use crate::multilang::{JSON_CLASSES, KRYO_REGISTER};

/// Holds what `ForeignSpec.java` makes the component from.
const FOREIGN_SPEC_KEY: &str = "rust.foreign";

/// The bridge's class that wraps a component in the JVM. Storm's own way to name a class is not
/// used, since it takes only boxed arguments and an `IBolt`, and hides errors.
pub(crate) fn class_of(spec: &ComponentSpec) -> Option<&'static str> {
    Foreign::in_the_jvm(spec).map(|_| match spec.role {
        Role::Spout => "rs.storm.bridge.ForeignSpout",
        Role::Bolt => "rs.storm.bridge.ForeignBolt",
    })
}

/// Completes the component's own `conf`, or says what Storm cannot do for it.
pub(crate) fn configure(
    topology: &Topology,
    spec: &ComponentSpec,
    settings: &Settings,
    conf: &mut Config,
) -> Result<(), String> {
    let Some(foreign) = Foreign::in_the_jvm(spec) else {
        return Ok(());
    };
    if let Some(stream) = spec.streams.iter().find(|stream| stream.is_retried()) {
        let id = &stream.id;
        return Err(format!(
            "has a `Retry` on stream `{id}`, but Storm runs it, and it must replay for itself"
        ));
    }
    if let Some(tick) = settings.tick {
        if tick.subsec_nanos() != 0 {
            return Err(format!(
                "has a tick of {tick:?}, but Storm runs it, and ticks in whole seconds"
            ));
        }
        conf.set(Config::TICK, tick.as_secs());
    }
    if let Some(most) = settings.max_pending {
        conf.set(Config::MAX_SPOUT_PENDING, most);
    }
    let mut foreign_spec = match &*foreign {
        Foreign::Java(class) => {
            json!({"class": class.name, "args": class.args, "integers": class.integer_fields})
        }
        Foreign::Shell(shell) => {
            json!({"command": shell.command.words(), "env": shell.command.env})
        }
    };
    foreign_spec["keys"] = json!(super::routing::shared_keys(topology, spec));
    conf.set(FOREIGN_SPEC_KEY, foreign_spec);
    Ok(())
}

/// Registers the classes of Storm's JSON parser with Kryo. Otherwise a list, a map or a long float
/// from a multilang child kills its worker as soon as it is sent to another.
pub(crate) fn register_json_classes(
    topology: &Topology,
    conf: &mut Config,
) -> Result<(), ConfigError> {
    let mut foreign = topology.components().iter().filter_map(Foreign::in_the_jvm);
    if foreign.any(|it| matches!(*it, Foreign::Shell(_))) {
        let mut classes: Vec<Json> = conf.get(KRYO_REGISTER)?.unwrap_or_default();
        for class in JSON_CLASSES {
            if !classes
                .iter()
                .any(|it| it == class || it.get(class).is_some())
            {
                classes.push(class.into());
            }
        }
        conf.set(KRYO_REGISTER, classes);
    }
    Ok(())
}
