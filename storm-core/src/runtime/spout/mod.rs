//! Running a spout.

mod instance;
mod outputs;
mod positions;
mod reopening;
mod task;
