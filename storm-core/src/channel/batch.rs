//! Tuples in transit, with their type erased once for all of them.

use std::any::Any;
use std::fmt;
use std::ops::Range;

use super::Stamp;
use crate::ack::{Anchor, Record, Root};
use crate::tuple::Tuple;
use crate::tuple::heap::budgeted_size;

/// Typed tuples of one stream, each with its root. The stream's [`Codec`](super::Codec) reads
/// and makes them.
pub struct Batch {
    records: Box<dyn Records>,
    /// One for each tuple, or none on a stream without event time.
    stamps: Vec<Stamp>,
    bytes: usize,
    has_replays: bool,
}

trait Records: Any + Send {
    fn count(&self) -> usize;
    fn anchor(&self, index: usize) -> &Anchor;
    /// The anchor at `start`, and how many tuples from there on have it.
    fn run(&self, start: usize) -> Option<(&Anchor, usize)>;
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

    /// A batch that knows its size, as one for a bounded queue must.
    pub(crate) fn measured<T: Tuple>(records: Vec<Record<T>>) -> Self {
        Self {
            bytes: records.iter().map(|(tuple, _)| budgeted_size(tuple)).sum(),
            records: Box::new(records),
            stamps: Vec::new(),
            has_replays: false,
        }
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
