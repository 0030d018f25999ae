//! Running a spout.

mod outputs;
mod positions;
mod reopening;
mod task;
