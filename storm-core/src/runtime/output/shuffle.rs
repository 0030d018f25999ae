//! Sharing tuples among tasks: in turn while those are about equally quick, and otherwise so that
//! each would be done with its queue at the same time.

use std::time::Duration;

use tokio::time::Instant;

use crate::channel::Batch;
use crate::task::{Load, Target, Transport};

/// How much slower than the quickest a task must be to get less.
const SLOW: f64 = 1.25;
/// A shorter delay than this is not worth unequal shares. While there is none, loads are read
/// no more often either.
const NOTICEABLE: Duration = Duration::from_millis(1);

pub(super) struct Shuffle {
    /// Whose turn it is.
    next: usize,
    next_look: Instant,
}

#[derive(Clone, Copy)]
struct Queue {
    tuples: f64,
    seconds_per_tuple: f64,
}

impl Queue {
    fn seconds_with(self, more: usize) -> f64 {
        (self.tuples + more as f64) * self.seconds_per_tuple
    }
}

impl Shuffle {
    pub(super) fn starting_at(next: usize) -> Self {
        let next_look = Instant::now();
        Self { next, next_look }
    }

    /// Cuts `all` into one run for each target.
    pub(super) fn split(
        &mut self,
        mut all: Batch,
        targets: &[Target],
        transport: &dyn Transport,
    ) -> Vec<Batch> {
        let (width, first) = (targets.len(), self.next);
        let counts = match self.unequal_queues(all.len(), targets, transport) {
            Some(queues) => self.by_load(all.len(), &queues),
            None => self.in_turn(all.len(), width),
        };
        let turns = (0..width).rev().map(|turn| (first + turn) % width);
        let mut shares =
            Vec::from_iter(turns.map(|index| all.split_off(all.len() - counts[index])));
        shares.reverse();
        shares.rotate_right(first);
        shares
    }

    /// The targets' queues, if equal shares of `tuples` would have to wait for a slow one.
    fn unequal_queues(
        &mut self,
        tuples: usize,
        targets: &[Target],
        transport: &dyn Transport,
    ) -> Option<Vec<Queue>> {
        let now = Instant::now();
        if now < self.next_look {
            return None;
        }
        let loads = targets.iter().map(|target| match *target {
            Target::Task { task, .. } => transport.load(task),
            Target::Delegated => None,
        });
        let queues = loads.collect::<Option<Vec<_>>>().and_then(|loads| {
            let quickest = loads.iter().filter_map(|load| load.time_per_tuple).min()?;
            let seconds = |time: Duration| time.as_secs_f64().max(1e-9);
            let queues = Vec::from_iter(loads.iter().map(|load: &Load| Queue {
                tuples: (load.received - load.executed) as f64,
                seconds_per_tuple: seconds(load.time_per_tuple.unwrap_or(quickest)),
            }));
            let lags = |queue: &Queue| {
                queue.seconds_per_tuple > SLOW * seconds(quickest)
                    && queue.seconds_with(tuples.div_ceil(loads.len())) >= seconds(NOTICEABLE)
            };
            queues.iter().any(lags).then_some(queues)
        });
        if queues.is_none() {
            self.next_look = now + NOTICEABLE;
        }
        queues
    }

    fn in_turn(&mut self, tuples: usize, width: usize) -> Vec<usize> {
        let mut counts = vec![tuples / width; width];
        for _ in 0..tuples % width {
            counts[self.next] += 1;
            self.next = (self.next + 1) % width;
        }
        counts
    }

    /// Gives each tuple to the task that can start it first. So even the slowest gets one when it
    /// is idle, and shows whether it has recovered.
    fn by_load(&mut self, tuples: usize, queues: &[Queue]) -> Vec<usize> {
        // Most are placed at once, by filling the shorter queues up to a common time.
        let mut shortest_first = queues.to_vec();
        shortest_first.sort_by(|a, b| a.seconds_with(0).total_cmp(&b.seconds_with(0)));
        let (mut total, mut rate) = (tuples as f64, 0.0);
        for queue in shortest_first {
            if queue.seconds_with(0) * rate < total {
                total += queue.tuples;
                rate += queue.seconds_per_tuple.recip();
            }
        }
        let mut left = tuples;
        let mut counts = Vec::from_iter(queues.iter().map(|queue| {
            let count =
                ((total / rate / queue.seconds_per_tuple - queue.tuples) as usize).min(left);
            left -= count;
            count
        }));
        for _ in 0..left {
            let start = |index: usize| queues[index].seconds_with(counts[index]);
            let turns = (0..queues.len()).map(|turn| (self.next + turn) % queues.len());
            let soonest = turns.min_by(|a, b| start(*a).total_cmp(&start(*b)));
            let soonest = soonest.unwrap_or(self.next);
            counts[soonest] += 1;
            self.next = (soonest + 1) % queues.len();
        }
        counts
    }
}
