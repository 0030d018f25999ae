//! Hands records from the reader's thread to the spout's task.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, ready};
use std::thread::Thread;
use std::vec;

use parking_lot::Mutex;
use storm_core::{Stream, Tuple};
use tokio::sync::mpsc;

use super::chunk::{Chunk, Part, PartitionChange};
use super::interleave::{Interleaver, Next};
use super::partition::{OwnedPartition, RecordReceipt};
use crate::budget::Reservation;
use crate::raw::{Decoders, RawRecord};
use crate::record::Record;
use crate::send_check::{Decoded, SendCheck};

/// What the task tells the reader.
#[derive(Debug, Default)]
pub(super) struct ReaderFlags {
    pub(super) stop: AtomicBool,
    /// The task has emitted all that it was sent, and is waiting for more.
    pub(super) wants_more: AtomicBool,
    /// The partitions that are too far ahead in event time to fetch more of, if those have changed.
    pub(super) ahead: Mutex<Option<Vec<u64>>>,
}

/// One item of the spout's stream.
#[derive(Debug)]
pub struct Fetched<K, V>(pub(super) Item<K, V>);

#[derive(Debug)]
pub(super) enum Item<K, V> {
    Record {
        decoded: Decoded<K, V>,
        partition: u64,
        /// `None` for an at-most-once spout, which has committed the record already.
        receipt: Option<RecordReceipt>,
    },
    Change(PartitionChange),
    /// Asks for the partitions' event times.
    Measure,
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
    buffer: Arc<Vec<u8>>,
    reservation: Option<Reservation>,
    parts: vec::IntoIter<Part>,
    /// There if the records have event time.
    interleaver: Option<Interleaver>,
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
        interleaver: Option<Interleaver>,
    ) -> Self {
        Self {
            chunks,
            reader: reader.thread.clone(),
            flags: reader.flags.clone(),
            decoders,
            send_check,
            needs_check: false,
            tracks,
            buffer: Arc::default(),
            reservation: None,
            parts: vec::IntoIter::default(),
            interleaver,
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
        Some(Fetched(Item::Record {
            decoded,
            partition: owned.id,
            receipt: self.tracks.then(|| RecordReceipt {
                owned: owned.clone(),
                offset,
            }),
        }))
    }

    fn poll_chunk(&mut self, cx: &mut Context<'_>) -> Poll<Chunk> {
        // The reader may need this room for the next chunk.
        (self.buffer, self.reservation) = (Arc::default(), None);
        let polled = self.chunks.poll_recv(cx);
        self.flags
            .wants_more
            .store(polled.is_pending(), Ordering::Relaxed);
        self.reader.unpark();
        // The reader ends only after the spout, unless it has a bug. Then the task restarts.
        polled.map(|chunk| chunk.expect("the thread that reads from Kafka has died"))
    }

    /// Starts the next run of records, unless something else comes first.
    fn poll_run(&mut self, cx: &mut Context<'_>) -> Poll<Option<Item<K, V>>> {
        if self.run.take().is_some() && self.interleaver.is_some() {
            return Poll::Ready(Some(Item::Measure));
        }
        let (owned, records) = loop {
            match self.interleaver.as_mut().map(|it| it.next(cx)) {
                None => match self.parts.next() {
                    Some(Part::Records(owned, records)) => break (owned, records),
                    Some(Part::Change(change)) => return Poll::Ready(Some(Item::Change(change))),
                    None => {}
                },
                Some(Next::Change(change)) => return Poll::Ready(Some(Item::Change(change))),
                Some(Next::Records(owned, records, buffer)) => {
                    self.buffer = buffer;
                    break (owned, records);
                }
                Some(Next::NeedsChunk) => {}
                Some(Next::Wait) => return Poll::Pending,
            }
            let chunk = ready!(self.poll_chunk(cx));
            self.needs_check = self.send_check.is_near_limit(chunk.bytes())
                || (self.needs_check && self.interleaver.is_some());
            match &mut self.interleaver {
                Some(interleaver) => interleaver.add(chunk),
                None => {
                    (self.parts, self.buffer, self.reservation) = (
                        chunk.parts.into_iter(),
                        Arc::new(chunk.buffer),
                        chunk.reservation,
                    )
                }
            }
        };
        self.run = Some((owned, records.into_iter()));
        Poll::Ready(None)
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
            if let Some(item) = ready!(self.poll_run(cx)) {
                return Poll::Ready(Some(Fetched(item)));
            }
        }
    }
}
