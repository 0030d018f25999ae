//! Runs the example programs as a user would.

mod endless;
mod word_count;
