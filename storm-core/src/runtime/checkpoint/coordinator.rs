//! The task that ends epochs, records which are complete, and rolls the others back.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::REPEAT;
use crate::ack::{Failure, FailureKind};
use crate::backoff::Backoff;
use crate::channel::{Attempt, Content, Control, Report, Step, TaskId};
use crate::error::{Error, Result};
use crate::graph::{ComponentSpec, Role};
use crate::runtime::deadline::Deadline;
use crate::runtime::launcher::Launcher;
use crate::runtime::task::Task;
use crate::runtime::yielding::park;
use crate::stats::Completion;
use crate::store::{Contents, Rows, Session, format, keep_second, recover};
use crate::task::{TaskEvent, WARNING_PERIOD, Warning, WarningKind};

const BACKOFF: Backoff = Backoff::millis(10, 5_000);
/// How long the other tasks get to hear of their records' failures, once one has failed its mark.
const FAILURE_GRACE: Duration = Duration::from_secs(1);
/// How long an epoch may go on while the checkpoint before it is still being written.
const STORE_PATIENCE: Duration = Duration::from_secs(10);
const ROLLBACKS_BEFORE_WARNING: u32 = 3;

/// It is stored, so its names must stay.
#[derive(Serialize, Deserialize)]
struct Record {
    era: u64,
    attempt: u64,
    /// The last epoch that is complete.
    complete: u64,
    /// The components whose `cleanup` is in that epoch or before, with no input since.
    cleaned_up: BTreeSet<String>,
}

pub(crate) fn launcher() -> Launcher {
    Launcher::new(|task| {
        Box::pin(async move {
            let run = async { Coordinator::open(task.clone()).await?.run().await };
            task.unless_halted(run).await.unwrap_or(Ok(()))
        })
    })
}

type Reports = BTreeMap<TaskId, Report>;

/// Why an attempt cannot go on.
enum Interruption {
    RollBack(Failure),
    Fatal(Error),
}

impl From<Error> for Interruption {
    fn from(error: Error) -> Self {
        Self::Fatal(error)
    }
}

struct Coordinator {
    task: Task,
    session: Session,
    record: Record,
    /// Every other task.
    tasks: Vec<TaskId>,
    /// The latest epoch whose end has been ordered in this attempt, and when.
    marked: Option<(u64, Instant)>,
    /// The epoch whose interval is over, and since when.
    due: Option<(u64, Instant)>,
    /// The replies to that order that came while an earlier one was under way.
    early: Vec<(TaskId, Control)>,
    rollbacks_in_a_row: u32,
    warned_at: Option<Instant>,
}

impl Coordinator {
    async fn open(task: Task) -> Result<Self> {
        let owner = task.context.as_owner();
        let (session, mut stored) =
            Session::open::<(), Record>(owner, Contents::Checkpoints, None, keep_second).await?;
        let first = || Record {
            era: SystemTime::UNIX_EPOCH
                .elapsed()
                .unwrap_or_default()
                .as_micros() as u64,
            attempt: 0,
            complete: 0,
            cleaned_up: BTreeSet::new(),
        };
        let tasks = (0..task.setup.component)
            .flat_map(|index| task.setup.layout.tasks(index).iter().copied());
        Ok(Self {
            session,
            record: stored.pop().map_or_else(first, |((), record)| record),
            tasks: tasks.collect(),
            marked: None,
            due: None,
            early: Vec::new(),
            rollbacks_in_a_row: 0,
            warned_at: None,
            task,
        })
    }

    async fn run(mut self) -> Result<()> {
        loop {
            let cause = match self.attempt().await {
                Ok(()) => return Ok(()),
                Err(Interruption::Fatal(error)) => return Err(error),
                Err(Interruption::RollBack(cause)) => cause,
            };
            self.rollbacks_in_a_row = self.rollbacks_in_a_row.saturating_add(1);
            self.task.shared.meter().restarts += 1;
            self.task.transport.note_activity();
            tracing::warn!(
                "rolling back to checkpoint {}: {cause}",
                self.record.complete
            );
            if self.rollbacks_in_a_row >= ROLLBACKS_BEFORE_WARNING {
                let message = format!(
                    "the topology has been rolled back {} times in a row, last as a tuple {cause}: mend \
                     the cause, or let `Retry::times` send such tuples to a bolt for dead letters",
                    self.rollbacks_in_a_row
                );
                self.warn(WarningKind::Replays, cause.component(), message);
            }
            tokio::time::sleep(BACKOFF.after(self.rollbacks_in_a_row)).await;
        }
    }

