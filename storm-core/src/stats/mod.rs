//! What a running topology has done so far. Statistics are always on.

mod meter;
mod snapshot;

pub(crate) use meter::{Activity, Meter, Tally};
pub use snapshot::{ComponentStats, InputStats, Latency, Outcomes, OutputStats, Stats};
