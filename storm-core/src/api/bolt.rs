//! The basic, concurrent and rich bolts.

#![expect(unused_variables, reason = "users copy the names of parameters")]

use super::context::TaskContext;
use super::output::Collector;
use super::port::Component;
use super::rich_output::RichCollector;
use super::sink::EncodedSink;
use crate::error::Result;
use crate::task::Ticket;

/// A bolt that handles one input at a time. Its emits are anchored to that input, which is acked
/// when `execute` returns `Ok`. Write each method as an `async fn`.
///
/// ```
/// use storm_core::prelude::*;
///
/// #[derive(Clone, Tuple)]
/// struct Number {
///     value: i64,
/// }
///
/// #[bolt(output = Number)]
/// struct RunningSum {
///     #[transient]
///     sum: i64,
/// }
///
/// impl BasicBolt for RunningSum {
///     type Input = Number;
///
///     async fn execute(&mut self, n: Number, out: &mut Collector<Self>) -> Result<()> {
///         self.sum += n.value;
///         out.emit(Number { value: self.sum }).await;
///         Ok(())
///     }
/// }
/// ```
#[doc(alias = "IBasicBolt", alias = "BaseBasicBolt")]
pub trait BasicBolt: Component {
    /// What the bolt takes. It can subscribe to any stream of `T` where `Input: From<T>`.
    type Input: Send + 'static;

    /// Runs once in each task before its first input, and again after each restart. An error
    /// at the first start fails the start of the topology.
    fn prepare(
        &mut self,
        cx: &TaskContext,
        out: &mut Collector<Self>,
    ) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }

    /// Handles one input. `Ok` acks it. `Err` fails it and is reported, and the task goes on. A
    /// panic fails it and restarts the task.
    fn execute(
        &mut self,
        input: Self::Input,
        out: &mut Collector<Self>,
    ) -> impl Future<Output = Result<()>> + Send;

    /// Runs every tick period, if the bolt has one. Emits from here have no anchor.
    fn tick(&mut self, out: &mut Collector<Self>) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }

    /// Runs after the last input. When a topology ends or drains, what is emitted here arrives.
    fn cleanup(&mut self, out: &mut Collector<Self>) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }
}

type IntoSink<B> = fn(B) -> EncodedSink<<B as RichBolt>::Input>;

/// A bolt that settles each input's [`Ticket`] when and where it likes, and names the anchors of
/// each emit. Write each method as an `async fn`.
///
/// ```
/// use storm_core::prelude::*;
///
/// #[derive(Clone, Tuple)]
/// struct Number {
///     value: i64,
/// }
///
/// /// Emits a sum each second, anchored to all that went into it.
/// #[bolt(output = Number, tick = "1s")]
/// struct Sum {
///     #[transient]
///     sum: i64,
///     #[transient]
///     tickets: Vec<Ticket>,
/// }
///
/// impl RichBolt for Sum {
///     type Input = Number;
///
///     async fn execute(&mut self, n: Number, ticket: Ticket, _: &mut RichCollector<Self>) -> Result<()> {
///         self.sum += n.value;
///         self.tickets.push(ticket);
///         Ok(())
///     }
///
///     async fn tick(&mut self, out: &mut RichCollector<Self>) -> Result<()> {
///         let value = std::mem::take(&mut self.sum);
///         out.emit(&self.tickets, Number { value }).await;
///         self.tickets.drain(..).for_each(Ticket::ack);
///         Ok(())
///     }
/// }
/// ```
#[doc(alias = "IRichBolt", alias = "BaseRichBolt", alias = "IBolt")]
pub trait RichBolt: Component {
    /// What the bolt takes. It can subscribe to any stream of `T` where `Input: From<T>`.
    type Input: Send + 'static;

    /// Set for a bolt that a sink stands in for under checkpoints.
    #[doc(hidden)]
    const INTO_SINK: Option<IntoSink<Self>> = None;

    /// Runs once in each task before its first input, and again after each restart. An error
    /// at the first start fails the start of the topology.
    fn prepare(
        &mut self,
        cx: &TaskContext,
        out: &mut RichCollector<Self>,
    ) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }

    /// Handles one input. `Err` fails it, whatever became of the ticket, and is reported. A panic
    /// fails every ticket that the bolt holds and restarts the task.
    fn execute(
        &mut self,
        input: Self::Input,
        ticket: Ticket,
        out: &mut RichCollector<Self>,
    ) -> impl Future<Output = Result<()>> + Send;

    /// Runs every tick period, if the bolt has one.
    fn tick(&mut self, out: &mut RichCollector<Self>) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }

    /// Runs when the spouts upstream have nothing new to send: settle the tickets that wait for
    /// more input. Replays may still follow, and it runs again after them. Under checkpoints it also
    /// runs whenever one waits for the bolt's tickets.
    fn exhausted(
        &mut self,
        out: &mut RichCollector<Self>,
    ) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }

    /// Runs after the last input. When a topology ends or drains, what is emitted here arrives.
    fn cleanup(
        &mut self,
        out: &mut RichCollector<Self>,
    ) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }
}

/// A bolt like [`BasicBolt`] that can have many calls of `execute` in flight, for work that waits
/// on the network. Set how many with [`concurrency`](crate::BoltDeclarer::concurrency); with the
/// default of one, order is kept. A `#[bolt]` function is one of these.
///
/// ```
/// use std::time::Duration;
/// use storm_core::prelude::*;
///
/// #[derive(Clone, Tuple)]
/// struct Page {
///     url: String,
/// }
///
/// #[bolt(output = Page, concurrency = 50)]
/// struct Delay {
///     millis: u64,
/// }
///
/// impl ConcurrentBolt for Delay {
///     type Input = Page;
///
///     async fn execute(&self, page: Page, out: &mut Collector<Self>) -> Result<()> {
///         tokio::time::sleep(Duration::from_millis(self.millis)).await;
///         out.emit(page).await;
///         Ok(())
///     }
/// }
/// ```
pub trait ConcurrentBolt: Component + Sync {
    /// What the bolt takes. It can subscribe to any stream of `T` where `Input: From<T>`.
    type Input: Send + 'static;

    /// Runs once in each task before its first input, and again after each restart. An error
    /// at the first start fails the start of the topology.
    fn prepare(
        &mut self,
        cx: &TaskContext,
        out: &mut Collector<Self>,
    ) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }

    /// Handles one input. `Ok` acks it. `Err` fails it and is reported, and the task goes on. A
    /// panic fails every input in flight and restarts the task.
    fn execute(
        &self,
        input: Self::Input,
        out: &mut Collector<Self>,
    ) -> impl Future<Output = Result<()>> + Send;

    /// Runs every tick period, if the bolt has one. Emits from here have no anchor.
    fn tick(&self, out: &mut Collector<Self>) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }

    /// Runs after the last input. When a topology ends or drains, what is emitted here arrives.
    fn cleanup(&mut self, out: &mut Collector<Self>) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }
}
