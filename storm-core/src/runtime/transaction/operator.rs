//! The operator of every component of a batch. What differs between them is their [`BatchRole`].

use super::attempts::{AttemptState, AttemptStates, failure, last_phase};
use super::mark_sender::MarkSender;
use crate::ack::Roots;
use crate::api::{Basic, Collector, Component, TaskContext};
use crate::channel::{Attempt, Batch, Order, Phase, Signal, TaskId};
use crate::error::Result;
use crate::runtime::bolt::inputs::Inputs;
use crate::runtime::bolt::operator::Operator;
use crate::runtime::bolt::outputs::{BoltOutbox, anchor_to, take_children};
use crate::runtime::bolt::{outputs, task};
use crate::runtime::launcher::{Factory, Launcher};
use crate::runtime::task::{CallResult, Task, TaskResult};
use crate::task::Ticket;

/// The most early tuples that are executed in one round of the task's loop.
const EARLY_PER_ROUND: usize = 256;

/// What one task does with its shares.
pub(super) trait BatchRole: Send + Sized + 'static {
    type Component: Component;
    type Input: Send + 'static;
    /// Lives for one attempt.
    type Worker: Send + 'static;

    fn open(
        factory: Factory<Self::Component>,
        task: &Task,
    ) -> impl Future<Output = Result<Self>> + Send;

    fn convert(
        batch: Batch,
        input: usize,
        sender: TaskId,
        outbox: &mut BoltOutbox,
    ) -> Inputs<Self::Input> {
        Inputs::of(batch, input, sender, outbox)
    }

    fn begin(
        &mut self,
        attempt: Attempt,
        cx: &TaskContext,
    ) -> impl Future<Output = Result<Self::Worker>> + Send;

    fn execute(
        worker: &mut Self::Worker,
        input: Self::Input,
        out: &mut Collector<Self::Component>,
    ) -> impl Future<Output = Result<()>> + Send;

    fn finish(
        &mut self,
        worker: Self::Worker,
        attempt: Attempt,
        plan: Option<Vec<u8>>,
        out: &mut Collector<Self::Component>,
    ) -> impl Future<Output = Result<()>> + Send;

    fn close(&mut self) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }
}

pub(super) fn launcher<W: BatchRole>(factory: Factory<W::Component>) -> Launcher {
    task::launcher(Factory::new(move |_| {
        std::future::ready(Ok(Coordinated::<W> {
            factory: factory.clone(),
            prepared: None,
        }))
    }))
}

struct Coordinated<W: BatchRole> {
    factory: Factory<W::Component>,
    prepared: Option<(AttemptStatesOf<W>, BatchRunner<W>)>,
}

/// Works on one share at a time.
struct BatchRunner<W> {
    role: W,
    task: Task,
    last_phase: Phase,
    /// There if batch bolts subscribe.
    mark_sender: Option<MarkSender>,
    /// Whether other bolts subscribe. Emits are then anchored to the order, so that a failure
    /// among those bolts replays the batch.
    anchors: bool,
}

type AttemptStatesOf<W> = AttemptStates<<W as BatchRole>::Input, <W as BatchRole>::Worker>;
type AttemptStateOf<W> = AttemptState<<W as BatchRole>::Input, <W as BatchRole>::Worker>;

impl<W: BatchRole> BatchRunner<W> {
    fn new(role: W, task: &Task) -> Self {
        let setup = &task.setup;
        let has_subscriber = |in_batch: bool| {
            (setup.topology.components().iter()).any(|bolt| {
                let mut sources = bolt.inputs.iter().map(|input| input.source);
                bolt.batch.is_some() == in_batch && sources.any(|own| own == setup.component)
            })
        };
        Self {
            role,
            task: task.clone(),
            last_phase: last_phase(setup.spec().batch.is_some_and(|batch| batch.commits)),
            mark_sender: has_subscriber(true).then(MarkSender::new),
            anchors: has_subscriber(false),
        }
    }

    /// Gives the share's worker, with the outputs set to its attempt. `None` if it has failed.
    async fn begin_attempt(
        &mut self,
        share: &mut AttemptStateOf<W>,
        out: &mut Collector<W::Component>,
        outbox: &mut BoltOutbox,
    ) -> TaskResult<Option<W::Worker>> {
        if let Some(mark_sender) = &mut self.mark_sender {
            mark_sender.switch_to(share.attempt, outbox).await;
        }
        let anchor = share.pending.as_ref().filter(|_| self.anchors);
        anchor_to::<W::Component>(out, anchor.map_or(&Roots::None, |pending| &pending.roots));
        if let Some(worker) = share.worker.take() {
            return Ok(Some(worker));
        }
        let begun = outbox.call(self.role.begin(share.attempt, &self.task.context));
        let begun = begun.await;
        self.split_result(share, begun, out)
    }

    /// Counts the children of the calls that ended with `called`, or fails the share.
    fn split_result<T>(
        &self,
        share: &mut AttemptStateOf<W>,
        called: CallResult<T>,
        out: &mut Collector<W::Component>,
    ) -> TaskResult<Option<T>> {
        let children = take_children::<W::Component>(out);
        if let Some(pending) = share.pending.as_mut().filter(|_| self.anchors) {
            pending.children += children;
        }
        self.task
            .split_result(called)
            .map(Some)
            .or_else(|(failure, step)| {
                share.fail(failure);
                step.map(|()| None)
            })
    }

