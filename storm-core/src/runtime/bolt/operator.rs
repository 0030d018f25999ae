//! What differs between kinds of bolt.

use std::task::{Context, Poll};

use super::inputs::Inputs;
use super::outputs::{BoltOutbox, Opener};
use crate::channel::{Batch, Progress, Signal, TaskId};
use crate::error::Result;
use crate::runtime::checkpoint::Changes;
use crate::runtime::task::{Task, TaskResult};

/// One instance of a bolt, with the rules by which its inputs are settled. It is dropped and made
/// anew after a panic.
pub(crate) trait Operator: Scheduling + Sized + 'static {
    type Input: Send + 'static;
    /// The bolt's collector.
    type Out: Send + 'static;

    /// Whether the time of [`execute`](Self::execute) is the time of the user's calls.
    const EXECUTES_IN_PLACE: bool = true;

    fn open_outputs(opener: &mut Opener<'_>) -> Self::Out;

    fn prepare(
        &mut self,
        task: &Task,
        out: &mut Self::Out,
    ) -> impl Future<Output = Result<()>> + Send;

    /// Turns a batch into inputs, once all earlier ones have been executed. A bolt that takes keys
    /// from its groupings calls [`Inputs::keyed`].
    fn receive(
        &mut self,
        batch: Batch,
        input: usize,
        sender: TaskId,
        outbox: &mut BoltOutbox,
    ) -> Inputs<Self::Input> {
        Inputs::of(batch, input, sender, outbox)
    }

    /// Takes at least one and at most `limit` of `inputs`. Each has been counted once, and is
    /// settled through the outbox's `AckDeltas` or a ticket.
    fn execute(
        &mut self,
        inputs: &mut Inputs<Self::Input>,
        limit: usize,
        out: &mut Self::Out,
        outbox: &mut BoltOutbox,
    ) -> impl Future<Output = TaskResult> + Send;

    fn tick(&mut self, out: &mut Self::Out) -> impl Future<Output = Result<()>> + Send;

    /// Releases what waits for more input. It runs again after replays.
    fn exhausted(
        &mut self,
        _out: &mut Self::Out,
        _outbox: &mut BoltOutbox,
    ) -> impl Future<Output = TaskResult> + Send {
        async { Ok(()) }
    }

    fn cleanup(&mut self, out: &mut Self::Out) -> impl Future<Output = Result<()>> + Send;

    fn run_due_work(
        &mut self,
        _out: &mut Self::Out,
        _outbox: &mut BoltOutbox,
    ) -> impl Future<Output = TaskResult> + Send {
        async { Ok(()) }
    }

    /// Does at once what it would otherwise put off, as the epoch has no more input.
    fn end_epoch(
        &mut self,
        _out: &mut Self::Out,
        _outbox: &mut BoltOutbox,
    ) -> impl Future<Output = TaskResult> + Send {
        async { Ok(()) }
    }

    /// Under checkpoints, encodes what has changed since the last call.
    fn take_changes(&mut self) -> impl Future<Output = Result<Changes>> + Send {
        async { Ok(Changes::default()) }
    }

    /// Ends an instance that has crashed. What it leaves in `out` is there for the next.
    fn hand_over(self, _out: &mut Self::Out) {}

    /// Cancels the work in the background, before a restart or a halt.
    fn cancel(&mut self) -> impl Future<Output = ()> + Send {
        async {}
    }
}

/// What the task's loop asks an operator, and tells it, between calls.
pub(crate) trait Scheduling: Send {
    /// Whether a spout may be waiting for what [`exhausted`](Operator::exhausted) would release.
    fn is_awaited(&self) -> bool {
        true
    }

    /// Whether it has something to release, although it has neither windows nor tickets.
    fn has_timers(&self) -> bool {
        false
    }

    /// Hears a signal of one sender, in order with that sender's tuples.
    fn on_signal(&mut self, _input: usize, _sender: TaskId, _signal: &Signal) {}

    /// Hears the task's watermark, unless it has windows and follows the signals itself.
    fn on_watermark(&mut self, _watermark: i64) {}

    /// What to tell those downstream of event time, once the due work is done. `inputs` is how far
    /// the senders have come, unless it has windows.
    fn progress(&mut self, inputs: Option<Progress>) -> Option<Progress> {
        inputs
    }

    /// Whether [`run_due_work`](Operator::run_due_work) has something to do: a timer, or what a signal
    /// has set off. It is asked in every round. Whatever makes it true later must wake
    /// [`Task::waker`].
    ///
    /// [`Task::waker`]: crate::runtime::task::TaskInner::waker
    fn is_due(&mut self, _task: &Task) -> bool {
        false
    }

    /// Sees to work in the background, and is ready if some has moved on.
    fn poll_background(&mut self, _cx: &mut Context<'_>) -> Poll<TaskResult> {
        Poll::Pending
    }

    /// Whether [`execute`](Operator::execute) can take an input now.
    fn has_room(&self) -> bool {
        true
    }

    /// Whether its store is a whole commit interval behind. Probes then wait, which stops the
    /// spouts.
    fn waits_for_store(&self) -> bool {
        false
    }

    /// Whether it keeps emits of inputs that it has executed, to combine them.
    fn holds_emits(&self) -> bool {
        false
    }

    /// Whether work in the background may still emit. The end of input waits for it.
    fn is_working(&self) -> bool {
        false
    }

    /// Whether the end of input must wait for a checkpoint, after which it may still emit.
    fn waits_for_checkpoint(&mut self, _has_input_ended: bool) -> bool {
        false
    }
}
