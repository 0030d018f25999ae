//! One task's state for each open batch: which attempt is current, and what it still waits for.

use std::collections::{BTreeMap, HashMap, VecDeque};

use tokio::time::Instant;

use crate::ack::{Failure, FailureKind};
use crate::channel::{Attempt, BatchPhase, Mark, Order, SenderId};
use crate::runtime::task::Task;
use crate::task::Ticket;

/// An order that the task has yet to carry out.
pub(super) struct PendingOrder {
    pub(super) phase: BatchPhase,
    pub(super) plan: Option<Vec<u8>>,
    pub(super) ticket: Ticket,
}

/// `I` is what the component takes, and `W` what it makes for each attempt.
pub(super) struct AttemptState<I, W> {
    pub(super) attempt: Attempt,
    pub(super) pending: Option<PendingOrder>,
    pub(super) worker: Option<W>,
    /// Tuples that came before their order, which their children must be anchored to.
    pub(super) early: VecDeque<I>,
    /// Each sender that is not done: the phase in which it will be, and its tuples so far.
    senders: HashMap<SenderId, (BatchPhase, u64)>,
    is_processed: bool,
    failure: Option<Failure>,
}

impl<I, W> AttemptState<I, W> {
    /// Whether it has an order, and all that the order's phase brings has come.
    pub(super) fn is_complete(&self) -> bool {
        let phase = self.pending.as_ref().map(|pending| pending.phase);
        phase.is_some_and(|phase| self.senders.values().all(|(due, _)| *due > phase))
    }

    pub(super) fn ack(&mut self) {
        if let Some(pending) = self.pending.take() {
            pending.ticket.ack();
            self.is_processed = true;
        }
    }

    /// Fails its order, or the next one if it has none now.
    pub(super) fn fail(&mut self, failure: Failure) {
        if let Some(pending) = self.pending.take() {
            pending.ticket.fail_as(failure.clone());
        }
        self.failure.get_or_insert(failure);
        self.early.clear();
        self.worker = None;
    }

    fn assign(&mut self, pending: PendingOrder, task: &Task) {
        let is_lost = pending.phase == BatchPhase::Commit && !self.is_processed;
        self.pending = Some(pending);
        if let Some(failure) = self.failure.clone() {
            self.fail(failure);
        } else if is_lost {
            self.fail(failure(
                task,
                "the task has restarted since it processed the batch",
            ));
        }
    }
}

pub(super) struct AttemptStates<I, W> {
    task: Task,
    /// Every sender, with the phase in which it finishes.
    senders: Vec<(SenderId, BatchPhase)>,
    /// Each sender's last mark.
    marks: HashMap<SenderId, Mark>,
    era: u64,
    committed: u64,
    renewed: Instant,
    /// The latest attempt at each batch that is not committed, finished or not.
    open: BTreeMap<u64, AttemptState<I, W>>,
}

impl<I, W> AttemptStates<I, W> {
    pub(super) fn new(task: &Task) -> Self {
        let (setup, inputs) = (&task.setup, task.setup.spec().data_inputs());
        let senders = setup.senders(inputs).map(|sender| {
            let source = &setup.topology.components()[inputs[sender.0].source];
            (
                sender,
                last_phase(source.batch.is_some_and(|batch| batch.commits)),
            )
        });
        let senders = senders.collect();
        Self {
            task: task.clone(),
            senders,
            marks: HashMap::new(),
            era: 0,
            committed: 0,
            renewed: Instant::now(),
            open: BTreeMap::new(),
        }
    }

    /// Follows work on a batch. All orders here wait for that work, so none of them should time out.
    pub(super) fn note_progress(&mut self) {
        if self.renewed.elapsed() >= self.task.setup.settings.message_timeout / 8 {
            self.renewed = Instant::now();
            let orders = self
                .open
                .values()
                .filter_map(|state| state.pending.as_ref());
            orders.for_each(|order| order.ticket.reset_timeout());
        }
    }

    pub(super) fn is_open(&self, attempt: Attempt) -> bool {
        (self.open.get(&attempt.txid)).is_some_and(|state| state.attempt == attempt)
    }

