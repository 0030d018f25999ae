//! Processing time.

use std::time::{Duration, SystemTime};

use tokio::time::Instant;

/// It saturates far from overflowing.
pub(crate) fn millis(time: Duration) -> i64 {
    time.as_millis().min(1 << 60) as i64
}

/// Tokio's clock, set to the system's when a task starts. Times are milliseconds since the Unix
/// epoch.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SystemClock {
    started: Instant,
    epoch: i64,
}

impl SystemClock {
    /// Keeps an instant from overflowing.
    const LONGEST_WAIT: Duration = Duration::from_secs(30 * 365 * 24 * 3600);

    pub(crate) fn start() -> Self {
        Self {
            started: Instant::now(),
            epoch: SystemTime::UNIX_EPOCH.elapsed().map_or(0, millis),
        }
    }

    pub(crate) fn now(self) -> i64 {
        self.epoch + millis(self.started.elapsed())
    }

    /// When it will be `time`.
    pub(crate) fn instant_of(self, time: i64) -> Instant {
        let wait = u64::try_from(time.saturating_sub(self.epoch)).unwrap_or(0);
        self.started + Duration::from_millis(wait).min(Self::LONGEST_WAIT)
    }
}
