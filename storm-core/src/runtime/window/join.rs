//! Making the rows of a [`Join`] from one key's window.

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

impl<Sides: 'static, Row: Tuple> Matcher<Sides, Row> {
    /// What each side can bring to a row.
    fn choices(&self, window: &Window<'_, JoinInput, KeyBytes>) -> Vec<Vec<Choice>> {
        let mut sides = vec![Vec::new(); self.join.is_optional.len()];
        let can_match = *window.key != self.null_key;
        for index in window.cut.inside.clone() {
            let side = window.entries[index].tuple.side;
            if side == 0 || can_match {
                sides[side].push(Some(index));
            }
        }
        for (choices, &is_optional) in sides.iter_mut().zip(&*self.join.is_optional) {
            if is_optional && choices.is_empty() {
                choices.push(None);
            }
        }
        sides
    }

    async fn emit(
        &mut self,
        row: &[Choice],
        window: &Window<'_, JoinInput, KeyBytes>,
        context: &mut WindowContext<'_, Join<Sides, Row>>,
    ) -> TaskResult {
        let entry = |index: usize| &window.entries[index];
        let held = || row.iter().flatten().map(|&index| entry(index).hold);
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

    async fn view(
        &mut self,
        window: Window<'_, JoinInput, KeyBytes>,
        context: &mut WindowContext<'_, Self::Bolt>,
    ) -> TaskResult {
        let sides = self.choices(&window);
        if sides.iter().any(Vec::is_empty) {
            return Ok(());
        }
        let first_wanted = match self.new_matches_only {
            true => window.cut.added().start,
            false => 0,
        };
        let mut picks = vec![0; sides.len()];
        let mut row = Vec::new();
        loop {
            row.clear();
            row.extend(
                sides
                    .iter()
                    .zip(&picks)
                    .map(|(choices, &pick)| choices[pick]),
            );
            if row.iter().any(|choice| *choice >= Some(first_wanted)) {
                self.emit(&row, &window, context).await?;
            }
            let has_more = |side: &usize| picks[*side] + 1 < sides[*side].len();
            let Some(side) = (0..sides.len()).rfind(has_more) else {
                return Ok(());
            };
            picks[side] += 1;
            picks[side + 1..].fill(0);
        }
    }

    async fn prepare(&mut self, task: &Task, _: &mut Output<Row>) -> Result<()> {
        self.new_matches_only = windows_of(task).new_matches_only;
        Ok(write_bytes_of(&None::<()>, &mut self.null_key.0)?)
    }
}
