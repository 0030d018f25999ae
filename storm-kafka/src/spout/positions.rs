//! Under checkpoints, how far a task has read its partitions.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use parking_lot::Mutex;
use storm_core::{Positions, Result};

use super::partition::OwnedPartition;

/// The task and its reader share this. The group's commits only follow the checkpoints, for the sake of
/// tools that show lag.
#[derive(Debug)]
pub(super) struct PartitionPositions {
    stored: HashMap<String, i64>,
    /// They outlive a consumer that fails.
    owned: Mutex<HashMap<String, Arc<OwnedPartition>>>,
}

fn name_of((topic, partition): (&str, i32)) -> String {
    format!("{topic}/{partition}")
}

impl PartitionPositions {
    pub(super) fn new(positions: &Positions) -> Result<Self> {
        let each = positions
            .parts()
            .map(|part| Ok((part.to_owned(), positions.get(part)?.unwrap_or_default())));
        Ok(Self {
            stored: each.collect::<Result<_>>()?,
            owned: Mutex::default(),
        })
    }

    /// The offset to go on from, if the partition has been read before.
    pub(super) fn start_of(&self, partition: (&str, i32)) -> Option<i64> {
        let name = name_of(partition);
        let reached = self
            .owned
            .lock()
            .get(&name)
            .map(|owned| owned.tracker.lock().next());
        reached.or_else(|| self.stored.get(&name).copied())
    }

    /// Follows a partition that is read from `start` on.
    pub(super) fn add(&self, owned: &Arc<OwnedPartition>, start: i64) {
        let earlier = self
            .owned
            .lock()
            .insert(name_of(owned.topic_partition()), owned.clone());
        let limit = earlier.map_or(start, |it| {
            it.commit_limit.load(Ordering::Relaxed).min(start)
        });
        owned.commit_limit.store(limit, Ordering::Relaxed);
    }

    pub(super) fn save(&self, positions: &mut Positions) -> Result<()> {
        (self.owned.lock().iter())
            .try_for_each(|(name, owned)| positions.set(name, &owned.tracker.lock().next()))
    }

    /// Lets the group's commits go as far as a checkpoint that is complete.
    pub(super) fn confirm(&self, positions: &Positions) -> Result<()> {
        for (name, owned) in &*self.owned.lock() {
            if let Some(offset) = positions.get(name)? {
                owned.commit_limit.store(offset, Ordering::Relaxed);
            }
        }
        Ok(())
    }
}
