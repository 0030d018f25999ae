//! Which of a bolt's senders have run out, and which have ended.

use std::collections::HashSet;

use crate::channel::{Signal, TaskId};
use crate::runtime::task::Task;

/// A sender is one task, by one of the bolt's inputs.
pub(super) struct Upstream {
    all: HashSet<(usize, TaskId)>,
    flowing: HashSet<(usize, TaskId)>,
    running: HashSet<(usize, TaskId)>,
}

impl Upstream {
    pub(super) fn of(task: &Task) -> Self {
        let senders: HashSet<_> = (task.setup.spec().inputs.iter().enumerate())
            .flat_map(|(input, subscription)| {
                let senders = task.setup.layout.tasks(subscription.source).iter();
                senders.map(move |&sender| (input, sender))
            })
            .collect();
        Self {
            all: senders.clone(),
            flowing: senders.clone(),
            running: senders,
        }
    }

    pub(super) fn on_signal(&mut self, input: usize, sender: TaskId, signal: &Signal) {
        match signal {
            Signal::Batch(_) | Signal::Watermark(_) => return,
            Signal::Exhausted => {}
            Signal::Finished => _ = self.running.remove(&(input, sender)),
        }
        self.flowing.remove(&(input, sender));
    }

    /// The senders that have run out, for a bolt that starts again and did not hear it.
    pub(super) fn exhausted(&self) -> impl Iterator<Item = &(usize, TaskId)> {
        self.all.difference(&self.flowing)
    }

    pub(super) fn is_exhausted(&self) -> bool {
        self.flowing.is_empty()
    }

    pub(super) fn is_finished(&self) -> bool {
        self.running.is_empty()
    }
}
