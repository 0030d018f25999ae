//! Event time on its way through a topology.
//!
//! A sender stamps the records of a stream and announces its progress (`stream`), by a clock for the
//! partitions of a source (`source_clock`) and the times that may be replayed (`pending`). A
//! receiver follows the slowest of its senders (`watermark`).

mod highest;
mod pending;
mod source_clock;
mod stream;

mod watermark;

pub(super) use stream::{RouteTimes, StreamState, StreamTime};
pub(super) use watermark::Watermark;
