//! The copies of a stream's tuples that are in flight, from which a failed one is replayed.

use super::replay_budget::{Generation, ReplayBudget};
use super::root_table::{BLOCK, RootTable, Run};
use crate::ack::{Failure, Root};
use crate::channel::{Batch, Codec, Copies, Stamp, TaskId};
use crate::runtime::output::StagedRecords;
use crate::runtime::task::Task;

/// What has happened to a tuple in its earlier attempts.
pub(super) struct History {
    /// The root of its first attempt.
    pub(super) key: Root,
    /// The failures of the tuple, or of its dead letter once there is one.
    pub(super) failures: u32,
    /// The last failure and the number of attempts, once the retries are used up.
    pub(super) final_failure: Option<(Failure, u32)>,
}

impl History {
    pub(super) fn of(key: Root) -> Self {
        Self {
            key,
            failures: 0,
            final_failure: None,
        }
    }
}

/// A tuple between two attempts.
pub(super) struct Kept {
    /// A batch of one.
    pub(super) tuple: Batch,
    pub(super) bytes: usize,
    pub(super) target: Option<TaskId>,
    /// What a window's result has inherited.
    pub(super) stamp: Stamp,
    /// Whether its attempt has gone past every combiner.
    pub(super) is_alone: bool,
    pub(super) history: History,
}

/// The copies of one block of roots.
struct Block {
    copies: Box<dyn Copies>,
    generation: Generation,
    is_alone: bool,
}

/// What is known of one tuple of a block.
struct Attempt {
    /// Its place among the copies.
    index: u32,
    bytes: u32,
    target: Option<TaskId>,
    stamp: Stamp,
    /// `None` in its first attempt.
    history: Option<Box<History>>,
}

pub(super) struct InFlight {
    table: RootTable<Block, Attempt>,
    pub(super) budget: ReplayBudget,
}

impl InFlight {
    pub(super) fn new(task: &Task) -> Self {
        Self {
            table: RootTable::new(),
            budget: ReplayBudget::new(task),
        }
    }

    /// Files a copy of each tracked record under its root. `histories` is empty, or has one for each record.
    pub(super) fn keep(
        &mut self,
        staged: &StagedRecords,
        codec: &dyn Codec,
        mut histories: Vec<Option<History>>,
        is_alone: bool,
    ) {
        let records = &staged.records;
        // The roots of one pump are consecutive, and begin with a block.
        for indices in records.tracked_indices().chunks(BLOCK as usize) {
            let mut sizes = vec![0; indices.len()];
            let copies = codec.keep(records, indices, &mut sizes);
            let attempts = Vec::from_iter((0..).zip(indices).zip(sizes).map(
                |((place, &index), bytes)| {
                    Attempt {
                        index: place,
                        bytes,
                        target: staged.target(index),
                        stamp: staged.stamps.get(index).copied().unwrap_or(Stamp::NONE),
                        history: histories
                            .get_mut(index)
                            .and_then(Option::take)
                            .map(Box::new),
                    }
                },
            ));
            let bytes = attempts.iter().map(|attempt| attempt.bytes as usize);
            let block = Block {
                copies,
                generation: self.budget.note_sent(bytes.sum()),
                is_alone,
            };
            if let Some(first) = records.root(indices[0]) {
                self.table.insert(first, block, attempts.into_iter());
            }
        }
    }

    /// Drops the copies of attempts that are over. `conclude` gets their tuples' keys, and the final
    /// failure of one whose attempt was a dead letter.
    pub(super) fn release(&mut self, roots: Run, mut conclude: impl FnMut(Run, Option<Failure>)) {
        self.table
            .update(roots.first, roots.length, |block, first, attempts| {
                let index_of =
                    |attempt: Option<&Attempt>| attempt.map_or(0, |it| it.index as usize);
                let (start, last) = (
                    index_of(attempts.iter().flatten().next()),
                    index_of(attempts.iter().flatten().next_back()),
                );
                block.copies.release(start..last + 1);
                let bytes = attempts
                    .iter()
                    .flatten()
                    .map(|attempt| attempt.bytes as usize);
                self.budget.note_ended(block.generation, bytes.sum());
                if attempts
                    .iter()
                    .flatten()
                    .all(|attempt| attempt.history.is_none())
                {
                    conclude(
                        Run {
                            first,
                            length: attempts.len() as u64,
                        },
                        None,
                    );
                } else {
                    for (steps, attempt) in (0..).zip(attempts.iter_mut().flatten()) {
                        let history = attempt
                            .history
                            .take()
                            .map_or(History::of(first.plus(steps)), |it| *it);
                        conclude(
                            Run::of_one(history.key),
                            history.final_failure.map(|(failure, _)| failure),
                        );
                    }
                }
                attempts.iter_mut().filter_map(Option::take).count()
            });
    }

    /// Takes the copy of an attempt that has failed. Gives only the tuple's key if its `clone` has panicked.
    pub(super) fn take(&mut self, root: Root) -> Result<Kept, Root> {
        let mut taken = Err(root);
        self.table.update(root, 1, |block, _, attempts| {
            let Some(attempt) = attempts.first_mut().and_then(Option::take) else {
                return 0;
            };
            let history = attempt.history.map_or(History::of(root), |it| *it);
            self.budget
                .note_ended(block.generation, attempt.bytes as usize);
            taken = match block.copies.take(attempt.index as usize) {
                None => Err(history.key),
                Some(tuple) => Ok(Kept {
                    tuple,
                    bytes: attempt.bytes as usize,
                    target: attempt.target,
                    stamp: attempt.stamp,
                    is_alone: block.is_alone,
                    history,
                }),
            };
            1
        });
        taken
    }
}