    async fn execute(
        &mut self,
        share: &mut AttemptStateOf<W>,
        tuples: impl Iterator<Item = W::Input> + Send,
        out: &mut Collector<W::Component>,
        outbox: &mut BoltOutbox,
    ) -> TaskResult {
        let Some(mut worker) = self.begin_attempt(share, out, outbox).await? else {
            return Ok(());
        };
        // One failure ends the attempt, so the tuples need no calls of their own.
        let calls = outbox.call(async {
            for tuple in tuples {
                W::execute(&mut worker, tuple, out).await?;
            }
            Ok(worker)
        });
        let called = calls.await;
        share.worker = self.split_result(share, called, out)?;
        Ok(())
    }

    /// Carries out the order of a share that is complete.
    async fn conclude(
        &mut self,
        share: &mut AttemptStateOf<W>,
        out: &mut Collector<W::Component>,
        outbox: &mut BoltOutbox,
    ) -> TaskResult {
        let Some(pending) = share
            .pending
            .as_mut()
            .filter(|pending| pending.phase == self.last_phase)
        else {
            share.ack();
            return Ok(());
        };
        let plan = pending.plan.take();
        let Some(worker) = self.begin_attempt(share, out, outbox).await? else {
            return Ok(());
        };
        let finished = outbox.call(self.role.finish(worker, share.attempt, plan, out));
        let finished = finished.await;
        if self.split_result(share, finished, out)?.is_none() {
            return Ok(());
        }
        if let Some(mark_sender) = &mut self.mark_sender
            && !mark_sender.finish(outbox).await
        {
            share.fail(failure(&self.task, "a tuple could not be emitted"));
        }
        share.ack();
        Ok(())
    }
}

impl<W: BatchRole> Coordinated<W> {
    fn parts(&mut self) -> &mut (AttemptStatesOf<W>, BatchRunner<W>) {
        self.prepared.as_mut().expect("the bolt has been prepared")
    }
}

impl<W: BatchRole> Operator for Coordinated<W> {
    type Input = W::Input;
    type Out = Collector<W::Component>;

    fn open_outputs(task: &Task) -> (Self::Out, BoltOutbox) {
        outputs::open::<W::Component, Basic>(task)
    }

    async fn prepare(&mut self, task: &Task, _: &mut Self::Out) -> Result<()> {
        let role = W::open(self.factory.clone(), task).await?;
        self.prepared = Some((AttemptStates::new(task), BatchRunner::new(role, task)));
        Ok(())
    }

    fn receive(
        &mut self,
        batch: Batch,
        input: usize,
        sender: TaskId,
        outbox: &mut BoltOutbox,
    ) -> Inputs<W::Input> {
        let (shares, runner) = self.parts();
        if input < runner.task.setup.spec().data_inputs().len() {
            let inputs = W::convert(batch, input, sender, outbox);
            shares.count((input, sender), inputs.records.len());
            return inputs;
        }
        let (orders, groups) = batch.into_parts::<Order>();
        runner.task.shared.meter().inputs[input].tuples += orders.len() as u64;
        for (order, anchor) in orders {
            let roots = groups.owned_roots(anchor);
            let ticket = Ticket::issue(&runner.task.shared, roots.clone(), input);
            shares.take_order(order, ticket, roots);
        }
        if let Some(mark_sender) = &mut runner.mark_sender {
            mark_sender.forget_unless(|attempt| shares.is_open(attempt));
        }
        Inputs::none()
    }

    async fn execute(
        &mut self,
        inputs: &mut Inputs<W::Input>,
        limit: usize,
        out: &mut Self::Out,
        outbox: &mut BoltOutbox,
    ) -> TaskResult {
        let (shares, runner) = self.parts();
        // A tuple's only tree is an order's, which this task's own copy of the order keeps open.
        let taken = limit.min(inputs.records.len());
        for (_, anchor) in &inputs.records.as_slice()[..taken] {
            outbox
                .sends
                .deltas
                .add_each(inputs.groups.roots(anchor), -1);
        }
        runner.task.shared.meter().inputs[inputs.input].acked += taken as u64;
        let mut tuples = inputs.records.by_ref().take(taken).map(|(tuple, _)| tuple);
        let mut step = Ok(());
        match shares.fed_by((inputs.input, inputs.sender)) {
            Some(share) if share.pending.is_some() && share.early.is_empty() => {
                step = runner.execute(share, &mut tuples, out, outbox).await;
            }
            Some(share) => share.early.extend(&mut tuples),
            None => {}
        }
        tuples.for_each(drop);
        step
    }

    fn on_signal(&mut self, input: usize, sender: TaskId, signal: &Signal) {
        if let Signal::Batch(mark) = signal {
            self.parts().0.hear((input, sender), *mark);
        }
    }

    fn is_due(&mut self, _: &Task) -> bool {
        self.parts().0.next_due().is_some()
    }

    async fn run_due_work(&mut self, out: &mut Self::Out, outbox: &mut BoltOutbox) -> TaskResult {
        let (shares, runner) = self.parts();
        match shares.next_due() {
            None => Ok(()),
            Some(share) if share.early.is_empty() => runner.conclude(share, out, outbox).await,
            Some(share) => {
                let count = share.early.len().min(EARLY_PER_ROUND);
                let tuples: Vec<_> = share.early.drain(..count).collect();
                runner.execute(share, tuples.into_iter(), out, outbox).await
            }
        }
    }

    async fn tick(&mut self, _: &mut Self::Out) -> Result<()> {
        Ok(())
    }

    async fn cleanup(&mut self, _: &mut Self::Out) -> Result<()> {
        self.parts().1.role.close().await
    }
}
