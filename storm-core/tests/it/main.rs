//! Tests of the public API.

mod macros;
pub mod strict_lints;
mod test_kit;
mod tuples;
mod ui;
