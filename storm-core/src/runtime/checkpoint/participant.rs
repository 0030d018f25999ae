//! Obeys the coordinator for one task. It is polled together with the component, so an order to stop
//! takes effect whatever that is waiting for.

use std::future::poll_fn;
use std::pin::pin;
use std::task::{Context, Poll};

use futures_core::future::BoxFuture;
use parking_lot::MutexGuard;
use tokio::time::Instant;

use super::REPEAT;
use super::epochs::{Epochs, Publish, Stage};
use crate::ack::{AckDeltas, FailureKind};
use crate::channel::{Attempt, Body, Content, Control, Gate, Report, Signal, Step, TaskId};
use crate::error::Result;
use crate::runtime::deadline::Deadline;
use crate::runtime::restart::Restarts;
use crate::runtime::setup::TaskFuture;
use crate::runtime::task::{Task, TaskExit};
use crate::store::{Session, Staged};
use crate::task::{Command, Outgoing, TaskEvent};
use crate::unwind::{catch, catch_async};

pub(crate) async fn run(task: Task, coordinator: TaskId) -> Result<()> {
    let mut participant = Participant {
        task,
        coordinator,
        component: None,
        work: None,
        staged: None,
        answers: Vec::new(),
        request: Deadline::default(),
        requested: None,
        restarts: Restarts::default(),
        starting: None,
        is_ending: false,
    };
    poll_fn(|cx| participant.poll(cx)).await
}

/// What carrying out an order leaves.
#[derive(Default)]
struct Worked {
    session: Option<Session>,
    staged: Option<(Staged, Option<Publish>)>,
}

struct Participant {
    task: Task,
    coordinator: TaskId,
    component: Option<TaskFuture>,
    /// The order that is being carried out in the background.
    work: Option<(Attempt, Step, BoxFuture<'static, Result<Worked>>)>,
    staged: Option<(Staged, Option<Publish>)>,
    /// The latest answer to each kind of order, for when that is repeated.
    answers: Vec<(Step, Control)>,
    request: Deadline,
    /// Its last request, and when it made that.
    requested: Option<(Control, Instant)>,
    restarts: Restarts,
    /// The order to run, until the component is ready.
    starting: Option<Attempt>,
    is_ending: bool,
}

impl Participant {
    fn epochs(&self) -> MutexGuard<'_, Epochs> {
        self.task
            .epochs()
            .expect("a participant's task has checkpoints")
    }

    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Result<()>> {
        while let Some((_, order)) = self.task.setup.mailbox.take_control() {
            self.obey(order);
        }
        // A sender has had the order to run, which on Storm may wait behind its tuples.
        if self.task.stage() == Stage::Stopped && self.task.setup.mailbox.has_messages() {
            self.start();
        }
        self.poll_work(cx)?;
        if let Some(Poll::Ready(ended)) = self.component.as_mut().map(|it| it.as_mut().poll(cx)) {
            self.component = None;
            ended?;
        }
        if self.component.is_none()
            && (self.is_ending || self.task.setup.mailbox.command() == Command::Halt)
        {
            return Poll::Ready(Ok(()));
        }
        let crash = self.epochs().crash.take();
        if let Some(cause) = crash {
            self.restarts.count(&self.task, &cause)?;
        }
        if self.epochs().is_gone {
            self.stand_in();
        }
        self.answer_run();
        self.answer_mark();
        self.request_if_due();
        Poll::Pending
    }

    fn obey(&mut self, Control { attempt, content }: Control) {
        let Content::Order {
            step,
            is_cleaned_up,
        } = content
        else {
            return;
        };
        let stage = self.task.stage();
        let own = self.epochs().attempt;
        if (attempt.era, attempt.id) != (own.era, own.id) {
            if step == Step::Stop && (attempt.era, attempt.id) > (own.era, own.id) {
                self.stop(attempt);
                self.epochs().was_cleaned_up = is_cleaned_up;
            }
            return;
        }
        if let Some((_, answer)) = self
            .answers
            .iter()
            .find(|(done, it)| (*done, it.attempt) == (step, attempt))
        {
            self.task
                .transport
                .control(self.coordinator, answer.clone());
        } else if self.work.is_none() || matches!(step, Step::Mark | Step::End) {
            self.carry_out(step, attempt);
        }
        // The first ones may have been lost.
        if step == Step::Mark && attempt == own && stage >= Stage::Frozen {
            self.task.send_marks();
        }
    }

