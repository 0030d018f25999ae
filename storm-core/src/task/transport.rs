//! Everything that leaves a task.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use crate::ack::{AckDeltas, Root};
use crate::channel::{Body, Control, Gate, TaskId};

/// Carries one task's output. No method may wait.
pub trait Transport: Send + Sync + 'static {
    /// Takes a batch or a signal. Order must be kept for each stream and target. Every tuple of a
    /// batch has been counted once in its tree, and whoever disposes of it subtracts
    /// that. While a guard of `gate` is held, the stream sends no more tuples.
    fn send(&self, outgoing: Outgoing, gate: &Gate);

    /// Takes a bolt's sums and failures, always before the batches that they describe. A spout
    /// keeps its own.
    fn report(&self, deltas: AckDeltas);

    /// Makes a root, with a count of 1, that stands for `parents`. The caller counts it as one
    /// child of each. When its count reaches zero the transport takes that child back, and its
    /// failure or renewal is theirs. It is called from any thread.
    fn proxy(&self, parents: &[Root]) -> Root;

    /// The roots of spouts that a bolt's root is or stands for, where the transport knows them.
    fn trees_of(&self, root: Root) -> Vec<Root> {
        vec![root]
    }

    /// Takes an answer to the spout tasks that `root` descends from, ahead of the end of their trees. Only a
    /// transport that encodes tuples is asked.
    ///
    /// # Errors
    /// If it cannot.
    fn answer(&self, _root: Root, _answer: Vec<u8>) -> crate::Result<()> {
        Err("this runtime carries no answers".into())
    }

    /// Starts the timeouts of a bolt's roots again. It is called from any thread.
    fn renew(&self, roots: &[Root]);

    /// Finds the components that hold a spout's trees, when those have timed out.
    fn locate(&self, _roots: &[Root]) -> HashMap<Root, Arc<str>> {
        HashMap::new()
    }

    /// Whether [`locate`](Self::locate) looks into this task, which then notes its current batch.
    fn is_searched(&self) -> bool {
        false
    }

    /// How far another task is with its input, if the transport can see that.
    fn load(&self, _task: TaskId) -> Option<Load> {
        None
    }

    /// Sends an order or a reply about checkpoints, at once and whatever the gates say.
    fn control(&self, _receiver: TaskId, _control: Control) {}

    /// Hears that the task's statistics may have changed, whenever it flushes its output.
    fn note_activity(&self) {}

    /// Hears how the task is doing. It is called from any thread.
    fn notify(&self, event: TaskEvent<'_>);
}

/// How far a bolt's task is with its input. A signal counts as a tuple.
#[derive(Clone, Copy, Debug)]
pub struct Load {
    /// The tuples that it was ever sent.
    pub received: u64,
    /// How many of those it has executed, or handed to something that holds them.
    pub executed: u64,
    /// What a tuple has lately taken it. `None` before the first.
    pub time_per_tuple: Option<Duration>,
}

/// Something that has happened to a task. Errors have already been logged through `tracing`.
#[derive(Clone, Copy, Debug)]
pub enum TaskEvent<'a> {
    /// `open` or `prepare` has succeeded, at the start or after a restart.
    Ready,
    /// User code returned an error or panicked.
    Error(&'a str),
    /// The task has crashed, and waits before it starts again.
    Restarting,
    /// The task has dropped all its input, and what it sends from now on is of this attempt.
    RolledBack(u64),
    /// A spout has seen trouble downstream. It has been logged.
    Warning(&'a super::Warning),
    /// A spout cannot read on, and ends as if its source had. A run that has a result must fail.
    SourceLost {
        /// Why. This has been reported as an error.
        error: &'a str,
        /// How long what was emitted may take to finish.
        patience: Duration,
    },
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
