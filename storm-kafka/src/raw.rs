//! Fetched records, and decoding them into tuples.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use rdkafka::message::{BorrowedMessage, Headers, Message};
use storm_core::{Result, Text};

use crate::record::{Header, Record, Undecodable};

/// A record whose key and value lie in the buffer of its chunk. Sharing a buffer avoids an
/// allocation for each record that another thread would have to free.
#[derive(Debug)]
pub(crate) struct RawRecord {
    pub(crate) offset: i64,
    timestamp: Option<i64>,
    key: Option<Range<usize>>,
    value: Option<Range<usize>>,
    /// `None` if they cannot be read.
    headers: Option<Vec<Header>>,
}

impl RawRecord {
    pub(crate) fn copy(message: &BorrowedMessage<'_>, buffer: &mut Vec<u8>) -> Self {
        let mut store = |bytes: &[u8]| {
            buffer.extend_from_slice(bytes);
            buffer.len() - bytes.len()..buffer.len()
        };
        Self {
            offset: message.offset(),
            timestamp: message.timestamp().to_millis(),
            key: message.key().map(&mut store),
            value: message.payload().map(&mut store),
            headers: message.headers().map_or(Some(Vec::new()), copy_headers),
        }
    }

    /// The size of its headers, which are not in the shared buffer.
    pub(crate) fn header_bytes(&self) -> usize {
        self.headers.iter().flatten().map(Header::bytes).sum()
    }
}

fn copy_headers(headers: &impl Headers) -> Option<Vec<Header>> {
    let copies = headers.iter().map(|header| Header {
        name: header.key.into(),
        value: header.value.map(<[u8]>::to_vec),
    });
    // rdkafka panics on a name that is not UTF-8.
    catch_unwind(AssertUnwindSafe(|| copies.collect())).ok()
}

pub(crate) type Decoder<T> = Arc<dyn Fn(&[u8]) -> Result<T> + Send + Sync>;

pub(crate) struct Decoders<K, V> {
    pub(crate) key: Decoder<K>,
    pub(crate) value: Decoder<V>,
}

impl Decoders<Vec<u8>, Vec<u8>> {
    pub(crate) fn of_bytes() -> Self {
        Self {
            key: Arc::new(crate::decode::bytes),
            value: Arc::new(crate::decode::bytes),
        }
    }
}

impl<K, V> Decoders<K, V> {
    pub(crate) fn with_key<T>(self, key: Decoder<T>) -> Decoders<T, V> {
        let value = self.value;
        Decoders { key, value }
    }

    pub(crate) fn with_value<T>(self, value: Decoder<T>) -> Decoders<K, T> {
        let key = self.key;
        Decoders { key, value }
    }

    #[inline]
    pub(crate) fn decode(
        &self,
        (topic, partition): (&Text, i32),
        raw: RawRecord,
        buffer: &[u8],
    ) -> Result<Record<K, V>, Box<Undecodable>> {
        let key = raw.key.map(|range| &buffer[range]);
        let value = raw.value.map(|range| &buffer[range]);
        let decoded = if raw.headers.is_some() {
            apply("key", &self.key, key)
                .and_then(|key| Ok((key, apply("value", &self.value, value)?)))
        } else {
            Err("the name of a header is not UTF-8".to_owned())
        };
        let (topic, headers) = (topic.clone(), raw.headers.unwrap_or_default());
        match decoded {
            Ok((key, value)) => Ok(Record {
                topic,
                partition,
                offset: raw.offset,
                key,
                value,
                timestamp: raw.timestamp,
                headers,
            }),
            Err(error) => Err(Box::new(Undecodable {
                topic,
                partition,
                offset: raw.offset,
                key: key.map(<[u8]>::to_vec),
                value: value.map(<[u8]>::to_vec),
                timestamp: raw.timestamp,
                headers,
                error,
            })),
        }
    }
}

impl<K, V> Clone for Decoders<K, V> {
    fn clone(&self) -> Self {
        Self {
            key: self.key.clone(),
            value: self.value.clone(),
        }
    }
}

/// A panic is caught here, or the task would restart and meet the same record for ever.
#[inline]
fn apply<T>(part: &str, decoder: &Decoder<T>, bytes: Option<&[u8]>) -> Result<Option<T>, String> {
    let Some(bytes) = bytes else {
        return Ok(None);
    };
    match catch_unwind(AssertUnwindSafe(|| decoder(bytes))) {
        Ok(Ok(decoded)) => Ok(Some(decoded)),
        Ok(Err(error)) => Err(format!("the {part} does not decode: {error}")),
        Err(_) => Err(format!("the decoder of the {part} panicked")),
    }
}
