//! Running a spout, which owns the trees that it starts.

mod outputs;
mod replay;
mod root_table;
mod task;
mod trees;

pub(crate) use root_table::origin_of;
