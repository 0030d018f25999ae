//! The committer whose state each batch changes exactly once.

#![expect(unused_variables, reason = "users copy the names of parameters")]

use super::context::TaskContext;
use super::entry::Entry;
use super::output::Collector;
use super::port::Component;
use super::state::State;
use crate::channel::Attempt;
use crate::error::Result;
use crate::store::{StateKey, StateValue};

/// A [committer](super::BatchBolt::COMMITTER) with one stored value for each key, which each batch
/// changes exactly once. Write each method as an `async fn`.
///
/// While a batch is processed, `execute` gathers a change for each key that its inputs are grouped
/// by. In the commit, `apply` adds each change to the stored value. As for any
/// [`BatchBolt`](super::BatchBolt), there is a fresh copy for each attempt, and an error fails it.
///
/// ```
/// use storm_core::prelude::*;
///
/// #[derive(Clone, Tuple)]
/// struct Word {
///     text: Text,
/// }
///
/// #[bolt]
/// struct Count;
///
/// impl TransactionalBolt for Count {
///     type Input = Word;
///     type Key = Text;
///     type Change = u64;
///     type Value = u64;
///
///     async fn execute(&mut self, _: Word, seen: &mut u64) -> Result<()> {
///         *seen += 1;
///         Ok(())
///     }
///
///     async fn apply(&mut self, seen: u64, total: &mut Entry<'_, Text, u64>) -> Result<()> {
///         *total.or_default() += seen;
///         Ok(())
///     }
/// }
/// ```
#[doc(
    alias = "TransactionalMap",
    alias = "OpaqueMap",
    alias = "persistentAggregate"
)]
pub trait TransactionalBolt: Component {
    /// What the bolt takes. It can subscribe to any stream of `T` where `Input: From<T>`.
    type Input: Send + 'static;

    /// The type of the field that every input is grouped by, or a tuple for several fields.
    type Key: StateKey;

    /// What one batch does to one key.
    type Change: Default + Send + 'static;

    /// What is kept for each key.
    type Value: StateValue + Clone;

    /// Transactional state skips the keys that a batch has already changed. Opaque state also keeps
    /// each value from before the batch, and undoes a failed attempt before it applies the replay.
    ///
    /// State is opaque whenever [its spout is](super::BatchSpout::OPAQUE). Set this if the bolts in
    /// between can make a replay differ.
    const OPAQUE: bool = false;

    /// Runs first, in each instance.
    fn prepare(
        &mut self,
        attempt: Attempt,
        cx: &TaskContext,
    ) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }

    /// Adds one tuple of the batch to the change of its key.
    fn execute(
        &mut self,
        input: Self::Input,
        change: &mut Self::Change,
    ) -> impl Future<Output = Result<()>> + Send;

    /// Applies the batch's change to one key's entry. The task stores all its entries or none.
    fn apply(
        &mut self,
        change: Self::Change,
        entry: &mut Entry<'_, Self::Key, Self::Value>,
    ) -> impl Future<Output = Result<()>> + Send;

    /// Runs once the task's changes are stored, with the new value of each key that the batch had.
    /// If the commit fails elsewhere, it runs again for the replay.
    #[doc(alias = "finishBatch", alias = "newValuesStream")]
    fn finish_batch(
        &mut self,
        values: &State<Self::Key, Self::Value>,
        out: &mut Collector<Self>,
    ) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }
}

/// The kind of a [`TransactionalBolt`].
#[derive(Debug)]
pub enum TransactionalKind {}
