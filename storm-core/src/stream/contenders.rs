//! Dropping the results of a window that cannot be among its best, before they are sent to be ranked.

use std::collections::BTreeSet;

use super::chain::{Chain, Flow};
use super::records::{Data, WindowResult};
use super::top::Ranked;
use super::window_bolts::Folding;
use crate::api::TaskContext;
use crate::store::StateKey;

pub(super) struct Contenders<K, A> {
    most: usize,
    /// An update can lower one of the best, and any other result may then be needed. Only checkpoints, with no
    /// allowed lateness, rule updates out.
    are_results_final: bool,
    /// The end of the latest window, whose results come together, and the best of them so far.
    end: i64,
    best: BTreeSet<Ranked<K, A>>,
}

impl<K, A> Contenders<K, A> {
    pub(super) fn new(most: usize, are_results_final: bool) -> Self {
        Self {
            most,
            are_results_final,
            end: i64::MIN,
            best: BTreeSet::new(),
        }
    }
}

impl<K: StateKey + Ord, A: Data + PartialOrd> Chain for Contenders<K, A> {
    type Head = Folding<K, A>;
    type Output = WindowResult<K, A>;

    fn fresh(&self) -> Self {
        Self::new(self.most, self.are_results_final)
    }

    fn prepare(&mut self, cx: &TaskContext) {
        self.are_results_final &= cx.internals().graph.has_checkpoints();
    }

    fn run(
        &mut self,
        result: Option<WindowResult<K, A>>,
        take: &mut impl FnMut(WindowResult<K, A>, u64) -> Flow,
    ) -> Flow {
        let Some(result) = result else { return Ok(()) };
        if self.are_results_final {
            if std::mem::replace(&mut self.end, result.end) != result.end {
                self.best.clear();
            }
            let own = Ranked((result.key.clone(), result.value.clone()));
            if self.best.len() >= self.most && self.best.last().is_none_or(|worst| own > *worst) {
                return Ok(());
            }
            self.best.insert(own);
            if self.best.len() > self.most {
                self.best.pop_last();
            }
        }
        take(result, 0)
    }
}
