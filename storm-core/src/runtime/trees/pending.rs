//! The pending trees of one task: their counts, timeouts and outcomes.

use std::collections::VecDeque;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::time::Instant;

use super::ids::AnyIds;
use super::probes::Probes;
use super::root_table::{BLOCK, RootTable, Run, first_root};
use super::table_wait::TableWait;
use super::warnings::Warnings;
use crate::ack::{AckDeltas, Anchor, Failure, FailureKind, Root};
use crate::channel::Probe;
use crate::graph::Role;
use crate::runtime::deadline::Deadline;
use crate::runtime::output::{AckTracking, PendingSends};
use crate::runtime::task::Task;

/// A timeout is checked this often, so it fires at most an eighth late.
const SWEEPS_PER_TIMEOUT: u8 = 8;
/// The most trees that one task can have pending.
const MOST_PENDING: usize = 1 << 22;

/// `None` is an ack.
pub(crate) type Outcome = Option<Failure>;

/// With padding, a tree in its table would take 24 bytes and not 10.
#[derive(Clone, Copy)]
#[repr(Rust, packed)]
struct Tree {
    count: i64,
    /// The number of the last sweep before the tree was sent or renewed.
    sweep: u8,
}

/// What the trees that left in one pump have in common.
#[derive(Clone, Copy, PartialEq)]
struct Departure {
    /// `None` for a probe.
    stream: Option<usize>,
    at: Instant,
    /// How many tuples share each tree. Their keys follow its root.
    tuples: u64,
}

/// What the tracked tuples of one pump are given.
#[derive(Clone, Copy)]
pub(super) struct Started {
    /// The keys are consecutive, and begin with a block.
    pub(super) first_key: Root,
    pub(super) first_anchor: Anchor,
    /// From one tuple's anchor to the next one's: 1, or 0 if they have the same.
    pub(super) step: u64,
}

/// Attempts of a stream with retries that have ended. Their tuples are still pending.
pub(super) type EndedAttempts = (Run, Outcome);

pub(crate) struct Trees {
    task: Task,
    table: RootTable<Departure, Tree>,
    /// `None` for a spout without callbacks. A generator's outcomes would pile up.
    pub(super) ids: Option<Box<dyn AnyIds>>,
    /// Whether the tuples of one pump share a tree, where no `Retry` must know which of them has failed. The
    /// failure of any is then mended by the rollback of all.
    shares_trees: bool,

    /// The tuples whose trees are in the table.
    in_flight: usize,
    /// The tuples that are between two attempts.
    waiting: usize,
    max_pending: usize,
    /// How many tracked emits have left staging.
    admitted: u64,
    probes: Option<Probes>,
    table_wait: Option<TableWait>,
    /// The trees that bolts skip, each with the sweep at which it timed out.
    abandoned: Vec<(Root, u8)>,
    pub(crate) warnings: Warnings,
    /// The keys of the tuples whose outcomes the spout has yet to hear.
    pub(crate) acked: VecDeque<Run>,
    pub(crate) failed: VecDeque<(Root, Failure)>,
    /// How many tuples have had their outcome, and how many of those the spout has heard.
    pub(crate) concluded: u64,
    pub(crate) heard: u64,
    /// `Some` for each stream with retries.
    attempts: Vec<Option<Vec<EndedAttempts>>>,
    /// `Some` for each stream that has asked for them.
    failed_roots: Vec<Option<Vec<Root>>>,

    /// The outcome of every emit at once, without ackers or after a halt.
    forced_outcome: Option<Outcome>,
    /// The time of this pump.
    now: Instant,
    sweep: u8,
    next_sweep: Deadline,
    /// Completed trees that the statistics lack.
    completed: Vec<((usize, Instant), u64)>,
    reports: Vec<AckDeltas>,
    renewals: Vec<Root>,
}

