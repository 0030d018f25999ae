//! Plain values, as `ValueCodec.java` reads and writes them.

use bytes::{Buf, BufMut};
use storm_core::Value;

use super::{WireError, put_bytes, take_bytes, take_count, take_text};

pub(super) const MAX_DEPTH: usize = 128;

const NULL: u8 = 0;
const BOOLEAN: u8 = 1;
const LONG: u8 = 2;
const BIG: u8 = 3;
const DOUBLE: u8 = 4;
const TEXT: u8 = 5;
const BYTES: u8 = 6;
pub(super) const LIST: u8 = 7;
const MAP: u8 = 8;

/// Appends the values of a tuple.
pub(in crate::worker) fn put_all(out: &mut Vec<u8>, values: &[Value]) -> Result<(), WireError> {
    put_items(out, values, 0)
}

/// Reads the values of a tuple.
pub(in crate::worker) fn take_all(mut input: &[u8]) -> Result<Vec<Value>, WireError> {
    take_items(&mut input, 0)
}

pub(super) fn take_one(input: &mut &[u8]) -> Result<Value, WireError> {
    take(input, 0)
}

fn deeper(depth: usize) -> Result<usize, WireError> {
    (depth < MAX_DEPTH)
        .then_some(depth + 1)
        .ok_or(WireError::TooDeep)
}

fn put_items(out: &mut Vec<u8>, items: &[Value], depth: usize) -> Result<(), WireError> {
    out.put_u32(items.len() as u32);
    items.iter().try_for_each(|item| put(out, item, depth))
}

fn put(out: &mut Vec<u8>, value: &Value, depth: usize) -> Result<(), WireError> {
    match value {
        Value::Null => out.put_u8(NULL),
        Value::Bool(value) => out.put_slice(&[BOOLEAN, u8::from(*value)]),
        Value::Int(wide) => match i64::try_from(*wide) {
            Ok(long) => {
                out.put_u8(LONG);
                out.put_i64(long);
            }
            Err(_) => {
                out.put_u8(BIG);
                put_bytes(out, wide.to_string().as_bytes());
            }
        },
        Value::Float(value) => {
            out.put_u8(DOUBLE);
            out.put_f64(*value);
        }
        Value::Text(text) => {
            out.put_u8(TEXT);
            put_bytes(out, text.as_bytes());
        }
        Value::Bytes(bytes) => {
            out.put_u8(BYTES);
            put_bytes(out, bytes);
        }
        Value::List(items) => {
            out.put_u8(LIST);
            put_items(out, items, deeper(depth)?)?;
        }
        Value::Map(entries) => {
            let depth = deeper(depth)?;
            out.put_u8(MAP);
            out.put_u32(entries.len() as u32);
            for (key, value) in entries {
                put(out, key, depth)?;
                put(out, value, depth)?;
            }
        }
        other => return Err(WireError::Invalid(format!("Java has no form for {other}"))),
    }
    Ok(())
}

/// Grows as it reads: a count says nothing of what really follows.
fn take_items(input: &mut &[u8], depth: usize) -> Result<Vec<Value>, WireError> {
    (0..take_count(input)?)
        .map(|_| take(input, depth))
        .collect()
}

fn take(input: &mut &[u8], depth: usize) -> Result<Value, WireError> {
    Ok(match input.try_get_u8()? {
        NULL => Value::Null,
        BOOLEAN => Value::Bool(input.try_get_u8()? != 0),
        LONG => input.try_get_i64()?.into(),
        BIG => Value::Int(
            take_text(input)?
                .parse()
                .map_err(|_| WireError::Invalid("a BigInteger does not fit in 128 bits".into()))?,
        ),
        DOUBLE => input.try_get_f64()?.into(),
        TEXT => take_text(input)?.into(),
        BYTES => take_bytes(input)?.into(),
        LIST => Value::List(take_items(input, deeper(depth)?)?),
        MAP => {
            let depth = deeper(depth)?;
            let entries = (0..take_count(input)?)
                .map(|_| Ok((take(input, depth)?, take(input, depth)?)))
                .collect::<Result<_, WireError>>();
            Value::Map(entries?)
        }
        tag => return Err(WireError::Unknown("value tag", tag)),
    })
}
