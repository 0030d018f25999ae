//! The tuples of one key, and where its windows fall among them.

use std::collections::VecDeque;
use std::ops::Range;

use super::revision::Revision;
use super::rules::Extent::{Count, Millis};
use super::rules::{ResolvedShape, WindowRules};
use crate::api::{Bounds, WindowItem, WindowRange};
use crate::channel::NEVER;

/// What a handler keeps from one window of a key to the next. It names the key's tuples by their
/// positions, which count from the first that the buffer ever had.
pub(super) trait KeyIndex: Default + Send {
    /// Hears that the tuples before `position` are let go, and releases what kept them open.
    fn release_before(&mut self, _position: u64, _release: impl FnMut(usize)) {}
}

/// A key's index, as a handler gets it with a window.
pub(super) struct Indexed<'a, I> {
    pub(super) index: &'a mut I,
    /// The position of the first entry.
    pub(super) offset: u64,
    /// How many entries no window after the previous one needs.
    pub(super) released: usize,
    /// Above the serial of every entry.
    pub(super) arrivals: u64,
}

/// The entries are in order of time. Those that are [pushed](Self::push) come only after every earlier
/// window has fired, so such a window always reaches to the last entry.
pub(super) struct Buffer<T, I> {
    pub(super) entries: VecDeque<WindowItem<T>>,
    /// The entries of the previous window. Those before it are retained for updates.
    pub(super) previous: Range<usize>,
    pub(super) previous_end: i64,
    /// How many entries no later window needs. Only one that owes an update may still be pending.
    pub(super) released: usize,
    /// No entry from this serial on has been in a window.
    pub(super) unseen_serial: u64,
    pub(super) offset: u64,
    pub(super) index: I,
    /// There while tuples that have come for fired windows make a difference.
    pub(super) revision: Option<Box<Revision>>,
}

impl<T, I: Default> Default for Buffer<T, I> {
    fn default() -> Self {
        Self {
            entries: VecDeque::new(),
            previous: 0..0,
            previous_end: NEVER,
            released: 0,
            unseen_serial: 0,
            offset: 0,
            index: I::default(),
            revision: None,
        }
    }
}

impl<T, I: KeyIndex> Buffer<T, I> {
    pub(super) fn parts(&mut self, arrivals: u64) -> (&VecDeque<WindowItem<T>>, Indexed<'_, I>) {
        let indexed = Indexed {
            index: &mut self.index,
            offset: self.offset,
            released: self.released,
            arrivals,
        };
        (&self.entries, indexed)
    }

    /// Adds a tuple, and says whether it completes a slide by count.
    #[inline]
    pub(super) fn push(
        &mut self,
        entry: WindowItem<T>,
        rules: &WindowRules,
        release: impl FnMut(usize),
    ) -> bool {
        match self.entries.back() {
            // Only a tuple behind the watermark comes out of order.
            Some(last) if last.time > entry.time => {
                self.entries.insert(self.count_up_to(entry.time), entry)
            }
            _ => self.entries.push_back(entry),
        }
        match rules.form {
            ResolvedShape::Sliding {
                slide: Count(slide),
                ..
            } => self.unseen() == slide,
            ResolvedShape::Sliding {
                length: Count(length),
                ..
            } => {
                self.release_to(self.entries.len().saturating_sub(length), release);
                false
            }
            _ => false,
        }
    }

    /// How many tuples have come since the previous window.
    pub(super) fn unseen(&self) -> usize {
        self.entries.len() - self.previous.end
    }

    /// The next time that matters. A push never brings it forward. `repeats` lets a length by count
    /// fire again without new tuples.
    pub(super) fn due(&self, rules: &WindowRules, repeats: bool) -> Option<i64> {
        match rules.form {
            ResolvedShape::Session { reach } => {
                (self.entries.back().filter(|_| self.unseen() > 0)).map(|last| last.time + reach)
            }
            ResolvedShape::Sliding {
                length,
                slide: Millis(slide),
            } => {
                if self.has_shown() && (repeats || matches!(length, Millis(_))) {
                    return Some(rules.end_at(self.previous_end + 1, slide));
                }
                let first_unseen = self.entries.get(self.previous.end)?;
                Some(rules.end_at(first_unseen.time, slide))
            }
            ResolvedShape::Sliding {
                length: Millis(length),
                ..
            } => Some(self.entries.get(self.released)?.time + length - 1),
            ResolvedShape::Sliding { .. } => None,
        }
    }