    fn carry_out(&mut self, step: Step, attempt: Attempt) {
        match step {
            Step::Stop => {}
            Step::Run => {
                self.start();
                self.starting = Some(attempt);
            }
            Step::Mark => {
                self.start();
                self.resume_after(attempt.txid - 1);
                let mut epochs = self.epochs();
                if epochs.attempt == attempt {
                    epochs.stage = epochs.stage.max(Stage::Marking);
                }
            }
            Step::Write => self.write(attempt),
            Step::Commit => self.commit(attempt),
            Step::End => self.is_ending = true,
        }
    }

    fn stop(&mut self, attempt: Attempt) {
        if self.task.stage() != Stage::Stopped {
            self.task.transport.notify(TaskEvent::Restarting);
        }
        let shared = &self.task.shared;
        shared.set_drop_reason(Some(shared.failure(FailureKind::Stopped)));
        let _ = catch(|| drop((self.component.take(), self.work.take(), self.staged.take())));
        shared.set_drop_reason(None);
        shared.meter().pending = 0;
        shared.time.reset();
        self.task.setup.mailbox.begin_attempt(attempt.id);
        self.task
            .transport
            .notify(TaskEvent::RolledBack(attempt.id));
        self.answers.clear();
        self.starting = None;
        // The back-off of a `Retry` keeps the whole topology waiting.
        let delay = self.epochs().roll_back(attempt);
        self.work_on(attempt, Step::Stop, async move {
            if !delay.is_zero() {
                tokio::time::sleep(delay).await;
            }
            Ok(Worked::default())
        });
    }

    fn start(&mut self) {
        if self.task.stage() != Stage::Stopped {
            return;
        }
        self.epochs().start();
        // These are about the inputs of an earlier attempt.
        self.task.shared.collect_into(&mut AckDeltas::default());
        let setup = &self.task.setup;
        if self.epochs().finished_in.is_none() {
            self.component = Some((setup.topology.launchers[setup.component].start)(
                self.task.clone(),
            ));
            return;
        }
        // Its `cleanup` is in a checkpoint, and must not emit again.
        self.epochs().is_gone = true;
        self.epochs().note_work();
        self.task.transport.notify(TaskEvent::Ready);
        for (_, stream, target) in setup.receivers() {
            let body = Body::Signal(Signal::Finished);
            self.task.transport.send(
                Outgoing {
                    stream,
                    target,
                    body,
                },
                &Gate::new(),
            );
        }
    }

    fn resume_after(&mut self, epoch: u64) {
        let mut epochs = self.epochs();
        if (epochs.attempt.txid, epochs.stage) == (epoch, Stage::Settled) {
            epochs.resume();
        }
    }

    fn write(&mut self, attempt: Attempt) {
        self.resume_after(attempt.txid);
        let mut epochs = self.epochs();
        let Some((epoch, changes)) = epochs.take_frozen(attempt.txid) else {
            return;
        };
        let session = epochs.session.take_if(|_| !changes.rows.is_empty());
        drop(epochs);
        self.work_on(attempt, Step::Write, async move {
            let Some(mut session) = session else {
                return Ok(Worked::default());
            };
            let staged = session.stage(epoch, changes.rows).await?;
            Ok(Worked {
                session: Some(session),
                staged: Some((staged, changes.publish)),
            })
        });
    }

    fn commit(&mut self, attempt: Attempt) {
        let staged = self.staged.take();
        let session = self.epochs().session.take_if(|_| staged.is_some());
        self.work_on(attempt, Step::Commit, async move {
            let session = match session.zip(staged) {
                None => None,
                Some((session, (staged, Some(publish)))) => Some(publish(session, staged).await?),
                Some((mut session, (staged, None))) => {
                    session.apply(staged).await.map(|()| Some(session))?
                }
            };
            Ok(Worked {
                session,
                staged: None,
            })
        });
    }

    fn work_on(
        &mut self,
        attempt: Attempt,
        step: Step,
        work: impl Future<Output = Result<Worked>> + Send + 'static,
    ) {
        self.work = Some((attempt, step, Box::pin(work)));
    }

