//! Reading lines from files, and writing JSON lines to one. This needs the feature `files`.
//!
//! ```no_run
//! use storm_core::file::{self, JsonLinesSink};
//! use storm_core::prelude::*;
//!
//! #[derive(Clone, Tuple, serde::Deserialize)]
//! struct Order {
//!     id: u64,
//!     cents: u64,
//! }
//!
//! let mut t = TopologyBuilder::new();
//! let orders = t.spout("orders", file::json_lines::<Order>("orders.jsonl").follow()).outputs();
//! t.bolt("copy", JsonLinesSink::<Order>::new("copy.jsonl")).global(&orders.records);
//! ```

mod cursor;
mod lines;
mod sink;
mod spout;

pub use sink::JsonLinesSink;
pub use spout::{BadLine, FileSpout, FileSpoutStreams, Line, json_lines, lines, parsed_lines};
