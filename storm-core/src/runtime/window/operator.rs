//! The operator of every bolt with windows: time, order, lateness and the end of input.

use std::any::Any;

use super::clock::{Clock, Times, is_replay};
use super::journal::EncodedBatch;
use super::late::Late;
use super::open::{Arrival, OpenWindows, WindowContext};
use super::rules::{ResolvedShape, WindowRules};
use super::starvation::Starvation;
use crate::api::{Basic, Collector, Component, TaskContext};
use crate::channel::{Batch, NEVER, Progress, Signal, Stamp, TaskId};
use crate::error::Result;
use crate::graph::{ComponentSpec, InputKey, Purpose, Spouts, WindowSpec};
use crate::runtime::bolt::inputs::{Inputs, reject};
use crate::runtime::bolt::operator::{Operator, Scheduling};
use crate::runtime::bolt::outputs::{BoltOutbox, Opener, ResultOpener};
use crate::runtime::bolt::pending_inputs::PendingInputs;
use crate::runtime::bolt::task;
use crate::runtime::checkpoint::Changes;
use crate::runtime::launcher::{Factory, Launcher};
use crate::runtime::task::{Task, TaskResult};

pub(super) fn describe<Key: InputKey>(spec: &mut ComponentSpec, purpose: Purpose) {
    spec.windows = Some(WindowSpec::new(purpose));
    // A fold's tasks share one store, so they could not all have the key `()`.
    if whole_task::<Key>().is_none() || purpose == Purpose::Fold {
        spec.take_keys_from_grouping::<Key>();
    }
}

/// The one key of a bolt whose `Key` is `()`, whatever its groupings.
pub(super) fn whole_task<Key: 'static>() -> Option<&'static Key> {
    (&() as &dyn Any).downcast_ref()
}

pub(super) fn windows_of(task: &Task) -> &WindowSpec {
    let windows = task.setup.spec().windows.as_ref();
    windows.expect("this kind of bolt describes itself with windows")
}

pub(super) fn launcher<B: 'static, W: OpenWindows>(
    factory: Factory<B>,
    open: fn(B, WindowRules) -> W,
) -> Launcher {
    Launcher::new(move |task| {
        let (factory, own) = (factory.clone(), task.clone());
        let make = move |cx: TaskContext| {
            let (factory, task) = (factory.clone(), own.clone());
            async move { Windowing::start(factory.make(&cx).await?, open, &task) }
        };
        task::run(task, Factory::new(make))
    })
}

struct Windowing<W: OpenWindows> {
    windows: W,
    clock: Clock<W::Input>,
    pending: PendingInputs,
    starvation: Starvation,
    rules: WindowRules,
    /// How far it had come when no window was last due.
    progress: Option<Progress>,
    /// There under checkpoints, if the windows keep their tuples.
    encoded: Option<EncodedBatch>,
}

/// What outlives one instance of the bolt.
struct Outputs<W: OpenWindows> {
    collector: Collector<W::Bolt>,
    late: Late<W::Input>,
    remains: Option<W::Remains>,
}

/// What becomes of an input that is behind the watermark.
enum Verdict {
    Taken,
    Late,
    /// All windows fire, and it gets windows of its own.
    StartsOver,
}

impl<W: OpenWindows> Windowing<W> {
    fn start<B>(bolt: B, open: fn(B, WindowRules) -> W, task: &Task) -> Result<Self> {
        let setup = &task.setup;
        let spouts = Spouts::above(&setup.topology.graph, &setup.layout, setup.component)?;
        let (clock, rules) = Clock::start(task);
        Ok(Self {
            windows: open(bolt, rules.clone()),
            rules,
            clock,
            pending: PendingInputs::new(task)?,
            starvation: Starvation::new(task, &spouts),
            progress: None,
            encoded: (task.has_checkpoints() && setup.spec().keeps_tuples_in_windows())
                .then(EncodedBatch::default),
        })
    }

