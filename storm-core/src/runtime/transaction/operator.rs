//! The operator of every component of a batch. What differs between them is their [`BatchRole`].

use super::attempts::{AttemptState, AttemptStates, failure, last_phase};
use super::mark_sender::MarkSender;
use crate::ack::{AckDeltas, Anchor};
use crate::api::{Basic, Collector, Component, TaskContext};
use crate::channel::{Attempt, Batch, BatchPhase, Order, Signal, Stamp, TaskId};
use crate::error::Result;
use crate::runtime::bolt::anchored::{FailedCall, Handler, call_anchored};
use crate::runtime::bolt::inputs::Inputs;
use crate::runtime::bolt::operator::{Operator, Scheduling};
use crate::runtime::bolt::outputs::{BoltOutbox, Opener};
use crate::runtime::bolt::task;
use crate::runtime::launcher::{Factory, Launcher};
use crate::runtime::task::{Task, TaskResult};
use crate::task::Ticket;

/// The most early tuples that are executed in one round of the task's loop.
const EARLY_PER_ROUND: usize = 256;

/// What one kind of component does with its part of each attempt.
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

/// Calls the role for one attempt at a time.
struct BatchRunner<W> {
    role: W,
    task: Task,
    last_phase: BatchPhase,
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

    /// Gives the attempt's worker, and makes the emits that follow belong to that attempt. `None`
    /// if the attempt has failed.
    async fn begin_attempt(
        &mut self,
        state: &mut AttemptStateOf<W>,
        outbox: &mut BoltOutbox,
    ) -> TaskResult<Option<W::Worker>> {
        if let Some(mark_sender) = &mut self.mark_sender {
            mark_sender.switch_to(state.attempt, outbox).await;
        }
        if let Some(worker) = state.worker.take() {
            return Ok(Some(worker));
        }
        let begun = outbox.call(self.role.begin(state.attempt, &self.task.context));
        match self.task.split_result(begun.await) {
            Ok(worker) => Ok(Some(worker)),
            Err((failure, next)) => {
                state.fail(failure);
                next.map(|()| None)
            }
        }
    }

    /// What the emits of an attempt are anchored to.
    fn anchor_of(&self, state: &AttemptStateOf<W>) -> Anchor {
        let order = state.pending.as_ref().filter(|_| self.anchors);
        order.map_or(Anchor::NONE, |order| order.ticket.anchor())
    }

    fn fail(&self, state: &mut AttemptStateOf<W>, failed: FailedCall) -> TaskResult {
        let (failure, next) = self.task.report_failure(failed.cause);
        state.fail(failure);
        next
    }

    /// Executes `tuples`, up to the first call that waits.
    async fn execute(
        &mut self,
        state: &mut AttemptStateOf<W>,
        tuples: impl Iterator<Item = W::Input> + Send,
        out: &mut Collector<W::Component>,
        outbox: &mut BoltOutbox,
    ) -> TaskResult {
        let Some(worker) = self.begin_attempt(state, outbox).await? else {
            return Ok(());
        };
        let inputs = tuples.zip(std::iter::repeat(self.anchor_of(state)));
        let mut calls = ExecuteCalls::<W>(worker);
        if let Err(failed) = call_anchored(&mut calls, inputs, out, outbox).await {
            return self.fail(state, failed);
        }
        state.worker = Some(calls.0);
        Ok(())
    }

    /// Carries out the order of an attempt whose tuples have all come.
    async fn conclude(
        &mut self,
        state: &mut AttemptStateOf<W>,
        out: &mut Collector<W::Component>,
        outbox: &mut BoltOutbox,
    ) -> TaskResult {
        let Some(pending) = state
            .pending
            .as_mut()
            .filter(|pending| pending.phase == self.last_phase)
        else {
            state.ack();
            return Ok(());
        };
        let plan = pending.plan.take();
        let Some(worker) = self.begin_attempt(state, outbox).await? else {
            return Ok(());
        };
        let inputs = std::iter::once(((worker, state.attempt, plan), self.anchor_of(state)));
        if let Err(failed) =
            call_anchored(&mut FinishCall(&mut self.role), inputs, out, outbox).await
        {
            return self.fail(state, failed);
        }
        if let Some(mark_sender) = &mut self.mark_sender
            && !mark_sender.finish(outbox).await
        {
            state.fail(failure(&self.task, "a tuple could not be emitted"));
        }
        state.ack();
        Ok(())
    }
}

