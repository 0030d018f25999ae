//! A [`StatefulBolt`]: anchored like a basic bolt, but acked by its [`StateCommitter`].

use std::pin::pin;
use std::task::Poll;

use super::basic::fail;
use super::committer::StateCommitter;
use super::inputs::Inputs;
use super::operator::Operator;
use super::outputs::{BoltOutbox, anchor_to, anchor_to_one, take_children};
use super::{outputs, task};
use crate::ack::{HOLD, Roots};
use crate::api::{Basic, Collector, StatefulBolt, StatefulKind};
use crate::channel::{Batch, TaskId};
use crate::error::Result;
use crate::graph::ComponentSpec;
use crate::runtime::launcher::{Bolt, Factory, Launcher};
use crate::runtime::task::{Task, TaskResult};
use crate::store::{Contents, keep_second};
use crate::unwind::{catch, catch_async};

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
            .insert(StateCommitter::open(task, Contents::Keyed, keep_second).await?);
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
        let (bolt, committer) = self.parts();
        let (groups, input) = (&inputs.groups, inputs.input);
        let task = outbox.sends.task.clone();
        let mut step = Ok(());
        for ((key, tuple), anchor) in inputs.records.by_ref().take(limit) {
            if groups.is_empty() {
                anchor_to_one::<B>(out, anchor);
            } else {
                anchor_to::<B>(out, &groups.owned_roots(anchor));
            }
            let roots = groups.roots(&anchor);
            let mut hold = 0;
            let called = {
                let mut call = pin!(async {
                    (bolt.execute(tuple, &mut committer.state.entry(key), out)).await
                });
                match catch(|| call.as_mut().poll(&mut task.poll_context())) {
                    Ok(Poll::Ready(result)) => Ok(result),
                    Ok(Poll::Pending) => {
                        // The pump lets children go, and they may be done before they are counted.
                        hold = HOLD;
                        outbox.sends.deltas.add_each(roots, HOLD);
                        catch_async(outbox.finish(call)).await
                    }
                    Err(panic) => Err(panic),
                }
            };
            let delta = take_children::<B>(out) - hold;
            match task.split_result(called) {
                Ok(()) => {
                    if delta != 0 {
                        outbox.sends.deltas.add_each(roots, delta);
                    }
                    committer.hold(roots, input);
                }
                Err((failure, next)) => {
                    fail(roots, input, &failure, outbox);
                    step = next;
                    if step.is_err() {
                        break;
                    }
                }
            }
        }
        anchor_to::<B>(out, &Roots::None);
        step
    }

    async fn tick(&mut self, out: &mut Self::Out) -> Result<()> {
        let (bolt, committer) = self.parts();
        bolt.tick(&mut committer.state, out).await
    }

    async fn cleanup(&mut self, out: &mut Self::Out) -> Result<()> {
        // A halt may have cut `execute` short.
        anchor_to::<B>(out, &Roots::None);
        let (bolt, committer) = self.parts();
        committer.close().await?;
        bolt.cleanup(&committer.state, out).await
    }

    fn is_due(&mut self, _: &Task) -> bool {
        self.parts().1.is_due()
    }

    async fn run_due_work(&mut self, _: &mut Self::Out, outbox: &mut BoltOutbox) -> TaskResult {
        self.parts().1.run_due_work(outbox)
    }

    fn has_room(&self) -> bool {
        self.committer
            .as_ref()
            .is_some_and(StateCommitter::has_room)
    }

    fn is_working(&self) -> bool {
        self.committer
            .as_ref()
            .is_some_and(StateCommitter::is_working)
    }
}
