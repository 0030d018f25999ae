//! Running a spout, which owns the trees that it starts.

mod outputs;
mod probes;
mod reopening;
mod replay;
mod replay_budget;
mod root_table;
mod task;
mod trees;
mod warnings;

pub(crate) use root_table::origin_of;
