//! Finds the offsets at which newly assigned partitions begin.

use std::collections::HashMap;
use std::time::Duration;

use rdkafka::consumer::Consumer;
use rdkafka::error::KafkaResult;
use rdkafka::{Offset, TopicPartitionList};

use super::group::GroupConsumer;
use super::reader::Reader;
use crate::reporter::describe;
use crate::source::{ANSWER_TIMEOUT, FirstOffset};

/// How many partitions each topic had when the task first reached a broker.
pub(super) struct PartitionCounts(HashMap<String, usize>);

impl PartitionCounts {
    pub(super) fn fetch(consumer: &GroupConsumer, timeout: Duration) -> KafkaResult<Self> {
        let cluster = consumer.fetch_metadata(None, timeout)?;
        let topics = cluster.topics().iter();
        let sizes = topics.map(|topic| (topic.name().to_owned(), topic.partitions().len()));
        Ok(Self(sizes.collect()))
    }

    fn lacks(&self, (topic, partition): (&str, i32)) -> bool {
        (self.0.get(topic)).is_none_or(|&size| partition as usize >= size)
    }
}

/// The offset at which reading a newly assigned partition begins.
pub(super) struct StartOffset {
    pub(super) topic: String,
    pub(super) partition: i32,
    pub(super) offset: i64,
    pub(super) is_committed: bool,
}

/// Finds the start of as many of `partitions` as it can, and reports the others. One without a
/// position in a checkpoint or a commit begins at `first`, or at its earliest record if it is newer than the task.
pub(super) fn find(
    reader: &Reader,
    consumer: &GroupConsumer,
    partitions: TopicPartitionList,
    first: FirstOffset,
) -> Vec<StartOffset> {
    if partitions.count() == 0 {
        return Vec::new();
    }
    try_find(reader, consumer, partitions, first).unwrap_or_else(|error| {
        let cause = describe(&error);
        (reader.reporter).report(format_args!("cannot find where to begin: {cause}"));
        Vec::new()
    })
}

fn try_find(
    reader: &Reader,
    consumer: &GroupConsumer,
    partitions: TopicPartitionList,
    first: FirstOffset,
) -> KafkaResult<Vec<StartOffset>> {
    let (mut starts, mut unread) = (Vec::new(), TopicPartitionList::new());
    for element in partitions.elements() {
        let (topic, partition) = (element.topic(), element.partition());
        match reader
            .positions
            .as_ref()
            .and_then(|it| it.start_of((topic, partition)))
        {
            Some(offset) => starts.push(StartOffset {
                topic: topic.to_owned(),
                partition,
                offset,
                is_committed: true,
            }),
            None => _ = unread.add_partition(topic, partition),
        }
    }
    if unread.count() == 0 {
        return Ok(starts);
    }
    let counts = reader.partition_counts(consumer, ANSWER_TIMEOUT)?;
    let commits = consumer.committed_offsets(unread, ANSWER_TIMEOUT)?;
    let commits = commits.elements();
    let mut add = |(topic, partition): (&str, i32), offset, is_committed| match offset {
        Ok(offset) => starts.push(StartOffset {
            topic: topic.to_owned(),
            partition,
            offset,
            is_committed,
        }),
        Err(error) => reader
            .reporter
            .report_unavailable((topic, partition), &error),
    };
    let (options, mut new, mut old) = (&reader.options, Vec::new(), Vec::new());
    for commit in &commits {
        let partition = (commit.topic(), commit.partition());
        let applies = || !options.ignores_old_commits || commit.metadata() == options.deployment;
        match commit.error().map(|()| commit.offset()) {
            Err(error) => add(partition, Err(error), false),
            Ok(Offset::Offset(offset)) if applies() => add(partition, Ok(offset), true),
            _ if counts.is_some_and(|counts| counts.lacks(partition)) => new.push(partition),
            _ => old.push(partition),
        }
    }
    for (partitions, first) in [(new, FirstOffset::Earliest), (old, first)] {
        for (&partition, offset) in partitions.iter().zip(first.look_up(consumer, &partitions)) {
            add(partition, offset, false);
        }
    }
    Ok(starts)
}
