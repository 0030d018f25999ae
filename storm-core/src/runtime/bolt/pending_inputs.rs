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
    /// The subscription. A proxy has none, and is in no statistics.
    input: Option<u32>,
    added: u32,
    unreleased: u32,
    bytes: u64,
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
    /// What each input that is added from now on keeps on the heap.
    bytes_per_input: u64,
    /// The changes to the inputs and bytes held that the statistics lack.
    held_change: i64,
    held_bytes_change: i64,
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
            bytes_per_input: 0,
            held_change: 0,
            held_bytes_change: 0,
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

    /// All untracked inputs have one anchor, so a group must end somewhere: with its batch.
    pub(crate) fn start_batch(&mut self, bytes_per_input: usize) {
        (self.latest, self.bytes_per_input) = (None, bytes_per_input as u64);
    }

    /// Keeps an input of the subscription `input` open, and gives the key that releases it.
    #[inline]
    pub(crate) fn add(&mut self, anchor: Anchor, input: usize) -> usize {
        self.held_change += 1;
        self.held_bytes_change += self.bytes_per_input as i64;
        if let Some((_, key)) = self.latest.filter(|(latest, _)| *latest == (anchor, input)) {
            let group = &mut self.groups[key];
            if group.added < u32::MAX {
                group.added += 1;
                group.unreleased += 1;
                group.bytes += self.bytes_per_input;
                return key;
            }
        }
        let key = self.groups.insert(Group {
            anchor,
            input: Some(input as u32),
            bytes: self.bytes_per_input,
            added: 1,
            unreleased: 1,
            failure: None,
        });
        self.latest = Some(((anchor, input), key));
        key
    }

    /// Counts an input of the subscription `input` that is acked without being kept.
    #[inline]
    pub(crate) fn count_acked(&mut self, input: usize) {
        self.acked[input] += 1;
    }

    /// Keeps an anchor that the task has made open, as if it were an input.
    pub(crate) fn add_proxy(&mut self, anchor: Anchor) -> usize {
        self.groups.insert(Group {
            anchor,
            input: None,
            added: 1,
            unreleased: 1,
            bytes: 0,
            failure: None,
        })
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
        let Some(input) = group.input else {
            return deltas.add_to(group.anchor, -1);
        };
        if let Some(kind) = group.failure {
            return self.count_failed(group, kind);
        }
        self.count_unheld(group);
        deltas.add_to(group.anchor, -i64::from(group.added));
        self.acked[input as usize] += u64::from(group.added);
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
        let inputs = self
            .groups
            .iter()
            .filter(|(_, group)| group.input.is_some());
        let mut roots = self.roots(inputs.map(|(key, _)| key));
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
        meter.held = (meter.held).wrapping_add_signed(std::mem::take(&mut self.held_change));
        meter.held_bytes =
            (meter.held_bytes).wrapping_add_signed(std::mem::take(&mut self.held_bytes_change));
        for (counts, acked) in meter.inputs.iter_mut().zip(&mut self.acked) {
            counts.acked += std::mem::take(acked);
        }
    }

    #[inline]
    fn count_unheld(&mut self, group: &Group) {
        self.held_change -= i64::from(group.added);
        self.held_bytes_change -= group.bytes as i64;
    }

    #[cold]
    fn count_failed(&mut self, group: &Group, kind: FailureKind) {
        if let Some(input) = group.input {
            self.count_unheld(group);
            let counts = &mut self.shared.meter().inputs[input as usize];
            (0..group.added).for_each(|_| counts.fail(kind));
        }
    }
}

/// A bolt that crashes or is stopped loses its windows and its uncommitted changes.
impl Drop for PendingInputs {
    fn drop(&mut self) {
        let (groups, failure) = (
            std::mem::take(&mut self.groups),
            self.shared.reason_for_drop(),
        );
        let mut roots = Vec::from_iter(groups.iter().filter_map(|(_, group)| group.anchor.root()));
        roots.sort_unstable();
        roots.dedup();
        self.shared.fail(roots, &failure);
        for (_, group) in &groups {
            self.count_failed(group, group.failure.unwrap_or(failure.kind()));
        }
        self.publish_counts();
    }
}
