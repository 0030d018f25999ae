//! A spout task from its start to its end: its source, outcomes, commands and restarts.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Poll};
use std::time::Duration;

use futures_core::Stream;

use super::outputs;
use super::outputs::{SpoutOutbox, is_over_budget, tracked_emits};
use super::positions::StoredPositions;
use super::reopening::Reopening;
use crate::ack::{Failure, FailureKind};
use crate::api::{Positions, Spout, SpoutCollector};
use crate::channel::Signal;
use crate::error::{Error, Result};
use crate::runtime::bolt::upstream::Phase;
use crate::runtime::checkpoint::{Changes, Stage};
use crate::runtime::launcher::{Factory, Launch, Launcher, SpoutKind};
use crate::runtime::restart::Restarts;
use crate::runtime::task::{Task, TaskExit, TaskResult};
use crate::stats::Activity;
use crate::task::{Command, TaskEvent};
use crate::unwind::{catch, catch_async};

/// How long after a failure a spout is taken to be sending replays of its own.
const OWN_REPLAYS: Duration = Duration::from_secs(1);

impl<S: Spout> Launch<SpoutKind> for S {
    fn launcher(factory: Factory<Self>) -> Launcher {
        Launcher::new(move |task| Box::pin(run(task, factory.clone())))
    }
}

async fn run<S: Spout>(task: Task, factory: Factory<S>) -> Result<()> {
    if !task.setup.settings.tracks && task.setup.task_index == 0 {
        tracing::warn!("there are no ackers: tracked emits are acked at once, and never fail");
    }
    let (out, outbox) = outputs::open::<S>(&task);
    let mut spout_task = SpoutTask {
        task: task.clone(),
        out,
        outbox,
        is_active: false,
        source: Source::Open,
        announced: Phase::Flowing,
        leads_to_holder: (task.setup.topology.graph).leads_to_holder(task.setup.component),
        restarts: Restarts::default(),
        reopening: Reopening::default(),
        positions: StoredPositions::default(),
    };
    let mut spout = None;
    let ended = task
        .unless_halted(spout_task.serve(&factory, &mut spout))
        .await;
    task.within_grace(spout_task.stop(&mut spout)).await;
    ended.unwrap_or(Ok(()))
}

#[derive(PartialEq)]
enum Source {
    Open,
    /// It has ended or been lost, or is being drained.
    Ended,
}

/// All of a spout task that outlives a panic.
struct SpoutTask<S: Spout> {
    task: Task,
    out: SpoutCollector<S>,
    outbox: SpoutOutbox<S>,
    /// What this instance of the spout has been told.
    is_active: bool,
    source: Source,
    announced: Phase,
    /// Only bolts that hold inputs wait for replays, so others are not told of them.
    leads_to_holder: bool,
    restarts: Restarts,
    reopening: Reopening,
    positions: StoredPositions,
}

impl<S: Spout> SpoutTask<S> {
    /// `slot` holds the spout for as long as it is owed its outcomes and a `close`.
    async fn serve(&mut self, factory: &Factory<S>, slot: &mut Option<S>) -> Result<()> {
        // On Storm, this task's predecessor may have told the bolts that it was exhausted.
        if self.leads_to_holder {
            self.outbox.broadcast(Signal::Resumed).await;
        }
        loop {
            match self.run_once(factory, slot).await {
                Ok(()) => break,
                Err(TaskExit::Fatal(error)) => return Err(error),
                Err(TaskExit::Restart(cause)) if self.task.has_checkpoints() => {
                    return self.crash(slot, cause).await;
                }
                Err(TaskExit::Restart(cause)) => {
                    let loss = self.loss_of_source(slot, &cause).await;
                    let _ = catch(|| drop(slot.take()));
                    if let Some(error) = loss {
                        self.end_without_source(&error).await;
                        break;
                    }
                    self.restarts
                        .wait(&self.task, &mut self.outbox, cause)
                        .await?;
                }
            }
        }
        if self.task.has_checkpoints() {
            return self.finish_epochs(slot).await;
        }
        self.close(slot).await?;
        self.outbox.broadcast(Signal::Finished).await;
        Ok(())
    }

