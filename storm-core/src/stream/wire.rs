//! The tuples in which records go from one task to the next.
//!
//! A *position* names a record's place in its source, and is the same in each replay. Zero means none.
//! Windows and sinks store these tuples under checkpoints, so their fields must stay.

#![expect(
    missing_debug_implementations,
    reason = "users cannot name these types"
)]

use std::marker::PhantomData;

use serde::Serialize;

use super::records::Data;
use crate::tuple::{Tuple, Value, ValueError, key};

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

pub(super) fn item_of_side<T: Data>(side: u64) -> impl Fn(T, u64) -> Item<T> + Copy {
    move |value, position| Item::new(value, position_within(position, side))
}

/// The position at `place`. It is stored, so it is a key's hash, which no release changes.
#[inline]
pub(super) fn try_position_of(place: &impl Serialize) -> Result<u64, ValueError> {
    key::hash_of(place).map(|hash| hash.max(1))
}

/// The same for texts and integers.
#[inline]
pub(super) fn position_of(place: impl Serialize) -> u64 {
    try_position_of(&place).expect("texts and integers have hashes")
}

/// The position of one of several records that stem from the one at `position`.
#[inline(always)]
pub(super) fn position_within(position: u64, index: u64) -> u64 {
    match position {
        0 => 0,
        _ => (position.wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(32) ^ index).max(1),
    }
}
