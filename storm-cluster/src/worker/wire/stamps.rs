//! The event times of a pack's records, each as its difference from the one before.

use storm_core::internal::Stamp;

use super::{WireError, put_serialized, take_serialized};

#[derive(Default)]
pub(in crate::worker) struct StampWriter {
    pub encoded: Vec<u8>,
    previous: i64,
}

impl StampWriter {
    #[inline]
    pub(in crate::worker) fn extend(&mut self, stamps: &[Stamp]) {
        for bits in stamps.iter().map(|stamp| stamp.to_bits()) {
            put_serialized(
                &mut self.encoded,
                &bits.wrapping_sub(std::mem::replace(&mut self.previous, bits)),
            );
        }
    }

    pub(in crate::worker) fn clear(&mut self) {
        self.encoded.clear();
        self.previous = 0;
    }
}

/// Gives none for no bytes, and otherwise one for each of `records`.
pub(in crate::worker) fn take_all(
    mut bytes: &[u8],
    records: usize,
) -> Result<Vec<Stamp>, WireError> {
    let (mut stamps, mut bits) = (Vec::with_capacity(records.min(bytes.len())), 0_i64);
    while !bytes.is_empty() {
        bits = bits.wrapping_add(take_serialized(&mut bytes)?);
        stamps.push(Stamp::from_bits(bits));
    }
    match stamps.is_empty() || stamps.len() == records {
        true => Ok(stamps),
        false => Err(WireError::Invalid(format!(
            "{} times for {records} records",
            stamps.len()
        ))),
    }
}
