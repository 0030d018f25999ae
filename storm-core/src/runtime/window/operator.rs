//! The operator of every bolt with windows: time, order, lateness and the end of input.

use std::any::Any;

use super::clock::Clock;
use super::late::Late;
use super::open::{Arrival, OpenWindows, WindowContext};
use super::rules::WindowRules;
use super::starvation::Starvation;
use crate::api::{Basic, Collector, TaskContext};
use crate::channel::{Batch, Signal, TaskId};
use crate::error::Result;
use crate::graph::{ComponentSpec, InputKey, Purpose, Spouts, WindowSpec};
use crate::runtime::bolt::inputs::{Inputs, reject};
use crate::runtime::bolt::operator::Operator;
use crate::runtime::bolt::outputs::BoltOutbox;
use crate::runtime::bolt::pending_inputs::PendingInputs;
use crate::runtime::bolt::{outputs, task};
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
fn whole_task<Key: 'static>() -> Option<&'static Key> {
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
        Box::pin(task::run(task, Factory::new(make)))
    })
}

struct Windowing<W: OpenWindows> {
    windows: W,
    clock: Clock<W::Input>,
    pending: PendingInputs,

    starvation: Starvation,
    rules: WindowRules,
}

impl<W: OpenWindows> Windowing<W> {
    fn start<B>(bolt: B, open: fn(B, WindowRules) -> W, task: &Task) -> Result<Self> {
        let setup = &task.setup;
        let spouts = Spouts::above(&setup.topology.graph, &setup.layout, setup.component)?;
        let (clock, rules) = Clock::start(task);
        Ok(Self {
            windows: open(bolt, rules),
            rules,
            clock,
            pending: PendingInputs::new(task)?,
            starvation: Starvation::new(task, &spouts),
        })
    }
}

impl<W: OpenWindows> Operator for Windowing<W> {
    type Input = (W::Key, W::Input);
    type Out = (Collector<W::Bolt>, Late<W::Input>);

    fn open_outputs(task: &Task) -> (Self::Out, BoltOutbox) {
        outputs::open_with::<W::Bolt, Basic, _>(task, |opener| Late::open(task, opener))
    }

    async fn prepare(&mut self, task: &Task, (out, _): &mut Self::Out) -> Result<()> {
        self.windows.prepare(task, out).await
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
        match whole_task::<W::Key>() {
            None => Inputs::keyed(batch, input, sender, outbox),
            Some(key) => Inputs::of(batch, input, sender, outbox).with_key(key),
        }
    }

    async fn execute(
        &mut self,
        inputs: &mut Inputs<Self::Input>,
        limit: usize,
        (out, late): &mut Self::Out,
        outbox: &mut BoltOutbox,
    ) -> TaskResult {
        let Self {
            windows,
            clock,
            pending,
            rules,
            ..
        } = self;
        let input = inputs.input;
        clock.open_cursor((input, inputs.sender));
        let context = &mut WindowContext {
            out,
            outbox,
            pending,
        };
        for ((key, tuple), anchor) in inputs.records.by_ref().take(limit) {
            let time = match clock.stamp(&tuple) {
                Ok(time) => time,
                Err(problem) => {
                    reject(
                        anchor,
                        input,
                        format!("cannot place an input: {problem}"),
                        context.outbox,
                    );
                    continue;
                }
            };
            // No later tuple will move the clock, so a replay is not late. It joins its window if
            // that is still open, and otherwise gets windows of its own.
            let is_replay = time < clock.now() && clock.has_input_ended();
            let joins_open_window =
                is_replay && rules.is_in_open_tumbling_window(time, clock.now());
            if is_replay && !joins_open_window {
                Box::pin(windows.flush(context)).await?;
                clock.start_over();
            }
            let now = clock.now();
            if time < now && !joins_open_window {
                Box::pin(late.pass_on(tuple, anchor, input, context.outbox)).await?;
                continue;
            }
            let arrival = Arrival {
                key,
                tuple,
                time,
                anchor,
                input,
            };
            windows.add(arrival, now, context)?;
            if windows.is_behind(now) {
                windows.catch_up(now, context).await?;
                if context.outbox.is_chunk_over() {
                    break;
                }
            }
        }
        clock.close_cursor();
        pending.publish_counts();
        self.starvation.note_input();
        Ok(())
    }

    fn on_signal(&mut self, input: usize, sender: TaskId, signal: &Signal) {
        self.clock.on_signal((input, sender), signal);
    }

    fn is_awaited(&self) -> bool {
        self.pending.has_tracked()
    }

    fn is_due(&mut self, task: &Task) -> bool {
        self.clock.poll(self.windows.earliest(), task);
        self.windows.is_commit_due()
            || self.pending.is_renewal_due(task)
            || self.windows.is_behind(self.clock.now())
    }

    async fn run_due_work(
        &mut self,
        (out, _): &mut Self::Out,
        outbox: &mut BoltOutbox,
    ) -> TaskResult {
        let pending = &mut self.pending;
        let context = &mut WindowContext {
            out,
            outbox,
            pending,
        };
        self.windows.catch_up(self.clock.now(), context).await?;
        pending.publish_counts();
        self.windows.commit(outbox).await?;
        match pending.renew_if_due() {
            Some(trees) => self.starvation.check(trees, &outbox.sends.task),
            None => Ok(()),
        }
    }

    async fn exhausted(&mut self, (out, _): &mut Self::Out, outbox: &mut BoltOutbox) -> TaskResult {
        let pending = &mut self.pending;
        let context = &mut WindowContext {
            out,
            outbox,
            pending,
        };
        self.windows.flush(context).await?;
        pending.publish_counts();
        self.clock.start_over();
        Ok(())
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

    async fn tick(&mut self, (out, _): &mut Self::Out) -> Result<()> {
        self.windows.tick(out).await
    }

    async fn cleanup(&mut self, (out, _): &mut Self::Out) -> Result<()> {
        self.windows.cleanup(out).await
    }
}
