//! What one key of a fold keeps of windows that have fired: their panes until they close, and their
//! results until those are acked.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::panes::{Accumulate, Pane, Panes, Total, copy_of};
use super::rules::{ResolvedShape, WindowRules};
use super::updates::Ends;
use crate::ack::Root;
use crate::api::Bounds;
use crate::error::Result;
use crate::store::StateValue;

/// It is stored, so its names must stay.
#[derive(Serialize, Deserialize)]
pub(super) struct Retained<A> {
    /// The panes that no open window has, in order.
    panes: VecDeque<Pane<A>>,
    /// The ends of the windows that owe an update, in order.
    pub(super) owed: Vec<i64>,
    pub(super) unsent: VecDeque<Unsent<A>>,
}

/// A window whose results have not all been acked.
#[derive(Serialize, Deserialize)]
pub(super) struct Unsent<A> {
    start: i64,
    pub(super) end: i64,
    value: A,
    is_update: bool,
    #[serde(skip)]
    pub(super) status: Status,
    /// How often `finish` has failed for it.
    #[serde(skip)]
    pub(super) failures: u32,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Status {
    /// It has been loaded.
    #[default]
    Ready,
    /// It waits for its next try.
    Delayed(Instant),
    /// It waits for the commit that stores it.
    Uncommitted,
    UnderWay(Root),
}

impl<A: StateValue> Unsent<A> {
    pub(super) fn of(
        Total {
            bounds,
            value,
            is_update,
        }: Total<A>,
    ) -> Self {
        Self {
            start: bounds.start,
            end: bounds.end,
            value,
            is_update,
            status: Status::Uncommitted,
            failures: 0,
        }
    }

    /// Keeps a copy, so that the first call gets the very value that was folded.
    pub(super) fn total(&mut self) -> Result<Total<A>> {
        let (bounds, copy) = (
            Bounds {
                start: self.start,
                end: self.end,
            },
            copy_of(&self.value)?,
        );
        Ok(Total {
            bounds,
            value: std::mem::replace(&mut self.value, copy),
            is_update: self.is_update,
        })
    }

    pub(super) fn is_due(&self) -> bool {
        match self.status {
            Status::Ready => true,
            Status::Delayed(until) => until <= Instant::now(),
            Status::Uncommitted | Status::UnderWay(_) => false,
        }
    }
}

impl<A: StateValue + Default> Retained<A> {
    pub(super) fn new() -> Box<Self> {
        Box::new(Self {
            panes: VecDeque::new(),
            owed: Vec::new(),
            unsent: VecDeque::new(),
        })
    }

    fn is_empty(&self) -> bool {
        self.panes.is_empty() && self.owed.is_empty() && self.unsent.is_empty()
    }

    pub(super) fn keep(&mut self, pane: Pane<A>) {
        self.panes
            .insert(self.panes.partition_point(|own| own.end < pane.end), pane);
    }

    /// Without its panes, unless an update needs them.
    pub(super) fn into_unsent(mut self: Box<Self>) -> Option<Box<Self>> {
        if self.owed.is_empty() {
            self.panes.clear();
        }
        Some(self).filter(|own| !own.is_empty())
    }

    pub(super) fn absorb(&mut self, other: Self, is_session: bool, merge: impl FnMut(&mut A, &A)) {
        Pane::unite(&mut self.panes, other.panes, is_session, merge);
        self.owed.extend(other.owed);
        self.owed.sort_unstable();
        self.owed.dedup();
        self.unsent.extend(other.unsent);
    }

    fn owe(&mut self, end: i64, owed: &mut Ends) {
        if let Err(index) = self.owed.binary_search(&end) {
            self.owed.insert(index, end);
            owed.add(end);
        }
    }
}

/// The end of the last window that has a pane.
fn last_end<A>(pane: &Pane<A>, rules: &WindowRules) -> i64 {
    (rules.spans()).map_or(pane.end, |(length, slide)| {
        rules.end_at(pane.end + (length - slide).max(0), slide)
    })
}

impl<A: StateValue + Default> Panes<A> {
    /// Whether a tuple at `time` may be in a window that has fired, or that would have by `now`.
    pub(super) fn has_fired_for(&self, time: i64, now: i64, rules: &WindowRules) -> bool {
        let latest = self
            .retained
            .as_ref()
            .and_then(|it| it.panes.back())
            .map(|pane| last_end(pane, rules));
        match rules.spans() {
            Some((_, slide)) => {
                Some(time) <= latest.and(self.fired)
                    || (time < now && rules.end_at(time, slide) < now)
            }
            None => Some(time) <= latest || time < now,
        }
    }

