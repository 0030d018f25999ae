//! Hands records from the reader's thread to the spout's task.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, ready};
use std::thread::Thread;
use std::vec;

use rdkafka::message::BorrowedMessage;
use storm_core::{Stream, Tuple};
use tokio::sync::mpsc;

use super::partition::{OwnedPartition, Receipt};
use crate::budget::Reservation;
use crate::raw::{Decoders, RawRecord};
use crate::record::Record;
use crate::send_check::{Decoded, SendCheck};

/// Records that cross to the task together.
#[derive(Default)]
pub(super) struct Chunk {
    runs: Vec<PartitionRecords>,
    buffer: Vec<u8>,
    records: usize,
    header_bytes: usize,
    /// How many records its first run has room for.
    expected: usize,
    /// Its share of the queue's budget, from when it is sent until its last record is emitted.
    reservation: Option<Reservation>,
}

/// Records of one partition, in order.
struct PartitionRecords {
    owned: Arc<OwnedPartition>,
    records: Vec<RawRecord>,
}

impl Chunk {
    const RECORDS: usize = 1024;
    const BYTES: usize = 512 * 1024;

    #[inline]
    pub(super) fn push(&mut self, owned: &Arc<OwnedPartition>, message: &BorrowedMessage<'_>) {
        let raw = RawRecord::copy(message, &mut self.buffer);
        self.records += 1;
        self.header_bytes += raw.header_bytes();
        match self.runs.last_mut() {
            Some(run) if Arc::ptr_eq(&run.owned, owned) => run.records.push(raw),
            _ => {
                let mut records = Vec::with_capacity(std::mem::take(&mut self.expected));
                records.push(raw);
                let owned = owned.clone();
                self.runs.push(PartitionRecords { owned, records });
            }
        }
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
        self.runs.is_empty()
    }

    /// Whether it has reached `times` the size at which a chunk is sent.
    #[inline]
    pub(super) fn is_full(&self, times: usize) -> bool {
        self.records >= times * Self::RECORDS || self.bytes() >= times * Self::BYTES
    }

    pub(super) fn forget(&mut self, owned: &Arc<OwnedPartition>) {
        self.runs.retain(|run| !Arc::ptr_eq(&run.owned, owned));
        if self.is_empty() {
            *self = Self::default();
        }
    }
}

/// What the task tells the reader.
#[derive(Debug, Default)]
pub(super) struct ReaderFlags {
    pub(super) stop: AtomicBool,
    /// The task has emitted all that it was sent, and is waiting for more.
    pub(super) wants_more: AtomicBool,
}

/// One item of the spout's stream.
#[derive(Debug)]
pub struct Fetched<K, V> {
    pub(super) decoded: Decoded<K, V>,
    /// `None` for an at-most-once spout, which has committed the record already.
    pub(super) receipt: Option<Receipt>,
}

/// The queue from the reader to the task.
pub(super) fn channel() -> (mpsc::Sender<Chunk>, mpsc::Receiver<Chunk>) {
    mpsc::channel(8)
}

/// The spout's stream.
pub(super) struct RecordStream<K, V> {
    chunks: mpsc::Receiver<Chunk>,
    reader: Thread,
    flags: Arc<ReaderFlags>,
    decoders: Decoders<K, V>,
    send_check: SendCheck,
    needs_check: bool,
    tracks: bool,
    buffer: Vec<u8>,
    reservation: Option<Reservation>,
    runs: vec::IntoIter<PartitionRecords>,
    run: Option<(Arc<OwnedPartition>, vec::IntoIter<RawRecord>)>,
}

impl<K, V> RecordStream<K, V>
where
    Record<K, V>: Tuple,
{
    pub(super) fn new(
        chunks: mpsc::Receiver<Chunk>,
        reader: &super::reader::ReaderHandle,
        decoders: Decoders<K, V>,
        send_check: SendCheck,
        tracks: bool,
    ) -> Self {
        Self {
            chunks,
            reader: reader.thread.clone(),
            flags: reader.flags.clone(),
            decoders,
            send_check,
            needs_check: false,
            tracks,
            buffer: Vec::new(),
            reservation: None,
            runs: vec::IntoIter::default(),
            run: None,
        }
    }

    /// `None` at the end of the run, or if its partition has gone to another task.
    #[inline]
    fn next_of_run(&mut self) -> Option<Fetched<K, V>> {
        let (owned, records) = self.run.as_mut()?;
        let raw = records.next()?;
        let offset = raw.offset;
        if self.tracks && !owned.tracker.lock().begin(offset) {
            return None;
        }
        // The check encodes the record, so only chunks that could hold a large one pay for it. Any
        // other record that cannot be sent ends in a final failure, which is reported too.
        let mut decoded =
            (self.decoders).decode((&owned.topic, owned.partition), raw, &self.buffer);
        if self.needs_check {
            decoded = self.send_check.apply(decoded);
        }
        Some(Fetched {
            decoded,
            receipt: self.tracks.then(|| Receipt {
                owned: owned.clone(),
                offset,
            }),
        })
    }
}

impl<K, V> Stream for RecordStream<K, V>
where
    Record<K, V>: Tuple,
{
    type Item = Fetched<K, V>;

    #[inline]
    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        loop {
            if let Some(fetched) = self.next_of_run() {
                return Poll::Ready(Some(fetched));
            }
            self.run = (self.runs.next()).map(|run| (run.owned, run.records.into_iter()));
            if self.run.is_some() {
                continue;
            }
            // The reader may need this room for the next chunk.
            (self.buffer, self.reservation) = (Vec::new(), None);
            let polled = self.chunks.poll_recv(cx);
            self.flags
                .wants_more
                .store(polled.is_pending(), Ordering::Relaxed);
            self.reader.unpark();
            // The reader ends only after the spout, unless it has a bug. Then the task restarts.
            let chunk = ready!(polled).expect("the thread that reads from Kafka has died");
            self.needs_check = self.send_check.is_near_limit(chunk.bytes());
            (self.runs, self.buffer) = (chunk.runs.into_iter(), chunk.buffer);
            self.reservation = chunk.reservation;
        }
    }
}
