//! The pending trees of one spout task: their counts, timeouts and outcomes.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::Instant;

use super::root_bits;
use super::root_bits::{SLOTS, next_generation, slot_of};
use crate::ack::{AckDeltas, Anchor, Failure, FailureKind, Record, Root};
use crate::runtime::deadline::Deadline;
use crate::runtime::output::AckTracking;
use crate::runtime::task::Task;

/// A timeout is checked this often, so it fires at most an eighth late.
const SWEEPS_PER_TIMEOUT: u8 = 8;

/// `None` is an ack.
pub(super) type Outcome = Option<Failure>;

struct Slot<Id> {
    /// Of the tree in flight, or else of the next one.
    root: Root,
    count: i64,
    /// Nanoseconds from the task's start to the tuple's leaving.
    sent: u64,
    stream: u16,
    /// The sweep before it was sent or renewed.
    sweep: u8,
    in_flight: bool,
    id: Option<Id>,
}

impl<Id> Slot<Id> {
    #[inline(always)]
    fn start(&mut self, stream: usize, sent: u64, sweep: u8) -> Anchor {
        self.count = 1;
        self.sent = sent;
        self.stream = stream as u16;
        self.sweep = sweep;
        self.in_flight = true;
        Anchor::one(self.root)
    }

    /// Ends the tree in flight. Whatever still comes for its root is ignored.
    #[inline]
    fn end(&mut self) {
        self.in_flight = false;
        self.root = next_generation(self.root);
    }
}

/// Trees that were sent together and completed together.
#[derive(Default)]
struct Run {
    stream: u16,
    sent: u64,
    trees: u64,
}

pub(super) struct Trees<Id> {
    task: Task,
    slots: Vec<Slot<Id>>,
    free: Vec<u32>,
    pub(super) max_pending: usize,
    /// Outcomes that the spout has yet to hear.
    pub(super) acked: VecDeque<Id>,
    pub(super) failed: VecDeque<(Id, Failure)>,
    /// How many outcomes have been taken from there.
    pub(super) heard: u64,
    /// For each stream with retries, the attempts that have ended. Their slots are still taken.
    attempts: Vec<Option<Vec<(usize, Outcome)>>>,
    /// The spout's `ON_ATTEMPT`.
    pub(super) on_attempt: Option<fn(&mut Id, Root)>,
    /// `false` for a spout without callbacks. A generator's outcomes would pile up.
    keeps_outcomes: bool,
    /// The outcome of every emit at once, without ackers or after a halt.
    forced_outcome: Option<Outcome>,
    start: Instant,
    /// Nanoseconds from the task's start to this pump.
    now: u64,
    sweep: u8,
    next_sweep: Deadline,
    completed: Vec<Run>,
    reports: Vec<AckDeltas>,
    renewals: Vec<Root>,
}

