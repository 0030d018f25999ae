//! A bolt task from its start to its end: inputs, ticks, the two phases of the end, restarts.

use std::task::Poll;

use tokio::time::Instant;

use super::ending::{EndStep, Ending, Situation};
use super::instance::{self, Call, Instance, Work};
use super::operator::Operator;
use super::outputs::{BoltOutbox, Opener};
use super::upstream::{Phase, Upstream};
use crate::ack::{Anchor, Failure, FailureKind};
use crate::channel::{Body, Message, Probe, Signal, Stamp};
use crate::error::Result;
use crate::graph::Timing;
use crate::runtime::TaskFuture;
use crate::runtime::checkpoint::Stage;
use crate::runtime::deadline::Deadline;
use crate::runtime::launcher::{Factory, Launcher};
use crate::runtime::restart::Restarts;
use crate::runtime::task::{Task, TaskExit, TaskResult};
use crate::runtime::time::Watermark;
use crate::runtime::trees::Warnings;
use crate::stats::Activity;
use crate::unwind::catch;

pub(crate) fn launcher<O: Operator>(factory: Factory<O>) -> Launcher {
    Launcher::new(move |task| Box::pin(run(task, factory.clone())))
}

pub(crate) fn run<O: Operator>(task: Task, factory: Factory<O>) -> TaskFuture {
    launch(
        task,
        Box::new(move |opener| instance::open(&factory, opener)),
    )
}

