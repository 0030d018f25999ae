//! Replaces a record that Storm cannot carry by a dead letter that it can. Emitting the record
//! itself would fail its whole batch, in every attempt.

use std::panic::{AssertUnwindSafe, catch_unwind};

use storm_core::{TaskContext, Tuple};

use crate::record::{Record, Undecodable};

pub(crate) type Decoded<K, V> = Result<Record<K, V>, Box<Undecodable>>;

pub(crate) struct SendCheck {
    /// `None` in an embedded topology, which encodes nothing.
    limit: Option<usize>,
    encoded: Vec<u8>,
}

impl SendCheck {
    /// The most that the buffer keeps after a large record.
    const KEPT_BYTES: usize = 64 * 1024;

    pub(crate) fn new(cx: &TaskContext) -> Self {
        Self {
            limit: cx.internals().max_record_bytes,
            encoded: Vec::new(),
        }
    }

    /// Whether a record with this many bytes in Kafka is likely to be too large once decoded.
    #[inline]
    pub(crate) fn is_near_limit(&self, bytes: usize) -> bool {
        self.limit.is_some_and(|limit| bytes > limit / 16)
    }

    /// Gives `decoded` back if it can be sent, and otherwise a letter without its bytes.
    #[inline]
    pub(crate) fn apply<K, V>(&mut self, decoded: Decoded<K, V>) -> Decoded<K, V>
    where
        Record<K, V>: Tuple,
    {
        let Some(limit) = self.limit else {
            return decoded;
        };
        let checked = match &decoded {
            Ok(record) => self.check(record, limit),
            Err(letter) => self.check(&**letter, limit),
        };
        let Err(cause) = checked else {
            return decoded;
        };
        let (topic, partition, offset, timestamp) = match decoded {
            Ok(it) => (it.topic, it.partition, it.offset, it.timestamp),
            Err(it) => (it.topic, it.partition, it.offset, it.timestamp),
        };
        Err(Box::new(Undecodable {
            topic,
            partition,
            offset,
            timestamp,
            error: format!("the record cannot be sent: {cause:.500}"),
            ..Undecodable::default()
        }))
    }

    fn check(&mut self, tuple: &impl Tuple, limit: usize) -> Result<(), String> {
        let outcome = catch_unwind(AssertUnwindSafe(|| tuple.encode(&mut self.encoded)));
        let bytes = self.encoded.len();
        self.encoded.clear();
        self.encoded.shrink_to(Self::KEPT_BYTES);
        match outcome {
            Ok(Ok(())) if bytes <= limit => Ok(()),
            Ok(Ok(())) => Err(format!(
                "it takes {bytes} bytes, and `rust.record.max.bytes` is {limit}"
            )),
            Ok(Err(error)) => Err(error.to_string()),
            Err(_) => Err("encoding it panicked".to_owned()),
        }
    }
}
