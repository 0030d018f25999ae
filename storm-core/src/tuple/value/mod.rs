//! Storm's plain values.

mod binary;
pub(crate) mod encoder;
mod from_serde;
mod into_serde;
mod serde_impls;

use std::fmt;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Text, ValueError, heap};

/// How deep lists and maps may nest.
const MAX_DEPTH: usize = 128;

/// The depth inside a list or map that stands at `depth`.
#[inline]
pub(super) fn deeper(depth: usize) -> Result<usize, ValueError> {
    if depth < MAX_DEPTH {
        Ok(depth + 1)
    } else {
        Err(too_deep())
    }
}

#[cold]
fn too_deep() -> ValueError {
    ValueError::new(format_args!(
        "the value nests deeper than {MAX_DEPTH} levels"
    ))
}

/// A plain value, as components in any language exchange them.
///
/// Serde types map to values as they do to JSON: a struct is a map, `None` is null, a unit
/// variant is its name and any other variant a map of one entry. Lists and maps nest up to
/// 128 levels.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Value {
    /// No value.
    #[default]
    Null,
    /// A boolean.
    Bool(bool),
    /// An integer, wide enough for every `i64` and `u64`.
    Int(i128),
    /// A floating-point number.
    Float(f64),
    /// A string.
    Text(Text),
    /// A byte array.
    Bytes(Vec<u8>),
    /// A sequence.
    List(Vec<Value>),
    /// Keys and their values, in the order given.
    Map(Vec<(Value, Value)>),
    /// An integer above `i128::MAX`. It cannot be sent to another language.
    BigInt(u128),
    /// `Some` of a null, as in `Some(None)` or `Some(())`. It cannot be sent to another language, and is
    /// no key of state.
    SomeNull(Box<Value>),
}

impl Value {
    /// Converts from any serde type. Equal `HashSet`s give equal lists, so they stay one key.
    ///
    /// # Errors
    /// If it has more than 128 levels of nesting, or its `Serialize` fails.
    pub fn from_serde<T: Serialize + ?Sized>(value: &T) -> Result<Self, ValueError> {
        value.serialize(from_serde::Builder::new(true))
    }

    /// Like [`from_serde`](Self::from_serde) for a value that only its own type reads again, which
    /// spares sorting its sets.
    pub(crate) fn from_serde_unsorted(value: &impl Serialize) -> Result<Self, ValueError> {
        value.serialize(from_serde::Builder::new(false))
    }

    /// Converts to any serde type.
    ///
    /// # Errors
    /// If the value has another shape or does not fit.
    pub fn into_serde<T: DeserializeOwned>(self) -> Result<T, ValueError> {
        T::deserialize(into_serde::Reader::new(self))
    }

    /// Whether this is [`Value::Null`].
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    /// The boolean, if this is one.
    pub fn as_bool(&self) -> Option<bool> {
        match self {
            Self::Bool(value) => Some(*value),
            _ => None,
        }
    }

    /// The integer, if this is one that fits.
    pub fn as_i64(&self) -> Option<i64> {
        match self {
            Self::Int(value) => (*value).try_into().ok(),
            _ => None,
        }
    }

    /// The integer, if this is one that fits.
    pub fn as_u64(&self) -> Option<u64> {
        match self {
            Self::Int(value) => (*value).try_into().ok(),
            _ => None,
        }
    }

    /// The number, if this is one. An integer gives the nearest float.
    pub fn as_f64(&self) -> Option<f64> {
        match self {
            Self::Float(value) => Some(*value),
            Self::Int(value) => Some(*value as f64),
            Self::BigInt(value) => Some(*value as f64),
            _ => None,
        }
    }

    /// The string, if this is one.
    pub fn as_str(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }

    /// The bytes, if this is a byte array.
    pub fn as_bytes(&self) -> Option<&[u8]> {
        match self {
            Self::Bytes(bytes) => Some(bytes),
            _ => None,
        }
    }

    /// The items, if this is a list.
    pub fn as_list(&self) -> Option<&[Value]> {
        match self {
            Self::List(items) => Some(items),
            _ => None,
        }
    }

    /// The entries, if this is a map.
    pub fn as_map(&self) -> Option<&[(Value, Value)]> {
        match self {
            Self::Map(entries) => Some(entries),
            _ => None,
        }
    }

    /// What `Some(self)` comes to.
    fn into_some(self) -> Self {
        match self {
            Self::Null | Self::SomeNull(_) => Self::SomeNull(Box::new(self)),
            other => other,
        }
    }

    fn of_u128(value: u128) -> Self {
        i128::try_from(value).map_or(Self::BigInt(value), Self::Int)
    }

    pub(super) fn estimated_heap_bytes(&self) -> usize {
        match self {
            Self::Null | Self::Bool(_) | Self::Int(_) | Self::BigInt(_) | Self::Float(_) => 0,
            Self::SomeNull(inner) => size_of::<Self>() + inner.estimated_heap_bytes(),
            Self::Text(text) => heap::of_text(text),
            Self::Bytes(bytes) => bytes.capacity(),
            Self::List(items) => heap::of_vec(items, Self::estimated_heap_bytes),
            Self::Map(entries) => heap::of_vec(entries, |(key, value)| {
                key.estimated_heap_bytes() + value.estimated_heap_bytes()
            }),
        }
    }
}

macro_rules! value_from {
    ($variant:ident: $($ty:ty),*) => {$(
        impl From<$ty> for Value {
            fn from(value: $ty) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}
value_from!(Bool: bool);
value_from!(Int: i8, i16, i32, i64, i128, u8, u16, u32, u64);
value_from!(Float: f32, f64);
value_from!(Text: &str, String, Text);
value_from!(Bytes: &[u8], Vec<u8>);
value_from!(List: Vec<Value>);

impl From<usize> for Value {
    fn from(value: usize) -> Self {
        Self::Int(value as i128)
    }
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

/// A string is shown as it is, but quoted inside a list or map.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(text) => f.pad(text),
            other => fmt::Debug::fmt(&Literal(other), f),
        }
    }
}

struct Literal<'a>(&'a Value);

impl fmt::Debug for Literal<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Value::Null => f.pad("null"),
            Value::Bool(value) => value.fmt(f),
            Value::Int(value) => value.fmt(f),
            Value::BigInt(value) => value.fmt(f),
            Value::SomeNull(inner) => f.debug_tuple("Some").field(&Literal(inner)).finish(),
            Value::Float(value) => value.fmt(f),
            Value::Text(text) => text.fmt(f),
            Value::Bytes(bytes) => write!(f, "b\"{}\"", bytes.escape_ascii()),
            Value::List(items) => f.debug_list().entries(items.iter().map(Literal)).finish(),
            Value::Map(entries) => {
                let entries = entries
                    .iter()
                    .map(|(key, value)| (Literal(key), Literal(value)));
                f.debug_map().entries(entries).finish()
            }
        }
    }
}
