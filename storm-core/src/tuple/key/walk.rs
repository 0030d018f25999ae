//! The serializer that takes a key apart, seeing the same shape as its [`Value`](crate::Value) has.

use std::any::type_name;
use std::mem;

use serde::ser::{self, Serialize, Serializer};

use super::parts::{Marker, Number, Sink};
use crate::tuple::ValueError;
use crate::tuple::value::deeper;

type Result<T = ()> = std::result::Result<T, ValueError>;

/// Feeds `sink` the parts of `key`, which stands inside `depth` lists or maps.
#[inline]
pub(super) fn feed(key: &(impl Serialize + ?Sized), sink: &mut impl Sink, depth: usize) -> Result {
    key.serialize(Walk { sink, depth })
}

struct Walk<'a, S> {
    sink: &'a mut S,
    depth: usize,
}

impl<'a, S: Sink> Walk<'a, S> {
    #[inline]
    fn integer(self, kind: Number, magnitude: u128) -> Result {
        let high = (magnitude >> 64) as u64;
        if high != 0 {
            self.sink.number(Number::High, high)?;
        }
        self.sink.number(kind, magnitude as u64)
    }

    #[inline]
    fn target(self, variant: Option<&str>) -> Result<Target<'a, S>> {
        let mut target = Target {
            outer: self.sink,
            variant: None,
            depth: self.depth,
        };
        if let Some(name) = variant {
            target.depth = deeper(target.depth)?;
            target.variant.insert(S::default()).text(name.as_bytes())?;
        }
        Ok(target)
    }

    #[inline]
    fn list(self, variant: Option<&str>) -> Result<List<'a, S>> {
        let mut target = self.target(variant)?;
        target.depth = deeper(target.depth)?;
        target.sink().mark(Marker::List)?;
        Ok(List(target))
    }

    #[inline]
    fn map(self, variant: Option<&str>) -> Result<Map<'a, S>> {
        let mut target = self.target(variant)?;
        target.depth = deeper(target.depth)?;
        Ok(Map {
            target,
            entry: S::default(),
            entries: S::Entries::default(),
        })
    }
}

/// Where content goes: straight to the sink, or into the one-entry map of an enum variant.
struct Target<'a, S> {
    outer: &'a mut S,
    variant: Option<S>,
    depth: usize,
}

impl<S: Sink> Target<'_, S> {
    #[inline]
    fn sink(&mut self) -> &mut S {
        self.variant.as_mut().unwrap_or(self.outer)
    }

    #[inline]
    fn feed(&mut self, value: &(impl Serialize + ?Sized)) -> Result {
        let depth = self.depth;
        feed(value, self.sink(), depth)
    }

    #[inline]
    fn finish(self) -> Result {
        let Some(entry) = self.variant else {
            return Ok(());
        };
        let mut entries = S::Entries::default();
        S::add_entry(&mut entries, entry);
        self.outer.map(entries)
    }
}

macro_rules! widen {
    ($wide:ident: $($method:ident($ty:ty)),*) => {$(
        #[inline]
        fn $method(self, value: $ty) -> Result {
            self.$wide(value.into())
        }
    )*};
}

impl<'a, S: Sink> Serializer for Walk<'a, S> {
    type Ok = ();
    type Error = ValueError;
    type SerializeSeq = List<'a, S>;
    type SerializeTuple = List<'a, S>;
    type SerializeTupleStruct = List<'a, S>;
    type SerializeTupleVariant = List<'a, S>;
    type SerializeMap = Map<'a, S>;
    type SerializeStruct = Map<'a, S>;
    type SerializeStructVariant = Map<'a, S>;

    widen!(serialize_i128: serialize_i8(i8), serialize_i16(i16), serialize_i32(i32), serialize_i64(i64));
    widen!(serialize_u128: serialize_u8(u8), serialize_u16(u16), serialize_u32(u32), serialize_u64(u64));
    widen!(serialize_f64: serialize_f32(f32));

    #[inline]
    fn serialize_i128(self, value: i128) -> Result {
        if value < 0 {
            self.integer(Number::Negative, !value as u128)
        } else {
            self.integer(Number::Natural, value as u128)
        }
    }

    #[inline]
    fn serialize_u128(self, value: u128) -> Result {
        self.integer(Number::Natural, value)
    }

    #[inline]
    fn serialize_f64(self, value: f64) -> Result {
        // All NaNs are one key, and adding zero makes -0.0 and 0.0 one.
        let bits = if value.is_nan() {
            0x7FF8 << 48
        } else {
            (value + 0.0).to_bits()
        };
        self.sink.number(Number::Float, bits)
    }

    #[inline]
    fn serialize_bool(self, value: bool) -> Result {
        self.sink
            .mark(if value { Marker::True } else { Marker::False })
    }

    #[inline]
    fn serialize_char(self, value: char) -> Result {
        self.serialize_str(value.encode_utf8(&mut [0; 4]))
    }

    #[inline]
    fn serialize_str(self, value: &str) -> Result {
        self.sink.text(value.as_bytes())
    }

