//! The bolt that sees whole windows.

#![expect(unused_variables, reason = "users copy the names of parameters")]

use super::context::TaskContext;
use super::output::Collector;
use super::port::Component;
use super::window::Window;
use crate::error::Result;
use crate::store::StateKey;

/// A bolt that is called with each window of its input. Write each method as an `async fn`.
///
/// An input is acked as soon as no window needs it, and does not time out until then. The windows
/// that are open when a finite topology ends fire as they are.
///
/// ```
/// use std::time::Duration;
/// use storm_core::prelude::*;
///
/// #[derive(Clone, Tuple)]
/// struct Reading {
///     sensor: u32,
///     millis: i64,
///     celsius: f64,
/// }
///
/// #[bolt(output = Reading)]
/// struct Median;
///
/// impl WindowedBolt for Median {
///     type Input = Reading;
///     type Key = u32;
///
///     async fn execute(&mut self, window: Window<'_, Reading, u32>, out: &mut Collector<Self>) -> Result<()> {
///         let mut readings = Vec::from_iter(window.iter());
///         readings.sort_by(|a, b| a.celsius.total_cmp(&b.celsius));
///         out.emit(readings[readings.len() / 2].clone()).await;
///         Ok(())
///     }
/// }
///
/// # let mut t = TopologyBuilder::new();
/// # let readings = t.spout_iter("readings", Vec::<Reading>::new()).output();
/// t.bolt("median", Median)
///     .tumbling_window(Duration::from_secs(60))
///     .event_time(|reading| reading.millis)
///     .lag(Duration::from_secs(5))
///     .parallelism(4)
///     .fields(&readings, Reading::SENSOR);
/// # t.build().unwrap();
/// ```
#[doc(alias = "IWindowedBolt", alias = "BaseWindowedBolt")]
pub trait WindowedBolt: Component {
    /// What the bolt takes. It can subscribe to any stream of `T` where `Input: From<T>`.
    type Input: Send + Sync + 'static;

    /// The type of the fields that every input is grouped by. Each key has windows of its own.
    /// With `()` there is one series of windows for the whole task, under any grouping.
    type Key: StateKey;

    /// Runs once in each task before its first input, and again after each restart. An error
    /// at the first start fails the start of the topology.
    fn prepare(
        &mut self,
        cx: &TaskContext,
        out: &mut Collector<Self>,
    ) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }

    /// Handles one window, which is never empty. Emits are anchored to all of its tuples, and `Err`
    /// fails those. A panic fails the tuples of every open window and restarts the task.
    fn execute(
        &mut self,
        window: Window<'_, Self::Input, Self::Key>,
        out: &mut Collector<Self>,
    ) -> impl Future<Output = Result<()>> + Send;

    /// Hears of a key's first empty window after one that had tuples, which are now
    /// [`expired`](Window::expired). It serves a bolt that keeps running totals. Emits from here
    /// have no anchor.
    fn emptied(
        &mut self,
        window: Window<'_, Self::Input, Self::Key>,
        out: &mut Collector<Self>,
    ) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }

    /// Runs every tick period, if the bolt has one. Emits from here have no anchor.
    fn tick(&mut self, out: &mut Collector<Self>) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }

    /// Runs after the last window. When a topology ends or drains, what is emitted here arrives.
    fn cleanup(&mut self, out: &mut Collector<Self>) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }
}

/// The kind of a [`WindowedBolt`].
#[derive(Debug)]
pub enum WindowedKind {}
