//! Writes emits, and refuses those that Storm's worker would die of.

use serde_json::Value as Json;
use storm_core::internal::{BatchReader, Target};
use storm_core::{Config, Fields, Result, Value};

use super::binding::ComponentBinding;
use crate::multilang::message::DIRECT_TASK_OFFSET;
use crate::multilang::{JSON_CLASSES, KRYO_REGISTER, OLD_JSON_CLASSES, frames, values};

/// Storm reads a longer literal as a `BigDecimal`.
const LONGEST_DOUBLE: usize = 18;

pub(super) struct EmitEncoder {
    streams: Vec<EmitStream>,
    /// Those of [`JSON_CLASSES`] that could not be sent to another worker.
    unregistered: Vec<&'static str>,
}

struct EmitStream {
    id: String,
    fields: Fields,
    is_declared: bool,
    /// The first bytes of each emit on this stream. They decline task ids, which cost a round trip.
    opening: Vec<u8>,
}

impl EmitEncoder {
    pub(super) fn new(binding: &ComponentBinding) -> Result<Self> {
        let streams = binding.spec().streams.iter().map(|stream| {
            let (id, fields) = (stream.id.clone(), stream.fields.clone());
            let declared = binding.context.output_fields.get(&id);
            if let Some(declared) = declared.filter(|it| it.len() != fields.len()) {
                return Err(format!(
                    "stream `{id}` has {fields:?}, but on Storm {declared:?}"
                ));
            }
            let mut opening = br#"{"command":"emit","need_task_ids":false,"#.to_vec();
            if id != "default" {
                opening.extend(format!(r#""stream":{},"#, Json::from(&*id)).as_bytes());
            }
            Ok(EmitStream {
                is_declared: declared.is_some(),
                id,
                fields,
                opening,
            })
        });
        Ok(Self {
            streams: streams.collect::<Result<_, _>>()?,
            unregistered: unregistered(binding.topology.config())?,
        })
    }

    /// Appends one emit, or nothing. `put_tracking` adds the members that tie it to its trees.
    pub(super) fn put(
        &self,
        out: &mut Vec<u8>,
        (stream, target): (usize, Target),
        (batch, index): (&dyn BatchReader, usize),
        put_tracking: impl FnOnce(&mut Vec<u8>),
    ) -> Result<(), String> {
        let (stream, start) = (&self.streams[stream], out.len());
        out.extend_from_slice(&stream.opening);
        if let Target::Task { task, .. } = target {
            let task = u64::from(u32::from(task)) + DIRECT_TASK_OFFSET;
            out.extend(format!(r#""task":{task},"#).as_bytes());
        }
        put_tracking(out);
        out.extend_from_slice(br#""tuple":"#);
        let written = (batch.values(index).map_err(|error| error.to_string())).and_then(|tuple| {
            self.check(stream, &tuple)?;
            values::put(out, &tuple, &stream.fields)
        });
        out.push(b'}');
        out.extend_from_slice(frames::END);
        written.map_err(|cause| {
            out.truncate(start);
            format!("cannot emit on stream `{}`: {cause}", stream.id)
        })
    }

    fn check(&self, stream: &EmitStream, tuple: &[Value]) -> Result<(), String> {
        if !stream.is_declared {
            return Err("the topology on Storm does not declare it".to_owned());
        }
        for class in &self.unregistered {
            let needs_it = |value: &Value| class_on_storm(value) == Some(class);
            let mut fields = tuple.iter().zip(stream.fields.iter());
            if let Some((_, name)) = fields.find(|(value, _)| values::any(value, &needs_it)) {
                return Err(format!(
                    "field `{name}` could not leave its worker: add `{class}` to `{KRYO_REGISTER}`"
                ));
            }
        }
        Ok(())
    }
}

fn class_on_storm(value: &Value) -> Option<&'static str> {
    let [list, map, decimal] = JSON_CLASSES;
    match value {
        Value::List(_) | Value::Bytes(_) => Some(list),
        Value::Map(_) => Some(map),
        Value::Float(float) if Json::from(*float).to_string().len() > LONGEST_DOUBLE => {
            Some(decimal)
        }
        _ => None,
    }
}

fn unregistered(conf: &Config) -> Result<Vec<&'static str>> {
    let is_set = |key| conf.get(key).map(|flag| flag == Some(true));
    let serializes = conf.get::<u64>(Config::WORKERS)? > Some(1)
        || is_set("topology.testing.always.try.serialize")?;
    if !serializes || is_set("topology.fall.back.on.java.serialization")? {
        return Ok(Vec::new());
    }
    // The setting is searched as text, since it has two forms: a list of names and maps as
    // submitted, and one map once Nimbus has stored it.
    let registered = conf
        .get::<Json>(KRYO_REGISTER)?
        .unwrap_or_default()
        .to_string();
    let lacking = JSON_CLASSES
        .into_iter()
        .zip(OLD_JSON_CLASSES)
        .filter(|(new, old)| !registered.contains(new) && !registered.contains(old));
    Ok(lacking.map(|(class, _)| class).collect())
}
