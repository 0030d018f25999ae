//! What several of the example programs share.

pub mod lines;
pub mod timed;
