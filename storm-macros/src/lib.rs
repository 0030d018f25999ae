//! The macros of `storm-core`. Use them through that crate.