    /// Runs the topology from the last complete epoch to its end.
    async fn attempt(&mut self) -> Result<(), Interruption> {
        (self.record.attempt, self.marked) = (self.record.attempt + 1, None);
        self.due = None;
        self.early.clear();
        self.store_record().await?;
        let mut epoch = self.record.complete + 1;
        self.ask(Step::Stop, epoch).await?;
        let owner = self.task.context.as_owner();
        let components = &self.task.setup.topology.components()[..self.task.setup.component];
        for spec in components.iter().filter(|spec| spec.is_in_checkpoints()) {
            recover(&owner, &spec.id, self.attempt_at(epoch)).await?;
        }
        self.task.transport.notify(TaskEvent::Ready);
        // Records would time out before a bolt that takes long to load its state.
        for role in [Role::Bolt, Role::Spout] {
            let tasks = self
                .tasks
                .iter()
                .copied()
                .filter(|&task| self.component_of(task).role == role);
            self.ask_only(tasks.collect(), Step::Run, epoch).await?;
        }
        let mut earliest_end = Instant::now();
        loop {
            let since = self.await_request(epoch, earliest_end).await?;
            let asked = Instant::now();
            let marked = self.ask(Step::Mark, epoch).await?;
            // The spouts read for at least as long as they have paused, however short the interval.
            earliest_end = Instant::now() + asked.elapsed().min(STORE_PATIENCE);
            let written = self.ask(Step::Write, epoch).await?;
            let bytes = written.values().map(|report| report.bytes).sum();
            self.record.cleaned_up = self.cleaned_up(&marked);
            self.record.complete = epoch;
            self.store_record().await?;
            self.task.shared.meter().checkpoint = Some(Completion::now(epoch, since, bytes));
            self.task.transport.note_activity();
            self.ask(Step::Commit, epoch).await?;
            self.rollbacks_in_a_row = 0;
            if marked.values().all(|report| report.is_finished) {
                self.tell(&self.tasks, Step::End, epoch);
                return Ok(());
            }
            epoch += 1;
        }
    }

    async fn store_record(&mut self) -> Result<()> {
        let mut changes = Rows::default();
        format::push_change(&mut changes, &(), Some(&self.record))?;
        self.session.commit(changes).await
    }

    fn attempt_at(&self, epoch: u64) -> Attempt {
        Attempt {
            era: self.record.era,
            txid: epoch,
            id: self.record.attempt,
        }
    }

    fn cleaned_up(&self, marked: &Reports) -> BTreeSet<String> {
        let ids = |wanted| {
            let tasks = marked
                .iter()
                .filter(move |(_, report)| report.is_cleaned_up == wanted);
            BTreeSet::from_iter(tasks.map(|(&task, _)| &self.component_of(task).id))
        };
        ids(true)
            .difference(&ids(false))
            .map(|id| id.to_string())
            .collect()
    }

    fn tell(&self, tasks: &[TaskId], step: Step, epoch: u64) {
        for &task in tasks {
            let is_cleaned_up = self
                .record
                .cleaned_up
                .contains(&*self.component_of(task).id);
            let order = Control {
                attempt: self.attempt_at(epoch),
                content: Content::Order {
                    step,
                    is_cleaned_up,
                },
            };
            self.task.transport.control(task, order);
        }
    }

    /// Waits until the end of `epoch` has been ordered, and says when it was. Only an urgent request
    /// has that done before `earliest_end`.
    async fn await_request(
        &mut self,
        epoch: u64,
        earliest_end: Instant,
    ) -> Result<Instant, Interruption> {
        let mut rest = Deadline::default();
        rest.set(earliest_end);
        loop {
            let is_due = self.due.is_some_and(|(due, _)| due == epoch);
            if is_due && (earliest_end <= Instant::now() || rest.poll_elapsed(&self.task).is_some())
            {
                self.order_mark(epoch);
            }
            if let Some((_, since)) = self.marked.filter(|(marked, _)| *marked == epoch) {
                return Ok(since);
            }
            match self.task.setup.mailbox.take_control() {
                Some((sender, control)) => self.hear(sender, control)?,
                None => park().await,
            }
        }
    }

    fn order_mark(&mut self, epoch: u64) {
        if self.marked.is_none_or(|(marked, _)| marked < epoch) {
            self.marked = Some((epoch, Instant::now()));
            self.tell(&self.tasks, Step::Mark, epoch);
        }
    }

