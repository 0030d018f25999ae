//! Replaying a stream's failed tuples, and sending its dead letters.

use std::collections::BTreeMap;
use std::time::Duration;

use foldhash::HashSet;
use tokio::time::Instant;

use super::copies::{History, InFlight, Kept};
use super::pending::{Outcome, Trees};
use super::root_table::Run;
use crate::ack::{Failure, FailureKind, Root};
use crate::channel::{Batch, Codec, Stamp};
use crate::graph::{IntoLetters, Retry, StreamRetry};
use crate::runtime::deadline::Deadline;
use crate::runtime::output::{
    Backlog, Dispatch, PendingSends, StagedOutput, StagedRecords, Staging, StreamOutput,
};
use crate::runtime::task::Task;
use crate::runtime::time::StreamTime;

/// The output of a stream whose tuples start trees. With `keeps_letters`, dead letters are replayed
/// until they get through.
pub(crate) fn open_stream(
    task: &Task,
    stream: usize,
    staging: Box<dyn Staging<Trees>>,
    keeps_letters: bool,
) -> Box<dyn StreamOutput<Trees>> {
    let fresh = StagedOutput::new(task, stream, staging);
    match &task.setup.spec().streams[stream].retry {
        Some(retry) => Box::new(ReplayingOutput::new(task, fresh, retry, keeps_letters)),
        None => Box::new(fresh),
    }
}

struct ReplayingOutput {
    fresh: StagedOutput<Trees>,
    /// There if a bolt takes them.
    letters: Option<(Dispatch, IntoLetters)>,
    policy: Retry,
    letter_policy: Retry,
    in_flight: InFlight,
    /// By the time of the next attempt, and the root of the last.
    waiting: BTreeMap<(Instant, Root), Kept>,
    next_due: Deadline,
    /// The roots of the last attempts of those, on a stream with event time.
    waiting_roots: HashSet<Root>,
}

impl ReplayingOutput {
    const FAILURES_BEFORE_WARNING: u32 = 3;
    /// Keeps a deadline from overflowing.
    const LONGEST_DELAY: Duration = Duration::from_secs(365 * 24 * 3600);

    fn new(
        task: &Task,
        fresh: StagedOutput<Trees>,
        retry: &StreamRetry,
        keeps_letters: bool,
    ) -> Self {
        let letters =
            (retry.dead_letters).map(|(stream, make)| (Dispatch::new(task, stream), make));
        Self {
            fresh,
            letters: letters.filter(|(letters, _)| letters.widest_route() > 0),
            policy: retry.policy.clone(),
            letter_policy: match keeps_letters {
                true => retry.policy.without_limit(),
                false => retry.policy.clone(),
            },
            in_flight: InFlight::new(task),
            waiting: BTreeMap::new(),
            next_due: Deadline::default(),
            waiting_roots: HashSet::default(),
        }
    }

    /// The stream, and that of its dead letters.
    fn streams(&self) -> impl Iterator<Item = usize> + use<> {
        let letters = self.letters.as_ref().map(|(letters, _)| letters.stream());
        std::iter::once(self.fresh.dispatch.stream()).chain(letters)
    }

