//! Estimates the memory of a serde type from what it would serialize, in bounded time.

use std::any::type_name;
use std::fmt::{self, Display};

use serde::ser::{self, Serialize, Serializer};

use crate::unwind::catch;

/// How many values of one collection are visited. The other items are taken to be like those.
const SAMPLE: usize = 1024;
/// These two end the walk of a long chain, or of a graph whose nodes are shared.
const MAX_DEPTH: usize = 64;
const MAX_VISITS: usize = 64 * SAMPLE;
/// What a string or a collection takes besides its content.
const HEADER: usize = size_of::<Vec<u8>>();

#[inline]
pub(super) fn size<T: Serialize + ?Sized>(value: &T) -> usize {
    let mut walk = Walk::default();
    // A `Serialize` that panics fails its tuple where that is encoded, and nowhere else.
    let _ = catch(|| walk.visit(value));
    walk.bytes
}

/// Serializing a lock takes it, which could block, and a weak pointer owns nothing.
#[inline]
fn is_opaque<T: ?Sized>() -> bool {
    let name = type_name::<T>();
    let name = name.strip_prefix('&').unwrap_or(name);
    let name = name.strip_prefix("alloc::sync::Arc<").unwrap_or(name);
    name.starts_with("std::sync::")
        || name.starts_with("lock_api::")
        || name.starts_with("alloc::sync::Weak<")
}

/// Whether the items of an iterator over `T` all have one size.
#[inline]
fn is_number<T>() -> bool {
    matches!(
        type_name::<T>(),
        "&u8" | "&u16" | "&u32" | "&u64" | "&i8" | "&i16" | "&i32" | "&i64" | "&f32" | "&f64"
    )
}

#[derive(Default)]
struct Walk {
    bytes: usize,
    visits: usize,
    depth: usize,
}

impl Walk {
    #[inline]
    fn visit<T: Serialize + ?Sized>(&mut self, value: &T) {
        self.visits += 1;
        if self.depth < MAX_DEPTH && self.visits < MAX_VISITS && !is_opaque::<T>() {
            self.depth += 1;
            // A value that refuses counts as far as it got.
            let _ = value.serialize(&mut *self);
            self.depth -= 1;
        }
    }

    #[inline]
    fn add(&mut self, bytes: usize) -> fmt::Result {
        self.bytes = self.bytes.saturating_add(bytes);
        Ok(())
    }

    /// Visits `sample` values' worth of the items, and scales the result to all of them.
    #[inline]
    fn collection<I: Iterator>(
        &mut self,
        mut items: I,
        sample: usize,
        visit: impl Fn(&mut Self, I::Item),
    ) -> fmt::Result {
        let (bytes, visits, mut seen) = (self.bytes, self.visits, 0);
        while self.visits - visits < sample {
            let Some(item) = items.next() else {
                return self.add(HEADER);
            };
            visit(self, item);
            seen += 1;
        }
        let rest = (self.bytes - bytes).saturating_mul(items.size_hint().0) / seen;
        self.add(rest.saturating_add(HEADER))
    }
}

macro_rules! scalars {
    ($($method:ident: $ty:ty),*) => {$(
        #[inline]
        fn $method(self, _: $ty) -> fmt::Result {
            self.add(size_of::<$ty>())
        }
    )*};
}

macro_rules! compounds {
    ($($method:ident($($ty:ty),*)),*) => {$(
        #[inline]
        fn $method(self, $(_: $ty),*) -> Result<Self, fmt::Error> {
            Ok(self)
        }
    )*};
}

type Name = &'static str;

impl Serializer for &mut Walk {
    type Ok = ();
    type Error = fmt::Error;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeMap = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    scalars!(
        serialize_bool: bool, serialize_char: char, serialize_f32: f32, serialize_f64: f64,
        serialize_i8: i8, serialize_i16: i16, serialize_i32: i32, serialize_i64: i64,
        serialize_u8: u8, serialize_u16: u16, serialize_u32: u32, serialize_u64: u64,
        serialize_i128: i128, serialize_u128: u128
    );

    compounds!(
        serialize_seq(Option<usize>),
        serialize_map(Option<usize>),
        serialize_tuple(usize),
        serialize_tuple_struct(Name, usize),
        serialize_tuple_variant(Name, u32, Name, usize),
        serialize_struct(Name, usize),
        serialize_struct_variant(Name, u32, Name, usize)
    );

    #[inline]
    fn serialize_str(self, text: &str) -> fmt::Result {
        self.add(HEADER + text.len())
    }

    #[inline]
    fn serialize_bytes(self, bytes: &[u8]) -> fmt::Result {
        self.add(HEADER + bytes.len())
    }

    /// What is formatted, such as a time, is small, and formatting is slow.
    #[inline]
    fn collect_str<T: Display + ?Sized>(self, value: &T) -> fmt::Result {
        self.add(size_of_val(value))
    }

    #[inline]
    fn collect_seq<I: IntoIterator<Item: Serialize>>(self, items: I) -> fmt::Result {
        let sample = if is_number::<I::Item>() { 1 } else { SAMPLE };
        self.collection(items.into_iter(), sample, |walk, item| walk.visit(&item))
    }

    fn collect_map<K: Serialize, V: Serialize, I: IntoIterator<Item = (K, V)>>(
        self,
        entries: I,
    ) -> fmt::Result {
        self.collection(entries.into_iter(), SAMPLE, |walk, (key, value)| {
            walk.visit(&key);
            walk.visit(&value);
        })
    }

    #[inline]
    fn serialize_none(self) -> fmt::Result {
        self.add(1)
    }

    #[inline]
    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> fmt::Result {
        self.visit(value);
        Ok(())
    }

    #[inline]
    fn serialize_unit(self) -> fmt::Result {
        self.add(1)
    }

    #[inline]
    fn serialize_unit_struct(self, _: Name) -> fmt::Result {
        Ok(())
    }

    #[inline]
    fn serialize_unit_variant(self, _: Name, _: u32, _: Name) -> fmt::Result {
        self.add(1)
    }

    #[inline]
    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: Name, value: &T) -> fmt::Result {
        self.serialize_some(value)
    }

    #[inline]
    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: Name,
        _: u32,
        _: Name,
        value: &T,
    ) -> fmt::Result {
        self.serialize_some(value)
    }

    fn is_human_readable(&self) -> bool {
        false
    }
}

macro_rules! parts {
    ($($compound:ident { $($method:ident($($name:ty)?)),* })*) => {$(
        impl ser::$compound for &mut Walk {
            type Ok = ();
            type Error = fmt::Error;

            $(
                #[inline]
                fn $method<T: Serialize + ?Sized>(&mut self, $(_: $name,)? part: &T) -> fmt::Result {
                    self.visit(part);
                    Ok(())
                }
            )*

            #[inline]
            fn end(self) -> fmt::Result {
                Ok(())
            }
        }
    )*};
}

parts! {
    SerializeSeq { serialize_element() }
    SerializeTuple { serialize_element() }
    SerializeTupleStruct { serialize_field() }
    SerializeTupleVariant { serialize_field() }
    SerializeMap { serialize_key(), serialize_value() }
    SerializeStruct { serialize_field(Name) }
    SerializeStructVariant { serialize_field(Name) }
}
