//! The types that a store can keep.

use std::hash::Hash;

use serde::Serialize;
use serde::de::DeserializeOwned;

/// A type that state can be filed under: that of the field which the bolt's inputs are grouped by,
/// or a tuple of them for several fields. A bolt with one task may be grouped in any way, and its
/// key is then `()`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a key of state",
    label = "this needs `Clone`, `Eq`, `Hash`, and serde's `Serialize` and `Deserialize`",
    note = "a float has no `Eq`: use a whole number, such as cents, or its `to_bits()`"
)]
pub trait StateKey:
    Clone + Eq + Hash + Serialize + DeserializeOwned + Send + Sync + 'static
{
}

#[diagnostic::do_not_recommend]
impl<K> StateKey for K where
    K: Clone + Eq + Hash + Serialize + DeserializeOwned + Send + Sync + 'static
{
}

/// No type gets this. Given two impls, the compiler reports `StateKey` once, and not each of its supertraits.
#[doc(hidden)]
#[diagnostic::do_not_recommend]
impl<K: StateKey> StateKey for K where unmet::Of<K>: unmet::Bound {}

mod unmet {
    pub trait Bound {}

    #[derive(Debug)]
    pub struct Of<T>(T);
}

/// A type that a [`Store`](super::Store) can keep.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be kept in a store",
    label = "this needs serde's `Serialize` and `Deserialize`"
)]
pub trait StateValue: Serialize + DeserializeOwned + Send + Sync + 'static {}

#[diagnostic::do_not_recommend]
impl<V: Serialize + DeserializeOwned + Send + Sync + 'static> StateValue for V {}
