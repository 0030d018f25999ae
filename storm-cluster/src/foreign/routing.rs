//! Which subscriptions need plain tuples because Storm's worker runs one of their ends.

use std::collections::{BTreeMap, BTreeSet};

use storm_core::Topology;
use storm_core::internal::{ComponentSpec, Grouping, InputSpec};

use super::runs_in_the_jvm;

fn is_keyed(input: &InputSpec) -> bool {
    matches!(input.grouping, Grouping::Fields(_))
}

/// For each input of a bolt, whether it must come as plain tuples. An error continues a sentence
/// that begins with the bolt's id.
pub(crate) fn plain_inputs(
    topology: &Topology,
    bolt: &ComponentSpec,
    tasks: usize,
) -> Result<Vec<bool>, String> {
    let source = |input: &InputSpec| &topology.components()[input.source];
    let from_jvm = |input: &InputSpec| runs_in_the_jvm(source(input));
    for input in bolt.inputs.iter().filter(|input| from_jvm(input)) {
        let problem = match input.grouping {
            Grouping::Custom | Grouping::PartialKey(_) => "by a grouping that only Rust tasks have",
            Grouping::Fields(_) if bolt.keeps_state && tasks > 1 => {
                "by Storm's hash of the keys, while its tasks divide their state by ours"
            }
            _ => continue,
        };
        let source = &source(input).id;
        return Err(format!(
            "takes the tuples of `{source}`, which Storm runs, {problem}; put a Rust bolt in between"
        ));
    }
    // If Storm groups one keyed input, it must group all, since its hash and ours would send equal
    // keys to different tasks.
    let all = runs_in_the_jvm(bolt) || bolt.inputs.iter().any(|it| from_jvm(it) && is_keyed(it));
    Ok((bolt.inputs.iter().map(|input| all || from_jvm(input))).collect())
}

/// For each stream of a component, the positions of the keys that a bolt also gets from another.
pub(super) fn shared_keys<'a>(
    topology: &Topology,
    sender: &'a ComponentSpec,
) -> BTreeMap<&'a str, BTreeSet<usize>> {
    let components = topology.components();
    let is_unlike_java = |input: &InputSpec| !super::is_java(&components[input.source]);
    let mut keys = BTreeMap::<_, BTreeSet<_>>::new();
    for bolt in components {
        let keyed = || bolt.inputs.iter().filter(|input| is_keyed(input));
        if keyed().count() < 2 || !keyed().any(is_unlike_java) {
            continue;
        }
        for input in keyed().filter(|input| components[input.source].id == sender.id) {
            let stream = &sender.streams[input.stream];
            if let Grouping::Fields(names) = &input.grouping {
                let positions = names.iter().filter_map(|name| stream.fields.position(name));
                keys.entry(&*stream.id).or_default().extend(positions);
            }
        }
    }
    keys
}
