//! Replaying a stream's failed tuples, and sending its dead letters.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::Duration;

use tokio::time::Instant;

use super::root_bits::slot_of;
use super::trees::{Outcome, Trees};
use crate::ack::{Failure, FailureKind};
use crate::channel::TaskId;
use crate::graph::{DeadLetter, Retry};
use crate::runtime::deadline::Deadline;
use crate::runtime::output::{
    Backlog, Dispatch, PendingSends, StagedOutput, StagedRecords, StreamOutput,
};
use crate::runtime::task::Task;
use crate::tuple::Tuple;
use crate::unwind::catch;

/// A pending tuple, kept under its slot.
struct ReplayCopy<T> {
    tuple: T,
    target: Option<TaskId>,
    /// Of the tuple, or of its dead letter once there is one.
    failures: u32,
    /// The last failure and the number of attempts, once the retries are used up.
    death: Option<(Failure, u32)>,
}

pub(super) struct ReplayingOutput<T, Id: Send + 'static> {
    fresh: StagedOutput<T, Trees<Id>>,
    letters: Dispatch<DeadLetter<T>>,
    policy: Retry,
    letter_policy: Retry,
    kept: Vec<Option<ReplayCopy<T>>>,
    due: BinaryHeap<Reverse<(Instant, usize)>>,
    next_due: Deadline,
}

impl<T: Tuple, Id: Send + 'static> ReplayingOutput<T, Id> {
    /// Keeps a deadline from overflowing.
    const LONGEST_DELAY: Duration = Duration::from_secs(365 * 24 * 3600);

    pub(super) fn new(
        task: &Task,
        fresh: StagedOutput<T, Trees<Id>>,
        policy: Retry,
        letter_policy: Retry,
        letters: usize,
    ) -> Self {
        Self {
            fresh,
            letters: Dispatch::new(task, letters),
            policy,
            letter_policy,
            kept: Vec::new(),
            due: BinaryHeap::new(),
            next_due: Deadline::default(),
        }
    }

    fn keep(&mut self, load: &StagedRecords<T>) {
        for (index, (tuple, anchor)) in load.records.iter().enumerate() {
            let Some(slot) = anchor.root().map(slot_of) else {
                continue;
            };
            if self.kept.len() <= slot {
                self.kept.resize_with(slot + 1, || None);
            }
            self.kept[slot] = catch(|| tuple.clone()).ok().map(|tuple| ReplayCopy {
                tuple,
                target: load.target(index),
                failures: 0,
                death: None,
            });
        }
    }

    /// Concludes a slot whose attempt has ended, or sets the time of its next one.
    fn decide(&mut self, slot: usize, outcome: Outcome, trees: &mut Trees<Id>) {
        let Some(mut kept) = self.kept[slot].take() else {
            return trees.conclude(slot, outcome);
        };
        let Some(failure) = outcome else {
            return trees.conclude(
                slot,
                kept.death.map(|(failure, _)| failure.into_dead_lettered()),
            );
        };
        // The culprit of a pack is not known yet, so its records are not charged.
        let delay = if failure.kind() == FailureKind::PackFailed {
            Some(Duration::ZERO)
        } else {
            kept.failures = kept.failures.saturating_add(1);
            match kept.death {
                None => self.policy.delay_after(kept.failures),
                Some(_) => self.letter_policy.delay_after(kept.failures),
            }
        };
        if delay.is_none() {
            if kept.death.is_some() || self.letters.widest_route() == 0 {
                return trees.conclude(slot, Some(kept.death.map_or(failure, |(first, _)| first)));
            }
            kept.death = Some((failure, std::mem::take(&mut kept.failures)));
        }
        let delay = delay.unwrap_or_default().min(Self::LONGEST_DELAY);
        self.due.push(Reverse((Instant::now() + delay, slot)));
        self.kept[slot] = Some(kept);
    }

    fn replay_due(&mut self, trees: &mut Trees<Id>, sends: &mut PendingSends) {
        let (stream, letter_stream) = (self.fresh.dispatch.stream(), self.letters.stream());
        if self.due.is_empty() || !sends.is_open(stream) || !sends.is_open(letter_stream) {
            return;
        }
        let (mut tuples, mut letters) =
            (StagedRecords::of(Vec::new()), StagedRecords::of(Vec::new()));
        let now = Instant::now();
        while let Some(&Reverse((due, slot))) = self.due.peek() {
            if due > now {
                self.next_due.set(due);
                if self.next_due.poll_elapsed(&sends.task).is_none() {
                    break;
                }
            }
            self.due.pop();
            let Some(kept) = &self.kept[slot] else {
                continue;
            };
            match (catch(|| kept.tuple.clone()), kept.death.clone()) {
                (Ok(tuple), None) => {
                    tuples.push((tuple, trees.start_tree(slot, stream)), kept.target)
                }
                (Ok(tuple), Some((failure, attempts))) => {
                    let letter = DeadLetter {
                        tuple,
                        failure,
                        attempts,
                    };
                    letters.push((letter, trees.start_tree(slot, letter_stream)), None);
                }
                (Err(panic), _) => {
                    let failure = sends.task.shared.failure(FailureKind::Panicked);
                    trees.conclude(slot, Some(failure.with_message(panic.0)));
                }
            }
        }
        self.fresh.dispatch.send(tuples, sends);
        self.letters.send(letters, sends);
    }
}

impl<T: Tuple, Id: Send + 'static> StreamOutput<Trees<Id>> for ReplayingOutput<T, Id> {
    fn drain(&mut self, trees: &mut Trees<Id>, sends: &mut PendingSends) {
        if !sends.discarding {
            for stream in [self.fresh.dispatch.stream(), self.letters.stream()] {
                for (slot, outcome) in trees.take_ended_attempts(stream) {
                    self.decide(slot, outcome, trees);
                }
            }
            self.replay_due(trees, sends);
        }
        if let Some(load) = self.fresh.take(trees, sends) {
            self.keep(&load);
            self.fresh.dispatch.send(load, sends);
        }
    }

    fn backlog(&self) -> Backlog {
        self.fresh.backlog()
    }
}
