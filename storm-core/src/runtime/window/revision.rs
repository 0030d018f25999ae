//! What a key's buffer does about tuples that come after their windows have fired.

use std::ops::{Range, RangeInclusive};

use super::buffer::{Buffer, KeyIndex};
use super::journal::Place;
use super::rules::{ResolvedShape, WindowRules};
use super::updates::Ends;
use crate::api::{Bounds, Changes, WindowItem, WindowRange};

#[derive(Default)]
pub(super) struct Revision {
    /// The times that the key's previous call covered, if that is not its previous window as it is
    /// now. It is empty after a call without tuples.
    shown: Option<Range<i64>>,
    /// In the order of their ends.
    owed: Vec<Owed>,
    /// Whether the open session has taken in one that had fired.
    pub(super) is_reopened: bool,
}

/// An update that has yet to fire.
struct Owed {
    /// The times of its tuples.
    times: RangeInclusive<i64>,
    end: i64,
    /// The serial of the first arrival since the window last fired.
    since: u64,
}

impl Revision {
    pub(super) fn has_shown(&self) -> bool {
        self.shown.as_ref().is_some_and(|shown| !shown.is_empty())
    }

    /// Whether `entry` must stay pending for an update.
    pub(super) fn awaits<T>(&self, entry: &WindowItem<T>) -> bool {
        (self.owed.iter())
            .any(|owed| entry.serial >= owed.since && owed.times.contains(&entry.time))
    }
}

impl<T, I: KeyIndex> Buffer<T, I> {
    /// Whether a tuple at `time` is in a window that has fired, or that would have by `now`.
    pub(super) fn has_fired_for(&self, time: i64, now: i64, rules: &WindowRules) -> bool {
        match rules.spans() {
            Some((_, slide)) => time <= self.previous_end || rules.end_at(time, slide) < now,
            None => time <= self.previous_end || time < now,
        }
    }

    /// Adds such a tuple, in the place of a failed one that it `may_replace`, if there is any.
    pub(super) fn revise(
        &mut self,
        entry: WindowItem<T>,
        may_replace: impl Fn(&T, &T) -> bool,
        (rules, now): (&WindowRules, i64),
        ends: &mut Ends,
        mut release: impl FnMut(usize),
    ) {
        let (time, since) = (entry.time, entry.serial);
        self.begin_revision(rules);
        // The positions of the later entries change.
        std::mem::take(&mut self.index).release_before(u64::MAX, &mut release);
        let same_time = self.count_up_to(time - 1)..self.count_up_to(time);
        let is_awaited = |own| self.revision.as_ref().is_some_and(|it| it.awaits(own));
        let failed = same_time.clone().find(|&index| {
            let own = &self.entries[index];
            own.has_failed && !is_awaited(own) && may_replace(&entry.tuple, &own.tuple)
        });
        match failed {
            Some(index) => {
                self.entries[index].release().into_iter().for_each(release);
                self.entries[index] = WindowItem {
                    is_replacement: true,
                    ..entry
                };
            }
            None => self.entries.insert(same_time.end, entry),
        }
        let owed = match (rules.spans(), rules.form) {
            (Some(spans @ (length, _)), _) => {
                self.align(now, rules);
                let fired = rules.ends_with(time, self.previous_end, spans);
                Vec::from_iter(fired.map(|end| Owed {
                    times: rules.start_of(end, length) + 1..=end,
                    end,
                    since,
                }))
            }
            (_, ResolvedShape::Session { reach }) => {
                let index = failed.unwrap_or(same_time.end);
                Vec::from_iter(self.revise_session((index, failed.is_none()), reach, now, ends))
            }
            _ => Vec::new(),
        };
        let all = &mut self.revision.get_or_insert_default().owed;
        for owed in owed {
            if let Err(index) = all.binary_search_by_key(&owed.end, |it| it.end) {
                ends.add(owed.end);
                all.insert(index, owed);
            }
        }
    }

