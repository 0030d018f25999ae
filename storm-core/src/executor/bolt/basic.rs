//! Anchoring and acking around a [`BasicBolt`]: the fast path.

use std::pin::pin;

use super::outputs::{self, anchor_to, anchor_to_one, take_children};
use super::{BoltOutbox, Inputs, Operator, life};
use crate::component::{Basic, BasicBolt, Collector};
use crate::error::Result;
use crate::executor::task::{Step, Task};
use crate::topology::{BasicKind, Bolt, Factory, Launcher};
use crate::tracking::{Failure, HOLD, Root, Roots};

impl<B: BasicBolt> Bolt<BasicKind> for B {
    type Input = B::Input;

    fn launcher(factory: Factory<Self>) -> Launcher {
        life::launcher(factory.map(AutoAck))
    }
}

pub(super) struct AutoAck<B>(pub(super) B);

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
    ) -> Step {
        let Inputs {
            records,
            groups,
            input,
            ..
        } = inputs;
        let task = outbox.post.task.clone();
        let debug = task.setup.settings.debug;
        let is_plain = groups.is_empty() && !debug;
        let mut unacked = 0;
        let mut step = Ok(());
        let waiting = records.len();
        anchor_to::<B>(out, &Roots::None);
        for (tuple, anchor) in records.by_ref().take(limit) {
            if is_plain {
                anchor_to_one::<B>(out, anchor);
            } else {
                anchor_to::<B>(out, &groups.owned_roots(anchor));
            }
            let mut hold = 0;
            let called = {
                let call = pin!(async { self.0.execute(tuple, out).await });
                // The pump lets children go, and they may be done before their parent is.
                outbox
                    .call_pinned(call, |ledger| {
                        ledger.add_each(groups.roots(&anchor), HOLD - hold);
                        hold = HOLD;
                    })
                    .await
            };
            let delta = take_children::<B>(out) - 1 - hold;
            match task.judge(called) {
                Ok(()) if is_plain => {
                    if let Some(root) = anchor.root().filter(|_| delta != 0) {
                        outbox.post.ledger.add(root, delta);
                    }
                }
                Ok(()) => {
                    outbox.post.ledger.add_each(groups.roots(&anchor), delta);
                    if debug {
                        task.desk.log_settlement(groups.roots(&anchor), None);
                    }
                }
                Err((failure, next)) => {
                    fail(groups.roots(&anchor), *input, &failure, outbox);
                    unacked += 1;
                    step = next;
                    if step.is_err() {
                        break;
                    }
                }
            }
        }
        anchor_to::<B>(out, &Roots::None);
        task.desk.meter().inputs[*input].acked += (waiting - records.len() - unacked) as u64;
        step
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

#[cold]
pub(super) fn fail(roots: &[Root], input: usize, failure: &Failure, outbox: &mut BoltOutbox) {
    outbox.post.ledger.fail_each(roots, failure);
    let task = &outbox.post.task;
    task.desk.meter().inputs[input].fail(failure.kind());
    if task.setup.settings.debug {
        task.desk.log_settlement(roots, Some(failure));
    }
}
