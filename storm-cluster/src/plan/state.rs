//! What state and batches need of a cluster.

use storm_core::Topology;
use storm_core::internal::{ComponentSpec, Layout, StoreScope};

use super::routing::Deliveries;
use super::{Delivery, PlanError, WireFormat};

pub(super) fn check(
    topology: &Topology,
    layout: &Layout,
    deliveries: &Deliveries,
) -> Result<(), PlanError> {
    for (index, (component, inputs)) in topology.components().iter().zip(deliveries).enumerate() {
        let reach = reach_of(component);
        let is_packed =
            |input: &Delivery| matches!(input, Delivery::Routed(WireFormat::Packs { .. }));
        let has_shards = component.keeps_state && layout.tasks(index).len() > 1;
        let has_checkpoints = topology.graph().has_checkpoints();
        let problem = if reach == StoreScope::File {
            "keeps state in a redb file, which only one process on one machine can open: on \
             Storm, use `Store::redis` or Postgres"
        } else if component.keeps_state && component.batch.is_some() && reach == StoreScope::Memory
        {
            "keeps transactional state in memory, where a restarted worker would lose its part \
             and the others keep theirs: on Storm, use `Store::redis`"
        } else if topology.graph().checkpoint_coordinator() == Some(index)
            && reach == StoreScope::Memory
        {
            "keeps the topology's checkpoints in memory, which its tasks do not share: on Storm, give \
             it a store in Redis or Postgres"
        } else if has_checkpoints && !inputs.iter().all(is_packed) {
            "takes plain tuples, among which the marks of checkpoints cannot travel"
        } else if component.batch.is_some() && !inputs.iter().all(is_packed) {
            "is part of a batch, so it cannot take plain tuples: they do not say whose they are"
        } else if has_shards && inputs.contains(&Delivery::ByStorm) {
            "keeps state in several tasks, so it cannot take plain tuples: Storm would send a key \
             to another task than the one that has loaded it"
        } else {
            continue;
        };
        return Err(PlanError::at(component, problem));
    }
    Ok(())
}

/// A committer whose coordinator has no lasting position is not refused, since it can be right: its
/// writes may be idempotent, or it may compare eras.
pub(super) fn warnings(topology: &Topology) -> Vec<String> {
    let components = topology.components();
    let warning = |committer: &ComponentSpec| {
        let batch = committer.batch.filter(|batch| batch.commits)?;
        let coordinator = &components[batch.coordinator?];
        (reach_of(coordinator) == StoreScope::Memory).then(|| {
            format!(
                "`{}` commits the batches of `{}`, which keeps its position in memory. Whenever \
                 Storm restarts that task, the source starts over and transaction ids count from \
                 1 again. Use `Store::redis`, or store and compare `attempt.era()` with \
                 `attempt.txid()`",
                committer.id, coordinator.id
            )
        })
    };
    let tables = components
        .iter()
        .filter(|it| it.keeps_table() && reach_of(it) == StoreScope::Memory);
    let of_table = |table: &ComponentSpec| {
        format!(
            "`{}` keeps its table in memory. Whenever Storm restarts one of its tasks, rows are lost \
             that no spout reads again. Give the topology a store in Redis or Postgres",
            table.id
        )
    };
    (components
        .iter()
        .filter_map(warning)
        .chain(tables.map(of_table)))
    .collect()
}

fn reach_of(component: &ComponentSpec) -> StoreScope {
    (component.store.as_ref()).map_or(StoreScope::Memory, |store| store.scope())
}

#[cfg(test)]
mod tests {
    use storm_core::Value;
    use storm_core::prelude::*;

    use crate::plan::Plan;

    #[derive(Clone, Tuple)]
    struct Word {
        text: Text,
    }

    #[spout(output = Word)]
    struct Words;

    impl BatchSpout for Words {
        type Plan = ();

        async fn plan(&mut self, _: Option<&()>) -> Result<NextBatch<()>> {
            Ok(NextBatch::End)
        }

        async fn emit(
            &mut self,
            (): (),
            _: Attempt,
            _: &TaskContext,
            _: &mut Collector<Self>,
        ) -> Result<()> {
            Ok(())
        }
    }

