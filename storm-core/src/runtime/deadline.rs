//! A timer that a task's loop checks without awaiting it.

use std::pin::{Pin, pin};
use std::time::Duration;

use tokio::task::coop::unconstrained;
use tokio::time::{Instant, Sleep};

use super::task::Task;

#[derive(Default)]
pub(crate) struct Deadline(Option<Pin<Box<Sleep>>>);

impl Deadline {
    pub(crate) fn set(&mut self, deadline: Instant) {
        match &mut self.0 {
            Some(sleep) if sleep.deadline() == deadline => {}
            Some(sleep) => sleep.as_mut().reset(deadline),
            unset => *unset = Some(Box::pin(tokio::time::sleep_until(deadline))),
        }
    }

    pub(crate) fn set_unless_running(&mut self, span: Duration) {
        if self.0.is_none() {
            self.set(Instant::now() + span);
        }
    }

    pub(crate) fn clear(&mut self) {
        self.0 = None;
    }

    /// Has the task woken at the deadline, or now if that has passed.
    pub(crate) fn wake_when_elapsed(&mut self, task: &Task) {
        if self.poll_elapsed(task).is_some() {
            task.waker.wake_by_ref();
        }
    }

    /// The deadline, if it has passed. If it has not, the task is woken when it does.
    pub(crate) fn poll_elapsed(&mut self, task: &Task) -> Option<Instant> {
        let sleep = self.0.as_mut()?;
        // A busy source can use up tokio's budget, and a timer would then never seem due.
        let poll = pin!(unconstrained(sleep.as_mut())).poll(&mut task.poll_context());
        poll.is_ready().then(|| sleep.deadline())
    }
}