impl<Id: Send + 'static> Trees<Id> {
    pub(super) fn new(task: &Task, keeps_outcomes: bool) -> Self {
        let settings = &task.setup.settings;
        let streams = &task.setup.spec().streams;
        let mut attempts = vec![None; streams.len()];
        for (index, stream) in streams.iter().enumerate() {
            if let Some((_, letters)) = stream.retry {
                (attempts[index], attempts[letters]) = (Some(Vec::new()), Some(Vec::new()));
            }
        }
        Self {
            task: task.clone(),
            slots: Vec::new(),
            free: Vec::new(),
            max_pending: (settings.max_pending.filter(|_| settings.tracks))
                .map_or(SLOTS, |max| max.min(SLOTS)),
            acked: VecDeque::new(),
            failed: VecDeque::new(),
            heard: 0,
            attempts,
            on_attempt: None,
            keeps_outcomes,
            forced_outcome: (!settings.tracks).then_some(None),
            start: Instant::now(),
            now: 0,
            sweep: 0,
            next_sweep: Deadline::default(),
            completed: Vec::new(),
            reports: Vec::new(),
            renewals: Vec::new(),
        }
    }

    pub(super) fn pending(&self) -> usize {
        self.slots.len() - self.free.len()
    }

    /// Starts a tree, or another attempt, in a slot that is taken.
    #[inline(always)]
    pub(super) fn start_tree(&mut self, index: usize, stream: usize) -> Anchor {
        let slot = &mut self.slots[index];
        if let (Some(tell), Some(id)) = (self.on_attempt, &mut slot.id) {
            tell(id, slot.root);
        }
        slot.start(stream, self.now, self.sweep)
    }

    /// Frees a slot, and gives its id the outcome.
    #[inline]
    pub(super) fn conclude(&mut self, index: usize, outcome: Outcome) {
        if let Some(id) = self.slots[index].id.take() {
            self.tell(id, outcome);
            self.free.push(index as u32);
        }
    }

    fn tell(&mut self, id: Id, outcome: Outcome) {
        match outcome {
            None => self.acked.push_back(id),
            Some(failure) => self.failed.push_back((id, failure)),
        }
    }

    pub(super) fn take_ended_attempts(&mut self, stream: usize) -> Vec<(usize, Outcome)> {
        self.attempts[stream]
            .as_mut()
            .map(std::mem::take)
            .unwrap_or_default()
    }

    /// Fails all that is pending, and all that is emitted from now on.
    pub(super) fn stop(&mut self) {
        let stopped = Failure::new(FailureKind::Stopped);
        self.attempts.fill(None);
        for index in 0..self.slots.len() {
            self.fail(self.slots[index].root, stopped.clone());
            self.conclude(index, Some(stopped.clone()));
        }
        self.forced_outcome = Some(Some(stopped));
    }

    #[cold]
    fn grow(&mut self) -> usize {
        self.slots.push(Slot {
            root: root_bits::first(self.task.setup.origin, self.slots.len()),
            count: 0,
            sent: 0,
            stream: 0,
            sweep: 0,
            in_flight: false,
            id: None,
        });
        self.slots.len() - 1
    }

    #[inline]
    fn in_flight(&mut self, root: Root) -> Option<&mut Slot<Id>> {
        (self.slots.get_mut(slot_of(root))).filter(|slot| slot.root == root && slot.in_flight)
    }

    fn apply(&mut self, deltas: &mut AckDeltas) {
        for (root, failure) in deltas.failures.drain(..) {
            self.fail(root, failure);
        }
        let is_plain = !self.task.setup.settings.debug && self.attempts.iter().all(Option::is_none);
        let mut run = Run::default();
        for &(root, delta) in &deltas.sums {
            let index = slot_of(root);
            let Some(slot) = self.slots.get_mut(index).filter(|slot| slot.root == root) else {
                continue;
            };
            slot.count = slot.count.wrapping_add(delta);
            if slot.count != 0 {
                continue;
            }
            if (slot.stream, slot.sent) != (run.stream, run.sent) {
                let next = Run {
                    stream: slot.stream,
                    sent: slot.sent,
                    trees: 0,
                };
                self.completed.push(std::mem::replace(&mut run, next));
            }
            run.trees += 1;
            if is_plain && let Some(id) = slot.id.take() {
                slot.end();
                self.acked.push_back(id);
                self.free.push(index as u32);
            } else {
                self.end_attempt(index, None);
            }
        }
        self.completed.push(run);
        deltas.sums.clear();
    }

    fn fail(&mut self, root: Root, failure: Failure) {
        if let Some(stream) = self.in_flight(root).map(|slot| slot.stream) {
            self.task.shared.meter().outputs[usize::from(stream)].fail(failure.kind());
            self.end_attempt(slot_of(root), Some(failure));
        }
    }

    #[inline]
    fn end_attempt(&mut self, index: usize, outcome: Outcome) {
        let slot = &mut self.slots[index];
        if self.task.setup.settings.debug {
            self.task
                .shared
                .log_settlement(&[slot.root], outcome.as_ref());
        }
        slot.end();
        match &mut self.attempts[usize::from(slot.stream)] {
            Some(attempts) => attempts.push((index, outcome)),
            None => self.conclude(index, outcome),
        }
    }

    fn time_out(&mut self) {
        if self.next_sweep.poll_elapsed(&self.task).is_none() {
            return;
        }
        self.next_sweep.clear();
        self.sweep = self.sweep.wrapping_add(1);
        let overdue: Vec<_> = (self.slots.iter())
            .filter(|slot| {
                slot.in_flight && self.sweep.wrapping_sub(slot.sweep) > SWEEPS_PER_TIMEOUT
            })
            .map(|slot| slot.root)
            .collect();
        if overdue.is_empty() {
            return;
        }
        let mut holders = self.task.transport.locate(&overdue);
        for root in overdue {
            let failure = Failure::new(FailureKind::TimedOut);
            self.fail(
                root,
                match holders.remove(&root) {
                    Some(holder) => failure.with_component(holder),
                    None => failure,
                },
            );
        }
    }

    fn publish_counts(&mut self) {
        let pending = self.pending() as u64;
        let mut meter = self.task.shared.meter();
        meter.pending = pending;
        for Run {
            stream,
            sent,
            trees,
        } in self.completed.drain(..).filter(|run| run.trees > 0)
        {
            let counts = &mut meter.outputs[usize::from(stream)];
            counts.acked += trees;
            counts.time(Duration::from_nanos(self.now - sent), trees);
        }
    }

    #[cold]
    fn force_outcome(&mut self, stream: usize, id: Id, forced_outcome: Outcome) {
        match (
            &forced_outcome,
            &mut self.task.shared.meter().outputs[stream],
        ) {
            (None, counts) => counts.acked += 1,
            (Some(failure), counts) => counts.fail(failure.kind()),
        }
        self.tell(id, forced_outcome);
    }
}

