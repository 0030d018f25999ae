//! Typed, async Storm topologies that run as tokio tasks.

// Generated code names this crate by its absolute path, in here too.
extern crate self as storm_core;

#[doc(hidden)]
#[path = "macro_support.rs"]
pub mod __private;
mod config;
pub mod tuple;

pub use config::{Config, ConfigError};
pub use storm_macros::{bolt, spout};
pub use tuple::{DynTuple, Field, Fields, Key, NoOutput, Text, Tuple, Value, ValueError};
