//! Keeps a busy task fair without reading the clock for each tuple.
//!
//! A task works in chunks of up to `chunk_size` calls, and reads the clock between chunks. That
//! size follows the cost of a call, so that a chunk takes about one slice.

use std::time::Duration;

use tokio::time::Instant;

use super::TaskSetup;

/// How long a task works before it flushes its output and lets other tasks run.
const SLICE: Duration = Duration::from_micros(100);
/// A slice is interrupted after this long, even within a chunk.
const LONGEST_SLICE: Duration = Duration::from_millis(1);
/// A paused clock never ends a slice, so this many calls do.
const CALLS_PER_SLICE: usize = 16 * 1024;
const LARGEST_CHUNK: usize = 1024;
/// A call that blocks its thread cannot end its chunk early, as one that awaits does.
const LARGEST_BLOCKING_CHUNK: usize = 4;

pub(super) struct TimeBudget {
    chunk_size: usize,
    largest_chunk: usize,
    slice_start: Instant,
    calls_in_slice: usize,
    chunk_start: Instant,
}

impl TimeBudget {
    pub(super) fn new(setup: &TaskSetup) -> Self {
        let largest_chunk = match setup.spec().blocking {
            _ if setup.settings.debug => 1,
            true => LARGEST_BLOCKING_CHUNK,
            false => LARGEST_CHUNK,
        };
        let now = Instant::now();
        Self {
            chunk_size: 1,
            largest_chunk,
            slice_start: now,
            calls_in_slice: 0,
            chunk_start: now,
        }
    }

    pub(super) fn chunk_size(&self) -> usize {
        self.chunk_size
    }

    /// Call it whenever other tasks have had a chance to run.
    pub(super) fn start_slice(&mut self, now: Instant) {
        self.slice_start = now;
        self.calls_in_slice = 0;
    }

    pub(super) fn start_chunk(&mut self, now: Instant) {
        self.chunk_start = now;
    }

    /// Leaves a wait for room downstream out of the chunk's time, since no call caused it.
    pub(super) fn exclude(&mut self, wait: Duration) {
        self.chunk_start += wait;
    }

    /// Ends a chunk of `calls` calls, and gives the time that they took.
    pub(super) fn end_chunk(&mut self, calls: usize) -> Duration {
        let now = Instant::now();
        let took = now.saturating_duration_since(std::mem::replace(&mut self.chunk_start, now));
        self.calls_in_slice += calls.max(1);
        if calls > 0 && took > SLICE {
            self.chunk_size = ((calls as f64 * SLICE.div_duration_f64(took)) as usize)
                .clamp(1, self.largest_chunk);
        } else if calls >= self.chunk_size && took < SLICE / 2 {
            self.chunk_size = (self.chunk_size * 2).min(self.largest_chunk);
        }
        took
    }

    /// Counts one of many steps that a chunk has turned out to have, and reads the clock.
    pub(super) fn is_overdue_after_step(&mut self) -> bool {
        self.calls_in_slice += 1;
        self.calls_in_slice >= CALLS_PER_SLICE || self.slice_start.elapsed() >= LONGEST_SLICE
    }

    pub(super) fn slice_is_over(&self) -> bool {
        self.calls_in_slice >= CALLS_PER_SLICE
            || self.chunk_start.saturating_duration_since(self.slice_start) >= SLICE
    }
}
