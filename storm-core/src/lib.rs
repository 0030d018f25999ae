//! Typed, async Storm topologies that run as tokio tasks.
//!
//! Declare tuples with [`#[derive(Tuple)]`](derive@Tuple) and components with
//! [`#[spout]`](macro@spout) and [`#[bolt]`](macro@bolt), wire them with a [`TopologyBuilder`], and
//! [`run`](Topology::run) the result in your own process. The `storm-cluster` crate submits the
//! same topology to Apache Storm.
//!
//! ```
//! use storm_core::prelude::*;
//!
//! #[derive(Clone, Tuple)]
//! struct Word {
//!     text: Text,
//! }
//!
//! #[bolt]
//! async fn shout(word: Word, out: &mut Output<Word>) {
//!     out.emit(Word { text: word.text.to_uppercase() }).await;
//! }
//!
//! #[bolt]
//! async fn print(word: Word) {
//!     println!("{}", word.text);
//! }
//!
//! #[tokio::main]
//! async fn main() -> Result<()> {
//!     let mut t = TopologyBuilder::new();
//!     let words = ["calm", "before"].map(|text| Word { text: text.into() });
//!     let words = t.spout_iter("words", words).output();
//!     let loud = t.bolt("shout", shout()).parallelism(2).shuffle(&words).output();
//!     t.bolt("print", print()).global(&loud);
//!     t.build()?.run().await?;
//!     Ok(())
//! }
//! ```

// Generated code names this crate by its absolute path, in here too.
extern crate self as storm_core;

#[doc(hidden)]
#[path = "macro_support.rs"]
pub mod __private;
mod ack;
mod api;
mod backoff;
pub mod batch;
mod builder;
mod channel;
mod config;
mod error;
#[cfg(feature = "files")]
pub mod file;
mod graph;
mod inline_poll;
#[doc(hidden)]
pub mod internal;
mod local;
mod macros;
mod runtime;
pub mod service;
pub mod source;
pub mod state;
pub mod stats;
mod store;
pub mod stream;
mod sync;
mod task;
pub mod testing;
pub mod tuple;
mod unwind;
pub mod window;

pub use ack::{Failure, FailureKind};
pub use api::{
    BasicBolt, Collector, Component, ConcurrentBolt, Emitter, Marker, Output, Positions, Prototype,
    RichBolt, RichCollector, RichOutput, Sink, SinkBatch, SinkKind, Spout, SpoutCollector,
    SpoutOutput, TaskContext,
};
pub use builder::{
    AllowsConcurrency, BoltDeclarer, BoltRef, Feeds, Mapped, SpoutDeclarer, StreamRef, StreamSpout,
    TimeDeclarer, TopologyBuilder,
};
pub use channel::TaskId;
pub use config::{Config, ConfigError};
pub use error::{Error, Result};
pub use futures_core::Stream;
pub use graph::{BuildError, BuildErrorKind, CustomGrouping, DeadLetter, Retry};
pub use local::{Health, LocalCluster, ReportedError, RunError, Summary, TopologyHandle};
pub use macros::{bolt, spout};
pub use runtime::{BasicKind, Bolt, ConcurrentKind, RichKind, Topology};
pub use task::{Anchors, TaskEnded, Ticket, Warning, WarningKind};
// The compiler names a type by the first of its exports.
#[doc(hidden)]
pub use tuple::WriteOutputEqualsTypeInTheAttribute;
pub use tuple::{DynTuple, Field, Fields, Key, NoOutput, Text, Tuple, Value, ValueError};

/// What nearly every topology needs: `use storm_core::prelude::*;`.
pub mod prelude {

    pub use crate::batch::{Attempt, BatchBolt, BatchSpout, NextBatch, TransactionalBolt};
    pub use crate::state::{Entry, State, StatefulBolt, Store};
    pub use crate::window::{Bounds, FoldBolt, Span, Window, WindowedBolt};
    pub use crate::{
        BasicBolt, Collector, ConcurrentBolt, Config, DeadLetter, DynTuple, Error, Failure,
        FailureKind, LocalCluster, Output, Result, Retry, RichBolt, RichCollector, RichOutput,
        Spout, SpoutCollector, SpoutOutput, Stream, StreamRef, TaskContext, Text, Ticket, Topology,
        TopologyBuilder, Tuple, bolt, source, spout,
    };
}

/// The prelude without the names that axum, `anyhow`, `tracing` and the like have too, such as `Result`,
/// `Error`, `State`, `Span`, `Config` and `Stream`.
pub mod minimal_prelude {
    pub use crate::batch::{BatchBolt, BatchSpout, TransactionalBolt};
    pub use crate::state::StatefulBolt;
    pub use crate::window::{FoldBolt, WindowedBolt};
    pub use crate::{
        BasicBolt, Collector, ConcurrentBolt, DeadLetter, RichBolt, RichCollector, RichOutput,
        Spout, SpoutCollector, SpoutOutput, StreamRef, TaskContext, Ticket, Topology,
        TopologyBuilder, Tuple, bolt, spout,
    };
}
