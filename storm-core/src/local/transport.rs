//! The transport between the tasks of one process: straight into each other's mailboxes.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::supervisor::TaskEvents;
use crate::ack::{AckDeltas, Root};
use crate::channel::{Gate, Message, TaskId};
use crate::runtime::origin_of;
use crate::task::{Mailbox, Outgoing, Target, TaskEvent, Transport};

/// Every task's mailbox.
#[derive(Debug)]
pub(super) struct Mailboxes {
    /// By task id, less one.
    pub(super) tasks: Vec<Mailbox>,
    /// By the origin of their roots.
    pub(super) spouts: Vec<Mailbox>,
}

impl Mailboxes {
    pub(super) fn mailbox(&self, task: TaskId) -> &Mailbox {
        &self.tasks[u32::from(task) as usize - 1]
    }
}

/// One task's way into the mesh.
pub(super) struct LocalTransport {
    pub(super) task: TaskId,
    pub(super) mailboxes: Arc<Mailboxes>,
    pub(super) watch: Arc<TaskEvents>,
}

impl Transport for LocalTransport {
    fn send(&self, Outgoing { target, body, .. }: Outgoing, gate: &Gate) {
        if let Target::Task { task, input } = target {
            let sender = self.task;
            self.mailboxes.mailbox(task).deliver(
                Message {
                    sender,
                    input,
                    body,
                },
                gate,
            );
        }
    }

    fn report(&self, deltas: AckDeltas) {
        if let [only] = &*self.mailboxes.spouts {
            return only.report(deltas);
        }
        let mut shares = ByOrigin::default();
        for run in deltas
            .sums
            .chunk_by(|a, b| origin_of(a.0) == origin_of(b.0))
        {
            shares.of(run[0].0).sums.extend_from_slice(run);
        }
        for failure in deltas.failures {
            shares.of(failure.0).failures.push(failure);
        }
        for (origin, share) in shares.0 {
            self.mailboxes.spouts[origin].report(share);
        }
    }

    fn renew(&self, roots: &[Root]) {
        for run in roots.chunk_by(|a, b| origin_of(*a) == origin_of(*b)) {
            self.mailboxes.spouts[origin_of(run[0])].renew(run.iter().copied());
        }
    }

    fn locate(&self, roots: &[Root]) -> HashMap<Root, Arc<str>> {
        let wanted: HashSet<_> = roots.iter().collect();
        let mut holders = HashMap::new();
        let mut note = |root, mailbox: &Mailbox| {
            if wanted.contains(&root) {
                holders
                    .entry(root)
                    .or_insert_with(|| mailbox.shared().component().clone());
            }
        };
        for mailbox in &self.mailboxes.tasks {
            mailbox.for_each_waiting(|root| note(root, mailbox));
        }
        // Less sure, so asked last: the task may be done with this part of its batch.
        for mailbox in &self.mailboxes.tasks {
            mailbox
                .shared()
                .for_each_current(|root| note(root, mailbox));
        }
        holders
    }

    #[cfg(feature = "metrics")]
    fn note_activity(&self) {
        self.watch.metrics.mark_stale();
    }

    fn notify(&self, event: TaskEvent<'_>) {
        let component = self.mailboxes.mailbox(self.task).shared().component();
        self.watch.record(component, self.task, event);
    }
}

/// A ledger split by spout task.
#[derive(Default)]
struct ByOrigin(std::collections::BTreeMap<usize, AckDeltas>);

impl ByOrigin {
    fn of(&mut self, root: Root) -> &mut AckDeltas {
        self.0.entry(origin_of(root)).or_default()
    }
}
