//! The serializer that writes the encoding of a [`Value`] straight from a serde type.

use std::any::type_name;
use std::cell::Cell;

use serde::de::DeserializeOwned;
use serde::ser::{self, Serialize, Serializer};

use super::binary::{BIG_INT, BOOL, BYTES, FLOAT, INT, LIST, MAP, NULL, SOME, TEXT};
use super::{Value, deeper};
use crate::tuple::ValueError;
use crate::tuple::key::{in_order_of_bytes, is_hash_set};
use crate::tuple::wire::{put, put_bytes};

type Result<T = ()> = std::result::Result<T, ValueError>;

const SHAPES_KEPT: usize = 512;
/// How many places a shape can have, so that two shapes of one value do not evict each other.
const PLACES: usize = 8;
/// Marks a place without a shape. Every shape's hash is odd.
const FREE: u64 = 0;

thread_local! {
    /// Hashes of the *shapes* that have been read back: a type's structs, variants and skipped fields.
    static READABLE: [Cell<u64>; SHAPES_KEPT] = const { [const { Cell::new(FREE) }; SHAPES_KEPT] };
}

pub(super) fn encode(value: &Value, out: &mut Vec<u8>) -> Result {
    value.serialize(&mut Encoder::new(out, false, 0))
}

/// Sorts sets, and refuses what would have the canonical bytes of another key.
pub(crate) fn encode_key(key: &impl Serialize, out: &mut Vec<u8>) -> Result {
    key.serialize(&mut Encoder::new(out, true, 0))
}

/// Encodes a value that must be read again as a `T`. Serde lets a type write what it cannot read, so a value
/// is decoded at once if it has a shape that this thread has not met.
#[inline]
pub(crate) fn encode_readable<T: DeserializeOwned>(
    value: &impl Serialize,
    out: &mut Vec<u8>,
) -> Result {
    let (start, name) = (out.len(), type_name::<T>());
    let mut encoder = Encoder::new(out, false, name.as_ptr() as u64);
    encoder.note_shape(name, 0);
    value.serialize(&mut encoder)?;
    match encoder.new_shapes {
        shapes if shapes.is_empty() && !encoder.has_unnamed_shape => Ok(()),
        shapes => read_back(&out[start..], shapes, name, |value| {
            value.into_serde::<T>().map(drop)
        }),
    }
}

#[cold]
fn read_back(mut bytes: &[u8], shapes: Vec<u64>, name: &str, read: fn(Value) -> Result) -> Result {
    Value::decode(&mut bytes).and_then(read).map_err(|cause| {
        ValueError::new(format_args!(
            "`{name}` cannot read what it has written: {cause}. A field that serde may skip needs `default`"
        ))
    })?;
    READABLE.with(|known| {
        for shape in shapes {
            let free = places_of(shape).find(|&place| known[place].get() == FREE);
            known[free.unwrap_or(place_of(shape))].set(shape);
        }
    });
    Ok(())
}

#[inline]
fn place_of(shape: u64) -> usize {
    (shape >> 32) as usize % SHAPES_KEPT
}

fn places_of(shape: u64) -> impl Iterator<Item = usize> {
    (0..PLACES).map(move |step| (place_of(shape) + step) % SHAPES_KEPT)
}

struct Encoder<'a> {
    out: &'a mut Vec<u8>,
    depth: usize,
    is_key: bool,
    /// Tells the outermost type from others. Zero if the value is not read back.
    seed: u64,
    new_shapes: Vec<u64>,
    /// Whether the value has a shape that serde does not name, which is therefore never known.
    has_unnamed_shape: bool,
}

impl<'a> Encoder<'a> {
    #[inline]
    fn new(out: &'a mut Vec<u8>, is_key: bool, seed: u64) -> Self {
        Self {
            out,
            depth: 0,
            is_key,
            seed,
            new_shapes: Vec::new(),
            has_unnamed_shape: false,
        }
    }

    /// `name` is known by its address, and `part` tells the shapes under one name apart.
    #[inline]
    fn note_shape(&mut self, name: &'static str, part: u64) {
        let mix = |hash: u64, next: u64| {
            (hash.rotate_left(29) ^ next).wrapping_mul(0x9e37_79b9_7f4a_7c15)
        };
        let shape = mix(mix(mix(0, self.seed), name.as_ptr() as u64), part) | 1;
        if READABLE.with(|known| known[place_of(shape)].get()) != shape {
            self.add_shape(shape);
        }
    }