    /// Adds such a tuple, and notes the updates that this makes owed.
    pub(super) fn revise(
        &mut self,
        time: i64,
        (rules, now): (&WindowRules, i64),
        bolt: &mut impl Accumulate<A>,
        owed: &mut Ends,
    ) -> Result<()> {
        let mut retained = self.retained.take().unwrap_or_else(Retained::new);
        let added = match (rules.spans(), self.form) {
            (Some(spans @ (length, slide)), _) => {
                let fired = rules
                    .end_before(now, slide)
                    .max(self.fired.unwrap_or(i64::MIN));
                self.fired = Some(fired);
                let end = rules.end_of_pane(time, length, slide);
                let added = match end <= fired.min(fired + slide - length) {
                    true => Pane::add_to(&mut retained.panes, end, time, bolt),
                    false => self.add_to_pane(end, time, bolt),
                };
                added.map(|()| {
                    rules
                        .ends_with(time, fired, spans)
                        .for_each(|end| retained.owe(end, owed))
                })
            }
            (_, ResolvedShape::Session { reach }) => {
                // The sessions that it touches are opened again, and all that are due then fire again.
                let first = retained.panes.partition_point(|pane| pane.end < time);
                while retained
                    .panes
                    .get(first)
                    .is_some_and(|pane| pane.first <= time + reach)
                    && let Some(session) = retained.panes.remove(first)
                {
                    retained
                        .owed
                        .extract_if(.., |end| *end == session.end)
                        .for_each(|end| owed.remove(end));
                    let index = self.panes.partition_point(|own| own.end < session.end);
                    self.panes.insert(
                        index,
                        Pane {
                            is_reopened: true,
                            ..session
                        },
                    );
                }
                let added = self.add_to_session(time, reach, bolt);
                while let Some(session) = self.panes.pop_front_if(|pane| pane.end < now) {
                    retained.owe(session.end, owed);
                    retained.keep(session);
                }
                added
            }
            _ => Ok(()),
        };
        self.retained = Some(retained).filter(|it| !it.is_empty());
        added
    }

    pub(super) fn has_session_around(&self, time: i64) -> bool {
        let retained = self.retained.iter().flat_map(|it| &it.panes);
        retained
            .chain(&self.panes)
            .any(|pane| (pane.first..=pane.last).contains(&time))
    }

    /// Takes the earliest update that is owed of a window with no result under way, or a retry of
    /// that could overtake it.
    pub(super) fn take_update(
        &mut self,
        rules: &WindowRules,
        mut merge: impl FnMut(&mut A, &A),
    ) -> Result<Option<Total<A>>> {
        let Some(retained) = &mut self.retained else {
            return Ok(None);
        };
        let is_free = |end: &i64| retained.unsent.iter().all(|unsent| unsent.end != *end);
        let Some(index) = retained.owed.iter().position(is_free) else {
            return Ok(None);
        };
        let end = retained.owed.remove(index);
        let after = rules
            .spans()
            .map_or(end - 1, |(length, _)| rules.start_of(end, length));
        let mut panes = retained
            .panes
            .iter()
            .chain(&self.panes)
            .filter(|pane| (after + 1..=end).contains(&pane.end));
        let (first, mut value) = match panes.next() {
            Some(pane) => (pane.first, copy_of(&pane.value)?),
            None => (end, A::default()),
        };
        panes.for_each(|pane| merge(&mut value, &pane.value));
        let start = rules.spans().map_or(first - rules.shift, |_| after);
        Ok(Some(Total {
            bounds: Bounds { start, end },
            value,
            is_update: true,
        }))
    }

    /// The end of the window whose closing frees the earliest retained pane.
    pub(super) fn next_to_close(&self, rules: &WindowRules) -> Option<i64> {
        Some(last_end(self.retained.as_ref()?.panes.front()?, rules))
    }

    /// Drops the panes that are only in windows which end before `closed`.
    pub(super) fn drop_closed(&mut self, closed: i64, rules: &WindowRules) {
        if let Some(retained) = &mut self.retained {
            while retained
                .panes
                .pop_front_if(|pane| last_end(pane, rules) < closed)
                .is_some()
            {}
        }
        self.tidy();
    }

    pub(super) fn unsent(&mut self) -> &mut VecDeque<Unsent<A>> {
        &mut self.retained.get_or_insert_with(Retained::new).unsent
    }

    pub(super) fn tidy(&mut self) {
        self.retained.take_if(|retained| retained.is_empty());
    }
}
