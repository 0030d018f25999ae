//! Owning trees: those of a spout's tuples, and those of a window's results.

mod copies;
mod ids;
mod pending;
mod probes;
mod replay;
mod replay_budget;
mod root_table;
mod table_wait;
mod warnings;

pub(super) use ids::{AnyIds, Ids};
pub(super) use pending::Trees;
pub(super) use replay::open_stream;
pub(crate) use root_table::origin_of;
pub(super) use warnings::Warnings;