    /// Leaves the restart to a rollback.
    async fn crash(&mut self, slot: &mut Option<S>, cause: Failure) -> Result<()> {
        let loss = self.loss_of_source(slot, &cause).await;
        let _ = catch(|| drop(slot.take()));
        if let Some(error) = loss {
            return Err(error.into());
        }
        self.task.crash(cause);
        Ok(())
    }

    /// Ends the spout, which is closed only once its last positions are in a checkpoint.
    async fn finish_epochs(&mut self, slot: &mut Option<S>) -> Result<()> {
        let Some(spout) = slot else { return Ok(()) };
        let finished = async {
            self.outbox.broadcast(Signal::Finished).await;
            let changes = self.take_changes(spout)?;
            self.task.finish(changes);
            while !self.positions.are_all_complete() {
                self.outbox.park_or_pump(Activity::Idle).await;
                self.tell_checkpoints(spout).await?;
            }
            Ok(())
        };
        match finished.await {
            Ok(()) => self.close(slot).await,
            Err(TaskExit::Restart(cause)) => self.crash(slot, cause).await,
            Err(TaskExit::Fatal(error)) => Err(error),
        }
    }

    fn take_changes(&mut self, spout: &mut S) -> TaskResult<Changes> {
        if !self.task.setup.spec().resumes {
            return Ok(Changes::default());
        }
        let saved = catch(|| {
            let mut positions = Positions::default();
            spout.save_positions(&mut positions)?;
            self.positions
                .take_changes::<S>(positions, &self.task, &mut self.outbox)
        });
        self.task.check_start(saved, false).map(Changes::from)
    }

    async fn tell_checkpoints(&mut self, spout: &mut S) -> TaskResult {
        while let Some(positions) = self.positions.take_complete(&self.task) {
            let called = self.outbox.call(spout.checkpointed(&positions)).await;
            self.task.check(called)?;
        }
        Ok(())
    }

    /// Takes the task through the end of an epoch, and says whether it may read.
    async fn follow_epochs(&mut self, spout: &mut S) -> TaskResult<bool> {
        self.tell_checkpoints(spout).await?;
        // A request that is under way is in no checkpoint, so none waits for it.
        let waits_for_trees = self.task.rolls_back_failures();
        let has_sent_all =
            self.outbox.is_flushed() && !(waits_for_trees && self.outbox.tracking.has_waiting());
        if self.task.stage() == Stage::Marking && has_sent_all {
            let changes = self.take_changes(spout)?;
            self.task.send_marks();
            self.task.freeze(changes);
        }
        if !waits_for_trees || self.outbox.tracking.pending() == 0 {
            self.task.settle_epoch();
        }
        Ok(self.task.stage() == Stage::Running)
    }

    async fn run_once(&mut self, factory: &Factory<S>, slot: &mut Option<S>) -> TaskResult {
        let (task, is_first) = (self.task.clone(), self.restarts.is_first_start(&self.task));
        if task.has_checkpoints() && task.setup.spec().resumes {
            let loaded = self.positions.load::<S>(&task, &mut self.outbox).await;
            task.check_start(Ok(loaded), is_first)?;
        }
        let made = self.outbox.call(factory.make(&task.context)).await;
        let mut spout = task.check_start(made, is_first)?;
        let opened = self.outbox.call(spout.open(&task.context)).await;
        let mut source = pin!(task.check_start(opened, is_first)?);
        let spout = slot.insert(spout);
        self.is_active = false;
        task.note_ready();
        loop {
            if task.has_checkpoints() && !self.follow_epochs(spout).await? {
                self.outbox.park_or_pump(Activity::Blocked).await;
                continue;
            }
            // This goes before `fail`, which may take its time to emit again.
            self.announce_end();
            self.outbox.end_replays(|| true);
            let chunk_size = self.outbox.start_chunk();
            let heard = self.deliver_outcomes(spout, chunk_size).await?;
            let was_commanded = self.apply_command(spout).await?;
            let read = self.read(spout, source.as_mut(), chunk_size).await?;
            self.outbox.end_chunk(heard.max(read));
            if let Some(mut epochs) = task.epochs().filter(|_| read > 0) {
                epochs.note_read(read);
            }
            self.announce_end();
            if self.is_done() {
                return Ok(());
            }
            if heard + read > 0 || was_commanded {
                self.outbox.yield_if_due().await;
            } else if self.source == Source::Open && !self.may_read() {
                self.outbox.park_or_pump(Activity::Blocked).await;
            } else {
                self.outbox.park_or_pump(Activity::Idle).await;
            }
        }
    }

