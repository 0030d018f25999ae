//! Event time travels only in packs.

use storm_core::Topology;
use storm_core::internal::ComponentSpec;

use super::routing::Deliveries;
use super::{Delivery, PlanError, WireFormat, downstream_of};

/// Refuses windows that a spout's event time cannot reach. Gives a warning for each such stateful
/// bolt, which needs it only if it sets timers.
pub(super) fn check(
    topology: &Topology,
    deliveries: &Deliveries,
) -> Result<Vec<String>, PlanError> {
    let (components, mut warnings) = (topology.components(), Vec::new());
    for (index, (bolt, deliveries)) in components.iter().zip(deliveries).enumerate() {
        let takes_time_plain = bolt.inputs.iter().zip(deliveries).any(|(input, delivery)| {
            components[input.source].streams[input.stream].has_source_time()
                && !matches!(delivery, Delivery::Routed(WireFormat::Packs { .. }))
        });
        let is_affected = |later: &&ComponentSpec| takes_time_plain && later.needs_source_time();
        for later in downstream_of(topology, index)
            .chain([bolt])
            .filter(is_affected)
        {
            let cause = format!("`{}` takes plain tuples, which have none", bolt.id);
            if later.has_windows_in_source_time() {
                let advice = "declare `event_time` on the windows instead of the spout";
                return Err(PlanError::at(
                    later,
                    format!("needs event time from a spout, but {cause}: {advice}"),
                ));
            }
            warnings.push(format!(
                "Nothing of `{}` will fire or expire in event time: {cause}",
                later.id
            ));
        }
    }
    Ok(warnings)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use storm_core::Value;
    use storm_core::prelude::*;

    use crate::plan::Plan;

    #[derive(Clone, Tuple)]
    struct Event {
        at: i64,
    }

    #[bolt]
    async fn pass(event: Event, out: &mut Output<Event>) {
        out.emit(event).await;
    }

    #[test]
    fn windows_behind_plain_tuples_cannot_have_a_spouts_time() {
        let plan = |is_plain: bool| {
            let mut t = TopologyBuilder::new();
            let events = t.spout_iter("events", Vec::<Event>::new()).output();
            t.event_time(&events, |event| event.at);
            let passed = t
                .bolt("pass", pass())
                .config("rust.plain.inputs", is_plain)
                .shuffle(&events)
                .output();
            let join = t.join("join", &events, Event::AT).inner(&passed, Event::AT);
            join.select(|event, _| event.clone())
                .tumbling_window(Duration::from_secs(1));
            Plan::of(t.build().unwrap(), Value::Null)
        };
        assert!(plan(false).is_ok());
        let error = plan(true).unwrap_err().to_string();
        assert!(
            error.contains("`join`") && error.contains("`pass` takes plain tuples"),
            "{error}"
        );
    }
}