    // Serde shows a `Vec<u8>` as a sequence, and it must equal the same `Value::Bytes`.
    fn serialize_bytes(self, value: &[u8]) -> Result {
        self.collect_seq(value)
    }

    #[inline]
    fn serialize_none(self) -> Result {
        self.serialize_unit()
    }

    #[inline]
    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result {
        value.serialize(self)
    }

    #[inline]
    fn serialize_unit(self) -> Result {
        self.sink.mark(Marker::Null)
    }

    fn serialize_unit_struct(self, _: &'static str) -> Result {
        self.serialize_unit()
    }

    #[inline]
    fn serialize_unit_variant(self, _: &'static str, _: u32, variant: &'static str) -> Result {
        self.serialize_str(variant)
    }

    #[inline]
    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &'static str, value: &T) -> Result {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        value: &T,
    ) -> Result {
        let mut target = self.target(Some(variant))?;
        target.feed(value)?;
        target.finish()
    }

    /// Equal hash sets differ in their order, so their items go in the order of their bytes.
    fn collect_seq<I: IntoIterator<Item: Serialize>>(self, items: I) -> Result {
        let mut list = self.list(None)?;
        if is_hash_set::<I>() {
            list.0.sink().note_set();
            for item in in_order_of_bytes(items, list.0.depth)? {
                list.0.feed(&item)?;
            }
        } else {
            items.into_iter().try_for_each(|item| list.0.feed(&item))?;
        }
        ser::SerializeSeq::end(list)
    }

    fn serialize_seq(self, _: Option<usize>) -> Result<List<'a, S>> {
        self.list(None)
    }

    #[inline]
    fn serialize_tuple(self, _: usize) -> Result<List<'a, S>> {
        self.list(None)
    }

    fn serialize_tuple_struct(self, _: &'static str, _: usize) -> Result<List<'a, S>> {
        self.list(None)
    }

    fn serialize_tuple_variant(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        _: usize,
    ) -> Result<List<'a, S>> {
        self.list(Some(variant))
    }

    fn serialize_map(self, _: Option<usize>) -> Result<Map<'a, S>> {
        self.map(None)
    }

    fn serialize_struct(self, _: &'static str, _: usize) -> Result<Map<'a, S>> {
        self.map(None)
    }

    fn serialize_struct_variant(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        _: usize,
    ) -> Result<Map<'a, S>> {
        self.map(Some(variant))
    }
}

/// Serde shows a set as a sequence, so only the name of its type tells the two apart.
pub(crate) fn is_hash_set<I>() -> bool {
    let outermost = type_name::<I>().split_once('<');
    outermost.is_some_and(|(name, _)| name.ends_with("::HashSet"))
}

pub(crate) fn in_order_of_bytes<T: Serialize>(
    items: impl IntoIterator<Item = T>,
    depth: usize,
) -> Result<Vec<T>> {
    let with_bytes = |item| {
        let mut bytes = Vec::new();
        feed(&item, &mut bytes, depth).map(|()| (bytes, item))
    };
    let mut items = items
        .into_iter()
        .map(with_bytes)
        .collect::<Result<Vec<_>>>()?;
    items.sort_unstable_by(|a, b| a.0.cmp(&b.0));
    Ok(items.into_iter().map(|(_, item)| item).collect())
}

struct List<'a, S>(Target<'a, S>);

macro_rules! lists {
    ($($kind:ident::$method:ident),*) => {$(
        impl<S: Sink> ser::$kind for List<'_, S> {
            type Ok = ();
            type Error = ValueError;

            #[inline]
            fn $method<T: Serialize + ?Sized>(&mut self, item: &T) -> Result {
                self.0.feed(item)
            }

            #[inline]
            fn end(mut self) -> Result {
                self.0.sink().mark(Marker::End)?;
                self.0.finish()
            }
        }
    )*};
}
lists! {
    SerializeSeq::serialize_element, SerializeTuple::serialize_element,
    SerializeTupleStruct::serialize_field, SerializeTupleVariant::serialize_field
}

struct Map<'a, S: Sink> {
    target: Target<'a, S>,
    entry: S,
    entries: S::Entries,
}

impl<S: Sink> ser::SerializeMap for Map<'_, S> {
    type Ok = ();
    type Error = ValueError;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result {
        feed(key, &mut self.entry, self.target.depth)
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result {
        feed(value, &mut self.entry, self.target.depth)?;
        S::add_entry(&mut self.entries, mem::take(&mut self.entry));
        Ok(())
    }

    fn end(mut self) -> Result {
        self.target.sink().map(self.entries)?;
        self.target.finish()
    }
}

macro_rules! structs {
    ($($kind:ident),*) => {$(
        impl<S: Sink> ser::$kind for Map<'_, S> {
            type Ok = ();
            type Error = ValueError;

            fn serialize_field<T: Serialize + ?Sized>(&mut self, name: &'static str, value: &T) -> Result {
                ser::SerializeMap::serialize_entry(self, name, value)
            }

            fn end(self) -> Result {
                ser::SerializeMap::end(self)
            }
        }
    )*};
}
structs!(SerializeStruct, SerializeStructVariant);
