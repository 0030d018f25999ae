//! Which spout records the records of a pack descend from.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{WireError, put_serialized, take_serialized};

/// An origin is one word: a spout task's id above a record's number.
pub(in crate::worker) const NUMBER_BITS: u32 = 44;

/// What one record descends from.
#[derive(Clone, Debug, PartialEq)]
pub(in crate::worker) enum Origins {
    /// It is in no tree.
    Untracked,
    /// Only Storm knows, since an ancestor was a plain tuple.
    Unknown,
    One(u64),
    Many(Arc<OriginSet>),
}

/// Distinct origins in order: for each range, the gap before it and its length.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(in crate::worker) struct OriginSet(Vec<(u64, u64)>);

/// Gathers origins in any order.
#[derive(Default)]
pub(in crate::worker) struct OriginSetBuilder(Vec<Range<u64>>);

impl OriginSet {
    pub(in crate::worker) fn ranges(&self) -> impl Iterator<Item = Range<u64>> {
        self.0.iter().scan(0_u64, |end, &(gap, length)| {
            let start = end.saturating_add(gap);
            *end = start.saturating_add(length);
            Some(start..*end)
        })
    }

    pub(in crate::worker) fn range_count(&self) -> usize {
        self.0.len()
    }

    pub(in crate::worker) fn of_sorted(ranges: &[Range<u64>]) -> Self {
        let (mut set, mut end) = (Vec::<(u64, u64)>::with_capacity(ranges.len()), 0);
        for range in ranges {
            match set.last_mut() {
                Some((_, length)) if range.start <= end => *length += range.end.saturating_sub(end),
                _ => set.push((range.start - end, range.end - range.start)),
            }
            end = end.max(range.end);
        }
        Self(set)
    }
}

impl OriginSetBuilder {
    /// Says whether the origins are known.
    #[inline]
    pub(in crate::worker) fn add(&mut self, origins: &Origins) -> bool {
        match origins {
            Origins::Untracked => {}
            Origins::Unknown => return false,
            &Origins::One(origin) => match self.0.last_mut() {
                Some(last) if last.end == origin => last.end = origin.saturating_add(1),
                _ => self.0.push(origin..origin.saturating_add(1)),
            },
            Origins::Many(set) => self.0.extend(set.ranges()),
        }
        true
    }

    pub(in crate::worker) fn finish(mut self) -> OriginSet {
        self.0.sort_by_key(|range| range.start);
        OriginSet::of_sorted(&self.0)
    }

    /// One set for each spout task, with that task. No range spans two tasks, as no task uses its
    /// last number.
    pub(in crate::worker) fn finish_by_task(mut self) -> Vec<(u32, OriginSet)> {
        self.0.sort_by_key(|range| range.start);
        let task = |range: &Range<u64>| (range.start >> NUMBER_BITS) as u32;
        (self.0.chunk_by(|a, b| task(a) == task(b)))
            .map(|ranges| (task(&ranges[0]), OriginSet::of_sorted(ranges)))
            .collect()
    }
}

/// Neighbouring records of a pack. A step is from the first origin of the last run that has one.
#[derive(Serialize, Deserialize)]
enum EncodedRun {
    Untracked { records: u32 },
    Unknown { records: u32 },
    One { records: u32, step: i64 },
    Many { records: u32, set: Arc<OriginSet> },
    Consecutive { records: u32, step: i64 },
}

/// Neighbouring records of a pack.
#[derive(Debug, PartialEq)]
pub(in crate::worker) enum OriginRun {
    /// This many records with the same origins.
    Same(Origins, usize),
    /// One record for each of these origins.
    Consecutive(Range<u64>),
}

/// Encodes the origins of a pack's records, in their order.
#[derive(Default)]
pub(in crate::worker) struct RunWriter {
    bytes: Vec<u8>,
    previous: u64,
    /// The origins of the last records, one each, which the next may continue.
    unwritten: Range<u64>,
}

impl RunWriter {
    #[inline]
    pub(in crate::worker) fn push(&mut self, origins: &Origins, records: u32) {
        if let (&Origins::One(origin), 1) = (origins, records) {
            return self.push_consecutive(origin..origin.saturating_add(1));
        }
        self.write_consecutive();
        let run = match origins {
            Origins::Untracked => EncodedRun::Untracked { records },
            Origins::Unknown => EncodedRun::Unknown { records },
            &Origins::One(origin) => EncodedRun::One {
                records,
                step: self.step_to(origin),
            },
            Origins::Many(set) => EncodedRun::Many {
                records,
                set: set.clone(),
            },
        };
        put_serialized(&mut self.bytes, &run);
    }

    /// Adds one record for each origin.
    #[inline]
    pub(in crate::worker) fn push_consecutive(&mut self, origins: Range<u64>) {
        if self.unwritten.end != origins.start {
            self.write_consecutive();
            self.unwritten.start = origins.start;
        }
        self.unwritten.end = origins.end;
    }

    #[inline]
    fn write_consecutive(&mut self) {
        let Range { start, end } = std::mem::take(&mut self.unwritten);
        if start < end {
            let (records, step) = ((end - start) as u32, self.step_to(start));
            put_serialized(&mut self.bytes, &EncodedRun::Consecutive { records, step });
        }
    }

    fn step_to(&mut self, origin: u64) -> i64 {
        origin.wrapping_sub(std::mem::replace(&mut self.previous, origin)) as i64
    }

    /// About how many bytes it has.
    pub(in crate::worker) fn size(&self) -> usize {
        self.bytes.len()
    }

    pub(in crate::worker) fn finish(&mut self) -> &[u8] {
        self.write_consecutive();
        &self.bytes
    }

    pub(in crate::worker) fn clear(&mut self) {
        self.bytes.clear();
        (self.previous, self.unwritten) = (0, 0..0);
    }
}

impl OriginRun {
    pub(in crate::worker) fn records(&self) -> usize {
        match self {
            Self::Same(_, records) => *records,
            Self::Consecutive(origins) => (origins.end - origins.start) as usize,
        }
    }

    /// Reads what a [`RunWriter`] has written.
    pub(in crate::worker) fn all(
        mut bytes: &[u8],
    ) -> impl Iterator<Item = Result<Self, WireError>> {
        let mut previous = 0_u64;
        std::iter::from_fn(move || {
            let run = (!bytes.is_empty()).then(|| take_serialized(&mut bytes))?;
            let mut take = |step| {
                previous = previous.wrapping_add_signed(step);
                previous
            };
            let same = |origins, records: u32| Self::Same(origins, records as usize);
            Some(run.map(|run| match run {
                EncodedRun::Untracked { records } => same(Origins::Untracked, records),
                EncodedRun::Unknown { records } => same(Origins::Unknown, records),
                EncodedRun::One { records, step } => same(Origins::One(take(step)), records),
                EncodedRun::Many { records, set } => same(Origins::Many(set), records),
                EncodedRun::Consecutive { records, step } => {
                    let first = take(step);
                    Self::Consecutive(first..first.saturating_add(records.into()))
                }
            }))
        })
    }
}
