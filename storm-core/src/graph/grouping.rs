//! How a stream is shared among a bolt's tasks.

use crate::channel::Batch;

/// The grouping of one subscription.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Grouping {
    /// Round robin.
    Shuffle,
    /// Round robin, among the tasks of the sender's worker if there are any.
    LocalOrShuffle,
    /// As the runtime likes.
    None,
    /// To the task with the sender's own index. If the numbers of tasks differ, it is a `Shuffle`, unless that
    /// would reorder the results of an operator with keys.
    Forward,
    /// By the hash of these fields.
    Fields(Vec<String>),
    /// To the less used of two tasks, by the hash of these fields.
    PartialKey(Vec<String>),
    /// To every task.
    All,
    /// To the task with the lowest id.
    Global,
    /// To the task that the sender names.
    Direct,
    /// By a [`CustomGrouping`].
    Custom,
}

/// Chooses the tasks that get each tuple. Every sending task has a clone of its own.
///
/// A closure of the same shape is one too.
#[doc(alias = "CustomStreamGrouping")]
pub trait CustomGrouping<T>: Send + 'static {
    /// Pushes onto `chosen` the index, below `task_count`, of each task that gets `tuple`: none,
    /// one or several. An index out of range, or a panic, fails the tuple.
    #[doc(alias = "chooseTasks")]
    fn choose(&mut self, tuple: &T, task_count: usize, chosen: &mut Vec<usize>);
}

impl<T, F: FnMut(&T, usize, &mut Vec<usize>) + Send + 'static> CustomGrouping<T> for F {
    fn choose(&mut self, tuple: &T, task_count: usize, chosen: &mut Vec<usize>) {
        self(tuple, task_count, chosen);
    }
}

/// A [`CustomGrouping`], for the tuple at an index of a batch.
pub(crate) type ChooseTasks = Box<dyn FnMut(&Batch, usize, usize, &mut Vec<usize>) + Send>;

/// Makes the clone of one sending task.
pub(crate) type MakeGrouping = Box<dyn Fn() -> ChooseTasks + Send + Sync>;
