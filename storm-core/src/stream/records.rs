//! The records that operators take and give.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::api::Bounds;

/// A record that can go from one task to another, or be stored. Between fused operators, any type will do.
#[diagnostic::on_unimplemented(
    message = "a record of type `{Self}` cannot go to another task",
    label = "here the records must be `Clone`, `Serialize` and `Deserialize`",
    note = "derive those for it, or `map` it to a type that has them"
)]
pub trait Data: Clone + Serialize + DeserializeOwned + Send + Sync + 'static {}

#[diagnostic::do_not_recommend]
impl<T: Clone + Serialize + DeserializeOwned + Send + Sync + 'static> Data for T {}

/// What one window of one key has come to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct WindowResult<K, V> {
    /// The key.
    pub key: K,
    /// Where the window starts, in milliseconds since the Unix epoch. See [`Bounds`].
    pub start: i64,
    /// Where it ends.
    pub end: i64,
    /// The aggregate.
    pub value: V,
    /// Whether it replaces an earlier result with the same key and bounds, after a late record or a replay.
    pub is_update: bool,
}

impl<K, V> WindowResult<K, V> {
    /// A first result of the window from `start` to `end`, such as for a test.
    pub fn new(key: K, start: i64, end: i64, value: V) -> Self {
        Self {
            key,
            start,
            end,
            value,
            is_update: false,
        }
    }

    pub(super) fn of(key: K, bounds: Bounds, value: V, is_update: bool) -> Self {
        Self {
            is_update,
            ..Self::new(key, bounds.start(), bounds.end(), value)
        }
    }

    /// The same window with another value.
    pub fn map<U>(self, convert: impl FnOnce(V) -> U) -> WindowResult<K, U> {
        let Self {
            key,
            start,
            end,
            value,
            is_update,
        } = self;
        WindowResult {
            key,
            start,
            end,
            value: convert(value),
            is_update,
        }
    }
}

/// A record of either of two [connected](super::KeyedStream::connect) streams.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Side<L, R> {
    /// Of the stream that `connect` was called on.
    Left(L),
    /// Of the other.
    Right(R),
}

/// A record that [`try_map_or_reject`](super::DataStream::try_map_or_reject) could not map.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Rejected<T> {
    /// The record.
    pub record: T,
    /// The text of the error.
    pub reason: String,
}
