//! Where one task stands in the current attempt. Its participant and its component share this.

use std::collections::HashMap;
use std::time::Duration;

use futures_core::future::BoxFuture;
use parking_lot::MutexGuard;
use tokio::time::Instant;

use super::suspects::{EPOCHS_KEPT, Suspects};
use crate::ack::{Failure, FailureKind};
use crate::channel::{Attempt, Body, Gate, Mark, Message, SenderId, Signal};
use crate::error::Result;
use crate::runtime::output::SentCounts;
use crate::runtime::task::Task;
use crate::store::{Owner, Rows, Session, Staged};
use crate::task::{Outgoing, TaskEvent};

/// An epoch that has failed goes on for this long, so that one rollback finds many bad records.
const SEARCH: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stage {
    /// There is no component.
    Stopped,
    Running,
    /// The end of the epoch has been ordered.
    Marking,
    /// The marks have left and the changes are taken. Nothing may be sent or changed.
    Frozen,
    /// The task's own trees have ended too, so it knows whether the epoch has failed.
    Settled,
}

/// What a sink does with its staged changes, instead of applying them.
pub(crate) type Publish =
    Box<dyn FnOnce(Session, Staged) -> BoxFuture<'static, Result<Session>> + Send>;

/// One component's part in a checkpoint.
#[derive(Default)]
pub(crate) struct Changes {
    pub(crate) rows: Rows,
    pub(crate) publish: Option<Publish>,
}

impl From<Rows> for Changes {
    fn from(rows: Rows) -> Self {
        Self {
            rows,
            publish: None,
        }
    }
}

pub(crate) struct Epochs {
    /// Its transaction id is the current epoch.
    pub(crate) attempt: Attempt,
    pub(crate) stage: Stage,
    interval: Duration,
    began: Instant,
    /// When to ask for the end of the epoch. An epoch in which nothing happens has no end.
    pub(super) due: Option<Instant>,
    /// Whether there is another reason for that than the interval.
    pub(super) is_urgent: bool,
    pub(super) failure: Option<Failure>,
    /// Set when the component has stopped after a panic, until that has been counted.
    pub(super) crash: Option<Failure>,
    /// Whether the component has ended or crashed, and leaves the marks to its participant.
    pub(super) is_gone: bool,
    pub(super) is_ready: bool,
    /// Whether the checkpoint that the attempt began from has what its `cleanup` emitted.
    pub(super) was_cleaned_up: bool,
    /// The epoch that has the component's end.
    pub(super) finished_in: Option<u64>,
    /// The changes that the next mark of a component that has ended freezes.
    last_changes: Changes,
    /// The changes of each epoch, from its mark until they are written.
    frozen: Vec<(u64, Changes)>,
    /// Set by a component with a table. It is away while changes are written.
    pub(super) session: Option<Session>,
    /// The last epoch that has been applied in this attempt.
    pub(crate) committed: Option<u64>,
    /// The tuples of the whole attempt.
    sent: SentCounts,
    received: HashMap<SenderId, u64>,
    /// Each sender's latest mark: its epoch, and how many tuples it has sent.
    marks: HashMap<SenderId, (u64, u64)>,
    pub(crate) suspects: Suspects,
    /// The items that a spout has read in this epoch.
    read: usize,
    /// The replay of an epoch reads no more than the epoch did, or it could meet new bad records for ever.
    most_read: Option<usize>,
    pub(crate) starts: u32,
    /// The first epoch in which the record that caused the last rollback is no longer expected.
    recovered_in: u64,
}

impl Epochs {
    pub(crate) fn new(interval: Duration) -> Self {
        Self {
            attempt: Attempt {
                era: 0,
                txid: 0,
                id: 0,
            },
            stage: Stage::Stopped,
            interval,
            began: Instant::now(),
            due: None,
            is_urgent: false,
            failure: None,
            crash: None,
            is_gone: false,
            is_ready: false,
            was_cleaned_up: false,
            finished_in: None,
            last_changes: Changes::default(),
            frozen: Vec::new(),
            session: None,
            committed: None,
            sent: SentCounts::default(),
            received: HashMap::new(),
            marks: HashMap::new(),
            suspects: Suspects::default(),
            read: 0,
            most_read: None,
            starts: 0,
            recovered_in: 0,
        }
    }

