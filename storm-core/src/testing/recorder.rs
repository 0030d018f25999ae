//! The transport of a test: it keeps whatever the task sends.

use std::collections::{HashMap, VecDeque};

use parking_lot::{Mutex, MutexGuard};

use crate::ack::{AckDeltas, Failure, FailureKind, Root, RootCounts};
use crate::channel::{Batch, Body, Gate, GateGuard, TaskId};
use crate::graph::{ComponentSpec, Role};
use crate::task::{Mailbox, Outgoing, Target, TaskEvent, Transport};

/// How many unread tuples of one stream make a spout wait, as its source may have no end.
const UNREAD_LIMIT: usize = 1024;

#[derive(Debug)]
pub(super) struct Recorder {
    role: Role,
    /// For each stream, whether its tuples are a window's results in trees of their own.
    has_results: Vec<bool>,
    mailbox: Mailbox,
    log: Mutex<Log>,
}

#[derive(Debug, Default)]
pub(super) struct Log {
    pub(super) streams: Vec<Unread>,
    /// A bolt's tracked inputs, by the number of their root.
    pub(super) inputs: Vec<InputStatus>,
    counts: RootCounts<()>,
    /// The inputs that each proxy of an emit stands for.
    pub(super) parents: HashMap<Root, Vec<Root>>,
    pub(super) errors: Vec<String>,
    pub(super) is_ready: bool,
    /// How many of the next results are to fail.
    pub(super) refusals: usize,
    is_unbounded: bool,
}

#[derive(Debug, Default)]
pub(super) struct Unread {
    batches: VecDeque<(Batch, Option<TaskId>)>,
    tuples: usize,
    guard: Option<GateGuard>,
}

#[derive(Debug)]
pub(super) struct InputStatus {
    pub(super) outcome: Option<Result<(), Failure>>,
    pub(super) renewals: usize,
}

impl Recorder {
    pub(super) fn new(spec: &ComponentSpec, mailbox: Mailbox) -> Self {
        let log = Log {
            streams: spec.streams.iter().map(|_| Unread::default()).collect(),
            ..Log::default()
        };
        Self {
            role: spec.role,
            has_results: spec
                .streams
                .iter()
                .map(|it| it.starts_trees && spec.role == Role::Bolt)
                .collect(),
            mailbox,
            log: Mutex::new(log),
        }
    }

    pub(super) fn has_results(&self, stream: usize) -> bool {
        self.has_results[stream]
    }

    pub(super) fn log(&self) -> MutexGuard<'_, Log> {
        self.log.lock()
    }
}

impl Log {
    pub(super) fn start_tree(&mut self) -> Root {
        self.inputs.push(InputStatus {
            outcome: None,
            renewals: 0,
        });
        let root = Root::new(self.inputs.len() as u64 - 1);
        self.counts.insert(root, 1, ());
        root
    }

    pub(super) fn input(&mut self, root: Root) -> &mut InputStatus {
        &mut self.inputs[root.number() as usize]
    }

    /// Lets a spout send all that it has left.
    pub(super) fn lift_limit(&mut self) {
        self.is_unbounded = true;
        (self.streams.iter_mut()).for_each(|stream| stream.guard = None);
    }

    fn apply(&mut self, deltas: AckDeltas) {
        self.counts.apply(deltas, |root, (), failure| {
            self.inputs[root.number() as usize].outcome = Some(failure.map_or(Ok(()), Err));
        });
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

    /// Puts back the part of a batch that was not read. It must follow each `pop`.
    pub(super) fn put_back(&mut self, batch: Batch, task: Option<TaskId>) {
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
        if self.has_results(outgoing.stream) {
            let mut outcomes = AckDeltas::default();
            for (root, run) in batch.runs() {
                match log.refusals.checked_sub(1).filter(|_| root.is_some()) {
                    Some(left) => {
                        log.refusals = left;
                        outcomes.fail(
                            root,
                            &Failure::new(FailureKind::Failed).with_message("refused by the test"),
                        );
                    }
                    None => outcomes.add_to(root.into(), -(run.len() as i64)),
                }
            }
            self.mailbox.report(outcomes);
        } else if self.role == Role::Bolt {
            // Each child counts as acked at once, so a tree ends when the bolt settles its input.
            let mut sent = AckDeltas::default();
            for (root, run) in batch.runs() {
                sent.add_to(root.into(), -(run.len() as i64));
                if let Some(proxy) = root.filter(|root| root.is_proxy())
                    && !log.parents.contains_key(&proxy)
                {
                    let parents = log.counts.parents_of(proxy);
                    log.parents.insert(proxy, parents);
                }
            }
            log.apply(sent);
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
        self.log().apply(deltas);
    }

    fn proxy(&self, parents: &[Root]) -> Root {
        self.log().counts.proxy(parents)
    }

    fn renew(&self, roots: &[Root]) {
        let mut log = self.log();
        for root in log.counts.inputs_of(roots.iter().copied()) {
            log.input(root).renewals += 1;
        }
    }

    fn notify(&self, event: TaskEvent<'_>) {
        match event {
            TaskEvent::Ready => self.log().is_ready = true,
            TaskEvent::Error(message) => self.log().errors.push(message.to_owned()),
            TaskEvent::Restarting
            | TaskEvent::RolledBack(_)
            | TaskEvent::Warning(_)
            | TaskEvent::SourceLost { .. } => {}
        }
    }
}
