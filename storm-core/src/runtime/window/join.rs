//! Making the rows of a [`Join`] from one key's window.

use std::collections::VecDeque;
use std::ops::Range;

use super::buffer::{Indexed, KeyIndex};
use super::firings::{EntrySet, Firings};
use super::open::WindowContext;
use super::operator::{describe, launcher, windows_of};
use super::rules::WindowRules;
use super::tuples::{Tuples, WindowHandler};
use crate::ack::Anchor;
use crate::api::{Join, JoinInput, JoinKind, Output, Window, WindowItem};
use crate::error::Result;
use crate::graph::{ComponentSpec, KeyBytes, Purpose};
use crate::runtime::bolt::anchored::{EmitInput, FailedCall};
use crate::runtime::launcher::{Bolt, Factory, Launcher};
use crate::runtime::task::{Task, TaskResult};
use crate::tuple::Tuple;
use crate::tuple::key::write_bytes_of;
use crate::unwind::catch;

#[diagnostic::do_not_recommend]
impl<Sides: 'static, Row: Tuple> Bolt<JoinKind> for Join<Sides, Row> {
    type Input = JoinInput;

    fn describe(spec: &mut ComponentSpec) {
        describe::<KeyBytes>(spec, Purpose::Join);
    }

    fn launcher(factory: Factory<Self>) -> Launcher {
        launcher(factory, |join, rules| {
            let matcher = Matcher {
                join,
                null_key: KeyBytes::default(),
                new_matches_only: false,
                rules: rules.clone(),
            };
            Tuples::new(matcher, rules)
        })
    }
}

struct Matcher<Sides, Row> {
    join: Join<Sides, Row>,
    null_key: KeyBytes,
    new_matches_only: bool,
    rules: WindowRules,
}

/// The index of one of a window's entries, or the gap that a left join leaves.
type Choice = Option<usize>;

/// The positions of a key's tuples in its latest window, for each side.
#[derive(Default)]
struct BySide {
    sides: Vec<VecDeque<u64>>,
    end: u64,
}

impl KeyIndex for BySide {}

impl BySide {
    /// Moves on to `window`. `side_at` gives the side of a tuple, unless it can be in no row.
    fn slide_to(&mut self, window: Range<u64>, side_at: impl Fn(u64) -> Option<usize>) {
        for side in &mut self.sides {
            while side
                .pop_front_if(|position| *position < window.start)
                .is_some()
            {}
        }
        for position in self.end.max(window.start)..window.end {
            if let Some(side) = side_at(position) {
                self.sides[side].push_back(position);
            }
        }
        self.end = window.end;
    }
}

/// One side's part in the rows of a window. An empty side gives the gap of a left join.
struct Pick<'a> {
    positions: &'a VecDeque<u64>,
    first_new: usize,
    current: usize,
}

/// Sets the picks from `first` on to the earliest row that has a new tuple, if there is one.
fn restart_picks(picks: &mut [Pick<'_>], first: usize) -> bool {
    let (kept, rest) = picks.split_at_mut(first);
    rest.iter_mut().for_each(|pick| pick.current = 0);
    let is_new = |pick: &Pick<'_>| (pick.first_new..pick.positions.len()).contains(&pick.current);
    if kept.iter().chain(&*rest).any(is_new) {
        return true;
    }
    let last_with_new = rest
        .iter_mut()
        .rfind(|pick| pick.first_new < pick.positions.len());
    last_with_new
        .map(|pick| pick.current = pick.first_new)
        .is_some()
}

impl<Sides: 'static, Row: Tuple> Matcher<Sides, Row> {
    async fn emit(
        &mut self,
        row: &[Choice],
        window: &Window<'_, JoinInput, KeyBytes>,
        firings: &mut Firings,
        context: &mut WindowContext<'_, Join<Sides, Row>>,
    ) -> TaskResult {
        let entry = |index: usize| &window.entries[index];
        let entries = || row.iter().flatten().map(|&index| entry(index));
        let held = || entries().filter_map(WindowItem::held);
        if window.is_update()
            && self.new_matches_only
            && self.was_in_earlier_window(entries(), window)
        {
            return Ok(());
        }
        let inputs = Vec::from_iter(
            row.iter()
                .map(|choice| choice.map(|index| &entry(index).tuple)),
        );
        let row = match catch(|| (self.join.select)(&inputs)) {
            Ok(row) => row,
            Err(panic) => {
                let failed = FailedCall {
                    anchor: Anchor::NONE,
                    cause: Err(panic),
                };
                // The function has no state that a panic could have spoilt, so nothing restarts.
                let _restart = context.fail(held(), failed);
                firings.note_failed(|| EntrySet::each(entries()));
                return Ok(());
            }
        };
        let firing = context.start_firing(held());
        let called = context.call(&mut EmitInput, row, firing).await;
        called.or_else(|failed| context.fail(held(), failed))?;
        firings.note_sent(context.tracked(firing), || EntrySet::each(entries()));
        Ok(())
    }

    /// Whether the window before this one has the whole row, so that its own update emits it.
    fn was_in_earlier_window<'a>(
        &self,
        mut row: impl Iterator<Item = &'a WindowItem<JoinInput>>,
        window: &Window<'_, JoinInput, KeyBytes>,
    ) -> bool {
        let earlier = self
            .rules
            .spans()
            .map(|(_, slide)| self.rules.end_before(window.range.bounds.end, slide));
        earlier.is_some_and(|end| row.all(|entry| entry.time <= end))
    }
}