    /// Forgets all that is not in the checkpoint before `attempt`, and gives how long to wait.
    pub(super) fn roll_back(&mut self, attempt: Attempt) -> Duration {
        let is_replay = attempt.txid == self.attempt.txid;
        *self = Self {
            attempt,
            finished_in: self.finished_in.filter(|epoch| *epoch < attempt.txid),
            suspects: std::mem::take(&mut self.suspects),
            most_read: self
                .most_read
                .max(Some(self.read))
                .filter(|most| is_replay && *most > 0),
            starts: self.starts,
            recovered_in: if self.starts > 0 {
                attempt.txid + u64::from(EPOCHS_KEPT)
            } else {
                0
            },
            ..Self::new(self.interval)
        };
        self.suspects.begin_attempt()
    }

    pub(super) fn start(&mut self) {
        (self.stage, self.began, self.starts) = (
            Stage::Running,
            Instant::now(),
            self.starts.saturating_add(1),
        );
    }

    /// Begins the next epoch, once every task has passed the mark.
    pub(super) fn resume(&mut self) {
        self.attempt.txid += 1;
        (self.stage, self.began, self.due) = (Stage::Running, Instant::now(), None);
        (self.read, self.most_read, self.is_urgent) = (0, None, false);
        self.suspects.end_epoch();
        if self.failure.is_some() {
            self.want_within(Duration::ZERO);
        }
    }

    /// Whether `cleanup` would emit what a checkpoint has already.
    pub(crate) fn repeats_cleanup(&self) -> bool {
        self.was_cleaned_up && self.received.is_empty()
    }

    /// Notes that the epoch has something to keep.
    pub(crate) fn note_work(&mut self) {
        self.want_by(self.began + self.interval);
    }

    pub(crate) fn want_within(&mut self, span: Duration) {
        self.is_urgent = true;
        self.want_by(Instant::now() + span);
    }

    fn want_by(&mut self, instant: Instant) {
        self.due = Some(self.due.map_or(instant, |due| due.min(instant)));
    }

    /// Has the epoch rolled back at its end.
    pub(crate) fn fail(&mut self, failure: Failure) {
        self.failure.get_or_insert(failure);
        self.want_within(SEARCH);
    }

    pub(super) fn freeze_without_component(&mut self) {
        let changes = std::mem::take(&mut self.last_changes);
        self.freeze(changes);
    }

    fn freeze(&mut self, changes: Changes) {
        self.frozen.push((self.attempt.txid, changes));
    }

    pub(super) fn take_frozen(&mut self, epoch: u64) -> Option<(u64, Changes)> {
        self.frozen.extract_if(.., |(own, _)| *own == epoch).next()
    }

    /// How many more items a spout may read in this epoch.
    pub(crate) fn room_to_read(&self) -> usize {
        self.most_read
            .map_or(usize::MAX, |most| most.saturating_sub(self.read))
    }

    pub(crate) fn note_read(&mut self, items: usize) {
        self.read += items;
        match self.room_to_read() {
            0 => self.want_within(Duration::ZERO),
            _ => self.note_work(),
        }
    }

    pub(crate) fn count_sent(&mut self, all: &[Outgoing]) {
        for Outgoing {
            stream,
            target,
            body,
        } in all
        {
            if let Body::Batch(batch) = body {
                self.sent.add(*stream, *target, batch.len());
            }
        }
    }

    /// Says whether the message is for the component.
    fn admit(&mut self, message: &Message) -> bool {
        let sender = (message.input, message.sender);
        match &message.body {
            Body::Signal(Signal::Batch(Mark { attempt, total, .. })) => {
                let latest = self.marks.entry(sender).or_default();
                *latest = (attempt.txid, total.unwrap_or(0)).max(*latest);
                return false;
            }
            Body::Batch(batch) => {
                // Its sender has had the order to go on, which on Storm may wait behind this.
                if self.stage == Stage::Settled {
                    self.resume();
                }
                *self.received.entry(sender).or_default() += batch.len() as u64;
            }
            Body::Signal(_) | Body::Probe(_) => {}
        }
        true
    }
}

