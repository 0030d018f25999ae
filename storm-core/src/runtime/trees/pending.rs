//! The pending trees of one task: their counts, timeouts and outcomes.

use std::collections::VecDeque;
use std::sync::atomic::Ordering;
use std::time::Duration;

use foldhash::HashMap;
use tokio::time::Instant;

use super::probes::Probes;
use super::root_table::{BLOCK, RootTable, first_root};
use super::table_wait::TableWait;
use super::warnings::Warnings;
use crate::ack::{AckDeltas, Anchor, Failure, FailureKind, Record, Root};
use crate::channel::Probe;
use crate::graph::Role;
use crate::runtime::deadline::Deadline;
use crate::runtime::output::{AckTracking, PendingSends};
use crate::runtime::task::Task;

/// A timeout is checked this often, so it fires at most an eighth late.
const SWEEPS_PER_TIMEOUT: u8 = 8;
/// The most trees that one task can have pending.
const MOST_PENDING: usize = 1 << 22;

/// What an emit puts beside a tuple, which is the root of a tree if this has an id.
pub(crate) trait TreeTag: Send + 'static {
    type Id: Send + 'static;

    fn of(id: Self::Id) -> Self;
    fn has_id(&self) -> bool;
    fn into_id(self) -> Option<Self::Id>;
}

impl<Id: Send + 'static> TreeTag for Option<Id> {
    type Id = Id;

    fn of(id: Id) -> Self {
        Some(id)
    }

    #[inline(always)]
    fn has_id(&self) -> bool {
        self.is_some()
    }

    #[inline(always)]
    fn into_id(self) -> Self {
        self
    }
}

/// A window's result is known by the root of its firing.
impl TreeTag for Anchor {
    type Id = Root;

    fn of(id: Root) -> Self {
        Self::one(id)
    }

    fn has_id(&self) -> bool {
        *self != Self::NONE
    }

    fn into_id(self) -> Option<Root> {
        self.root()
    }
}

/// `None` is an ack.
pub(crate) type Outcome = Option<Failure>;

struct Tree<Id> {
    count: i64,
    /// The number of the last sweep before the tree was sent or renewed.
    sweep: u8,
    /// `None` for a probe.
    id: Option<Id>,
}

/// What the trees that left in one pump have in common.
#[derive(Clone, Copy)]
struct Departure {
    /// `None` for a probe.
    stream: Option<usize>,
    at: Instant,
}

/// An attempt of a stream with retries that has ended. Its tuple is still pending.
pub(crate) type EndedAttempt<Id> = (Root, Id, Outcome);

pub(crate) struct Trees<G: TreeTag> {
    task: Task,
    table: RootTable<Departure, Tree<G::Id>>,

