//! Batches that are processed together and committed in order, for exactly-once state.
//!
//! A [`BatchSpout`] cuts its source into numbered batches that it can replay. A [`BatchBolt`] gets
//! a fresh instance for each, and learns when its share is complete. A [`TransactionalBolt`] also
//! has keyed state, which each batch changes exactly once however often it is replayed.

pub use crate::api::{
    BatchBolt, BatchKind, BatchSpout, NextBatch, TransactionalBolt, TransactionalKind,
};
pub use crate::channel::Attempt;
