//! What a Rust task tells `status` about itself.
//!
//! Nimbus passes on only counts by stream. So the report travels as the name of a stream with no tuples,
//! which Storm takes for one of its own.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// Starts that name. `TaskReport.java` knows it too.
pub(super) const PREFIX: &str = "__rust ";

/// Counts are since the task's process started. The client may be of another release than the task.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct TaskReport {
    pub(crate) task: u32,
    pub(crate) emitted: BTreeMap<String, u64>,
    pub(crate) executed: u64,
    pub(crate) acked: u64,
    pub(crate) latency_ms: Option<f64>,
    pub(crate) load: LoadInfo,
    pub(crate) checkpoint: Option<CheckpointInfo>,
}

/// What the Rust tasks of a component have last said of their work. Rates and shares are of the ten
/// seconds before that.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct LoadInfo {
    /// When the oldest of these figures were taken, in milliseconds since 1970.
    pub time_millis: u64,
    /// Records executed.
    pub executed_per_sec: f64,
    /// Records emitted.
    pub emitted_per_sec: f64,
    /// The share of time, from 0 to 1, that the busiest task spent on work.
    pub busy: f64,
    /// The greatest share that a task spent waiting for room downstream.
    pub blocked: f64,
    /// The failures since the start, by the [name of their kind](storm_core::FailureKind::as_str).
    pub failures: BTreeMap<String, u64>,
    /// The errors that were reported since the start. Storm keeps only the last of them.
    pub errors: u64,
    /// Records that came too late for their windows.
    pub late: u64,
    /// A spout's [lag](storm_core::stats::ComponentStats::lag).
    pub lag: Option<u64>,
    /// The least watermark, in milliseconds since 1970.
    pub watermark: Option<i64>,
}

/// The last checkpoint that a topology has completed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct CheckpointInfo {
    /// It counts from the store's first checkpoint.
    pub number: u64,
    /// When it became complete, in milliseconds since 1970.
    pub time_millis: u64,
    /// How often the topology has gone back to a checkpoint since the coordinator's process started.
    pub rollbacks: u64,
}

impl LoadInfo {
    /// Adds another task of the component.
    pub(super) fn add(&mut self, other: &Self) {
        self.time_millis = self.time_millis.min(other.time_millis);
        self.executed_per_sec += other.executed_per_sec;
        self.emitted_per_sec += other.emitted_per_sec;
        self.busy = self.busy.max(other.busy);
        self.blocked = self.blocked.max(other.blocked);
        add_counts(&mut self.failures, &other.failures);
        self.errors = self.errors.saturating_add(other.errors);
        self.late = self.late.saturating_add(other.late);
        self.lag = self
            .lag
            .into_iter()
            .chain(other.lag)
            .reduce(u64::saturating_add);
        self.watermark = self.watermark.into_iter().chain(other.watermark).min();
    }
}

pub(super) fn add_counts(sums: &mut BTreeMap<String, u64>, more: &BTreeMap<String, u64>) {
    for (name, count) in more {
        let sum = sums.entry(name.clone()).or_default();
        *sum = sum.saturating_add(*count);
    }
}
