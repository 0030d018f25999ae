//! A copy of the counts at one moment.

use std::time::{Duration, SystemTime};

use hdrhistogram::Histogram;

use super::{Meter, StreamCounts};
use crate::ack::FailureKind;

/// The statistics of a topology at one moment. Counts and times are totals since its start, so
/// the difference of two snapshots gives rates.
#[derive(Clone, Debug)]
pub struct Stats {
    pub(crate) uptime: Duration,
    pub(crate) components: Vec<ComponentStats>,
}

impl Stats {
    /// How long the topology has run.
    pub fn uptime(&self) -> Duration {
        self.uptime
    }

    /// Every component, in the order of declaration.
    pub fn components(&self) -> &[ComponentStats] {
        &self.components
    }

    /// The component with this id.
    pub fn component(&self, id: &str) -> Option<&ComponentStats> {
        self.components.iter().find(|component| component.id == id)
    }

    /// The last checkpoint that this run has completed.
    pub fn last_checkpoint(&self) -> Option<&CheckpointStats> {
        self.components.last()?.checkpoint.as_ref()
    }
}

/// A checkpoint that is complete.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CheckpointStats {
    /// It counts from the store's first checkpoint.
    pub number: u64,
    /// When it became complete.
    pub time: SystemTime,
    /// How long ago that was. A topology in which nothing happens takes no checkpoints.
    pub age: Duration,
    /// The time from the request for it until then.
    pub duration: Duration,
    /// The size of what it has changed in the store, including the output of sinks.
    pub bytes: u64,
}

/// The statistics of one component, summed over its tasks.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ComponentStats {
    /// The component's id.
    pub id: String,
    /// The number of tasks.
    pub tasks: usize,
    /// Tuples that wait in the tasks' inboxes, or in a spout's inlet.
    pub queued: u64,
    /// A spout's trees, or the results of a bolt's windows, that have no outcome yet.
    pub pending: u64,
    /// Inputs that a bolt keeps unacked for its windows or its next commit.
    pub held: u64,
    /// An estimate of the heap memory of the inputs that its windows keep. No budget bounds it.
    pub held_bytes: u64,
    /// Inputs that came too late for their windows.
    pub late: u64,
    /// How many records a spout's source has that are not yet done, if it [says so](crate::TaskContext::set_lag),
    /// as Kafka's do.
    pub lag: Option<u64>,
    /// The watermark of each task, by its index, in milliseconds since the Unix epoch. `None` for a
    /// task that has none yet, or no event time.
    pub watermarks: Vec<Option<i64>>,
    /// Time spent on work, including what user code awaits.
    pub busy: Duration,
    /// Time spent waiting for room downstream.
    pub blocked: Duration,
    /// Errors and panics that were reported.
    pub errors: u64,
    /// Restarts after a panic. Those of the component `~checkpoints` are the topology's rollbacks.
    pub restarts: u64,
    /// For the component `~checkpoints`, the last checkpoint.
    pub checkpoint: Option<CheckpointStats>,
    /// A bolt's inputs, in the order of subscription.
    pub inputs: Vec<InputStats>,
    /// The output streams, in the order of declaration.
    pub outputs: Vec<OutputStats>,
}

impl ComponentStats {
    /// Names the counts of `meter`. An input is a source and its stream.
    pub(crate) fn new<'a>(
        id: &str,
        meter: &Meter,
        inputs: impl Iterator<Item = (&'a str, &'a str)>,
        outputs: impl Iterator<Item = &'a str>,
    ) -> Self {
        let inputs = (inputs.zip(&meter.inputs)).map(|((source, stream), counts)| InputStats {
            source: source.to_owned(),
            stream: stream.to_owned(),
            executed: counts.tuples,
            outcomes: Outcomes::of(counts),
            execute_latency: Latency(counts.latency.clone()),
        });
        let outputs = (outputs.zip(&meter.outputs)).map(|(stream, counts)| OutputStats {
            stream: stream.to_owned(),
            emitted: counts.tuples,
            outcomes: Outcomes::of(counts),
            complete_latency: Latency(counts.latency.clone()),
        });
        Self {
            id: id.to_owned(),
            tasks: 0,
            queued: 0,
            pending: meter.pending,
            held: meter.held,
            held_bytes: meter.held_bytes,
            late: meter.late,
            lag: meter.lag,
            watermarks: Vec::new(),
            busy: meter.busy,
            blocked: meter.blocked,
            errors: meter.errors,
            restarts: meter.restarts,
            checkpoint: meter.checkpoint.map(|last| CheckpointStats {
                number: last.number,
                time: last.at.1,
                age: last.at.0.elapsed(),
                duration: last.duration,
                bytes: last.bytes,
            }),
            inputs: inputs.collect(),
            outputs: outputs.collect(),
        }
    }

    /// Tuples emitted on all streams.
    pub fn emitted(&self) -> u64 {
        self.outputs.iter().map(|output| output.emitted).sum()
    }

    /// Tuples that a bolt has executed.
    pub fn executed(&self) -> u64 {
        self.inputs.iter().map(|input| input.executed).sum()
    }

    /// Inputs that a bolt has acked, or a spout's trees that were completed.
    pub fn acked(&self) -> u64 {
        self.outcomes().map(Outcomes::acked).sum()
    }

    /// Inputs that a bolt has failed, or a spout's trees that failed.
    pub fn failed(&self) -> u64 {
        self.outcomes().map(Outcomes::failed).sum()
    }

    fn outcomes(&self) -> impl Iterator<Item = &Outcomes> {
        let inputs = self.inputs.iter().map(|input| &input.outcomes);
        let outputs = self.outputs.iter().filter(|_| self.inputs.is_empty());
        inputs.chain(outputs.map(|output| &output.outcomes))
    }
}

