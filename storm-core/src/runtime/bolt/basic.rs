//! Anchoring and acking around a [`BasicBolt`]: the fast path.

use std::pin::pin;
use std::task::{Context, Poll};
use std::vec;

use super::inputs::Inputs;
use super::operator::Operator;
use super::outputs::{BoltOutbox, anchor_to, anchor_to_one, take_children};
use super::{outputs, task};
use crate::ack::{Anchor, Failure, HOLD, Record, Root, Roots};
use crate::api::{Basic, BasicBolt, Collector};
use crate::error::Result;
use crate::runtime::launcher::{BasicKind, Bolt, Factory, Launcher};
use crate::runtime::task::{Task, TaskResult};
use crate::unwind::catch_async;

impl<B: BasicBolt> Bolt<BasicKind> for B {
    type Input = B::Input;

    fn launcher(factory: Factory<Self>) -> Launcher {
        task::launcher(factory.map(AutoAck))
    }
}

pub(crate) struct AutoAck<B>(pub(crate) B);

impl<B: BasicBolt> Operator for AutoAck<B> {
    type Input = B::Input;
    type Out = Collector<B>;

    fn open_outputs(task: &Task) -> (Self::Out, BoltOutbox) {
        outputs::open::<B, Basic>(task)
    }

    async fn prepare(&mut self, task: &Task, out: &mut Self::Out) -> Result<()> {
        self.0.prepare(&task.context, out).await
    }

    async fn execute(
        &mut self,
        inputs: &mut Inputs<B::Input>,
        limit: usize,
        out: &mut Self::Out,
        outbox: &mut BoltOutbox,
    ) -> TaskResult {
        let task = outbox.sends.task.clone();
        let waiting = inputs.records.len();
        let mut current = Anchor::NONE;
        anchor_to::<B>(out, &Roots::None);
        let chunk = self.execute_until_error(inputs, limit, &mut current, out, outbox, &task);
        let result = task.split_result(catch_async(chunk).await);
        anchor_to::<B>(out, &Roots::None);
        let acked = waiting - inputs.records.len() - usize::from(result.is_err());
        task.shared.meter().inputs[inputs.input].acked += acked as u64;
        result.or_else(|(failure, step)| {
            fail(
                inputs.groups.roots(&current),
                inputs.input,
                &failure,
                outbox,
            );
            step
        })
    }

    async fn tick(&mut self, out: &mut Self::Out) -> Result<()> {
        self.0.tick(out).await
    }

    async fn cleanup(&mut self, out: &mut Self::Out) -> Result<()> {
        // A halt may have cut `execute` short.
        anchor_to::<B>(out, &Roots::None);
        self.0.cleanup(out).await
    }
}

impl<B: BasicBolt> AutoAck<B> {
    /// The hot loop. After an error or a panic, `current` is the anchor of the input at fault.
    async fn execute_until_error(
        &mut self,
        inputs: &mut Inputs<B::Input>,
        limit: usize,
        current: &mut Anchor,
        out: &mut Collector<B>,
        outbox: &mut BoltOutbox,
        task: &Task,
    ) -> Result<()> {
        let debug = task.setup.settings.debug;
        let is_plain = inputs.groups.is_empty() && !debug;
        let rest = inputs.records.len().saturating_sub(limit);
        let (groups, waker) = (&inputs.groups, &task.waker);
        let mut chunk = Chunk {
            records: std::mem::take(&mut inputs.records),
            current: Anchor::NONE,
            lenders: (&mut inputs.records, current),
        };
        while chunk.records.len() > rest {
            // Unlike `while let`, this leaves no `Option` to be stored in the future.
            let Some((tuple, anchor)) = chunk.records.next() else {
                break;
            };
            chunk.current = anchor;
            if is_plain {
                anchor_to_one::<B>(out, anchor);
            } else {
                anchor_to::<B>(out, &groups.owned_roots(anchor));
            }
            let hold = {
                let mut call = pin!(self.0.execute(tuple, out));
                let first_poll = call.as_mut().poll(&mut Context::from_waker(waker));
                if let Poll::Ready(result) = first_poll {
                    result.map(|()| 0)?
                } else {
                    // The pump lets children go, and they may be done before their parent is.
                    (outbox.sends.deltas).add_each(groups.roots(&chunk.current), HOLD);
                    outbox.finish(call).await.map(|()| HOLD)?
                }
            };
            let delta = take_children::<B>(out) - 1 - hold;
            if !is_plain {
                (outbox.sends.deltas).add_each(groups.roots(&chunk.current), delta);
                if debug {
                    task.shared
                        .log_settlement(groups.roots(&chunk.current), None);
                }
            } else if delta != 0
                && let Some(root) = chunk.current.root()
            {
                outbox.sends.deltas.add(root, delta);
            }
        }
        Ok(())
    }
}

/// What changes with each tuple. The loop's future owns it, which saves loading a pointer
/// for each access. It goes back however the loop ends.
struct Chunk<'a, T> {
    records: vec::IntoIter<Record<T>>,
    current: Anchor,
    lenders: (&'a mut vec::IntoIter<Record<T>>, &'a mut Anchor),
}

impl<T> Drop for Chunk<'_, T> {
    fn drop(&mut self) {
        std::mem::swap(self.lenders.0, &mut self.records);
        *self.lenders.1 = self.current;
    }
}

#[cold]
pub(crate) fn fail(roots: &[Root], input: usize, failure: &Failure, outbox: &mut BoltOutbox) {
    outbox.sends.deltas.fail_each(roots, failure);
    let task = &outbox.sends.task;
    task.shared.meter().inputs[input].fail(failure.kind());
    if task.setup.settings.debug {
        task.shared.log_settlement(roots, Some(failure));
    }
}
