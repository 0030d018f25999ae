//! The self-describing encoding of a [`Value`]: a tag, then postcard's form of the content.

use super::{Value, deeper};
use crate::tuple::ValueError;
use crate::tuple::wire::{malformed, put, put_bytes, take};

const NULL: u8 = 0;
const BOOL: u8 = 1;
const INT: u8 = 2;
const FLOAT: u8 = 3;
const TEXT: u8 = 4;
const BYTES: u8 = 5;
const LIST: u8 = 6;
const MAP: u8 = 7;

impl Value {
    pub(crate) fn encode(&self, out: &mut Vec<u8>) -> Result<(), ValueError> {
        write(self, out, 0)
    }

    pub(crate) fn decode(input: &mut &[u8]) -> Result<Self, ValueError> {
        read(input, 0)
    }
}

fn write(value: &Value, out: &mut Vec<u8>, depth: usize) -> Result<(), ValueError> {
    match value {
        Value::Null => put(&NULL, out),
        Value::Bool(value) => put(&(BOOL, value), out),
        Value::Int(value) => put(&(INT, value), out),
        Value::Float(value) => put(&(FLOAT, value), out),
        Value::Text(text) => put(&(TEXT, text), out),
        Value::Bytes(bytes) => {
            out.push(BYTES);
            put_bytes(bytes, out)
        }
        Value::List(items) => {
            let depth = deeper(depth)?;
            put(&(LIST, items.len()), out)?;
            items.iter().try_for_each(|item| write(item, out, depth))
        }
        Value::Map(entries) => {
            let depth = deeper(depth)?;
            put(&(MAP, entries.len()), out)?;
            entries.iter().try_for_each(|(key, value)| {
                write(key, out, depth)?;
                write(value, out, depth)
            })
        }
    }
}

// Collections grow as their items arrive, since a stated length may be forged.
fn read(input: &mut &[u8], depth: usize) -> Result<Value, ValueError> {
    Ok(match take(input)? {
        NULL => Value::Null,
        BOOL => Value::Bool(take(input)?),
        INT => Value::Int(take(input)?),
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
