//! The running counts of one task. They are updated once per batch, not per tuple.

use std::time::{Duration, SystemTime};

use hdrhistogram::Histogram;
use tokio::time::Instant;

use crate::ack::FailureKind;

/// What a task spends its time on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Activity {
    /// Waiting for input.
    Idle,
    /// In user code, awaiting or not.
    Busy,
    /// Waiting for room downstream.
    Blocked,
}

const RECENT_TUPLES: usize = 8;
/// Quick calls are counted in chunks, which take far less than this.
const LONG_CALL: Duration = Duration::from_millis(1);

#[derive(Clone)]
pub(crate) struct Meter {
    pub(crate) inputs: Vec<StreamCounts>,
    pub(crate) outputs: Vec<StreamCounts>,
    pub(crate) pending: u64,
    pub(crate) held: u64,
    pub(crate) held_bytes: u64,
    pub(crate) late: u64,
    pub(crate) lag: Option<u64>,
    pub(crate) errors: u64,
    pub(crate) restarts: u64,
    pub(crate) checkpoint: Option<Completion>,
    activity: Activity,
    since: Instant,
    pub(super) busy: Duration,
    pub(super) blocked: Duration,
    /// A moving mean, over about [`RECENT_TUPLES`].
    time_per_tuple: Option<Duration>,
    /// The time that the task had worked when it last finished some tuples.
    worked_before: Duration,
}

impl Meter {
    pub(crate) fn new(inputs: usize, outputs: usize) -> Self {
        Self {
            inputs: vec![StreamCounts::default(); inputs],
            outputs: vec![StreamCounts::default(); outputs],
            pending: 0,
            held: 0,
            held_bytes: 0,
            late: 0,
            lag: None,
            errors: 0,
            restarts: 0,
            checkpoint: None,
            activity: Activity::Idle,
            since: Instant::now(),
            busy: Duration::ZERO,
            blocked: Duration::ZERO,
            time_per_tuple: None,
            worked_before: Duration::ZERO,
        }
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.activity == Activity::Idle
    }

    pub(crate) fn switch_to(&mut self, activity: Activity, now: Instant) {
        let spent = now.saturating_duration_since(self.since);
        match self.activity {
            Activity::Idle => {}
            Activity::Busy => self.busy += spent,
            Activity::Blocked => self.blocked += spent,
        }
        self.activity = activity;
        self.since = now;
    }

    fn worked(&mut self) -> Duration {
        self.switch_to(self.activity, Instant::now());
        self.busy + self.blocked
    }

    /// Shares the time that the task has worked since the last call among `tuples`.
    pub(crate) fn note_executed(&mut self, tuples: usize) {
        let worked = self.worked();
        let took = worked - std::mem::replace(&mut self.worked_before, worked);
        let (weight, earlier) = match self.time_per_tuple {
            Some(mean) => (RECENT_TUPLES, mean * RECENT_TUPLES as u32),
            None => (0, Duration::ZERO),
        };
        if tuples > 0 {
            self.time_per_tuple = Some((earlier + took) / (weight + tuples) as u32);
        }
    }

    /// What a tuple has lately taken, or what the current one has taken so far if that is more.
    pub(crate) fn time_per_tuple(&mut self, has_input: bool) -> Option<Duration> {
        let current = has_input.then(|| self.worked() - self.worked_before);
        (self.time_per_tuple).max(current.filter(|current| *current > LONG_CALL))
    }

    /// Adds another task of the same component, with the time of what it is doing now.
    pub(crate) fn absorb(&mut self, other: &mut Self) {
        other.switch_to(other.activity, Instant::now());
        let own = self.inputs.iter_mut().chain(&mut self.outputs);
        for (own, other) in own.zip(other.inputs.iter().chain(&other.outputs)) {
            own.absorb(other);
        }
        self.pending += other.pending;
        self.held += other.held;
        self.held_bytes += other.held_bytes;
        self.late += other.late;
        self.lag = self
            .lag
            .into_iter()
            .chain(other.lag)
            .reduce(u64::saturating_add);
        self.errors += other.errors;
        self.restarts += other.restarts;
        self.checkpoint = self.checkpoint.or(other.checkpoint);
        self.busy += other.busy;
        self.blocked += other.blocked;
    }
}

/// A checkpoint that has become complete.
#[derive(Clone, Copy)]
pub(crate) struct Completion {
    pub(super) number: u64,
    pub(super) at: (Instant, SystemTime),
    pub(super) duration: Duration,
    pub(super) bytes: u64,
}

impl Completion {
    pub(crate) fn now(number: u64, began: Instant, bytes: u64) -> Self {
        Self {
            number,
            at: (Instant::now(), SystemTime::now()),
            duration: began.elapsed(),
            bytes,
        }
    }
}

/// The counts of one stream, as an input or as an output.
#[derive(Clone, Debug, Default)]
pub(crate) struct StreamCounts {
    /// Tuples executed, or emitted.
    pub(crate) tuples: u64,
    pub(crate) acked: u64,
    pub(super) failed: [u64; FailureKind::ALL.len()],
    /// Execute or complete latency in nanoseconds, made on first use.
    pub(super) latency: Option<Histogram<u64>>,
}

impl StreamCounts {
    const SIGNIFICANT_DIGITS: u8 = 2;

    pub(crate) fn fail(&mut self, kind: FailureKind) {
        self.failed[kind as usize] += 1;
    }

    /// Notes that `tuples` tuples each took `latency`.
    pub(crate) fn time(&mut self, latency: Duration, tuples: u64) {
        let nanos = u64::try_from(latency.as_nanos()).unwrap_or(u64::MAX);
        let histogram = self.histogram();
        if histogram.record_n(nanos, tuples).is_err() {
            histogram.saturating_record_n(nanos, tuples);
        }
    }

    fn histogram(&mut self) -> &mut Histogram<u64> {
        self.latency.get_or_insert_with(|| {
            Histogram::new(Self::SIGNIFICANT_DIGITS).expect("the precision is within 0 to 5")
        })
    }

    pub(super) fn absorb(&mut self, other: &Self) {
        self.tuples += other.tuples;
        self.acked += other.acked;
        for (own, other) in self.failed.iter_mut().zip(other.failed) {
            *own += other;
        }
        if let Some(latency) = &other.latency {
            let added = self.histogram().add(latency);
            added.expect("the histogram resizes itself");
        }
    }
}
