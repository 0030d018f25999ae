//! What a topology leaves behind.

use crate::channel::TaskId;
use crate::stats::Stats;

/// How a topology ended, when no task failed for good.
#[derive(Clone, Debug)]
pub struct Summary {
    pub(super) stats: Stats,
    pub(super) errors: Vec<ReportedError>,
    pub(super) left: Option<Stats>,
}

impl Summary {
    /// The final statistics.
    pub fn stats(&self) -> &Stats {
        &self.stats
    }

    /// The latest errors and panics, oldest first: up to ten for each component.
    pub fn errors(&self) -> &[ReportedError] {
        &self.errors
    }

    /// Whether every task came to its end, rather than being stopped at a deadline.
    pub fn is_drained(&self) -> bool {
        self.left.is_none()
    }

    /// How many trees were pending at the deadline. Their spouts heard them fail as stopped.
    pub fn trees_left(&self) -> u64 {
        let components = self.left.iter().flat_map(Stats::components);
        components.map(|component| component.pending).sum()
    }

    /// How many tuples waited in inboxes and inlets at the deadline, and were dropped.
    pub fn tuples_left(&self) -> u64 {
        let components = self.left.iter().flat_map(Stats::components);
        components.map(|component| component.queued).sum()
    }
}

/// An error or panic of one task.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{component} (task {task}): {message}")]
#[non_exhaustive]
pub struct ReportedError {
    /// The task's component.
    pub component: String,
    /// The task.
    pub task: TaskId,
    /// The error with its causes.
    pub message: String,
}
