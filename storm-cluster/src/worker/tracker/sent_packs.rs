//! The records that a spout has in flight, by origin.
//!
//! They are not found through trees: a notice may be anchored to a tree that a bolt has opened, and
//! overtake that bolt's own notice of it.

use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::ops::Range;

use storm_core::internal::Root;

use crate::worker::wire::origins::{NUMBER_BITS, OriginSet};

#[derive(Clone, Copy)]
pub(in crate::worker) struct SentRecord {
    pub root: Root,
    /// Of its bytes, unless it travels alone in any case.
    pub hash: Option<NonZeroU64>,
}

/// The records of one Storm tuple, whose origins are consecutive.
pub(super) struct SentPack {
    records: Vec<SentRecord>,
    /// How many trees stand for some of them.
    pub trees: usize,
    pub has_failure: bool,
}

pub(super) struct SentPacks {
    by_first_origin: BTreeMap<u64, SentPack>,
    next_origin: u64,
}

impl SentPacks {
    /// Numbers start at random, as records of an earlier process may still be on their way.
    pub(super) fn new(task: u32, random: u64) -> Self {
        Self {
            by_first_origin: BTreeMap::new(),
            next_origin: u64::from(task) << NUMBER_BITS | random >> (u64::BITS - NUMBER_BITS),
        }
    }

    /// Adds records that one tree stands for, and gives their origins.
    pub(super) fn insert(&mut self, records: Vec<SentRecord>) -> Range<u64> {
        let (task, count) = (self.next_origin >> NUMBER_BITS, records.len() as u64);
        if (self.next_origin + count) >> NUMBER_BITS != task {
            self.next_origin = task << NUMBER_BITS;
        }
        let origins = self.next_origin..self.next_origin + count;
        self.next_origin = origins.end;
        let pack = SentPack {
            records,
            trees: 1,
            has_failure: false,
        };
        self.by_first_origin.insert(origins.start, pack);
        origins
    }

    /// Visits the records that have these origins, and once each of their packs. A pack that is
    /// left without trees is forgotten.
    pub(super) fn visit(
        &mut self,
        origins: &OriginSet,
        mut visit_pack: impl FnMut(&mut SentPack),
        mut visit_record: impl FnMut(SentRecord),
    ) {
        let mut ranges = origins.ranges().peekable();
        // What lies before it has been visited.
        let mut reached = 0;
        while let Some(range) = ranges.peek() {
            let Some((first, pack)) = self.at_or_after(range.start.max(reached)) else {
                return;
            };
            reached = first + pack.records.len() as u64;
            let index = |origin: u64| (origin.clamp(first, reached) - first) as usize;
            let mut is_named = false;
            while let Some(range) = ranges.peek() {
                let records = &pack.records[index(range.start)..index(range.end)];
                is_named |= !records.is_empty();
                records.iter().copied().for_each(&mut visit_record);
                if ranges.next_if(|range| range.end <= reached).is_none() {
                    break;
                }
            }
            if is_named {
                visit_pack(pack);
            }
            if pack.trees == 0 {
                self.by_first_origin.remove(&first);
            }
        }
    }

    fn at_or_after(&mut self, origin: u64) -> Option<(u64, &mut SentPack)> {
        let before = self.by_first_origin.range(..=origin).next_back();
        let around = before.filter(|(first, pack)| origin - **first < pack.records.len() as u64);
        let from = around.map_or(origin, |(&first, _)| first);
        let (&first, pack) = self.by_first_origin.range_mut(from..).next()?;
        Some((first, pack))
    }
}
