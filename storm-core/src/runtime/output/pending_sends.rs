//! What one pump has gathered for the transport.

use std::collections::HashMap;
use std::fmt::Display;
use std::ops::Range;
use std::time::Duration;

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use tokio::time::Instant;

use crate::ack::{AckDeltas, Anchor, FailureKind};
use crate::channel::{Batch, Body, Gate, Probe, Progress, Stamp, TaskId};
use crate::runtime::checkpoint::Stage;
use crate::runtime::task::Task;
use crate::task::{Outgoing, Target};

pub(crate) struct PendingSends {
    pub(crate) task: Task,
    pub(crate) deltas: AckDeltas,
    /// Set for a halted spout, whose tuples go nowhere.
    pub(crate) discarding: bool,
    /// Kept only for a component of a batch, which takes it from time to time.
    pub(crate) sent: Option<SentCounts>,
    /// How far a bolt has come in event time. It follows all that has been emitted so far.
    pub(crate) progress: Option<Progress>,
    /// Set while its batches may have replays, with the time until which that is likely.
    pub(crate) replays_until: Option<Instant>,
    /// Whether a table still waits to hear that the task has caught up.
    pub(super) owes_catching_up: bool,
    /// Held back until the sums that count their tuples have been reported.
    outgoing: Vec<Outgoing>,
    gates: Vec<Gate>,
    /// Counts the batches of tracked tuples. The maps say what it was at each target's last such
    /// batch, and at each spout task's last probe.
    tracked_batches: u64,
    last_batch: IndexMap<(usize, Target), u64, RandomState>,
    last_probe: HashMap<TaskId, u64>,
}

impl PendingSends {
    pub(super) fn new(task: Task) -> Self {
        task.shared.set_caught_up(false);
        Self {
            replays_until: None,
            owes_catching_up: task.setup.spec().feeds_table(),
            gates: task.setup.routes.iter().map(|_| Gate::new()).collect(),
            task,
            deltas: AckDeltas::default(),
            discarding: false,
            sent: None,
            progress: None,
            outgoing: Vec::new(),
            tracked_batches: 0,
            last_batch: IndexMap::default(),
            last_probe: HashMap::new(),
        }
    }

    /// Whether the stream may send. If not, the task is woken when it may.
    pub(crate) fn is_open(&self, stream: usize) -> bool {
        self.discarding
            || (self.task.stage() < Stage::Frozen
                && self.gates[stream].is_open_or_wake(&self.task.waker))
    }

    pub(super) fn add(&mut self, stream: usize, target: Target, body: Body) {
        self.outgoing.push(Outgoing {
            stream,
            target,
            body,
        });
    }

    pub(super) fn add_batch(&mut self, stream: usize, target: Target, batch: Batch) {
        if batch.is_empty() {
            return;
        }
        if batch.has_tracked() {
            self.tracked_batches += 1;
            self.last_batch
                .insert((stream, target), self.tracked_batches);
        }
        if let Some(sent) = &mut self.sent {
            sent.add(stream, target, batch.len());
        }
        let bytes = self.task.setup.spec().streams[stream].codec.bytes(&batch);
        let batch = batch
            .with_bytes(bytes)
            .with_replays(self.replays_until.is_some());
        self.add(stream, target, Body::Batch(batch));
    }

    /// A copy of the tuples at `runs`. One whose `clone` panics is rejected.
    pub(super) fn copy(
        &mut self,
        stream: usize,
        batch: &Batch,
        stamps: &[Stamp],
        runs: &[Range<usize>],
    ) -> Batch {
        let (task, mut rejected) = (self.task.clone(), Vec::new());
        let copies =
            task.setup.spec().streams[stream]
                .codec
                .copy(batch, runs, &mut |index, panic| {
                    self.reject(
                        stream,
                        batch.anchor(index),
                        format!("`clone` panicked: {panic}"),
                    );
                    rejected.push(index);
                });
        let indices = runs
            .iter()
            .filter(|_| !stamps.is_empty())
            .cloned()
            .flatten();
        let copied = indices.filter(|index| rejected.binary_search(index).is_err());
        copies.with_stamps(copied.map(|index| stamps[index]).collect())
    }

