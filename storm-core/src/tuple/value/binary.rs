//! The self-describing encoding of a [`Value`]: a tag, then postcard's form of the content.

use super::{Value, deeper, encoder};
use crate::tuple::ValueError;
use crate::tuple::wire::{malformed, take};

pub(super) const NULL: u8 = 0;
pub(super) const BOOL: u8 = 1;
pub(super) const INT: u8 = 2;
pub(super) const FLOAT: u8 = 3;
pub(super) const TEXT: u8 = 4;
pub(super) const BYTES: u8 = 5;
pub(super) const LIST: u8 = 6;
pub(super) const MAP: u8 = 7;
pub(super) const BIG_INT: u8 = 8;
pub(super) const SOME: u8 = 9;

impl Value {
    pub(crate) fn encode(&self, out: &mut Vec<u8>) -> Result<(), ValueError> {
        encoder::encode(self, out)
    }

    pub(crate) fn decode(input: &mut &[u8]) -> Result<Self, ValueError> {
        read(input, 0)
    }
}

// Collections grow as their items arrive, since a stated length may be forged.
fn read(input: &mut &[u8], depth: usize) -> Result<Value, ValueError> {
    Ok(match take(input)? {
        NULL => Value::Null,
        BOOL => Value::Bool(take(input)?),
        INT => Value::Int(take(input)?),
        BIG_INT => Value::of_u128(take(input)?),
        SOME => read(input, deeper(depth)?)?.into_some(),
        FLOAT => Value::Float(take(input)?),
        TEXT => take::<&str>(input)?.into(),
        BYTES => take::<&[u8]>(input)?.into(),
        LIST => {
            let depth = deeper(depth)?;
            let items = (0..take::<usize>(input)?).map(|_| read(input, depth));
            Value::List(items.collect::<Result<_, _>>()?)
        }
        MAP => {
            let depth = deeper(depth)?;
            let entries =
                (0..take::<usize>(input)?).map(|_| Ok((read(input, depth)?, read(input, depth)?)));
            Value::Map(entries.collect::<Result<_, ValueError>>()?)
        }
        tag => return Err(malformed(format_args!("unknown kind of value {tag}"))),
    })
}
