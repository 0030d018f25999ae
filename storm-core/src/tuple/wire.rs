//! postcard over a growing buffer and a shrinking slice, which every encoding here is made of.

use postcard::ser_flavors::Flavor;
use serde::{Deserialize, Serialize};

use super::ValueError;

struct Append<'a>(&'a mut Vec<u8>);

impl Flavor for Append<'_> {
    type Output = ();

    #[inline]
    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.0.push(byte);
        Ok(())
    }

    #[inline]
    fn try_extend(&mut self, bytes: &[u8]) -> postcard::Result<()> {
        // Most lengths and many integers are one byte, for which a copy call is slow.
        match bytes {
            [byte] => self.0.push(*byte),
            _ => self.0.extend_from_slice(bytes),
        }
        Ok(())
    }

    #[inline]
    fn finalize(self) -> postcard::Result<()> {
        Ok(())
    }
}

#[inline]
pub(super) fn put<T: Serialize + ?Sized>(value: &T, out: &mut Vec<u8>) -> Result<(), ValueError> {
    postcard::serialize_with_flavor(value, Append(out)).map_err(ValueError::new)
}

/// Writes what serde would, with one copy.
#[inline]
pub(super) fn put_bytes(bytes: &[u8], out: &mut Vec<u8>) -> Result<(), ValueError> {
    match u8::try_from(bytes.len()) {
        Ok(short @ ..0x80) => out.push(short),
        _ => put(&bytes.len(), out)?,
    }
    out.extend_from_slice(bytes);
    Ok(())
}

#[inline]
pub(super) fn take<'a, T: Deserialize<'a>>(input: &mut &'a [u8]) -> Result<T, ValueError> {
    let (value, rest) = postcard::take_from_bytes(input).map_err(malformed)?;
    *input = rest;
    Ok(value)
}

/// Reads what [`put_bytes`] writes.
#[inline(always)]
pub(super) fn take_bytes<'a>(input: &mut &'a [u8]) -> Result<&'a [u8], ValueError> {
    if let [short @ ..0x80, rest @ ..] = *input
        && let Some((bytes, rest)) = rest.split_at_checked(usize::from(*short))
    {
        *input = rest;
        return Ok(bytes);
    }
    take(input)
}

#[cold]
pub(super) fn malformed(cause: impl std::fmt::Display) -> ValueError {
    ValueError::new(format_args!("malformed encoding: {cause}"))
}
