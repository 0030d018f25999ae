//! The pending trees of one spout task: their counts, timeouts and outcomes.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::Instant;

use super::root_table::{BLOCK, RootTable, first_root};
use crate::ack::{AckDeltas, Anchor, Failure, FailureKind, Record, Root};
use crate::runtime::deadline::Deadline;
use crate::runtime::output::AckTracking;
use crate::runtime::task::Task;

/// A timeout is checked this often, so it fires at most an eighth late.
const SWEEPS_PER_TIMEOUT: u8 = 8;
/// The most trees that one task can have pending.
const MOST_PENDING: usize = 1 << 22;

/// `None` is an ack.
pub(super) type Outcome = Option<Failure>;

struct Tree<Id> {
    count: i64,
    /// The sweep before it was sent or renewed.
    sweep: u8,
    id: Option<Id>,
}

/// What the trees that left in one pump have in common.
#[derive(Clone, Copy, PartialEq)]
struct Departure {
    stream: usize,
    at: Instant,
}

/// An attempt of a stream with retries that has ended. Its tuple is still pending.
pub(super) type EndedAttempt<Id> = (Root, Id, Outcome);

pub(super) struct Trees<Id> {
    task: Task,
    table: RootTable<Departure, Tree<Id>>,
    blocks_used: u64,
    /// The trees in the table.
    in_flight: usize,
    /// The tuples that are between two attempts.
    waiting: usize,
    pub(super) max_pending: usize,
    /// Outcomes that the spout has yet to hear.
    pub(super) acked: VecDeque<Id>,
    pub(super) failed: VecDeque<(Id, Failure)>,
    /// How many outcomes have been taken from there.
    pub(super) heard: u64,
    /// `Some` for each stream with retries.
    attempts: Vec<Option<Vec<EndedAttempt<Id>>>>,
    /// The spout's `ON_ATTEMPT`.
    pub(super) on_attempt: Option<fn(&mut Id, Root)>,
    /// `false` for a spout without callbacks. A generator's outcomes would pile up.
    keeps_outcomes: bool,
    /// The outcome of every emit at once, without ackers or after a halt.
    forced_outcome: Option<Outcome>,
    /// The time of this pump.
    now: Instant,
    sweep: u8,
    next_sweep: Deadline,
    /// Completed trees that the statistics lack.
    completed: Vec<(Departure, u64)>,
    reports: Vec<AckDeltas>,
    renewals: Vec<Root>,
}

impl<Id: Send + 'static> Trees<Id> {
    pub(super) fn new(task: &Task, keeps_outcomes: bool) -> Self {
        let settings = &task.setup.settings;
        let streams = &task.setup.spec().streams;
        let mut attempts = Vec::from_iter(streams.iter().map(|_| None));
        for (index, stream) in streams.iter().enumerate() {
            if let Some((_, letters)) = stream.retry {
                (attempts[index], attempts[letters]) = (Some(Vec::new()), Some(Vec::new()));
            }
        }
        Self {
            task: task.clone(),
            table: RootTable::new(),
            blocks_used: 0,
            in_flight: 0,
            waiting: 0,
            max_pending: settings
                .pending_limit()
                .unwrap_or(usize::MAX)
                .min(MOST_PENDING),
            acked: VecDeque::new(),
            failed: VecDeque::new(),
            heard: 0,
            attempts,
            on_attempt: None,
            keeps_outcomes,
            forced_outcome: (!settings.tracks).then_some(None),
            now: Instant::now(),
            sweep: 0,
            next_sweep: Deadline::default(),
            completed: Vec::new(),
            reports: Vec::new(),
            renewals: Vec::new(),
        }
    }

    fn pending(&self) -> usize {
        self.in_flight + self.waiting
    }

    /// Whether a tuple that has failed may yet be sent again, by a retry or by the spout.
    pub(super) fn may_replay(&self) -> bool {
        self.waiting > 0 || !self.failed.is_empty()
    }

    pub(super) fn take_ended_attempts(&mut self, stream: usize) -> Vec<EndedAttempt<Id>> {
        self.attempts[stream]
            .as_mut()
            .map(std::mem::take)
            .unwrap_or_default()
    }

    /// Starts further attempts of tuples whose last ones have ended.
    pub(super) fn replay<T>(
        &mut self,
        stream: usize,
        tuples: Vec<(T, Option<Id>)>,
    ) -> Vec<Record<T>> {
        self.waiting -= tuples.len();
        self.stamp_all(stream, tuples)
    }

    /// Gives the spout the outcome of a tuple whose last attempt has ended.
    #[inline]
    pub(super) fn conclude(&mut self, id: Id, outcome: Outcome) {
        self.waiting -= 1;
        self.tell(id, outcome);
    }

    #[inline]
    fn tell(&mut self, id: Id, outcome: Outcome) {
        match outcome {
            None => self.acked.push_back(id),
            Some(failure) => self.failed.push_back((id, failure)),
        }
    }

    /// Fails all that is in flight, and all that is emitted from now on.
    pub(super) fn stop(&mut self) {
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
        let debug = self.task.setup.settings.debug;
        for sum in deltas.sums.drain(..) {
            self.table
                .update(sum.first, sum.length, |departure, first, trees| {
                    let (attempts, mut done) = (&mut self.attempts[departure.stream], 0);
                    for (steps, slot) in (0..).zip(trees) {
                        let Some(tree) = slot else { continue };
                        tree.count = tree.count.wrapping_add(sum.delta);
                        if tree.count == 0
                            && let Some(id) = slot.take().and_then(|tree| tree.id)
                        {
                            done += 1;
                            match attempts {
                                None => self.acked.push_back(id),
                                Some(ended) => ended.push((first.plus(steps), id, None)),
                            }
                            if debug {
                                self.task.shared.log_settlement(&[first.plus(steps)], None);
                            }
                        }
                    }
                    self.in_flight -= done;
                    self.waiting += attempts.as_ref().map_or(0, |_| done);
                    match self.completed.last_mut() {
                        Some((last, trees)) if last == departure => *trees += done as u64,
                        _ if done == 0 => {}
                        _ => self.completed.push((*departure, done as u64)),
                    }
                    done
                });
        }
    }

    fn fail(&mut self, root: Root, failure: Failure) {
        let stream = self
            .table
            .get_mut(root)
            .map(|(departure, _)| departure.stream);
        let (Some(stream), Some(id)) = (stream, self.table.remove(root).and_then(|tree| tree.id))
        else {
            return;
        };
        self.in_flight -= 1;
        self.task.shared.meter().outputs[stream].fail(failure.kind());
        if self.task.setup.settings.debug {
            self.task.shared.log_settlement(&[root], Some(&failure));
        }
        match &mut self.attempts[stream] {
            Some(ended) => {
                ended.push((root, id, Some(failure)));
                self.waiting += 1;
            }
            None => self.tell(id, Some(failure)),
        }
    }

    fn time_out(&mut self) {
        if self.next_sweep.poll_elapsed(&self.task).is_none() {
            return;
        }
        self.next_sweep.clear();
        self.sweep = self.sweep.wrapping_add(1);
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
        for (departure, trees) in self.completed.drain(..) {
            let counts = &mut meter.outputs[departure.stream];
            counts.acked += trees;
            counts.time(self.now - departure.at, trees);
        }
    }

    #[cold]
    fn force_outcome(&mut self, stream: usize, id: Id, outcome: Outcome) {
        match (&outcome, &mut self.task.shared.meter().outputs[stream]) {
            (None, counts) => counts.acked += 1,
            (Some(failure), counts) => counts.fail(failure.kind()),
        }
        self.tell(id, outcome);
    }
}

