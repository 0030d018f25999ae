//! The event times of a stream's pending records, any of which may yet be replayed.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tokio::time::Instant;

use crate::ack::Root;
use crate::channel::Stamp;

/// Nothing here hears of an ack. Instead the earliest record is asked about until it is no longer
/// pending, so each costs one question.
#[derive(Default)]
pub(super) struct PendingTimes {
    /// The records of each batch by its first root, the earliest last.
    batches: BTreeMap<Root, Vec<(i64, Root)>>,
    /// Each batch under the time of its last entry.
    order: BTreeSet<(i64, Root)>,
    /// How many batches were left after all had last been asked about.
    swept: usize,
    /// The times of failed records that the spout may emit again, each with how many have it and
    /// when to stop waiting.
    failed: BTreeMap<i64, (usize, Instant)>,
}

impl PendingTimes {
    /// No window needs to wait for a late record with a time before `too_late`.
    pub(super) fn add(
        &mut self,
        roots: &mut dyn Iterator<Item = Option<Root>>,
        stamps: &[Stamp],
        too_late: i64,
    ) {
        let time_of = |stamp: &Stamp| {
            stamp.time().map(|time| {
                if stamp.is_late() {
                    time.max(too_late)
                } else {
                    time
                }
            })
        };
        let records = roots
            .zip(stamps)
            .filter_map(|(root, stamp)| time_of(stamp).zip(root));
        let mut records = Vec::from_iter(records);
        let Some(&(_, first)) = records.first() else {
            return;
        };
        records.reverse();
        records.sort_by_key(|&record| Reverse(record));
        self.order
            .extend(records.last().map(|&(time, _)| (time, first)));
        self.batches.insert(first, records);
    }

    /// Keeps the times of records that have failed, for `patience` or until they come again.
    pub(super) fn await_replays(&mut self, roots: &[Root], patience: Duration) {
        for &root in roots {
            let batch = self.batches.range(..=root).next_back();
            let record =
                batch.and_then(|(_, records)| records.iter().find(|(_, own)| *own == root));
            if let Some(&(time, _)) = record {
                let until = Instant::now() + patience;
                let failed = self.failed.entry(time).or_insert((0, until));
                *failed = (failed.0 + 1, until);
            }
        }
    }

    /// Whether a record with this time has failed. If so, this one is taken for its replay.
    pub(super) fn take_failed(&mut self, time: i64) -> bool {
        let Some((count, _)) = self.failed.get_mut(&time) else {
            return false;
        };
        *count -= 1;
        if *count == 0 {
            self.failed.remove(&time);
        }
        true
    }

    pub(super) fn earliest(&mut self, is_pending: &dyn Fn(Root) -> bool) -> Option<i64> {
        // One record that stays pending must not keep all later batches.
        if self.batches.len() > 2 * self.swept + 64 {
            for (time, first) in Vec::from_iter(self.order.iter().copied()) {
                self.trim(time, first, is_pending);
            }
            self.swept = self.batches.len();
        }
        while let Some(&(time, first)) = self.order.first()
            && self.trim(time, first, is_pending)
        {}
        while let Some(failed) = self.failed.first_entry()
            && failed.get().1 <= Instant::now()
        {
            failed.remove();
        }
        let pending = self.order.first().map(|&(time, _)| time);
        pending
            .into_iter()
            .chain(self.failed.keys().next().copied())
            .min()
    }

    /// Forgets a batch's earliest records if they are not pending, and says whether it did.
    fn trim(&mut self, time: i64, first: Root, is_pending: &dyn Fn(Root) -> bool) -> bool {
        let records = self
            .batches
            .get_mut(&first)
            .expect("`order` names only batches");
        let before = records.len();
        while records.pop_if(|(_, root)| !is_pending(*root)).is_some() {}
        if records.len() == before {
            return false;
        }
        self.order.remove(&(time, first));
        match records.last() {
            Some(&(time, _)) => _ = self.order.insert((time, first)),
            None => _ = self.batches.remove(&first),
        }
        true
    }
}
