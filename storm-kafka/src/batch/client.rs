//! A consumer that is told its partitions and offsets, and joins no group.

use std::ops::Range;

use parking_lot::Mutex;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, ConsumerContext};
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::types::RDKafkaErrorCode;
use rdkafka::{ClientContext, TopicPartitionList};
use storm_core::{Error, Result};

use crate::config::ClientSettings;
use crate::lookup::for_available;
use crate::reporter::{ErrorReporter, describe};
use crate::source::FirstOffset;

pub(super) type BatchConsumer = BaseConsumer<BatchCallbacks>;

pub(super) struct BatchCallbacks {
    pub(super) reporter: ErrorReporter,
    /// The offset of the end-of-partition event that the last poll returned.
    pub(super) end_offset: Mutex<Option<i64>>,
}

/// rdkafka drops the offset of an end-of-partition event, so it is read from the event's text. The
/// consumer's position is no substitute: it stops short of records that compaction has removed.
fn parse_end_offset(reason: &str) -> Option<i64> {
    let (_, rest) = reason.split_once("end of partition at offset ")?;
    rest.split(' ').next()?.parse().ok()
}

impl ClientContext for BatchCallbacks {
    fn error(&self, error: KafkaError, reason: &str) {
        if error.rdkafka_error_code() == Some(RDKafkaErrorCode::PartitionEOF) {
            *self.end_offset.lock() = parse_end_offset(reason);
        }
        self.reporter.error(error, reason);
    }

    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.reporter.log(level, facility, message);
    }
}

impl ConsumerContext for BatchCallbacks {
    fn commit_callback(&self, result: KafkaResult<()>, _: &TopicPartitionList) {
        if let Err(error) = result {
            (self.reporter).report(format_args!("cannot commit: {}", describe(&error)));
        }
    }
}

pub(super) fn connect(
    mut settings: ClientSettings,
    group: &str,
    reporter: ErrorReporter,
) -> Result<BatchConsumer> {
    // A batch must have the same records in every attempt.
    settings.force("auto.offset.reset", "error");
    settings.force("enable.partition.eof", "true");
    // Only offsets that exist are asked for, and a fetch that waits holds up the next batch.
    settings.set_default("fetch.wait.max.ms", 10);
    // What is fetched beyond the end of a batch is thrown away.
    settings.set_default("queued.min.messages", 1_000);
    settings.for_consumer(group)?.create(BatchCallbacks {
        reporter,
        end_offset: Mutex::new(None),
    })
}

/// The offsets that each partition has now. The end stops short of any open transaction.
pub(super) fn offset_bounds(
    client: &BatchConsumer,
    partitions: &[(&str, i32)],
) -> Vec<KafkaResult<Range<i64>>> {
    let starts = FirstOffset::Earliest.look_up(client, partitions);
    let find_ends = |rest: &[(&str, i32)]| FirstOffset::Latest.look_up(client, rest);
    let bounds = for_available(partitions, starts, find_ends).into_iter();
    (bounds.map(|bounds| bounds.map(|(start, end)| start..end))).collect()
}

/// The offset at which to go on reading: `next`, unless retention has deleted it. It is a fatal
/// error if the partition ends before `planned`, the end of the stored batches.
pub(super) fn resume(
    (topic, partition): (&str, i32),
    (next, planned): (i64, i64),
    bounds: &Range<i64>,
    reporter: &ErrorReporter,
) -> Result<i64> {
    if bounds.end < planned {
        // Reading from the beginning could count records twice, and waiting would pass over some.
        let problem = format!(
            "{topic} partition {partition} ends at offset {}, but the stored batches reach \
             {planned}: the topic has lost records or is another one, so begin with a new store",
            bounds.end
        );
        return Err(Error::from(problem).fatal());
    }
    if next < bounds.start {
        reporter.report(format_args!(
            "offsets {next} to {} of {topic} partition {partition} were deleted before they were \
             committed",
            bounds.start - 1
        ));
    }
    Ok(next.max(bounds.start))
}
