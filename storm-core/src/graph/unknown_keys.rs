//! Finding configuration keys that would be ignored, although they look like ours or Storm's.

use std::collections::BTreeSet;

use serde_json::Value as Json;

use super::Graph;
use crate::config::Config;

/// Every key of ours, whichever crate reads it, and those of Storm that we read.
const KNOWN: &[&str] = &[
    Config::ACKERS,
    Config::COMMIT_INTERVAL,
    Config::CPU_PERCENT,
    Config::DEBUG,
    Config::ENABLE_MESSAGE_TIMEOUTS,
    Config::HEAP_MB,
    Config::MAX_SPOUT_PENDING,
    Config::MAX_TASK_PARALLELISM,
    Config::MESSAGE_TIMEOUT,
    Config::OFF_HEAP_MB,
    Config::QUEUE_BYTES,
    Config::QUEUE_SIZE,
    Config::RESTART_LIMIT,
    Config::TASKS,
    Config::TICK,
    Config::WORKERS,
    super::MAX_BATCHES,
    "rust.drpc.login.config",
    "rust.nimbus.tls.ca.path",
    "rust.nimbus.tls.server.name",
    "rust.pack.alone.millis",
    "rust.pack.max.records",
    "rust.packing",
    "rust.plain.inputs",
    "rust.record.max.bytes",
    "rust.task.threads",
];

/// Storm has keys of its own that are only a little further from those.
const MOST_TYPING_ERRORS: usize = 2;

impl Graph {
    /// A warning for each key that is misspelt, or nested where it should be flat.
    pub fn unknown_keys(&self) -> Vec<String> {
        let configs = self
            .components()
            .iter()
            .map(|spec| &spec.config)
            .chain([&self.config]);
        let entries = configs.flat_map(Config::iter);
        let warnings = BTreeSet::from_iter(entries.filter_map(|(key, value)| warning(key, value)));
        warnings.into_iter().collect()
    }
}

fn warning(key: &str, value: &Json) -> Option<String> {
    if KNOWN.contains(&key) {
        return None;
    }
    let is_start_of = |known: &&str| {
        known
            .strip_prefix(key)
            .is_some_and(|rest| rest.starts_with('.'))
    };
    if value.is_object() && KNOWN.iter().any(is_start_of) {
        let flat = flattened(key.to_owned(), value);
        return Some(format!(
            "configuration key `{key}` has a map, which is ignored: keys are flat, as in `{flat}`"
        ));
    }
    let (distance, nearest) = KNOWN
        .iter()
        .map(|known| (strsim::osa_distance(key, known), known))
        .min()?;
    (distance <= MOST_TYPING_ERRORS || key.starts_with("rust.")).then(|| {
        format!("configuration key `{key}` is unknown and ignored: the nearest is `{nearest}`")
    })
}

/// The flat key of the first value in a map.
fn flattened(key: String, value: &Json) -> String {
    match value.as_object().and_then(|map| map.iter().next()) {
        Some((part, value)) => flattened(format!("{key}.{part}"), value),
        None => key,
    }
}
