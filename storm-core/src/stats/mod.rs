//! What a running topology has done so far. Statistics are always on.

mod activity;
mod meter;
#[cfg(feature = "metrics")]
mod publish;
mod snapshot;

pub(crate) use activity::ActivityFlag;
pub(crate) use meter::{Activity, Completion, Meter, StreamCounts};
#[cfg(feature = "metrics")]
pub(crate) use publish::Publisher;
pub use snapshot::{
    CheckpointStats, ComponentStats, InputStats, Latency, Outcomes, OutputStats, Stats,
};
