//! Running a spout.

mod outputs;
mod reopening;
mod task;
