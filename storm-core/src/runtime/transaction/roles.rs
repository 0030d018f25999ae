//! The [`BatchRole`] of an emitting task, a batch bolt and a transactional bolt.

use std::convert::Infallible;

use super::operator::{BatchRole, launcher};
use super::versions::{Changes, Versions};
use crate::api::{
    BatchBolt, BatchKind, BatchSpout, Collector, TaskContext, TransactionalBolt, TransactionalKind,
};
use crate::channel::{Attempt, Batch, TaskId, decode_plan};
use crate::error::Result;
use crate::graph::ComponentSpec;
use crate::runtime::bolt::inputs::Inputs;
use crate::runtime::bolt::outputs::BoltOutbox;
use crate::runtime::launcher::{Bolt, EmitterKind, Factory, Launch, Launcher};
use crate::runtime::task::Task;

impl<S: BatchSpout> Launch<EmitterKind> for S {
    fn launcher(factory: Factory<Self>) -> Launcher {
        launcher::<EmitterRole<S>>(factory)
    }
}

struct EmitterRole<S>(S, TaskContext);

impl<S: BatchSpout> BatchRole for EmitterRole<S> {
    type Component = S;
    type Input = Infallible;
    type Worker = ();

    async fn open(factory: Factory<S>, task: &Task) -> Result<Self> {
        let mut spout = factory.make(&task.context).await?;
        spout.open(&task.context).await?;
        Ok(Self(spout, task.context.clone()))
    }

    async fn begin(&mut self, _: Attempt, _: &TaskContext) -> Result<()> {
        Ok(())
    }

    async fn execute((): &mut (), never: Infallible, _: &mut Collector<S>) -> Result<()> {
        match never {}
    }

    async fn finish(
        &mut self,
        (): (),
        attempt: Attempt,
        plan: Option<Vec<u8>>,
        out: &mut Collector<S>,
    ) -> Result<()> {
        let Some(plan) = plan else {
            return Ok(());
        };
        self.0
            .emit(decode_plan(&plan)?, attempt, &self.1, out)
            .await
    }

    async fn close(&mut self) -> Result<()> {
        self.0.close().await
    }
}

impl<B: BatchBolt> Bolt<BatchKind> for B {
    type Input = B::Input;

    fn describe(spec: &mut ComponentSpec) {
        spec.join_batches(B::COMMITTER, false);
    }

    fn launcher(factory: Factory<Self>) -> Launcher {
        launcher::<BatchBoltRole<B>>(factory)
    }
}

struct BatchBoltRole<B>(Factory<B>);

impl<B: BatchBolt> BatchRole for BatchBoltRole<B> {
    type Component = B;
    type Input = B::Input;
    type Worker = B;

    async fn open(factory: Factory<B>, _: &Task) -> Result<Self> {
        Ok(Self(factory))
    }

    async fn begin(&mut self, attempt: Attempt, cx: &TaskContext) -> Result<B> {
        let mut bolt = self.0.make(cx).await?;
        bolt.prepare(attempt, cx).await?;
        Ok(bolt)
    }

    #[inline(always)]
    fn execute(
        bolt: &mut B,
        input: B::Input,
        out: &mut Collector<B>,
    ) -> impl Future<Output = Result<()>> + Send {
        bolt.execute(input, out)
    }

    async fn finish(
        &mut self,
        mut bolt: B,
        _: Attempt,
        _: Option<Vec<u8>>,
        out: &mut Collector<B>,
    ) -> Result<()> {
        bolt.finish_batch(out).await
    }
}

impl<B: TransactionalBolt> Bolt<TransactionalKind> for B {
    type Input = B::Input;

    fn describe(spec: &mut ComponentSpec) {
        spec.join_batches(true, B::OPAQUE);
        spec.take_keys_from_grouping::<B::Key>();
        spec.keep_state();
    }

    fn launcher(factory: Factory<Self>) -> Launcher {
        launcher::<TransactionalRole<B>>(factory)
    }
}

struct TransactionalRole<B: TransactionalBolt>(Factory<B>, Versions<B>);

impl<B: TransactionalBolt> BatchRole for TransactionalRole<B> {
    type Component = B;
    type Input = (B::Key, B::Input);
    type Worker = (B, Changes<B>);

    async fn open(factory: Factory<B>, task: &Task) -> Result<Self> {
        let is_opaque = task.setup.spec().batch.is_some_and(|batch| batch.is_opaque);
        let versions = Versions::open(task, is_opaque).await?;
        Ok(Self(factory, versions))
    }

    fn convert(
        batch: Batch,
        input: usize,
        sender: TaskId,
        outbox: &mut BoltOutbox,
    ) -> Inputs<Self::Input> {
        Inputs::keyed(batch, input, sender, outbox)
    }

    async fn begin(&mut self, attempt: Attempt, cx: &TaskContext) -> Result<Self::Worker> {
        let mut bolt = self.0.make(cx).await?;
        bolt.prepare(attempt, cx).await?;
        Ok((bolt, Changes::<B>::default()))
    }

    #[inline(always)]
    fn execute(
        (bolt, changes): &mut Self::Worker,
        (key, input): Self::Input,
        _: &mut Collector<B>,
    ) -> impl Future<Output = Result<()>> + Send {
        bolt.execute(input, changes.entry(key).or_default())
    }

    async fn finish(
        &mut self,
        (mut bolt, changes): Self::Worker,
        attempt: Attempt,
        _: Option<Vec<u8>>,
        out: &mut Collector<B>,
    ) -> Result<()> {
        let values = self.1.commit(attempt, changes, &mut bolt).await?;
        let finished = bolt.finish_batch(&values, out).await;
        values.discard().await;
        finished
    }
}
