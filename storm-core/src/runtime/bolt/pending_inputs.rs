//! The inputs that a window or a commit keeps open.

use std::sync::Arc;
use std::time::Duration;

use slab::Slab;
use tokio::time::Instant;

use crate::ack::{AckDeltas, Anchor, Failure, FailureKind, Root};
use crate::error::Result;
use crate::graph::Spouts;
use crate::runtime::deadline::Deadline;
use crate::runtime::task::Task;
use crate::task::TaskShared;

/// Neighbouring inputs of one tree. They are acked together, once all have been released.
struct Group {
    anchor: Anchor,
    input: u32,
    added: u32,
    unreleased: u32,
    failure: Option<FailureKind>,
}

/// An input stays open for as long as it has not been subtracted, so keeping it costs no message.
/// Its timeout is renewed meanwhile, and dropping this fails it.
pub(crate) struct PendingInputs {
    shared: Arc<TaskShared>,
    groups: Slab<Group>,
    /// The group that the next input may join, with its anchor and subscription.
    latest: Option<((Anchor, usize), usize)>,
    /// For each subscription, the acks that the statistics lack.
    acked: Vec<u64>,
    debug: bool,
    renewed: Instant,
    renewal_period: Duration,
    renewal: Deadline,
}

impl PendingInputs {
    pub(crate) fn new(task: &Task) -> Result<Self> {
        let setup = &task.setup;
        let spouts = Spouts::above(&setup.topology.graph, &setup.layout, setup.component)?;
        Ok(Self {
            shared: task.shared.clone(),
            groups: Slab::new(),
            latest: None,
            acked: vec![0; setup.spec().inputs.len()],
            debug: setup.settings.debug,
            renewed: Instant::now(),
            // This leaves a window's results most of a timeout to get through.
            renewal_period: spouts.shortest_timeout / 3,
            renewal: Deadline::default(),
        })
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.groups.is_empty()
    }

    /// About how many trees they are in.
    pub(crate) fn trees(&self) -> usize {
        self.groups.len()
    }

    pub(crate) fn is_latest_tracked(&self) -> bool {
        self.latest
            .is_some_and(|((anchor, _), _)| anchor != Anchor::NONE)
    }

    /// Whether a spout waits for any of them.
    pub(crate) fn has_tracked(&self) -> bool {
        self.groups
            .iter()
            .any(|(_, group)| group.anchor != Anchor::NONE)
    }

    /// Keeps an input of the subscription `input` open, and gives the key that releases it.
    #[inline]
    pub(crate) fn add(&mut self, anchor: Anchor, input: usize) -> usize {
        if let Some((_, key)) = self.latest.filter(|(latest, _)| *latest == (anchor, input)) {
            let group = &mut self.groups[key];
            if group.added < u32::MAX {
                group.added += 1;
                group.unreleased += 1;
                return key;
            }
        }
        let key = self.groups.insert(Group {
            anchor,
            input: input as u32,
            added: 1,
            unreleased: 1,
            failure: None,
        });
        self.latest = Some(((anchor, input), key));
        key
    }

    /// Acks one input, unless it has failed.
    #[inline]
    pub(crate) fn release(&mut self, key: usize, deltas: &mut AckDeltas) {
        let group = &mut self.groups[key];
        group.unreleased -= 1;
        if group.unreleased == 0 {
            let group = self.groups.remove(key);
            self.latest.take_if(|(_, latest)| *latest == key);
            self.settle(&group, deltas);
        }
    }

    pub(crate) fn release_all(&mut self, deltas: &mut AckDeltas) {
        self.latest = None;
        for (_, group) in &std::mem::take(&mut self.groups) {
            self.settle(group, deltas);
        }
        self.publish_counts();
    }

    #[inline]
    fn settle(&mut self, group: &Group, deltas: &mut AckDeltas) {
        if let Some(kind) = group.failure {
            return self.count_failed(group, kind);
        }
        deltas.add_to(group.anchor, -i64::from(group.added));
        self.acked[group.input as usize] += u64::from(group.added);
        if self.debug {
            self.shared
                .log_settlement(group.anchor.root().as_slice(), None);
        }
    }

    /// Fails the trees at once. The inputs must still be released.
    #[cold]
    pub(crate) fn fail(
        &mut self,
        keys: impl IntoIterator<Item = usize>,
        failure: &Failure,
        deltas: &mut AckDeltas,
    ) {
        for key in keys {
            let group = &mut self.groups[key];
            if group.failure.is_none() {
                group.failure = Some(failure.kind());
                deltas.fail(group.anchor.root(), failure);
            }
        }
    }

    /// The trees of these inputs. Neighbours of one tree name it once.
    pub(crate) fn roots(&self, keys: impl IntoIterator<Item = usize>) -> Vec<Root> {
        let mut previous = Anchor::NONE;
        let anchors = keys.into_iter().map(|key| self.groups[key].anchor);
        let changes = anchors.filter(|&anchor| std::mem::replace(&mut previous, anchor) != anchor);
        changes.filter_map(Anchor::root).collect()
    }

    fn all_roots(&self) -> Vec<Root> {
        let mut roots = self.roots(self.groups.iter().map(|(key, _)| key));
        roots.sort_unstable();
        roots.dedup();
        roots
    }

    /// Whether the timeouts must be renewed now. If not, the task is woken when they must.
    pub(crate) fn is_renewal_due(&mut self, task: &Task) -> bool {
        match self.is_empty() {
            true => self.renewal.clear(),
            false => self.renewal.set(self.renewed + self.renewal_period),
        }
        self.renewal.poll_elapsed(task).is_some()
    }

    /// If it is time, starts the timeouts of all their trees again, and says how many those are.
    pub(crate) fn renew_if_due(&mut self) -> Option<usize> {
        let now = Instant::now();
        if self.is_empty() || now < self.renewed + self.renewal_period {
            return None;
        }
        self.renewed = now;
        let roots = self.all_roots();
        self.shared.renew(&roots);
        Some(roots.len())
    }

    pub(crate) fn publish_counts(&mut self) {
        let mut meter = self.shared.meter();
        for (counts, acked) in meter.inputs.iter_mut().zip(&mut self.acked) {
            counts.acked += std::mem::take(acked);
        }
    }

    #[cold]
    fn count_failed(&self, group: &Group, kind: FailureKind) {
        let counts = &mut self.shared.meter().inputs[group.input as usize];
        (0..group.added).for_each(|_| counts.fail(kind));
    }
}

/// A bolt that crashes or is stopped loses its windows and its uncommitted changes.
impl Drop for PendingInputs {
    fn drop(&mut self) {
        self.publish_counts();
        let failure = self.shared.reason_for_drop();
        self.shared.fail(self.all_roots(), &failure);
        for (_, group) in &self.groups {
            self.count_failed(group, group.failure.unwrap_or(failure.kind()));
        }
    }
}
