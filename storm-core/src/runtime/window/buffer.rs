//! The tuples of one key, and where its windows fall among them.

use std::collections::VecDeque;

use super::rules::Extent::{Count, Millis};
use super::rules::{ResolvedShape, WindowRules, round_up};
use crate::api::{Bounds, WindowItem, WindowRange};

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
    /// How many entries have been released.
    pub(super) released: usize,
}

/// The entries are in order of time, and each comes only after every earlier window has fired. So a
/// window always reaches to the last entry.
pub(super) struct Buffer<T, I> {
    pub(super) entries: VecDeque<WindowItem<T>>,
    /// How many entries made up the previous window.
    previous: usize,
    previous_end: i64,
    /// How many entries have been released. They stay in the buffer to be shown as expired.
    released: usize,
    offset: u64,
    index: I,
}

impl<T, I: Default> Default for Buffer<T, I> {
    fn default() -> Self {
        Self {
            entries: VecDeque::new(),
            previous: 0,
            previous_end: 0,
            released: 0,
            offset: 0,
            index: I::default(),
        }
    }
}

impl<T, I: KeyIndex> Buffer<T, I> {
    pub(super) fn parts(&mut self) -> (&VecDeque<WindowItem<T>>, Indexed<'_, I>) {
        let indexed = Indexed {
            index: &mut self.index,
            offset: self.offset,
            released: self.released,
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
            // Only a replay into an open tumbling window comes out of order.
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
        self.entries.len() - self.previous
    }

    /// The next time that matters. A push never brings it forward. `repeats` lets a length by count
    /// fire again without new tuples.
    pub(super) fn due(&self, rules: &WindowRules, repeats: bool) -> Option<i64> {
        match rules.form {
            ResolvedShape::Session { reach } => Some(self.entries.back()?.time + reach),
            ResolvedShape::Sliding {
                length,
                slide: Millis(slide),
            } => {
                if self.previous > 0 && (repeats || matches!(length, Millis(_))) {
                    return Some(self.previous_end + slide);
                }
                let first_unseen = self.entries.get(self.previous)?;
                Some(round_up(first_unseen.time, slide, rules.origin))
            }
            ResolvedShape::Sliding {
                length: Millis(length),
                ..
            } => Some(self.entries.get(self.released)?.time + length - 1),
            ResolvedShape::Sliding { .. } => None,
        }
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
            ResolvedShape::Session { .. } => from_tuple(0),
            ResolvedShape::Sliding {
                length: Millis(length),
                ..
            } => (self.count_up_to(end - length), end - length),
            ResolvedShape::Sliding {
                length: Count(length),
                slide: Millis(_),
            } => from_tuple(all.saturating_sub(length)),
            ResolvedShape::Sliding {
                length: Count(length),
                slide: Count(slide),
            } => from_tuple((self.previous + slide).saturating_sub(length).min(all)),
        };
        WindowRange {
            bounds: Bounds { start, end },
            inside: first..all,
            previous: self.previous,
        }
    }

    /// Follows a window's firing, and lets go of the tuples that no later one needs.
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
        self.entries.drain(..gone);
        self.released -= gone;
        self.offset += gone as u64;
        self.previous = self.entries.len();
        self.previous_end = range.bounds.end;
    }

    pub(super) fn release_all(&mut self, release: impl FnMut(usize)) {
        self.release_to(self.entries.len(), release);
    }

    #[inline]
    fn release_to(&mut self, count: usize, mut release: impl FnMut(usize)) {
        if count > self.released {
            self.index
                .release_before(self.offset + count as u64, &mut release);
            let entries = self.entries.range(self.released..count);
            entries.map(|entry| entry.pending_key).for_each(release);
            self.released = count;
        }
    }

    fn count_up_to(&self, time: i64) -> usize {
        self.entries.partition_point(|entry| entry.time <= time)
    }
}
