//! Finds equal keys whose canonical bytes differ, such as the decimals 1.0 and 1.00.
//!
//! Only a key's own `==` can tell, and only from two of its values. So each bolt has a bounded
//! sample of its keys: those with the lowest hashes. Equal keys have one hash, so both are in the
//! sample or neither is, however far apart they come.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use super::compare::{AnyValue, Comparable, CompareField};
use crate::unwind::catch;

/// Ends each error about equal keys.
pub(crate) const USE_ONE_FORM: &str = "Bring each key into one form before it is emitted, such \
    as lower case, a normalized decimal or a time in UTC";

const MAX_BYTES: usize = 1 << 20;
/// About what a key takes in the sample beside its content.
const BYTES_PER_KEY: usize = 128;
const LONGEST_KEY: usize = 4 << 10;
/// This bounds the comparisons for a type with a poor `Hash`, or with none.
const MAX_KEYS_PER_HASH: usize = 64;

/// After this many keys only one batch in [`BATCHES_PER_CHECK`] is checked, to cost next to nothing.
const KEYS_CHECKED_IN_FULL: usize = 1 << 18;
const BATCHES_PER_CHECK: usize = 31;

/// Some keys of one bolt. All tasks in a process share it.
pub(crate) struct KeySample {
    bolt: Arc<str>,
    keys_offered: AtomicUsize,
    batches_offered: AtomicUsize,
    /// `None` once the error has been reported.
    kept: Mutex<Option<KeptKeys>>,
}

impl KeySample {
    pub(crate) fn new(bolt: Arc<str>) -> Self {
        Self {
            bolt,
            keys_offered: AtomicUsize::new(0),
            batches_offered: AtomicUsize::new(0),
            kept: Mutex::new(Some(KeptKeys::default())),
        }
    }

    /// Whether to [`check`](Self::check) a batch of this many keys.
    pub(crate) fn wants(&self, keys: usize) -> bool {
        if self.keys_offered.load(Relaxed) < KEYS_CHECKED_IN_FULL {
            self.keys_offered.fetch_add(keys, Relaxed);
            return true;
        }
        (self.batches_offered.fetch_add(1, Relaxed)).is_multiple_of(BATCHES_PER_CHECK)
    }

    /// Adds `keys`. The first time that one equals a key with other bytes, gives the error.
    pub(crate) fn check<'a>(
        &self,
        mut keys: impl Iterator<Item = Comparable<'a>>,
    ) -> Option<String> {
        let mut guard = self.kept.lock();
        let kept = guard.as_mut()?;
        // A key that panics fails its tuple where it is hashed or used.
        let pair = catch(|| keys.find_map(|key| kept.add(&key))).ok()??;
        *guard = None;
        Some(format!(
            "equal keys of `{}` may not meet: {pair}, but serde writes them differently. \
             {USE_ONE_FORM}",
            self.bolt
        ))
    }

    /// Checks these fields of a batch of tuples, if that is wanted.
    pub(crate) fn check_fields<'a, T: 'a>(
        &self,
        fields: &[CompareField<T>],
        tuples: impl ExactSizeIterator<Item = &'a T>,
    ) -> Option<String> {
        if fields.is_empty() || !self.wants(tuples.len()) {
            return None;
        }
        self.check(tuples.flat_map(|tuple| fields.iter().filter_map(move |field| field(tuple))))
    }
}

#[derive(Default)]
struct KeptKeys {
    by_hash: BTreeMap<u64, Vec<KeptKey>>,
    bytes: usize,
    /// The lowest hash that has been dropped for want of room.
    dropped: Option<u64>,
    scratch: Vec<u8>,
}

struct KeptKey {
    value: Box<dyn AnyValue>,
    bytes: Vec<u8>,
}

impl KeptKey {
    fn size(&self) -> usize {
        BYTES_PER_KEY + 2 * self.bytes.len()
    }
}

impl KeptKeys {
    /// Describes the pair, if `key` equals one with other bytes.
    fn add(&mut self, key: &Comparable<'_>) -> Option<String> {
        if self.dropped.is_some_and(|dropped| key.hash >= dropped) {
            return None;
        }
        self.scratch.clear();
        key.value.write_bytes(&mut self.scratch).ok()?;
        let known = self.by_hash.get(&key.hash).map_or(&[][..], Vec::as_slice);
        if let Some(equal) = known.iter().find(|known| known.value.equals(key.value)) {
            return (equal.bytes != self.scratch).then(|| describe_pair(&*equal.value, key.value));
        }
        if known.len() < MAX_KEYS_PER_HASH && self.scratch.len() <= LONGEST_KEY {
            let (value, bytes) = (key.value.boxed(), self.scratch.clone());
            self.keep(key.hash, KeptKey { value, bytes });
        }
        None
    }

    fn keep(&mut self, hash: u64, key: KeptKey) {
        self.bytes += key.size();
        let with_room_for_one = || Vec::with_capacity(1);
        self.by_hash
            .entry(hash)
            .or_insert_with(with_room_for_one)
            .push(key);
        while self.bytes > MAX_BYTES
            && let Some((hash, keys)) = self.by_hash.pop_last()
        {
            self.bytes -= keys.iter().map(KeptKey::size).sum::<usize>();
            self.dropped = Some(hash);
        }
    }
}

/// Such as "`1.0` and `1.00` are equal as a `Decimal`".
pub(crate) fn describe_pair(first: &dyn AnyValue, second: &dyn AnyValue) -> String {
    let show = |key: &dyn AnyValue| key.to_value().map_or("?".into(), |value| value.to_string());
    let (name, first, second) = (first.type_name(), show(first), show(second));
    format!("`{first:.100}` and `{second:.100}` are equal as a `{name}`")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sample_and_its_cost_are_bounded() {
        let (sample, keys) = (KeySample::new("bolt".into()), Vec::from_iter(0..20_000_u32));
        assert_eq!(sample.check(keys.iter().map(Comparable::hashed)), None);
        let kept = sample.kept.lock().as_ref().unwrap().by_hash.len();
        assert!(
            (5_000..=MAX_BYTES / BYTES_PER_KEY).contains(&kept),
            "{kept}"
        );

        assert!(sample.wants(KEYS_CHECKED_IN_FULL));
        let wanted = (0..10 * BATCHES_PER_CHECK).filter(|_| sample.wants(1));
        assert_eq!(wanted.count(), 10);
    }
}