    /// Marks the batches that follow as replays for up to `span`, if a combiner needs to know.
    pub(crate) fn expect_replays(&mut self, span: Duration) {
        if self.task.setup.spec().operators.leads_to_combiner {
            self.replays_until = Some(Instant::now() + span);
        }
    }

    /// Passes a probe, which has been counted once, to each task that has had tracked tuples since
    /// the last probe of its origin, and towards every join with a table.
    pub(crate) fn add_probe(&mut self, probe: Probe) {
        let since = self.last_probe.insert(probe.origin, self.tracked_batches);
        let setup = &self.task.setup;
        let is_used = |key: &(usize, Target)| {
            self.last_batch.get(key).copied() > since && setup.takes_probes(key.1)
        };
        let mut targets = Vec::from_iter(self.last_batch.keys().copied().filter(is_used));
        if setup.spec().operators.leads_to_lookup {
            let lookups = setup
                .receivers()
                .filter(|(bolt, ..)| bolt.operators.leads_to_lookup);
            targets.extend(
                lookups
                    .map(|(_, stream, target)| (stream, target))
                    .filter(|key| !is_used(key)),
            );
        }
        let copies = targets.len() as i64;
        self.outgoing
            .extend(targets.into_iter().map(|(stream, target)| Outgoing {
                stream,
                target,
                body: Body::Probe(probe),
            }));
        self.deltas.add_to(Anchor::one(probe.root), copies - 1);
    }

    /// Fails the tree of a tuple that cannot be sent, and reports why.
    #[cold]
    pub(super) fn reject(&mut self, stream: usize, anchor: Anchor, problem: impl Display) {
        if let Some(sent) = &mut self.sent {
            sent.has_lost_any = true;
        }
        let stream = &self.task.setup.spec().streams[stream].id;
        self.fail(
            anchor,
            format!("cannot emit on stream `{stream}`: {problem}"),
        );
    }

    pub(crate) fn fail(&mut self, anchor: Anchor, problem: String) {
        let failure = self.task.shared.failure(FailureKind::Failed);
        self.deltas
            .fail(anchor.root(), &failure.with_message(&problem));
        self.task.context.report_error(problem);
    }

    /// Tells an external component that waits in `flush` which tasks are about to get tuples.
    #[cold]
    pub(super) fn note_receivers(&self, is_all: bool) {
        let receivers = self.outgoing.iter().filter_map(|sent| match sent.target {
            Target::Task { task, .. } => Some(task),
            Target::Delegated => None,
        });
        self.task.context.internals().note_sent(receivers, is_all);
        if is_all {
            self.task.waker.wake_by_ref();
        }
    }

    pub(super) fn send(&mut self) {
        if let Some(mut epochs) = self.task.epochs() {
            epochs.count_sent(&self.outgoing);
        }
        for outgoing in self.outgoing.drain(..) {
            let gate = &self.gates[outgoing.stream];
            self.task.transport.send(outgoing, gate);
        }
    }
}

/// How many tuples have gone to each target of each stream.
#[derive(Default)]
pub(crate) struct SentCounts {
    tuples: HashMap<(usize, Target), u64>,
    /// Whether a tuple was rejected.
    pub(crate) has_lost_any: bool,
}

impl SentCounts {
    pub(crate) fn add(&mut self, stream: usize, target: Target, tuples: usize) {
        *self.tuples.entry((stream, target)).or_default() += tuples as u64;
    }

    pub(crate) fn to(&self, stream: usize, target: Target) -> u64 {
        self.tuples.get(&(stream, target)).copied().unwrap_or(0)
    }

    pub(crate) fn absorb(&mut self, later: Self) {
        self.has_lost_any |= later.has_lost_any;
        for (output, tuples) in later.tuples {
            *self.tuples.entry(output).or_default() += tuples;
        }
    }
}
