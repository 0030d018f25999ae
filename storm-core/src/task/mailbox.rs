//! Everything that reaches a task from outside.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::Load;
use super::shared::TaskShared;
use crate::ack::{AckDeltas, Root};
use crate::channel::{Batch, Control, Gate, Inbox, Message, TaskId};
use crate::sync::{AtomicU8, Mutex};

/// What a task has been told to do. Once it drains or halts, there is no way back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Command {
    Pause,
    Run,
    Drain,
    Halt,
}

/// The way in to one task. No method waits. A task starts inactive.
#[derive(Clone, Debug)]
pub struct Mailbox(Arc<Inner>);

#[derive(Debug)]
struct Inner {
    shared: Arc<TaskShared>,
    command: AtomicU8,
    is_suspending: AtomicBool,
    /// `None` once the task has ended.
    mail: Mutex<Option<Mail>>,
}

#[derive(Debug)]
struct Mail {
    inbox: Inbox,
    reports: Vec<AckDeltas>,
    renewals: Vec<Root>,
    controls: VecDeque<(TaskId, Control)>,
    /// The attempt whose messages it takes.
    attempt: u64,
}

impl Mailbox {
    pub(crate) fn new(shared: TaskShared, queue_size: usize, queue_bytes: usize) -> Self {
        let mail = Mail {
            inbox: Inbox::new(queue_size, queue_bytes),
            reports: Vec::new(),
            renewals: Vec::new(),
            controls: VecDeque::new(),
            attempt: 0,
        };
        Self(Arc::new(Inner {
            shared: Arc::new(shared),
            command: AtomicU8::new(Command::Pause as u8),
            is_suspending: AtomicBool::new(false),
            mail: Mutex::new(Some(mail)),
        }))
    }

    /// Adds to a bolt's inbox, and holds the sender's gate while that is over its bound. A task
    /// that has ended drops the message, and so does one that is in another attempt.
    pub fn deliver(&self, message: Message, sender: &Gate) {
        self.add_mail(|mail| {
            if message.attempt != mail.attempt {
                return false;
            }
            let was_empty = mail.inbox.is_empty();
            mail.inbox.push(message, sender);
            was_empty
        });
    }

    /// Passes on an order of the coordinator of checkpoints, or a reply to it.
    pub fn control(&self, sender: TaskId, control: Control) {
        self.add_mail(|mail| {
            mail.controls.push_back((sender, control));
            true
        });
    }

    /// The attempt whose messages it takes. `None` once the task has ended.
    pub fn attempt(&self) -> Option<u64> {
        Some(self.0.mail.lock().as_ref()?.attempt)
    }

    /// Drops what waits in the inbox, and from now on takes only the messages of `attempt`.
    pub(crate) fn begin_attempt(&self, attempt: u64) {
        let dropped = self.0.mail.lock().as_mut().map(|mail| {
            mail.attempt = attempt;
            mail.inbox.clear()
        });
        let _ = crate::unwind::catch(|| drop(dropped));
    }

    pub(crate) fn take_control(&self) -> Option<(TaskId, Control)> {
        self.0.mail.lock().as_mut()?.controls.pop_front()
    }

    pub(crate) fn has_messages(&self) -> bool {
        (self.0.mail.lock().as_ref()).is_some_and(|mail| !mail.inbox.is_empty())
    }

    /// Tells a spout about its trees.
    pub fn report(&self, deltas: AckDeltas) {
        self.add_mail(|mail| {
            mail.reports.push(deltas);
            mail.reports.len() == 1
        });
    }

    /// Starts the timeouts of a spout's trees again.
    pub fn renew(&self, roots: impl IntoIterator<Item = Root>) {
        self.add_mail(|mail| {
            mail.renewals.extend(roots);
            true
        });
    }

    fn add_mail(&self, add: impl FnOnce(&mut Mail) -> bool) {
        let is_news = self.0.mail.lock().as_mut().is_some_and(add);
        if is_news {
            self.0.shared.wake_task();
        }
    }

    /// Lets a spout read its source, or stops it from doing so. Bolts take no notice.
    pub fn set_active(&self, active: bool) {
        let command = if active { Command::Run } else { Command::Pause };
        let unless_ending = |old| (old < Command::Drain as u8).then_some(command as u8);
        let _ = (self.0.command).fetch_update(Ordering::AcqRel, Ordering::Acquire, unless_ending);
        self.0.shared.wake_task();
    }

    /// Makes a spout act as if its source had ended, and tells a bolt that this moves no watermark.
    pub fn drain(&self) {
        self.escalate(Command::Drain);
    }

    /// Tells a bolt that the end of its input will be no end of event time, as a later run goes on.
    pub(crate) fn suspend(&self) {
        self.0.is_suspending.store(true, Ordering::Release);
    }

    pub(crate) fn is_suspending(&self) -> bool {
        self.0.is_suspending.load(Ordering::Acquire)
    }

    /// Cancels what the task is doing, and gives it a moment for `cleanup` or `close`.
    pub fn halt(&self) {
        self.escalate(Command::Halt);
    }

    fn escalate(&self, command: Command) {
        self.0.command.fetch_max(command as u8, Ordering::AcqRel);
        self.0.shared.wake_task();
    }

    /// The number of tuples in the inbox.
    pub fn queued(&self) -> usize {
        let mail = self.0.mail.lock();
        (mail
            .iter()
            .flat_map(|mail| mail.inbox.batches())
            .map(Batch::len))
        .sum()
    }

    /// `None` once the task has ended.
    pub(crate) fn load(&self) -> Option<Load> {
        let (received, executed) = self.0.mail.lock().as_ref()?.inbox.progress();
        Some(Load {
            received,
            executed,
            time_per_tuple: self.0.shared.meter().time_per_tuple(received > executed),
        })
    }

    /// Notes how many tuples are left of the batch that was taken last.
    pub(crate) fn set_in_hand(&self, tuples: usize) {
        if let Some(mail) = &mut *self.0.mail.lock() {
            mail.inbox.set_in_hand(tuples);
        }
    }

    /// The roots that this task certainly has: those with a ticket, and those in its inbox.
    pub(crate) fn waiting_roots(&self) -> Vec<Root> {
        let mut roots = self.0.shared.roots_with_tickets();
        for batch in self
            .0
            .mail
            .lock()
            .iter()
            .flat_map(|mail| mail.inbox.batches())
        {
            roots.extend(batch.runs().filter_map(|(root, _)| root));
        }
        roots
    }

    pub(crate) fn command(&self) -> Command {
        const ALL: [Command; 4] = [Command::Pause, Command::Run, Command::Drain, Command::Halt];
        ALL[usize::from(self.0.command.load(Ordering::Acquire))]
    }

    pub(crate) fn shared(&self) -> &Arc<TaskShared> {
        &self.0.shared
    }

    pub(crate) fn take_message(&self) -> Option<Message> {
        self.0.mail.lock().as_mut()?.inbox.pop()
    }

    /// Swaps a spout's mail with two empty lists.
    pub(crate) fn take_reports(&self, reports: &mut Vec<AckDeltas>, renewals: &mut Vec<Root>) {
        if let Some(mail) = &mut *self.0.mail.lock() {
            std::mem::swap(&mut mail.reports, reports);
            std::mem::swap(&mut mail.renewals, renewals);
        }
    }

    /// Drops what is left, which frees its senders.
    pub(crate) fn close(&self) {
        self.0.shared.close();
        let _dropped_unlocked = self.0.mail.lock().take();
    }
}