    fn codec<'a>(&self, task: &'a Task) -> &'a dyn Codec {
        &*task.setup.spec().streams[self.fresh.dispatch.stream()].codec
    }

    /// Marks the records that have used up their retries in earlier attempts at the epoch. Gives the
    /// history of each record, unless none is marked.
    fn give_up(&self, staged: &mut StagedRecords, task: &Task) -> Vec<Option<History>> {
        let Some(mut epochs) = task
            .epochs()
            .filter(|epochs| epochs.suspects.has_given_up())
        else {
            return Vec::new();
        };
        let (stream, reader) = (
            self.fresh.dispatch.stream(),
            self.codec(task).reader(&staged.records),
        );
        let each = (0..staged.records.len()).map(|index| {
            let key = staged.records.root(index)?;
            let (failure, failures) = epochs.suspects.divert(stream, reader.values(index).ok()?)?;
            staged.given_up.push((index, failure));
            Some(History {
                failures,
                ..History::of(key)
            })
        });
        each.collect()
    }

    fn note_ended(&mut self, roots: Run, outcome: Outcome, trees: &mut Trees, task: &Task) {
        let Some(failure) = outcome else {
            return self.in_flight.release(roots, |keys, final_failure| {
                trees.conclude(keys, final_failure.map(Failure::into_dead_lettered));
            });
        };
        match self.in_flight.take(roots.first) {
            Ok(kept) => self.decide(roots.first, kept, failure, trees, task),
            Err(key) => trees.conclude(Run::of_one(key), Some(failure)),
        }
    }

    /// Concludes a tuple whose attempt has failed, or sets the time of its next one.
    fn decide(
        &mut self,
        root: Root,
        mut kept: Kept,
        failure: Failure,
        trees: &mut Trees,
        task: &Task,
    ) {
        let is_shared = !kept.is_alone && may_be_combined(&failure, task);
        let (is_rolled_back, history) = (task.rolls_back_failures(), &mut kept.history);
        // Under checkpoints, only a tuple that has been given up starts with failures.
        if is_rolled_back && history.failures == 0 {
            if history.final_failure.is_none()
                && !is_shared
                && let Ok(values) = self.codec(task).reader(&kept.tuple).values(0)
                && let Some(mut epochs) = task.epochs()
            {
                let stream = self.fresh.dispatch.stream();
                epochs
                    .suspects
                    .charge(stream, values, &failure, &self.policy);
            }
            return trees.roll_back(failure);
        }
        let delay = if is_rolled_back {
            None
        } else if failure.kind() == FailureKind::PackFailed || is_shared {
            // The culprit of a pack or a combined record is not known yet, so none is charged.
            Some(Duration::ZERO)
        } else {
            history.failures = history.failures.saturating_add(1);
            match history.final_failure {
                _ if failure.is_final() => None,
                None => self.policy.delay_after(history.failures),
                Some(_) => self.letter_policy.delay_after(history.failures),
            }
        };
        if delay.is_some() && failure.kind() == FailureKind::TimedOut {
            trees.abandon(root);
        }
        if delay.is_some() && history.failures >= Self::FAILURES_BEFORE_WARNING {
            trees.warnings.replayed(history.failures, &failure, task);
        }
        if delay.is_none() {
            if history.final_failure.is_some() || self.letters.is_none() {
                let failure = history
                    .final_failure
                    .take()
                    .map_or(failure, |(first, _)| first);
                return trees.conclude(Run::of_one(history.key), Some(failure));
            }
            history.final_failure = Some((failure, std::mem::take(&mut history.failures)));
        }
        let delay = delay.unwrap_or_default().min(Self::LONGEST_DELAY);
        self.in_flight.budget.note_waiting(kept.bytes);
        if self.fresh.dispatch.time.is_some() {
            self.waiting_roots.insert(root);
        }
        self.waiting.insert((Instant::now() + delay, root), kept);
    }

    /// Takes up to `most` tuples whose time has come. If none has, the task is woken when one does.
    fn take_due(&mut self, most: usize, task: &Task) -> Vec<Kept> {
        let (now, mut due, mut bytes) = (Instant::now(), Vec::new(), 0);
        let most_bytes = task.setup.settings.batch_bytes();
        while let Some(next) = self.waiting.first_entry() {
            if next.key().0 > now {
                self.next_due.set(next.key().0);
                if self.next_due.poll_elapsed(task).is_none() {
                    break;
                }
            }
            if due.len() >= most || bytes >= most_bytes {
                break;
            }
            self.in_flight.budget.note_due(next.get().bytes);
            bytes += next.get().bytes;
            self.waiting_roots.remove(&next.key().1);
            due.push(next.remove());
        }
        // More may be due than one batch takes.
        if due.len() == self.fresh.capacity() || bytes >= most_bytes {
            task.waker.wake_by_ref();
        }
        due
    }

    fn replay_due(&mut self, trees: &mut Trees, sends: &mut PendingSends) {
        if self.waiting.is_empty() || !self.streams().all(|stream| sends.is_open(stream)) {
            return;
        }
        let due = self.take_due(
            self.fresh.capacity().min(trees.room_in_queues()),
            &sends.task,
        );
        let (tuples, letters): (_, Vec<_>) =
            (due.into_iter()).partition(|kept| kept.history.final_failure.is_none());
        if let Some(tuples) = self.restart(self.fresh.dispatch.stream(), tuples, trees, &sends.task)
        {
            let before = sends.replays_until;
            sends.expect_replays(Duration::ZERO);
            self.fresh.dispatch.send(tuples, sends);
            sends.replays_until = before;
        }
        if let Some((mut dispatch, into_letters)) = self.letters.take() {
            let failures = (letters
                .iter()
                .filter_map(|kept| kept.history.final_failure.clone()))
            .collect();
            if let Some(mut letters) = self.restart(dispatch.stream(), letters, trees, &sends.task)
            {
                letters.records = into_letters(letters.records, failures);
                letters.targets.clear();
                dispatch.send(letters, sends);
            }
            self.letters = Some((dispatch, into_letters));
        }
    }

    /// Starts the next attempts of `due` on `stream`, unless there are none.
    fn restart(
        &mut self,
        stream: usize,
        due: Vec<Kept>,
        trees: &mut Trees,
        task: &Task,
    ) -> Option<StagedRecords> {
        let keys = Vec::from_iter(due.iter().map(|kept| kept.history.key));
        let (targets, stamps) = due.iter().map(|kept| (kept.target, kept.stamp)).unzip();
        let (tuples, histories): (Vec<Batch>, _) = due
            .into_iter()
            .map(|kept| (kept.tuple, Some(kept.history)))
            .unzip();
        let mut records = tuples.into_iter().reduce(|mut all, one| {
            all.append(one);
            all
        })?;
        records.number_from(trees.replay(stream, &keys));
        let staged = StagedRecords {
            records,
            targets,
            stamps,
            is_replay: true,
            given_up: Vec::new(),
        };
        self.in_flight
            .keep(&staged, self.codec(task), histories, true);
        Some(staged)
    }
}

