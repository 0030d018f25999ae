//! What Rust tasks send each other inside one `byte[]`. The bridge never looks in.

use bytes::{Buf, BufMut};
use storm_core::internal::Signal;

use super::WireError;

const SHARED: u8 = 0;
const ALONE: u8 = 1;
const SIGNAL: u8 = 2;
const FILLER: u8 = 3;

const HEADER_BYTES: usize = 9;

/// A pack as its receiver reads it.
#[derive(Debug, PartialEq)]
pub(in crate::worker) struct Pack<'a> {
    /// The index of the subscription among the receiver's inputs.
    pub input: usize,
    pub content: PackContent<'a>,
}

#[derive(Debug, PartialEq)]
pub(in crate::worker) enum PackContent<'a> {
    Records {
        /// Descendants of these records must share no pack with those of other trees.
        alone: bool,
        count: usize,
        encoded: &'a [u8],
    },
    Signal(Signal),
    /// It only takes a place in Storm's queues.
    Filler,
}

/// What precedes `count` encoded records.
pub(in crate::worker) fn records_header(
    input: usize,
    count: usize,
    alone: bool,
) -> [u8; HEADER_BYTES] {
    header(if alone { ALONE } else { SHARED }, input, count)
}

/// A whole pack that holds one signal.
pub(in crate::worker) fn of_signal(input: usize, signal: &Signal) -> Vec<u8> {
    postcard::to_extend(signal, header(SIGNAL, input, 0).to_vec()).expect("a signal is plain data")
}

/// A whole pack that holds nothing.
pub(in crate::worker) fn filler() -> [u8; HEADER_BYTES] {
    header(FILLER, 0, 0)
}

fn header(tag: u8, input: usize, count: usize) -> [u8; HEADER_BYTES] {
    let mut header = [0; HEADER_BYTES];
    let mut out = &mut header[..];
    out.put_u8(tag);
    out.put_u32(input as u32);
    out.put_u32(count as u32);
    header
}

impl<'a> Pack<'a> {
    /// Records may take no bytes at all, so only this bounds what a header can ask for.
    pub(in crate::worker) const MAX_RECORDS: usize = crate::process::Tuning::MAX_PACK_RECORDS;

    pub(in crate::worker) fn parse(mut bytes: &'a [u8]) -> Result<Self, WireError> {
        let tag = bytes.try_get_u8()?;
        let input = bytes.try_get_u32()? as usize;
        let count = bytes.try_get_u32()? as usize;
        let content = match tag {
            SHARED | ALONE if (1..=Self::MAX_RECORDS).contains(&count) => PackContent::Records {
                alone: tag == ALONE,
                count,
                encoded: bytes,
            },
            SHARED | ALONE => return Err(WireError::Invalid(format!("a pack of {count} records"))),
            SIGNAL => PackContent::Signal(
                postcard::from_bytes(bytes)
                    .map_err(|error| WireError::Invalid(format!("a signal: {error}")))?,
            ),
            FILLER => PackContent::Filler,
            tag => return Err(WireError::Unknown("kind of pack", tag)),
        };
        Ok(Self { input, content })
    }
}
