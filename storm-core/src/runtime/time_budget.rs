//! Keeps a busy task fair without reading the clock for each tuple.
//!
//! A task works in laps of up to `stride` calls, and reads the clock between laps. The stride
//! follows the cost of a call, so that a lap takes about one slice.

use std::time::Duration;

use tokio::time::Instant;

/// How long a task works before it flushes its output and lets other tasks run.
const SLICE: Duration = Duration::from_micros(100);
/// Ends a slice on a paused clock too.
const CALLS_PER_SLICE: usize = 16 * 1024;
const LONGEST_STRIDE: usize = 1024;

pub(super) struct Pace {
    stride: usize,
    slice_start: Instant,
    calls_in_slice: usize,
    lap_start: Instant,
}

impl Pace {
    pub(super) fn new() -> Self {
        let now = Instant::now();
        Self {
            stride: 1,
            slice_start: now,
            calls_in_slice: 0,
            lap_start: now,
        }
    }

    pub(super) fn stride(&self) -> usize {
        self.stride
    }

    /// Other tasks have had their turn.
    pub(super) fn start_slice(&mut self, now: Instant) {
        self.slice_start = now;
        self.calls_in_slice = 0;
    }

    pub(super) fn start_lap(&mut self, now: Instant) {
        self.lap_start = now;
    }

    /// Leaves a wait that was not the component's doing out of the lap.
    pub(super) fn excuse(&mut self, wait: Duration) {
        self.lap_start += wait;
    }

    /// Ends a lap of `calls` calls, and gives the time that they took.
    pub(super) fn end_lap(&mut self, calls: usize) -> Duration {
        let now = Instant::now();
        let took = now.saturating_duration_since(std::mem::replace(&mut self.lap_start, now));
        self.calls_in_slice += calls.max(1);
        if calls > 0 && took > SLICE {
            self.stride =
                ((calls as f64 * SLICE.div_duration_f64(took)) as usize).clamp(1, LONGEST_STRIDE);
        } else if calls >= self.stride && took < SLICE / 2 {
            self.stride = (self.stride * 2).min(LONGEST_STRIDE);
        }
        took
    }

    pub(super) fn slice_is_over(&self) -> bool {
        self.calls_in_slice >= CALLS_PER_SLICE
            || self.lap_start.saturating_duration_since(self.slice_start) >= SLICE
    }
}
