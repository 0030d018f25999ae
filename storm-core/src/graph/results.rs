//! Which bolts with windows track their own results, and how they retry them by default.

use super::Retry;
use super::spec::{ComponentSpec, Role, StreamRetry};
use super::time_spec::Timing;

/// For a fold whose spout may replay in its own code. They take about 25 seconds.
const RETRIES_BEHIND_A_SPOUT: u32 = 8;

/// `order` has every component after its sources. The components have their stores and timing.
pub(super) fn wire(components: &mut [ComponentSpec], order: &[usize], has_checkpoints: bool) {
    let mut above = vec![Sources::default(); components.len()];
    for &index in order {
        let mut sources = Sources {
            is_foreign: components[index].foreign().is_some(),
            hears_outcomes: components[index].hears_outcomes,
            retry: None,
        };
        for input in &components[index].inputs {
            let retry = &components[input.source].streams[input.stream].retry;
            sources.add(&above[input.source], retry.as_ref().map(|it| &it.policy));
        }
        let component = &mut components[index];
        if component.role == Role::Spout {
            (component.streams.iter_mut()).for_each(|stream| stream.starts_trees = true);
        } else if component.windows.is_some() {
            track_results(component, &sources, has_checkpoints);
        }
        above[index] = sources;
    }
}

/// What is known of all that comes before a component.
#[derive(Clone, Default)]
struct Sources {
    /// The most patient policy.
    retry: Option<Retry>,
    hears_outcomes: bool,
    is_foreign: bool,
}

impl Sources {
    fn add(&mut self, other: &Self, retry: Option<&Retry>) {
        let all = self.retry.iter().chain(&other.retry).chain(retry);
        self.retry = all.max_by_key(|policy| policy.patience()).cloned();
        self.hears_outcomes |= other.hears_outcomes;
        self.is_foreign |= other.is_foreign;
    }
}

fn track_results(bolt: &mut ComponentSpec, sources: &Sources, has_checkpoints: bool) {
    // Nothing bounds what a foreign spout sends, and outcomes would wait behind it.
    let keeps_anchors =
        sources.is_foreign || bolt.windows.as_ref().is_some_and(|it| it.is_in_test_kit);
    // Operators give one policy for the whole bolt, which may have no stream.
    let for_all = bolt.windows.as_ref().and_then(|it| it.retry.clone());
    let default = match bolt.is_fold() {
        _ if for_all.is_some() => for_all.clone(),
        // A rollback sends a failed result again.
        _ if has_checkpoints => None,
        true if bolt.store.is_some() => Some(Retry::forever()),
        true => (sources.retry.clone()).or_else(|| {
            sources
                .hears_outcomes
                .then(|| Retry::times(RETRIES_BEHIND_A_SPOUT))
        }),
        false => sources.retry.clone().filter(|_| !keeps_anchors),
    };
    let own = &mut bolt.streams[..bolt.declared_streams];
    let given = own
        .iter()
        .find_map(|stream| Some(stream.retry.as_ref()?.policy.clone()))
        .or(for_all);
    // A window that stays for replays must know which of its tuples they replace.
    let awaits_replays = bolt.timing != Timing::None && sources.hears_outcomes && !keeps_anchors;
    let starts_trees = given.is_some() || default.is_some() || awaits_replays || has_checkpoints;
    for stream in own {
        stream.starts_trees = starts_trees;
        if let Some(policy) = default.clone().filter(|_| stream.retry.is_none()) {
            stream.retry = Some(StreamRetry {
                policy,
                dead_letters: None,
            });
        }
    }
    for index in 0..bolt.declared_streams {
        if let Some(letters) = bolt.streams[index].dead_letters() {
            bolt.streams[letters].starts_trees = true;
        }
    }
    if let Some(windows) = &mut bolt.windows {
        windows.has_own_retry = given.is_some();
        windows.retry = given.or(default);
    }
}
