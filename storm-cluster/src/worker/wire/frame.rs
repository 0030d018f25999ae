//! Frames: a big-endian length, a kind and a body. The other half is `Frame.java`.

use std::time::Duration;

use bytes::{Buf, BufMut};
use storm_core::Config;

use super::{WireError, put_bytes, take_bytes, take_count, take_text, values};
use crate::nimbus::definition::NOTICE_STREAM;

pub(in crate::worker) const MAX_BYTES: usize = 64 << 20;

// In both directions.
const PACK: u8 = 1;
const TUPLE: u8 = 2;
const ACK: u8 = 3;
const FAIL: u8 = 4;
const RESET: u8 = 5;
// From the bridge.
const START: u8 = 6;
const NOTICE: u8 = 7;
const ACTIVATE: u8 = 8;
const DEACTIVATE: u8 = 9;
pub(super) const RELAYED: u8 = 17;
// To the bridge.
const ERROR: u8 = 10;
const COUNT: u8 = 11;
const HEARTBEAT: u8 = 12;
const ACK_FAILED: u8 = 13;
const OPEN: u8 = 14;
const ADOPT: u8 = 15;
const ENDED: u8 = 16;
const REPORT: u8 = 18;

/// The line before the first frame. Whatever precedes it goes to the worker's log.
pub(in crate::worker) fn greeting() -> String {
    format!("\n{} storm-rust-bridge/2\n", std::process::id())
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

/// How one of a spout's trees ended. Only the spout itself finds that one has timed out.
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
    /// A bolt has reset the timeout of this tree.
    Reset(u64),
    Notices(&'a [u8]),
    /// Outcomes, resets and notices for the trees of a bolt.
    Relayed(Vec<Self>),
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
            RESET => Self::Reset(body.try_get_u64()?),
            NOTICE => Self::Notices(take_bytes(body)?),
            RELAYED => {
                let (mut rest, mut frames) = (take_bytes(body)?, Vec::new());
                while let Some(size) = size(rest)? {
                    let frame = rest.split_off(..size).ok_or(WireError::Truncated)?;
                    if frame.get(size_of::<u32>()) == Some(&RELAYED) {
                        return Err(WireError::Invalid(
                            "a relayed frame has another inside".into(),
                        ));
                    }
                    frames.push(Self::parse(frame)?);
                }
                Self::Relayed(frames)
            }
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
    /// A bolt's anchors, or the tree that a spout starts, if any.
    pub ids: &'a [u64],
}

/// A frame to the bridge.
#[derive(Clone, Copy, Debug)]
pub(in crate::worker) enum Outbound<'a> {
    /// The parts of one `byte[]`.
    Pack(EmitAddress<'a>, &'a [&'a [u8]]),
    /// Values as [`values::put_all`] writes them.
    Tuple(EmitAddress<'a>, &'a [u8]),
    Ack(u64),
    /// An ack that Storm's statistics count as a failure, since some of the records have failed.
    AckFailed(u64),
    Fail(u64),
    Reset(u64),
    /// From a bolt: this id now names a made-up input, the first tuple of each of these trees.
    Open(u64, &'a [u64]),
    /// From a spout: the ackers are to report on a tree that a bolt has opened.
    Adopt(u64),
    /// The same from a bolt, to the task of the relay.
    AdoptThrough {
        relay: u32,
        tree: u64,
    },
    /// Notices for the task `owner` of a bolt. The address is the relay's.
    NoticesThrough {
        relay: EmitAddress<'a>,
        owner: u32,
        notices: &'a [u8],
    },
    /// From a spout, for Storm's statistics: a tree has ended.
    Ended {
        acked: bool,
        after: Duration,
    },
    Error(&'a str),
    /// Adds to a counter among Storm's metrics.
    Count(&'a str, u64),
    /// A [`TaskReport`](crate::nimbus::task_report::TaskReport) in JSON.
    Report(&'a str),
    Heartbeat,
}

impl Outbound<'_> {
    pub(in crate::worker) fn put(self, out: &mut Vec<u8>) {
        let start = out.len();
        out.put_u32(0);
        match self {
            Self::AdoptThrough { relay, tree } => {
                put_address(
                    out,
                    PACK,
                    EmitAddress {
                        task: Some(relay),
                        stream: NOTICE_STREAM,
                        ids: &[],
                    },
                );
                put_bytes(out, &[&[ADOPT][..], &tree.to_be_bytes()].concat());
            }
            Self::NoticesThrough {
                relay,
                owner,
                notices,
            } => {
                put_address(out, PACK, relay);
                let mut body = vec![NOTICE];
                body.put_u32(owner);
                put_bytes(&mut body, notices);
                put_bytes(out, &body);
            }
            Self::Pack(address, parts) => {
                put_address(out, PACK, address);
                out.put_u32(parts.iter().map(|part| part.len() as u32).sum());
                parts.iter().for_each(|part| out.put_slice(part));
            }
            Self::Tuple(address, values) => {
                put_address(out, TUPLE, address);
                out.put_slice(values);
            }
            Self::Ack(id) => put_answer(out, ACK, id),
            Self::AckFailed(id) => put_answer(out, ACK_FAILED, id),
            Self::Open(id, trees) => {
                put_answer(out, OPEN, id);
                put_ids(out, trees);
            }
            Self::Adopt(tree) => put_answer(out, ADOPT, tree),
            Self::Ended { acked, after } => {
                out.put_slice(&[ENDED, acked.into()]);
                out.put_u64(after.as_millis() as u64);
            }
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
            Self::Report(json) => {
                out.put_u8(REPORT);
                put_bytes(out, json.as_bytes());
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
    put_ids(out, address.ids);
}

fn put_ids(out: &mut Vec<u8>, ids: &[u64]) {
    out.put_u32(ids.len() as u32);
    ids.iter().for_each(|&id| out.put_u64(id));
}
