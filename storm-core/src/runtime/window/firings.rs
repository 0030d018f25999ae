//! The firings of retained windows of tuples whose results are under way, and which inputs each
//! would fail.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;
use std::ops::{Range, RangeInclusive};

use foldhash::HashMap;

use crate::ack::Root;
use crate::api::WindowItem;

/// Some of a key's entries, named in a way that insertions do not change.
pub(super) enum EntrySet {
    /// Those in a range of times, up to a serial.
    Run(RangeInclusive<i64>, u64),
    /// Each by its time and serial.
    Each(Vec<(i64, u64)>),
}

#[derive(Default)]
pub(super) struct Firings {
    /// The slot and end of the window that the handler has, if it is retained.
    current: Option<(usize, i64)>,
    under_way: HashMap<Root, ((usize, i64), EntrySet)>,
    /// How many of those each window has.
    counts: HashMap<(usize, i64), usize>,
    /// The inputs that the handler's own errors have failed.
    pub(super) failed: Vec<EntrySet>,
    /// Whether results are retried, in which case their inputs are not.
    pub(super) are_retried: bool,
}

impl EntrySet {
    /// All of `range`, of which none came from the serial `unseen` on.
    pub(super) fn run<T>(
        entries: &VecDeque<WindowItem<T>>,
        range: Range<usize>,
        unseen: u64,
    ) -> Self {
        match range.is_empty() {
            true => Self::Each(Vec::new()),
            false => Self::Run(
                entries[range.start].time..=entries[range.end - 1].time,
                unseen,
            ),
        }
    }

    /// Those of `entries` that are pending.
    pub(super) fn each<'a, T: 'a>(entries: impl Iterator<Item = &'a WindowItem<T>>) -> Self {
        Self::Each(
            entries
                .filter(|it| it.held().is_some())
                .map(|it| (it.time, it.serial))
                .collect(),
        )
    }

    pub(super) fn mark_failed<T>(&self, entries: &mut VecDeque<WindowItem<T>>) {
        let mut mark = |times: &RangeInclusive<i64>, serials: Range<u64>| {
            let first = entries.partition_point(|entry| entry.time < *times.start());
            let in_time = entries
                .range_mut(first..)
                .take_while(|entry| times.contains(&entry.time));
            in_time.for_each(|entry| entry.has_failed |= serials.contains(&entry.serial));
        };
        match self {
            Self::Run(times, unseen) => mark(times, 0..*unseen),
            Self::Each(all) => all
                .iter()
                .for_each(|&(time, serial)| mark(&(time..=time), serial..serial + 1)),
        }
    }
}

impl Firings {
    pub(super) fn begin(&mut self, window: Option<(usize, i64)>) {
        self.current = window;
    }

    /// Follows a call that has succeeded. `firing` is there if its results are tracked.
    pub(super) fn note_sent(&mut self, firing: Option<Root>, inputs: impl FnOnce() -> EntrySet) {
        if let Some((firing, window)) = firing.zip(self.current) {
            self.under_way.insert(firing, (window, inputs()));
            *self.counts.entry(window).or_default() += 1;
        }
    }

    pub(super) fn note_failed(&mut self, inputs: impl FnOnce() -> EntrySet) {
        self.failed.extend(self.current.map(|_| inputs()));
    }

    pub(super) fn is_under_way(&self, slot: usize, end: i64) -> bool {
        self.counts.contains_key(&(slot, end))
    }

    /// Gives the firing's slot and inputs.
    pub(super) fn end(&mut self, firing: Root) -> Option<(usize, EntrySet)> {
        let (window, inputs) = self.under_way.remove(&firing)?;
        if let Entry::Occupied(mut count) = self.counts.entry(window) {
            *count.get_mut() -= 1;
            if *count.get() == 0 {
                count.remove();
            }
        }
        Some((window.0, inputs))
    }
}
