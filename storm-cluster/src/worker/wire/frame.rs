//! Frames: a big-endian length, a kind and a body. The other half is `Frame.java`.

use bytes::{Buf, BufMut};
use storm_core::Config;

use super::{WireError, put_bytes, take_bytes, take_count, take_text, values};

pub(in crate::worker) const MAX_BYTES: usize = 64 << 20;

// In both directions.
const PACK: u8 = 1;
const TUPLE: u8 = 2;
const ACK: u8 = 3;
const FAIL: u8 = 4;
// From the bridge.
const START: u8 = 5;
const TIMED_OUT: u8 = 6;
const ACTIVATE: u8 = 7;
const DEACTIVATE: u8 = 8;
// To the bridge.
const RESET: u8 = 9;
const ERROR: u8 = 10;
const COUNT: u8 = 11;
const HEARTBEAT: u8 = 12;

/// The line before the first frame. Whatever precedes it goes to the worker's log.
pub(in crate::worker) fn greeting() -> String {
    format!("\n{} storm-rust-bridge/1\n", std::process::id())
}

/// A Storm tuple that a bolt received.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::worker) struct Received {
    /// `None` if it is in no tree, and needs no answer.
    pub id: Option<u64>,
    pub sender: u32,
}

/// Who a task is, and who the others are.
#[derive(Debug, PartialEq)]
pub(in crate::worker) struct StartFrame {
    pub task: u32,
    pub topology_id: String,
    pub tasks: Vec<TaskPlacement>,
    /// The cluster's keys, overlaid with the topology's and the component's.
    pub conf: Config,
}

#[derive(Debug, PartialEq)]
pub(in crate::worker) struct TaskPlacement {
    pub task: u32,
    pub component: String,
    pub in_this_worker: bool,
}

/// How the tree of one of a spout's Storm tuples ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::worker) enum TupleOutcome {
    Acked,
    Failed,
    TimedOut,
}

/// A frame from the bridge. Bodies are left undecoded, so that a bad one fails only its tuple.
#[derive(Debug, PartialEq)]
pub(in crate::worker) enum Inbound<'a> {
    Start(StartFrame),
    Pack(Received, &'a [u8]),
    Tuple {
        tuple: Received,
        stream: &'a str,
        values: &'a [u8],
    },
    Outcome(u64, TupleOutcome),
    Active(bool),
}

/// The size of the first frame of `input`, once its length is there.
pub(in crate::worker) fn size(input: &[u8]) -> Result<Option<usize>, WireError> {
    let Some(length) = input.first_chunk() else {
        return Ok(None);
    };
    match u32::from_be_bytes(*length) as usize {
        body if body > MAX_BYTES => Err(WireError::Oversized(body)),
        body => Ok(Some(length.len() + body)),
    }
}

impl<'a> Inbound<'a> {
    pub(in crate::worker) fn parse(mut frame: &'a [u8]) -> Result<Self, WireError> {
        let body = &mut take_bytes(&mut frame)?;
        Ok(match body.try_get_u8()? {
            PACK => Self::Pack(take_received(body)?, take_bytes(body)?),
            TUPLE => Self::Tuple {
                tuple: take_received(body)?,
                stream: take_text(body)?,
                values: body,
            },
            ACK => Self::Outcome(body.try_get_u64()?, TupleOutcome::Acked),
            FAIL => Self::Outcome(body.try_get_u64()?, TupleOutcome::Failed),
            TIMED_OUT => Self::Outcome(body.try_get_u64()?, TupleOutcome::TimedOut),
            ACTIVATE => Self::Active(true),
            DEACTIVATE => Self::Active(false),
            START => Self::Start(StartFrame {
                task: body.try_get_u32()?,
                topology_id: take_text(body)?.to_owned(),
                tasks: (0..take_count(body)?)
                    .map(|_| take_placed(body))
                    .collect::<Result<_, _>>()?,
                conf: (values::take_one(body)?.into_serde())
                    .map_err(|error| WireError::Invalid(format!("its configuration: {error}")))?,
            }),
            kind => return Err(WireError::Unknown("frame kind", kind)),
        })
    }
}

fn take_received(body: &mut &[u8]) -> Result<Received, WireError> {
    Ok(Received {
        id: Some(body.try_get_u64()?).filter(|&id| id != 0),
        sender: body.try_get_u32()?,
    })
}

fn take_placed(body: &mut &[u8]) -> Result<TaskPlacement, WireError> {
    Ok(TaskPlacement {
        task: body.try_get_u32()?,
        component: take_text(body)?.to_owned(),
        in_this_worker: body.try_get_u8()? != 0,
    })
}

/// Where an emit goes.
#[derive(Clone, Copy, Debug)]
pub(in crate::worker) struct EmitAddress<'a> {
    /// `None` leaves the choice to Storm's groupings.
    pub task: Option<u32>,
    pub stream: &'a str,
    /// A bolt's anchors, or a spout's message id if it has one.
    pub ids: &'a [u64],
}

/// A frame to the bridge.
#[derive(Clone, Copy, Debug)]
pub(in crate::worker) enum Outbound<'a> {
    /// A pack's header and its records.
    Pack(EmitAddress<'a>, [&'a [u8]; 2]),
    /// Values as [`values::put_all`] writes them.
    Tuple(EmitAddress<'a>, &'a [u8]),
    Ack(u64),
    Fail(u64),
    Reset(u64),
    Error(&'a str),
    /// Adds to a counter among Storm's metrics.
    Count(&'a str, u64),
    Heartbeat,
}

impl Outbound<'_> {
    pub(in crate::worker) fn put(self, out: &mut Vec<u8>) {
        let start = out.len();
        out.put_u32(0);
        match self {
            Self::Pack(address, [header, records]) => {
                put_address(out, PACK, address);
                out.put_u32((header.len() + records.len()) as u32);
                out.put_slice(header);
                out.put_slice(records);
            }
            Self::Tuple(address, values) => {
                put_address(out, TUPLE, address);
                out.put_slice(values);
            }
            Self::Ack(id) => put_answer(out, ACK, id),
            Self::Fail(id) => put_answer(out, FAIL, id),
            Self::Reset(id) => put_answer(out, RESET, id),
            Self::Error(message) => {
                out.put_u8(ERROR);
                put_bytes(out, message.as_bytes());
            }
            Self::Count(name, added) => {
                out.put_u8(COUNT);
                put_bytes(out, name.as_bytes());
                out.put_u64(added);
            }
            Self::Heartbeat => out.put_u8(HEARTBEAT),
        }
        let length = (out.len() - start - size_of::<u32>()) as u32;
        (&mut out[start..]).put_u32(length);
    }
}

fn put_answer(out: &mut Vec<u8>, kind: u8, id: u64) {
    out.put_u8(kind);
    out.put_u64(id);
}

fn put_address(out: &mut Vec<u8>, kind: u8, address: EmitAddress<'_>) {
    out.put_u8(kind);
    out.put_u32(address.task.unwrap_or(0));
    put_bytes(out, address.stream.as_bytes());
    out.put_u32(address.ids.len() as u32);
    for &id in address.ids {
        out.put_u64(id);
    }
}