    /// Deals with all but the replies to the order that is under way.
    fn hear(&mut self, sender: TaskId, control: Control) -> Result<(), Interruption> {
        let epoch = control.attempt.txid;
        match control.content {
            Content::Lost => return Err(self.loss_of(sender)),
            _ if control.attempt != self.attempt_at(epoch) => {}
            Content::Wanted { is_urgent } => {
                self.due.take_if(|(due, _)| *due < epoch);
                let (due, since) = *self.due.get_or_insert((epoch, Instant::now()));
                // These do not wait for the checkpoint before, so a store that is away stops the spouts.
                if is_urgent || (due == epoch && since.elapsed() >= STORE_PATIENCE) {
                    self.order_mark(epoch);
                }
            }
            Content::Done(Step::Mark, _) | Content::Failed(_) if epoch > self.record.complete => {
                self.early.push((sender, control));
            }
            _ => {}
        }
        Ok(())
    }

    /// Gives an order, and waits until all tasks have carried it out.
    async fn ask(&mut self, step: Step, epoch: u64) -> Result<Reports, Interruption> {
        self.ask_only(self.tasks.clone(), step, epoch).await
    }

    async fn ask_only(
        &mut self,
        tasks: Vec<TaskId>,
        step: Step,
        epoch: u64,
    ) -> Result<Reports, Interruption> {
        let (mut awaited, since) = (BTreeSet::from_iter(tasks.iter().copied()), Instant::now());
        let mut reports = Reports::new();
        let (mut repeat, mut cause, mut early) = (Deadline::default(), None, Vec::new());
        match step {
            Step::Mark => early = std::mem::take(&mut self.early),
            _ => self.tell(&tasks, step, epoch),
        }
        while !awaited.is_empty() {
            let Some((sender, control)) = early
                .pop()
                .or_else(|| self.task.setup.mailbox.take_control())
            else {
                repeat.set_unless_running(REPEAT);
                match repeat.poll_elapsed(&self.task) {
                    None => park().await,
                    Some(_) if cause.is_some() => break,
                    Some(_) => {
                        repeat.clear();
                        self.tell(&tasks, step, epoch);
                        self.warn_if_overdue(since, awaited.first());
                    }
                }
                continue;
            };
            let is_answer = control.attempt == self.attempt_at(epoch);
            match control.content {
                Content::Lost if step == Step::Stop && awaited.contains(&sender) => {}
                Content::Done(done, report) if is_answer && done == step => {
                    if awaited.remove(&sender) {
                        reports.insert(sender, report);
                    }
                }
                Content::Failed(failure) if is_answer => {
                    awaited.remove(&sender);
                    if cause.is_none() {
                        repeat.set(Instant::now() + FAILURE_GRACE);
                        cause = Some(failure);
                    }
                }
                _ => self.hear(sender, control)?,
            }
        }
        cause.map_or(Ok(reports), |cause| Err(Interruption::RollBack(cause)))
    }

    fn component_of(&self, task: TaskId) -> &ComponentSpec {
        let setup = &self.task.setup;
        let mut components = setup.topology.components().iter().enumerate();
        let found = components.find(|(index, _)| setup.layout.tasks(*index).contains(&task));
        found.map_or(setup.spec(), |(_, spec)| spec)
    }

    fn loss_of(&self, task: TaskId) -> Interruption {
        let failure =
            Failure::new(FailureKind::Failed).with_component(&*self.component_of(task).id);
        Interruption::RollBack(
            failure.with_message(format_args!("the process of task {task} has restarted")),
        )
    }

    fn warn_if_overdue(&mut self, since: Instant, awaited: Option<&TaskId>) {
        let timeout = self.task.setup.settings.message_timeout;
        if let Some(&task) = awaited.filter(|_| since.elapsed() > timeout) {
            let component = self.component_of(task).id.clone();
            let message = format!(
                "a checkpoint has waited for `{component}` for over {timeout:?}: look for a call that hangs, \
                 a ticket that is kept, or a store or target that is away"
            );
            self.warn(WarningKind::Checkpoints, Some(&component), message);
        }
    }

    fn warn(&mut self, kind: WarningKind, component: Option<&str>, message: String) {
        if self
            .warned_at
            .is_none_or(|at| at.elapsed() >= WARNING_PERIOD)
        {
            self.warned_at = Some(Instant::now());
            let component = component
                .unwrap_or(self.task.context.component_id())
                .to_owned();
            let warning = Warning {
                kind,
                component,
                message,
            };
            tracing::warn!("{warning}");
            self.task.transport.notify(TaskEvent::Warning(&warning));
        }
    }
}
