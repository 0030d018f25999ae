//! The transport between the tasks of one process: straight into each other's mailboxes.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;

use super::supervisor::TaskEvents;
use crate::ack::{AckDeltas, Proxies, Root};
use crate::channel::{Control, Gate, Message, TaskId};
use crate::runtime::origin_of;
use crate::task::{Load, Mailbox, Outgoing, Target, TaskEvent, Transport};

/// Every task's mailbox.
#[derive(Debug)]
pub(super) struct Mailboxes {
    /// By task id, less one.
    pub(super) tasks: Vec<Mailbox>,
    pub(super) spouts: Vec<Mailbox>,
    /// The tasks that start trees, by the origin of their roots.
    pub(super) owners: Vec<Mailbox>,
    pub(super) proxies: Mutex<Proxies>,
}

impl Mailboxes {
    fn expand(&self, roots: impl IntoIterator<Item = Root>) -> Vec<Root> {
        self.proxies.lock().expand(roots)
    }

    pub(super) fn mailbox(&self, task: TaskId) -> &Mailbox {
        &self.tasks[u32::from(task) as usize - 1]
    }
}

/// One task's transport, which reaches every mailbox of the topology.
pub(super) struct LocalTransport {
    pub(super) task: TaskId,
    pub(super) attempt: AtomicU64,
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
                    attempt: self.attempt.load(Ordering::Relaxed),
                    body,
                },
                gate,
            );
        }
    }

    fn report(&self, mut deltas: AckDeltas) {
        if deltas.sums.iter().any(|sum| sum.first.is_proxy())
            || deltas.failures.iter().any(|(root, _)| root.is_proxy())
        {
            deltas = self.mailboxes.proxies.lock().resolve(deltas);
        }
        if let [only] = &*self.mailboxes.owners {
            return only.report(deltas);
        }
        let mut by_origin = BTreeMap::<_, AckDeltas>::new();
        for run in deltas
            .sums
            .chunk_by(|a, b| origin_of(a.first) == origin_of(b.first))
        {
            let own = by_origin.entry(origin_of(run[0].first)).or_default();
            own.sums.extend_from_slice(run);
        }
        for failure in deltas.failures {
            let own = by_origin.entry(origin_of(failure.0)).or_default();
            own.failures.push(failure);
        }
        for (origin, own) in by_origin {
            self.mailboxes.owners[origin].report(own);
        }
    }

    fn proxy(&self, parents: &[Root]) -> Root {
        self.mailboxes.proxies.lock().insert(parents)
    }

    fn trees_of(&self, root: Root) -> Vec<Root> {
        self.mailboxes.expand([root])
    }

    fn renew(&self, roots: &[Root]) {
        let roots = self.mailboxes.expand(roots.iter().copied());
        for run in roots.chunk_by(|a, b| origin_of(*a) == origin_of(*b)) {
            self.mailboxes.owners[origin_of(run[0])].renew(run.iter().copied());
        }
    }

    fn locate(&self, roots: &[Root]) -> HashMap<Root, Arc<str>> {
        let wanted: HashSet<_> = roots.iter().collect();
        let mut holders = HashMap::new();
        let tasks = || self.mailboxes.tasks.iter();
        let waiting = tasks().map(|task| (task, task.waiting_roots()));
        // Current batches are searched last, because a task may be done with a part of one.
        let current = tasks().map(|task| (task, task.shared().current_roots()));
        for (task, held) in waiting.chain(current) {
            for root in self.mailboxes.expand(held) {
                if wanted.contains(&root) {
                    holders
                        .entry(root)
                        .or_insert_with(|| task.shared().component().clone());
                }
            }
        }
        holders
    }

    fn load(&self, task: TaskId) -> Option<Load> {
        self.mailboxes.mailbox(task).load()
    }

    fn control(&self, receiver: TaskId, control: Control) {
        self.mailboxes.mailbox(receiver).control(self.task, control);
    }

    fn is_searched(&self) -> bool {
        true
    }

    fn note_activity(&self) {
        self.watch.warnings.activity.raise();
        #[cfg(feature = "metrics")]
        self.watch.metrics.activity.raise();
    }

    fn notify(&self, event: TaskEvent<'_>) {
        if let TaskEvent::RolledBack(attempt) = event {
            self.attempt.store(attempt, Ordering::Relaxed);
        }
        let component = self.mailboxes.mailbox(self.task).shared().component();
        self.watch.record(component, self.task, event);
    }
}
