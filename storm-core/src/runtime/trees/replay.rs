//! Replaying a stream's failed tuples, and sending its dead letters.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashSet;
use tokio::time::Instant;

use super::pending::{EndedAttempt, TreeTag, Trees};
use super::replay_budget::{Generation, ReplayBudget};
use super::root_table::{BLOCK, RootTable};
use crate::ack::{Failure, FailureKind, Record, Root};
use crate::channel::{Stamp, TaskId};
use crate::graph::{DeadLetter, Retry, StreamRetry};
use crate::runtime::deadline::Deadline;
use crate::runtime::output::{
    Backlog, Dispatch, PendingSends, StagedOutput, StagedRecords, StreamOutput,
};
use crate::runtime::task::Task;
use crate::runtime::time::StreamTime;
use crate::task::{PartitionLog, StagingWriter};
use crate::tuple::Tuple;
use crate::tuple::heap::budgeted_size;
use crate::unwind::catch;

/// The copy of a pending tuple.
struct ReplayCopy<T> {
    tuple: T,
    bytes: u32,
    target: Option<TaskId>,
    /// What a window's result has inherited.
    stamp: Stamp,
    /// The failures of the tuple, or of its dead letter once there is one.
    failures: u32,
    /// The last failure and the number of attempts, once the retries are used up.
    final_failure: Option<(Failure, u32)>,
    /// Whether its attempt has gone past every combiner.
    is_alone: bool,
}

/// The two ends of a stream whose tuples start trees.
pub(crate) struct OpenedStream<T, G: TreeTag> {
    pub(crate) writer: StagingWriter<T, G>,
    pub(crate) output: Box<dyn StreamOutput<Trees<G>>>,
    pub(crate) partitions: Option<Arc<PartitionLog>>,
}

/// With `keeps_letters`, dead letters are replayed until they get through.
pub(crate) fn open_stream<T: Tuple, G: TreeTag>(
    task: &Task,
    stream: usize,
    keeps_letters: bool,
) -> OpenedStream<T, G> {
    let (writer, fresh) = StagedOutput::open(task, stream);
    let partitions = fresh
        .dispatch
        .time
        .as_ref()
        .and_then(|it| it.partition_log());
    let spec = task.setup.spec().streams.get(stream);
    let output: Box<dyn StreamOutput<_>> = match spec.and_then(|it| it.retry.as_ref()) {
        Some(retry) => Box::new(ReplayingOutput::new(task, fresh, retry, keeps_letters)),
        None => Box::new(fresh),
    };
    OpenedStream {
        writer,
        output,
        partitions,
    }
}

struct ReplayingOutput<T, G: TreeTag> {
    fresh: StagedOutput<T, Trees<G>>,
    /// There if a bolt takes them.
    letters: Option<Dispatch<DeadLetter<T>>>,
    policy: Retry,
    letter_policy: Retry,
    /// Under the roots of their attempts.
    in_flight: RootTable<Generation, ReplayCopy<T>>,
    budget: ReplayBudget,
    /// By the time of the next attempt, and the root of the last.
    waiting: BTreeMap<(Instant, Root), (ReplayCopy<T>, G::Id)>,
    next_due: Deadline,
    /// The roots of the last attempts of those, on a stream with event time.
    waiting_roots: HashSet<Root>,
}

impl<T: Tuple, G: TreeTag> ReplayingOutput<T, G> {
    const FAILURES_BEFORE_WARNING: u32 = 3;
    /// Keeps a deadline from overflowing.
    const LONGEST_DELAY: Duration = Duration::from_secs(365 * 24 * 3600);

    fn new(
        task: &Task,
        fresh: StagedOutput<T, Trees<G>>,
        retry: &StreamRetry,
        keeps_letters: bool,
    ) -> Self {
        let letters = retry.dead_letters.map(|stream| Dispatch::new(task, stream));
        Self {
            fresh,
            letters: letters.filter(|letters| letters.widest_route() > 0),
            policy: retry.policy.clone(),
            letter_policy: match keeps_letters {
                true => retry.policy.without_limit(),
                false => retry.policy.clone(),
            },
            in_flight: RootTable::new(),
            budget: ReplayBudget::new(task),
            waiting: BTreeMap::new(),
            next_due: Deadline::default(),
            waiting_roots: HashSet::default(),
        }
    }

    /// The stream, and that of its dead letters.
    fn streams(&self) -> impl Iterator<Item = usize> + use<T, G> {
        let letters = self.letters.as_ref().map(Dispatch::stream);
        std::iter::once(self.fresh.dispatch.stream()).chain(letters)
    }

