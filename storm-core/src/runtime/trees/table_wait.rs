//! Keeping a spout from reading until the tables that its records are looked up in are loaded.
//!
//! The spout sends one probe after another, and a join fails each until it has its table.

use std::time::Duration;

use tokio::time::Instant;

use crate::ack::Root;
use crate::runtime::deadline::Deadline;
use crate::runtime::task::Task;

const LONGEST_PAUSE: Duration = Duration::from_millis(500);

pub(super) struct TableWait {
    since: Instant,
    pub(super) probe: Option<Root>,
    pause: Deadline,
}

impl TableWait {
    pub(super) fn of(task: &Task) -> Option<Self> {
        let (since, mut pause) = (Instant::now(), Deadline::default());
        pause.set(since);
        (task.setup.spec().awaits_tables() && task.setup.most_queued.is_some()).then_some(Self {
            since,
            probe: None,
            pause,
        })
    }

    /// If no probe is due, the task is woken when one is.
    pub(super) fn is_probe_due(&mut self, task: &Task) -> bool {
        self.probe.is_none() && self.pause.poll_elapsed(task).is_some()
    }

    /// Follows a probe that has failed, and gives how long the spout has waited.
    pub(super) fn pause(&mut self, task: &Task) -> Duration {
        let waited = self.since.elapsed();
        self.probe = None;
        self.pause
            .set(Instant::now() + (waited / 4).clamp(Duration::from_millis(1), LONGEST_PAUSE));
        self.pause.wake_when_elapsed(task);
        waited
    }
}