    /// The error to end the run with, if no fresh spout can take over after this crash.
    async fn loss_of_source(&mut self, slot: &mut Option<S>, cause: &Failure) -> Option<String> {
        if S::HEARS_OUTCOMES {
            return None;
        }
        // Tuples are counted as they leave. Only a spout that may be opened again needs the count,
        // and the others must not wait here for a queue that is stuck.
        if cause.kind() == FailureKind::Panicked
            && slot.as_ref().is_some_and(|it| !it.starts_over())
        {
            self.outbox.flush().await;
        }
        let outputs = &self.task.shared.meter().outputs;
        let sent = outputs.iter().map(|counts| counts.tuples).sum();
        self.reopening.loss(slot.as_ref(), cause, sent)
    }

    /// Sees what was emitted to its outcomes, which this kind of spout need not be there to hear.
    async fn end_without_source(&mut self, error: &str) {
        let patience = self.task.setup.settings.message_timeout;
        (self.task.transport).notify(TaskEvent::SourceLost { error, patience });
        self.source = Source::Ended;
        loop {
            self.announce_end();
            if self.is_done() {
                return;
            }
            self.outbox.park_or_pump(Activity::Idle).await;
        }
    }

    fn is_done(&mut self) -> bool {
        self.announced > Phase::Flowing && self.unheard() == 0 && self.outbox.is_flushed()
    }

    /// Once the source has ended, tells those downstream whether replays are to come.
    fn announce_end(&mut self) {
        let may_replay = self.leads_to_holder && self.outbox.tracking.may_replay();
        let phase = if may_replay {
            Phase::Replaying
        } else {
            Phase::Exhausted
        };
        if self.source == Source::Ended
            && phase != self.announced
            && (phase < self.announced || self.outbox.is_flushed())
        {
            self.announced = phase;
            self.outbox.signal_each(|_, _, _| Some(phase.signal()));
        }
    }

    /// Tracked emits whose outcome the spout has not heard.
    #[inline(always)]
    fn unheard(&mut self) -> u64 {
        tracked_emits::<S>(&mut self.out) - self.outbox.tracking.heard
    }

    #[inline(always)]
    fn may_read(&mut self) -> bool {
        tracked_emits::<S>(&mut self.out) < self.outbox.tracking.most_emits()
    }

    async fn deliver_outcomes(&mut self, spout: &mut S, limit: usize) -> TaskResult<usize> {
        let Self {
            task, out, outbox, ..
        } = self;
        let before = outbox.tracking.heard;
        let last = before + limit as u64;
        while outbox.tracking.heard < last
            && let Some((id, failure)) = outbox.tracking.failed.pop_front()
        {
            outbox.tracking.heard += 1;
            outbox.sends.expect_replays(OWN_REPLAYS);
            task.check(
                outbox
                    .call(async { spout.fail(id, failure, out).await })
                    .await,
            )?;
        }
        let acks = async {
            while outbox.tracking.heard < last
                && let Some(id) = outbox.tracking.acked.pop_front()
            {
                outbox.tracking.heard += 1;
                let mut call = pin!(spout.ack(id, out));
                let first_poll = call.as_mut().poll(&mut task.poll_context());
                match first_poll {
                    Poll::Ready(result) => result?,
                    Poll::Pending => outbox.finish_call(call).await?,
                }
            }
            Ok(())
        };
        task.check(catch_async(acks).await)?;
        Ok((outbox.tracking.heard - before) as usize)
    }

    /// Says whether the spout had to be told anything.
    async fn apply_command(&mut self, spout: &mut S) -> TaskResult<bool> {
        let command = match self.task.setup.mailbox.command() {
            // An inlet has been closed by now, and is read to its end.
            Command::Drain if self.task.setup.spec().endpoint.is_some() => Command::Run,
            command => command,
        };
        if command >= Command::Drain && self.source == Source::Open {
            self.source = Source::Ended;
        }
        let active = command == Command::Run;
        if std::mem::replace(&mut self.is_active, active) == active {
            return Ok(false);
        }
        let out = &mut self.out;
        let called = self.outbox.call(async {
            match active {
                true => spout.activate(out).await,
                false => spout.deactivate(out).await,
            }
        });
        self.task.check(called.await).map(|()| true)
    }