    /// Files the copy of each tracked record under its root. `copy` gets the record's index.
    fn keep<R>(
        &mut self,
        records: &[Record<R>],
        mut copy: impl FnMut(usize) -> Option<ReplayCopy<T>>,
    ) {
        let roots = records.iter().enumerate();
        let mut roots = roots
            .filter_map(|(index, (_, anchor))| Some((index, anchor.root()?)))
            .peekable();
        // The roots of one pump are consecutive, and begin with a block.
        while let Some(&(first_index, first)) = roots.peek() {
            let mut copies = Vec::with_capacity((records.len() - first_index).min(BLOCK as usize));
            copies.extend(
                roots
                    .by_ref()
                    .take(BLOCK as usize)
                    .map(|(index, _)| copy(index)),
            );
            let bytes = copies.iter().flatten().map(|copy| copy.bytes as usize);
            let generation = self.budget.note_sent(bytes.sum());
            self.in_flight.insert(first, generation, copies);
        }
    }

    /// Marks the records that have used up their retries in earlier attempts at the epoch. Gives the
    /// number of attempts of each record, unless none is marked.
    fn give_up(&self, staged: &mut StagedRecords<T>, task: &Task) -> Vec<u32> {
        let Some(mut epochs) = task
            .epochs()
            .filter(|epochs| epochs.suspects.has_given_up())
        else {
            return Vec::new();
        };
        let each = staged
            .records
            .iter()
            .enumerate()
            .map(|(index, (tuple, anchor))| {
                let stream = self.fresh.dispatch.stream();
                let (failure, attempts) = anchor
                    .root()
                    .and_then(|_| epochs.suspects.divert(stream, tuple))?;
                staged.given_up.push((index, failure));
                Some(attempts)
            });
        each.map(Option::unwrap_or_default).collect()
    }

    /// Concludes a tuple whose attempt has ended, or sets the time of its next one.
    fn decide(
        &mut self,
        (root, id, outcome): EndedAttempt<G::Id>,
        trees: &mut Trees<G>,
        task: &Task,
    ) {
        let Some((generation, mut kept)) = self.in_flight.remove(root) else {
            return trees.conclude(id, outcome);
        };
        self.budget.note_ended(generation, kept.bytes as usize);
        let Some(failure) = outcome else {
            return trees.conclude(
                id,
                kept.final_failure
                    .map(|(failure, _)| failure.into_dead_lettered()),
            );
        };
        let is_shared = !kept.is_alone && may_be_combined(&failure, task);
        let is_rolled_back = task.rolls_back_failures();
        // Under checkpoints, only a tuple that has been given up starts with failures.
        if is_rolled_back && kept.failures == 0 {
            if let Some(mut epochs) = task
                .epochs()
                .filter(|_| kept.final_failure.is_none() && !is_shared)
            {
                let stream = self.fresh.dispatch.stream();
                epochs
                    .suspects
                    .charge(stream, &kept.tuple, &failure, &self.policy);
            }
            return trees.roll_back(failure);
        }
        let delay = if is_rolled_back {
            None
        } else if failure.kind() == FailureKind::PackFailed || is_shared {
            // The culprit of a pack or a combined record is not known yet, so none is charged.
            Some(Duration::ZERO)
        } else {
            kept.failures = kept.failures.saturating_add(1);
            match kept.final_failure {
                _ if failure.is_final() => None,
                None => self.policy.delay_after(kept.failures),
                Some(_) => self.letter_policy.delay_after(kept.failures),
            }
        };
        if delay.is_some() && failure.kind() == FailureKind::TimedOut {
            trees.abandon(root);
        }
        if delay.is_some() && kept.failures >= Self::FAILURES_BEFORE_WARNING {
            trees.warnings.replayed(kept.failures, &failure, task);
        }
        if delay.is_none() {
            if kept.final_failure.is_some() || self.letters.is_none() {
                return trees.conclude(
                    id,
                    Some(kept.final_failure.map_or(failure, |(first, _)| first)),
                );
            }
            kept.final_failure = Some((failure, std::mem::take(&mut kept.failures)));
        }
        let delay = delay.unwrap_or_default().min(Self::LONGEST_DELAY);
        self.budget.note_waiting(kept.bytes as usize);
        if self.fresh.dispatch.time.is_some() {
            self.waiting_roots.insert(root);
        }
        self.waiting
            .insert((Instant::now() + delay, root), (kept, id));
    }

