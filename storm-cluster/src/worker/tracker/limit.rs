//! How many records a spout may have in flight, below its max pending.
//!
//! Storm's queues count packs, so they hold far more records than an embedded inbox does. A max
//! pending that keeps fast bolts busy would queue more in front of a slow one than it can finish
//! within the timeout. So, unless the user has chosen a limit, it starts low and follows latency.

use std::time::Duration;

use tokio::time::Instant;

use crate::worker::wire::frame::TupleOutcome;

const FIRST: usize = 512;
const LEAST: usize = 16;
/// Several packs in flight keep every stage busy, and bring acks in good time.
const PACKS_IN_FLIGHT: usize = 8;

pub(in crate::worker) struct SendLimit {
    size: usize,
    in_flight: usize,
    adaptation: Option<Adaptation>,
}

struct Adaptation {
    most: usize,
    /// A full limit of records takes up to twice the latency that was seen when it last grew.
    quick: Duration,
    shrunk_at: Instant,
}

impl SendLimit {
    /// The executor enforces `max_pending`, and this only sizes the packs.
    pub(in crate::worker) fn fixed(max_pending: usize) -> Self {
        Self {
            size: max_pending,
            in_flight: 0,
            adaptation: None,
        }
    }

    /// `calls` is how many records the bolts downstream can work on at once.
    pub(in crate::worker) fn adaptive(
        calls: usize,
        most: usize,
        message_timeout: Duration,
    ) -> Self {
        let adaptation = Adaptation {
            most,
            quick: message_timeout / 6,
            shrunk_at: Instant::now(),
        };
        Self {
            adaptation: Some(adaptation),
            ..Self::fixed(FIRST.max(2 * calls).min(most))
        }
    }

    pub(super) fn pack_limit(&self) -> usize {
        self.size.div_ceil(PACKS_IN_FLIGHT)
    }

    pub(super) fn has_room(&self) -> bool {
        self.adaptation.is_none() || self.in_flight < self.size
    }

    pub(super) fn sent(&mut self, records: usize) {
        self.in_flight += records;
    }

    pub(super) fn answered(&mut self, records: usize, outcome: TupleOutcome, sent_at: Instant) {
        let was_needed = self.in_flight * 2 >= self.size;
        self.in_flight -= records;
        let Some(adaptation) = &mut self.adaptation else {
            return;
        };
        match outcome {
            TupleOutcome::Acked if was_needed && sent_at.elapsed() < adaptation.quick => {
                self.size = (self.size + records).min(adaptation.most);
            }
            // What was sent before the last shrink says nothing of the new size.
            TupleOutcome::TimedOut if sent_at >= adaptation.shrunk_at => {
                self.size = (self.size / 4).max(LEAST);
                adaptation.shrunk_at = Instant::now();
            }
            _ => {}
        }
    }
}
