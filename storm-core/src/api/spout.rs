//! The source of a topology's tuples.

#![expect(unused_variables, reason = "users copy the names of parameters")]

use futures_core::Stream;

use super::context::TaskContext;
use super::port::Component;
use super::positions::Positions;
use super::spout_output::SpoutCollector;
use crate::ack::{Failure, Root};
use crate::error::Result;

/// A source of tuples. `open` returns a stream to wait on, and `next` turns each of its items
/// into emits. The spout never waits for input itself, so it hears its outcomes promptly. Write
/// each method as an `async fn`.
///
/// The spout ends once its stream has ended and every tracked emit has had its outcome.
///
/// ```
/// use storm_core::prelude::*;
///
/// #[derive(Clone, Tuple)]
/// struct Number {
///     value: u64,
/// }
///
/// #[spout(output = Number)]
/// struct Numbers {
///     limit: u64,
/// }
///
/// impl Spout for Numbers {
///     type Item = u64;
///     type Id = u64;
///
///     async fn open(&mut self, _: &TaskContext) -> Result<impl Stream<Item = u64> + 'static> {
///         Ok(source::iter(0..self.limit))
///     }
///
///     async fn next(&mut self, value: u64, out: &mut SpoutCollector<Self>) -> Result<()> {
///         out.emit_tracked(Number { value }, value).await;
///         Ok(())
///     }
///
///     async fn fail(&mut self, id: u64, _: Failure, out: &mut SpoutCollector<Self>) -> Result<()> {
///         self.next(id, out).await
///     }
/// }
/// ```
///
/// # Errors and panics
/// An error is reported and the task goes on. A panic restarts the task with a fresh spout, which
/// is opened again and hears the outcomes of its predecessor's emits. So let an id name its
/// record, not a place in the spout's own memory.
#[doc(alias = "IRichSpout", alias = "BaseRichSpout", alias = "ISpout")]
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a spout",
    label = "implement `Spout` for it",
    note = "a `#[spout]` function is passed by calling it: `numbers()`"
)]
pub trait Spout: Component {
    /// What the stream of [`open`](Self::open) yields.
    type Item: Send + 'static;

    /// The message id of a tracked emit, which comes back in `ack` or `fail`. It never leaves the
    /// task. Use `()` if there is nothing to remember.
    type Id: Send + 'static;

    /// Set this for a source that forgets a record once it has had its outcome, such as a queue.
    ///
    /// Each stream then has [`Retry::forever`](crate::Retry::forever) unless it is given another
    /// policy, dead letters are replayed until they get through, and max pending defaults to
    /// 100,000. So `fail` is called only for a tuple that was dead-lettered, that is past a limit
    /// with no bolt to take its dead letter, or that was [stopped](crate::FailureKind::Stopped).
    const REPLAYS: bool = false;

    /// Set this for a spout that can run under [checkpoints](crate::TopologyBuilder::checkpoints). Its
    /// `open` must go on from [`TaskContext::positions`], and it must have
    /// [`save_positions`](Self::save_positions).
    ///
    /// A failure then rolls the spout back, so `fail` is called only for a tuple that has used up its
    /// retries. `ack` does not mean that a tuple is in a checkpoint; [`checkpointed`](Self::checkpointed) does.
    const RESUMES: bool = false;

    /// Whether the spout does all its work in one call of `next`, which the task must therefore
    /// pause and cancel from outside.
    #[doc(hidden)]
    const GENERATOR: bool = false;

    /// `false` spares the calls of an `ack` and a `fail` that do nothing.
    #[doc(hidden)]
    const HEARS_OUTCOMES: bool = !Self::GENERATOR;

    /// Tells an id the root of each attempt, before the tuple leaves the task.
    #[doc(hidden)]
    const ON_ATTEMPT: Option<fn(&mut Self::Id, Root)> = None;

    /// Whether a fresh spout would emit again what this one has. It is asked only of a spout that
    /// does not hear its outcomes.
    #[doc(hidden)]
    fn starts_over(&self) -> bool {
        false
    }

    /// Runs once in each task, and again after each restart. An error at the first start fails
    /// the start of the topology. The [`source`](crate::source) module makes simple streams.
    ///
    /// The stream is polled only while the spout is active, below max pending and with room
    /// downstream. It is dropped only when the task ends or restarts.
    fn open(
        &mut self,
        cx: &TaskContext,
    ) -> impl Future<Output = Result<impl Stream<Item = Self::Item> + Send + 'static>> + Send;

    /// Emits any number of tuples for one item of the stream.
    #[doc(alias = "nextTuple")]
    fn next(
        &mut self,
        item: Self::Item,
        out: &mut SpoutCollector<Self>,
    ) -> impl Future<Output = Result<()>> + Send;

    /// The whole tree of a tracked emit is done.
    fn ack(
        &mut self,
        id: Self::Id,
        out: &mut SpoutCollector<Self>,
    ) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }

    /// The tree of a tracked emit has failed. Nothing is replayed unless the spout emits it again,
    /// or its stream has a [`Retry`](crate::Retry).
    fn fail(
        &mut self,
        id: Self::Id,
        failure: Failure,
        out: &mut SpoutCollector<Self>,
    ) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }

    /// Runs before the first `next`, and whenever the topology is activated again.
    fn activate(
        &mut self,
        out: &mut SpoutCollector<Self>,
    ) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }

    /// Runs when the topology is deactivated or begins to drain. Outcomes still arrive.
    fn deactivate(
        &mut self,
        out: &mut SpoutCollector<Self>,
    ) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }

    /// Under checkpoints, sets the position of each part that this task reads: just after the last item
    /// that [`next`](Self::next) has had. Parts that it leaves out keep theirs. An error rolls the
    /// topology back.
    fn save_positions(&mut self, positions: &mut Positions) -> Result<()> {
        Err(crate::Error::from("a spout that sets `RESUMES` needs `save_positions`").fatal())
    }

    /// Runs once the checkpoint with these positions is complete, so nothing before them will be read
    /// again. A crash can skip this call.
    fn checkpointed(&mut self, positions: &Positions) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }

    /// Runs last, after every outcome.
    fn close(&mut self) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }
}