    /// Takes up to `most` tuples whose time has come. If none has, the task is woken when one does.
    fn take_due(&mut self, most: usize, task: &Task) -> Vec<(ReplayCopy<T>, G::Id)> {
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
            let copy_bytes = next.get().0.bytes as usize;
            self.budget.note_due(copy_bytes);
            bytes += copy_bytes;
            self.waiting_roots.remove(&next.key().1);
            due.push(next.remove());
        }
        // More may be due than one batch takes.
        if due.len() == self.fresh.capacity() || bytes >= most_bytes {
            task.waker.wake_by_ref();
        }
        due
    }

    fn replay_due(&mut self, trees: &mut Trees<G>, sends: &mut PendingSends) {
        if self.waiting.is_empty() || !self.streams().all(|stream| sends.is_open(stream)) {
            return;
        }
        let (mut tuples, mut letters, mut copies, mut letter_copies) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for (mut kept, id) in self.take_due(
            self.fresh.capacity().min(trees.room_in_queues()),
            &sends.task,
        ) {
            kept.is_alone = true;
            match (catch(|| kept.tuple.clone()), kept.final_failure.clone()) {
                (Ok(tuple), None) => {
                    tuples.push((tuple, G::of(id)));
                    copies.push(kept);
                }
                (Ok(tuple), Some((failure, attempts))) => {
                    letters.push((
                        DeadLetter {
                            tuple,
                            failure,
                            attempts,
                        },
                        G::of(id),
                    ));
                    letter_copies.push(kept);
                }
                (Err(panic), _) => {
                    let failure = sends.task.shared.failure(FailureKind::Panicked);
                    trees.conclude(id, Some(failure.with_message(panic.0)));
                }
            }
        }
        let tuples = self.restart(self.fresh.dispatch.stream(), tuples, copies, trees);
        let before = sends.replays_until;
        sends.expect_replays(Duration::ZERO);
        self.fresh.dispatch.send(tuples, sends);
        sends.replays_until = before;
        if let Some(mut dispatch) = self.letters.take() {
            let mut letters = self.restart(dispatch.stream(), letters, letter_copies, trees);
            letters.targets.clear();
            dispatch.send(letters, sends);
            self.letters = Some(dispatch);
        }
    }

    fn restart<R>(
        &mut self,
        stream: usize,
        tuples: Vec<(R, G)>,
        copies: Vec<ReplayCopy<T>>,
        trees: &mut Trees<G>,
    ) -> StagedRecords<R> {
        let records = trees.replay(stream, tuples);
        let targets = copies.iter().map(|copy| copy.target).collect();
        let stamps = copies.iter().map(|copy| copy.stamp).collect();
        let mut copies = copies.into_iter();
        self.keep(&records, |_| copies.next());
        StagedRecords {
            records,
            targets,
            stamps,
            is_replay: true,
            given_up: Vec::new(),
        }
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

impl<T: Tuple, G: TreeTag> StreamOutput<Trees<G>> for ReplayingOutput<T, G> {
    fn drain(&mut self, trees: &mut Trees<G>, sends: &mut PendingSends) {
        for stream in self.streams() {
            for attempt in trees.take_ended_attempts(stream) {
                match sends.discarding {
                    false => self.decide(attempt, trees, &sends.task),
                    true => trees.conclude(attempt.1, Some(Failure::new(FailureKind::Stopped))),
                }
            }
        }
        if sends.discarding {
            for (_, id) in std::mem::take(&mut self.waiting).into_values() {
                trees.conclude(id, Some(Failure::new(FailureKind::Stopped)));
            }
        }
        self.replay_due(trees, sends);
        let has_room =
            sends.discarding || self.fresh.backlog().is_empty || self.budget.has_room(&sends.task);
        if has_room && let Some(mut staged) = self.fresh.take(trees, sends) {
            let is_alone = sends.task.is_recovering();
            let attempts = self.give_up(&mut staged, &sends.task);
            self.keep(&staged.records, |index| {
                let tuple = catch(|| staged.records[index].0.clone()).ok()?;
                Some(ReplayCopy {
                    bytes: budgeted_size(&tuple).try_into().unwrap_or(u32::MAX),
                    tuple,
                    target: staged.target(index),
                    stamp: staged.stamps.get(index).copied().unwrap_or(Stamp::NONE),
                    failures: attempts.get(index).copied().unwrap_or(0),
                    final_failure: None,
                    is_alone,
                })
            });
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