    #[cold]
    fn add_shape(&mut self, shape: u64) {
        let is_known =
            || READABLE.with(|known| places_of(shape).any(|place| known[place].get() == shape));
        if self.seed != 0 && !is_known() && !self.new_shapes.contains(&shape) {
            self.new_shapes.push(shape);
        }
    }

    #[inline]
    fn begin_variant(&mut self, name: &'static str, variant: &'static str) -> Result {
        self.note_shape(name, variant.as_ptr() as u64);
        self.depth = deeper(self.depth)?;
        self.out.extend([MAP, 1]);
        self.serialize_str(variant)
    }

    /// `outer_depth` is what the depth returns to at the collection's end.
    #[inline]
    fn begin(
        &mut self,
        tag: u8,
        expected: usize,
        outer_depth: usize,
    ) -> Result<Collection<'_, 'a>> {
        self.depth = deeper(self.depth)?;
        self.out.push(tag);
        let start = self.out.len();
        put(&expected, self.out)?;
        Ok(Collection {
            length_at: start..self.out.len(),
            expected,
            count: 0,
            outer_depth,
            name: "",
            encoder: self,
        })
    }
}

macro_rules! integers {
    ($($method:ident($ty:ty)),*) => {$(
        #[inline]
        fn $method(self, value: $ty) -> Result {
            put(&(INT, i128::from(value)), self.out)
        }
    )*};
}

impl<'a, 'b> Serializer for &'a mut Encoder<'b> {
    type Ok = ();
    type Error = ValueError;
    type SerializeSeq = Collection<'a, 'b>;
    type SerializeTuple = Collection<'a, 'b>;
    type SerializeTupleStruct = Collection<'a, 'b>;
    type SerializeTupleVariant = Collection<'a, 'b>;
    type SerializeMap = Collection<'a, 'b>;
    type SerializeStruct = Collection<'a, 'b>;
    type SerializeStructVariant = Collection<'a, 'b>;

    integers! {
        serialize_i8(i8), serialize_i16(i16), serialize_i32(i32), serialize_i64(i64), serialize_i128(i128),
        serialize_u8(u8), serialize_u16(u16), serialize_u32(u32), serialize_u64(u64)
    }

    fn serialize_u128(self, value: u128) -> Result {
        match i128::try_from(value) {
            Ok(value) => self.serialize_i128(value),
            Err(_) => put(&(BIG_INT, value), self.out),
        }
    }

    fn serialize_bool(self, value: bool) -> Result {
        put(&(BOOL, value), self.out)
    }

    fn serialize_f32(self, value: f32) -> Result {
        self.serialize_f64(value.into())
    }

    fn serialize_f64(self, value: f64) -> Result {
        put(&(FLOAT, value), self.out)
    }

    fn serialize_char(self, value: char) -> Result {
        self.serialize_str(value.encode_utf8(&mut [0; 4]))
    }

    #[inline]
    fn serialize_str(self, value: &str) -> Result {
        self.out.push(TEXT);
        put_bytes(value.as_bytes(), self.out)
    }

    fn serialize_bytes(self, value: &[u8]) -> Result {
        self.out.push(BYTES);
        put_bytes(value, self.out)
    }

