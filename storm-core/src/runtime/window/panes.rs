//! The accumulators of one key of a fold.
//!
//! A pane is a stretch that no window's bound cuts through. Each tuple goes into one pane, however
//! many windows it is in, and a window is the merge of its panes. A session is one pane.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::merged_panes::{MergedPanes, PARTS};
use super::rules::Extent::{Count, Millis};
use super::rules::{Extent, ResolvedShape, WindowRules, round_up};
use crate::api::Bounds;
use crate::error::Result;

/// This is the stored value of a key, so its names must stay. Windows by count lie on the key's
/// count of tuples as others lie on time.
#[derive(Serialize, Deserialize)]
pub(super) struct Panes<A> {
    pub(super) form: ResolvedShape,
    panes: VecDeque<Pane<A>>,
    /// The end of the latest window that has fired.
    fired: Option<i64>,
    counted: i64,
    /// The time of the key's timer.
    #[serde(skip)]
    pub(super) scheduled: Option<i64>,
    /// Cached merges of panes, which only a window of many panes keeps.
    #[serde(skip, default = "Option::default")]
    merged: Option<Box<MergedPanes<A>>>,
}

#[derive(Serialize, Deserialize)]
struct Pane<A> {
    end: i64,
    /// The times of its earliest and latest tuples.
    first: i64,
    last: i64,
    value: A,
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

/// Panes end wherever a window ends or starts.
fn end_of_pane(position: i64, length: i64, slide: i64, origin: i64) -> i64 {
    round_up(position, slide, origin).min(round_up(position, slide, origin - length))
}

impl<A: Default> Panes<A> {
    pub(super) fn new(form: ResolvedShape) -> Self {
        Self {
            form,
            // A key of a tumbling window seldom has more.
            panes: VecDeque::with_capacity(1),
            fired: None,
            counted: 0,
            scheduled: None,
            merged: None,
        }
    }

    /// Whether the key can be forgotten.
    pub(super) fn is_blank(&self) -> bool {
        self.panes.is_empty() && !self.has_part_of_slide()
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
        let pane =
            (self.panes.back_mut()).filter(|pane| (pane.first..=pane.end).contains(&time))?;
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
                self.add_to_pane(
                    end_of_pane(time, size(length), slide, rules.origin),
                    time,
                    bolt,
                )?;
                // After a restart the watermark starts again, and may let an old tuple in.
                let previous_end = round_up(time, slide, rules.origin) - slide;
                self.fired = self.fired.map(|fired| fired.min(previous_end));
            }
            ResolvedShape::Sliding { length, slide } => {
                let (position, length, slide) = (self.counted + 1, size(length), size(slide));
                if round_up(position, slide, 0) - length < position {
                    self.add_to_pane(end_of_pane(position, length, slide, 0), time, bolt)?;
                }
                self.counted = position;
                return Ok(!self.has_part_of_slide());
            }
        }
        Ok(false)
    }

    fn add_to_pane(&mut self, end: i64, time: i64, bolt: &mut impl Accumulate<A>) -> Result<()> {
        self.merged.take_if(|merged| merged.covers(end));
        match self.panes.binary_search_by_key(&end, |pane| pane.end) {
            Ok(index) => self.panes[index].add(time, bolt)?,
            Err(index) => self.panes.insert(index, Pane::of(end, time, bolt)?),
        }
        Ok(())
    }

    fn add_to_session(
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
        let mut panes = Vec::from_iter(self.panes.drain(..).chain(other.panes));
        panes.sort_by_key(|pane| if is_session { pane.first } else { pane.end });
        panes.dedup_by(|later, pane| {
            let is_one = pane.end >= if is_session { later.first } else { later.end };
            if is_one {
                merge(&mut pane.value, &later.value);
                pane.first = pane.first.min(later.first);
                (pane.last, pane.end) = (pane.last.max(later.last), pane.end.max(later.end));
            }
            is_one
        });
        self.panes = panes.into();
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
                Some(round_up(unfired, slide, rules.origin))
            }
            ResolvedShape::Sliding { .. } => None,
        }
    }

    /// Takes the next window, and drops the panes that no later one has.
    pub(super) fn fire(
        &mut self,
        rules: &WindowRules,
        mut merge: impl FnMut(&mut A, &A),
    ) -> Option<(Bounds, A)> {
        let ResolvedShape::Sliding { length, slide } = self.form else {
            let session = self.panes.pop_front()?;
            let (start, end) = (session.first - rules.shift, session.end);
            return Some((Bounds { start, end }, session.value));
        };
        let (end, bounds) = match length {
            Millis(length) => {
                let end = self.due(rules)?;
                (
                    end,
                    Bounds {
                        start: end - length,
                        end,
                    },
                )
            }
            Count(_) => {
                self.counted = round_up(self.counted, size(slide), 0);
                let start = self.panes.front()?.first - rules.shift;
                (
                    self.counted,
                    Bounds {
                        start,
                        end: self.panes.back()?.last,
                    },
                )
            }
        };
        self.fired = Some(end);
        let next_start = end.min(end + size(slide) - size(length));
        let mut spent =
            std::iter::from_fn(|| self.panes.pop_front_if(|pane| pane.end <= next_start));
        let mut value = spent.next().map_or_else(A::default, |pane| pane.value);
        spent.for_each(|pane| merge(&mut value, &pane.value));
        let count = self.panes.partition_point(|pane| pane.end <= end);
        if count <= PARTS {
            self.merged = None;
            (self.panes.range(..count)).for_each(|pane| merge(&mut value, &pane.value));
        } else {
            let pane = |at: usize| (self.panes[at].end, &self.panes[at].value);
            (self.merged.get_or_insert_default()).merge_into(&mut value, count, pane, merge);
        }
        Some((bounds, value))
    }
}

impl<A: Default> Pane<A> {
    fn of(end: i64, time: i64, bolt: &mut impl Accumulate<A>) -> Result<Self> {
        let mut value = A::default();
        bolt.add_input(&mut value)?;
        Ok(Self {
            end,
            first: time,
            last: time,
            value,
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
    use crate::tuple::Value;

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
            let rules = WindowRules {
                form: panes.form,
                shift: 0,
                origin: 0,
                repeats: false,
            };
            let windows = std::iter::from_fn(|| panes.fire(&rules, |sum, part| *sum += part));
            let windows = windows.map(|(bounds, sum)| (bounds.start, bounds.end, sum));
            assert_eq!(Vec::from_iter(windows), expected);
        }
    }
}
