//! The statistics through the `metrics` facade.
//!
//! A publication adds the difference to the one before. So runs that share a name add up, and a
//! counter goes on rising when a topology is started again.

use std::time::{Duration, SystemTime};

use metrics::{Label, counter, describe_counter, describe_gauge, gauge};
use parking_lot::Mutex;

use super::{ActivityFlag, CheckpointStats, ComponentStats, Latency, Outcomes, Stats};

/// How long the metrics lag behind a topology at work.
const DELAY: Duration = Duration::from_secs(1);

/// The upper bounds of the latency buckets, in seconds.
const BUCKETS: [f64; 16] = [
    1e-6, 1e-5, 1e-4, 2.5e-4, 1e-3, 2.5e-3, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 30.0,
];

#[derive(Debug)]
pub(crate) struct Publisher {
    topology: String,
    pub(crate) activity: ActivityFlag,
    /// The value of each series, in the order of publication.
    published: Mutex<Vec<f64>>,
}

impl Publisher {
    pub(crate) fn new(topology: &str) -> Self {
        Self {
            topology: topology.to_owned(),
            activity: ActivityFlag::default(),
            published: Mutex::default(),
        }
    }

    /// Publishes a while after each change. No timer runs while nothing changes.
    pub(crate) async fn keep_up(&self, stats: impl Fn() -> Stats) {
        loop {
            self.activity.raised().await;
            tokio::time::sleep(DELAY).await;
            self.activity.lower();
            self.publish(&stats);
        }
    }

    pub(crate) fn publish(&self, stats: impl FnOnce() -> Stats) {
        // The snapshot is taken under the lock, so that an older one never follows a newer one.
        let mut published = self.published.lock();
        let mut series = Series {
            is_first: published.is_empty(),
            published: &mut published,
            next: 0,
        };
        for component in stats().components() {
            let labels = [
                Label::new("topology", self.topology.clone()),
                Label::new("component", component.id.clone()),
            ];
            series.component(component, &labels);
            series.inputs(component, &labels);
            series.outputs(component, &labels);
            if let Some(last) = &component.checkpoint {
                publish_checkpoint(last, &labels[..1]);
            }
        }
    }
}

/// A metric's name and description.
type Name = (&'static str, &'static str);

struct Series<'a> {
    published: &'a mut Vec<f64>,
    next: usize,
    is_first: bool,
}