    #[inline]
    fn serialize_none(self) -> Result {
        self.serialize_unit()
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result {
        let start = self.out.len();
        value.serialize(&mut *self)?;
        match self.out.get(start) {
            Some(&(NULL | SOME)) if self.is_key => {
                return Err(ValueError::new(
                    "in a key, `Some` of a null would be taken for `None`",
                ));
            }
            Some(&(NULL | SOME)) => {
                deeper(self.depth + self.out.len() - start - 1)?;
                self.out.insert(start, SOME);
            }
            _ => {}
        }
        Ok(())
    }

    #[inline]
    fn serialize_unit(self) -> Result {
        self.out.push(NULL);
        Ok(())
    }

    fn serialize_unit_struct(self, _: &'static str) -> Result {
        self.serialize_unit()
    }

    fn serialize_unit_variant(self, name: &'static str, _: u32, variant: &'static str) -> Result {
        self.note_shape(name, variant.as_ptr() as u64);
        self.serialize_str(variant)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(
        self,
        name: &'static str,
        value: &T,
    ) -> Result {
        self.note_shape(name, 0);
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        name: &'static str,
        _: u32,
        variant: &'static str,
        value: &T,
    ) -> Result {
        self.begin_variant(name, variant)?;
        value.serialize(&mut *self)?;
        self.depth -= 1;
        Ok(())
    }

    fn collect_seq<I: IntoIterator<Item: Serialize>>(self, items: I) -> Result {
        let mut items = items.into_iter();
        let mut list = self.serialize_seq(Some(items.size_hint().0))?;
        if list.encoder.is_key && is_hash_set::<I>() {
            for item in in_order_of_bytes(items, list.encoder.depth)? {
                list.push(&item)?;
            }
        } else {
            items.try_for_each(|item| list.push(&item))?;
        }
        list.finish()
    }

    #[inline]
    fn serialize_seq(self, length: Option<usize>) -> Result<Collection<'a, 'b>> {
        self.begin(LIST, length.unwrap_or(0), self.depth)
    }

    #[inline]
    fn serialize_tuple(self, length: usize) -> Result<Collection<'a, 'b>> {
        self.serialize_seq(Some(length))
    }

    fn serialize_tuple_struct(
        self,
        name: &'static str,
        length: usize,
    ) -> Result<Collection<'a, 'b>> {
        self.note_shape(name, length as u64);
        self.serialize_seq(Some(length))
    }

    fn serialize_tuple_variant(
        self,
        name: &'static str,
        _: u32,
        variant: &'static str,
        length: usize,
    ) -> Result<Collection<'a, 'b>> {
        self.begin_variant(name, variant)?;
        self.begin(LIST, length, self.depth - 1)
    }

    fn serialize_map(self, length: Option<usize>) -> Result<Collection<'a, 'b>> {
        // A struct with a flattened field comes as such a map, and does not tell what it skips.
        self.has_unnamed_shape |= length.is_none();
        self.begin(MAP, length.unwrap_or(0), self.depth)
    }

    #[inline]
    fn serialize_struct(self, name: &'static str, length: usize) -> Result<Collection<'a, 'b>> {
        self.note_shape(name, length as u64);
        Ok(Collection {
            name,
            ..self.begin(MAP, length, self.depth)?
        })
    }

    fn serialize_struct_variant(
        self,
        name: &'static str,
        _: u32,
        variant: &'static str,
        length: usize,
    ) -> Result<Collection<'a, 'b>> {
        self.begin_variant(name, variant)?;
        Ok(Collection {
            name: variant,
            ..self.begin(MAP, length, self.depth - 1)?
        })
    }
}

/// A list or map that is being written.
struct Collection<'a, 'b> {
    encoder: &'a mut Encoder<'b>,
    /// Where `expected` stands as its length.
    length_at: std::ops::Range<usize>,
    expected: usize,
    count: usize,
    outer_depth: usize,
    /// That of a struct or its variant.
    name: &'static str,
}

impl Collection<'_, '_> {
    #[inline]
    fn push(&mut self, item: &(impl Serialize + ?Sized)) -> Result {
        self.count += 1;
        item.serialize(&mut *self.encoder)
    }

    #[inline]
    fn finish(self) -> Result {
        self.encoder.depth = self.outer_depth;
        match self.count == self.expected {
            true => Ok(()),
            false => self.correct_length(),
        }
    }

    #[inline(never)]
    fn correct_length(self) -> Result {
        let mut length = Vec::new();
        put(&self.count, &mut length)?;
        self.encoder.out.splice(self.length_at, length);
        Ok(())
    }
}

macro_rules! collections {
    ($($kind:ident { $($methods:tt)* })*) => {$(
        impl ser::$kind for Collection<'_, '_> {
            type Ok = ();
            type Error = ValueError;

            $($methods)*

            #[inline]
            fn end(self) -> Result {
                self.finish()
            }
        }
    )*};
}

macro_rules! item {
    ($method:ident) => {
        #[inline]
        fn $method<T: Serialize + ?Sized>(&mut self, item: &T) -> Result {
            self.push(item)
        }
    };
}

macro_rules! fields {
    () => {
        #[inline]
        fn serialize_field<T: Serialize + ?Sized>(
            &mut self,
            name: &'static str,
            value: &T,
        ) -> Result {
            self.push(name)?;
            value.serialize(&mut *self.encoder)
        }

        fn skip_field(&mut self, name: &'static str) -> Result {
            self.encoder.note_shape(self.name, name.as_ptr() as u64);
            Ok(())
        }
    };
}

collections! {
    SerializeSeq { item!(serialize_element); }
    SerializeTuple { item!(serialize_element); }
    SerializeTupleStruct { item!(serialize_field); }
    SerializeTupleVariant { item!(serialize_field); }
    SerializeStruct { fields!(); }
    SerializeStructVariant { fields!(); }
    SerializeMap {
        item!(serialize_key);

        fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result {
            value.serialize(&mut *self.encoder)
        }
    }
}