    /// Whether the tuples of one pump share a tree, where no `Retry` must know which of them has failed. The
    /// failure of any is then mended by the rollback of all.
    shares_trees: bool,
    /// The ids of such a tree's tuples after the first.
    sharers: HashMap<Root, Vec<G::Id>>,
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
    /// Outcomes that the spout has yet to hear.
    pub(crate) acked: VecDeque<G::Id>,
    pub(crate) failed: VecDeque<(G::Id, Failure)>,
    /// How many outcomes the spout has heard.
    pub(crate) heard: u64,
    /// `Some` for each stream with retries.
    attempts: Vec<Option<Vec<EndedAttempt<G::Id>>>>,
    /// The spout's `ON_ATTEMPT`.
    pub(crate) on_attempt: Option<fn(&mut G::Id, Root)>,
    /// `Some` for each stream that has asked for them.
    failed_roots: Vec<Option<Vec<Root>>>,
    /// `false` for a spout without callbacks. A generator's outcomes would pile up.
    keeps_outcomes: bool,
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

impl<G: TreeTag> Trees<G> {
    pub(crate) fn new(task: &Task, keeps_outcomes: bool) -> Self {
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

            // A transport that encodes tuples finds one that kills its process by its own tree.
            shares_trees: task.rolls_back_failures()
                && task.setup.spec().role == Role::Spout
                && task.setup.max_record_bytes.is_none()
                && !settings.debug,
            sharers: HashMap::default(),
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
            on_attempt: None,
            failed_roots: vec![None; streams.len()],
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

    pub(crate) fn take_ended_attempts(&mut self, stream: usize) -> Vec<EndedAttempt<G::Id>> {
        self.attempts[stream]
            .as_mut()
            .map(std::mem::take)
            .unwrap_or_default()
    }

    /// Starts further attempts of tuples whose last ones have ended.
    pub(crate) fn replay<T>(&mut self, stream: usize, tuples: Vec<(T, G)>) -> Vec<Record<T>> {
        self.waiting -= tuples.len();
        self.admitted = self.admitted.wrapping_sub(tuples.len() as u64);
        self.anchor_all(stream, tuples)
    }

    /// Whether any tuple is between two attempts, or has yet to leave as a dead letter.
    pub(crate) fn has_waiting(&self) -> bool {
        self.waiting > 0
    }

    /// Drops a tuple whose attempt has failed. Its spout hears nothing, as a rollback follows.
    pub(crate) fn roll_back(&mut self, failure: Failure) {
        (self.waiting, self.heard) = (self.waiting - 1, self.heard + 1);
        self.task.fail_epoch(failure);
    }

    /// Gives the spout the outcome of a tuple whose last attempt has ended.
    #[inline]
    pub(crate) fn conclude(&mut self, id: G::Id, outcome: Outcome) {
        self.waiting -= 1;
        self.tell(id, outcome);
    }

    #[inline]
    fn tell(&mut self, id: G::Id, outcome: Outcome) {
        match outcome {
            None => self.acked.push_back(id),
            Some(failure) => self.failed.push_back((id, failure)),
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
        let debug = self.task.setup.settings.debug;
        for sum in deltas.sums.drain(..) {
            self.table
                .update(sum.first, sum.length, |departure, first, trees| {
                    let Some(stream) = departure.stream else {
                        let Some(slot) = trees.first_mut() else {
                            return 0;
                        };
                        let probe = slot.take_if(|probe| {
                            probe.count += sum.delta;
                            probe.count == 0
                        });
                        if let (Some(_), Some(probes)) = (&probe, &mut self.probes) {
                            probes.end(first, true, self.now);
                        }
                        self.table_wait
                            .take_if(|wait| probe.is_some() && wait.probe == Some(first));
                        return probe.is_some().into();
                    };
                    let (attempts, mut ended, mut done) = (&mut self.attempts[stream], 0, 0);
                    for (steps, slot) in (0..).zip(trees) {
                        let Some(tree) = slot else { continue };
                        tree.count = tree.count.wrapping_add(sum.delta);
                        if tree.count == 0
                            && let Some(id) = slot.take().and_then(|tree| tree.id)
                        {
                            (ended, done) = (ended + 1, done + 1);
                            match attempts {
                                None if self.shares_trees => {
                                    let others =
                                        self.sharers.remove(&first.plus(steps)).unwrap_or_default();
                                    done += others.len();
                                    self.acked.push_back(id);
                                    self.acked.extend(others);
                                }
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
                        Some((last, trees)) if *last == (stream, departure.at) => {
                            *trees += done as u64
                        }
                        _ if done == 0 => {}
                        _ => self.completed.push(((stream, departure.at), done as u64)),
                    }
                    ended
                });
        }
    }

    fn fail(&mut self, root: Root, failure: Failure) {
        let Some((
            Departure {
                stream: Some(stream),
                ..
            },
            Tree { id: Some(id), .. },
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
        let others = self.sharers.remove(&root).map_or(0, |others| others.len());
        (self.in_flight, self.heard) = (self.in_flight - 1 - others, self.heard + others as u64);
        if failure.kind() == FailureKind::TimedOut {
            self.warnings.timed_out(&failure, &self.task);
        }
        self.task.shared.meter().outputs[stream].fail(failure.kind());
        if self.task.setup.settings.debug {
            self.task.shared.log_settlement(&[root], Some(&failure));
        }
        match &mut self.attempts[stream] {
            Some(ended) => {
                ended.push((root, id, Some(failure)));
                self.waiting += 1;
            }
            None if self.task.rolls_back_failures() => {
                self.heard += 1;
                self.task.fail_epoch(failure);
            }
            None => {
                self.failed_roots[stream]
                    .iter_mut()
                    .for_each(|roots| roots.push(root));
                self.tell(id, Some(failure));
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

    /// Makes one tree of the `count` tuples that have ids.
    fn anchor_together<T>(
        &mut self,
        departure: Departure,
        tagged: Vec<(T, G)>,
        count: usize,
    ) -> Vec<Record<T>> {
        let (root, mut ids) = (first_root_of(&self.task), Vec::with_capacity(count));
        let records = Vec::from_iter(tagged.into_iter().map(|(tuple, tag)| match tag.into_id() {
            Some(id) => {
                ids.push(id);
                (tuple, Anchor::one(root))
            }
            None => (tuple, Anchor::NONE),
        }));
        let tree = Tree {
            count: count as i64,
            sweep: self.sweep,
            id: Some(ids.remove(0)),
        };
        self.table.insert(root, departure, vec![Some(tree)]);
        self.sharers.insert(root, ids);
        records
    }

    #[cold]
    fn force_outcome(&mut self, stream: usize, id: G::Id, outcome: Outcome) {
        match (&outcome, &mut self.task.shared.meter().outputs[stream]) {
            (None, counts) => counts.acked += 1,
            (Some(failure), counts) => counts.fail(failure.kind()),
        }
        self.tell(id, outcome);
    }
}

impl<G: TreeTag> AckTracking for Trees<G> {
    type Tag = G;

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

    fn takes_room(tag: &G) -> bool {
        tag.has_id()
    }

    fn has_tree(&self, root: Root) -> bool {
        self.table.contains(root)
    }

    fn take_failed_roots(&mut self, stream: usize) -> Vec<Root> {
        match &mut self.failed_roots[stream] {
            Some(roots) => std::mem::take(roots),
            unasked => {
                let is_spout = self.task.setup.spec().role == Role::Spout;
                *unasked = (is_spout && self.keeps_outcomes).then(Vec::new);
                Vec::new()
            }
        }
    }

    fn anchor_all<T>(&mut self, stream: usize, tagged: Vec<(T, G)>) -> Vec<Record<T>> {
        if let Some(outcome) = self.forced_outcome.clone() {
            let untracked = tagged.into_iter().map(|(tuple, id)| {
                id.into_id()
                    .into_iter()
                    .for_each(|id| self.force_outcome(stream, id, outcome.clone()));
                (tuple, Anchor::NONE)
            });
            return untracked.collect();
        }
        let (sweep, on_attempt) = (self.sweep, self.on_attempt);
        let departure = Departure {
            stream: Some(stream),
            at: self.now,
        };
        let mut left = tagged.iter().filter(|(_, tag)| tag.has_id()).count();
        self.in_flight += left;
        self.admitted = self.admitted.wrapping_add(left as u64);
        self.probes
            .iter_mut()
            .for_each(|probes| probes.note_sent(left));
        if self.shares_trees && self.attempts[stream].is_none() && left > 0 {
            return self.anchor_together(departure, tagged, left);
        }
        let (mut first, mut trees) = (Root::new(0), Vec::new());
        let anchored = tagged.into_iter().map(|(tuple, id)| {
            let Some(mut id) = id.into_id() else {
                return (tuple, Anchor::NONE);
            };
            if trees.is_empty() {
                first = first_root_of(&self.task);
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
        anchored.collect()
    }

    /// A shutdown has to send what is staged too, so that is only a part of what may be queued.
    fn staging_limit<T>(&self, tagged: &[(T, G)], current: usize) -> usize {
        match &self.probes {
            Some(probes) if tagged.iter().any(|(_, tag)| tag.has_id()) => {
                probes.records_per_probe()
            }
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
        let root = first_root_of(&self.task);
        let tree = Tree {
            count: 1,
            sweep: self.sweep,
            id: None,
        };
        self.table.insert(
            root,
            Departure {
                stream: None,
                at: self.now,
            },
            vec![Some(tree)],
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
        if !self.keeps_outcomes {
            self.heard += (self.acked.drain(..).len() + self.failed.drain(..).len()) as u64;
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

/// Takes a new block of roots.
fn first_root_of(task: &Task) -> Root {
    first_root(
        task.setup.origin,
        task.root_blocks.fetch_add(1, Ordering::Relaxed),
    )
}
