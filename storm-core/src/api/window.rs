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
/// A length of time covers `[start, end)`. Windows that declare their own
/// [`event_time`](crate::BoltDeclarer::event_time) cover `(start, end]` unless they
/// [`include_start`](crate::BoltDeclarer::include_start).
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
    /// Counts the arrivals at the task.
    pub(crate) serial: u64,
    /// The key of the input in the task's `PendingInputs`, until it is released.
    pub(crate) pending_key: Option<u32>,
    /// Whether its tree has failed, so that a replay should take its place.
    pub(crate) has_failed: bool,
    /// Whether it has taken another's place.
    pub(crate) is_replacement: bool,
}

impl<T> WindowItem<T> {
    #[inline]
    pub(crate) fn held(&self) -> Option<usize> {
        self.pending_key.map(|key| key as usize)
    }

    #[inline]
    pub(crate) fn release(&mut self) -> Option<usize> {
        self.pending_key.take().map(|key| key as usize)
    }
}

/// Which of a key's entries a window has.
#[derive(Clone, Debug)]
pub(crate) struct WindowRange {
    pub(crate) bounds: Bounds,
    pub(crate) inside: Range<usize>,
    /// The entries that made up the previous window.
    pub(crate) previous: Range<usize>,
    /// For an update, the serial of the first arrival since the window last fired.
    pub(crate) updated_since: Option<u64>,
}

impl WindowRange {
    pub(crate) fn added(&self) -> Range<usize> {
        self.inside.start.max(self.previous.end)..self.inside.end
    }

    fn expired(&self) -> Range<usize> {
        self.previous.start..self.inside.start.min(self.previous.end)
    }
}

/// The entries that a window adds and lacks, where late tuples have made those no ranges.
#[derive(Debug)]
pub(crate) struct Changes {
    pub(crate) added: Vec<usize>,
    pub(crate) expired: Vec<usize>,
}

/// The tuples of one window of one key, in order of time and then of arrival.
#[doc(alias = "TupleWindow")]
pub struct Window<'a, T, K = ()> {
    pub(crate) key: &'a K,
    pub(crate) entries: &'a VecDeque<WindowItem<T>>,
    pub(crate) range: WindowRange,
    pub(crate) changes: Option<&'a Changes>,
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

    /// Whether it fires for a late record or a replay, and so replaces any earlier result with the same
    /// key and bounds.
    pub fn is_update(&self) -> bool {
        self.range.updated_since.is_some()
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
        self.entries
            .range(self.range.inside.clone())
            .map(|entry| &entry.tuple)
    }

    /// The tuples that were not in the window of the key's previous call. A replay that takes the place
    /// of a failed tuple is among these, and that tuple among the [`expired`](Self::expired).
    #[doc(alias = "getNew", alias = "new")]
    pub fn added(
        &self,
    ) -> impl DoubleEndedIterator<Item = &'a T> + ExactSizeIterator + use<'a, T, K> {
        self.tuples(self.range.added(), self.changes.map(|it| &*it.added))
    }

    /// The tuples of the key's previous window that are not in this one. A session has none.
    #[doc(alias = "getExpired")]
    pub fn expired(
        &self,
    ) -> impl DoubleEndedIterator<Item = &'a T> + ExactSizeIterator + use<'a, T, K> {
        self.tuples(self.range.expired(), self.changes.map(|it| &*it.expired))
    }

    fn tuples(
        &self,
        range: Range<usize>,
        list: Option<&'a [usize]>,
    ) -> impl DoubleEndedIterator<Item = &'a T> + ExactSizeIterator + use<'a, T, K> {
        let (entries, steps) = (self.entries, list.map_or(range, |list| 0..list.len()));
        steps.map(move |step| &entries[list.map_or(step, |list| list[step])].tuple)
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