    fn begin_revision(&mut self, rules: &WindowRules) {
        let revision = self.revision.get_or_insert_default();
        if let (Some((length, _)), None) = (rules.spans(), &revision.shown) {
            revision.shown = Some(match self.previous.is_empty() {
                true => 0..0,
                false => rules.start_of(self.previous_end, length) + 1..self.previous_end + 1,
            });
        }
    }

    /// Follows a window that has fired in its turn.
    pub(super) fn end_revision(&mut self) {
        if let Some(revision) = &mut self.revision {
            (revision.shown, revision.is_reopened) = (None, false);
        }
        self.revision.take_if(|revision| revision.owed.is_empty());
    }

    /// Makes the last window before `now` the previous one, although it may have had no tuples.
    fn align(&mut self, now: i64, rules: &WindowRules) {
        if let Some((length, slide)) = rules.spans() {
            let end = self.previous_end.max(rules.end_before(now, slide));
            self.previous = self.count_up_to(rules.start_of(end, length))..self.count_up_to(end);
            self.released = self.count_up_to(end.min(end + slide - length));
            self.previous_end = end;
        }
    }

    /// The entries of the session that has the one at `index`.
    fn session_at(&self, index: usize, reach: i64) -> Range<usize> {
        let starts_session =
            |&at: &usize| at == 0 || self.entries[at].time - self.entries[at - 1].time > reach;
        let start = (0..=index).rev().find(starts_session).unwrap_or(0);
        start
            ..(index + 1..self.entries.len())
                .find(starts_session)
                .unwrap_or(self.entries.len())
    }

    /// Follows an entry that has been put at `index`, and gives the update of its session unless that is open.
    fn revise_session(
        &mut self,
        (index, is_new): (usize, bool),
        reach: i64,
        now: i64,
        ends: &mut Ends,
    ) -> Option<Owed> {
        let open = self.previous.end + usize::from(is_new && index <= self.previous.end);
        let session = self.session_at(index, reach);
        let times = self.entries[session.start].time..=self.entries[session.end - 1].time;
        let (end, mut since) = (times.end() + reach, self.entries[index].serial);
        let revision = self.revision.get_or_insert_default();
        for replaced in revision
            .owed
            .extract_if(.., |owed| times.contains(owed.times.start()))
        {
            ends.remove(replaced.end);
            since = since.min(replaced.since);
        }
        // Only the last session can be open.
        let is_open = session.end == self.entries.len() && end >= now;
        revision.is_reopened |= is_open && session.start < self.previous.end;
        let fired = if is_open { session.start } else { open };
        (self.previous, self.released) = (fired..fired, fired);
        if !is_open {
            self.previous_end = self.previous_end.max(end);
        }
        (!is_open).then_some(Owed { times, end, since })
    }

    pub(super) fn has_session_around(&self, time: i64, reach: i64) -> bool {
        let next = self.count_up_to(time - 1);
        self.entries.get(next).is_some_and(|later| {
            later.time == time || (next > 0 && later.time - self.entries[next - 1].time <= reach)
        })
    }

    pub(super) fn owes_updates(&self) -> bool {
        self.revision.as_ref().is_some_and(|it| !it.owed.is_empty())
    }

    /// Takes the earliest update that is owed of a window whose end `is_free`.
    pub(super) fn take_update(
        &mut self,
        is_free: impl Fn(i64) -> bool,
        rules: &WindowRules,
        now: i64,
    ) -> Option<WindowRange> {
        let all = &mut self.revision.as_mut()?.owed;
        let Owed { times, end, since } = all.remove(all.iter().position(|owed| is_free(owed.end))?);
        self.begin_revision(rules);
        self.align(now, rules);
        let inside = self.count_up_to(times.start() - 1)..self.count_up_to(*times.end());
        let start = times.start() - rules.spans().map_or(rules.shift, |_| 1);
        Some(WindowRange {
            bounds: Bounds { start, end },
            previous: inside.start..inside.start,
            inside,
            updated_since: Some(since),
        })
    }