    /// Whether the key's previous call had tuples, or its previous window has them now.
    pub(super) fn has_shown(&self) -> bool {
        !self.previous.is_empty() || self.revision.as_ref().is_some_and(|it| it.has_shown())
    }

    /// Reaches the time of [`due`](Self::due), and gives the window that ends there, if one does.
    pub(super) fn advance_to(
        &mut self,
        due: i64,
        rules: &WindowRules,
        release: impl FnMut(usize),
    ) -> Option<WindowRange> {
        if let ResolvedShape::Sliding {
            length: Millis(length),
            slide: Count(_),
        } = rules.form
        {
            self.release_to(self.count_up_to(due + 1 - length), release);
            return None;
        }
        Some(self.range(due, rules))
    }

    /// The window of a slide by count, which the end of input may have cut short.
    pub(super) fn range_at_last(&self, rules: &WindowRules) -> Option<WindowRange> {
        Some(self.range(self.entries.back()?.time, rules))
    }

    fn range(&self, end: i64, rules: &WindowRules) -> WindowRange {
        let all = self.entries.len();
        let from_tuple = |first: usize| {
            let start = self.entries.get(first).map_or(end, |entry| entry.time);
            (first, start - rules.shift)
        };
        let (first, start) = match rules.form {
            ResolvedShape::Session { .. } => from_tuple(self.previous.end),
            ResolvedShape::Sliding {
                length: Millis(length),
                ..
            } => {
                let start = rules.start_of(end, length);
                (self.count_up_to(start), start)
            }
            ResolvedShape::Sliding {
                length: Count(length),
                slide: Millis(_),
            } => from_tuple(all.saturating_sub(length)),
            ResolvedShape::Sliding {
                length: Count(length),
                slide: Count(slide),
            } => from_tuple((self.previous.end + slide).saturating_sub(length).min(all)),
        };
        WindowRange {
            bounds: Bounds { start, end },
            inside: first..all,
            previous: self.previous.clone(),
            updated_since: self
                .revision
                .as_ref()
                .is_some_and(|it| it.is_reopened)
                .then_some(0),
        }
    }

    /// Follows a window's firing, and releases the tuples that no later one needs.
    pub(super) fn slide_on(
        &mut self,
        range: &WindowRange,
        rules: &WindowRules,
        release: impl FnMut(usize),
    ) {
        let all = self.entries.len();
        let (needless, gone) = match rules.form {
            ResolvedShape::Session { .. } => (all, all),
            ResolvedShape::Sliding {
                length: Millis(length),
                slide: Millis(slide),
            } => (
                self.count_up_to(range.bounds.end + slide - length),
                range.inside.start,
            ),
            ResolvedShape::Sliding {
                length: Count(length),
                slide: Count(slide),
            } => (
                (all + slide).saturating_sub(length).min(all),
                range.inside.start,
            ),
            ResolvedShape::Sliding { .. } => (range.inside.start, range.inside.start),
        };
        self.release_to(needless, release);
        self.previous = gone..all;
        self.previous_end = range.bounds.end;
        self.end_revision();
    }

    /// Drops the first `count` entries, which lie before the previous window.
    pub(super) fn drop_front(&mut self, count: usize) {
        self.entries.drain(..count);
        self.previous = self.previous.start - count..self.previous.end - count;
        self.released -= count;
        self.offset += count as u64;
    }

    pub(super) fn release_all(&mut self, release: impl FnMut(usize)) {
        self.release_to(self.entries.len(), release);
    }

    #[inline]
    fn release_to(&mut self, count: usize, mut release: impl FnMut(usize)) {
        if count > self.released {
            self.index
                .release_before(self.offset + count as u64, &mut release);
            let is_owed =
                |entry: &WindowItem<T>| self.revision.as_ref().is_some_and(|it| it.awaits(entry));
            let entries = self
                .entries
                .range_mut(self.released..count)
                .filter(|entry| !is_owed(entry));
            entries.filter_map(WindowItem::release).for_each(release);
            self.released = count;
        }
    }

    pub(super) fn count_up_to(&self, time: i64) -> usize {
        self.entries.partition_point(|entry| entry.time <= time)
    }
}
