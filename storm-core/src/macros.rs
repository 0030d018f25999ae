//! The attributes that declare components.

/// Declares a bolt: a struct that implements a bolt trait, or an `async fn`.
///
/// # On a function
/// The function becomes a constructor of the same name, which returns a
/// [`ConcurrentBolt`](crate::ConcurrentBolt). Its emits are anchored to its input, which is acked
/// when it returns. It may return a `Result<()>`, whose `Err` fails the input.
///
/// ```
/// use storm_core::prelude::*;
///
/// #[derive(Clone, Tuple)]
/// struct Number {
///     value: i64,
/// }
///
/// #[bolt]
/// async fn scale(n: Number, out: &mut Output<Number>, factor: &i64) {
///     out.emit(Number { value: n.value * factor }).await;
/// }
///
/// #[bolt(streams(even = Number, odd = Number))]
/// async fn sort(n: Number, out: &mut Collector<Self>) {
///     let stream = if n.value % 2 == 0 { &mut out.even } else { &mut out.odd };
///     stream.emit(n).await;
/// }
///
/// let mut t = TopologyBuilder::new();
/// # #[spout]
/// # async fn one(out: &mut SpoutOutput<Number>) { out.emit(Number { value: 1 }).await }
/// # let numbers = t.spout("numbers", one()).output();
/// let scaled = t.bolt("scale", scale(3)).shuffle(&numbers).output();
/// t.bolt("sort", sort()).shuffle(&scaled);
/// # t.build().unwrap();
/// ```
///
/// The input comes first. The other parameters are optional, in any order:
///
/// | Parameter | Meaning |
/// |---|---|
/// | `&mut Output<T>` | The stream to emit on. With `streams(..)`, `&mut Collector<Self>` |
/// | `&TaskContext` | The task that runs the call |
/// | any other `&T` | A setting: an argument of the constructor, kept as a field (see below). `&str`, `&[T]` and `&Path` are kept in their owned forms |
///
/// The bolt's type is named after the function: `ScaleFn` for `scale`.
///
/// # On a struct
/// The attribute declares the streams and options. Implement [`BasicBolt`](crate::BasicBolt),
/// [`RichBolt`](crate::RichBolt) or [`ConcurrentBolt`](crate::ConcurrentBolt) for the behaviour.
///
/// ```
/// use storm_core::prelude::*;
///
/// #[derive(Clone, Tuple)]
/// struct Number {
///     value: i64,
/// }
///
/// #[bolt(streams(high(id = "geThan") = Number, counts = Number), tick = "5s")]
/// struct Filter {
///     threshold: i64,
///     #[transient]
///     seen: i64,
/// }
///
/// impl BasicBolt for Filter {
///     type Input = Number;
///
///     async fn execute(&mut self, n: Number, out: &mut Collector<Self>) -> Result<()> {
///         self.seen += 1;
///         if n.value >= self.threshold {
///             out.high.emit(n).await;
///         }
///         Ok(())
///     }
///
///     async fn tick(&mut self, out: &mut Collector<Self>) -> Result<()> {
///         out.counts.emit(Number { value: self.seen }).await;
///         Ok(())
///     }
/// }
/// ```
///
/// # Options
/// | Option | Meaning |
/// |---|---|
/// | `output = T` | One stream of `T`, with the id `default`. The collector is that stream |
/// | `streams(name = T, other(id = "otherId") = U)` | Several streams. The collector is a generated struct, `FilterStreams` for `Filter`, with a field for each. An id defaults to the name |
/// | `tick = "5s"` | How often `tick` runs |
/// | `parallelism = 4` | How many executors run the bolt |
/// | `concurrency = 50` | How many calls of a function or `ConcurrentBolt` may be in flight in each task |
/// | `blocking` | The bolt blocks its thread, so it must not share one with other tasks |
/// | `holds_inputs` | The bolt may keep an input unacked until later ones arrive |
/// | `config("key" = value, ..)` | Storm settings for this component |
///
/// The streams are fixed here; the builder can override the rest.
///
/// # Fields
/// The value given to the builder is copied to each task, and again after a panic.
///
/// | Field or setting | Must be | Each task gets |
/// |---|---|---|
/// | unmarked | `Clone`, `Serialize` and `Deserialize` | A copy, which travels to Storm |
/// | `#[transient]` | `Default` | The default value |
/// | `#[shared]` | `Clone` | A clone of this process's handle. On Storm each process builds its own |
///
/// For any other field, such as a connection, build the bolt in each task with
/// [`bolt_with`](crate::TopologyBuilder::bolt_with), which asks nothing of the fields.
pub use storm_macros::bolt;
/// Declares a spout: a struct that implements [`Spout`](crate::Spout), or an `async fn`.
///
/// A function becomes a constructor of the same name. Its body runs once in each task, and the
/// spout ends when it returns. It emits on a `&mut SpoutOutput<T>`, or with `streams(..)` on a
/// `&mut SpoutCollector<Self>`. Like a [`#[bolt]`](macro@crate::bolt) function it may take a
/// `&TaskContext` and settings, and return a `Result<()>`.
///
/// An error fails the run, once what was emitted has been processed. After a panic the function is
/// called again, until it has panicked three times in a row at one place past its first emit.
///
/// ```
/// use storm_core::prelude::*;
///
/// #[derive(Clone, Tuple)]
/// struct Number {
///     value: u64,
/// }
///
/// #[spout(parallelism = 2)]
/// async fn numbers(out: &mut SpoutOutput<Number>, limit: &u64) {
///     for value in 0..*limit {
///         out.emit_tracked(Number { value }, ()).await;
///     }
/// }
///
/// let mut t = TopologyBuilder::new();
/// let numbers = t.spout("numbers", numbers(1000)).output();
/// t.retry(&numbers, Retry::times(3));
/// # t.build().unwrap();
/// ```
///
/// Only a tracked tuple is replayed: a plain `emit` is at most once.
///
/// To hear acks and fails, put the attribute on a struct and implement [`Spout`](crate::Spout),
/// which has an example.
///
/// The options are `output`, `streams`, `parallelism`, `blocking` and `config`. They, and the
/// rules for fields and settings, are those of [`#[bolt]`](macro@crate::bolt#options); the
/// factory is [`spout_with`](crate::TopologyBuilder::spout_with).
pub use storm_macros::spout;
