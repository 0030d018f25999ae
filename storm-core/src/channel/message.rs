//! What tasks send each other.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Batch, Mark, Progress};
use crate::ack::Root;

/// Names one task of a topology. Ids count from 1 over the components in the order of their names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct TaskId(u32);

impl From<u32> for TaskId {
    fn from(number: u32) -> Self {
        Self(number)
    }
}

impl From<TaskId> for u32 {
    fn from(task: TaskId) -> Self {
        task.0
    }
}

impl fmt::Display for TaskId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A message as its receiver sees it.
#[derive(Debug)]
pub struct Message {
    /// The task that sent it.
    pub sender: TaskId,
    /// The index of the subscription among the receiver's inputs.
    pub input: usize,
    /// Under checkpoints, the id of the attempt that it belongs to. Otherwise 0.
    pub attempt: u64,
    /// What was sent.
    pub body: Body,
}

/// What travels between tasks.
#[derive(Debug)]
pub enum Body {
    /// Tuples.
    Batch(Batch),
    /// Control, in order with the tuples.
    Signal(Signal),
    /// A spout's question whether the tuples before it have been executed.
    Probe(Probe),
}

/// A probe is counted in its tree like a tuple. A bolt acks it as soon as it has executed all that
/// came before, and passes it on behind what that has emitted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Probe {
    /// The spout task that asks.
    pub origin: TaskId,
    /// Its tree, which no tuple is in.
    pub root: Root,
}

/// Goes to every downstream task, whatever the grouping. Hearing one twice does no harm.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Signal {
    /// The sender has nothing new to send, and knows of no replay to come.
    Exhausted,
    /// The sender has ended. This implies `Exhausted`.
    Finished,
    /// Whose tuples follow, or how many an attempt had. Only batch bolts get it, and all under checkpoints.
    Batch(Mark),
    /// How far the sender has come in event time.
    Progress(Progress),
    /// The sender has nothing new to send, but replays are to come. `Exhausted` follows them.
    Replaying,
    /// The sender has started from the beginning, whatever its predecessor has said.
    Resumed,
    /// The sender has sent all that its sources had at their start. Only what leads to a table says so.
    CaughtUp,
}

/// One upstream task, by the index of the subscription that it sends on.
pub(crate) type SenderId = (usize, TaskId);
