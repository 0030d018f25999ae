//! What the reader's thread sends to the spout's task.

use std::sync::Arc;

use rdkafka::message::BorrowedMessage;

use super::partition::OwnedPartition;
use crate::budget::Reservation;
use crate::raw::RawRecord;

/// Records that cross to the task together.
#[derive(Default)]
pub(super) struct Chunk {
    pub(super) parts: Vec<Part>,
    pub(super) buffer: Vec<u8>,
    records: usize,
    header_bytes: usize,
    /// How many records its first run has room for.
    expected: usize,
    /// Its share of the queue's budget, from when it is sent until its last record is emitted.
    pub(super) reservation: Option<Reservation>,
}

pub(super) enum Part {
    /// Of one partition, in order.
    Records(Arc<OwnedPartition>, Vec<RawRecord>),
    Change(PartitionChange),
}

/// What event time must know of partitions, each by its id.
#[derive(Debug)]
pub(super) enum PartitionChange {
    /// Each is read afresh from its commit, and may have a backlog. They come together, or the stored time of
    /// the first could move the watermark past the others.
    Assigned(Vec<u64>),
    /// Whether the broker has more than what came before this.
    Backlog(u64, bool),
    /// The task has no others, and those that it has lost are with their new owners.
    Settled(Vec<u64>),
}

impl Chunk {
    const RECORDS: usize = 1024;
    const BYTES: usize = 512 * 1024;

    #[inline]
    pub(super) fn push(&mut self, owned: &Arc<OwnedPartition>, message: &BorrowedMessage<'_>) {
        let raw = RawRecord::copy(message, &mut self.buffer);
        self.records += 1;
        self.header_bytes += raw.header_bytes();
        match self.parts.last_mut() {
            Some(Part::Records(own, records)) if Arc::ptr_eq(own, owned) => records.push(raw),
            _ => {
                let mut records = Vec::with_capacity(std::mem::take(&mut self.expected));
                records.push(raw);
                self.parts.push(Part::Records(owned.clone(), records));
            }
        }
    }

    pub(super) fn push_change(&mut self, change: PartitionChange) {
        self.parts.push(Part::Change(change));
    }

    /// Leaves an empty chunk with room for as much again, so that it need not grow by steps.
    pub(super) fn take(&mut self, reservation: Reservation) -> Self {
        self.reservation = Some(reservation);
        let next = Self {
            buffer: Vec::with_capacity(self.buffer.len().min(Self::BYTES)),
            expected: self.records,
            ..Self::default()
        };
        std::mem::replace(self, next)
    }

    #[inline]
    pub(super) fn bytes(&self) -> usize {
        self.buffer.len() + self.header_bytes
    }

    pub(super) fn is_empty(&self) -> bool {
        self.parts.is_empty()
    }

    /// Whether it has reached `times` the size at which a chunk is sent.
    #[inline]
    pub(super) fn is_full(&self, times: usize) -> bool {
        self.records >= times * Self::RECORDS || self.bytes() >= times * Self::BYTES
    }

    pub(super) fn forget(&mut self, owned: &Arc<OwnedPartition>) {
        self.parts
            .retain(|part| !matches!(part, Part::Records(own, _) if Arc::ptr_eq(own, owned)));
        if self.is_empty() {
            *self = Self::default();
        }
    }
}
