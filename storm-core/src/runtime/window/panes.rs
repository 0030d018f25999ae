//! The accumulators of one key of a fold.
//!
//! A pane is a stretch that no window's bound cuts through. Each tuple goes into one pane, however
//! many windows it is in, and a window is the merge of its panes. A session is one pane.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::merged_panes::{MergedPanes, PARTS};
use super::retained::Retained;
use super::rules::Extent::{Count, Millis};
use super::rules::{Extent, ResolvedShape, WindowRules, round_up};
use crate::api::Bounds;
use crate::error::{Error, Result};
use crate::store::StateValue;
use crate::tuple::Value;

/// This is the stored value of a key, so its names must stay. Windows by count lie on the key's
/// count of tuples as others lie on time.
#[derive(Serialize, Deserialize)]
pub(super) struct Panes<A> {
    pub(super) form: ResolvedShape,
    pub(super) panes: VecDeque<Pane<A>>,
    /// The end of the latest window that has fired.
    pub(super) fired: Option<i64>,
    counted: i64,
    #[serde(default = "Option::default", skip_serializing_if = "Option::is_none")]
    pub(super) retained: Option<Box<Retained<A>>>,
    /// The time of the key's timer.
    #[serde(skip)]
    pub(super) scheduled: Option<i64>,
    /// The time at which the key is next looked at for closed windows.
    #[serde(skip)]
    pub(super) closing: Option<i64>,
    /// Cached merges of panes, which only a window of many panes keeps.
    #[serde(skip, default = "Option::default")]
    merged: Option<Box<MergedPanes<A>>>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Pane<A> {
    pub(super) end: i64,
    /// The times of its earliest and latest tuples.
    pub(super) first: i64,
    pub(super) last: i64,
    pub(super) value: A,
    /// Whether this session has taken in one that had fired.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) is_reopened: bool,
}

/// What a window has come to.
pub(super) struct Total<A> {
    pub(super) bounds: Bounds,
    pub(super) value: A,
    pub(super) is_update: bool,
}

/// How a fold's bolt fills and combines accumulators.
pub(super) trait Accumulate<A> {
    fn add_input(&mut self, value: &mut A) -> Result<()>;
    fn merge(&mut self, value: &mut A, later: &A);
}

fn size(extent: Extent) -> i64 {
    match extent {
        Count(tuples) => tuples as i64,
        Millis(millis) => millis,
    }
}

impl<A: StateValue + Default> Panes<A> {
    pub(super) fn new(form: ResolvedShape) -> Self {
        Self {
            form,
            // A key of a tumbling window seldom has more.
            panes: VecDeque::with_capacity(1),
            fired: None,
            counted: 0,
            retained: None,
            scheduled: None,
            closing: None,
            merged: None,
        }
    }

    /// Whether the key can be forgotten.
    pub(super) fn is_blank(&self) -> bool {
        self.panes.is_empty() && !self.has_part_of_slide() && self.retained.is_none()
    }

    /// Forgets all but the results that are under way.
    pub(super) fn clear(&mut self) {
        let retained = self.retained.take().and_then(Retained::into_unsent);
        *self = Self {
            retained,
            ..Self::new(self.form)
        };
    }

    /// Whether its panes are those that `rules` would have made.
    pub(super) fn fits(&self, rules: &WindowRules) -> bool {
        let fits = |pane: &Pane<A>, (length, slide)| {
            rules.end_of_pane(pane.first, length, slide) == pane.end
        };
        (self.panes.iter()).all(|pane| rules.spans().is_none_or(|spans| fits(pane, spans)))
    }

    /// Whether a slide by count has begun and is not complete.
    pub(super) fn has_part_of_slide(&self) -> bool {
        matches!(self.form, ResolvedShape::Sliding { slide: Count(slide), .. } if self.counted % slide as i64 != 0)
    }

    /// The fast path: gives the latest pane of a window of time, if the tuple surely belongs in it.
    #[inline]
    pub(super) fn latest_for(&mut self, time: i64) -> Option<&mut A> {
        let ResolvedShape::Sliding {
            slide: Millis(_), ..
        } = self.form
        else {
            return None;
        };
        let pane = (self.panes.back_mut()).filter(|pane| {
            (pane.first..=pane.end).contains(&time) && Some(pane.end) > self.fired
        })?;
        self.merged.take_if(|merged| merged.covers(pane.end));
        pane.last = pane.last.max(time);
        Some(&mut pane.value)
    }