impl<Id: Send + 'static> AckTracking for Trees<Id> {
    type Tag = Option<Id>;

    fn open(&mut self, _: &mut AckDeltas) {
        self.now = Instant::now();
        let mut reports = std::mem::take(&mut self.reports);
        (self.task.setup.mailbox).take_reports(&mut reports, &mut self.renewals);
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
            None => self.max_pending - self.pending(),
            Some(_) => usize::MAX,
        }
    }

    fn takes_room(id: &Option<Id>) -> bool {
        id.is_some()
    }

    fn stamp_all<T>(&mut self, stream: usize, tagged: Vec<(T, Option<Id>)>) -> Vec<Record<T>> {
        if let Some(outcome) = self.forced_outcome.clone() {
            let untracked = tagged.into_iter().map(|(tuple, id)| {
                id.into_iter()
                    .for_each(|id| self.force_outcome(stream, id, outcome.clone()));
                (tuple, Anchor::NONE)
            });
            return untracked.collect();
        }
        let (origin, sweep, on_attempt) = (self.task.setup.origin, self.sweep, self.on_attempt);
        let departure = Departure {
            stream,
            at: self.now,
        };
        let mut left = tagged.iter().filter(|(_, id)| id.is_some()).count();
        self.in_flight += left;
        let (mut first, mut trees) = (Root::new(0), Vec::new());
        let stamped = tagged.into_iter().map(|(tuple, id)| {
            let Some(mut id) = id else {
                return (tuple, Anchor::NONE);
            };
            if trees.is_empty() {
                first = first_root(origin, self.blocks_used);
                self.blocks_used += 1;
                trees = Vec::with_capacity(left.min(BLOCK as usize));
            }
            let root = first.plus(trees.len() as u64);
            if let Some(tell) = on_attempt {
                tell(&mut id, root);
            }
            trees.push(Some(Tree {
                count: 1,
                sweep,
                id: Some(id),
            }));
            left -= 1;
            if left == 0 || trees.len() == BLOCK as usize {
                self.table
                    .insert(first, departure, std::mem::take(&mut trees));
            }
            (tuple, Anchor::one(root))
        });
        stamped.collect()
    }

    fn close(&mut self, deltas: &mut AckDeltas) {
        let pending = self.pending();
        self.apply(deltas);
        let mut attempts = self.attempts.iter().flatten();
        // Trees that ended this late have made work for another pump.
        if self.pending() < pending || attempts.any(|ended| !ended.is_empty()) {
            self.task.waker.wake_by_ref();
        }
        if !self.keeps_outcomes {
            self.heard += (self.acked.drain(..).len() + self.failed.drain(..).len()) as u64;
        }
        let settings = &self.task.setup.settings;
        if settings.times_out && self.in_flight > 0 {
            let period: Duration = settings.message_timeout / SWEEPS_PER_TIMEOUT.into();
            self.next_sweep.set_unless_running(period);
            if self.next_sweep.poll_elapsed(&self.task).is_some() {
                self.task.waker.wake_by_ref();
            }
        }
        self.publish_counts();
    }
}
