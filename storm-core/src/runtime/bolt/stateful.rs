//! A [`StatefulBolt`]: anchored like a basic bolt, but acked by its [`StateCommitter`].

use super::anchored::Handler;
use super::committer::StateCommitter;
use super::inputs::Inputs;
use super::operator::Operator;
use super::outputs::{self, BoltOutbox};
use super::task;
use crate::ack::Anchor;
use crate::api::{Basic, Collector, StatefulBolt, StatefulKind};
use crate::channel::{Batch, TaskId};
use crate::error::Result;
use crate::graph::ComponentSpec;
use crate::runtime::launcher::{Bolt, Factory, Launcher};
use crate::runtime::task::{Task, TaskResult};
use crate::store::{Contents, keep_second};

impl<B: StatefulBolt> Bolt<StatefulKind> for B {
    type Input = B::Input;

    const TICKETS: bool = true;

    fn describe(spec: &mut ComponentSpec) {
        spec.take_keys_from_grouping::<B::Key>();
        spec.keep_state();
    }

    fn launcher(factory: Factory<Self>) -> Launcher {
        task::launcher(factory.map(|bolt| Stateful {
            bolt,
            committer: None,
        }))
    }
}

struct Stateful<B: StatefulBolt> {
    bolt: B,
    /// There from `prepare` on.
    committer: Option<StateCommitter<B::Key, B::Value>>,
}

impl<B: StatefulBolt> Stateful<B> {
    fn parts(&mut self) -> (&mut B, &mut StateCommitter<B::Key, B::Value>) {
        let committer = self.committer.as_mut().expect("the bolt has been prepared");
        (&mut self.bolt, committer)
    }
}

impl<B: StatefulBolt> Operator for Stateful<B> {
    type Input = (B::Key, B::Input);
    type Out = Collector<B>;

    fn open_outputs(task: &Task) -> (Self::Out, BoltOutbox) {
        outputs::open::<B, Basic>(task)
    }

    async fn prepare(&mut self, task: &Task, out: &mut Self::Out) -> Result<()> {
        let committer = self
            .committer
            .insert(StateCommitter::open(task, Contents::Keyed, None, keep_second).await?);
        self.bolt
            .prepare(&task.context, &committer.state, out)
            .await
    }

    fn receive(
        &mut self,
        batch: Batch,
        input: usize,
        sender: TaskId,
        outbox: &mut BoltOutbox,
    ) -> Inputs<Self::Input> {
        Inputs::keyed(batch, input, sender, outbox)
    }

    async fn execute(
        &mut self,
        inputs: &mut Inputs<Self::Input>,
        limit: usize,
        out: &mut Self::Out,
        outbox: &mut BoltOutbox,
    ) -> TaskResult {
        let ((bolt, committer), input) = (self.parts(), inputs.input);
        let mut calls = StatefulCalls {
            bolt,
            committer,
            input,
        };
        let executed = inputs.execute(&mut calls, limit, out, outbox).await;
        executed.count_failure(input, outbox)
    }

    async fn tick(&mut self, out: &mut Self::Out) -> Result<()> {
        let (bolt, committer) = self.parts();
        bolt.tick(&mut committer.state, out).await
    }

    async fn cleanup(&mut self, out: &mut Self::Out) -> Result<()> {
        let (bolt, committer) = self.parts();
        committer.close().await?;
        bolt.cleanup(&committer.state, out).await
    }

    fn is_due(&mut self, _: &Task) -> bool {
        self.parts().1.is_due()
    }

    async fn run_due_work(&mut self, _: &mut Self::Out, outbox: &mut BoltOutbox) -> TaskResult {
        self.parts().1.run_due_work(outbox).await
    }

    fn has_room(&self) -> bool {
        self.committer
            .as_ref()
            .is_some_and(StateCommitter::has_room)
    }

    fn waits_for_store(&self) -> bool {
        self.committer
            .as_ref()
            .is_some_and(StateCommitter::waits_for_store)
    }

    fn is_working(&self) -> bool {
        self.committer
            .as_ref()
            .is_some_and(StateCommitter::is_working)
    }
}

/// The calls of one chunk.
struct StatefulCalls<'a, B: StatefulBolt> {
    bolt: &'a mut B,
    committer: &'a mut StateCommitter<B::Key, B::Value>,
    input: usize,
}

impl<B: StatefulBolt> Handler<(B::Key, B::Input)> for StatefulCalls<'_, B> {
    type Bolt = B;
    type Port = Basic;

    #[inline(always)]
    async fn call(
        &mut self,
        (key, input): (B::Key, B::Input),
        _: Anchor,
        out: &mut Collector<B>,
    ) -> Result<()> {
        self.bolt
            .execute(input, &mut self.committer.state.entry(key), out)
            .await
    }

    #[inline(always)]
    fn settle(&mut self, anchor: Anchor) -> i64 {
        self.committer.hold(anchor, self.input);
        0
    }
}