impl Trees {
    pub(crate) fn new(task: &Task, ids: Option<Box<dyn AnyIds>>) -> Self {
        let settings = &task.setup.settings;
        let streams = &task.setup.spec().streams;
        let mut attempts = Vec::from_iter(streams.iter().map(|_| None));
        for (index, stream) in streams.iter().enumerate() {
            for retried in stream
                .retry
                .iter()
                .map(|_| index)
                .chain(stream.dead_letters())
            {
                attempts[retried] = Some(Vec::new());
            }
        }
        Self {
            task: task.clone(),
            table: RootTable::new(),
            ids,
            // A transport that encodes tuples finds one that kills its process by its own tree.
            shares_trees: task.rolls_back_failures()
                && task.setup.spec().role == Role::Spout
                && task.setup.max_record_bytes.is_none()
                && !settings.debug,

            in_flight: 0,
            waiting: 0,
            admitted: 0,
            probes: Probes::of(task),
            table_wait: TableWait::of(task),
            abandoned: Vec::new(),
            warnings: Warnings::default(),
            max_pending: (settings.pending_limit())
                .filter(|_| task.setup.spec().role == Role::Spout)
                .unwrap_or(usize::MAX)
                .min(MOST_PENDING),
            acked: VecDeque::new(),
            failed: VecDeque::new(),
            heard: 0,
            attempts,
            concluded: 0,
            failed_roots: vec![None; streams.len()],
            forced_outcome: (!settings.tracks).then_some(None),
            now: Instant::now(),
            sweep: 0,
            next_sweep: Deadline::default(),
            completed: Vec::new(),
            reports: Vec::new(),
            renewals: Vec::new(),
        }
    }

    pub(crate) fn pending(&self) -> usize {
        self.in_flight + self.waiting
    }

    /// How many more attempts the adaptive limit lets go now.
    pub(crate) fn room_in_queues(&self) -> usize {
        if self.table_wait.is_some() {
            return 0;
        }
        (self
            .probes
            .as_ref()
            .filter(|_| self.task.setup.hears_outcomes_now()))
        .map_or(usize::MAX, |probes| probes.room(self.in_flight))
    }

    /// The total of tracked emits up to which the spout may read its source.
    pub(crate) fn most_emits(&self) -> u64 {
        let by_queues = self.admitted.saturating_add(self.room_in_queues() as u64);
        by_queues.min(self.heard + self.max_pending as u64)
    }

    /// Lets bolts skip what is left of a tree that has timed out, because it will be replayed.
    pub(crate) fn abandon(&mut self, root: Root) {
        if self.task.setup.settings.times_out {
            self.abandoned.push((root, self.sweep));
            self.task
                .setup
                .abandoned
                .change(|roots| _ = roots.insert(root));
        }
    }

    /// Forgets the abandoned trees that are a timeout old, unless a bolt still has their tuples.
    fn forget_abandoned(&mut self) {
        let (sweep, roots) = (
            self.sweep,
            Vec::from_iter(self.abandoned.iter().map(|(root, _)| *root)),
        );
        let holders = self.task.transport.locate(&roots);
        let gone = self.abandoned.extract_if(.., |(root, since)| {
            sweep.wrapping_sub(*since) > SWEEPS_PER_TIMEOUT && !holders.contains_key(root)
        });
        (self.task.setup.abandoned)
            .change(|roots| gone.for_each(|(root, _)| _ = roots.remove(&root)));
    }

    /// Whether a tuple that has failed may yet be sent again, by a retry or by the spout.
    pub(crate) fn may_replay(&self) -> bool {
        self.waiting > 0 || !self.failed.is_empty()
    }

    pub(super) fn take_ended_attempts(&mut self, stream: usize) -> Vec<EndedAttempts> {
        self.attempts[stream]
            .as_mut()
            .map(std::mem::take)
            .unwrap_or_default()
    }

    /// Starts further attempts of tuples whose last ones have ended, and gives the first of their roots.
    pub(super) fn replay(&mut self, stream: usize, keys: &[Root]) -> Root {
        self.waiting -= keys.len();
        self.admitted = self.admitted.wrapping_sub(keys.len() as u64);
        let first = self.start(stream, keys.len()).first_key;
        if let Some(ids) = &mut self.ids {
            (0..)
                .zip(keys)
                .for_each(|(steps, key)| ids.note_attempt(*key, first.plus(steps)));
        }
        first
    }

