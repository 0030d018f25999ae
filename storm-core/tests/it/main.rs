//! Tests of the public API.

mod tuples;