/// Calls that are anchored to an order, which its ticket keeps open.
struct ExecuteCalls<W: BatchRole>(W::Worker);

impl<W: BatchRole> Handler<W::Input> for ExecuteCalls<W> {
    type Bolt = W::Component;
    type Port = Basic;

    #[inline(always)]
    fn call(
        &mut self,
        input: W::Input,
        _: Anchor,
        out: &mut Collector<W::Component>,
    ) -> impl Future<Output = Result<()>> + Send {
        W::execute(&mut self.0, input, out)
    }

    fn settle(&mut self, _: Anchor) -> i64 {
        0
    }
}

struct FinishCall<'a, W>(&'a mut W);

impl<W: BatchRole> Handler<(W::Worker, Attempt, Option<Vec<u8>>)> for FinishCall<'_, W> {
    type Bolt = W::Component;
    type Port = Basic;

    fn call(
        &mut self,
        (worker, attempt, plan): (W::Worker, Attempt, Option<Vec<u8>>),
        _: Anchor,
        out: &mut Collector<W::Component>,
    ) -> impl Future<Output = Result<()>> + Send {
        self.0.finish(worker, attempt, plan, out)
    }

    fn settle(&mut self, _: Anchor) -> i64 {
        0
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

    fn open_outputs(opener: &mut Opener<'_>) -> Self::Out {
        W::Component::make_streams::<Basic>(opener)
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
        let (states, runner) = self.parts();
        if input < runner.task.setup.spec().data_inputs().len() {
            let inputs = W::convert(batch, input, sender, outbox);
            states.count((input, sender), inputs.records.len());
            return inputs;
        }
        let orders = batch.into_records::<Order>();
        runner.task.shared.meter().inputs[input].tuples += orders.len() as u64;
        for (order, anchor) in orders {
            let ticket = Ticket::open(&runner.task.shared, anchor, Stamp::NONE, input);
            states.take_order(order, ticket);
        }
        if let Some(mark_sender) = &mut runner.mark_sender {
            mark_sender.forget_unless(|attempt| states.is_open(attempt));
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
        let (states, runner) = self.parts();
        let (waiting, mut done) = (inputs.records.len(), AckDeltas::default());
        // A tuple's only tree is an order's, which this task's own copy of the order keeps open.
        let tuples = inputs.records.by_ref().take(limit).map(|(tuple, anchor)| {
            done.add_to(anchor, -1);
            tuple
        });
        let mut next = Ok(());
        match states.fed_by((inputs.input, inputs.sender)) {
            Some(state) if state.pending.is_some() && state.early.is_empty() => {
                next = runner.execute(state, tuples, out, outbox).await;
            }
            Some(state) => state.early.extend(tuples),
            None => tuples.for_each(drop),
        }
        states.note_progress();
        outbox.sends.deltas.append(&mut done);
        runner.task.shared.meter().inputs[inputs.input].acked +=
            (waiting - inputs.records.len()) as u64;
        next
    }

    async fn run_due_work(&mut self, out: &mut Self::Out, outbox: &mut BoltOutbox) -> TaskResult {
        let (states, runner) = self.parts();
        match states.next_due() {
            None => Ok(()),
            Some(state) if state.early.is_empty() => runner.conclude(state, out, outbox).await,
            Some(state) => {
                let mut early = std::mem::take(&mut state.early);
                let tuples = std::iter::from_fn(|| early.pop_front()).take(EARLY_PER_ROUND);
                let next = runner.execute(state, tuples, out, outbox).await;
                // An attempt that has failed has no worker, and no use for the rest.
                if state.worker.is_some() {
                    state.early = early;
                }
                states.note_progress();
                next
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

impl<W: BatchRole> Scheduling for Coordinated<W> {
    fn on_signal(&mut self, input: usize, sender: TaskId, signal: &Signal) {
        if let Signal::Batch(mark) = signal {
            self.parts().0.on_mark((input, sender), *mark);
        }
    }

    fn is_due(&mut self, _: &Task) -> bool {
        self.parts().0.next_due().is_some()
    }
}
