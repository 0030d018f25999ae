//! Wiring components into a topology.

mod batches;
mod declarer;
mod deferred;
mod iter_share;
mod join;
mod simple_spouts;
mod sinks;
mod stream_ref;
mod subscribe;
mod time;
mod topology;
mod windows;

pub use declarer::{AllowsConcurrency, BoltDeclarer, BoltRef, SpoutDeclarer};
pub(crate) use deferred::Deferred;
pub use join::JoinBuilder;
pub use simple_spouts::StreamSpout;
pub(crate) use stream_ref::Address;
pub use stream_ref::{AsStreamRef, Feeds, Mapped, StreamRef};
pub use time::TimeDeclarer;
pub use topology::TopologyBuilder;
pub use windows::{HasWindows, IntoSpan};
