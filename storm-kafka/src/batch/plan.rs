//! A batch as ranges of offsets. This is what the topology's store keeps.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

const VERSION: u32 = 1;

/// A topic and one of its partitions.
pub(super) type TopicPartition = (String, i32);

/// The offsets of one batch.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct OffsetRanges {
    format: Format,
    /// Every partition that has ever been seen, so that one that comes back is not read again.
    pub(super) ranges: Vec<OffsetRange>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct OffsetRange {
    pub(super) topic: String,
    pub(super) partition: i32,
    pub(super) from: i64,
    /// One past the last offset.
    pub(super) to: i64,
}

impl OffsetRange {
    pub(super) fn topic_partition(&self) -> (&str, i32) {
        (&self.topic, self.partition)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.from >= self.to
    }
}

impl OffsetRanges {
    /// Where the next batch begins.
    pub(super) fn ends(&self) -> BTreeMap<TopicPartition, i64> {
        let end = |range: &OffsetRange| ((range.topic.clone(), range.partition), range.to);
        self.ranges.iter().map(end).collect()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "u32", into = "u32")]
struct Format;

impl From<Format> for u32 {
    fn from(_: Format) -> Self {
        VERSION
    }
}

impl TryFrom<u32> for Format {
    type Error = String;

    fn try_from(version: u32) -> Result<Self, String> {
        match version {
            VERSION => Ok(Self),
            _ => Err(format!(
                "the Kafka offsets have format {version}, and this release reads {VERSION}"
            )),
        }
    }
}

#[cfg(test)]
mod tests {
    use storm_core::Value;

    use super::OffsetRanges;

    const FIXTURE: &str = include_str!("../../tests/fixtures/offset-ranges-1.json");

    /// A store keeps a plan as a `Value`.
    fn stored(json: &str) -> Value {
        Value::from_serde(&serde_json::from_str::<serde_json::Value>(json).unwrap()).unwrap()
    }

    #[test]
    fn format_1_is_read_and_written() {
        let plan: OffsetRanges = stored(FIXTURE).into_serde().unwrap();
        let ranges =
            (plan.ranges.iter()).map(|range| (range.topic_partition(), range.from..range.to));
        let expected = [
            (("orders", 0), 4_999_990_000..5_000_000_000),
            (("orders", 1), 7..7),
        ];
        assert_eq!(Vec::from_iter(ranges), expected);
        assert_eq!(serde_json::to_string(&plan).unwrap(), FIXTURE.trim());
    }

    #[test]
    fn a_newer_format_is_refused_by_name() {
        let newer = stored(r#"{"format":2,"ranges":"of another shape"}"#);
        let error = newer.into_serde::<OffsetRanges>().unwrap_err().to_string();
        assert!(error.contains("have format 2"), "{error}");
    }
}
