//! Making the rows of a [`Join`] from one key's window.

use std::collections::VecDeque;
use std::ops::Range;

use super::buffer::{Indexed, KeyIndex};
use super::open::WindowContext;
use super::operator::{describe, launcher, windows_of};
use super::tuples::{Tuples, WindowHandler};
use crate::ack::Anchor;
use crate::api::{Join, JoinInput, JoinKind, Output, Window};
use crate::error::Result;
use crate::graph::{ComponentSpec, KeyBytes, Purpose};
use crate::runtime::bolt::anchored::{EmitInput, FailedCall, call_anchored};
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
            };
            Tuples::new(matcher, rules)
        })
    }
}

struct Matcher<Sides, Row> {
    join: Join<Sides, Row>,
    null_key: KeyBytes,
    new_matches_only: bool,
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
        context: &mut WindowContext<'_, Join<Sides, Row>>,
    ) -> TaskResult {
        let entry = |index: usize| &window.entries[index];
        let held = || row.iter().flatten().map(|&index| entry(index).pending_key);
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
                return Ok(());
            }
        };
        let rows = std::iter::once((row, context.anchor_for(held())));
        let called = call_anchored(&mut EmitInput, rows, context.out, context.outbox).await;
        called.or_else(|failed| context.fail(held(), failed))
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
        }: Indexed<'_, BySide>,
        context: &mut WindowContext<'_, Self::Bolt>,
    ) -> TaskResult {
        let (inside, can_match) = (&window.range.inside, *window.key != self.null_key);
        let position = |entry: usize| offset + entry as u64;
        let entry = |position: u64| (position - offset) as usize;
        index
            .sides
            .resize_with(self.join.is_optional.len(), VecDeque::new);
        // The last window at the end of input can have tuples that time has already let go.
        index.slide_to(
            position(inside.start.max(released))..position(inside.end),
            |at| Some(window.entries[entry(at)].tuple.side).filter(|&side| side == 0 || can_match),
        );
        let mut sides = index.sides.iter().zip(&*self.join.is_optional);
        if sides.any(|(side, is_optional)| side.is_empty() && !is_optional) {
            return Ok(());
        }
        let first_wanted = match self.new_matches_only {
            true => position(window.range.added().start),
            false => 0,
        };
        let mut picks = Vec::from_iter(index.sides.iter().map(|positions| Pick {
            positions,
            first_new: positions.partition_point(|&at| at < first_wanted),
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
            self.emit(&row, &window, context).await?;
            context.outbox.yield_if_overdue().await;
            let has_more = |pick: &Pick<'_>| pick.current + 1 < pick.positions.len();
            has_row = picks.iter().rposition(has_more).is_some_and(|side| {
                picks[side].current += 1;
                restart_picks(&mut picks, side + 1)
            });
        }
        Ok(())
    }

    async fn prepare(&mut self, task: &Task, _: &mut Output<Row>) -> Result<()> {
        self.new_matches_only = windows_of(task).new_matches_only;
        Ok(write_bytes_of(&None::<()>, &mut self.null_key.0)?)
    }
}
