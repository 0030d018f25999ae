//! Tuples in transit, with their type erased once for all of them.

use std::any::Any;
use std::fmt;
use std::ops::Range;

use super::Stamp;
use crate::ack::{AckDeltas, Anchor, Record, Root};

/// Typed tuples of one stream, each with its root. The stream's [`Codec`](super::Codec) reads
/// and makes them.
pub struct Batch {
    records: Box<dyn Records>,
    /// One for each tuple, or none on a stream without event time.
    stamps: Vec<Stamp>,
    bytes: usize,
    has_replays: bool,
}

/// The loops over a batch's tuples. They are all that is compiled for each type of tuple.
trait Records: Any + Send {
    fn count(&self) -> usize;
    fn anchor(&self, index: usize) -> &Anchor;
    /// The anchor at `start`, and how many tuples from there on have it.
    fn run(&self, start: usize) -> Option<(&Anchor, usize)>;
    fn add_to_counts(&self, delta: i64, deltas: &mut AckDeltas);
    fn tracked_indices(&self) -> Vec<usize>;
    fn number_from(&mut self, first: Root);
    fn split_off(&mut self, index: usize) -> Box<dyn Records>;
    fn append(&mut self, later: Batch);
    fn scatter(self: Box<Self>, targets: &[u64], width: usize) -> Vec<Batch>;
}

impl<T: Send + 'static> Records for Vec<Record<T>> {
    fn count(&self) -> usize {
        self.len()
    }

    fn anchor(&self, index: usize) -> &Anchor {
        &self[index].1
    }

    fn run(&self, start: usize) -> Option<(&Anchor, usize)> {
        let (_, anchor) = self.get(start)?;
        let same = self[start..].iter().take_while(|(_, own)| own == anchor);
        Some((anchor, same.count()))
    }

    fn add_to_counts(&self, delta: i64, deltas: &mut AckDeltas) {
        for (_, anchor) in self {
            deltas.add_to(*anchor, delta);
        }
    }

    fn tracked_indices(&self) -> Vec<usize> {
        let mut indices = Vec::with_capacity(self.len());
        for (index, (_, anchor)) in self.iter().enumerate() {
            if *anchor != Anchor::NONE {
                indices.push(index);
            }
        }
        indices
    }

    fn number_from(&mut self, mut next: Root) {
        for (_, anchor) in self {
            (*anchor, next) = (Anchor::one(next), next.plus(1));
        }
    }

    fn split_off(&mut self, index: usize) -> Box<dyn Records> {
        Box::new(match index {
            0 => std::mem::take(self),
            _ => self.split_off(index),
        })
    }

    fn append(&mut self, later: Batch) {
        self.append(&mut later.into_records());
    }

    fn scatter(self: Box<Self>, targets: &[u64], width: usize) -> Vec<Batch> {
        let mut shares = Vec::with_capacity(width);
        // Keys are rarely even, and growing a share costs a copy.
        let expected = self.len().min(self.len() / width * 3 / 2);
        for _ in 0..width {
            shares.push(Self::with_capacity(expected));
        }
        let mut records = self.into_iter();
        for &target in targets {
            let Some(share) = shares.get_mut(target as usize) else {
                records.next();
                continue;
            };
            // With room made first, a record goes straight to its place, and not by way of the stack.
            share.reserve(1);
            if share.len() < share.capacity()
                && let Some(record) = records.next()
            {
                share.push(record);
            }
        }
        let mut batches = Vec::with_capacity(width);
        for share in shares {
            batches.push(Batch::new(share));
        }
        batches
    }
}

