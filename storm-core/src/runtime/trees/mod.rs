//! Owning trees: those of a spout's tuples, and those of a window's results.

mod pending;
mod probes;
mod replay;
mod replay_budget;
mod root_table;
mod table_wait;
mod warnings;

pub(super) use pending::Trees;
pub(super) use replay::open_stream;
pub(crate) use root_table::origin_of;