type Open = Box<dyn FnOnce(&mut Opener<'_>) -> Box<dyn Instance> + Send>;

#[inline(never)]
fn launch(task: Task, open: Open) -> TaskFuture {
    Box::pin(async move {
        let mut opener = Opener::new(&task);
        let mut bolt = BoltTask {
            instance: open(&mut opener),
            outbox: opener.into_outbox(),
            owes_cleanup: false,
            upstream: Upstream::of(&task),
            task: task.clone(),
            ending: Ending::new(&task),
            failed_releases: 0,
            has_ended_epoch: false,
            probes: Vec::new(),
            tick: Deadline::default(),
            restarts: Restarts::default(),
            warnings: Warnings::default(),
        };
        let ended = task.unless_halted(bolt.serve()).await;
        task.shared
            .set_drop_reason(Some(task.shared.failure(FailureKind::Stopped)));
        task.within_grace(bolt.clean_up()).await;
        if let Err(error) = bolt.drop_operator() {
            task.context.report_error(error);
        }
        bolt.outbox.pump();
        ended.unwrap_or(Ok(()))
    })
}

/// A fold whose last windows crash it this often would otherwise restart for ever.
const MOST_FAILED_RELEASES: u32 = 5;

/// What one round of the loop came to.
enum Round {
    Worked,
    FoundNothing,
    Finished,
}

/// All of a bolt task that outlives a panic.
struct BoltTask {
    task: Task,
    instance: Box<dyn Instance>,
    outbox: BoltOutbox,
    owes_cleanup: bool,
    upstream: Upstream,
    ending: Ending,
    failed_releases: u32,
    /// Whether the operator has been told that the current epoch has no more input.
    has_ended_epoch: bool,
    /// The probes that wait for the operator's store.
    probes: Vec<Probe>,
    tick: Deadline,
    restarts: Restarts,
    warnings: Warnings,
}

impl BoltTask {
    async fn serve(&mut self) -> Result<()> {
        loop {
            let step = match self.start().await {
                Ok(()) => self.work().await,
                Err(exit) => Err(exit),
            };
            match step {
                Ok(()) => break,
                Err(TaskExit::Fatal(error)) => return Err(error),
                Err(TaskExit::Restart(cause)) => {
                    self.discard(&cause).await;
                    self.outbox.set_stamp(Stamp::NONE);
                    if self.task.has_checkpoints() {
                        self.leave_to_rollback(cause).await;
                        return Ok(());
                    }
                    self.restarts
                        .wait(&self.task, &mut self.outbox, cause)
                        .await?;
                }
            }
        }
        let repeats = self
            .task
            .epochs()
            .is_some_and(|epochs| epochs.repeats_cleanup());
        if repeats {
            self.outbox.flush().await;
            self.discard_emits(true);
        }
        self.clean_up().await?;
        if repeats {
            self.discard_emits(false);
        }
        let changes = match self.task.has_checkpoints() {
            true => Some(self.instance.take_changes().await?),
            false => None,
        };
        self.drop_operator()?;
        self.outbox.broadcast(Signal::Finished).await;
        changes
            .into_iter()
            .for_each(|changes| self.task.finish(changes));
        Ok(())
    }

    fn discard_emits(&mut self, discards: bool) {
        self.outbox.pump();
        self.outbox.sends.discarding = discards;
        if let Some(results) = &mut self.outbox.tracking.results {
            results.outbox.sends.discarding = discards;
        }
    }

    /// Lets the trees of the epoch end, so that their spouts hear which record has failed.
    async fn leave_to_rollback(&mut self, cause: Failure) {
        self.instance.ack_inputs(&mut self.outbox.sends.deltas);
        self.outbox.tracking.probes.append(&mut self.probes);
        match self.task.stage() {
            Stage::Frozen | Stage::Settled => self.outbox.pump(),
            _ => self.outbox.flush().await,
        }
        self.task.crash(cause);
    }

    async fn start(&mut self) -> TaskResult {
        let task = &self.task;
        let called = self.outbox.call(self.instance.start(task)).await;
        task.check_start(called, self.restarts.is_first_start(task))?;
        self.owes_cleanup = true;
        if task.setup.spec().keeps_state {
            self.ending.note_input();
        }
        for ((input, sender), signal) in self.upstream.signals() {
            self.instance.operator().on_signal(input, sender, &signal);
        }
        // The time that the start took must not count towards the first tuples.
        task.shared.meter().note_executed(0);
        task.note_ready();
        if let Some(period) = task.setup.settings.tick {
            self.tick.set(Instant::now() + period);
        }
        Ok(())
    }

    async fn discard(&mut self, cause: &Failure) {
        if std::mem::take(&mut self.owes_cleanup) {
            self.task.shared.set_drop_reason(Some(cause.clone()));
            let _ = self.outbox.call(self.instance.call(Call::Cancel)).await;
            let _ = catch(|| self.instance.drop_operator(true));
            self.task.shared.set_drop_reason(None);
        }
    }

    async fn clean_up(&mut self) -> Result<()> {
        if !std::mem::take(&mut self.owes_cleanup) {
            return Ok(());
        }
        let called = self.outbox.call(async {
            self.instance.call(Call::Cancel).await?;
            self.instance.call(Call::Cleanup).await
        });
        let checked = match self.task.has_checkpoints() {
            // The last checkpoint must not have a part of what it emits.
            true => called
                .await
                .unwrap_or_else(|panic| Err(format!("panicked: {}", panic.0).into())),
            false => self.task.check_end(called.await),
        };
        checked.or_else(|error| self.drop_operator().and(Err(error)))
    }

    fn drop_operator(&mut self) -> Result<()> {
        let dropped = catch(|| self.instance.drop_operator(false));
        self.task.check_end(dropped.map(Ok))
    }

    /// Has the operator do work that takes no input, as a chunk of its own.
    async fn run_chunk(&mut self, work: Work) -> TaskResult {
        self.outbox.start_chunk();
        let step = self.instance.work(work, &mut self.outbox).await;
        self.outbox.end_chunk(0);
        step
    }

    async fn work(&mut self) -> TaskResult {
        loop {
            let round = match self.task.has_checkpoints() {
                true => self.round_of_epoch().await?,
                false => self.round().await?,
            };
            match round {
                Round::Worked => self.outbox.yield_if_due().await,
                Round::FoundNothing if self.instance.operator().has_room() => {
                    self.outbox.park_or_pump(Activity::Idle).await
                }
                Round::FoundNothing => self.outbox.park_or_pump(Activity::Busy).await,
                Round::Finished => return Ok(()),
            }
        }
    }

    /// A round under checkpoints.
    async fn round_of_epoch(&mut self) -> TaskResult<Round> {
        if self.task.stage() >= Stage::Frozen {
            let results = self.outbox.tracking.results.as_deref();
            if results.is_none_or(|results| results.outbox.tracking.pending() == 0) {
                self.task.settle_epoch();
            }
            // Tuples show that the next epoch has begun.
            if !self.receive() {
                self.outbox.tracking.probes.append(&mut self.probes);
                return Ok(Round::FoundNothing);
            }
        }
        let round = self.round().await?;
        if let (Round::Worked, Some(mut epochs)) = (&round, self.task.epochs()) {
            epochs.note_work();
        }
        // The end of input goes first, so that one checkpoint has all of it.
        let is_ending = matches!(round, Round::Worked) && self.upstream.phase() == Phase::Finished;
        let is_dry = self.instance.inputs().count == 0 && !self.instance.operator().is_working();
        match round {
            Round::Worked | Round::FoundNothing
                if is_dry && !is_ending && self.task.has_all_marks() =>
            {
                Ok(if self.pass_mark().await? {
                    Round::Worked
                } else {
                    round
                })
            }
            _ => Ok(round),
        }
    }

    /// Takes the next step towards freezing the epoch, and says whether it could.
    async fn pass_mark(&mut self) -> TaskResult<bool> {
        if !std::mem::replace(&mut self.has_ended_epoch, true) {
            return self.run_chunk(Work::EndEpoch).await.map(|()| true);
        }
        // A ticket's children are emitted before it is settled, so the pump has them all.
        if self.task.shared.has_tickets_out() {
            return Ok(false);
        }
        self.outbox.pump();
        let results = self.outbox.tracking.results.as_deref();
        if !self.outbox.is_flushed()
            || results.is_some_and(|results| results.outbox.tracking.has_waiting())
        {
            return Ok(false);
        }
        self.task.send_marks();
        self.task.freeze(
            self.instance
                .take_changes()
                .await
                .map_err(TaskExit::Fatal)?,
        );
        self.has_ended_epoch = false;
        Ok(true)
    }

    async fn round(&mut self) -> TaskResult<Round> {
        while let Poll::Ready(step) = self
            .instance
            .operator()
            .poll_background(&mut self.task.poll_context())
        {
            step?;
            self.restarts.note_progress();
        }
        let ticked = self.tick_if_due().await?;
        let is_dry = self.instance.inputs().count == 0 && !self.receive();
        if !self.probes.is_empty() && !self.instance.operator().waits_for_store() {
            self.outbox.tracking.probes.append(&mut self.probes);
            // A call that blocks would otherwise keep the probes waiting too.
            self.outbox.pump();
        }
        let now = self.situation();
        if let Some(phase) = self.ending.setback(now, &self.task) {
            self.announce(phase).await;
        }
        if let Some(watermark) = &self.upstream.watermark {
            self.task.shared.time.raise_watermark(watermark.value());
            let waits_for_replays = self.task.setup.spec().operators.expires_behind_replays;
            let to_come = waits_for_replays
                .then(|| watermark.earliest_to_come())
                .flatten();
            self.instance
                .operator()
                .on_watermark(watermark.value().min(to_come.unwrap_or(i64::MAX)));
        }
        let results = self.outbox.tracking.results.as_deref();
        let is_due = self.instance.operator().is_due(&self.task)
            || results.is_some_and(|it| !it.ended.is_empty());
        if is_due {
            let step = self.run_chunk(Work::Due).await;
            match now.upstream {
                Phase::Flowing => step?,
                _ => self.check_release(step)?,
            }
        }
        if self.task.setup.spec().timing != Timing::None {
            self.pass_on_time();
        }
        let is_draining = self.task.setup.spec().feeds_table() && self.note_catching_up();
        if is_due && is_dry {
            return Ok(Round::Worked);
        }
        if !is_dry && self.instance.operator().has_room() && !is_draining {
            self.execute().await?;
            return Ok(Round::Worked);
        }
        if is_dry
            && now.upstream > Phase::Flowing
            && !self.instance.operator().is_working()
            && !self
                .instance
                .operator()
                .waits_for_checkpoint(now.upstream == Phase::Finished)
        {
            match self.advance_end().await? {
                Round::FoundNothing => {}
                moved_on => return Ok(moved_on),
            }
        }
        Ok(if ticked {
            Round::Worked
        } else {
            Round::FoundNothing
        })
    }

    fn situation(&mut self) -> Situation {
        let results = self.outbox.tracking.results.as_deref();
        Situation {
            upstream: self.upstream.phase(),
            last_failure: self.outbox.tracking.last_failure,
            has_timers: self.instance.operator().has_timers(),
            has_pending_results: results.is_some_and(|results| results.is_pending()),
            replays_results: results.is_some_and(|results| results.may_replay()),
        }
    }

    /// Has the next pump tell those downstream how far the inputs that are done have come.
    fn pass_on_time(&mut self) {
        let mut progress = self
            .instance
            .operator()
            .progress(self.upstream.watermark.as_ref().map(Watermark::progress));
        if let Some(time) = self.task.shared.oldest_ticket() {
            progress = progress.map(|progress| progress.held_at(time));
        }
        if let Some(results) = &mut self.outbox.tracking.results {
            results.outbox.sends.progress = progress;
        }
        if std::mem::replace(&mut self.outbox.sends.progress, progress) != progress {
            // A late record must follow the watermark, to be late for the bolts after this one too.
            match self.instance.inputs().next_stamp.is_late() {
                true => self.outbox.pump(),
                false => self.outbox.pump_before_parking(),
            }
        }
    }

    async fn tick_if_due(&mut self) -> TaskResult<bool> {
        let (Some(due), Some(period)) = (
            self.tick.poll_elapsed(&self.task),
            self.task.setup.settings.tick,
        ) else {
            return Ok(false);
        };
        self.outbox.start_chunk();
        let called = self.outbox.call(self.instance.call(Call::Tick)).await;
        self.outbox.end_chunk(0);
        // Missed ticks are skipped, or a slow one would leave no time for input.
        let (next, now) = (due + period, Instant::now());
        self.tick.set(if next > now { next } else { now + period });
        self.task.check(called).map(|()| true)
    }

    /// Takes messages until one has tuples. Says whether one had.
    fn receive(&mut self) -> bool {
        while let Some(Message {
            sender,
            input,
            body,
            ..
        }) = self.task.take_message()
        {
            match body {
                Body::Signal(signal) => {
                    self.upstream.on_signal((input, sender), &signal);
                    self.instance.operator().on_signal(input, sender, &signal);
                }
                Body::Probe(probe) if self.lacks_table_for(probe) => {
                    let failure = self.task.shared.failure(FailureKind::Failed);
                    self.outbox.sends.deltas.fail(Some(probe.root), &failure);
                    self.outbox.pump_before_parking();
                }
                Body::Probe(probe) => self.probes.push(probe),
                Body::Batch(batch) => {
                    let aggregates = self.task.setup.spec().operators.aggregates;
                    if aggregates && batch.stamps().iter().any(|stamp| stamp.is_update()) {
                        self.warnings.aggregates_updates(&self.task);
                    }
                    match batch.has_replays() {
                        true => (self.outbox.sends)
                            .expect_replays(self.task.setup.settings.message_timeout),
                        false => self
                            .outbox
                            .end_replays(|| self.task.shared.has_tickets_out()),
                    }
                    self.instance
                        .receive(batch, input, sender, &mut self.outbox)
                }
            }
            if self.instance.inputs().count > 0 {
                self.ending.note_input();
                if self.upstream.phase() > Phase::Flowing
                    && self.instance.inputs().next_anchor != Anchor::NONE
                {
                    self.ending.note_replay();
                }
                return true;
            }
        }
        false
    }

    /// Whether the probe asks if a table is loaded, and it is not.
    fn lacks_table_for(&self, probe: Probe) -> bool {
        let setup = &self.task.setup;
        let mut spouts = setup.topology.components().iter().enumerate();
        !self
            .upstream
            .is_caught_up(setup.spec().operators.table_inputs)
            && spouts.any(|(index, spout)| {
                spout.awaits_tables() && setup.layout.tasks(index).contains(&probe.origin)
            })
    }

    /// Has a pump tell the table downstream once all that was loaded has passed this task. Says whether new
    /// input must wait for that, which might otherwise keep the task busy for ever.
    fn note_catching_up(&mut self) -> bool {
        let shared = &self.task.shared;
        // At the end of input, windows still fire. The task's own end then tells the table.
        if shared.is_caught_up()
            || !self.upstream.is_caught_up(usize::MAX)
            || self.upstream.phase() > Phase::Flowing
        {
            return false;
        }
        if !shared.has_tickets_out() && !self.instance.operator().holds_emits() {
            shared.set_caught_up(true);
            self.outbox.pump_before_parking();
        }
        self.instance.operator().is_working()
    }

    async fn execute(&mut self) -> TaskResult {
        let limit = self.outbox.start_chunk();
        let limit = self.instance.skip_abandoned(limit, &mut self.outbox);
        if limit == 0 {
            self.task.shared.set_current_batch([]);
            return Ok(());
        }
        let waiting = self.instance.inputs().count;
        let step = self
            .instance
            .work(Work::Execute(limit), &mut self.outbox)
            .await;
        let calls = waiting - self.instance.inputs().count;
        let took = self.outbox.end_chunk(calls);
        if self.instance.executes_in_place() && calls > usize::from(step.is_err()) {
            self.restarts.note_progress();
        }
        if self.instance.inputs().count == 0 {
            self.task.shared.set_current_batch([]);
        }
        self.task
            .setup
            .mailbox
            .set_in_hand(self.instance.inputs().count);
        let mut meter = self.task.shared.meter();
        meter.note_executed(calls);
        let counts = &mut meter.inputs[self.instance.inputs().input];
        counts.tuples += calls as u64;
        if self.instance.executes_in_place() && calls > 0 {
            counts.time(took / calls as u32, calls as u64);
        }
        step
    }

    /// Takes the next step towards the end, once every sender is exhausted and the inbox is dry.
    async fn advance_end(&mut self) -> TaskResult<Round> {
        // The pump finds the failures that have not been reported yet.
        self.outbox.pump();
        let now = self.situation();
        match self
            .ending
            .next_step(now, || self.instance.operator().is_awaited(), &self.task)
        {
            EndStep::Wait => return Ok(Round::FoundNothing),
            EndStep::Finish => return Ok(Round::Finished),
            EndStep::Announce(phase) => self.announce(phase).await,
            EndStep::Release => self.release().await?,
        }
        Ok(Round::Worked)
    }

    async fn release(&mut self) -> TaskResult {
        // Its results are tracked, so a window after it would otherwise release each as it comes.
        if self.outbox.tracking.results.is_some() && self.ending.announced == Phase::Exhausted {
            self.announce(Phase::Replaying).await;
        }
        let released = self.run_chunk(Work::Exhausted).await;
        self.check_release(released)
    }

    /// Follows work that the end of input has brought about.
    fn check_release(&mut self, released: TaskResult) -> TaskResult {
        match released {
            Err(TaskExit::Restart(cause)) if self.task.setup.spec().keeps_state => {
                self.ending.note_failed_release();
                self.failed_releases += 1;
                Err(match self.failed_releases < MOST_FAILED_RELEASES {
                    true => TaskExit::Restart(cause),
                    false => {
                        TaskExit::Fatal(format!("cannot finish its last windows: {cause}").into())
                    }
                })
            }
            released => released,
        }
    }

    async fn announce(&mut self, phase: Phase) {
        self.ending.announced = phase;
        self.outbox.broadcast(phase.signal()).await;
    }
}
