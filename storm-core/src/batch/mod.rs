//! Batches that are processed together and committed in order, for exactly-once state.
//!
//! A [`BatchSpout`] cuts its source into numbered batches that it can replay. A [`BatchBolt`] gets
//! a fresh instance for each, and learns when its share is complete. A [`TransactionalBolt`] also
//! has keyed state, which each batch changes exactly once however often it is replayed.

mod attempt;
mod bolt;
pub(crate) mod coordinator;
pub(crate) mod protocol;
mod spout;
mod transactional;
pub(crate) mod versions;

pub use attempt::Attempt;
pub use bolt::{BatchBolt, BatchKind};
pub use spout::{BatchSpout, NextBatch};
pub use transactional::{TransactionalBolt, TransactionalKind};
