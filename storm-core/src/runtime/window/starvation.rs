//! Noticing that windows wait for input which max pending holds back.
//!
//! How many tuples an event-time or per-key window needs depends on the data, so `build` cannot
//! tell. And held tuples never time out, so nothing else would end the wait.

use std::time::Duration;

use tokio::time::Instant;

use super::operator::windows_of;
use crate::error::Error;
use crate::graph::{Spouts, Timing};
use crate::runtime::task::{Task, TaskExit, TaskResult};

pub(super) struct Starvation {
    patience: Duration,
    total_limit: Option<u64>,
    lowest_limit: Option<u64>,
    /// `None` once this silence has been reported.
    last_input: Option<Instant>,
}

impl Starvation {
    pub(super) fn new(task: &Task, spouts: &Spouts) -> Self {
        let can_starve = windows_of(task).waits_for_input(task.setup.spec().timing != Timing::None);
        Self {
            patience: spouts.shortest_timeout,
            total_limit: spouts.total_limit,
            lowest_limit: spouts.lowest_limit.filter(|_| can_starve),
            last_input: None,
        }
    }

    /// Call it after the inputs have been executed, so that a slow call does not count as silence.
    pub(super) fn note_input(&mut self) {
        if self.lowest_limit.is_some() {
            self.last_input = Some(Instant::now());
        }
    }

    /// Reports starvation if this task's `trees`, times the bolt's tasks, reach max pending. If the
    /// tasks together hold all that the spouts may send, at least one holds that many.
    pub(super) fn check(&mut self, trees: usize, task: &Task) -> TaskResult {
        let patience = self.patience;
        let is_silent =
            |last: &mut Instant| last.elapsed() >= patience && task.setup.mailbox.queued() == 0;
        if self.last_input.take_if(is_silent).is_none() {
            return Ok(());
        }
        let all = trees as u64 * task.context.task_count() as u64;
        let complain = |limit: u64| {
            Error::from(format!(
                "its windows hold {trees} tuples in this task and wait for more, but max pending \
                 lets only {limit} be in flight and nothing has come for {patience:?}: raise max \
                 pending, or implement `FoldBolt`, which holds no tuples"
            ))
        };
        match (self.total_limit, self.lowest_limit) {
            (Some(total), _) if all >= total => {
                return Err(TaskExit::Fatal(complain(total).fatal()));
            }
            // One spout task may be stuck, while the others are only quiet.
            (_, Some(lowest)) if all >= lowest => task.context.report_error(complain(lowest)),
            _ => {}
        }
        Ok(())
    }
}
