//! The back-off and the limit of a task's restarts.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::Instant;

use super::output::{AckTracking, Outbox};
use super::task::Task;
use crate::ack::Failure;
use crate::backoff::Backoff;
use crate::error::Result;
use crate::task::TaskEvent;

const BACKOFF: Backoff = Backoff::millis(10, 5_000);
/// The span within which restarts count towards the limit.
const MEMORY: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct Restarts {
    in_a_row: u32,
    recent: VecDeque<Instant>,
    latest: Option<Instant>,
}

impl Restarts {
    pub(super) fn is_first_start(&self, task: &Task) -> bool {
        self.latest.is_none() && task.epochs().is_none_or(|epochs| epochs.starts == 1)
    }

    /// The component has done useful work, so its next crash is not part of a loop.
    pub(super) fn note_progress(&mut self) {
        self.in_a_row = 0;
    }

    /// Waits until the task may start again, and keeps its output flowing meanwhile.
    pub(super) async fn wait<K: AckTracking>(
        &mut self,
        task: &Task,
        outbox: &mut Outbox<K>,
        cause: Failure,
    ) -> Result<()> {
        self.count(task, &cause)?;
        let delay = BACKOFF.after(self.in_a_row);
        task.transport.notify(TaskEvent::Restarting);
        tracing::warn!("restarting in {delay:?}");
        let _ = outbox.call(tokio::time::sleep(delay)).await;
        Ok(())
    }

    /// Counts a crash, and gives an error if it is one too many.
    pub(super) fn count(&mut self, task: &Task, cause: &Failure) -> Result<()> {
        let now = Instant::now();
        if self
            .latest
            .replace(now)
            .is_some_and(|latest| now - latest > MEMORY)
        {
            self.note_progress();
        }
        if let Some(limit) = task.setup.settings.restart_limit {
            self.recent.retain(|&restart| now - restart < MEMORY);
            self.recent.push_back(now);
            if self.recent.len() > limit as usize {
                return Err(
                    format!("passed its limit of {limit} restarts in a minute: {cause}").into(),
                );
            }
        }
        self.in_a_row = self.in_a_row.saturating_add(1);
        task.shared.meter().restarts += 1;
        Ok(())
    }
}
