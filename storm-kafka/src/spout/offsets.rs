//! Which offsets of a partition are done, and so how far it may be committed.

use std::collections::BTreeMap;

/// The offsets of one partition that are in flight. Settled offsets take no memory, so reading can
/// run far ahead of a stuck record.
#[derive(Debug)]
pub(super) struct OffsetTracker {
    /// One bit for each offset, under the offset divided by 64. No word is zero.
    in_flight: BTreeMap<i64, u64>,
    /// Every record below this has begun.
    next: i64,
    is_closed: bool,
}

impl OffsetTracker {
    pub(super) fn starting_at(offset: i64) -> Self {
        Self {
            in_flight: BTreeMap::new(),
            next: offset,
            is_closed: false,
        }
    }

    /// Marks the next record as in flight. Any offsets between it and the last one hold no records.
    /// Returns false once the tracker is closed, and the record must then not be emitted.
    #[inline]
    pub(super) fn begin(&mut self, offset: i64) -> bool {
        if self.is_closed {
            return false;
        }
        let (word, bit) = (offset >> 6, 1 << (offset & 63));
        match self.in_flight.last_entry() {
            Some(mut last) if *last.key() == word => *last.get_mut() |= bit,
            _ => drop(self.in_flight.insert(word, bit)),
        }
        self.next = offset + 1;
        true
    }

    #[inline]
    pub(super) fn settle(&mut self, offset: i64) {
        if let Some(bits) = self.in_flight.get_mut(&(offset >> 6)) {
            *bits &= !(1 << (offset & 63));
            if *bits == 0 {
                self.in_flight.remove(&(offset >> 6));
            }
        }
    }

    /// Skips `from..to`, whose offsets need no ack. It does nothing while a record below `from` has
    /// yet to begin, since that record would be committed too.
    pub(super) fn skip(&mut self, from: i64, to: i64) {
        if self.next >= from {
            self.next = self.next.max(to);
        }
    }

    /// Lets no further record begin.
    pub(super) fn close(&mut self) {
        self.is_closed = true;
    }

    /// The offset of the next record to begin.
    pub(super) fn next(&self) -> i64 {
        self.next
    }

    pub(super) fn is_idle(&self) -> bool {
        self.in_flight.is_empty()
    }

    /// One past the unbroken run of settled records.
    pub(super) fn commit_point(&self) -> i64 {
        let oldest = self.in_flight.first_key_value();
        oldest.map_or(self.next, |(word, bits)| {
            (word << 6) + i64::from(bits.trailing_zeros())
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::Index;
    use proptest::test_runner::RngSeed;

    use super::OffsetTracker;

    fn with_begun(offsets: impl IntoIterator<Item = i64>) -> OffsetTracker {
        let mut tracker = OffsetTracker::starting_at(0);
        assert!(offsets.into_iter().all(|offset| tracker.begin(offset)));
        tracker
    }

    #[test]
    fn commits_only_the_unbroken_run() {
        let mut tracker = with_begun(0..5);
        [0, 1, 3, 4]
            .into_iter()
            .for_each(|done| tracker.settle(done));
        assert_eq!(tracker.commit_point(), 2);
        tracker.settle(2);
        assert_eq!(tracker.commit_point(), 5);
    }

    #[test]
    fn steps_over_what_compaction_removed() {
        let mut tracker = with_begun([0, 1, 5]);
        [0, 1, 5].into_iter().for_each(|done| tracker.settle(done));
        assert_eq!(tracker.commit_point(), 6);
    }

    #[test]
    fn one_stuck_record_does_not_make_it_grow() {
        let mut tracker = with_begun([0]);
        for offset in 1..100_000 {
            tracker.begin(offset);
            tracker.settle(offset);
        }
        assert_eq!((tracker.commit_point(), tracker.in_flight.len()), (0, 1));
    }

    #[derive(Clone, Debug)]
    enum Step {
        /// The reader gets a record, after a gap.
        Fetch(i64),
        /// The reader finds that many offsets without a record at the end.
        Markers(i64),
        Begin,
        /// Any record that has begun, perhaps for the second time.
        Settle(Index),
        Close,
    }

    fn step() -> impl Strategy<Value = Step> {
        prop_oneof![
            60 => prop_oneof![Just(0), 0..200_i64].prop_map(Step::Fetch),
            15 => (1..4_i64).prop_map(Step::Markers),
            70 => Just(Step::Begin),
            200 => any::<Index>().prop_map(Step::Settle),
            1 => Just(Step::Close),
        ]
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 100,
            rng_seed: RngSeed::Fixed(7),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn never_passes_an_unsettled_record_and_never_goes_back(
            start in 0..1_000_i64,
            steps in prop::collection::vec(step(), 0..300),
        ) {
            let mut tracker = OffsetTracker::starting_at(start);
            // Each fetched record and whether it is settled. The first `begun` have begun.
            let mut records: Vec<(i64, bool)> = Vec::new();
            let (mut begun, mut position, mut point) = (0, start, start);
            let past_last = |records: &[(i64, bool)]| records.last().map_or(start, |last| last.0 + 1);
            for step in steps {
                match step {
                    Step::Fetch(gap) => {
                        records.push((position + gap, false));
                        position += gap + 1;
                    }
                    Step::Markers(count) => {
                        position += count;
                        tracker.skip(past_last(&records), position);
                        if records.iter().all(|record| record.1) {
                            prop_assert_eq!(tracker.commit_point(), position);
                        }
                    }
                    Step::Begin if begun < records.len() => {
                        begun += usize::from(tracker.begin(records[begun].0));
                    }
                    Step::Settle(which) if begun > 0 => {
                        let record = which.get_mut(&mut records[..begun]);
                        record.1 = true;
                        tracker.settle(record.0);
                    }
                    Step::Close => tracker.close(),
                    Step::Begin | Step::Settle(_) => {}
                }
                prop_assert!(tracker.commit_point() >= point);
                point = tracker.commit_point();
                let oldest = records.iter().position(|record| !record.1);
                prop_assert!(point <= oldest.map_or(position, |index| records[index].0));
                match oldest.filter(|&index| index < begun) {
                    Some(index) => prop_assert_eq!(point, records[index].0),
                    None => prop_assert!(tracker.is_idle() && point >= past_last(&records[..begun])),
                }
            }
        }
    }
}
