//! Bounds the bytes of a stream's replay copies, leaving out those of inputs that bolts hold.
//!
//! A window may need more input before it acks, so its copies must not count. The spout cannot
//! see which those are, but it can see when every task below it has executed what it had been
//! sent. A tree from before then that is still open is being held. Probes cannot tell it that,
//! since a spout with a max pending of its own sends none.

use std::time::Duration;

use tokio::time::Instant;

use crate::channel::TaskId;
use crate::graph::ComponentSpec;
use crate::runtime::deadline::Deadline;
use crate::runtime::task::Task;

/// No bolt tells the spout of an input that it holds, so a waiting spout looks this often.
const SHORTEST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

/// The copies that were sent between the starts of two checks.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Generation(u64);

pub(super) struct ReplayBudget {
    limit: usize,
    generation: Generation,
    /// The bytes of that generation, of the one that is being checked, and between two attempts.
    current: usize,
    previous: usize,
    waiting: usize,
    /// The components below the spout, nearest first.
    below: Vec<usize>,
    /// Decides for a task whose load cannot be seen.
    may_be_held: bool,
    check: Option<Check>,
    next_look: Deadline,
}

/// Follows the previous generation through the components, one at a time.
struct Check {
    started: Instant,
    components_reached: usize,
    /// Tasks of the latest component, each with the tuples that it has to have executed.
    awaited: Vec<(TaskId, u64)>,
}

impl ReplayBudget {
    pub(super) fn new(task: &Task) -> Self {
        let components = task.setup.topology.components();
        let below = task
            .setup
            .topology
            .graph
            .downstream_of(task.setup.component);
        let may_hold = |spec: &ComponentSpec| {
            spec.holds_inputs || spec.has_tickets || spec.keeps_state || spec.windows.is_some()
        };
        Self {
            limit: task.setup.settings.replay_bytes(),
            generation: Generation(1),
            current: 0,
            previous: 0,
            waiting: 0,
            may_be_held: below.iter().any(|&index| may_hold(&components[index])),
            below,
            check: None,
            next_look: Deadline::default(),
        }
    }

    pub(super) fn note_sent(&mut self, bytes: usize) -> Generation {
        self.current += bytes;
        self.generation
    }

    #[inline]
    pub(super) fn note_ended(&mut self, generation: Generation, bytes: usize) {
        if generation == self.generation {
            self.current -= bytes;
        } else if generation.0 + 1 == self.generation.0 && self.check.is_some() {
            self.previous -= bytes;
        }
    }

    pub(super) fn note_waiting(&mut self, bytes: usize) {
        self.waiting += bytes;
    }

    pub(super) fn note_due(&mut self, bytes: usize) {
        self.waiting -= bytes;
    }

    /// Whether new tuples may go. If not, the task is woken when that may have changed.
    pub(super) fn has_room(&mut self, task: &Task) -> bool {
        self.advance_check(task);
        // A check that starts early is mostly over before the spout has to wait for it.
        if self.check.is_none() && self.current > 0 && self.current + self.waiting >= self.limit / 2
        {
            self.generation.0 += 1;
            self.previous = std::mem::take(&mut self.current);
            self.check = Some(Check {
                started: Instant::now(),
                components_reached: 0,
                awaited: Vec::new(),
            });
            self.advance_check(task);
        }
        let has_room = self.current + self.previous + self.waiting < self.limit;
        match &self.check {
            Some(check) if !has_room => {
                let pause = (check.started.elapsed() / 8).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
                self.next_look.set(Instant::now() + pause);
                if self.next_look.poll_elapsed(task).is_some() {
                    task.waker.wake_by_ref();
                }
            }
            _ => self.next_look.clear(),
        }
        has_room
    }

    fn advance_check(&mut self, task: &Task) {
        self.check.take_if(|_| self.previous == 0);
        let Some(check) = &mut self.check else {
            return;
        };
        let load = |other| task.transport.load(other);
        loop {
            let is_done = |&mut (other, tuples): &mut _| {
                load(other).map_or(self.may_be_held, |load| load.executed >= tuples)
            };
            while check.awaited.pop_if(is_done).is_some() {}
            if !check.awaited.is_empty() {
                return;
            }
            let Some(&component) = self.below.get(check.components_reached) else {
                break;
            };
            check.components_reached += 1;
            let tasks = task.setup.layout.tasks(component).iter();
            let received = |&other| (other, load(other).map_or(0, |load| load.received));
            check.awaited.extend(tasks.map(received));
        }
        (self.check, self.previous) = (None, 0);
    }
}
