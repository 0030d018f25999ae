//! The transport between the tasks of one process: straight into each other's mailboxes.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::supervisor::Watch;
use crate::ack::{Ledger, Root};
use crate::channel::{Gate, Message, TaskId};
use crate::runtime::origin_of;
use crate::task::{Mailbox, Outgoing, Target, TaskEvent, Transport};

/// Every task's mailbox.
#[derive(Debug)]
pub(super) struct Mesh {
    /// By task id, less one.
    pub(super) tasks: Vec<Mailbox>,
    /// By the origin of their roots.
    pub(super) spouts: Vec<Mailbox>,
}

impl Mesh {
    pub(super) fn mailbox(&self, task: TaskId) -> &Mailbox {
        &self.tasks[u32::from(task) as usize - 1]
    }
}

/// One task's way into the mesh.
pub(super) struct Link {
    pub(super) task: TaskId,
    pub(super) mesh: Arc<Mesh>,
    pub(super) watch: Arc<Watch>,
}

impl Transport for Link {
    fn send(&self, Outgoing { target, body, .. }: Outgoing, gate: &Gate) {
        if let Target::Task { task, input } = target {
            let sender = self.task;
            self.mesh.mailbox(task).deliver(
                Message {
                    sender,
                    input,
                    body,
                },
                gate,
            );
        }
    }

    fn report(&self, ledger: Ledger) {
        if let [only] = &*self.mesh.spouts {
            return only.report(ledger);
        }
        let mut shares = Shares::default();
        for run in ledger
            .sums
            .chunk_by(|a, b| origin_of(a.0) == origin_of(b.0))
        {
            shares.of(run[0].0).sums.extend_from_slice(run);
        }
        for failure in ledger.failures {
            shares.of(failure.0).failures.push(failure);
        }
        for (origin, share) in shares.0 {
            self.mesh.spouts[origin].report(share);
        }
    }

    fn renew(&self, roots: &[Root]) {
        for run in roots.chunk_by(|a, b| origin_of(*a) == origin_of(*b)) {
            self.mesh.spouts[origin_of(run[0])].renew(run.iter().copied());
        }
    }

    fn locate(&self, roots: &[Root]) -> HashMap<Root, Arc<str>> {
        let wanted: HashSet<_> = roots.iter().collect();
        let mut holders = HashMap::new();
        let mut note = |root, mailbox: &Mailbox| {
            if wanted.contains(&root) {
                holders
                    .entry(root)
                    .or_insert_with(|| mailbox.desk().component().clone());
            }
        };
        for mailbox in &self.mesh.tasks {
            mailbox.for_each_waiting(|root| note(root, mailbox));
        }
        // Less sure, so asked last: the task may be done with this part of its batch.
        for mailbox in &self.mesh.tasks {
            mailbox.desk().for_each_in_hand(|root| note(root, mailbox));
        }
        holders
    }

    #[cfg(feature = "metrics")]
    fn note_activity(&self) {
        self.watch.metrics.mark_stale();
    }

    fn notify(&self, event: TaskEvent<'_>) {
        let component = self.mesh.mailbox(self.task).desk().component();
        self.watch.hear(component, self.task, event);
    }
}

/// A ledger split by spout task.
#[derive(Default)]
struct Shares(std::collections::BTreeMap<usize, Ledger>);

impl Shares {
    fn of(&mut self, root: Root) -> &mut Ledger {
        self.0.entry(origin_of(root)).or_default()
    }
}
