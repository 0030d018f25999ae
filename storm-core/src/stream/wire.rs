//! The tuples in which records go from one task to the next.
//!
//! A *position* names a record's place in its source, and is the same in each replay. Zero means none.
//! Windows and sinks store these tuples under checkpoints, so their fields must stay.

#![expect(
    missing_debug_implementations,
    reason = "users cannot name these types"
)]

use std::marker::PhantomData;

use super::records::Data;
use crate::tuple::codec::all_or_nothing;
use crate::tuple::{Fields, Tuple, Value, ValueError};

/// How one kind of tuple carries a record.
pub trait Carrier: Send + 'static {
    type Tuple: Tuple;
    type Record: Send + 'static;

    const HAS_POSITIONS: bool = false;

    fn record(tuple: &Self::Tuple) -> &Self::Record;

    /// The record and its position.
    fn open(tuple: Self::Tuple) -> (Self::Record, u64);
}

/// A user's own tuple.
pub struct Plain<T>(PhantomData<fn() -> T>);

impl<T: Tuple> Carrier for Plain<T> {
    type Tuple = T;
    type Record = T;

    fn record(tuple: &T) -> &T {
        tuple
    }

    #[inline(always)]
    fn open(tuple: T) -> (T, u64) {
        (tuple, 0)
    }
}

#[derive(Clone, Tuple)]
pub struct Item<T: Data> {
    pub(super) value: T,
    pub(super) position: u64,
}

impl<T: Data> Item<T> {
    #[inline(always)]
    pub(super) fn new(value: T, position: u64) -> Self {
        Self { value, position }
    }
}

impl<T: Data> Carrier for Item<T> {
    type Tuple = Self;
    type Record = T;

    const HAS_POSITIONS: bool = true;

    fn record(tuple: &Self) -> &T {
        &tuple.value
    }

    #[inline(always)]
    fn open(tuple: Self) -> (T, u64) {
        (tuple.value, tuple.position)
    }
}

#[derive(Clone, Tuple)]
pub struct Keyed<K: Data, T: Data> {
    pub(super) key: K,
    pub(super) value: T,
    pub(super) position: u64,
}

impl<K: Data, T: Data> Keyed<K, T> {
    #[inline(always)]
    pub(super) fn new((key, value): (K, T), position: u64) -> Self {
        Self {
            key,
            value,
            position,
        }
    }
}

/// The aggregate of some of a key's records.
#[derive(Clone, Tuple)]
pub struct Partial<K: Data, A: Data> {
    pub(super) key: K,
    pub(super) value: A,
    /// Its one record, if a stream takes those that are late.
    pub(super) record: Option<Box<Value>>,
}

impl<K: Data, A: Data> Partial<K, A> {
    #[inline(always)]
    pub(super) fn new(key: K, value: A) -> Self {
        Self {
            key,
            value,
            record: None,
        }
    }
}

/// A user's own tuple, which need not have serde, with its position.
#[derive(Clone)]
pub struct Positioned<T> {
    pub(super) tuple: T,
    pub(super) position: u64,
}

#[diagnostic::do_not_recommend]
impl<T: Tuple> Tuple for Positioned<T> {
    const LOCAL: bool = T::LOCAL;

    fn fields() -> Option<Fields> {
        T::fields().map(|own| Fields::new(own.iter().chain(["source_position"])))
    }

    #[inline]
    fn heap_size(&self) -> usize {
        self.tuple.heap_size()
    }

    fn encode(&self, out: &mut Vec<u8>) -> Result<(), ValueError> {
        all_or_nothing(out, |out| {
            out.extend(self.position.to_le_bytes());
            self.tuple.encode(out)
        })
    }

    /// Only a `DynTuple` looks at the fields, and `build` has refused one.
    fn decode(input: &mut &[u8], fields: &Fields) -> Result<Self, ValueError> {
        let (position, rest) = input
            .split_first_chunk()
            .ok_or_else(|| ValueError::new("a position is cut short"))?;
        *input = rest;
        Ok(Self {
            position: u64::from_le_bytes(*position),
            tuple: T::decode(input, fields)?,
        })
    }

    fn to_values(&self) -> Result<Vec<Value>, ValueError> {
        let mut values = self.tuple.to_values()?;
        values.push(Value::from_serde(&self.position)?);
        Ok(values)
    }

    fn from_values(mut values: Vec<Value>, fields: &Fields) -> Result<Self, ValueError> {
        let position = values.pop().unwrap_or(Value::Null).into_serde()?;
        Ok(Self {
            position,
            tuple: T::from_values(values, fields)?,
        })
    }
}

impl<T: Tuple> Carrier for Positioned<T> {
    type Tuple = Self;
    type Record = T;

    const HAS_POSITIONS: bool = true;

    fn record(tuple: &Self) -> &T {
        &tuple.tuple
    }

    #[inline(always)]
    fn open(tuple: Self) -> (T, u64) {
        (tuple.tuple, tuple.position)
    }
}

/// The position of something that has a hash.
pub(super) fn position_of(place: impl std::hash::Hash) -> u64 {
    let mut hasher = xxhash_rust::xxh3::Xxh3Default::new();
    place.hash(&mut hasher);
    hasher.digest().max(1)
}

/// The position of one of several records that stem from the one at `position`.
#[inline(always)]
pub(super) fn position_within(position: u64, index: u64) -> u64 {
    match position {
        0 => 0,
        _ => (position.wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(32) ^ index).max(1),
    }
}
