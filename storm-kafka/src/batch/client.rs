//! A consumer that is told its partitions and offsets, and joins no group.

use std::ops::Range;

use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, ConsumerContext};
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::{ClientContext, TopicPartitionList};
use storm_core::{Error, Result};

use crate::config::Settings;
use crate::source::FirstOffset;
use crate::trouble::{Trouble, describe};

pub(super) type Client = BaseConsumer<Callbacks>;

pub(super) struct Callbacks(pub(super) Trouble);

impl ClientContext for Callbacks {
    fn error(&self, error: KafkaError, reason: &str) {
        self.0.error(error, reason);
    }

    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.0.log(level, facility, message);
    }
}

impl ConsumerContext for Callbacks {
    fn commit_callback(&self, result: KafkaResult<()>, _: &TopicPartitionList) {
        if let Err(error) = result {
            (self.0).report(format_args!("cannot commit: {}", describe(&error)));
        }
    }
}

pub(super) fn connect(mut settings: Settings, group: &str, trouble: Trouble) -> Result<Client> {
    // A batch must have the same records in every attempt.
    settings.overrule("auto.offset.reset", "error");
    settings.overrule("enable.partition.eof", "true");
    // Only offsets that exist are asked for, and a fetch that waits holds up the next batch.
    settings.suggest("fetch.wait.max.ms", 10);
    // What is fetched beyond the end of a batch is thrown away.
    settings.suggest("queued.min.messages", 1_000);
    settings.for_consumer(group)?.create(Callbacks(trouble))
}

/// The offsets that each partition has now. An open transaction is beyond its end.
pub(super) fn extents(client: &Client, partitions: &[(&str, i32)]) -> KafkaResult<Vec<Range<i64>>> {
    let starts = FirstOffset::Earliest.look_up(client, partitions)?;
    let ends = FirstOffset::Latest.look_up(client, partitions)?;
    Ok((starts.into_iter().zip(ends).map(|(start, end)| start..end)).collect())
}

/// Gives the offset from which to read on, for a partition that has only `extent` left. Batches
/// have been planned up to `planned`.
pub(super) fn resume(
    (topic, partition): (&str, i32),
    (next, planned): (i64, i64),
    extent: &Range<i64>,
    trouble: &Trouble,
) -> Result<i64> {
    if extent.end < planned {
        // Reading from the beginning could count records twice, and waiting would pass over some.
        let problem = format!(
            "{topic} partition {partition} ends at offset {}, but the stored batches reach \
             {planned}: the topic has lost records or is another one, so begin with a new store",
            extent.end
        );
        return Err(Error::from(problem).fatal());
    }
    if next < extent.start {
        trouble.report(format_args!(
            "offsets {next} to {} of {topic} partition {partition} were deleted before they were \
             committed",
            extent.start - 1
        ));
    }
    Ok(next.max(extent.start))
}