impl Task {
    /// `None` without checkpoints.
    #[inline]
    pub(crate) fn epochs(&self) -> Option<MutexGuard<'_, Epochs>> {
        self.epochs.as_ref().map(|epochs| epochs.lock())
    }

    #[inline]
    pub(crate) fn has_checkpoints(&self) -> bool {
        self.epochs.is_some()
    }

    #[inline]
    pub(crate) fn stage(&self) -> Stage {
        self.epochs().map_or(Stage::Running, |epochs| epochs.stage)
    }

    /// Follows `open` or `prepare`.
    pub(crate) fn note_ready(&self) {
        if let Some(mut epochs) = self.epochs() {
            epochs.is_ready = true;
        }
        self.transport.notify(TaskEvent::Ready);
    }

    /// Whether a tree of its own that fails is mended by a rollback, and not by a replay.
    pub(crate) fn rolls_back_failures(&self) -> bool {
        self.has_checkpoints() && !self.setup.spec().takes_requests()
    }

    /// Whether it replays epochs that have failed, in which nothing is combined.
    pub(crate) fn is_recovering(&self) -> bool {
        self.epochs()
            .is_some_and(|epochs| epochs.attempt.txid < epochs.recovered_in)
    }

    /// Has the epoch rolled back, if there are checkpoints.
    #[cold]
    pub(crate) fn fail_epoch(&self, failure: Failure) {
        if let Some(mut epochs) = self.epochs() {
            epochs.fail(failure);
        }
    }

    /// Leaves the writing of the component's changes to its participant.
    pub(crate) fn lend_session(&self, session: Session) {
        if let Some(mut epochs) = self.epochs() {
            epochs.session = Some(session);
        }
    }

    pub(crate) fn as_owner(&self) -> Owner {
        Owner {
            attempt: self.epochs().map(|epochs| epochs.attempt),
            ..self.context.as_owner()
        }
    }

    /// The next message of the inbox, leaving out the marks of checkpoints.
    #[inline]
    pub(crate) fn take_message(&self) -> Option<Message> {
        let mut messages = std::iter::from_fn(|| self.setup.mailbox.take_message());
        messages.find(|message| self.epochs().is_none_or(|mut epochs| epochs.admit(message)))
    }

    /// Whether the end of the epoch has been ordered, and every sender has sent its mark.
    pub(crate) fn has_all_marks(&self) -> bool {
        let Some(epochs) = self
            .epochs()
            .filter(|epochs| epochs.stage == Stage::Marking)
        else {
            return false;
        };
        let mut senders = self.setup.senders(&self.setup.spec().inputs);
        senders.all(|sender| {
            epochs
                .marks
                .get(&sender)
                .is_some_and(|(epoch, _)| *epoch == epochs.attempt.txid)
        })
    }

    /// Ends the epoch for those downstream. All that the task has emitted must have left.
    pub(crate) fn send_marks(&self) {
        let Some(mut epochs) = self.epochs() else {
            return;
        };
        epochs.stage = epochs.stage.max(Stage::Frozen);
        let taken = |sender| epochs.received.get(sender).copied().unwrap_or(0);
        if let Some((sender, (_, sent))) = epochs
            .marks
            .iter()
            .find(|(sender, (_, sent))| taken(sender) != *sent)
        {
            let problem = format!(
                "took {} of the {sent} tuples from task {}",
                taken(sender),
                sender.1
            );
            epochs.fail(
                self.shared
                    .failure(FailureKind::Failed)
                    .with_message(problem),
            );
        }
        let marks = Vec::from_iter(self.setup.receivers().map(|(_, stream, target)| {
            let total = Some(epochs.sent.to(stream, target));
            let mark = Mark {
                serial: 0,
                attempt: epochs.attempt,
                total,
            };
            Outgoing {
                stream,
                target,
                body: Body::Signal(Signal::Batch(mark)),
            }
        }));
        drop(epochs);
        marks
            .into_iter()
            .for_each(|mark| self.transport.send(mark, &Gate::new()));
    }

    /// Follows [`send_marks`](Self::send_marks).
    pub(crate) fn freeze(&self, changes: Changes) {
        if let Some(mut epochs) = self.epochs() {
            epochs.freeze(changes);
        }
    }

    /// Follows the component's end, with the changes that no epoch has yet.
    pub(crate) fn finish(&self, changes: Changes) {
        if let Some(mut epochs) = self.epochs() {
            epochs.finished_in = Some(epochs.attempt.txid);
            (epochs.last_changes, epochs.is_gone) = (changes, true);
            epochs.want_within(Duration::ZERO);
        }
    }

    /// Follows a panic, after which the component is gone.
    pub(crate) fn crash(&self, cause: Failure) {
        if let Some(mut epochs) = self.epochs() {
            epochs.fail(cause.clone());
            epochs.want_within(Duration::ZERO);
            (epochs.crash, epochs.is_gone, epochs.finished_in) = (Some(cause), true, None);
        }
    }

    /// Notes that a frozen task has heard of all its trees.
    pub(crate) fn settle_epoch(&self) {
        if let Some(mut epochs) = self.epochs().filter(|epochs| epochs.stage == Stage::Frozen) {
            epochs.stage = Stage::Settled;
        }
    }
}