    /// Adds a tuple, and says whether it completes a slide by count. An error opens no window.
    pub(super) fn add(
        &mut self,
        time: i64,
        rules: &WindowRules,
        bolt: &mut impl Accumulate<A>,
    ) -> Result<bool> {
        match self.form {
            ResolvedShape::Session { reach } => self.add_to_session(time, reach, bolt)?,
            ResolvedShape::Sliding {
                length,
                slide: Millis(slide),
            } => {
                self.add_to_pane(rules.end_of_pane(time, size(length), slide), time, bolt)?;
                // Without a stored watermark, a restart may let an old tuple in.
                let previous_end = rules.end_before(time, slide);
                self.fired = self.fired.map(|fired| fired.min(previous_end));
            }
            ResolvedShape::Sliding { length, slide } => {
                let (position, length, slide) = (self.counted + 1, size(length), size(slide));
                if round_up(position, slide, 0) - length < position {
                    let end = round_up(position, slide, 0).min(round_up(position, slide, -length));
                    self.add_to_pane(end, time, bolt)?;
                }
                self.counted = position;
                return Ok(!self.has_part_of_slide());
            }
        }
        Ok(false)
    }

    pub(super) fn add_to_pane(
        &mut self,
        end: i64,
        time: i64,
        bolt: &mut impl Accumulate<A>,
    ) -> Result<()> {
        self.merged.take_if(|merged| merged.covers(end));
        Pane::add_to(&mut self.panes, end, time, bolt)
    }

    pub(super) fn add_to_session(
        &mut self,
        time: i64,
        reach: i64,
        bolt: &mut impl Accumulate<A>,
    ) -> Result<()> {
        let (index, end) = (
            self.panes.partition_point(|pane| pane.end < time),
            time + reach,
        );
        let Some(session) = self.panes.get_mut(index).filter(|pane| pane.first <= end) else {
            self.panes.insert(index, Pane::of(end, time, bolt)?);
            return Ok(());
        };
        session.add(time, bolt)?;
        session.end = session.end.max(end);
        if self
            .panes
            .get(index + 1)
            .is_some_and(|next| next.first <= end)
            && let Some(next) = self.panes.remove(index + 1)
        {
            let session = &mut self.panes[index];
            bolt.merge(&mut session.value, &next.value);
            (session.last, session.end) = (next.last, next.end);
            session.is_reopened |= next.is_reopened;
        }
        Ok(())
    }

    /// Takes in the panes of an equal key, which have the same form.
    pub(crate) fn absorb(&mut self, mut other: Self, mut merge: impl FnMut(&mut A, &A)) {
        let is_session = matches!(self.form, ResolvedShape::Session { .. });
        if let ResolvedShape::Sliding {
            slide: Count(_), ..
        } = self.form
        {
            // The two have counted apart, so the other's tuples join the latest pane.
            if self.panes.is_empty() || (other.has_part_of_slide() && !self.has_part_of_slide()) {
                std::mem::swap(self, &mut other);
            }
            if let Some(latest) = self.panes.back() {
                other
                    .panes
                    .iter_mut()
                    .for_each(|pane| pane.end = latest.end);
            }
        } else {
            self.fired = self.fired.min(other.fired);
        }
        Pane::unite(&mut self.panes, other.panes, is_session, &mut merge);
        if let Some(retained) = other.retained {
            self.retained
                .get_or_insert_with(Retained::new)
                .absorb(*retained, is_session, merge);
        }
    }

    /// The end of the next window, if that is a time.
    pub(super) fn due(&self, rules: &WindowRules) -> Option<i64> {
        let earliest = self.panes.front()?.end;
        match self.form {
            ResolvedShape::Session { .. } => Some(earliest),
            ResolvedShape::Sliding {
                slide: Millis(slide),
                ..
            } => {
                let unfired = self.fired.map_or(earliest, |fired| earliest.max(fired + 1));
                Some(rules.end_at(unfired, slide))
            }
            ResolvedShape::Sliding { .. } => None,
        }
    }

    /// Takes the next window, and the panes that no later one has. If it `retains` them, it keeps copies.
    pub(super) fn fire(
        &mut self,
        rules: &WindowRules,
        retains: bool,
        mut merge: impl FnMut(&mut A, &A),
    ) -> Result<Option<Total<A>>> {
        let ResolvedShape::Sliding { length, slide } = self.form else {
            let Some(session) = self.panes.pop_front() else {
                return Ok(None);
            };
            if retains {
                self.retained
                    .get_or_insert_with(Retained::new)
                    .keep(session.copy()?);
            }
            let bounds = Bounds {
                start: session.first - rules.shift,
                end: session.end,
            };
            return Ok(Some(Total {
                bounds,
                value: session.value,
                is_update: session.is_reopened,
            }));
        };
        let Some((end, bounds)) = self.next_window(length, slide, rules) else {
            return Ok(None);
        };
        self.fired = Some(end);
        let (next_start, mut value) = (end.min(end + size(slide) - size(length)), None);
        while let Some(pane) = self.panes.pop_front_if(|pane| pane.end <= next_start) {
            if retains {
                self.retained
                    .get_or_insert_with(Retained::new)
                    .keep(pane.copy()?);
            }
            match &mut value {
                None => value = Some(pane.value),
                Some(value) => merge(value, &pane.value),
            }
        }
        let mut value = value.unwrap_or_default();
        let count = self.panes.partition_point(|pane| pane.end <= end);
        if count <= PARTS {
            self.merged = None;
            (self.panes.range(..count)).for_each(|pane| merge(&mut value, &pane.value));
        } else {
            let pane = |at: usize| (self.panes[at].end, &self.panes[at].value);
            (self.merged.get_or_insert_default()).merge_into(&mut value, count, pane, merge);
        }
        Ok(Some(Total {
            bounds,
            value,
            is_update: false,
        }))
    }

