//! Damaged copies of valid encodings, and the caps under which a decoder must take them.
//!
//! `PROPTEST_CASES` makes a run longer, and `PROPTEST_RNG_SEED` another.

use std::time::{Duration, Instant};

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

/// A decoded value takes some dozen bytes for one of input, and serde reserves up to a megabyte.
const BYTES_PER_BYTE: u64 = 256;
const BYTES_AT_ONCE: u64 = 4 << 20;
/// Only a decoder that is quadratic or hangs takes this long.
const LONGEST: Duration = Duration::from_secs(20);

pub(crate) fn config() -> ProptestConfig {
    let mut config = ProptestConfig {
        failure_persistence: None,
        ..ProptestConfig::default()
    };
    if config.rng_seed == RngSeed::Random {
        config.rng_seed = RngSeed::Fixed(1);
    }
    config
}

#[derive(Clone, Debug)]
enum Edit {
    Set(u8),
    Insert(Vec<u8>),
    Remove(usize),
    Repeat { length: usize, times: usize },
    Cut,
}

#[derive(Clone, Debug)]
pub(crate) struct Damage(Vec<(Index, Edit)>);

pub(crate) fn any_damage() -> impl Strategy<Value = Damage> {
    let byte = || prop_oneof![0..20_u8, Just(0x7f), Just(0xff), any::<u8>()];
    let huge_length =
        (1..10_usize, byte()).prop_map(|(length, last)| [vec![0xff; length], vec![last]].concat());
    let edit = prop_oneof![
        6 => byte().prop_map(Edit::Set),
        2 => prop::collection::vec(byte(), 1..9).prop_map(Edit::Insert),
        2 => huge_length.prop_map(Edit::Insert),
        2 => (1..9_usize).prop_map(Edit::Remove),
        1 => (1..9_usize, 1..5_000_usize).prop_map(|(length, times)| Edit::Repeat { length, times }),
        1 => Just(Edit::Cut),
    ];
    prop::collection::vec((any::<Index>(), edit), 1..4).prop_map(Damage)
}

impl Damage {
    pub(crate) fn done_to(&self, valid: &[u8]) -> Vec<u8> {
        let mut bytes = valid.to_vec();
        for (place, edit) in &self.0 {
            let at = place.index(bytes.len() + 1);
            let span = |length: usize| at..bytes.len().min(at + length);
            let (replaced, new) = match edit {
                Edit::Set(byte) => (span(1), vec![*byte]),
                Edit::Insert(new) => (span(0), new.clone()),
                Edit::Remove(length) => (span(*length), Vec::new()),
                Edit::Repeat { length, times } => (span(0), bytes[span(*length)].repeat(*times)),
                Edit::Cut => (at..bytes.len(), Vec::new()),
            };
            bytes.splice(replaced, new);
        }
        bytes
    }

    /// Checks that `decode` accepts `valid`, and stays within the caps on the damaged copy.
    pub(crate) fn check(&self, valid: &[u8], decode: impl Fn(&[u8]) -> bool) {
        assert!(decode(valid));
        let (damaged, start) = (self.done_to(valid), Instant::now());
        let peak = allocation_counter::measure(|| _ = decode(&damaged)).bytes_max;
        let most = BYTES_AT_ONCE + BYTES_PER_BYTE * damaged.len() as u64;
        assert!(peak <= most, "{peak} bytes for {}", damaged.len());
        assert!(start.elapsed() < LONGEST);
    }
}
