//! The bolt that aggregates its windows as tuples come.

#![expect(unused_variables, reason = "users copy the names of parameters")]

use super::context::TaskContext;
use super::output::Collector;
use super::port::Component;
use super::window::Bounds;
use crate::error::Result;
use crate::store::{StateKey, StateValue};

/// A bolt that folds each input into its window's accumulator, and keeps no tuples. Its memory
/// follows the number of keys, and any max pending suits it.
///
/// An input is acked once its accumulator is committed to the topology's
/// [`Store`](crate::state::Store), long before the window fires. So the store is what keeps an open
/// window: the one in memory loses it if the process dies.
///
/// ```
/// use std::time::Duration;
/// use storm_core::prelude::*;
///
/// #[derive(Clone, Tuple)]
/// struct Sale {
///     shop: Text,
///     cents: u64,
/// }
///
/// #[bolt(output = Sale)]
/// struct Takings;
///
/// impl FoldBolt for Takings {
///     type Input = Sale;
///     type Key = Text;
///     type Accumulator = u64;
///
///     fn fold(&mut self, cents: &mut u64, sale: &Sale) -> Result<()> {
///         *cents += sale.cents;
///         Ok(())
///     }
///
///     fn merge(&mut self, cents: &mut u64, later: &u64) {
///         *cents += later;
///     }
///
///     async fn finish(&mut self, shop: &Text, _: Bounds, cents: u64, out: &mut Collector<Self>) -> Result<()> {
///         out.emit(Sale { shop: shop.clone(), cents }).await;
///         Ok(())
///     }
/// }
///
/// # let mut t = TopologyBuilder::new();
/// # let sales = t.spout_iter("sales", Vec::<Sale>::new()).output();
/// t.bolt("takings", Takings)
///     .sliding_window(Duration::from_secs(3600), Duration::from_secs(60))
///     .fields(&sales, Sale::SHOP);
/// # t.build().unwrap();
/// ```
#[doc(alias = "IStatefulWindowedBolt", alias = "BaseStatefulWindowedBolt")]
pub trait FoldBolt: Component {
    /// What the bolt takes. It can subscribe to any stream of `T` where `Input: From<T>`.
    type Input: Send + 'static;

    /// The type of the fields that every input is grouped by. Each key has windows of its own.
    /// A bolt with one task and no such grouping has the key `()`.
    type Key: StateKey;

    /// What a window comes to. It starts from its default, which must change nothing when merged.
    type Accumulator: StateValue + Default;

    /// Runs once in each task when its open windows have been loaded, and again after each restart.
    fn prepare(
        &mut self,
        cx: &TaskContext,
        out: &mut Collector<Self>,
    ) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }

    /// Adds one input, in order of arrival. It is called once, however many windows the input is in.
    ///
    /// `Err` fails the input but does not undo a change, so change the accumulator last. A panic
    /// fails every input that is not yet committed, and the task restarts from the store.
    fn fold(&mut self, accumulator: &mut Self::Accumulator, input: &Self::Input) -> Result<()>;

    /// Adds what a later stretch has come to: a part of a sliding window, or a session that a
    /// tuple has joined to this one. Tumbling windows never need it.
    fn merge(&mut self, accumulator: &mut Self::Accumulator, later: &Self::Accumulator);

    /// Handles a window that has had input. Write it as an `async fn`.
    ///
    /// If the topology has a store or the source replays, the total is committed first. An emit that
    /// fails is then sent again, and after an `Err` the call is repeated.
    fn finish(
        &mut self,
        key: &Self::Key,
        bounds: Bounds,
        accumulator: Self::Accumulator,
        out: &mut Collector<Self>,
    ) -> impl Future<Output = Result<()>> + Send;

    /// Runs every tick period, if the bolt has one.
    fn tick(&mut self, out: &mut Collector<Self>) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }

    /// Runs after the last window. When a topology ends or drains, what is emitted here arrives.
    fn cleanup(&mut self, out: &mut Collector<Self>) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }
}

/// The kind of a [`FoldBolt`].
#[derive(Debug)]
pub enum FoldKind {}
