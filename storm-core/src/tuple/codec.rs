//! How generated code encodes one field of a tuple or a component.
//!
//! postcard does not describe itself, so it cannot read back untagged enums, flattened
//! structs and the like. It serves the types listed as [`Exact`]; all others travel as a
//! [`Value`]. `(&TypeOf::<T>::NEW).choose()` chooses: method lookup finds [`ViaPostcard`]
//! if it applies, and only otherwise borrows once more to find [`ViaValue`].

use std::any::{Any, type_name};
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::marker::PhantomData;

use serde::de::DeserializeOwned;
use serde::{Serialize, Serializer};

use super::{Fields, Text, Tuple, Value, ValueError, encode_readable, wire};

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

/// A field with a `#[serde]` attribute, in a tuple that [`HasSerde`] or not.
#[diagnostic::on_unimplemented(
    message = "`#[serde(..)]` does not apply to how a tuple is sent",
    label = "write `#[tuple(with = \"module\")]` or `#[tuple(skip)]`",
    note = "keep `#[serde(..)]` beside it only if the struct also derives `Serialize` or `Deserialize`"
)]
pub trait BesideSerde<T> {
    /// The field's codec.
    fn codec<const EXACT: bool>(choice: Choice<EXACT>, name: &'static str) -> Codec<T>;
}

#[diagnostic::do_not_recommend]
impl<T: Portable> BesideSerde<T> for HasSerde<true> {
    #[inline(always)]
    fn codec<const EXACT: bool>(choice: Choice<EXACT>, name: &'static str) -> Codec<T> {
        Codec::new(choice, name)
    }
}

/// Whether a tuple has serde traits of its own. `(&&&TypeOf::<T>::NEW).has_serde()` finds out.
#[derive(Debug)]
pub struct HasSerde<const HAS: bool>;

/// The traits that `has_serde` is looked up in.
pub mod serde_checks {
    use super::{HasSerde, Serialize, TypeOf};

    macro_rules! check {
        ($name:ident for $ty:ty where [$($bound:tt)*] is $has:literal) => {
            /// One answer.
            pub trait $name {
                /// Gives it.
                #[inline]
                fn has_serde(&self) -> HasSerde<$has> {
                    HasSerde
                }
            }

            impl<T: $($bound)*> $name for $ty {}
        };
    }
    check!(Writes for &&TypeOf<T> where [Serialize] is true);
    check!(Reads for &TypeOf<T> where [serde::de::DeserializeOwned] is true);
    check!(Neither for TypeOf<T> where [Sized] is false);
}

/// The module that `#[tuple(with)]` names.
pub trait With<T> {
    /// Its `serialize`.
    fn serialize<S: Serializer>(field: &T, serializer: S) -> std::result::Result<S::Ok, S::Error>;

    /// Its `deserialize`.
    fn deserialize<'de, D: serde::Deserializer<'de>>(from: D) -> std::result::Result<T, D::Error>;
}

struct Written<'a, T, W>(&'a T, PhantomData<W>);

impl<T, W: With<T>> Serialize for Written<'_, T, W> {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        W::serialize(self.0, serializer)
    }
}

struct Read<T, W>(T, PhantomData<W>);

impl<'de, T, W: With<T>> serde::Deserialize<'de> for Read<T, W> {
    fn deserialize<D: serde::Deserializer<'de>>(from: D) -> std::result::Result<Self, D::Error> {
        W::deserialize(from).map(|field| Self(field, PhantomData))
    }
}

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

    /// The codec of a field that has a `#[serde]` attribute.
    #[inline(always)]
    pub fn beside_serde<const EXACT: bool, S: BesideSerde<T>>(
        choice: Choice<EXACT>,
        _: S,
        name: &'static str,
    ) -> Self {
        S::codec(choice, name)
    }

    /// The codec of a field that has `#[tuple(with)]`.
    #[inline(always)]
    pub fn with<W: With<T>>(name: &'static str) -> Self {
        Self {
            name,
            encode: |field, out| {
                encode_readable::<Read<T, W>>(&Written::<T, W>(field, PhantomData), out)
            },
            decode: |input| Ok(Value::decode(input)?.into_serde::<Read<T, W>>()?.0),
            write_value: |field| Value::from_serde(&Written::<T, W>(field, PhantomData)),
            read_value: |value| Ok(value.into_serde::<Read<T, W>>()?.0),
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
        match as_bytes(field) {
            Some(bytes) => bytes.encode(out),
            None => encode_readable::<T>(field, out),
        }
    }
}

#[inline(always)]
fn decode<T: Portable, const EXACT: bool>(input: &mut &[u8]) -> Result<T> {
    let mut field = None::<T>;
    if let Some(bytes) = (&mut field as &mut dyn Any).downcast_mut::<Option<Vec<u8>>>() {
        *bytes = Some(wire::take_bytes(input)?.to_vec());
    } else if let Some(text) = (&mut field as &mut dyn Any).downcast_mut::<Option<Text>>() {
        let checked = str::from_utf8(wire::take_bytes(input)?);
        *text = Some(Text::new(checked.map_err(wire::malformed)?));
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
