//! Keys: the fields that group, join and index tuples.

pub(crate) mod compare;
mod parts;
mod sample;
mod walk;

use std::any::Any;
use std::fmt;

pub(crate) use compare::{Comparable, CompareField, is_plain};
pub(crate) use parts::hash_of_bytes;
pub(crate) use sample::{KeySample, USE_ONE_FORM, describe_pair};
use serde::Serialize;
pub(super) use walk::{in_order_of_bytes, is_hash_set};

use self::compare::Compare;
use self::parts::{HasSet, Hasher, Marker, Sink};
use super::{DynField, DynTuple, Text, Value, ValueError, codec};

/// One field of the tuple `T`, holding a `V`. [`#[derive(Tuple)]`](derive@crate::Tuple) makes
/// a constant for each field, such as `WordCount::WORD`.
pub struct Field<T, V> {
    name: &'static str,
    get: fn(&T) -> &V,
    compare: fn() -> Option<Compare<V>>,
}

impl<T, V> Field<T, V> {
    #[doc(hidden)]
    pub const fn new(
        name: &'static str,
        get: fn(&T) -> &V,
        compare: fn() -> Option<Compare<V>>,
    ) -> Self {
        Self { name, get, compare }
    }

    /// The name that Storm knows the field by.
    pub const fn name(&self) -> &'static str {
        self.name
    }

    /// This field of `tuple`.
    #[inline]
    pub fn get<'a>(&self, tuple: &'a T) -> &'a V {
        (self.get)(tuple)
    }
}

impl<T, V> Clone for Field<T, V> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T, V> Copy for Field<T, V> {}

impl<T, V> fmt::Debug for Field<T, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Field").field(&self.name).finish()
    }
}

/// What to group tuples of type `T` by: a [`Field`], a [`DynTuple::field`], or a tuple of
/// two to six of them.
///
/// Keys are compared by what they hold, whatever their types: `7_i32`, `7_u64`, `Some(7)`,
/// a newtype around 7 and `Value::Int(7)` are one key on every machine. Integers differ from
/// floats. Order counts in a sequence, but not in a map or a `HashSet`.
///
/// What a key holds is what serde writes. Some types write equal values differently, such as the
/// decimals 1.0 and 1.00, so bring those into one form before you emit them. A topology that
/// comes across such a pair reports an error that names the type, and goes on.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a key of `{T}`",
    label = "expected a field of `{T}`",
    note = "name a field of the stream's own tuple by its constant, such as `Word::TEXT`, or several as `(Word::TEXT, Word::LANG)`",
    note = "a key's fields must be `Clone + Serialize`; for a `DynTuple` use `DynTuple::field(\"name\")`"
)]
pub trait Key<T>: sealed::Parts<T> + Clone + Send + Sync + 'static {
    /// What the key holds: the field's type, or a tuple of the fields' types.
    type Value;

    /// The names of the key's fields.
    fn names(&self) -> Vec<String>;

    /// The hash that routes `tuple`, which is the same on every machine and in every release.
    ///
    /// # Errors
    /// If a dynamic tuple lacks the field, or the field fails to serialize.
    #[inline]
    fn hash(&self, tuple: &T) -> Result<u64, ValueError> {
        let mut hasher = Hasher::default();
        self.feed(tuple, &mut hasher, 0)?;
        Ok(hasher.finish())
    }

    /// Appends the key's canonical bytes, which are equal exactly when the keys are.
    ///
    /// # Errors
    /// As [`hash`](Self::hash). `out` is then as it was.
    fn write_bytes(&self, tuple: &T, out: &mut Vec<u8>) -> Result<(), ValueError> {
        codec::all_or_nothing(out, |out| self.feed(tuple, out, 0))
    }

    /// A copy of the key of `tuple`.
    ///
    /// # Errors
    /// If a dynamic tuple lacks the field.
    fn value(&self, tuple: &T) -> Result<Self::Value, ValueError>;
}

mod sealed {
    pub trait Parts<T> {
        fn feed(
            &self,
            tuple: &T,
            sink: &mut impl super::Sink,
            depth: usize,
        ) -> Result<(), super::ValueError>;

        /// The fields whose equal values could differ in their bytes.
        fn fields_to_sample(&self) -> Vec<super::CompareField<T>> {
            Vec::new()
        }
    }
}

impl<T: 'static, V: Serialize + 'static> sealed::Parts<T> for Field<T, V> {
    fn fields_to_sample(&self) -> Vec<CompareField<T>> {
        let get = self.get;
        match (self.compare)() {
            Some(compare) if !is_plain::<V>() => vec![Box::new(move |tuple| compare(get(tuple)))],
            _ => Vec::new(),
        }
    }