impl<Id: Send + 'static> AckTracking for Trees<Id> {
    type Tag = Option<Id>;

    fn open(&mut self, _: &mut AckDeltas) {
        self.now = self.start.elapsed().as_nanos() as u64;
        let (mut reports, mut renewals) = (
            std::mem::take(&mut self.reports),
            std::mem::take(&mut self.renewals),
        );
        self.task
            .setup
            .mailbox
            .take_reports(&mut reports, &mut renewals);
        for mut deltas in reports.drain(..) {
            self.apply(&mut deltas);
        }
        for root in renewals.drain(..) {
            let sweep = self.sweep;
            if let Some(slot) = self.in_flight(root) {
                slot.sweep = sweep;
            }
        }
        (self.reports, self.renewals) = (reports, renewals);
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
        if self.forced_outcome.is_some()
            || self.on_attempt.is_some()
            || self.free.len() < tagged.len()
        {
            let stamped = tagged
                .into_iter()
                .map(|(tuple, id)| (tuple, self.stamp(stream, id)));
            return stamped.collect();
        }
        // With a free slot for each, the loop needs nothing but locals.
        let (slots, mut free) = (&mut self.slots[..], self.free.iter());
        let (sent, sweep) = (self.now, self.sweep);
        let stamped = tagged.into_iter().map(|(tuple, id)| {
            let slot = id.as_ref().and_then(|_| free.next_back());
            let anchor = slot.map_or(Anchor::NONE, |&index| {
                let slot = &mut slots[index as usize];
                slot.id = id;
                slot.start(stream, sent, sweep)
            });
            (tuple, anchor)
        });
        let records = stamped.collect();
        self.free.truncate(free.len());
        records
    }

    #[inline(always)]
    fn stamp(&mut self, stream: usize, id: Option<Id>) -> Anchor {
        let Some(id) = id else {
            return Anchor::NONE;
        };
        if let Some(forced_outcome) = &self.forced_outcome {
            self.force_outcome(stream, id, forced_outcome.clone());
            return Anchor::NONE;
        }
        let index = self
            .free
            .pop()
            .map_or_else(|| self.grow(), |index| index as usize);
        self.slots[index].id = Some(id);
        self.start_tree(index, stream)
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
        if settings.times_out && self.pending() > 0 {
            self.next_sweep
                .set_unless_running(settings.message_timeout / SWEEPS_PER_TIMEOUT.into());
            if self.next_sweep.poll_elapsed(&self.task).is_some() {
                self.task.waker.wake_by_ref();
            }
        }
        self.publish_counts();
    }
}