    fn parts<'a>(
        &'a mut self,
        out: &'a mut Collector<W::Bolt>,
        outbox: &'a mut BoltOutbox,
    ) -> (&'a mut W, WindowContext<'a, W::Bolt>) {
        let announced = self.progress.map_or(NEVER, |progress| progress.watermark);
        (
            &mut self.windows,
            WindowContext {
                out,
                outbox,
                pending: &mut self.pending,
                announced,
                encoded: &[],
            },
        )
    }

    /// Adds the input that has `left` after it in its batch.
    #[inline(always)]
    fn add(
        &mut self,
        arrival: Arrival<W::Key, W::Input>,
        times: Times,
        left: usize,
        out: &mut Collector<W::Bolt>,
        outbox: &mut BoltOutbox,
    ) -> TaskResult {
        let encoded = match self
            .encoded
            .as_ref()
            .map_or(Ok(&[][..]), |batch| batch.before_last(left))
        {
            Ok(encoded) => encoded,
            Err(error) => {
                reject(
                    arrival.anchor,
                    arrival.input,
                    format!("cannot store an input: {error}"),
                    outbox,
                );
                return Ok(());
            }
        };
        let announced = self.progress.map_or(NEVER, |progress| progress.watermark);
        let mut context = WindowContext {
            out,
            outbox,
            pending: &mut self.pending,
            announced,
            encoded,
        };
        self.windows.add(arrival, times, &mut context)
    }

    async fn catch_up(
        &mut self,
        out: &mut Collector<W::Bolt>,
        outbox: &mut BoltOutbox,
    ) -> TaskResult {
        let times = self.clock.read();
        self.clock.publish(&outbox.sends.task);
        let (windows, mut context) = self.parts(out, outbox);
        windows.catch_up(times, &mut context).await?;
        outbox.set_stamp(Stamp::NONE);
        Ok(())
    }

    async fn flush(&mut self, out: &mut Collector<W::Bolt>, outbox: &mut BoltOutbox) -> TaskResult {
        let times = self.clock.read();
        let (windows, mut context) = self.parts(out, outbox);
        windows.flush(times, &mut context).await?;
        outbox.set_stamp(Stamp::NONE);
        self.clock.start_over();
        Ok(())
    }

    fn judge(&mut self, key: &W::Key, time: i64, stamp: Stamp) -> Verdict {
        let times = self.clock.read();
        // A record that has no time, and came before the first watermark, is in no window.
        let earliest_taker = self.clock.earliest_taker(stamp).filter(|_| time > NEVER);
        let is_taken =
            earliest_taker.is_some_and(|earliest| match (self.rules.spans(), self.rules.form) {
                (Some((_, slide)), _) => self.rules.end_at(time, slide) >= earliest,
                (_, ResolvedShape::Session { .. }) => {
                    time >= earliest || self.windows.has_session_around(key, time)
                }
                _ => true,
            });
        if is_taken {
            return Verdict::Taken;
        }
        // Without a replay frontier, a replay shows only in that it follows the end of input.
        if times.closed.is_some() || self.clock.knows_replays() || !self.clock.has_input_ended() {
            return Verdict::Late;
        }
        match self.rules.is_in_open_tumbling_window(time, times.now) {
            true => Verdict::Taken,
            false => Verdict::StartsOver,
        }
    }
}

impl<W: OpenWindows> Operator for Windowing<W> {
    type Input = (W::Key, W::Input);
    type Out = Outputs<W>;

    fn open_outputs(opener: &mut Opener<'_>) -> Self::Out {
        Outputs {
            collector: W::Bolt::make_streams::<Basic>(&mut ResultOpener(opener)),
            late: Late::open(opener),
            remains: None,
        }
    }

    async fn prepare(&mut self, task: &Task, out: &mut Self::Out) -> Result<()> {
        if let Some(time) = self
            .windows
            .prepare(
                task,
                out.remains.take(),
                &mut self.pending,
                &mut out.collector,
            )
            .await?
        {
            self.clock.restore(time);
        }
        Ok(())
    }

    fn hand_over(mut self, out: &mut Self::Out) {
        let time = self.clock.read().closed.and(self.clock.save());
        out.remains = self.windows.into_remains(time);
    }

    fn receive(
        &mut self,
        batch: Batch,
        input: usize,
        sender: TaskId,
        outbox: &mut BoltOutbox,
    ) -> Inputs<Self::Input> {
        self.clock.on_batch((input, sender), batch.len());
        self.pending.start_batch(batch.bytes() / batch.len().max(1));
        if let Some(encoded) = &mut self.encoded {
            encoded.fill(&batch, input, &outbox.sends.task);
        }
        match whole_task::<W::Key>() {
            None => Inputs::keyed(batch, input, sender, outbox),
            Some(key) => Inputs::of(batch, input, sender, outbox).with_key(key),
        }
    }