    /// The end of the next window on the panes' axis, and its bounds in time.
    fn next_window(
        &mut self,
        length: Extent,
        slide: Extent,
        rules: &WindowRules,
    ) -> Option<(i64, Bounds)> {
        if let Millis(length) = length {
            let end = self.due(rules)?;
            return Some((
                end,
                Bounds {
                    start: rules.start_of(end, length),
                    end,
                },
            ));
        }
        self.counted = round_up(self.counted, size(slide), 0);
        let (start, end) = (
            self.panes.front()?.first - rules.shift,
            self.panes.back()?.last,
        );
        Some((self.counted, Bounds { start, end }))
    }
}

/// An accumulator need not be `Clone`, and that of a tumbling window need not merge.
pub(super) fn copy_of<A: StateValue>(value: &A) -> Result<A> {
    let copy = Value::from_serde_unsorted(value).and_then(Value::into_serde);
    copy.map_err(|error| Error::from(error).context("encoding state").fatal())
}

impl<A: StateValue + Default> Pane<A> {
    /// Adds a tuple to the one of `panes` that ends at `end`.
    pub(super) fn add_to(
        panes: &mut VecDeque<Self>,
        end: i64,
        time: i64,
        bolt: &mut impl Accumulate<A>,
    ) -> Result<()> {
        match panes.binary_search_by_key(&end, |pane| pane.end) {
            Ok(index) => panes[index].add(time, bolt)?,
            Err(index) => panes.insert(index, Self::of(end, time, bolt)?),
        }
        Ok(())
    }

    /// Adds `others` to `panes`, and makes one pane of any that overlap.
    pub(super) fn unite(
        panes: &mut VecDeque<Self>,
        others: VecDeque<Self>,
        is_session: bool,
        mut merge: impl FnMut(&mut A, &A),
    ) {
        let mut all = Vec::from_iter(panes.drain(..).chain(others));
        all.sort_by_key(|pane| if is_session { pane.first } else { pane.end });
        all.dedup_by(|later, pane| {
            let is_one = pane.end >= if is_session { later.first } else { later.end };
            if is_one {
                merge(&mut pane.value, &later.value);
                pane.first = pane.first.min(later.first);
                (pane.last, pane.end) = (pane.last.max(later.last), pane.end.max(later.end));
            }
            is_one
        });
        *panes = all.into();
    }

    fn copy(&self) -> Result<Self> {
        Ok(Self {
            value: copy_of(&self.value)?,
            is_reopened: false,
            ..*self
        })
    }
    fn of(end: i64, time: i64, bolt: &mut impl Accumulate<A>) -> Result<Self> {
        let mut value = A::default();
        bolt.add_input(&mut value)?;
        Ok(Self {
            end,
            first: time,
            last: time,
            value,
            is_reopened: false,
        })
    }

    fn add(&mut self, time: i64, bolt: &mut impl Accumulate<A>) -> Result<()> {
        bolt.add_input(&mut self.value)?;
        (self.first, self.last) = (self.first.min(time), self.last.max(time));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Windows of the first stored format, each with the windows that it must give.
    #[test]
    fn stored_windows_open_in_every_release() {
        let fixtures = [
            (
                r#"{"form": {"sliding": {"length": {"millis": 20}, "slide": {"millis": 10}}},
                    "panes": [{"end": 610, "first": 603, "last": 607, "value": 3},
                              {"end": 620, "first": 618, "last": 618, "value": 1}],
                    "fired": 610, "counted": 0}"#,
                vec![(600, 620, 4), (610, 630, 1)],
            ),
            (
                r#"{"form": {"sliding": {"length": {"count": 5}, "slide": {"count": 5}}},
                    "panes": [{"end": 5, "first": 7, "last": 9, "value": 2}],
                    "fired": null, "counted": 2}"#,
                vec![(7, 9, 2)],
            ),
            (
                r#"{"form": {"session": {"reach": 10}},
                    "panes": [{"end": 15, "first": 1, "last": 5, "value": 2}],
                    "fired": null, "counted": 0}"#,
                vec![(1, 15, 2)],
            ),
        ];
        for (stored, expected) in fixtures {
            let stored: serde_json::Value = serde_json::from_str(stored).unwrap();
            let mut panes: Panes<u64> = Value::from_serde(&stored).unwrap().into_serde().unwrap();
            assert_eq!(serde_json::to_value(&panes).unwrap(), stored);
            let rules = WindowRules::of_form(panes.form);
            let windows =
                std::iter::from_fn(|| panes.fire(&rules, false, |sum, part| *sum += part).unwrap());
            let windows = windows.map(|it| (it.bounds.start, it.bounds.end, it.value));
            assert_eq!(Vec::from_iter(windows), expected);
        }
    }
}
