//! A bolt with its types erased, so that the task's loop is compiled once and not for each bolt.

use futures_core::future::BoxFuture;

use super::inputs::Inputs;
use super::operator::{Operator, Scheduling};
use super::outputs::{BoltOutbox, Opener};
use crate::ack::{AckDeltas, Anchor};
use crate::channel::{Batch, Stamp, TaskId};
use crate::error::Result;
use crate::runtime::checkpoint::Changes;
use crate::runtime::launcher::Factory;
use crate::runtime::task::{Task, TaskResult};

/// A method of [`Operator`] that pumps the outbox itself.
#[derive(Clone, Copy)]
pub(super) enum Work {
    /// With the most inputs to take.
    Execute(usize),
    Due,
    Exhausted,
    EndEpoch,
}

/// A method of [`Operator`] that runs inside [`Outbox::call`](crate::runtime::output::Outbox::call).
#[derive(Clone, Copy)]
pub(super) enum Call {
    Tick,
    Cancel,
    Cleanup,
}

/// What is left of the batch that is being executed.
pub(super) struct InputsLeft {
    pub(super) count: usize,
    /// The index of the subscription that it came by.
    pub(super) input: usize,
    pub(super) next_anchor: Anchor,
    pub(super) next_stamp: Stamp,
}

/// An [`Operator`], and the inputs and outputs that outlive it.
pub(super) trait Instance: Send {
    /// Makes and prepares the operator, which most other methods need.
    fn start<'a>(&'a mut self, task: &'a Task) -> BoxFuture<'a, Result<()>>;

    /// See [`Operator::EXECUTES_IN_PLACE`].
    fn executes_in_place(&self) -> bool;

    fn operator(&mut self) -> &mut dyn Scheduling;

    fn receive(&mut self, batch: Batch, input: usize, sender: TaskId, outbox: &mut BoltOutbox);

    fn inputs(&self) -> InputsLeft;

    /// See [`Inputs::skip_abandoned`].
    fn skip_abandoned(&mut self, limit: usize, outbox: &mut BoltOutbox) -> usize;

    /// Acks the inputs that are left, unexecuted.
    fn ack_inputs(&self, deltas: &mut AckDeltas);

    fn work<'a>(&'a mut self, work: Work, outbox: &'a mut BoltOutbox) -> BoxFuture<'a, TaskResult>;

    fn call(&mut self, call: Call) -> BoxFuture<'_, Result<()>>;

    fn take_changes(&mut self) -> BoxFuture<'_, Result<Changes>>;

    /// Drops the operator, if there is one. After a crash it may hand something over to the next.
    fn drop_operator(&mut self, has_crashed: bool);
}

pub(super) fn open<O: Operator>(
    factory: &Factory<O>,
    opener: &mut Opener<'_>,
) -> Box<dyn Instance> {
    Box::new(Typed {
        operator: None,
        out: O::open_outputs(opener),
        inputs: Inputs::none(),
        factory: factory.clone(),
    })
}

struct Typed<O: Operator> {
    operator: Option<O>,
    out: O::Out,
    inputs: Inputs<O::Input>,
    factory: Factory<O>,
}

fn started<O>(operator: &mut Option<O>) -> &mut O {
    operator.as_mut().expect("the bolt has been started")
}

impl<O: Operator> Instance for Typed<O> {
    fn start<'a>(&'a mut self, task: &'a Task) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            let mut operator = self.factory.make(&task.context).await?;
            operator.prepare(task, &mut self.out).await?;
            self.operator = Some(operator);
            Ok(())
        })
    }

    fn executes_in_place(&self) -> bool {
        O::EXECUTES_IN_PLACE
    }

    fn operator(&mut self) -> &mut dyn Scheduling {
        started::<O>(&mut self.operator)
    }

    fn receive(&mut self, batch: Batch, input: usize, sender: TaskId, outbox: &mut BoltOutbox) {
        self.inputs = started(&mut self.operator).receive(batch, input, sender, outbox);
    }

    fn inputs(&self) -> InputsLeft {
        InputsLeft {
            count: self.inputs.records.len(),
            input: self.inputs.input,
            next_anchor: self.inputs.next_anchor(),
            next_stamp: self.inputs.next_stamp(),
        }
    }

    fn skip_abandoned(&mut self, limit: usize, outbox: &mut BoltOutbox) -> usize {
        self.inputs.skip_abandoned(limit, outbox)
    }

    fn ack_inputs(&self, deltas: &mut AckDeltas) {
        for (_, anchor) in self.inputs.records.as_slice() {
            deltas.add_to(*anchor, -1);
        }
    }

    fn work<'a>(&'a mut self, work: Work, outbox: &'a mut BoltOutbox) -> BoxFuture<'a, TaskResult> {
        let (operator, out) = (started(&mut self.operator), &mut self.out);
        match work {
            Work::Execute(limit) => {
                Box::pin(operator.execute(&mut self.inputs, limit, out, outbox))
            }
            Work::Due => Box::pin(operator.run_due_work(out, outbox)),
            Work::Exhausted => Box::pin(operator.exhausted(out, outbox)),
            Work::EndEpoch => Box::pin(operator.end_epoch(out, outbox)),
        }
    }

    fn call(&mut self, call: Call) -> BoxFuture<'_, Result<()>> {
        let (operator, out) = (started(&mut self.operator), &mut self.out);
        // The block puts all of the user's code inside the first poll.
        Box::pin(async move {
            match call {
                Call::Tick => return operator.tick(out).await,
                Call::Cleanup => return operator.cleanup(out).await,
                Call::Cancel => operator.cancel().await,
            }
            Ok(())
        })
    }

    fn take_changes(&mut self) -> BoxFuture<'_, Result<Changes>> {
        Box::pin(started(&mut self.operator).take_changes())
    }

    fn drop_operator(&mut self, has_crashed: bool) {
        if let Some(operator) = self.operator.take().filter(|_| has_crashed) {
            operator.hand_over(&mut self.out);
        }
    }
}