    async fn execute(
        &mut self,
        inputs: &mut Inputs<Self::Input>,
        limit: usize,
        out: &mut Self::Out,
        outbox: &mut BoltOutbox,
    ) -> TaskResult {
        let input = inputs.input;
        self.clock.hear((input, inputs.sender));
        for _ in 0..limit {
            let Some((((key, tuple), anchor), stamp)) = inputs.next_stamped() else {
                break;
            };
            let time = match self.clock.time_of(&tuple, stamp) {
                Ok(time) => time,
                Err(problem) => {
                    reject(
                        anchor,
                        input,
                        format!("cannot place an input: {problem}"),
                        outbox,
                    );
                    continue;
                }
            };
            let mut times = self.clock.read();
            if time < times.now {
                if self.windows.is_behind(times.now) {
                    Box::pin(self.catch_up(&mut out.collector, outbox)).await?;
                }
                match self.judge(&key, time, stamp) {
                    Verdict::Taken => {}
                    Verdict::StartsOver => Box::pin(self.flush(&mut out.collector, outbox)).await?,
                    Verdict::Late => {
                        Box::pin(out.late.pass_on(tuple, anchor, input, outbox)).await?;
                        continue;
                    }
                }
                times = self.clock.read();
            }
            let arrival = Arrival {
                key,
                tuple,
                time,
                anchor,
                input,
                is_late: time < times.now && !is_replay(stamp),
            };
            self.add(
                arrival,
                times,
                inputs.records.len(),
                &mut out.collector,
                outbox,
            )?;
            if self.windows.is_behind(times.now) {
                self.catch_up(&mut out.collector, outbox).await?;
                if outbox.is_chunk_over() {
                    break;
                }
            }
        }
        self.clock.on_executed();
        self.pending.publish_counts();
        self.starvation.note_input();
        Ok(())
    }

    async fn run_due_work(&mut self, out: &mut Self::Out, outbox: &mut BoltOutbox) -> TaskResult {
        for (firing, failure) in outbox
            .tracking
            .results
            .iter_mut()
            .flat_map(|it| it.ended.drain(..))
        {
            self.windows.on_firing_ended(firing, failure);
        }
        self.catch_up(&mut out.collector, outbox).await?;
        self.pending.publish_counts();
        self.windows.commit(self.clock.save(), outbox).await?;
        match self.pending.renew_if_due() {
            Some(trees) => self.starvation.check(trees, &outbox.sends.task),
            None => Ok(()),
        }
    }

    async fn exhausted(&mut self, out: &mut Self::Out, outbox: &mut BoltOutbox) -> TaskResult {
        if !outbox.sends.task.leaves_state_open() {
            self.flush(&mut out.collector, outbox).await?;
        }
        self.pending.publish_counts();
        Ok(())
    }

    async fn end_epoch(&mut self, out: &mut Self::Out, outbox: &mut BoltOutbox) -> TaskResult {
        self.windows.stop_waiting();
        self.catch_up(&mut out.collector, outbox).await
    }

    async fn take_changes(&mut self) -> Result<Changes> {
        self.windows
            .take_changes(self.clock.save())
            .await
            .map(Changes::from)
    }

    async fn tick(&mut self, out: &mut Self::Out) -> Result<()> {
        self.windows.tick(&mut out.collector).await
    }

    async fn cleanup(&mut self, out: &mut Self::Out) -> Result<()> {
        self.windows
            .cleanup(self.clock.save(), &mut out.collector)
            .await
    }
}

impl<W: OpenWindows> Scheduling for Windowing<W> {
    fn is_awaited(&self) -> bool {
        self.pending.has_tracked()
    }

    fn on_signal(&mut self, input: usize, sender: TaskId, signal: &Signal) {
        self.clock.on_signal((input, sender), signal);
    }

    fn progress(&mut self, _: Option<Progress>) -> Option<Progress> {
        if !self.windows.is_behind(self.clock.read().now) {
            let has_open_windows = self.windows.earliest() < i64::MAX;
            self.progress = self
                .clock
                .progress(has_open_windows, self.windows.earliest_owed());
        }
        let held = self.windows.held_watermark();
        self.progress
            .map(|progress| held.map_or(progress, |time| progress.held_at(time)))
    }

    fn is_due(&mut self, task: &Task) -> bool {
        self.clock.poll(self.windows.earliest(), task);
        let times = self.clock.read();
        self.windows.has_due_work(times, task)
            || self.windows.is_commit_due()
            || self.pending.is_renewal_due(task)
            || self.windows.is_behind(times.now)
    }

    fn has_room(&self) -> bool {
        self.windows.has_room()
    }

    fn waits_for_store(&self) -> bool {
        self.windows.waits_for_store()
    }

    fn is_working(&self) -> bool {
        self.windows.is_working()
    }
}
