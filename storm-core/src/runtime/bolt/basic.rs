//! Anchoring and acking around a [`BasicBolt`]: the fast path.

use super::anchored::Handler;
use super::inputs::Inputs;
use super::operator::{Operator, Scheduling};
use super::outputs::{BoltOutbox, Opener};
use super::task;
use crate::ack::Anchor;
use crate::api::{Basic, BasicBolt, Collector};
use crate::error::Result;
use crate::runtime::launcher::{BasicKind, Bolt, Factory, Launcher};
use crate::runtime::task::{Task, TaskResult};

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

    fn open_outputs(opener: &mut Opener<'_>) -> Self::Out {
        B::make_streams::<Basic>(opener)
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
        let (first, input) = (inputs.next_anchor(), inputs.input);
        let executed = inputs.execute(self, limit, out, outbox).await;
        (outbox.sends.task.shared).count_acked(first, input, executed.succeeded);
        executed.count_failure(input, outbox)
    }

    async fn tick(&mut self, out: &mut Self::Out) -> Result<()> {
        self.0.tick(out).await
    }

    async fn cleanup(&mut self, out: &mut Self::Out) -> Result<()> {
        self.0.cleanup(out).await
    }
}

impl<B: BasicBolt> Scheduling for AutoAck<B> {}

impl<B: BasicBolt> Handler<B::Input> for AutoAck<B> {
    type Bolt = B;
    type Port = Basic;

    #[inline(always)]
    fn call(
        &mut self,
        input: B::Input,
        _: Anchor,
        out: &mut Collector<B>,
    ) -> impl Future<Output = Result<()>> + Send {
        self.0.execute(input, out)
    }
}
