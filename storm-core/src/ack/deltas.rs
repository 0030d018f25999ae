//! What a task has to tell the owners of trees.

use super::failure::Failure;
use super::root::Root;

/// Keeps a count away from zero, however many children finish before their parent does.
pub(crate) const HOLD: i64 = 1 << 38;

/// Changes to the counts of trees, and the trees that failed.
///
/// Apply the failures first, then the sums in order, with wrapping addition. A tree is complete
/// when its count is exactly zero. Entries for a tree that has ended must be ignored.
#[derive(Debug, Default)]
pub struct AckDeltas {
    /// What to add to each root's count.
    pub sums: Vec<(Root, i64)>,
    /// The roots that failed, and why.
    pub failures: Vec<(Root, Failure)>,
}

impl AckDeltas {
    /// Adds to a root's count. Neighbouring entries for one root become one.
    #[inline]
    pub fn add(&mut self, root: Root, delta: i64) {
        match self.sums.last_mut() {
            Some((last, sum)) if *last == root => *sum = sum.wrapping_add(delta),
            _ => self.sums.push((root, delta)),
        }
    }

    /// Adds to the count of each root.
    #[inline]
    pub fn add_each(&mut self, roots: &[Root], delta: i64) {
        for &root in roots {
            self.add(root, delta);
        }
    }

    /// Fails each root.
    pub fn fail_each(&mut self, roots: &[Root], failure: &Failure) {
        let failures = roots.iter().map(|&root| (root, failure.clone()));
        self.failures.extend(failures);
    }

    /// Whether there is nothing to tell.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.sums.is_empty() && self.failures.is_empty()
    }

    /// Moves the entries of `later` behind these.
    pub fn append(&mut self, later: &mut Self) {
        self.sums.append(&mut later.sums);
        self.failures.append(&mut later.failures);
    }

    /// Takes the entries, and leaves room for as many again.
    pub(crate) fn take(&mut self) -> Self {
        let sums = Vec::with_capacity(self.sums.len());
        let failures = Vec::new();
        std::mem::replace(self, Self { sums, failures })
    }
}
