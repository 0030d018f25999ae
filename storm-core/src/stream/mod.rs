//! Typed operators over streams: `map`, `filter`, `key_by`, windows, aggregates and joins.
//!
//! Start with [`TopologyBuilder::stream`](crate::TopologyBuilder::stream). The operators become ordinary
//! bolts, so they mix with annotated components and run wherever those do.
//!
//! ```
//! use storm_core::prelude::*;
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<()> {
//! let mut t = TopologyBuilder::new();
//! let counts = t
//!     .stream("lines", ["to be or", "not to be"].map(String::from))
//!     .flat_map_into(|line, words| words.extend(line.split(' ').map(Text::from)))
//!     .key_by(|word| word.clone())
//!     .count()
//!     .collect();
//! t.build()?.run().await?;
//! assert!(counts.take().contains(&("be".into(), 2)));
//! # Ok(())
//! # }
//! ```

#![expect(
    clippy::type_complexity,
    reason = "users read the types of operators, so no alias hides them"
)]

mod aggregates;
mod async_map;
mod chain;
mod combiner;
mod contenders;
mod data_stream;
mod ends;
#[cfg(feature = "files")]
mod file_source;
mod joins;
mod keyed;
mod pane_values;
mod process;
mod records;
mod running;
mod settings;
pub(crate) mod source;
mod stage;
mod steps;
mod subscription;
mod tail;
mod top;
mod window_bolts;
mod windowed;
mod wire;

pub use async_map::LookupCache;
pub use chain::Operators;
pub use data_stream::DataStream;
pub use ends::Collected;
pub use keyed::KeyedStream;
pub use process::ProcessOutput;
pub use records::{Data, Rejected, Side, WindowResult};
pub use source::Source;
pub use windowed::WindowedStream;
