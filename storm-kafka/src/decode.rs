//! Decoders for a spout's [`keys`](crate::KafkaSpout::keys) and
//! [`values`](crate::KafkaSpout::values). Any function or closure of the same shape is one too.

use serde::de::DeserializeOwned;
use storm_core::Result;

/// The bytes as they are. This is the default.
///
/// # Errors
/// Never.
pub fn bytes(bytes: &[u8]) -> Result<Vec<u8>> {
    Ok(bytes.to_vec())
}

/// UTF-8 text.
///
/// # Errors
/// If the bytes are not UTF-8.
#[doc(alias = "StringDeserializer")]
pub fn text(bytes: &[u8]) -> Result<String> {
    Ok(str::from_utf8(bytes)?.to_owned())
}

/// JSON, as in `decode::json::<Order>`.
///
/// # Errors
/// If the bytes are not the JSON of a `T`.
pub fn json<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    // A producer that sends the lines of a file sends its byte order mark too.
    let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    Ok(serde_json::from_slice(json)?)
}