impl<Sides: 'static, Row: Tuple> WindowHandler for Matcher<Sides, Row> {
    type Bolt = Join<Sides, Row>;
    type Key = KeyBytes;
    type Input = JoinInput;
    type Index = BySide;

    async fn handle(
        &mut self,
        window: Window<'_, JoinInput, KeyBytes>,
        Indexed {
            index,
            offset,
            released,
            ..
        }: Indexed<'_, BySide>,
        firings: &mut Firings,
        context: &mut WindowContext<'_, Self::Bolt>,
    ) -> TaskResult {
        let (inside, can_match) = (&window.range.inside, *window.key != self.null_key);
        let position = |entry: usize| offset + entry as u64;
        let entry = |position: u64| (position - offset) as usize;
        let side_at =
            |at| Some(window.entries[entry(at)].tuple.side).filter(|&side| side == 0 || can_match);
        let mut own_index = BySide::default();
        let index = if window.is_update() {
            &mut own_index
        } else {
            index
        };
        index
            .sides
            .resize_with(self.join.is_optional.len(), VecDeque::new);
        // The last window at the end of input can have tuples that time has already let go.
        let first = if window.is_update() {
            inside.start
        } else {
            inside.start.max(released)
        };
        index.slide_to(position(first)..position(inside.end), side_at);
        let mut sides = index.sides.iter().zip(&*self.join.is_optional);
        if sides.any(|(side, is_optional)| side.is_empty() && !is_optional) {
            return Ok(());
        }
        // An update has only the rows that the window's earlier firings lacked.
        let is_wanted = |&at: &u64| match window.range.updated_since {
            Some(since) => {
                window.entries[entry(at)].held().is_some()
                    && window.entries[entry(at)].serial >= since
            }
            None => !self.new_matches_only || entry(at) >= window.range.added().start,
        };
        if window.is_update() {
            (index.sides.iter_mut()).for_each(|side| side.make_contiguous().sort_by_key(is_wanted));
        }
        let mut picks = Vec::from_iter(index.sides.iter().map(|positions| Pick {
            positions,
            first_new: positions.partition_point(|at| !is_wanted(at)),
            current: 0,
        }));
        let (mut row, mut has_row) = (Vec::new(), restart_picks(&mut picks, 0));
        while has_row {
            row.clear();
            row.extend(
                picks
                    .iter()
                    .map(|pick| pick.positions.get(pick.current).copied().map(entry)),
            );
            self.emit(&row, &window, firings, context).await?;
            context.outbox.yield_if_overdue().await;
            let has_more = |pick: &Pick<'_>| pick.current + 1 < pick.positions.len();
            has_row = picks.iter().rposition(has_more).is_some_and(|side| {
                picks[side].current += 1;
                restart_picks(&mut picks, side + 1)
            });
        }
        Ok(())
    }

    fn may_replace(replay: &JoinInput, failed: &JoinInput) -> bool {
        replay.side == failed.side
    }

    async fn prepare(&mut self, task: &Task, _: &mut Output<Row>) -> Result<()> {
        self.new_matches_only = windows_of(task).new_matches_only;
        Ok(write_bytes_of(&None::<()>, &mut self.null_key.0)?)
    }
}