    /// The earliest attempt that has tuples to execute or an order to finish.
    pub(super) fn next_due(&mut self) -> Option<&mut AttemptState<I, W>> {
        (self.open.values_mut()).find(|state| {
            state.pending.is_some() && (!state.early.is_empty() || state.is_complete())
        })
    }

    pub(super) fn take_order(&mut self, order: Order, ticket: Ticket) {
        let task = self.task.clone();
        let Some(state) = self.admit(order.attempt) else {
            return ticket.fail_as(superseded(&task));
        };
        let pending = PendingOrder {
            phase: order.phase,
            plan: order.plan,
            ticket,
        };
        state.assign(pending, &task);
        self.committed = self.committed.max(order.committed);
        self.give_up(|attempt| attempt.txid <= order.committed);
    }

    pub(super) fn on_mark(&mut self, sender: SenderId, mark: Mark) {
        let task = self.task.clone();
        match self.marks.insert(sender, mark) {
            Some(last) if last == mark => return,
            Some(last) if last.total.is_none() && last.serial.wrapping_add(1) != mark.serial => {
                if let Some(state) = self.live_state_of(last.attempt) {
                    let problem = format!("messages from task {} were lost", sender.1);
                    state.fail(failure(&task, problem));
                }
            }
            _ => {}
        }
        let (Some(state), Some(sent)) = (self.admit(mark.attempt), mark.total) else {
            return;
        };
        match state.senders.remove(&sender) {
            Some((_, taken)) if taken != sent => {
                let problem = format!("took {taken} of the {sent} tuples from task {}", sender.1);
                state.fail(failure(&task, problem));
            }
            _ => {}
        }
    }

    /// The attempt that the sender's tuples now belong to, unless it has failed or been replaced.
    pub(super) fn fed_by(&mut self, sender: SenderId) -> Option<&mut AttemptState<I, W>> {
        let mark = self
            .marks
            .get(&sender)
            .filter(|mark| mark.total.is_none())?;
        self.live_state_of(mark.attempt)
    }

    pub(super) fn count(&mut self, sender: SenderId, tuples: usize) {
        let state = self.fed_by(sender);
        if let Some((_, taken)) = state.and_then(|state| state.senders.get_mut(&sender)) {
            *taken += tuples as u64;
        }
    }

    fn live_state_of(&mut self, attempt: Attempt) -> Option<&mut AttemptState<I, W>> {
        let state = self.open.get_mut(&attempt.txid);
        state.filter(|state| state.attempt == attempt && state.failure.is_none())
    }

    /// A new attempt replaces the older ones at its own batch and at all later batches. `None` if
    /// it has itself been replaced.
    fn admit(&mut self, attempt: Attempt) -> Option<&mut AttemptState<I, W>> {
        if attempt.era > self.era {
            (self.era, self.committed) = (attempt.era, 0);
            self.give_up(|_| true);
        }
        let mut up_to_own = self.open.range(..=attempt.txid);
        if attempt.era < self.era
            || attempt.txid <= self.committed
            || up_to_own.any(|(_, state)| state.attempt.id > attempt.id)
        {
            return None;
        }
        self.give_up(|other| other.txid >= attempt.txid && other.id < attempt.id);
        let senders = (self.senders.iter()).map(|&(sender, phase)| (sender, (phase, 0)));
        Some(
            self.open
                .entry(attempt.txid)
                .or_insert_with(|| AttemptState {
                    attempt,
                    pending: None,
                    worker: None,
                    early: VecDeque::new(),
                    senders: senders.collect(),
                    is_processed: false,
                    failure: None,
                }),
        )
    }

    fn give_up(&mut self, is_over: impl Fn(Attempt) -> bool) {
        for (_, mut state) in self.open.extract_if(.., |_, state| is_over(state.attempt)) {
            state.fail(superseded(&self.task));
        }
    }
}

/// The phase in which a component finishes its part of a batch.
pub(super) fn last_phase(commits: bool) -> BatchPhase {
    match commits {
        true => BatchPhase::Commit,
        false => BatchPhase::Process,
    }
}

pub(super) fn failure(task: &Task, problem: impl std::fmt::Display) -> Failure {
    task.shared
        .failure(FailureKind::Failed)
        .with_message(problem)
}

fn superseded(task: &Task) -> Failure {
    failure(task, "a later attempt has taken its place")
}
