//! The deserializer that reads a serde type from a [`Value`].

use serde::de::value::{MapAccessDeserializer, MapDeserializer, SeqDeserializer};
use serde::de::{Deserializer, IntoDeserializer, Visitor};

use super::{Value, deeper};
use crate::tuple::ValueError;

pub(super) struct Reader {
    value: Value,
    /// Options and newtypes use up no input, so a recursive type could ask for them forever.
    wrappers: usize,
}

impl Reader {
    pub(super) fn new(value: Value) -> Self {
        Self { value, wrappers: 0 }
    }

    fn unwrapped(mut self) -> Result<Self, ValueError> {
        self.wrappers = deeper(self.wrappers)?;
        Ok(self)
    }
}

fn read_entries<'de>(
    entries: Vec<(Value, Value)>,
) -> MapDeserializer<'de, impl Iterator<Item = (Reader, Reader)>, ValueError> {
    MapDeserializer::new(
        entries
            .into_iter()
            .map(|(key, value)| (Reader::new(key), Reader::new(value))),
    )
}

impl IntoDeserializer<'_, ValueError> for Reader {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'de> Deserializer<'de> for Reader {
    type Error = ValueError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ValueError> {
        match self.value {
            Value::Null => visitor.visit_unit(),
            Value::Bool(value) => visitor.visit_bool(value),
            Value::Int(value) => match (u64::try_from(value), i64::try_from(value)) {
                (Ok(value), _) => visitor.visit_u64(value),
                (_, Ok(value)) => visitor.visit_i64(value),
                _ => visitor.visit_i128(value),
            },
            Value::BigInt(value) => visitor.visit_u128(value),
            Value::SomeNull(inner) => visitor.visit_some(Self::new(*inner)),
            Value::Float(value) => visitor.visit_f64(value),
            Value::Text(text) if text.is_heap_allocated() => visitor.visit_string(text.into()),
            Value::Text(text) => visitor.visit_str(&text),
            Value::Bytes(bytes) => visitor.visit_byte_buf(bytes),
            Value::List(items) => {
                SeqDeserializer::new(items.into_iter().map(Self::new)).deserialize_any(visitor)
            }
            Value::Map(entries) => read_entries(entries).deserialize_any(visitor),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ValueError> {
        match self.value {
            Value::Null => visitor.visit_none(),
            Value::SomeNull(_) => self.deserialize_any(visitor),
            _ => visitor.visit_some(self.unwrapped()?),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, ValueError> {
        visitor.visit_newtype_struct(self.unwrapped()?)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ValueError> {
        match self.value {
            Value::Bytes(bytes) => SeqDeserializer::new(bytes.into_iter()).deserialize_any(visitor),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_tuple<V: Visitor<'de>>(
        self,
        _: usize,
        visitor: V,
    ) -> Result<V::Value, ValueError> {
        self.deserialize_seq(visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, ValueError> {
        match self.value {
            Value::Text(name) => visitor.visit_enum(name.as_str().into_deserializer()),
            Value::Map(entries) if entries.len() == 1 => {
                visitor.visit_enum(MapAccessDeserializer::new(read_entries(entries)))
            }
            _ => self.deserialize_any(visitor),
        }
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf
        unit unit_struct tuple_struct map struct identifier ignored_any
    }
}