    #[bolt]
    struct Keyed;

    impl StatefulBolt for Keyed {
        type Input = Word;
        type Key = Text;
        type Value = ();

        async fn execute(
            &mut self,
            _: Word,
            _: &mut Entry<'_, Text, ()>,
            _: &mut Collector<Self>,
        ) -> Result<()> {
            Ok(())
        }
    }

    #[bolt]
    struct Exact;

    impl TransactionalBolt for Exact {
        type Input = Word;
        type Key = Text;
        type Change = ();
        type Value = ();

        async fn execute(&mut self, _: Word, (): &mut ()) -> Result<()> {
            Ok(())
        }

        async fn apply(&mut self, (): (), _: &mut Entry<'_, Text, ()>) -> Result<()> {
            Ok(())
        }
    }

    #[bolt]
    struct Writer<const COMMITTER: bool>;

    impl<const COMMITTER: bool> BatchBolt for Writer<COMMITTER> {
        type Input = Word;
        const COMMITTER: bool = COMMITTER;

        async fn execute(&mut self, _: Word, _: &mut Collector<Self>) -> Result<()> {
            Ok(())
        }
    }

    fn warnings<const COMMITTER: bool>(store: Store) -> Vec<String> {
        let mut t = TopologyBuilder::new();
        t.store(store);
        let words = t.batch_spout("words", Words).output();
        t.bolt("write", Writer::<COMMITTER>).shuffle(&words);
        Plan::of(t.build().unwrap(), Value::Null).unwrap().warnings
    }

    #[test]
    fn a_committer_whose_coordinator_would_forget_is_accepted_with_a_warning() {
        let [warning] = &*warnings::<true>(Store::memory()) else {
            panic!("there must be one warning");
        };
        for part in ["`write`", "`words-coordinator`", "Store::redis", "era()"] {
            assert!(warning.contains(part), "{part}: {warning}");
        }
        let redis = Store::redis("redis://127.0.0.1:1", "unused").unwrap();
        assert!(warnings::<true>(redis).is_empty());
        assert!(warnings::<false>(Store::memory()).is_empty());
    }

    /// Empty if the topology is accepted.
    fn refusal<B, Kind>(bolt: B, store: Store, plain_inputs: bool) -> String
    where
        B: storm_core::Bolt<Kind, Input = Word> + storm_core::Prototype,
    {
        let mut t = TopologyBuilder::new();
        t.store(store);
        let words = t.batch_spout("words", Words).output();
        let bolt = t
            .bolt("count", bolt)
            .config("rust.plain.inputs", plain_inputs);
        bolt.parallelism(2).fields(&words, Word::TEXT);
        let refused = Plan::of(t.build().unwrap(), Value::Null).err();
        refused.map(|error| error.to_string()).unwrap_or_default()
    }

    #[test]
    fn state_that_a_cluster_would_lose_is_refused() {
        let redis = || Store::redis("redis://127.0.0.1:1", "unused").unwrap();
        assert_eq!(refusal(Keyed, Store::memory(), false), "");
        assert_eq!(refusal(Exact, redis(), false), "");
        for (refusal, cause) in [
            (refusal(Keyed, Store::redb("unused"), false), "a redb file"),
            (refusal(Exact, Store::memory(), false), "state in memory"),
            (refusal(Keyed, redis(), true), "state in several tasks"),
            (refusal(Exact, redis(), true), "is part of a batch"),
        ] {
            assert!(refusal.contains(cause), "{cause}: {refusal}");
        }
    }

    #[test]
    fn a_table_in_memory_gives_a_warning() {
        let mut t = TopologyBuilder::new();
        let rows = t.stream("rows", [(1_u8, Some(2_u8))]).keyed();
        let lookups = t.stream("lookups", [1_u8]).key_by(|key| *key);
        lookups.join_table(rows).named("join").discard();
        let warnings = super::warnings(&t.build().unwrap());
        assert!(
            matches!(&*warnings, [only] if only.starts_with("`join` keeps its table in memory")),
            "{warnings:?}"
        );
    }
}
