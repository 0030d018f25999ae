//! Tests of the public API.

mod acking;
mod batches;
mod builder;
mod checkpoints;
mod equal_keys;
#[cfg(all(feature = "files", feature = "redb"))]
mod files;
mod flow;
mod fuzzing;
mod groupings;
mod heap_size;
mod inlets;
mod lifecycle;
mod lost_sources;
mod macros;
mod memory;
mod ordinary_types;
mod overload;
mod random_graphs;
mod requests;
mod retries;
mod settings;
mod shuffle;
mod sinks;
mod state;
mod streams;
pub mod strict_lints;
mod support;
mod test_kit;
mod tuples;
mod ui;
mod windows;
