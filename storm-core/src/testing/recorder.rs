//! The transport of a test: it keeps whatever the task sends.

use std::collections::VecDeque;

use parking_lot::{Mutex, MutexGuard};

use crate::ack::{AckDeltas, Failure, Root};
use crate::channel::{Batch, Body, Gate, GateGuard, TaskId};
use crate::graph::Role;
use crate::task::{Outgoing, Target, TaskEvent, Transport};

/// How many unread tuples of one stream make a spout wait, as its source may have no end.
const UNREAD_LIMIT: usize = 1024;

#[derive(Debug)]
pub(super) struct Recorder {
    role: Role,
    log: Mutex<Log>,
}

#[derive(Debug, Default)]
pub(super) struct Log {
    pub(super) streams: Vec<Unread>,
    /// A bolt's tracked inputs, by the number of their root.
    pub(super) inputs: Vec<Tree>,
    pub(super) errors: Vec<String>,
    pub(super) is_ready: bool,
    is_unbounded: bool,
}

#[derive(Debug, Default)]
pub(super) struct Unread {
    batches: VecDeque<(Batch, Option<TaskId>)>,
    tuples: usize,
    guard: Option<GateGuard>,
}

#[derive(Debug)]
pub(super) struct Tree {
    count: i64,
    pub(super) outcome: Option<Result<(), Failure>>,
    pub(super) renewals: usize,
}

impl Recorder {
    pub(super) fn new(role: Role, streams: usize) -> Self {
        let log = Log {
            streams: (0..streams).map(|_| Unread::default()).collect(),
            ..Log::default()
        };
        Self {
            role,
            log: Mutex::new(log),
        }
    }

    pub(super) fn log(&self) -> MutexGuard<'_, Log> {
        self.log.lock()
    }
}

impl Log {
    pub(super) fn start_tree(&mut self) -> Root {
        self.inputs.push(Tree {
            count: 1,
            outcome: None,
            renewals: 0,
        });
        Root::new(self.inputs.len() as u64 - 1)
    }

    pub(super) fn tree(&mut self, root: Root) -> &mut Tree {
        &mut self.inputs[root.number() as usize]
    }

    /// Lets a spout send all that it has left.
    pub(super) fn lift_limit(&mut self) {
        self.is_unbounded = true;
        (self.streams.iter_mut()).for_each(|stream| stream.guard = None);
    }

    fn add(&mut self, root: Root, delta: i64) {
        let tree = self.tree(root);
        tree.count = tree.count.wrapping_add(delta);
        if tree.count == 0 {
            tree.outcome.get_or_insert(Ok(()));
        }
    }
}

impl Unread {
    pub(super) fn is_empty(&self) -> bool {
        self.tuples == 0
    }

    pub(super) fn pop(&mut self) -> Option<(Batch, Option<TaskId>)> {
        let (batch, task) = self.batches.pop_front()?;
        self.tuples -= batch.len();
        Some((batch, task))
    }

    /// Follows each `pop`, with the part of the batch that was not read.
    pub(super) fn unpop(&mut self, batch: Batch, task: Option<TaskId>) {
        if !batch.is_empty() {
            self.tuples += batch.len();
            self.batches.push_front((batch, task));
        }
        self.guard.take_if(|_| self.tuples < UNREAD_LIMIT);
    }
}

impl Transport for Recorder {
    fn send(&self, outgoing: Outgoing, gate: &Gate) {
        let Body::Batch(batch) = outgoing.body else {
            return;
        };
        let mut log = self.log();
        if self.role == Role::Bolt {
            // Children are done at once, so a tree ends when the bolt has settled its input.
            let roots = (0..batch.len()).flat_map(|index| batch.roots(index));
            roots.for_each(|&root| log.add(root, -1));
        }
        let is_bounded = self.role == Role::Spout && !log.is_unbounded;
        let unread = &mut log.streams[outgoing.stream];
        unread.tuples += batch.len();
        if is_bounded && unread.tuples >= UNREAD_LIMIT {
            unread.guard = Some(gate.hold());
        }
        let task = match outgoing.target {
            Target::Task { task, .. } => Some(task),
            Target::Delegated => None,
        };
        unread.batches.push_back((batch, task));
    }

    fn report(&self, deltas: AckDeltas) {
        let mut log = self.log();
        for (root, failure) in deltas.failures {
            log.tree(root).outcome.get_or_insert(Err(failure));
        }
        for (root, delta) in deltas.sums {
            log.add(root, delta);
        }
    }

    fn renew(&self, roots: &[Root]) {
        let mut log = self.log();
        roots.iter().for_each(|&root| log.tree(root).renewals += 1);
    }

    fn notify(&self, event: TaskEvent<'_>) {
        match event {
            TaskEvent::Ready => self.log().is_ready = true,
            TaskEvent::Error(message) => self.log().errors.push(message.to_owned()),
            TaskEvent::Restarting => {}
        }
    }
}
