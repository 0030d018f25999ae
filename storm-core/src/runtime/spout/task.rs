//! A spout task from its start to its end: its source, outcomes, commands and restarts.

use std::time::Duration;

use super::instance::{self, Call, Instance};
use super::outputs::{SpoutOpener, SpoutOutbox};
use super::positions::StoredPositions;
use super::reopening::Reopening;
use crate::ack::{Failure, FailureKind};
use crate::api::{Positions, Spout};
use crate::channel::Signal;
use crate::error::{Error, Result};
use crate::runtime::TaskFuture;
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
        Launcher::new(move |task| {
            let factory = factory.clone();
            launch(
                task,
                Box::new(move |opener| instance::open(&factory, opener)),
            )
        })
    }
}

type Open = Box<dyn FnOnce(&mut SpoutOpener<'_>) -> Box<dyn Instance> + Send>;

#[inline(never)]
fn launch(task: Task, open: Open) -> TaskFuture {
    Box::pin(async move {
        if !task.setup.settings.tracks && task.setup.task_index == 0 {
            tracing::warn!("there are no ackers: tracked emits are acked at once, and never fail");
        }
        let mut opener = SpoutOpener::new(&task);
        let mut spout = SpoutTask {
            task: task.clone(),
            instance: open(&mut opener),
            hears_outcomes: opener.ids.is_some(),
            outbox: opener.into_outbox(),
            is_active: false,
            source: Source::Open,
            announced: Phase::Flowing,
            leads_to_holder: (task.setup.topology.graph).leads_to_holder(task.setup.component),
            restarts: Restarts::default(),
            reopening: Reopening::default(),
            positions: StoredPositions::default(),
        };
        let ended = task.unless_halted(spout.serve()).await;
        task.within_grace(spout.stop()).await;
        ended.unwrap_or(Ok(()))
    })
}

#[derive(PartialEq)]
enum Source {
    Open,
    /// It has ended or been lost, or is being drained.
    Ended,
}

/// All of a spout task that outlives a panic.
struct SpoutTask {
    task: Task,
    instance: Box<dyn Instance>,
    outbox: SpoutOutbox,
    hears_outcomes: bool,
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

impl SpoutTask {
    async fn serve(&mut self) -> Result<()> {
        // On Storm, this task's predecessor may have told the bolts that it was exhausted.
        if self.leads_to_holder {
            self.outbox.broadcast(Signal::Resumed).await;
        }
        loop {
            let ran = self.run_once().await;
            let _ = catch(|| self.instance.drop_source());
            match ran {
                Ok(()) => break,
                Err(TaskExit::Fatal(error)) => return Err(error),
                Err(TaskExit::Restart(cause)) if self.task.has_checkpoints() => {
                    return self.crash(cause).await;
                }
                Err(TaskExit::Restart(cause)) => {
                    let loss = self.loss_of_source(&cause).await;
                    let _ = catch(|| self.instance.drop_spout());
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
            return self.finish_epochs().await;
        }
        self.close().await?;
        self.outbox.broadcast(Signal::Finished).await;
        Ok(())
    }

    /// Leaves the restart to a rollback.
    async fn crash(&mut self, cause: Failure) -> Result<()> {
        let loss = self.loss_of_source(&cause).await;
        let _ = catch(|| self.instance.drop_spout());
        if let Some(error) = loss {
            return Err(error.into());
        }
        self.task.crash(cause);
        Ok(())
    }

    /// Ends the spout, which is closed only once its last positions are in a checkpoint.
    async fn finish_epochs(&mut self) -> Result<()> {
        if !self.instance.is_open() {
            return Ok(());
        }
        let finished = async {
            self.outbox.broadcast(Signal::Finished).await;
            let changes = self.take_changes()?;
            self.task.finish(changes);
            while !self.positions.are_all_complete() {
                self.outbox.park_or_pump(Activity::Idle).await;
                self.tell_checkpoints().await?;
            }
            Ok(())
        };
        match finished.await {
            Ok(()) => self.close().await,
            Err(TaskExit::Restart(cause)) => self.crash(cause).await,
            Err(TaskExit::Fatal(error)) => Err(error),
        }
    }

    fn take_changes(&mut self) -> TaskResult<Changes> {
        if !self.task.setup.spec().resumes {
            return Ok(Changes::default());
        }
        let saved = catch(|| {
            let mut positions = Positions::default();
            self.instance.save_positions(&mut positions)?;
            self.positions
                .take_changes(positions, &self.task, &mut self.outbox)
        });
        self.task.check_start(saved, false).map(Changes::from)
    }

    async fn tell_checkpoints(&mut self) -> TaskResult {
        while let Some(positions) = self.positions.take_complete(&self.task) {
            let called = self
                .outbox
                .call(self.instance.call(Call::Checkpointed(&positions)))
                .await;
            self.task.check(called)?;
        }
        Ok(())
    }

    /// Takes the task through the end of an epoch, and says whether it may read.
    async fn follow_epochs(&mut self) -> TaskResult<bool> {
        self.tell_checkpoints().await?;
        // A request that is under way is in no checkpoint, so none waits for it.
        let waits_for_trees = self.task.rolls_back_failures();
        let has_sent_all =
            self.outbox.is_flushed() && !(waits_for_trees && self.outbox.tracking.has_waiting());
        if self.task.stage() == Stage::Marking && has_sent_all {
            let changes = self.take_changes()?;
            self.task.send_marks();
            self.task.freeze(changes);
        }
        if !waits_for_trees || self.outbox.tracking.pending() == 0 {
            self.task.settle_epoch();
        }
        Ok(self.task.stage() == Stage::Running)
    }

    async fn run_once(&mut self) -> TaskResult {
        let (task, is_first) = (self.task.clone(), self.restarts.is_first_start(&self.task));
        if task.has_checkpoints() && task.setup.spec().resumes {
            let loaded = self.positions.load(&task, &mut self.outbox).await;
            task.check_start(Ok(loaded), is_first)?;
        }
        let opened = self.outbox.call(self.instance.open(&task.context)).await;
        task.check_start(opened, is_first)?;
        self.is_active = false;
        task.note_ready();
        loop {
            if task.has_checkpoints() && !self.follow_epochs().await? {
                self.outbox.park_or_pump(Activity::Blocked).await;
                continue;
            }
            // This goes before `fail`, which may take its time to emit again.
            self.announce_end();
            self.outbox.end_replays(|| true);
            let chunk_size = self.outbox.start_chunk();
            let heard = self.deliver_outcomes(chunk_size).await?;
            let was_commanded = self.apply_command().await?;
            let read = self.read(chunk_size).await?;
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
    async fn loss_of_source(&mut self, cause: &Failure) -> Option<String> {
        if self.hears_outcomes {
            return None;
        }
        // Tuples are counted as they leave. Only a spout that may be opened again needs the count,
        // and the others must not wait here for a queue that is stuck.
        if cause.kind() == FailureKind::Panicked && self.instance.starts_over() == Some(false) {
            self.outbox.flush().await;
        }
        let outputs = &self.task.shared.meter().outputs;
        let sent = outputs.iter().map(|counts| counts.tuples).sum();
        self.reopening.loss(
            self.instance.starts_over(),
            self.instance.is_generator(),
            cause,
            sent,
        )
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
    fn unheard(&mut self) -> u64 {
        self.instance.tracked_emits() - self.outbox.tracking.heard
    }

    fn may_read(&mut self) -> bool {
        self.instance.tracked_emits() < self.outbox.tracking.most_emits()
    }

    async fn deliver_outcomes(&mut self, limit: usize) -> TaskResult<usize> {
        let Self {
            task,
            instance,
            outbox,
            ..
        } = self;
        let before = outbox.tracking.heard;
        let last = before + limit as u64;
        while outbox.tracking.heard < last
            && let Some((key, failure)) = outbox.tracking.failed.pop_front()
        {
            outbox.tracking.heard += 1;
            outbox.sends.expect_replays(OWN_REPLAYS);
            let call = instance.fail(key, failure, &mut outbox.tracking);
            task.check(outbox.call(call).await)?;
        }
        if outbox.tracking.heard < outbox.tracking.concluded {
            task.check(catch_async(instance.ack(last, outbox)).await)?;
        }
        Ok((outbox.tracking.heard - before) as usize)
    }

    /// Says whether the spout had to be told anything.
    async fn apply_command(&mut self) -> TaskResult<bool> {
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
        let call = if active {
            Call::Activate
        } else {
            Call::Deactivate
        };
        let called = self.outbox.call(self.instance.call(call));
        self.task.check(called.await).map(|()| true)
    }

    /// Gives `next` up to `limit` items that the source has ready.
    async fn read(&mut self, limit: usize) -> TaskResult<usize> {
        if !self.is_active || self.source != Source::Open {
            return Ok(0);
        }
        let in_epoch = self
            .task
            .epochs()
            .map_or(usize::MAX, |epochs| epochs.room_to_read());
        let limit = limit.min(self.outbox.room()).min(in_epoch);
        let mut called = catch_async(self.instance.read(limit, &mut self.outbox)).await;
        if self.instance.is_generator() {
            // Its one call is over, so the task cannot go on with it as after other errors.
            called = called.map(|read| read.map_err(Error::with_restart));
        }
        let read = match self.task.split_result(called) {
            Ok(read) => read,
            Err((_, step)) => return step.map(|()| 1),
        };
        if read.has_ended {
            self.source = Source::Ended;
        }
        Ok(read.items)
    }

    async fn close(&mut self) -> Result<()> {
        if !self.instance.is_open() {
            return Ok(());
        }
        let called = self.outbox.call(self.instance.call(Call::Close)).await;
        self.task.check_end(called)
    }

    /// Fails what is pending when the task ends early. What the spout emits in answer is dropped.
    async fn stop(&mut self) -> Result<()> {
        let _ = catch(|| self.instance.drop_source());
        if !self.instance.is_open() {
            return Ok(());
        }
        self.outbox.pump();
        self.outbox.tracking.stop();
        self.outbox.sends.discarding = true;
        self.outbox.pump();
        let owed = self.outbox.tracking.concluded;
        let mut step = Ok(0);
        while step.is_ok() && self.outbox.tracking.heard < owed {
            let left = owed - self.outbox.tracking.heard;
            step = self.deliver_outcomes(left as usize).await;
        }
        match step {
            Ok(_) => self.close().await,
            Err(TaskExit::Fatal(error)) => Err(error),
            Err(TaskExit::Restart(_)) => Ok(()),
        }
    }
}
