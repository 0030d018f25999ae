//! What state and batches need of a cluster.

use storm_core::Topology;
use storm_core::seam::{Layout, Reach};

use super::routing::Deliveries;
use super::{Delivery, PlanError, WireFormat};

pub(super) fn check(
    topology: &Topology,
    layout: &Layout,
    deliveries: &Deliveries,
) -> Result<(), PlanError> {
    for (index, (component, inputs)) in topology.components().iter().zip(deliveries).enumerate() {
        let reach = (component.store.as_ref()).map_or(Reach::Memory, |store| store.reach());
        let is_packed =
            |input: &Delivery| matches!(input, Delivery::Routed(WireFormat::Packs { .. }));
        let has_shards = component.keeps_state && layout.tasks(index).len() > 1;
        let problem = if reach == Reach::File {
            "keeps state in a redb file, which only one process on one machine can open: on \
             Storm, use `Store::redis`"
        } else if component.keeps_state && component.batch.is_some() && reach == Reach::Memory {
            "keeps transactional state in memory, where a restarted worker would lose its part \
             and the others keep theirs: on Storm, use `Store::redis`"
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
}