    fn poll_work(&mut self, cx: &mut Context<'_>) -> Result<()> {
        let Some((attempt, step, work)) = &mut self.work else {
            return Ok(());
        };
        let Poll::Ready(called) = pin!(catch_async(work)).poll(cx) else {
            return Ok(());
        };
        let (attempt, step) = (*attempt, *step);
        self.work = None;
        let content = match self.task.split_result(called) {
            Err((_, Err(TaskExit::Fatal(error)))) => return Err(error),
            Err((failure, _)) => Content::Failed(failure),
            Ok(Worked { session, staged }) => {
                let bytes = staged
                    .as_ref()
                    .map_or(0, |(staged, _)| staged.changes.bytes() as u64);
                self.staged = staged;
                let mut epochs = self.epochs();
                epochs.session = session.or(epochs.session.take());
                if step == Step::Commit {
                    epochs.committed = Some(attempt.txid);
                }
                Content::Done(
                    step,
                    Report {
                        bytes,
                        ..Report::default()
                    },
                )
            }
        };
        self.answer(step, attempt, content);
        Ok(())
    }

    /// Acks the inputs and passes the marks of a component that has ended or crashed.
    fn stand_in(&mut self) {
        let mut deltas = AckDeltas::default();
        self.task.shared.collect_into(&mut deltas);
        while let Some(message) = self.task.take_message() {
            match message.body {
                Body::Signal(_) => {}
                Body::Probe(probe) => deltas.add(probe.root, -1),
                Body::Batch(batch) => {
                    for (root, run) in batch.runs() {
                        deltas.add_to(root.into(), -(run.len() as i64));
                    }
                    let mut epochs = self.epochs();
                    // Only a sender whose process has restarted can have more after its end.
                    epochs.finished_in = None;
                    epochs.fail(
                        self.task
                            .shared
                            .failure(FailureKind::Failed)
                            .with_message("it has had input after its end"),
                    );
                }
            }
        }
        if !deltas.is_empty() {
            self.task.transport.report(deltas);
        }
        if self.task.has_all_marks() {
            self.task.send_marks();
            self.epochs().freeze_without_component();
        }
        self.task.settle_epoch();
    }

    fn answer_run(&mut self) {
        let has_started = self
            .task
            .epochs()
            .is_some_and(|epochs| epochs.is_ready || epochs.is_gone);
        if let Some(attempt) = self.starting.take_if(|_| has_started) {
            self.answer(
                Step::Run,
                attempt,
                Content::Done(Step::Run, Report::default()),
            );
        }
    }

    fn answer_mark(&mut self) {
        let epochs = self.epochs();
        let attempt = epochs.attempt;
        if epochs.stage != Stage::Settled
            || self
                .answers
                .iter()
                .any(|(step, it)| (*step, it.attempt) == (Step::Mark, attempt))
        {
            return;
        }
        let report = Report {
            is_finished: epochs.finished_in.is_some(),
            is_cleaned_up: epochs.finished_in.is_some() || epochs.repeats_cleanup(),
            bytes: 0,
        };
        let content =
            (epochs.failure.clone()).map_or(Content::Done(Step::Mark, report), Content::Failed);
        drop(epochs);
        self.answer(Step::Mark, attempt, content);
    }

    fn answer(&mut self, step: Step, attempt: Attempt, content: Content) {
        let answer = Control { attempt, content };
        self.answers.retain(|(earlier, _)| *earlier != step);
        self.answers.push((step, answer.clone()));
        self.task.transport.control(self.coordinator, answer);
    }

    /// Asks for the end of the epoch, or for a first order.
    fn request_if_due(&mut self) {
        let epochs = self.epochs();
        let (attempt, content, due) = match (epochs.stage, epochs.due) {
            _ if epochs.attempt.id == 0 => (epochs.attempt, Content::Lost, Instant::now()),
            (Stage::Running, Some(due)) => (
                epochs.attempt,
                Content::Wanted {
                    is_urgent: epochs.is_urgent,
                },
                due,
            ),
            _ => {
                drop(epochs);
                return self.request.clear();
            }
        };
        drop(epochs);
        let request = Control { attempt, content };
        let last = self.requested.as_ref().filter(|(last, _)| *last == request);
        let due = last.map_or(due, |(_, at)| *at + REPEAT);
        self.request.set(due);
        if due <= Instant::now() || self.request.poll_elapsed(&self.task).is_some() {
            self.requested = Some((request.clone(), Instant::now()));
            self.task.transport.control(self.coordinator, request);
            self.request.set(Instant::now() + REPEAT);
            self.request.wake_when_elapsed(&self.task);
        }
    }
}
