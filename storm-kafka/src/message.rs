//! What the bolt writes.

use serde::Serialize;
use storm_core::{Result, Text};

use crate::record::{Header, Record, Undecodable};

/// A record for a [`KafkaBolt`](crate::KafkaBolt) to write.
///
/// ```
/// let message = storm_kafka::Message::new("17").key("storm").header("unit", "words");
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
#[doc(alias = "ProducerRecord")]
pub struct Message {
    pub(crate) topic: Option<Text>,
    pub(crate) partition: Option<i32>,
    pub(crate) key: Option<Vec<u8>>,
    pub(crate) value: Option<Vec<u8>>,
    pub(crate) timestamp: Option<i64>,
    pub(crate) headers: Vec<Header>,
}

impl Message {
    /// A message with this value, which is text or bytes.
    pub fn new(value: impl Into<Vec<u8>>) -> Self {
        Self {
            value: Some(value.into()),
            ..Self::default()
        }
    }

    /// A message whose value is JSON.
    ///
    /// # Errors
    /// If `value` has no JSON form, such as a map whose keys are not text.
    pub fn json(value: &impl Serialize) -> Result<Self> {
        Ok(Self::new(serde_json::to_vec(value)?))
    }

    /// A message without a value, which deletes `key` from a compacted topic.
    pub fn tombstone(key: impl Into<Vec<u8>>) -> Self {
        Self::default().key(key)
    }

    /// Gives it a key. Equal keys go to the same partition, the one that Java's producer chooses.
    pub fn key(mut self, key: impl Into<Vec<u8>>) -> Self {
        self.key = Some(key.into());
        self
    }

    /// Adds a header.
    pub fn header(self, name: impl Into<Text>, value: impl Into<Vec<u8>>) -> Self {
        self.headers([Header::new(name, value)])
    }

    /// Adds headers, such as those of a [`Record`].
    pub fn headers(mut self, headers: impl IntoIterator<Item = Header>) -> Self {
        self.headers.extend(headers);
        self
    }

    /// Sends it to this topic instead of the bolt's own.
    #[doc(alias = "KafkaTopicSelector")]
    pub fn topic(mut self, topic: impl Into<Text>) -> Self {
        self.topic = Some(topic.into());
        self
    }

    /// Sends it to this partition, whatever its key.
    pub fn partition(mut self, partition: i32) -> Self {
        self.partition = Some(partition);
        self
    }

    /// Sets its time, in milliseconds since the Unix epoch. The default is the time of sending.
    pub fn timestamp(mut self, millis: i64) -> Self {
        self.timestamp = Some(millis);
        self
    }

    /// The size of its key, value and headers.
    pub(crate) fn bytes(&self) -> usize {
        let parts = self.key.iter().chain(&self.value).map(Vec::len);
        parts.chain(self.headers.iter().map(Header::bytes)).sum()
    }
}

/// A copy of the record's key, value, timestamp and headers.
impl<K: Into<Vec<u8>>, V: Into<Vec<u8>>> From<Record<K, V>> for Message {
    fn from(record: Record<K, V>) -> Self {
        Self {
            key: record.key.map(K::into),
            value: record.value.map(V::into),
            timestamp: record.timestamp,
            headers: record.headers,
            ..Self::default()
        }
    }
}

/// A copy of the record's key, value and headers. It also gets the headers `dead_letter_topic`,
/// `dead_letter_partition`, `dead_letter_offset` and `dead_letter_failure`, all as text.
impl From<Undecodable> for Message {
    fn from(letter: Undecodable) -> Self {
        let copy = Self {
            key: letter.key,
            value: letter.value,
            headers: letter.headers,
            ..Self::default()
        };
        copy.header("dead_letter_topic", letter.topic.as_str())
            .header("dead_letter_partition", letter.partition.to_string())
            .header("dead_letter_offset", letter.offset.to_string())
            .header("dead_letter_failure", letter.error)
    }
}
