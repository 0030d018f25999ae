use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use storm_core::internal::Root;

use super::sent_packs::SentPacks;
use super::*;

use crate::worker::wire::origins::{NUMBER_BITS, OriginSetBuilder, Origins};

fn records(roots: impl Iterator<Item = u64>) -> Vec<SentRecord> {
    let record = |root| SentRecord {
        root: Root::new(root),
        hash: None,
    };
    roots.map(record).collect()
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    /// Each root is its record's number. Some packs have ended, and some numbers were never sent.
    #[test]
    fn origins_find_the_records_in_flight(
        packs in prop::collection::vec((1..6_u64, any::<bool>()), 0..8),
        wanted in prop::collection::btree_set(0..45_u64, 0..45),
    ) {
        let set = |numbers: &mut dyn Iterator<Item = u64>| {
            let mut set = OriginSetBuilder::default();
            numbers.for_each(|number| _ = set.add(&Origins::One(3 << NUMBER_BITS | number)));
            set.finish()
        };
        let (mut sent, mut first) = (SentPacks::new(3, 0), 0);
        let (mut in_flight, mut named_packs) = (BTreeSet::new(), 0);
        for (size, has_ended) in packs {
            let numbers = first..first + size;
            first += size;
            sent.insert(records(numbers.clone()));
            if has_ended {
                sent.visit(&set(&mut numbers.clone()), |pack| pack.trees -= 1, |_| {});
            } else {
                named_packs += usize::from(wanted.range(numbers.clone()).next().is_some());
                in_flight.extend(numbers);
            }
        }
        let (mut found, mut visits) = (Vec::new(), 0);
        let origins = set(&mut wanted.iter().copied());
        sent.visit(&origins, |_| visits += 1, |record| found.push(record.root.number()));
        prop_assert_eq!(found, Vec::from_iter(&wanted & &in_flight));
        prop_assert_eq!(visits, named_packs);
    }
}

#[test]
fn numbers_wrap_within_their_task() {
    let mut sent = SentPacks::new(3, u64::MAX);
    let first = 3 << NUMBER_BITS;
    assert_eq!(sent.insert(records(0..1)), first..first + 1);
}
