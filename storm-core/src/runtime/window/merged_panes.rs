//! Merges of neighbouring panes, kept from one firing of a sliding fold to the next.
//!
//! As in a queue made of two stacks, the newer panes have one running merge, and the older ones
//! have merges of their suffixes. A suffix for every pane would multiply the memory of an
//! accumulator that grows, such as a set, by the number of panes. So there are only a few, and
//! the panes before the first of them are divided again.

/// Into how many parts a stretch of panes is divided. A shorter one is merged pane by pane.
pub(super) const PARTS: usize = 8;

/// The merge of the panes whose ends are `first..=last`.
struct Run<A> {
    first: i64,
    last: i64,
    value: A,
}

#[derive(Default)]
pub(super) struct MergedPanes<A> {
    /// The one that starts earliest is last.
    suffixes: Vec<Run<A>>,
    newer: Option<Run<A>>,
}

impl<A: Default> MergedPanes<A> {
    /// Whether a change to the pane with this end would make these merges wrong.
    #[inline]
    pub(super) fn covers(&self, end: i64) -> bool {
        (self.newer.as_ref().or(self.suffixes.first())).is_some_and(|run| end <= run.last)
    }

    /// Merges a window into `value`. `pane` gives the end and value of each of its `count` panes,
    /// and neither bound of the window lies before that of the previous one.
    pub(super) fn merge_into<'a>(
        &mut self,
        value: &mut A,
        count: usize,
        pane: impl Fn(usize) -> (i64, &'a A),
        mut merge: impl FnMut(&mut A, &A),
    ) where
        A: 'a,
    {
        let is_spent = |run: &mut Run<A>| run.first < pane(0).0;
        while self.suffixes.pop_if(is_spent).is_some() {}
        self.newer.take_if(is_spent);

        let mut loose = count;
        if let Some(first) = (self.suffixes.last().or(self.newer.as_ref())).map(|run| run.first) {
            loose = (0..count).take_while(|&at| pane(at).0 < first).count();
            let added = (0..count).rev().take_while(|&at| !self.covers(pane(at).0));
            for (end, later) in (count - added.count()..count).map(&pane) {
                let newer = self.newer.get_or_insert_with(|| Run::empty(end, end));
                merge(&mut newer.value, later);
                newer.last = end;
            }
        }

        if loose <= PARTS {
            (0..loose).for_each(|at| merge(value, pane(at).1));
        } else {
            let (part, last) = (loose.div_ceil(PARTS), pane(loose - 1).0);
            for start in (0..loose).step_by(part).rev() {
                let mut suffix = Run::empty(pane(start).0, last);
                (start..loose.min(start + part))
                    .for_each(|at| merge(&mut suffix.value, pane(at).1));
                if let Some(later) = self.suffixes.last().filter(|run| run.last == last) {
                    merge(&mut suffix.value, &later.value);
                }
                self.suffixes.push(suffix);
            }
        }

        let mut reached = None;
        for run in self.suffixes.iter().rev().chain(&self.newer) {
            if reached.replace(run.last) != Some(run.last) {
                merge(value, &run.value);
            }
        }
    }
}

impl<A: Default> Run<A> {
    fn empty(first: i64, last: i64) -> Self {
        let value = A::default();
        Self { first, last, value }
    }
}