    /// Follows an update, and releases the tuples that were pending only for it.
    pub(super) fn end_update(&mut self, range: &WindowRange, release: impl FnMut(usize)) {
        let revision = self.revision.get_or_insert_default();
        if let Some(shown) = &mut revision.shown {
            *shown = range.bounds.start + 1..range.bounds.end + 1;
        }
        let spent = self
            .entries
            .range_mut(range.inside.start.min(self.released)..range.inside.end.min(self.released));
        let spent = spent.filter(|entry| entry.held().is_some() && !revision.awaits(entry));
        spent.filter_map(WindowItem::release).for_each(release);
    }

    /// How a window differs from the key's previous call, if its ranges do not say.
    pub(super) fn changes(&self, range: &WindowRange) -> Option<Changes> {
        let shown = self.revision.as_ref()?.shown.as_ref()?;
        let before = self.count_up_to(shown.start - 1)..self.count_up_to(shown.end - 1);
        let is_new = |index: usize| self.entries[index].serial >= self.unseen_serial;
        let has_expired = |&index: &usize| match is_new(index) {
            true => self.entries[index].is_replacement,
            false => !range.inside.contains(&index),
        };
        Some(Changes {
            added: (range
                .inside
                .clone()
                .filter(|index| is_new(*index) || !before.contains(index)))
            .collect(),
            expired: before.clone().filter(has_expired).collect(),
        })
    }

    /// What a checkpoint keeps beside the entries. No update may be owed.
    pub(super) fn place(&self, rules: &WindowRules) -> Place {
        Place {
            form: rules.form,
            previous: self.previous.clone(),
            previous_end: self.previous_end,
            released: self.released.min(self.previous.end),
            unseen_serial: self.unseen_serial,
            shown: self.revision.as_ref().and_then(|it| it.shown.clone()),
            is_reopened: self.revision.as_ref().is_some_and(|it| it.is_reopened),
        }
    }

    /// Goes on from a checkpoint, with the entries up to the end of the previous window.
    pub(super) fn go_to(&mut self, place: Place) {
        let Place {
            shown, is_reopened, ..
        } = place;
        (self.previous, self.previous_end) = (place.previous, place.previous_end);
        (self.released, self.unseen_serial) = (place.released, place.unseen_serial);
        self.revision = (shown.is_some() || is_reopened).then(|| {
            Box::new(Revision {
                shown,
                owed: Vec::new(),
                is_reopened,
            })
        });
    }

    /// How many entries are only in windows which end before `closed`.
    pub(super) fn count_closed(&self, closed: i64, rules: &WindowRules) -> usize {
        let mut count = match (rules.spans(), rules.form) {
            (Some((length, slide)), _) => {
                self.count_up_to(rules.start_of(rules.end_at(closed, slide), length))
            }
            (_, ResolvedShape::Session { reach }) => match self.count_up_to(closed - reach - 1) {
                all if all == self.entries.len() || all == 0 => all,
                first_kept => self.session_at(first_kept, reach).start,
            },
            _ => self.previous.start,
        };
        if let Some(shown) = self
            .revision
            .as_ref()
            .and_then(|it| it.shown.as_ref().filter(|it| !it.is_empty()))
        {
            count = count.min(self.count_up_to(shown.start - 1));
        }
        count.min(self.previous.start)
    }

    /// Follows a panic, which fails what is pending. A tuple that no window has had may be its cause,
    /// so it goes. The others stay until their replays come, so that every update is whole.
    pub(super) fn fail_pending(&mut self, now: i64, rules: &WindowRules) {
        let (unseen, fired) = (self.unseen_serial, self.previous_end);
        self.entries
            .retain(|entry| entry.time <= fired && (entry.serial < unseen || entry.is_replacement));
        for entry in &mut self.entries {
            entry.has_failed |= entry.release().is_some();
        }
        (self.index, self.released) = (I::default(), self.entries.len());
        self.previous = self.released..self.released;
        self.revision = None;
        self.begin_revision(rules);
        // The windows that were due lack tuples now, and fire as updates when those come again.
        self.align(now, rules);
    }
}
