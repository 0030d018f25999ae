//! Driving an [`ExternalBolt`].

use super::inputs::Inputs;
use super::operator::{Operator, Scheduling};
use super::outputs::{BoltOutbox, Opener};
use super::task;
use crate::api::{AnyTuple, ExternalBolt, Rich, RichCollector};
use crate::error::Result;
use crate::runtime::launcher::{Bolt, ExternalKind, Factory, Launcher};
use crate::runtime::task::{Task, TaskResult};
use crate::task::Ticket;

impl<B: ExternalBolt> Bolt<ExternalKind> for B {
    type Input = AnyTuple;
    const TICKETS: bool = true;

    fn launcher(factory: Factory<Self>) -> Launcher {
        task::launcher(factory.map(External))
    }
}

struct External<B>(B);

impl<B: ExternalBolt> Operator for External<B> {
    type Input = AnyTuple;
    type Out = RichCollector<B>;

    const EXECUTES_IN_PLACE: bool = false;

    fn open_outputs(opener: &mut Opener<'_>) -> Self::Out {
        B::make_streams::<Rich>(opener)
    }

    async fn prepare(&mut self, task: &Task, _: &mut Self::Out) -> Result<()> {
        self.0.prepare(&task.context).await
    }

    async fn execute(
        &mut self,
        inputs: &mut Inputs<AnyTuple>,
        limit: usize,
        _: &mut Self::Out,
        outbox: &mut BoltOutbox,
    ) -> TaskResult {
        for _ in 0..limit {
            let Some(((tuple, anchor), stamp)) = inputs.next_stamped() else {
                break;
            };
            let ticket = Ticket::open(&outbox.sends.task.shared, anchor, stamp, inputs.input);
            self.0.accept(inputs.input, inputs.sender, tuple, ticket);
            if !self.0.has_room() {
                break;
            }
        }
        Ok(())
    }

    async fn tick(&mut self, _: &mut Self::Out) -> Result<()> {
        self.0.tick();
        Ok(())
    }

    async fn cleanup(&mut self, out: &mut Self::Out) -> Result<()> {
        self.0.cleanup(out).await
    }

    async fn run_due_work(&mut self, out: &mut Self::Out, outbox: &mut BoltOutbox) -> TaskResult {
        let called = outbox.call(self.0.run_due_work(out)).await;
        // There may be more, and the task must look again before it rests.
        outbox.sends.task.waker.wake_by_ref();
        outbox.sends.task.check(called)
    }
}

impl<B: ExternalBolt> Scheduling for External<B> {
    fn is_due(&mut self, task: &Task) -> bool {
        self.0.poll_due(&mut task.poll_context()).is_ready()
    }

    fn has_room(&self) -> bool {
        self.0.has_room()
    }

    fn is_working(&self) -> bool {
        self.0.is_working()
    }
}
