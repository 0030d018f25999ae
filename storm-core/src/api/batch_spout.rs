//! The source of replayable batches.

#![expect(unused_variables, reason = "users copy the names of parameters")]

use std::time::Duration;

use super::context::TaskContext;
use super::output::Collector;
use super::port::Component;
use crate::channel::Attempt;
use crate::error::Result;
use crate::store::StateValue;

/// A source that is read in batches, each described by a small plan such as a range of offsets.
/// Declare it with `#[spout]`, add it with
/// [`batch_spout`](crate::TopologyBuilder::batch_spout), and write each method as an `async fn`.
///
/// One copy, the coordinator, makes the plans. They are kept in the topology's
/// [`Store`](crate::state::Store) until their batch is committed, so a new run goes on where the
/// last one stopped. The other copies, as many as the parallelism, emit their shares of each plan.
///
/// ```
/// use std::ops::Range;
/// use storm_core::prelude::*;
///
/// #[derive(Clone, Tuple)]
/// struct Number {
///     value: u64,
/// }
///
/// #[spout(output = Number)]
/// struct Numbers {
///     end: u64,
/// }
///
/// impl BatchSpout for Numbers {
///     type Plan = Range<u64>;
///
///     async fn plan(&mut self, previous: Option<&Range<u64>>) -> Result<NextBatch<Range<u64>>> {
///         let start = previous.map_or(0, |range| range.end);
///         Ok(match start < self.end {
///             true => NextBatch::Ready(start..self.end.min(start + 1_000)),
///             false => NextBatch::End,
///         })
///     }
///
///     async fn emit(&mut self, range: Range<u64>, _: Attempt, cx: &TaskContext, out: &mut Collector<Self>) -> Result<()> {
///         for value in range.skip(cx.task_index()).step_by(cx.task_count()) {
///             out.emit(Number { value }).await;
///         }
///         Ok(())
///     }
/// }
/// ```
#[doc(
    alias = "ITransactionalSpout",
    alias = "IOpaquePartitionedTransactionalSpout",
    alias = "ITridentSpout"
)]
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a batch spout",
    label = "implement `BatchSpout` for it, or add it with `spout`"
)]
pub trait BatchSpout: Component {
    /// Says which tuples a batch has, and where the next one starts.
    type Plan: StateValue + Clone;

    /// By default a replay has the same plan, which must give the same tuples. An opaque spout
    /// promises less: [`plan`](Self::plan) is asked again, and the replay may hold other tuples.
    const OPAQUE: bool = false;

    /// Runs once in the coordinator and in each emitting task, and again after each restart. An
    /// error at the first start fails the start of the topology.
    fn open(&mut self, cx: &TaskContext) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }

    /// Plans the batch after `previous`, in the coordinator. Commits wait meanwhile, so return
    /// [`NextBatch::Wait`] rather than wait for input here. An error is reported, and it is asked
    /// again a little later.
    #[doc(alias = "initializeTransaction", alias = "isReady")]
    fn plan(
        &mut self,
        previous: Option<&Self::Plan>,
    ) -> impl Future<Output = Result<NextBatch<Self::Plan>>> + Send;

    /// Emits this task's share of a batch: that of [`TaskContext::task_index`] among
    /// [`TaskContext::task_count`]. An error fails the attempt.
    #[doc(alias = "emitBatch")]
    fn emit(
        &mut self,
        plan: Self::Plan,
        attempt: Attempt,
        cx: &TaskContext,
        out: &mut Collector<Self>,
    ) -> impl Future<Output = Result<()>> + Send;

    /// Runs in the coordinator once a batch will never be replayed. A crash can skip this call.
    #[doc(alias = "success", alias = "cleanupBefore")]
    fn committed(&mut self, plan: &Self::Plan) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }

    /// Runs last, in the coordinator and in each emitting task.
    fn close(&mut self) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }
}

/// What [`BatchSpout::plan`] has found.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum NextBatch<Plan> {
    /// The next batch.
    Ready(Plan),
    /// Nothing yet: ask again after this long.
    Wait(Duration),
    /// The source has ended. The spout ends once every batch is committed.
    End,
}
