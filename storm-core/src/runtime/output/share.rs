//! Records on their way to some of a stream's subscribers.

use super::pending_sends::PendingSends;
use crate::ack::Record;
use crate::channel::Stamp;
use crate::unwind::catch;

pub(super) struct Share<T> {
    pub(super) records: Vec<Record<T>>,
    /// One for each record, or none on a stream without event time.
    pub(super) stamps: Vec<Stamp>,
}

impl<T> Share<T> {
    pub(super) fn with_capacity(records: usize) -> Self {
        Self {
            records: Vec::with_capacity(records),
            stamps: Vec::new(),
        }
    }

    pub(super) fn push(&mut self, record: Record<T>, stamp: Option<Stamp>) {
        self.records.push(record);
        self.stamps.extend(stamp);
    }

    /// Takes the records from `index` on.
    pub(super) fn split_off(&mut self, index: usize) -> Self {
        Self {
            records: self.records.split_off(index),
            stamps: self.stamps.split_off(index.min(self.stamps.len())),
        }
    }

    pub(super) fn into_each(self) -> impl Iterator<Item = (Record<T>, Option<Stamp>)> {
        let mut stamps = self.stamps.into_iter();
        self.records
            .into_iter()
            .map(move |record| (record, stamps.next()))
    }

    /// A copy of `records`, without any whose `clone` panics.
    pub(super) fn copy(
        stream: usize,
        records: &[Record<T>],
        stamps: &[Stamp],
        sends: &mut PendingSends,
    ) -> Self
    where
        T: Clone,
    {
        let mut copies = Self::with_capacity(records.len());
        copies.stamps = stamps.to_vec();
        for record in records {
            match catch(|| record.clone()) {
                Ok(copy) => copies.records.push(copy),
                Err(panic) => {
                    if !stamps.is_empty() {
                        copies.stamps.remove(copies.records.len());
                    }
                    sends.reject(stream, record.1, format!("`clone` panicked: {}", panic.0));
                }
            }
        }
        copies
    }
}

/// Each record was counted once, and is now delivered `copies` times.
pub(super) fn count_copies<T>(records: &[Record<T>], copies: usize, sends: &mut PendingSends) {
    if copies != 1 {
        for (_, anchor) in records {
            sends.deltas.add_to(*anchor, copies as i64 - 1);
        }
    }
}
