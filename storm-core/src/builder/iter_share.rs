//! Which items of an iterator one task emits.

use crate::api::{Positions, TaskContext};
use crate::error::Result;

/// The task at `index` of `tasks` has every `tasks`-th item from `index` on. Its position says up to
/// where those are done, so after a change of parallelism the old positions say what to leave out.
#[derive(Clone)]
pub(super) struct IterShare {
    own: Done,
    /// The shares of other numbers of tasks that reach beyond this one's position.
    others: Vec<Done>,
    /// How many items to pass over before the next.
    gap: usize,
}

#[derive(Clone, Copy)]
struct Done {
    tasks: usize,
    index: usize,
    /// The first item of the share that is not done.
    next: usize,
}

impl IterShare {
    pub(super) fn of(cx: &TaskContext) -> Result<Self> {
        let (positions, tasks, index) = (cx.positions(), cx.task_count(), cx.task_index());
        let mut share = Self {
            own: Done {
                tasks,
                index,
                next: index,
            },
            others: Vec::new(),
            gap: 0,
        };
        for part in positions.parts() {
            let Some((tasks, index, next)) = positions.get(part)? else {
                continue;
            };
            let done = Done { tasks, index, next };
            if (tasks, index) == (share.own.tasks, share.own.index) {
                share.own = done;
            } else if tasks != share.own.tasks && tasks > 0 {
                share.others.push(done);
            }
        }
        share.gap = share.own.next;
        Ok(share)
    }

    /// How many items lie between the last of this task and its next.
    #[inline(always)]
    pub(super) fn next_gap(&mut self) -> usize {
        let skipped = if self.others.is_empty() {
            0
        } else {
            self.skip_done()
        };
        self.own.next = self.own.next.wrapping_add(self.own.tasks);
        std::mem::replace(&mut self.gap, self.own.tasks - 1) + skipped
    }

    #[cold]
    fn skip_done(&mut self) -> usize {
        let first = self.own.next;
        let is_done = |item: usize| {
            self.others
                .iter()
                .any(|it| item % it.tasks == it.index && item < it.next)
        };
        while is_done(self.own.next) {
            self.own.next += self.own.tasks;
        }
        self.others.retain(|other| other.next > self.own.next);
        self.own.next - first
    }

    /// Notes that `items` more have been emitted.
    pub(super) fn save(&mut self, mut items: usize, positions: &mut Positions) -> Result<()> {
        while items > 0 && !self.others.is_empty() {
            self.next_gap();
            items -= 1;
        }
        self.own.next += items * self.own.tasks;
        let Done { tasks, index, next } = self.own;
        positions.set(format!("{tasks}/{index}"), &(tasks, index, next))
    }
}
