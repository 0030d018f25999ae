//! The inputs that windows keep open.

use std::sync::Arc;
use std::time::Duration;

use slab::Slab;
use tokio::time::Instant;

use crate::ack::{AckDeltas, Anchor, Failure, FailureKind, Groups, Roots};
use crate::runtime::task::Task;
use crate::task::TaskShared;

/// Neighbouring inputs of the same trees. They are acked together, once all have been released.
struct Hold {
    roots: Roots,
    input: usize,
    taken: u32,
    left: u32,
    failure: Option<FailureKind>,
}

/// An input stays open for as long as it has not been subtracted, so holding it costs no message.
pub(super) struct Holds {
    shared: Arc<TaskShared>,
    holds: Slab<Hold>,
    /// The hold that the next input may join.
    latest: Option<(Anchor, usize)>,
    /// For each of the bolt's inputs, the acks that the statistics lack.
    acked: Vec<u64>,
    renewed: Instant,
    renewal_period: Duration,
}

impl Holds {
    pub(super) fn new(task: &Task, message_timeout: Duration) -> Self {
        Self {
            shared: task.shared.clone(),
            holds: Slab::new(),
            latest: None,
            acked: vec![0; task.setup.spec().inputs.len()],
            renewed: Instant::now(),
            // This leaves a window's results most of a timeout to get through.
            renewal_period: message_timeout / 3,
        }
    }

    pub(super) fn next_renewal(&self) -> Option<Instant> {
        (!self.holds.is_empty()).then(|| self.renewed + self.renewal_period)
    }

    /// If it is time, starts the timeouts of all held trees again, and says how many they are.
    pub(super) fn renew_if_due(&mut self) -> Option<usize> {
        let now = Instant::now();
        self.next_renewal().filter(|due| *due <= now)?;
        self.renewed = now;
        let roots = self.all_roots();
        self.shared.renew(&roots);
        Some(roots.len())
    }

    /// An anchor means something only within its batch.
    pub(super) fn start_batch(&mut self) {
        self.latest = None;
    }

    #[inline]
    pub(super) fn take(&mut self, anchor: Anchor, groups: &Groups, input: usize) -> usize {
        if let Some((_, key)) = self.latest.filter(|(latest, _)| *latest == anchor) {
            let hold = &mut self.holds[key];
            hold.taken += 1;
            hold.left += 1;
            return key;
        }
        let key = self.holds.insert(Hold {
            roots: groups.owned_roots(anchor),
            input,
            taken: 1,
            left: 1,
            failure: None,
        });
        self.latest = Some((anchor, key));
        key
    }

    #[inline]
    pub(super) fn release(&mut self, key: usize, deltas: &mut AckDeltas) {
        let hold = &mut self.holds[key];
        hold.left -= 1;
        if hold.left > 0 {
            return;
        }
        let hold = self.holds.remove(key);
        self.latest.take_if(|(_, latest)| *latest == key);
        match hold.failure {
            None => {
                deltas.add_each(&hold.roots, -i64::from(hold.taken));
                self.acked[hold.input] += u64::from(hold.taken);
            }
            Some(kind) => self.count_failed(&hold, kind),
        }
    }

    /// The distinct trees of these holds.
    pub(super) fn roots(&self, keys: impl IntoIterator<Item = usize>) -> Roots {
        let mut previous = None;
        (keys.into_iter())
            .filter(|&key| previous.replace(key) != Some(key))
            .flat_map(|key| self.holds[key].roots.iter().copied())
            .collect()
    }

    fn all_roots(&self) -> Roots {
        self.roots(self.holds.iter().map(|(key, _)| key))
    }

    /// Fails the trees at once. The holds must still be released.
    #[cold]
    pub(super) fn fail(
        &mut self,
        keys: impl IntoIterator<Item = usize>,
        why: &Failure,
        deltas: &mut AckDeltas,
    ) {
        for key in keys {
            let hold = &mut self.holds[key];
            if hold.failure.is_none() {
                hold.failure = Some(why.kind());
                deltas.fail_each(&hold.roots, why);
            }
        }
    }

    pub(super) fn publish_counts(&mut self) {
        let mut meter = self.shared.meter();
        for (counts, acked) in meter.inputs.iter_mut().zip(&mut self.acked) {
            counts.acked += std::mem::take(acked);
        }
    }

    #[cold]
    fn count_failed(&self, hold: &Hold, kind: FailureKind) {
        let counts = &mut self.shared.meter().inputs[hold.input];
        (0..hold.taken).for_each(|_| counts.fail(kind));
    }
}

/// A bolt that crashes or is stopped loses its windows, so their inputs fail.
impl Drop for Holds {
    fn drop(&mut self) {
        self.publish_counts();
        let failure = self.shared.reason_for_drop();
        self.shared.fail(&self.all_roots(), &failure);
        for (_, hold) in &self.holds {
            self.count_failed(hold, hold.failure.unwrap_or(failure.kind()));
        }
    }
}
