//! The bolt that keeps a value for each key.

#![expect(unused_variables, reason = "users copy the names of parameters")]

use super::context::TaskContext;
use super::entry::Entry;
use super::output::Collector;
use super::port::Component;
use super::state::State;
use super::timer::Timer;
use crate::error::Result;
use crate::store::{StateKey, StateValue};

/// A bolt with one stored value for each key. The key is the one that its inputs are grouped by
/// with [`fields`](crate::BoltDeclarer::fields), so only one task ever writes it. Write each
/// method as an `async fn`.
///
/// An input is acked once its change is committed to the topology's [`Store`](crate::state::Store), many
/// to a commit. After a crash it may be replayed although it was committed, so updates happen at
/// least once.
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
/// impl StatefulBolt for Count {
///     type Input = Word;
///     type Key = Text;
///     type Value = u64;
///
///     async fn execute(&mut self, _: Word, count: &mut Entry<'_, Text, u64>, _: &mut Collector<Self>) -> Result<()> {
///         *count.or_default() += 1;
///         Ok(())
///     }
/// }
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<()> {
/// let store = Store::memory();
/// let mut t = TopologyBuilder::new();
/// t.store(store.clone());
/// let words = ["to", "be", "to"].map(|text| Word { text: text.into() });
/// let words = t.spout_iter("words", words).output();
/// t.bolt("count", Count).parallelism(2).fields(&words, Word::TEXT);
/// t.build()?.run().await?;
///
/// assert_eq!(store.read::<Text, u64>("count").await?["to"], 2);
/// # Ok(())
/// # }
/// ```
#[doc(alias = "IStatefulBolt", alias = "BaseStatefulBolt")]
pub trait StatefulBolt: Component {
    /// What the bolt takes. It can subscribe to any stream of `T` where `Input: From<T>`.
    type Input: Send + 'static;

    /// The type of the field that every input is grouped by, or a tuple for several fields.
    type Key: StateKey;

    /// What is kept for each key.
    type Value: StateValue;

    /// Runs once in each task when its keys have been loaded, and again after each restart.
    #[doc(alias = "initState")]
    fn prepare(
        &mut self,
        cx: &TaskContext,
        state: &State<Self::Key, Self::Value>,
        out: &mut Collector<Self>,
    ) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }

    /// Handles one input, with the entry of its key. Emits are anchored to it and leave at once.
    ///
    /// `Err` fails the input but does not undo a change, so change the entry last. A panic fails
    /// every input that is not yet committed, and the task restarts from the store.
    fn execute(
        &mut self,
        input: Self::Input,
        entry: &mut Entry<'_, Self::Key, Self::Value>,
        out: &mut Collector<Self>,
    ) -> impl Future<Output = Result<()>> + Send;

    /// Handles a [timer](Entry::set_timer), with the entry of its key. Emits from here have no anchor.
    ///
    /// After an `Err` the timer fires again a second later, and after a crash it may fire twice. When the
    /// input ends, the timers that are set by then fire at once, unless the topology is
    /// [suspended](crate::TopologyHandle::suspend).
    #[doc(alias = "onTimer", alias = "punctuate")]
    fn on_timer(
        &mut self,
        timer: Timer,
        entry: &mut Entry<'_, Self::Key, Self::Value>,
        out: &mut Collector<Self>,
    ) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }

    /// Runs every tick period, if the bolt has one. Emits from here have no anchor.
    fn tick(
        &mut self,
        state: &mut State<Self::Key, Self::Value>,
        out: &mut Collector<Self>,
    ) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }

    /// Runs after the last input. When a topology ends or drains, what is emitted here arrives.
    fn cleanup(
        &mut self,
        state: &State<Self::Key, Self::Value>,
        out: &mut Collector<Self>,
    ) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }
}

/// The kind of a [`StatefulBolt`].
#[derive(Debug)]
pub enum StatefulKind {}
