//! What a bolt sees of a window.

use std::collections::VecDeque;
use std::fmt;
use std::ops::Range;

/// Where a window lies in time, in milliseconds since the Unix epoch.
///
/// | Window | `start` | `end` |
/// |---|---|---|
/// | length of time | `end` less the length | the end of its slide; with a slide by count, its last tuple |
/// | length by count | its first tuple | the same |
/// | session | its first tuple | its last tuple plus the gap |
///
/// In event time a length of time covers `(start, end]`, or `[start, end)` with
/// [`include_start`](crate::BoltDeclarer::include_start). In processing time it is `[start, end)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Bounds {
    pub(crate) start: i64,
    pub(crate) end: i64,
}

impl Bounds {
    /// Where the window starts.
    #[doc(alias = "getStartTimestamp")]
    pub fn start(self) -> i64 {
        self.start
    }

    /// Where the window ends.
    #[doc(alias = "getEndTimestamp")]
    pub fn end(self) -> i64 {
        self.end
    }
}

/// A tuple that a window keeps.
pub(crate) struct WindowItem<T> {
    pub(crate) tuple: T,
    pub(crate) time: i64,
    /// The key of the input in the task's `PendingInputs`, which keeps its trees open.
    pub(crate) pending_key: usize,
}

/// Which of a key's entries a window has.
#[derive(Clone, Debug)]
pub(crate) struct WindowRange {
    pub(crate) bounds: Bounds,
    pub(crate) inside: Range<usize>,
    /// The entries before this index made up the previous window.
    pub(crate) previous: usize,
}

impl WindowRange {
    pub(crate) fn added(&self) -> Range<usize> {
        self.inside.start.max(self.previous)..self.inside.end
    }

    fn expired(&self) -> Range<usize> {
        0..self.inside.start.min(self.previous)
    }
}

/// The tuples of one window of one key, in order of time and then of arrival.
#[doc(alias = "TupleWindow")]
pub struct Window<'a, T, K = ()> {
    pub(crate) key: &'a K,
    pub(crate) entries: &'a VecDeque<WindowItem<T>>,
    pub(crate) range: WindowRange,
}

impl<'a, T, K> Window<'a, T, K> {
    /// The key that all of these tuples have.
    pub fn key(&self) -> &'a K {
        self.key
    }

    /// Where the window lies in time.
    pub fn bounds(&self) -> Bounds {
        self.range.bounds
    }

    /// How many tuples the window has.
    pub fn len(&self) -> usize {
        self.range.inside.len()
    }

    /// Whether it has none, which happens only in [`emptied`](super::WindowedBolt::emptied).
    pub fn is_empty(&self) -> bool {
        self.range.inside.is_empty()
    }

    /// All of its tuples.
    #[doc(alias = "get")]
    pub fn iter(
        &self,
    ) -> impl DoubleEndedIterator<Item = &'a T> + ExactSizeIterator + use<'a, T, K> {
        self.tuples(self.range.inside.clone())
    }

    /// The tuples that were not in the key's previous window.
    #[doc(alias = "getNew", alias = "new")]
    pub fn added(
        &self,
    ) -> impl DoubleEndedIterator<Item = &'a T> + ExactSizeIterator + use<'a, T, K> {
        self.tuples(self.range.added())
    }

    /// The tuples of the key's previous window that are not in this one. A session has none.
    #[doc(alias = "getExpired")]
    pub fn expired(
        &self,
    ) -> impl DoubleEndedIterator<Item = &'a T> + ExactSizeIterator + use<'a, T, K> {
        self.tuples(self.range.expired())
    }

    fn tuples(
        &self,
        range: Range<usize>,
    ) -> impl DoubleEndedIterator<Item = &'a T> + ExactSizeIterator + use<'a, T, K> {
        self.entries.range(range).map(|entry| &entry.tuple)
    }
}

impl<T: fmt::Debug, K: fmt::Debug> fmt::Debug for Window<'_, T, K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Window")
            .field("key", self.key)
            .field("bounds", &self.range.bounds)
            .field("tuples", &Vec::from_iter(self.iter()))
            .finish()
    }
}
