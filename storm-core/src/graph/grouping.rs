//! How a stream is shared among a bolt's tasks.

use crate::ack::Record;
use crate::tuple::Key;
use crate::tuple::key::CompareField;
use crate::unwind::catch;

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

/// The typed half of a grouping that looks at tuples.
pub(crate) enum Partitioner<T> {
    Key(std::sync::Arc<dyn HashKeys<T>>),
    Custom(Box<dyn Fn() -> Box<dyn CustomGrouping<T>> + Send + Sync>),
}

/// A [`Key`], erased once per batch.
pub(crate) trait HashKeys<T>: Send + Sync {
    /// Pushes a hash for each record. Those that have none are listed in the result, with why.
    fn hash_all(&self, records: &[Record<T>], hashes: &mut Vec<u64>) -> Vec<(usize, String)>;

    fn sampled_fields(&self) -> Vec<CompareField<T>>;
}

impl<T, K: Key<T>> HashKeys<T> for K {
    fn hash_all(&self, records: &[Record<T>], hashes: &mut Vec<u64>) -> Vec<(usize, String)> {
        let mut unhashable = Vec::new();
        hashes.extend(records.iter().enumerate().map(|(index, (tuple, _))| {
            let problem = match catch(|| self.hash(tuple)) {
                Ok(Ok(hash)) => return hash,
                Ok(Err(error)) => error.to_string(),
                Err(panic) => format!("panicked: {}", panic.0),
            };
            unhashable.push((index, problem));
            0
        }));
        unhashable
    }

    fn sampled_fields(&self) -> Vec<CompareField<T>> {
        self.fields_to_sample()
    }
}