impl Series<'_> {
    fn component(&mut self, stats: &ComponentStats, labels: &[Label]) {
        let name = ("storm_queued_tuples", "Tuples that wait in inboxes");
        self.gauge(name, labels, stats.queued as f64);
        let name = ("storm_pending_trees", "A spout's trees with no outcome yet");
        self.gauge(name, labels, stats.pending as f64);
        let name = ("storm_held_tuples", "Inputs kept for windows or commits");
        self.gauge(name, labels, stats.held as f64);
        let name = ("storm_held_bytes", "Heap memory of the inputs in windows");
        self.gauge(name, labels, stats.held_bytes as f64);
        let name = (
            "storm_late_tuples_total",
            "Inputs that were too late for their windows",
        );
        self.counter(name, labels, stats.late);
        let name = (
            "storm_watermark_seconds",
            "A task's watermark, since the Unix epoch",
        );
        self.describe_gauge(name);
        for (index, watermark) in stats.watermarks.iter().enumerate() {
            if let Some(millis) = watermark {
                gauge!(name.0, with(labels, "task", &index.to_string())).set(*millis as f64 / 1e3);
            }
        }
        let name = ("storm_busy_microseconds_total", "Time that tasks worked");
        self.counter(name, labels, stats.busy.as_micros() as u64);
        let name = (
            "storm_blocked_microseconds_total",
            "Time that tasks waited for room",
        );
        self.counter(name, labels, stats.blocked.as_micros() as u64);
        let name = ("storm_errors_total", "Errors and panics");
        self.counter(name, labels, stats.errors);
        let name = ("storm_restarts_total", "Restarts of tasks");
        self.counter(name, labels, stats.restarts);
        let name = ("storm_tasks", "The number of tasks");
        self.describe_gauge(name);
        gauge!(name.0, labels.to_vec()).set(stats.tasks as f64);
    }

    fn inputs(&mut self, stats: &ComponentStats, labels: &[Label]) {
        for input in &stats.inputs {
            let labels = with(
                &with(labels, "source", &input.source),
                "stream",
                &input.stream,
            );
            let name = ("storm_executed_total", "Inputs given to a bolt");
            self.counter(name, &labels, input.executed);
            let acked = ("storm_acked_total", "Inputs that a bolt acked");
            let failed = ("storm_failed_total", "Inputs that a bolt failed");
            self.outcomes([acked, failed], &labels, &input.outcomes);
            let names = [
                "storm_execute_latency_seconds_bucket",
                "storm_execute_latency_seconds_count",
                "storm_execute_latency_seconds_sum",
            ];
            let names = names.map(|name| (name, "The time in a bolt's execute"));
            self.latency(names, &labels, &input.execute_latency);
        }
    }

    fn outputs(&mut self, stats: &ComponentStats, labels: &[Label]) {
        for output in &stats.outputs {
            let labels = with(labels, "stream", &output.stream);
            let name = ("storm_emitted_total", "Tuples emitted");
            self.counter(name, &labels, output.emitted);
            if !stats.inputs.is_empty() {
                continue;
            }
            let acked = (
                "storm_trees_acked_total",
                "A spout's trees that were completed",
            );
            let failed = ("storm_trees_failed_total", "A spout's trees that failed");
            self.outcomes([acked, failed], &labels, &output.outcomes);
            let names = [
                "storm_complete_latency_seconds_bucket",
                "storm_complete_latency_seconds_count",
                "storm_complete_latency_seconds_sum",
            ];
            let names = names.map(|name| (name, "The time to complete a tree"));
            self.latency(names, &labels, &output.complete_latency);
        }
    }

    fn outcomes(&mut self, [acked, failed]: [Name; 2], labels: &[Label], outcomes: &Outcomes) {
        self.counter(acked, labels, outcomes.acked());
        for (kind, count) in outcomes.failures() {
            self.counter(failed, &with(labels, "reason", kind.as_str()), count);
        }
    }

    /// The facade's histograms take a call for each tuple, so the buckets are counters.
    fn latency(&mut self, [bucket, count, sum]: [Name; 3], labels: &[Label], latency: &Latency) {
        for bound in BUCKETS {
            let within = latency.count_within(Duration::from_secs_f64(bound));
            self.counter(bucket, &with(labels, "le", &bound.to_string()), within);
        }
        self.counter(bucket, &with(labels, "le", "+Inf"), latency.count());
        self.counter(count, labels, latency.count());
        self.gauge(sum, labels, latency.total_seconds());
    }

    fn counter(&mut self, (name, description): Name, labels: &[Label], total: u64) {
        if self.is_first {
            describe_counter!(name, description);
        }
        counter!(name, labels.to_vec()).increment(self.next_change(total as f64) as u64);
    }

    fn gauge(&mut self, name: Name, labels: &[Label], value: f64) {
        self.describe_gauge(name);
        gauge!(name.0, labels.to_vec()).increment(self.next_change(value));
    }

    fn describe_gauge(&self, (name, description): Name) {
        if self.is_first {
            describe_gauge!(name, description);
        }
    }

    fn next_change(&mut self, value: f64) -> f64 {
        if self.is_first {
            self.published.push(0.0);
        }
        self.next += 1;
        value - std::mem::replace(&mut self.published[self.next - 1], value)
    }
}

/// The age follows from the time, which unlike it stays right while nothing is published.
fn publish_checkpoint(last: &CheckpointStats, labels: &[Label]) {
    let time = last
        .time
        .duration_since(SystemTime::UNIX_EPOCH)
        .unwrap_or_default();
    for (name, description, value) in [
        (
            "storm_checkpoint_timestamp_seconds",
            "When the last checkpoint became complete",
            time.as_secs_f64(),
        ),
        (
            "storm_checkpoint_duration_seconds",
            "How long the last checkpoint took",
            last.duration.as_secs_f64(),
        ),
        (
            "storm_checkpoint_bytes",
            "What the last checkpoint changed in the store",
            last.bytes as f64,
        ),
    ] {
        describe_gauge!(name, description);
        gauge!(name, labels.to_vec()).set(value);
    }
}

fn with(labels: &[Label], key: &'static str, value: &str) -> Vec<Label> {
    [labels, &[Label::new(key, value.to_owned())]].concat()
}
