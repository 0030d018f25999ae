//! What a task has to tell the owners of trees.

use super::{Anchor, Failure, Root};

/// Added to a count while children may be sent that have not been counted yet. However many of them
/// finish first, the count cannot reach zero.
pub(crate) const HOLD: i64 = 1 << 38;

/// Changes to the counts of trees, and the trees that failed.
///
/// Apply the failures first, then the sums in order, with wrapping addition. A tree is complete
/// when its count is exactly zero. Entries for a tree that has ended must be ignored.
#[derive(Debug, Default)]
pub struct AckDeltas {
    /// What to add to the counts.
    pub sums: Vec<Sum>,
    /// The roots that failed, and why.
    pub failures: Vec<(Root, Failure)>,
    /// The first failure of a tuple that is in no tree.
    pub(crate) untracked_failure: Option<Failure>,
}

/// The same change to the counts of consecutive roots.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sum {
    /// The lowest root.
    pub first: Root,
    /// How many roots there are.
    pub length: u64,
    /// What to add to the count of each.
    pub delta: i64,
}

impl Sum {
    /// Each of the roots.
    pub fn roots(self) -> impl Iterator<Item = Root> {
        (0..self.length).map(move |steps| self.first.plus(steps))
    }
}

impl AckDeltas {
    /// Adds to a root's count. The last entry takes the change if it can.
    #[inline]
    pub fn add(&mut self, root: Root, delta: i64) {
        match self.sums.last_mut() {
            Some(last) if last.first == root && last.length == 1 => {
                last.delta = last.delta.wrapping_add(delta);
            }
            Some(last) if last.first.plus(last.length) == root && last.delta == delta => {
                last.length += 1;
            }
            _ => self.sums.push(Sum {
                first: root,
                length: 1,
                delta,
            }),
        }
    }

    /// Adds to the count of a tuple's tree, if it has one.
    #[inline(always)]
    pub(crate) fn add_to(&mut self, anchor: Anchor, delta: i64) {
        if delta != 0
            && let Some(root) = anchor.root()
        {
            self.add(root, delta);
        }
    }

    /// Fails a tuple's tree, if it has one.
    pub fn fail(&mut self, root: Option<Root>, failure: &Failure) {
        match root {
            Some(root) => self.failures.push((root, failure.clone())),
            None => {
                _ = self
                    .untracked_failure
                    .get_or_insert_with(|| failure.clone())
            }
        }
    }

    /// Whether there is nothing to tell.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.sums.is_empty() && self.failures.is_empty()
    }

    /// Moves the entries of `later` behind these.
    pub(crate) fn append(&mut self, later: &mut Self) {
        self.sums.append(&mut later.sums);
        self.failures.append(&mut later.failures);
        if let Some(failure) = later.untracked_failure.take() {
            self.untracked_failure.get_or_insert(failure);
        }
    }

    /// Takes the entries, and leaves room for as many again.
    pub(crate) fn take(&mut self) -> Self {
        let sums = Vec::with_capacity(self.sums.len());
        std::mem::replace(
            self,
            Self {
                sums,
                ..Self::default()
            },
        )
    }
}
