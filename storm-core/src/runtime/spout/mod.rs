//! Running a spout, which owns the trees that it starts.

mod outputs;
mod replay;
mod root_bits;
mod task;
mod trees;

pub(crate) use root_bits::origin_of;
