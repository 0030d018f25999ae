//! Running a spout, which owns the trees that it starts.

mod life;
mod outputs;
mod replay;
mod root_bits;
mod trees;

pub(crate) use root_bits::origin_of;
