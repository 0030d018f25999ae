//! The bytes between a task and its Java bridge.

pub(super) mod frame;
pub(super) mod notice;
pub(super) mod origins;
pub(super) mod pack;
pub(super) mod stamps;
#[cfg(test)]
mod tests;
pub(super) mod values;

use bytes::{Buf, BufMut};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Bytes that break the protocol.
#[derive(Debug, PartialEq, thiserror::Error)]
pub(super) enum WireError {
    #[error("it ends too soon")]
    Truncated,
    #[error("a frame of {0} bytes is past the limit of {max}", max = frame::MAX_BYTES)]
    Oversized(usize),
    #[error("a value nests deeper than {} levels", values::MAX_DEPTH)]
    TooDeep,
    #[error("unknown {0} {1}")]
    Unknown(&'static str, u8),
    #[error("{0}")]
    Invalid(String),
}

impl From<bytes::TryGetError> for WireError {
    fn from(_: bytes::TryGetError) -> Self {
        Self::Truncated
    }
}

impl From<WireError> for std::io::Error {
    fn from(cause: WireError) -> Self {
        Self::other(format!("the bridge sent a bad frame: {cause}"))
    }
}

/// Reads a count of items that each take a byte or more.
fn take_count(input: &mut &[u8]) -> Result<usize, WireError> {
    let count = input.try_get_u32()? as usize;
    if count > input.len() {
        return Err(WireError::Truncated);
    }
    Ok(count)
}

fn take_bytes<'a>(input: &mut &'a [u8]) -> Result<&'a [u8], WireError> {
    let length = take_count(input)?;
    input.split_off(..length).ok_or(WireError::Truncated)
}

fn take_text<'a>(input: &mut &'a [u8]) -> Result<&'a str, WireError> {
    str::from_utf8(take_bytes(input)?).map_err(|error| WireError::Invalid(error.to_string()))
}

fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    out.put_u32(bytes.len() as u32);
    out.put_slice(bytes);
}

#[inline]
fn put_serialized(out: &mut Vec<u8>, value: &impl Serialize) {
    *out = postcard::to_extend(value, std::mem::take(out)).expect("it is plain data");
}

#[inline]
fn take_serialized<T: DeserializeOwned>(input: &mut &[u8]) -> Result<T, WireError> {
    let taken = postcard::take_from_bytes(input);
    let (value, rest) = taken.map_err(|error| WireError::Invalid(error.to_string()))?;
    *input = rest;
    Ok(value)
}
