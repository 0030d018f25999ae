//! Everything that leaves a task.

use std::collections::HashMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Batch, Gate};
use crate::batch::protocol::Mark;
use crate::component::TaskId;
use crate::tracking::{Ledger, Root};

/// Carries one task's output. No method may wait.
pub trait Transport: Send + Sync + 'static {
    /// Takes a batch or a signal. Order must be kept for each stream and target. Every tuple of a
    /// batch has been counted once for each of its roots, and whoever disposes of it subtracts
    /// that. While a guard of `gate` is held, the stream sends no more tuples.
    fn send(&self, outgoing: Outgoing, gate: &Gate);

    /// Takes a bolt's sums and failures, always before the batches that they describe. A spout
    /// keeps its own.
    fn report(&self, ledger: Ledger);

    /// Starts the timeouts of a bolt's roots again. It is called from any thread.
    fn renew(&self, roots: &[Root]);

    /// Finds the components that hold a spout's trees, when those have timed out.
    fn locate(&self, _roots: &[Root]) -> HashMap<Root, Arc<str>> {
        HashMap::new()
    }

    /// Hears that the task's statistics may have changed, whenever it flushes its output.
    fn note_activity(&self) {}

    /// Hears how the task is doing. It is called from any thread.
    fn notify(&self, event: TaskEvent<'_>);
}

/// A change in a task's life. Errors have already been logged through `tracing`.
#[derive(Clone, Copy, Debug)]
pub enum TaskEvent<'a> {
    /// `open` or `prepare` has succeeded, at the start or after a restart.
    Ready,
    /// User code returned an error or panicked.
    Error(&'a str),
    /// The task has crashed, and waits before it starts again.
    Restarting,
}

/// One way that a stream's tuples go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    /// To the tasks of a bolt, by its grouping. They get the stream's signals too.
    Subscriber {
        /// The bolt's index in the topology.
        component: usize,
        /// The index of the subscription among the bolt's inputs.
        input: usize,
    },
    /// All to the transport, which does the grouping. No signals follow.
    Delegated,
}

/// Whom a batch or signal is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Target {
    /// One task of a [`Route::Subscriber`].
    Task {
        /// The receiver.
        task: TaskId,
        /// The index of the subscription among its inputs.
        input: usize,
    },
    /// A [`Route::Delegated`].
    Delegated,
}

/// A message as its sender sees it.
#[derive(Debug)]
pub struct Outgoing {
    /// The index of the stream among the sender's.
    pub stream: usize,
    /// Whom it is for.
    pub target: Target,
    /// What is sent.
    pub body: Body,
}

/// A message as its receiver sees it.
#[derive(Debug)]
pub struct Message {
    /// The task that sent it.
    pub sender: TaskId,
    /// The index of the subscription among the receiver's inputs.
    pub input: usize,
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
}

/// Goes to every downstream task, whatever the grouping. Hearing one twice does no harm.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Signal {
    /// The sender has nothing new to send, though replays may follow.
    Exhausted,
    /// The sender has ended. This implies `Exhausted`.
    Finished,
    /// Whose tuples follow, or how many an attempt had. Only batch bolts get it.
    Batch(Mark),
    /// The highest timestamp that the sender has sent to any task of this event-time bolt.
    Watermark(i64),
}
