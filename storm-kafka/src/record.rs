//! The tuples that the spouts emit.

use serde::{Deserialize, Serialize};
use storm_core::{Error, Text, Tuple};

/// A record that was read from Kafka. Its first five fields are those of Storm's Kafka spout.
///
/// To make one in a test, change the fields of `Record::default()`.
#[derive(Clone, Debug, PartialEq, Eq, Tuple, Serialize, Deserialize)]
#[non_exhaustive]
#[doc(alias = "ConsumerRecord")]
pub struct Record<K = Vec<u8>, V = Vec<u8>> {
    /// The topic that it was read from.
    pub topic: Text,
    /// Its partition of that topic.
    pub partition: i32,
    /// Its place in that partition.
    pub offset: i64,
    /// `None` if it has no key.
    pub key: Option<K>,
    /// `None` for a tombstone, which deletes its key.
    pub value: Option<V>,
    /// Milliseconds since the Unix epoch.
    pub timestamp: Option<i64>,
    /// In the producer's order. A name may come more than once.
    pub headers: Vec<Header>,
}

impl<K, V> Record<K, V> {
    /// The value of the last header with this name.
    pub fn header(&self, name: &str) -> Option<&[u8]> {
        let header = self.headers.iter().rfind(|header| header.name == name)?;
        header.value.as_deref()
    }
}

impl<K, V> Default for Record<K, V> {
    fn default() -> Self {
        Self {
            topic: Text::default(),
            partition: 0,
            offset: 0,
            key: None,
            value: None,
            timestamp: None,
            headers: Vec::new(),
        }
    }
}

/// The dead letter of a record whose key or value did not decode, or that is too large to be sent
/// on Storm. The letter of one that is too large has no key, value or headers.
///
/// `Message::from` makes it ready for a topic of dead letters.
#[derive(Clone, Debug, Default, PartialEq, Eq, Tuple, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Undecodable {
    /// The topic that it was read from.
    pub topic: Text,
    /// Its partition of that topic.
    pub partition: i32,
    /// Its place in that partition.
    pub offset: i64,
    /// The key as it is stored.
    pub key: Option<Vec<u8>>,
    /// The value as it is stored.
    pub value: Option<Vec<u8>>,
    /// Milliseconds since the Unix epoch.
    pub timestamp: Option<i64>,
    /// In the producer's order.
    pub headers: Vec<Header>,
    /// What went wrong.
    pub error: String,
}

impl Undecodable {
    pub(crate) fn to_error(&self) -> Error {
        Error::from(self.error.clone()).context(place(&self.topic, self.partition, self.offset))
    }
}

/// One header of a record.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Header {
    /// Kafka calls this its key.
    pub name: Text,
    /// Kafka allows a header without a value.
    #[serde(with = "serde_bytes")]
    pub value: Option<Vec<u8>>,
}

impl Header {
    /// A header that has a value.
    pub fn new(name: impl Into<Text>, value: impl Into<Vec<u8>>) -> Self {
        Self {
            name: name.into(),
            value: Some(value.into()),
        }
    }

    pub(crate) fn bytes(&self) -> usize {
        self.name.len() + self.value.as_ref().map_or(0, Vec::len)
    }
}

/// Names a record in an error.
pub(crate) fn place(topic: &str, partition: i32, offset: i64) -> String {
    format!("offset {offset} of {topic} partition {partition}")
}