    /// Starts the trees of `count` tuples.
    pub(super) fn start(&mut self, stream: usize, count: usize) -> Started {
        let first = take_roots(&self.task, count as u64);
        let started = |first_anchor, step| Started {
            first_key: first,
            first_anchor,
            step,
        };
        if let Some(outcome) = self.forced_outcome.clone() {
            self.force_outcome(
                stream,
                Run {
                    first,
                    length: count as u64,
                },
                outcome,
            );
            return started(Anchor::NONE, 0);
        }
        self.in_flight += count;
        self.admitted = self.admitted.wrapping_add(count as u64);
        (self.probes.iter_mut()).for_each(|probes| probes.note_sent(count));
        let is_shared = self.shares_trees && self.attempts[stream].is_none() && count > 0;
        let (trees, tuples) = if is_shared {
            (1, count as u64)
        } else {
            (count as u64, 1)
        };
        let departure = Departure {
            stream: Some(stream),
            at: self.now,
            tuples,
        };
        let tree = Tree {
            count: tuples as i64,
            sweep: self.sweep,
        };
        for done in (0..trees).step_by(BLOCK as usize) {
            let block = (0..(trees - done).min(BLOCK) as usize).map(|_| tree);
            self.table.insert(first.plus(done), departure, block);
        }
        started(Anchor::one(first), u64::from(!is_shared))
    }

    /// Whether any tuple is between two attempts, or has yet to leave as a dead letter.
    pub(crate) fn has_waiting(&self) -> bool {
        self.waiting > 0
    }

    /// Drops a tuple whose attempt has failed. Its spout hears nothing, as a rollback follows.
    pub(crate) fn roll_back(&mut self, failure: Failure) {
        self.waiting -= 1;
        self.fail_unheard(1, failure);
    }

    fn fail_unheard(&mut self, tuples: u64, failure: Failure) {
        (self.concluded, self.heard) = (self.concluded + tuples, self.heard + tuples);
        self.task.fail_epoch(failure);
    }

    /// Gives the spout the outcome of the tuples with these keys, whose last attempts have ended.
    pub(super) fn conclude(&mut self, keys: Run, outcome: Outcome) {
        self.waiting -= keys.length as usize;
        self.tell(keys, outcome);
    }

    fn tell(&mut self, keys: Run, outcome: Outcome) {
        self.concluded += keys.length;
        match outcome {
            _ if self.ids.is_none() => self.heard += keys.length,
            None => self.acked.push_back(keys),
            Some(failure) => {
                let each = (0..keys.length).map(|steps| (keys.first.plus(steps), failure.clone()));
                self.failed.extend(each);
            }
        }
    }

    /// Fails all that is in flight, and all that is emitted from now on.
    pub(crate) fn stop(&mut self) {
        let stopped = Failure::new(FailureKind::Stopped);
        for root in self.table.find(|_| true) {
            self.fail(root, stopped.clone());
        }
        self.forced_outcome = Some(Some(stopped));
    }

    fn apply(&mut self, deltas: &mut AckDeltas) {
        for (root, failure) in deltas.failures.drain(..) {
            self.fail(root, failure);
        }
        let mut ended = Vec::<(Departure, Run)>::new();
        for sum in deltas.sums.drain(..) {
            self.table
                .update(sum.first, sum.length, |departure, first, trees| {
                    for tree in trees.iter_mut().flatten() {
                        tree.count = tree.count.wrapping_add(sum.delta);
                    }
                    let is_complete =
                        |tree: &Option<Tree>| tree.is_some_and(|tree| tree.count == 0);
                    let (mut next, mut taken) = (first, 0);
                    for run in
                        trees.chunk_by_mut(|one, other| is_complete(one) == is_complete(other))
                    {
                        let length = run.len() as u64;
                        if is_complete(&run[0]) {
                            run.fill(None);
                            taken += run.len();
                            match ended.last_mut() {
                                Some((own, last))
                                    if own == departure && last.first.plus(last.length) == next =>
                                {
                                    last.length += length
                                }
                                _ => ended.push((
                                    *departure,
                                    Run {
                                        first: next,
                                        length,
                                    },
                                )),
                            }
                        }
                        next = next.plus(length);
                    }
                    taken
                });
        }
        (ended.into_iter()).for_each(|(departure, roots)| self.complete(departure, roots));
    }

