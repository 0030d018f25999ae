//! The serializer that builds a [`Value`] from a serde type.

use serde::ser::{self, Serialize, Serializer};

use super::{Value, deeper};
use crate::tuple::ValueError;
use crate::tuple::key::{in_order_of_bytes, is_hash_set};

type Result<T = Value> = std::result::Result<T, ValueError>;

#[derive(Clone, Copy)]
pub(super) struct Builder {
    depth: usize,
    sorts_sets: bool,
}

impl Builder {
    pub(super) fn new(sorts_sets: bool) -> Self {
        Self {
            depth: 0,
            sorts_sets,
        }
    }

    fn inside(self) -> Result<Self> {
        deeper(self.depth).map(|depth| Self { depth, ..self })
    }

    fn collection<T>(self, variant: Option<&'static str>) -> Result<Collection<T>> {
        let outer = if variant.is_some() {
            self.inside()?
        } else {
            self
        };
        Ok(Collection {
            builder: outer.inside()?,
            variant,
            items: Vec::new(),
        })
    }
}

fn tagged(variant: Option<&'static str>, content: Value) -> Value {
    match variant {
        Some(name) => Value::Map(vec![(name.into(), content)]),
        None => content,
    }
}

macro_rules! scalars {
    ($($method:ident($ty:ty)),*) => {$(
        fn $method(self, value: $ty) -> Result {
            Ok(value.into())
        }
    )*};
}

impl Serializer for Builder {
    type Ok = Value;
    type Error = ValueError;
    type SerializeSeq = List;
    type SerializeTuple = List;
    type SerializeTupleStruct = List;
    type SerializeTupleVariant = List;
    type SerializeMap = Map;
    type SerializeStruct = Map;
    type SerializeStructVariant = Map;

    scalars! {
        serialize_i8(i8), serialize_i16(i16), serialize_i32(i32), serialize_i64(i64),
        serialize_u8(u8), serialize_u16(u16), serialize_u32(u32), serialize_u64(u64),
        serialize_i128(i128), serialize_f32(f32), serialize_f64(f64), serialize_bool(bool),
        serialize_str(&str), serialize_bytes(&[u8])
    }

    fn serialize_u128(self, value: u128) -> Result {
        Ok(Value::of_u128(value))
    }

    fn serialize_char(self, value: char) -> Result {
        self.serialize_str(value.encode_utf8(&mut [0; 4]))
    }

    fn serialize_none(self) -> Result {
        Ok(Value::Null)
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result {
        value.serialize(self).map(Value::into_some)
    }

    fn serialize_unit(self) -> Result {
        Ok(Value::Null)
    }

    fn serialize_unit_struct(self, _: &'static str) -> Result {
        Ok(Value::Null)
    }

    fn serialize_unit_variant(self, _: &'static str, _: u32, variant: &'static str) -> Result {
        Ok(variant.into())
    }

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
        Ok(tagged(Some(variant), value.serialize(self.inside()?)?))
    }

    fn collect_seq<I: IntoIterator<Item: Serialize>>(self, items: I) -> Result {
        let inside = self.inside()?;
        let build = |item: I::Item| item.serialize(inside);
        let list: Result<_> = match self.sorts_sets && is_hash_set::<I>() {
            true => in_order_of_bytes(items, inside.depth)?
                .into_iter()
                .map(build)
                .collect(),
            false => items.into_iter().map(build).collect(),
        };
        list.map(Value::List)
    }

    fn serialize_seq(self, _: Option<usize>) -> Result<List> {
        self.collection(None)
    }

    fn serialize_tuple(self, _: usize) -> Result<List> {
        self.collection(None)
    }

    fn serialize_tuple_struct(self, _: &'static str, _: usize) -> Result<List> {
        self.collection(None)
    }

    fn serialize_tuple_variant(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        _: usize,
    ) -> Result<List> {
        self.collection(Some(variant))
    }

    fn serialize_map(self, _: Option<usize>) -> Result<Map> {
        self.collection(None)
    }

    fn serialize_struct(self, _: &'static str, _: usize) -> Result<Map> {
        self.collection(None)
    }

    fn serialize_struct_variant(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        _: usize,
    ) -> Result<Map> {
        self.collection(Some(variant))
    }
}

/// A list or map under construction, perhaps the content of an enum variant.
pub(super) struct Collection<T> {
    builder: Builder,
    variant: Option<&'static str>,
    items: Vec<T>,
}

type List = Collection<Value>;
type Map = Collection<(Value, Value)>;

macro_rules! lists {
    ($($kind:ident::$method:ident),*) => {$(
        impl ser::$kind for List {
            type Ok = Value;
            type Error = ValueError;

            fn $method<T: Serialize + ?Sized>(&mut self, item: &T) -> Result<()> {
                self.items.push(item.serialize(self.builder)?);
                Ok(())
            }

            fn end(self) -> Result {
                Ok(tagged(self.variant, Value::List(self.items)))
            }
        }
    )*};
}
lists! {
    SerializeSeq::serialize_element, SerializeTuple::serialize_element,
    SerializeTupleStruct::serialize_field, SerializeTupleVariant::serialize_field
}

impl ser::SerializeMap for Map {
    type Ok = Value;
    type Error = ValueError;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<()> {
        self.items.push((key.serialize(self.builder)?, Value::Null));
        Ok(())
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<()> {
        let entry = self
            .items
            .last_mut()
            .ok_or_else(|| ValueError::new("a map's value came before its key"))?;
        entry.1 = value.serialize(self.builder)?;
        Ok(())
    }

    fn end(self) -> Result {
        Ok(tagged(self.variant, Value::Map(self.items)))
    }
}

macro_rules! structs {
    ($($kind:ident),*) => {$(
        impl ser::$kind for Map {
            type Ok = Value;
            type Error = ValueError;

            fn serialize_field<T: Serialize + ?Sized>(&mut self, name: &'static str, value: &T) -> Result<()> {
                ser::SerializeMap::serialize_entry(self, name, value)
            }

            fn end(self) -> Result {
                ser::SerializeMap::end(self)
            }
        }
    )*};
}
structs!(SerializeStruct, SerializeStructVariant);