    #[inline]
    fn feed(&self, tuple: &T, sink: &mut impl Sink, depth: usize) -> Result<(), ValueError> {
        let field = self.get(tuple);
        // The same part as by serde, whose calls for `Text` are not inlined.
        match (field as &dyn Any).downcast_ref::<Text>() {
            Some(text) => sink.text(text.as_bytes()),
            None => walk::feed(field, sink, depth).map_err(|error| error.in_field(self.name)),
        }
    }
}

#[diagnostic::do_not_recommend]
impl<T: 'static, V: Serialize + Clone + 'static> Key<T> for Field<T, V> {
    type Value = V;

    fn names(&self) -> Vec<String> {
        vec![self.name.to_owned()]
    }

    #[inline]
    fn value(&self, tuple: &T) -> Result<V, ValueError> {
        Ok(self.get(tuple).clone())
    }
}

impl sealed::Parts<DynTuple> for DynField {
    #[inline]
    fn feed(&self, tuple: &DynTuple, sink: &mut impl Sink, depth: usize) -> Result<(), ValueError> {
        walk::feed(tuple.require(&self.name)?, sink, depth)
            .map_err(|error| error.in_field(&self.name))
    }
}

#[diagnostic::do_not_recommend]
impl Key<DynTuple> for DynField {
    type Value = Value;

    fn names(&self) -> Vec<String> {
        vec![self.name.to_string()]
    }

    fn value(&self, tuple: &DynTuple) -> Result<Value, ValueError> {
        tuple.require(&self.name).cloned()
    }
}

macro_rules! compound_key {
    ($($key:ident $index:tt),*) => {
        impl<T, $($key: Key<T>),*> sealed::Parts<T> for ($($key,)*) {
            #[inline]
            fn feed(&self, tuple: &T, sink: &mut impl Sink, depth: usize) -> Result<(), ValueError> {
                sink.mark(Marker::List)?;
                $(self.$index.feed(tuple, sink, depth + 1)?;)*
                sink.mark(Marker::End)
            }

            fn fields_to_sample(&self) -> Vec<CompareField<T>> {
                [$(self.$index.fields_to_sample()),*].into_iter().flatten().collect()
            }
        }

        #[diagnostic::do_not_recommend]
        impl<T, $($key: Key<T>),*> Key<T> for ($($key,)*) {
            type Value = ($($key::Value,)*);

            fn names(&self) -> Vec<String> {
                [$(self.$index.names()),*].concat()
            }

            #[inline]
            fn value(&self, tuple: &T) -> Result<Self::Value, ValueError> {
                Ok(($(self.$index.value(tuple)?,)*))
            }
        }
    };
}
compound_key!(A 0, B 1);
compound_key!(A 0, B 1, C 2);
compound_key!(A 0, B 1, C 2, D 3);
compound_key!(A 0, B 1, C 2, D 3, E 4);
compound_key!(A 0, B 1, C 2, D 3, E 4, F 5);

/// The index of the task, among `width`, that fields grouping gives a key with this hash.
#[inline]
pub(crate) fn task_of_hash(hash: u64, width: usize) -> usize {
    ((u128::from(hash) * width as u128) >> 64) as usize
}

/// What [`Key::hash`] gives for a tuple whose key holds `key`.
#[inline]
pub(crate) fn hash_of(key: &(impl Serialize + ?Sized)) -> Result<u64, ValueError> {
    let mut hasher = Hasher::default();
    walk::feed(key, &mut hasher, 0)?;
    Ok(hasher.finish())
}

/// What [`Key::write_bytes`] appends for a tuple whose key holds `key`.
pub(crate) fn write_bytes_of(
    key: &(impl Serialize + ?Sized),
    out: &mut Vec<u8>,
) -> Result<(), ValueError> {
    codec::all_or_nothing(out, |out| walk::feed(key, out, 0))
}

/// Whether `bytes` are those of `value` but for order, where `value` has a hash set in it. Such a set may
/// have been stored, or sent from another language, as a list in any order.
pub(crate) fn is_reordered_set(value: &impl Serialize, bytes: &[u8]) -> bool {
    let (mut has_set, mut own, mut other) = (HasSet(false), Vec::new(), bytes.to_vec());
    let walked = walk::feed(value, &mut has_set, 0).and_then(|()| write_bytes_of(value, &mut own));
    own.sort_unstable();
    other.sort_unstable();
    walked.is_ok() && has_set.0 && own == other
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn stored_bytes_give_the_hash_of_their_key() {
        let key = (
            json!([null, true, false, -3, 1.5, "a", {"b": [1], "c": {}}]),
            u128::MAX,
            i128::MIN,
        );
        let mut bytes = Vec::new();
        write_bytes_of(&key, &mut bytes).unwrap();
        assert_eq!(hash_of_bytes(&bytes), Ok(hash_of(&key).unwrap()));
        for length in 0..bytes.len() {
            assert!(hash_of_bytes(&bytes[..length]).is_err());
        }
        assert!(hash_of_bytes(&[Marker::List as u8; 100_000]).is_err());
    }
}