    /// Gives `next` up to `limit` items that the source has ready.
    async fn read(
        &mut self,
        spout: &mut S,
        source: Pin<&mut impl Stream<Item = S::Item>>,
        limit: usize,
    ) -> TaskResult<usize> {
        if !self.is_active || self.source != Source::Open {
            return Ok(0);
        }
        let in_epoch = self
            .task
            .epochs()
            .map_or(usize::MAX, |epochs| epochs.room_to_read());
        let limit = limit.min(self.outbox.room()).min(in_epoch);
        let mut called = catch_async(self.read_until_error(spout, source, limit)).await;
        if S::GENERATOR {
            // Its one call is over, so the task cannot go on with it as after other errors.
            called = called.map(|read| read.map_err(Error::with_restart));
        }
        (self.task.split_result(called)).or_else(|(_, step)| step.map(|()| 1))
    }

    async fn read_until_error(
        &mut self,
        spout: &mut S,
        mut source: Pin<&mut impl Stream<Item = S::Item>>,
        limit: usize,
    ) -> Result<usize> {
        let Self {
            task, out, outbox, ..
        } = self;
        let most_tracked = outbox.tracking.most_emits();
        let (mut left, waker) = (limit, task.waker.clone());
        while left > 0 && tracked_emits::<S>(out) < most_tracked && !is_over_budget::<S>(out) {
            let item = match source.as_mut().poll_next(&mut Context::from_waker(&waker)) {
                Poll::Ready(Some(item)) => item,
                Poll::Ready(None) => {
                    left -= 1;
                    self.source = Source::Ended;
                    break;
                }
                Poll::Pending => {
                    // An inlet has no backlog but what is in its queue.
                    if task.setup.spec().endpoint.is_some() {
                        task.shared.set_caught_up(true);
                    }
                    break;
                }
            };
            left -= 1;
            let mut call = pin!(spout.next(item, out));
            let first_poll = call.as_mut().poll(&mut Context::from_waker(&waker));
            match first_poll {
                Poll::Ready(result) => result?,
                Poll::Pending if S::GENERATOR => {
                    outbox.finish_call(pin!(under_command(task, call))).await?
                }
                Poll::Pending => {
                    outbox.finish_call(call).await?;
                    break;
                }
            }
        }
        Ok(limit - left)
    }

    async fn close(&mut self, slot: &mut Option<S>) -> Result<()> {
        let Some(mut spout) = slot.take() else {
            return Ok(());
        };
        let called = self.outbox.call(async move { spout.close().await }).await;
        self.task.check_end(called)
    }

    /// Fails what is pending when the task ends early. What the spout emits in answer is dropped.
    async fn stop(&mut self, slot: &mut Option<S>) -> Result<()> {
        let Some(spout) = slot else {
            return Ok(());
        };
        self.outbox.pump();
        self.outbox.tracking.stop();
        self.outbox.sends.discarding = true;
        self.outbox.pump();
        let tracking = &self.outbox.tracking;
        let owed = tracking.heard + (tracking.acked.len() + tracking.failed.len()) as u64;
        let mut step = Ok(0);
        while step.is_ok() && self.outbox.tracking.heard < owed {
            let left = owed - self.outbox.tracking.heard;
            step = self.deliver_outcomes(spout, left as usize).await;
        }
        match step {
            Ok(_) => self.close(slot).await,
            Err(TaskExit::Fatal(error)) => Err(error),
            Err(TaskExit::Restart(_)) => Ok(()),
        }
    }
}

/// A generator never returns to the loop, so commands act on its one call.
async fn under_command(
    task: &Task,
    mut next: Pin<&mut impl Future<Output = Result<()>>>,
) -> Result<()> {
    poll_fn(|cx| match task.setup.mailbox.command() {
        Command::Pause => Poll::Pending,
        Command::Run => next.as_mut().poll(cx),
        Command::Drain | Command::Halt => Poll::Ready(Ok(())),
    })
    .await
}
