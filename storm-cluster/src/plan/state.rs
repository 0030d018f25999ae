//! What state and batches need of a cluster.

use storm_core::Topology;
use storm_core::seam::{Layout, Reach};

use super::routing::Deliveries;
use super::{Carrier, Delivery, PlanError};

pub(super) fn check(
    topology: &Topology,
    layout: &Layout,
    deliveries: &Deliveries,
) -> Result<(), PlanError> {
    for (index, (component, inputs)) in topology.components().iter().zip(deliveries).enumerate() {
        let reach = (component.store.as_ref()).map_or(Reach::Memory, |store| store.reach());
        let is_packed = |input: &Delivery| matches!(input, Delivery::Routed(Carrier::Packs { .. }));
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