    fn complete(&mut self, departure: Departure, roots: Run) {
        let Some(stream) = departure.stream else {
            (self.probes.iter_mut()).for_each(|probes| probes.end(roots.first, true, self.now));
            self.table_wait
                .take_if(|wait| wait.probe == Some(roots.first));
            return;
        };
        if self.task.setup.settings.debug {
            (0..roots.length).for_each(|steps| {
                self.task
                    .shared
                    .log_settlement(&[roots.first.plus(steps)], None)
            });
        }
        let length = roots.length * departure.tuples;
        self.in_flight -= length as usize;
        match self.completed.last_mut() {
            Some((last, trees)) if *last == (stream, departure.at) => *trees += length,
            _ => self.completed.push(((stream, departure.at), length)),
        }
        match &mut self.attempts[stream] {
            Some(ended) => {
                ended.push((roots, None));
                self.waiting += length as usize;
            }
            None => self.tell(Run { length, ..roots }, None),
        }
    }

    fn fail(&mut self, root: Root, failure: Failure) {
        let Some((
            Departure {
                stream: Some(stream),
                tuples,
                ..
            },
            _,
        )) = self.table.remove(root)
        else {
            self.probes
                .iter_mut()
                .for_each(|probes| probes.end(root, false, self.now));
            if let Some(wait) = self
                .table_wait
                .as_mut()
                .filter(|wait| wait.probe == Some(root))
                && wait.pause(&self.task) > self.task.setup.settings.message_timeout
            {
                self.warnings.awaits_table(&failure, &self.task);
            }
            return;
        };
        self.in_flight -= tuples as usize;
        if failure.kind() == FailureKind::TimedOut {
            self.warnings.timed_out(&failure, &self.task);
        }
        self.task.shared.meter().outputs[stream].fail(failure.kind());
        if self.task.setup.settings.debug {
            self.task.shared.log_settlement(&[root], Some(&failure));
        }
        match &mut self.attempts[stream] {
            Some(ended) => {
                ended.push((Run::of_one(root), Some(failure)));
                self.waiting += 1;
            }
            None if self.task.rolls_back_failures() => self.fail_unheard(tuples, failure),
            None => {
                self.failed_roots[stream]
                    .iter_mut()
                    .for_each(|roots| roots.push(root));
                self.tell(Run::of_one(root), Some(failure));
            }
        }
    }

    fn time_out(&mut self) {
        if self.next_sweep.poll_elapsed(&self.task).is_none() {
            return;
        }
        self.next_sweep.clear();
        self.sweep = self.sweep.wrapping_add(1);
        if !self.abandoned.is_empty() {
            self.forget_abandoned();
        }
        let overdue = self
            .table
            .find(|tree| self.sweep.wrapping_sub(tree.sweep) > SWEEPS_PER_TIMEOUT);
        if overdue.is_empty() {
            return;
        }
        let mut holders = self.task.transport.locate(&overdue);
        for root in overdue {
            let failure = Failure::new(FailureKind::TimedOut);
            let failure = match holders.remove(&root) {
                Some(holder) => failure.with_component(holder),
                None => failure,
            };
            self.fail(root, failure);
        }
    }

    fn publish_counts(&mut self) {
        let pending = self.pending() as u64;
        let mut meter = self.task.shared.meter();
        meter.pending = pending;
        for ((stream, sent), trees) in self.completed.drain(..) {
            let counts = &mut meter.outputs[stream];
            counts.acked += trees;
            counts.time(self.now - sent, trees);
        }
    }

    fn force_outcome(&mut self, stream: usize, keys: Run, outcome: Outcome) {
        match (&outcome, &mut self.task.shared.meter().outputs[stream]) {
            (None, counts) => counts.acked += keys.length,
            (Some(failure), counts) => (0..keys.length).for_each(|_| counts.fail(failure.kind())),
        }
        self.tell(keys, outcome);
    }
}

