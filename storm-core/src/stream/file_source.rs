//! A file as a source, whose lines have positions.

#![expect(
    missing_debug_implementations,
    reason = "users cannot name these types"
)]

use super::source::Source;
use super::wire::{Carrier, position_of};
use crate::builder::{StreamRef, TopologyBuilder};
use crate::file::FileSpout;
use crate::tuple::codec::all_or_nothing;
use crate::tuple::{Fields, Tuple, Value, ValueError};

pub enum FileKind {}

#[diagnostic::do_not_recommend]
impl<T: Tuple> Source<FileKind> for FileSpout<T> {
    type Record = T;
    type Carrier = Positioned<T>;

    fn declare(self, builder: &mut TopologyBuilder, id: String) -> StreamRef<Self::Carrier> {
        let source = position_of(&id);
        let spout = self.with_places(move |tuple, place| Positioned {
            tuple,
            position: position_of((source, place)),
        });
        builder.spout(id, spout).outputs().records
    }
}

/// A user's own tuple, which need not have serde, with its position.
#[derive(Clone)]
pub struct Positioned<T> {
    tuple: T,
    position: u64,
}

#[diagnostic::do_not_recommend]
impl<T: Tuple> Tuple for Positioned<T> {
    const LOCAL: bool = T::LOCAL;

    fn fields() -> Option<Fields> {
        T::fields().map(|own| Fields::new(own.iter().chain(["source_position"])))
    }

    #[inline]
    fn estimated_heap_bytes(&self) -> usize {
        self.tuple.estimated_heap_bytes()
    }

    fn encode(&self, out: &mut Vec<u8>) -> Result<(), ValueError> {
        all_or_nothing(out, |out| {
            out.extend(self.position.to_le_bytes());
            self.tuple.encode(out)
        })
    }

    /// Only a `DynTuple` looks at the fields, and `build` has refused one.
    fn decode(input: &mut &[u8], fields: &Fields) -> Result<Self, ValueError> {
        let (position, rest) = input
            .split_first_chunk()
            .ok_or_else(|| ValueError::new("a position is cut short"))?;
        *input = rest;
        Ok(Self {
            position: u64::from_le_bytes(*position),
            tuple: T::decode(input, fields)?,
        })
    }

    fn to_values(&self) -> Result<Vec<Value>, ValueError> {
        let mut values = self.tuple.to_values()?;
        values.push(Value::from_serde(&self.position)?);
        Ok(values)
    }

    fn from_values(mut values: Vec<Value>, fields: &Fields) -> Result<Self, ValueError> {
        let position = values.pop().unwrap_or(Value::Null).into_serde()?;
        Ok(Self {
            position,
            tuple: T::from_values(values, fields)?,
        })
    }
}

impl<T: Tuple> Carrier for Positioned<T> {
    type Tuple = Self;
    type Record = T;

    const HAS_POSITIONS: bool = true;

    fn record(tuple: &Self) -> &T {
        &tuple.tuple
    }

    #[inline(always)]
    fn open(tuple: Self) -> (T, u64) {
        (tuple.tuple, tuple.position)
    }
}
