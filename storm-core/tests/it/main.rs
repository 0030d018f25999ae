//! Tests of the public API.

mod macros;
pub mod strict_lints;
mod tuples;
mod ui;