impl AckTracking for Trees {
    fn begin_pump(&mut self, _: &mut AckDeltas) {
        self.now = Instant::now();
        let mut reports = std::mem::take(&mut self.reports);
        (self.task.setup.mailbox).take_reports(&mut reports, &mut self.renewals);
        // A coordinator's trees are whole batches, which wait for each other. They may take any
        // time as long as one of them moves.
        let has_moved =
            !self.renewals.is_empty() || reports.iter().any(|deltas| !deltas.sums.is_empty());
        if has_moved && self.task.setup.spec().is_coordinator() {
            self.renewals = self.table.find(|_| true);
        }
        for mut deltas in reports.drain(..) {
            self.apply(&mut deltas);
        }
        self.reports = reports;
        for root in self.renewals.drain(..) {
            if let Some((_, tree)) = self.table.get_mut(root) {
                tree.sweep = self.sweep;
            }
        }
        self.time_out();
    }

    fn room(&self) -> usize {
        match self.forced_outcome {
            None => (self.max_pending - self.pending()).min(self.room_in_queues()),
            Some(_) => usize::MAX,
        }
    }

    fn has_tree(&self, root: Root) -> bool {
        self.table.contains(root)
    }

    fn take_failed_roots(&mut self, stream: usize) -> Vec<Root> {
        match &mut self.failed_roots[stream] {
            Some(roots) => std::mem::take(roots),
            unasked => {
                let is_spout = self.task.setup.spec().role == Role::Spout;
                *unasked = (is_spout && self.ids.is_some()).then(Vec::new);
                Vec::new()
            }
        }
    }

    /// A shutdown has to send what is staged too, so that is only a part of what may be queued.
    fn staging_limit(&self, were_tracked: bool, current: usize) -> usize {
        match &self.probes {
            Some(probes) if were_tracked => probes.records_per_probe(),
            _ => current.saturating_mul(2),
        }
    }

    fn add_probes(&mut self, sends: &mut PendingSends, _: impl FnOnce() -> bool) {
        let is_due = match (&mut self.table_wait, &self.probes) {
            (Some(wait), _) => wait.is_probe_due(&self.task),
            (_, probes) => probes
                .as_ref()
                .is_some_and(|probes| probes.is_due(self.in_flight)),
        };
        if !is_due {
            return;
        }
        let root = take_roots(&self.task, 1);
        let tree = Tree {
            count: 1,
            sweep: self.sweep,
        };
        self.table.insert(
            root,
            Departure {
                stream: None,
                at: self.now,
                tuples: 1,
            },
            std::iter::once(tree),
        );
        match (&mut self.table_wait, &mut self.probes) {
            (Some(wait), _) => wait.probe = Some(root),
            (_, probes) => probes
                .iter_mut()
                .for_each(|probes| probes.start(root, self.in_flight, self.now)),
        }
        sends.add_probe(Probe {
            origin: self.task.setup.task_id(),
            root,
        });
    }

    fn end_pump(&mut self, deltas: &mut AckDeltas) {
        let room = self.room();
        self.apply(deltas);
        let mut attempts = self.attempts.iter().flatten();
        // Trees that ended this late have made work for another pump.
        if self.room() > room || attempts.any(|ended| !ended.is_empty()) {
            self.task.waker.wake_by_ref();
        }

        let settings = &self.task.setup.settings;
        if settings.times_out
            && (self.in_flight > 0 || !self.abandoned.is_empty() || self.table_wait.is_some())
        {
            let period: Duration = settings.message_timeout / SWEEPS_PER_TIMEOUT.into();
            self.next_sweep.set_unless_running(period);
            if self.next_sweep.poll_elapsed(&self.task).is_some() {
                self.task.waker.wake_by_ref();
            }
        }
        self.publish_counts();
    }
}

/// Takes new blocks for `count` consecutive roots, and gives the first.
fn take_roots(task: &Task, count: u64) -> Root {
    let block = task
        .root_blocks
        .fetch_add(count.div_ceil(BLOCK), Ordering::Relaxed);
    first_root(task.setup.origin, block)
}
