//! Adding a batch spout and its coordinator.

use std::sync::Arc;

use super::declarer::SpoutDeclarer;
use super::topology::{TopologyBuilder, copies_of};
use crate::api::{BatchSpout, Prototype, TaskContext};
use crate::error::Result;
use crate::graph::{BatchSpec, ErasedPrototype, Role};
use crate::runtime::{Coordinator, EmitterKind, Factory, Launch, SpoutKind};

impl TopologyBuilder {
    /// Adds a spout of replayable batches. Its parallelism is that of the tasks that emit, and its
    /// [`max_pending`](SpoutDeclarer::max_pending) counts batches, 4 by default. The coordinator
    /// is one more component, whose id is this one's followed by `-coordinator`.
    #[doc(alias = "TransactionalTopologyBuilder")]
    pub fn batch_spout<S: BatchSpout + Prototype>(
        &mut self,
        id: impl Into<String>,
        spout: S,
    ) -> SpoutDeclarer<'_, S> {
        let (factory, prototype) = copies_of(spout);
        self.add_batch_spout(id.into(), factory, Some(prototype))
    }

    /// Like [`batch_spout`](Self::batch_spout), for a spout that each task makes for itself.
    pub fn batch_spout_with<S, F>(
        &mut self,
        id: impl Into<String>,
        make: impl Fn(TaskContext) -> F + Send + Sync + 'static,
    ) -> SpoutDeclarer<'_, S>
    where
        S: BatchSpout,
        F: Future<Output = Result<S>> + Send + 'static,
    {
        self.add_batch_spout(id.into(), Factory::new(make), None)
    }

    fn add_batch_spout<S: BatchSpout>(
        &mut self,
        id: String,
        factory: Factory<S>,
        prototype: Option<Arc<dyn ErasedPrototype>>,
    ) -> SpoutDeclarer<'_, S> {
        let coordinator_id = format!("{id}-coordinator");
        let launcher = <S as Launch<EmitterKind>>::launcher(factory.clone());
        let emitters = self.add::<S>(id, Role::Bolt, launcher, prototype.clone());

        let launcher = <Coordinator<S> as Launch<SpoutKind>>::launcher(Factory::new(move |cx| {
            let factory = factory.clone();
            async move { Coordinator::new(factory.make(&cx).await?, &cx).await }
        }));
        let coordinator =
            self.add::<Coordinator<S>>(coordinator_id, Role::Spout, launcher, prototype);
        self.components[coordinator].keep_state();
        self.components[emitters].batch = Some(BatchSpec {
            coordinator: Some(coordinator),
            commits: false,
            is_opaque: S::OPAQUE,
        });
        SpoutDeclarer::new(self, emitters)
    }
}
