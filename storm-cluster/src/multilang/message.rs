//! The messages of the protocol. A tuple's values stay unparsed here, so that a bad value fails
//! only its tuple and not the connection.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use serde_json::value::RawValue;
use storm_core::{Config, Text};

use super::frames::excerpt;

pub(super) const HEARTBEAT_STREAM: &str = "__heartbeat";
pub(super) const TICK_STREAM: &str = "__tick";

/// This is added to the task id of a direct emit. Storm casts the parsed id to `Long`, which fails
/// for a number that fits an `Integer`, and then keeps only the lower 32 bits.
pub(super) const DIRECT_TASK_OFFSET: u64 = 1 << 32;

pub(super) type ByName<T> = BTreeMap<String, T>;

#[derive(Debug, Deserialize, Serialize)]
pub(super) struct Handshake {
    pub conf: Config,
    #[serde(rename = "pidDir")]
    pub pid_dir: PathBuf,
    pub context: HandshakeContext,
}

#[derive(Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub(super) struct HandshakeContext {
    pub taskid: u32,
    pub componentid: String,
    #[serde(rename = "task->component")]
    pub components: BTreeMap<u32, String>,
    pub streams: Vec<String>,
    #[serde(rename = "stream->outputfields")]
    pub output_fields: ByName<Vec<String>>,
    #[serde(rename = "stream->target->grouping")]
    pub targets: ByName<ByName<HandshakeGrouping>>,
    #[serde(rename = "source->stream->grouping")]
    pub sources: ByName<ByName<HandshakeGrouping>>,
    #[serde(rename = "source->stream->fields")]
    pub input_fields: ByName<ByName<Vec<String>>>,
}

#[derive(Debug, Deserialize, Serialize)]
pub(super) struct HandshakeGrouping {
    #[serde(rename = "type")]
    pub kind: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fields: Option<Vec<String>>,
}

/// Anything that a child says after its pid.
#[derive(Debug, Deserialize)]
pub(super) struct FromChild {
    pub command: Text,
    pub id: Option<Json>,
    pub stream: Option<Text>,
    pub anchors: Option<Json>,
    pub task: Option<u64>,
    pub need_task_ids: Option<bool>,
    pub tuple: Option<Box<RawValue>>,
    pub msg: Option<Json>,
    pub level: Option<i64>,
}

/// Parses one message. An error quotes its start, so that the user can see what was written.
pub(super) fn parse<'a, T: Deserialize<'a>>(frame: &'a [u8]) -> Result<T, String> {
    serde_json::from_slice(frame).map_err(|error| format!("{} ({error})", excerpt(frame)))
}
