//! The event times that a bolt's emits inherit.

use std::collections::VecDeque;

use crate::channel::{NEVER, Stamp};

/// The stamps of a bolt's tuples in the ring, which has no room for them. Only the executor sets
/// them, between calls, so an emit pays nothing.
pub(crate) struct StampRuns {
    /// Each stamp holds from its position on. The first is that of the next tuple.
    runs: VecDeque<(u64, Stamp)>,
    taken: u64,
    latest: i64,
}

impl StampRuns {
    pub(super) fn new() -> Self {
        Self {
            runs: [(0, Stamp::NONE)].into(),
            taken: 0,
            latest: NEVER,
        }
    }

    /// Sets the stamp of the tuples that follow the `staged` ones.
    pub(super) fn set(&mut self, staged: usize, stamp: Stamp) {
        let position = self.taken + staged as u64;
        self.runs.pop_back_if(|(start, _)| *start == position);
        self.runs.push_back((position, stamp));
    }

    pub(super) fn take(&mut self, count: usize) -> Vec<Stamp> {
        let (mut stamps, first) = (Vec::with_capacity(count), self.taken);
        self.taken += count as u64;
        while let Some(&(_, stamp)) = self.runs.front() {
            let next = self
                .runs
                .get(1)
                .map(|(start, _)| *start)
                .filter(|it| *it <= self.taken);
            stamps.resize((next.unwrap_or(self.taken) - first) as usize, stamp);
            if next.is_none() {
                break;
            }
            self.runs.pop_front();
        }
        stamps
    }

    /// Gives a tuple that descends from no record with a time that of the watermark.
    pub(super) fn fill(&mut self, stamps: &mut [Stamp], watermark: Option<i64>) {
        for stamp in stamps {
            match stamp.time() {
                Some(time) => self.latest = self.latest.max(time),
                None => *stamp = Stamp::at(watermark.unwrap_or(self.latest)),
            }
        }
    }
}
