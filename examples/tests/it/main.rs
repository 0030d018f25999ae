//! Runs the example programs as a user would.

mod command_line;
mod endless;
mod on_storm;
mod word_count;
