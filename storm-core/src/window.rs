//! Windows over streams, and joins within them.
//!
//! | To | Write |
//! |---|---|
//! | see all tuples of each window | a [`WindowedBolt`] |
//! | aggregate without keeping tuples | a [`FoldBolt`] |
//! | match the tuples of several streams | [`TopologyBuilder::join`](crate::TopologyBuilder::join) |
//!
//! Each gets its windows where it is declared: [`tumbling_window`], [`sliding_window`] or
//! [`session_window`], in processing time unless a spout before it has an [`event_time`].
//!
//! [`tumbling_window`]: crate::BoltDeclarer::tumbling_window
//! [`sliding_window`]: crate::BoltDeclarer::sliding_window
//! [`session_window`]: crate::BoltDeclarer::session_window
//! [`event_time`]: crate::TopologyBuilder::event_time

pub use crate::api::{
    Bounds, FoldBolt, FoldKind, Join, JoinKind, Window, WindowedBolt, WindowedKind,
};
pub use crate::builder::{HasWindows, IntoSpan, JoinBuilder};
#[cfg(feature = "time-zones")]
pub use crate::graph::CalendarUnit;
pub use crate::graph::Span;