impl Batch {
    pub(crate) fn new<T: Send + 'static>(records: Vec<Record<T>>) -> Self {
        Self {
            records: Box::new(records),
            stamps: Vec::new(),
            bytes: 0,
            has_replays: false,
        }
    }

    /// Tells the batch its size, which one for a bounded queue must know.
    pub(crate) fn with_bytes(mut self, bytes: usize) -> Self {
        self.bytes = bytes;
        self
    }

    /// Gives the tuples their event times, unless `stamps` is empty.
    #[must_use]
    pub fn with_stamps(mut self, stamps: Vec<Stamp>) -> Self {
        debug_assert!(stamps.is_empty() || stamps.len() == self.len());
        self.stamps = stamps;
        self
    }

    /// Says whether some of the tuples may be replays or descend from them. No combiner takes those.
    #[must_use]
    pub fn with_replays(mut self, has_replays: bool) -> Self {
        self.has_replays = has_replays;
        self
    }

    /// See [`with_replays`](Self::with_replays).
    pub fn has_replays(&self) -> bool {
        self.has_replays
    }

    /// The event time of each tuple. It is empty on a stream that has none.
    pub fn stamps(&self) -> &[Stamp] {
        &self.stamps
    }

    pub(crate) fn take_stamps(&mut self) -> Vec<Stamp> {
        std::mem::take(&mut self.stamps)
    }

    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    /// The number of tuples.
    pub fn len(&self) -> usize {
        self.records.count()
    }

    /// Whether there are no tuples.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The tree of the tuple at `index`.
    pub fn root(&self, index: usize) -> Option<Root> {
        self.records.anchor(index).root()
    }

    /// The indices of neighbouring tuples of the same tree, with that tree.
    pub fn runs(&self) -> impl Iterator<Item = (Option<Root>, Range<usize>)> {
        let mut end = 0;
        std::iter::from_fn(move || {
            let (anchor, length) = self.records.run(end)?;
            end += length;
            Some((anchor.root(), end - length..end))
        })
    }

    pub(crate) fn anchor(&self, index: usize) -> Anchor {
        *self.records.anchor(index)
    }

    pub(crate) fn has_tracked(&self) -> bool {
        self.runs().any(|(root, _)| root.is_some())
    }

    pub(crate) fn tracked_indices(&self) -> Vec<usize> {
        self.records.tracked_indices()
    }

    /// Each tuple was counted once, and is now delivered `copies` times.
    pub(crate) fn count_copies(&self, copies: usize, deltas: &mut AckDeltas) {
        if copies != 1 {
            self.records.add_to_counts(copies as i64 - 1, deltas);
        }
    }

    /// Gives the tuples consecutive roots.
    pub(crate) fn number_from(&mut self, first: Root) {
        self.records.number_from(first);
    }

    /// Takes the tuples from `index` on.
    pub(crate) fn split_off(&mut self, index: usize) -> Self {
        Self {
            records: self.records.split_off(index),
            stamps: self.stamps.split_off(index.min(self.stamps.len())),
            bytes: 0,
            has_replays: self.has_replays,
        }
    }

    pub(crate) fn append(&mut self, mut later: Self) {
        self.stamps.append(&mut later.stamps);
        self.records.append(later);
    }

    /// Makes `width` batches, and moves each tuple to the one at its index in `targets`. A tuple with
    /// any other target is dropped.
    pub(crate) fn scatter(self, targets: &[u64], width: usize) -> Vec<Self> {
        let mut shares = self.records.scatter(targets, width);
        if !self.stamps.is_empty() {
            (shares.iter_mut()).for_each(|share| share.stamps.reserve(share.len()));
            for (stamp, &target) in self.stamps.into_iter().zip(targets) {
                if let Some(share) = shares.get_mut(target as usize) {
                    share.stamps.push(stamp);
                }
            }
        }
        shares
    }

    pub(crate) fn records<T: 'static>(&self) -> &[Record<T>] {
        let records: &dyn Any = &*self.records;
        let records = records.downcast_ref::<Vec<Record<T>>>();
        records.expect("a batch has the type of its stream")
    }

    pub(crate) fn into_records<T: 'static>(self) -> Vec<Record<T>> {
        let records: Box<dyn Any> = self.records;
        *records
            .downcast()
            .expect("a batch has the type of its stream")
    }
}

impl fmt::Debug for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Batch of {}", self.len())
    }
}
