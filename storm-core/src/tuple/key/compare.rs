//! Compares a key's values by their own `==`, which a [`Key`](super::Key) does not demand.
//!
//! Generated code calls `(&&&&&TypeOf::<V>::NEW).compare()`. Method lookup drops one `&` at a
//! time, so it finds the first of the traits below whose bounds `V` meets.

use std::any::{Any, type_name};
use std::hash::{BuildHasher, Hash};

use foldhash::quality::FixedState;
use serde::Serialize;

use super::write_bytes_of;
use crate::tuple::codec::TypeOf;
use crate::tuple::{Value, ValueError};

/// Whether equal values of `V` surely have the same canonical bytes, since it is made only of
/// primitives, strings and the standard collections.
pub(crate) fn is_plain<V: ?Sized>() -> bool {
    // Not all of `std`: the paths `a/b` and `a//b` are equal.
    const PLAIN: [&str; 5] = [
        "alloc::",
        "core::",
        "std::collections::",
        "std::hash::",
        "compact_str::",
    ];
    let mut paths =
        type_name::<V>().split(|c: char| !(c.is_alphanumeric() || c == '_' || c == ':'));
    paths.all(|path| !path.contains("::") || PLAIN.iter().any(|start| path.starts_with(start)))
}

/// A value that has `==`, with its type erased.
pub trait AnyValue: Any + Send {
    fn equals(&self, other: &dyn AnyValue) -> bool;
    fn boxed(&self) -> Box<dyn AnyValue>;
    fn write_bytes(&self, out: &mut Vec<u8>) -> Result<(), ValueError>;
    fn to_value(&self) -> Result<Value, ValueError>;
    fn type_name(&self) -> &'static str;
}

impl<V: PartialEq + Clone + Serialize + Send + 'static> AnyValue for V {
    fn equals(&self, other: &dyn AnyValue) -> bool {
        (other as &dyn Any).downcast_ref() == Some(self)
    }

    fn boxed(&self) -> Box<dyn AnyValue> {
        Box::new(self.clone())
    }

    fn write_bytes(&self, out: &mut Vec<u8>) -> Result<(), ValueError> {
        write_bytes_of(self, out)
    }

    fn to_value(&self) -> Result<Value, ValueError> {
        Value::from_serde(self)
    }

    fn type_name(&self) -> &'static str {
        type_name::<V>()
    }
}

/// A key, or one of its fields, ready to be compared with others.
#[expect(missing_debug_implementations, reason = "only generated code sees it")]
pub struct Comparable<'a> {
    pub(super) value: &'a dyn AnyValue,
    /// Equal values have the same.
    pub(super) hash: u64,
}

impl<'a> Comparable<'a> {
    pub(crate) fn hashed(value: &'a (impl AnyValue + Hash)) -> Self {
        let hash = FixedState::default().hash_one(value);
        Self { value, hash }
    }

    fn unhashed(value: &'a impl AnyValue) -> Self {
        Self { value, hash: 0 }
    }
}

/// Gives `None` for an absent value.
pub(super) type Compare<V> = fn(&V) -> Option<Comparable<'_>>;

/// Gives one field of a key.
pub(crate) type CompareField<T> = Box<dyn Fn(&T) -> Option<Comparable<'_>> + Send + Sync>;

/// The traits that generated code imports.
pub mod choices {
    use super::*;

    macro_rules! choices {
        ($($name:ident[$($bounds:tt)*] for $probe:ty => $field:ty: $compare:expr;)*) => {$(
            /// One way to compare a field.
            pub trait $name<Field> {
                /// Chooses it.
                fn compare(&self) -> Option<Compare<Field>>;
            }

            impl<V: $($bounds)*> $name<$field> for $probe {
                fn compare(&self) -> Option<Compare<$field>> {
                    $compare
                }
            }
        )*};
    }

    // An `Option` is opened, since a join compares `V` with `Option<V>`.
    choices! {
        ByHashOfSome[AnyValue + Hash] for &&&&TypeOf<Option<V>> => Option<V>:
            Some(|value| value.as_ref().map(Comparable::hashed));
        ByHash[AnyValue + Hash] for &&&TypeOf<V> => V:
            Some(|value| Some(Comparable::hashed(value)));
        ByEqOfSome[AnyValue] for &&TypeOf<Option<V>> => Option<V>:
            Some(|value| value.as_ref().map(Comparable::unhashed));
        ByEq[AnyValue] for &TypeOf<V> => V:
            Some(|value| Some(Comparable::unhashed(value)));
        ByNothing[Sized] for TypeOf<V> => V: None;
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;
    use std::path::PathBuf;

    use super::*;
    use crate::tuple::Text;

    #[test]
    fn strings_integers_and_their_collections_are_plain() {
        assert!(is_plain::<(String, Text, Option<u64>, [u8; 4], HashSet<i32>)>());
        assert!(!is_plain::<Vec<PathBuf>>());
        assert!(!is_plain::<(u8, Value)>());
    }
}
