//! How generated code encodes one field of a tuple or a component.
//!
//! postcard does not describe itself, so it cannot read back untagged enums, flattened
//! structs and the like. It serves the types listed as [`Exact`]; all others travel as a
//! [`Value`]. `(&TypeOf::<T>::NEW).choose()` chooses: method lookup finds [`ViaPostcard`]
//! if it applies, and only otherwise borrows once more to find [`ViaValue`].

use std::any::{Any, type_name};
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::marker::PhantomData;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Fields, Text, Tuple, Value, ValueError, wire};

type Result<T> = std::result::Result<T, ValueError>;

/// A type that can be a field of a tuple that leaves the process.
#[diagnostic::on_unimplemented(
    message = "a tuple field of type `{Self}` cannot be sent to another process",
    label = "this needs serde's `Serialize` and `Deserialize`",
    note = "derive them for it, or put `#[tuple(local)]` on the struct if it never leaves this process"
)]
pub trait Portable: Serialize + DeserializeOwned + 'static {}

#[diagnostic::do_not_recommend]
impl<T: Serialize + DeserializeOwned + 'static> Portable for T {}

/// A type that postcard reads back as it was. Each takes at least a byte, so a forged
/// length runs into the end of the input.
pub trait Exact {}

macro_rules! exact {
    ($($ty:ty),*) => { $(impl Exact for $ty {})* };
}
exact!(
    u8, u16, u32, u64, u128, usize, i8, i16, i32, i64, i128, isize
);
exact!(
    bool,
    char,
    f32,
    f64,
    String,
    Text,
    Box<str>,
    std::sync::Arc<str>
);

impl<T: Exact> Exact for Option<T> {}
impl<T: Exact> Exact for Vec<T> {}
impl<T: Exact> Exact for VecDeque<T> {}
impl<T: Exact> Exact for BTreeSet<T> {}
impl<T: Exact, S> Exact for HashSet<T, S> {}
impl<K: Exact, V: Exact> Exact for BTreeMap<K, V> {}
impl<K: Exact, V: Exact, S> Exact for HashMap<K, V, S> {}
impl<A: Exact, B: Exact> Exact for (A, B) {}
impl<A: Exact, B: Exact, C: Exact> Exact for (A, B, C) {}
impl<A: Exact, B: Exact, C: Exact, D: Exact> Exact for (A, B, C, D) {}

/// Chooses the codec of `T`.
#[derive(Debug)]
pub struct TypeOf<T>(PhantomData<T>);

impl<T> TypeOf<T> {
    /// The probe.
    pub const NEW: Self = Self(PhantomData);
}

/// Whether postcard serves a type.
#[derive(Debug)]
pub struct Choice<const EXACT: bool>;

/// The first choice.
pub trait ViaPostcard {
    /// Chooses postcard.
    #[inline]
    fn choose(&self) -> Choice<true> {
        Choice
    }
}

impl<T: Exact> ViaPostcard for TypeOf<T> {}

/// The choice for all other types.
pub trait ViaValue {
    /// Chooses [`Value`].
    #[inline]
    fn choose(&self) -> Choice<false> {
        Choice
    }
}

impl<T> ViaValue for &TypeOf<T> {}

/// The codec of one field, whose errors name it.
///
/// Only [`new`](Self::new) asks for serde, so a field without it fails alike wherever it is
/// used, and the compiler says so once. The pointers are constants, and are inlined.
#[derive(Debug)]
pub struct Codec<T> {
    name: &'static str,
    encode: fn(&T, &mut Vec<u8>) -> Result<()>,
    decode: fn(&mut &[u8]) -> Result<T>,
    write_value: fn(&T) -> Result<Value>,
    read_value: fn(Value) -> Result<T>,
}

impl<T> Codec<T> {
    /// The codec of the field called `name`.
    #[inline(always)]
    pub fn new<const EXACT: bool>(_: Choice<EXACT>, name: &'static str) -> Self
    where
        T: Portable,
    {
        Self {
            name,
            encode: encode::<T, EXACT>,
            decode: decode::<T, EXACT>,
            write_value,
            read_value: Value::into_serde,
        }
    }

    /// Appends the field.
    #[inline(always)]
    pub fn encode(self, field: &T, out: &mut Vec<u8>) -> Result<()> {
        (self.encode)(field, out).map_err(|error| error.in_field(self.name))
    }

    /// Reads the field.
    #[inline(always)]
    pub fn decode(self, input: &mut &[u8]) -> Result<T> {
        (self.decode)(input).map_err(|error| error.in_field(self.name))
    }

    /// The field as a plain value.
    pub fn write_value(self, field: &T) -> Result<Value> {
        (self.write_value)(field).map_err(|error| error.in_field(self.name))
    }

    /// The field from a plain value.
    pub fn read_value(self, value: Value) -> Result<T> {
        (self.read_value)(value).map_err(|error| error.in_field(self.name))
    }
}

#[inline]
fn encode<T: Portable, const EXACT: bool>(field: &T, out: &mut Vec<u8>) -> Result<()> {
    if let Some(bytes) = (field as &dyn Any).downcast_ref::<Vec<u8>>() {
        wire::put_bytes(bytes, out)
    } else if let Some(text) = (field as &dyn Any).downcast_ref::<Text>() {
        // The same bytes as by serde, whose calls for `Text` are not inlined.
        wire::put_bytes(text.as_bytes(), out)
    } else if EXACT {
        wire::put(field, out)
    } else {
        let value = as_bytes(field).map_or_else(|| Value::from_serde_unsorted(field), Ok);
        value?.encode(out)
    }
}

#[inline]
fn decode<T: Portable, const EXACT: bool>(input: &mut &[u8]) -> Result<T> {
    let mut field = None::<T>;
    if let Some(bytes) = (&mut field as &mut dyn Any).downcast_mut::<Option<Vec<u8>>>() {
        *bytes = Some(wire::take::<&[u8]>(input)?.to_vec());
    } else if let Some(text) = (&mut field as &mut dyn Any).downcast_mut::<Option<Text>>() {
        *text = Some(Text::new(wire::take::<&str>(input)?));
    }
    match field {
        Some(field) => Ok(field),
        None if EXACT => wire::take(input),
        None => Value::decode(input)?.into_serde(),
    }
}

fn write_value<T: Portable>(field: &T) -> Result<Value> {
    as_bytes(field).map_or_else(|| Value::from_serde(field), Ok)
}

fn as_bytes(field: &dyn Any) -> Option<Value> {
    let optional = || field.downcast_ref::<Option<Vec<u8>>>()?.as_ref();
    let bytes = field.downcast_ref::<Vec<u8>>().or_else(optional)?;
    Some(Value::Bytes(bytes.clone()))
}

/// Runs `write`, and takes back what it wrote if it fails.
#[inline]
pub fn all_or_nothing(
    out: &mut Vec<u8>,
    write: impl FnOnce(&mut Vec<u8>) -> Result<()>,
) -> Result<()> {
    let start = out.len();
    write(out).inspect_err(|_| out.truncate(start))
}

/// Checks that there is a value for each of the `N` fields of `T`.
pub fn one_per_field<T: Tuple, const N: usize>(values: Vec<Value>) -> Result<[Value; N]> {
    <[Value; N]>::try_from(values)
        .map_err(|values| Fields::wrong_arity(&T::fields().unwrap_or_default(), values.len()))
}

/// What every codec method of a local tuple returns.
pub fn refuse_local<T, R>() -> Result<R> {
    Err(ValueError::new(format_args!(
        "`{}` is `#[tuple(local)]`, so it has no encoding and no plain values",
        type_name::<T>()
    )))
}
