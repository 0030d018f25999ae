//! The bolt that lives for one batch.

#![expect(unused_variables, reason = "users copy the names of parameters")]

use super::context::TaskContext;
use super::output::Collector;
use super::port::Component;
use crate::channel::Attempt;
use crate::error::Result;

/// A bolt of which each task makes a fresh copy for each attempt at a batch. All its inputs must
/// come from one [`BatchSpout`](super::BatchSpout), directly or through other batch bolts. Write
/// each method as an `async fn`.
///
/// An error or a panic in any method fails the attempt. That batch and all later ones are then
/// replayed, and their instances are dropped without `finish_batch`.
///
/// ```
/// use storm_core::prelude::*;
///
/// #[derive(Clone, Tuple)]
/// struct Number {
///     value: u64,
/// }
///
/// #[bolt(output = Number)]
/// struct Sum {
///     #[transient]
///     sum: u64,
/// }
///
/// impl BatchBolt for Sum {
///     type Input = Number;
///
///     async fn execute(&mut self, n: Number, _: &mut Collector<Self>) -> Result<()> {
///         self.sum += n.value;
///         Ok(())
///     }
///
///     async fn finish_batch(&mut self, out: &mut Collector<Self>) -> Result<()> {
///         out.emit(Number { value: self.sum }).await;
///         Ok(())
///     }
/// }
/// ```
#[doc(
    alias = "IBatchBolt",
    alias = "BaseBatchBolt",
    alias = "BaseTransactionalBolt"
)]
pub trait BatchBolt: Component {
    /// What the bolt takes. It can subscribe to any stream of `T` where `Input: From<T>`.
    type Input: Send + 'static;

    /// Whether `finish_batch` is a commit: it then waits until the whole batch has been processed
    /// and every earlier one is committed. Batch bolts after a committer finish in the commit too.
    ///
    /// A commit that fails anywhere is repeated everywhere, so compare [`Attempt::txid`] with the
    /// one that was last written.
    #[doc(alias = "ICommitter")]
    const COMMITTER: bool = false;

    /// Runs first, in each instance.
    fn prepare(
        &mut self,
        attempt: Attempt,
        cx: &TaskContext,
    ) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }

    /// Handles one tuple of the batch.
    fn execute(
        &mut self,
        input: Self::Input,
        out: &mut Collector<Self>,
    ) -> impl Future<Output = Result<()>> + Send;

    /// Runs once every upstream task is done and all its tuples have been executed here, even if
    /// there were none.
    #[doc(alias = "finishBatch")]
    fn finish_batch(
        &mut self,
        out: &mut Collector<Self>,
    ) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }
}

/// The kind of a [`BatchBolt`].
#[derive(Debug)]
pub enum BatchKind {}
