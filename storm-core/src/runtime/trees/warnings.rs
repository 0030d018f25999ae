//! Telling of timeouts and repeated replays, without flooding the log.

use std::collections::HashMap;

use tokio::time::Instant;

use crate::ack::{Failure, FailureKind};
use crate::config::Config;
use crate::runtime::task::Task;
use crate::task::{TaskEvent, WARNING_PERIOD, Warning, WarningKind};

#[derive(Default)]
pub(crate) struct Warnings {
    last_told: HashMap<(WarningKind, String), Instant>,
}

impl Warnings {
    pub(super) fn timed_out(&mut self, failure: &Failure, task: &Task) {
        self.tell(WarningKind::Timeouts, failure, task, || {
            format!(
                "a tuple {failure} after {:?}: give the bolt more `parallelism` or `concurrency`, \
                 call `reset_timeout` in long calls, or raise `{}`",
                task.setup.settings.message_timeout,
                Config::MESSAGE_TIMEOUT,
            )
        });
    }

    pub(super) fn replayed(&mut self, failures: u32, failure: &Failure, task: &Task) {
        self.tell(WarningKind::Replays, failure, task, || {
            format!(
                "a tuple is replayed after {failures} attempts, the last of which {failure}: mend \
                 the cause, or let `Retry::times` send such tuples to a bolt for dead letters"
            )
        });
    }

    pub(super) fn awaits_table(&mut self, failure: &Failure, task: &Task) {
        self.tell(WarningKind::Tables, failure, task, || {
            format!(
                "`{}` reads nothing until a table is loaded: each spout of the table must end, or call \
                 `caught_up`",
                task.context.component_id()
            )
        });
    }

    pub(crate) fn untracked(&mut self, stream: usize, task: &Task) {
        let in_this_task = task.shared.failure(FailureKind::Failed);
        self.tell(WarningKind::Untracked, &in_this_task, task, || {
            format!(
                "stream `{}` of `{}` has a `Retry`, but nothing replays what `emit` sends: call `emit_tracked`, \
                 or `emit_untracked` if a loss is acceptable",
                task.setup.spec().streams[stream].id,
                task.context.component_id()
            )
        });
    }

    pub(crate) fn aggregates_updates(&mut self, task: &Task) {
        let in_this_task = task.shared.failure(FailureKind::Failed);
        self.tell(WarningKind::Updates, &in_this_task, task, || {
            format!(
                "`{}` has got the update of a window's result after the earlier one. If it adds them up, \
                 aggregate the records themselves, or `filter` out each result that `is_update`",
                task.context.component_id()
            )
        });
    }

    fn tell(
        &mut self,
        kind: WarningKind,
        failure: &Failure,
        task: &Task,
        message: impl FnOnce() -> String,
    ) {
        let component = failure.component().unwrap_or(task.context.component_id());
        let key = (kind, component.to_owned());
        if (self.last_told.get(&key)).is_some_and(|told| told.elapsed() < WARNING_PERIOD) {
            return;
        }
        self.last_told.insert(key.clone(), Instant::now());
        let warning = Warning {
            kind,
            component: key.1,
            message: message(),
        };
        tracing::warn!("{warning}");
        task.transport.notify(TaskEvent::Warning(&warning));
    }
}
