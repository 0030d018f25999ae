//! Handing out tickets to a [`RichBolt`].

use super::inputs::Inputs;
use super::operator::Operator;
use super::outputs::BoltOutbox;
use super::{outputs, task};
use crate::api::{Rich, RichBolt, RichCollector};
use crate::error::Result;
use crate::runtime::launcher::{Bolt, Factory, Launcher, RichKind};
use crate::runtime::task::{Task, TaskResult};
use crate::task::Ticket;

impl<B: RichBolt> Bolt<RichKind> for B {
    type Input = B::Input;
    const TICKETS: bool = true;

    fn launcher(factory: Factory<Self>) -> Launcher {
        task::launcher(factory.map(Ticketed))
    }
}

struct Ticketed<B>(B);

impl<B: RichBolt> Operator for Ticketed<B> {
    type Input = B::Input;
    type Out = RichCollector<B>;

    fn open_outputs(task: &Task) -> (Self::Out, BoltOutbox) {
        outputs::open::<B, Rich>(task)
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
        let Inputs {
            records,
            groups,
            input,
            ..
        } = inputs;
        let task = outbox.sends.task.clone();
        for (tuple, anchor) in records.by_ref().take(limit) {
            let ticket = Ticket::issue(&task.shared, groups.owned_roots(anchor), *input);
            let called = outbox
                .call(async { self.0.execute(tuple, ticket, out).await })
                .await;
            if let Err((failure, step)) = task.split_result(called) {
                // This reaches the spout ahead of the dropped ticket, and says more.
                outbox
                    .sends
                    .deltas
                    .fail_each(groups.roots(&anchor), &failure);
                step?;
            }
        }
        Ok(())
    }

    async fn tick(&mut self, out: &mut Self::Out) -> Result<()> {
        self.0.tick(out).await
    }

    async fn exhausted(&mut self, out: &mut Self::Out, outbox: &mut BoltOutbox) -> TaskResult {
        let called = outbox.call(async { self.0.exhausted(out).await }).await;
        outbox.sends.task.check(called)
    }

    async fn cleanup(&mut self, out: &mut Self::Out) -> Result<()> {
        self.0.cleanup(out).await
    }
}
