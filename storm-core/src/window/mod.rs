//! Windows over streams, and joins within them.
//!
//! | To | Write |
//! |---|---|
//! | see all tuples of each window | a [`WindowedBolt`] |
//! | aggregate without keeping tuples | a [`FoldBolt`] |
//! | match the tuples of several streams | [`TopologyBuilder::join`](crate::TopologyBuilder::join) |
//!
//! Each gets its windows where it is declared: [`tumbling_window`], [`sliding_window`] or
//! [`session_window`], in processing time unless it has an [`event_time`].
//!
//! [`tumbling_window`]: crate::BoltDeclarer::tumbling_window
//! [`sliding_window`]: crate::BoltDeclarer::sliding_window
//! [`session_window`]: crate::BoltDeclarer::session_window
//! [`event_time`]: crate::BoltDeclarer::event_time

mod bolt;
mod check;
mod declare;
mod fold;
mod join;
mod spec;
mod view;

pub use bolt::{WindowedBolt, WindowedKind};
pub(crate) use check::{Spouts, check};
pub use fold::{FoldBolt, FoldKind};
pub(crate) use join::JoinInput;
pub use join::{Join, JoinBuilder, JoinKind};
pub use spec::Span;
pub(crate) use spec::{EventTime, OpenLate, Purpose, Shape, Timestamp, WindowSpec};
pub use view::{Bounds, Window};
pub(crate) use view::{Cut, Entry};