/// The statistics of one input of a bolt.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct InputStats {
    /// The component that sends it.
    pub source: String,
    /// The id of the sender's stream.
    pub stream: String,
    /// Tuples given to `execute`.
    pub executed: u64,
    /// What the bolt made of them.
    pub outcomes: Outcomes,
    /// The time in `execute`, less the wait for room downstream. Calls shorter than 100 µs are
    /// timed together, and each counts with their mean.
    pub execute_latency: Latency,
}

/// The statistics of one output stream.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct OutputStats {
    /// The stream's id.
    pub stream: String,
    /// Tuples emitted, replays included, however many subscribers each has.
    pub emitted: u64,
    /// How the trees of a spout's tuples or a window's results ended. Each attempt counts.
    pub outcomes: Outcomes,
    /// The time from when a spout's tuple leaves its task to when its tree is complete.
    pub complete_latency: Latency,
}

/// Counts of acks, and of failures by reason.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outcomes {
    acked: u64,
    failed: [u64; FailureKind::ALL.len()],
}

impl Outcomes {
    fn of(counts: &StreamCounts) -> Self {
        Self {
            acked: counts.acked,
            failed: counts.failed,
        }
    }

    /// The number of acks.
    pub fn acked(&self) -> u64 {
        self.acked
    }

    /// The number of failures of every kind.
    pub fn failed(&self) -> u64 {
        self.failed.iter().sum()
    }

    /// Every kind of failure with its number, zero included.
    pub fn failures(&self) -> impl Iterator<Item = (FailureKind, u64)> + use<> {
        FailureKind::ALL.into_iter().zip(self.failed)
    }
}

/// A distribution of times, exact to 1%.
#[derive(Clone)]
pub struct Latency(Option<Histogram<u64>>);

impl Latency {
    /// How many tuples were timed.
    pub fn count(&self) -> u64 {
        self.0.as_ref().map_or(0, Histogram::len)
    }

    /// The mean, or zero if nothing was timed.
    pub fn mean(&self) -> Duration {
        Duration::from_nanos(self.0.as_ref().map_or(0.0, Histogram::mean) as u64)
    }

    /// The time that a share of the tuples, from 0 to 1, stayed within.
    pub fn quantile(&self, share: f64) -> Duration {
        let nanos = self.0.as_ref().map(|times| times.value_at_quantile(share));
        Duration::from_nanos(nanos.unwrap_or(0))
    }
}

#[cfg(feature = "metrics")]
impl Latency {
    pub(super) fn count_within(&self, bound: Duration) -> u64 {
        let nanos = bound.as_nanos() as u64;
        (self.0.as_ref()).map_or(0, |times| times.count_between(0, nanos))
    }

    /// Summed bucket by bucket, so that it never falls as tuples are added.
    pub(super) fn total_seconds(&self) -> f64 {
        let buckets = self.0.iter().flat_map(Histogram::iter_recorded);
        let nanos = buckets.map(|at| at.value_iterated_to() as f64 * at.count_at_value() as f64);
        nanos.sum::<f64>() / 1e9
    }
}

impl std::fmt::Debug for Latency {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Latency")
            .field("count", &self.count())
            .field("p50", &self.quantile(0.5))
            .field("p99", &self.quantile(0.99))
            .finish()
    }
}