/// Whether a failure may be that of a record which stood for several.
fn may_be_combined(failure: &Failure, task: &Task) -> bool {
    let is_before_combiners = || {
        let mut components = task.setup.topology.components().iter();
        components.any(|it| Some(&*it.id) == failure.component() && !it.operators.follows_combiner)
    };
    let is_own =
        || failure.kind() == FailureKind::Failed && !failure.is_final() && is_before_combiners();
    task.setup.spec().operators.leads_to_combiner && !is_own()
}

impl StreamOutput<Trees> for ReplayingOutput {
    fn drain(&mut self, trees: &mut Trees, sends: &mut PendingSends) {
        let stopped = || Some(Failure::new(FailureKind::Stopped));
        for stream in self.streams() {
            for (roots, outcome) in trees.take_ended_attempts(stream) {
                match sends.discarding {
                    false => self.note_ended(roots, outcome, trees, &sends.task),
                    true => self
                        .in_flight
                        .release(roots, |keys, _| trees.conclude(keys, stopped())),
                }
            }
        }
        if sends.discarding {
            for kept in std::mem::take(&mut self.waiting).into_values() {
                trees.conclude(Run::of_one(kept.history.key), stopped());
            }
        }
        self.replay_due(trees, sends);
        let has_room = sends.discarding
            || self.fresh.backlog().is_empty
            || self.in_flight.budget.has_room(&sends.task);
        if has_room && let Some(mut staged) = self.fresh.take(trees, sends) {
            let task = &sends.task;
            let histories = self.give_up(&mut staged, task);
            self.in_flight
                .keep(&staged, self.codec(task), histories, task.is_recovering());
            self.fresh.dispatch.send(staged, sends);
        }
        self.fresh
            .announce(trees, |root| self.waiting_roots.contains(&root), sends);
    }

    fn set_stamp(&mut self, stamp: Stamp) {
        self.fresh.set_stamp(stamp);
    }

    fn time(&mut self) -> Option<&mut StreamTime> {
        self.fresh.time()
    }

    fn backlog(&self) -> Backlog {
        self.fresh.backlog()
    }
}
