//! Asks the brokers for offsets. Each partition gets its own result, so that one that is
//! unavailable does not hold up the others.

use std::collections::{BTreeMap, BTreeSet};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::types::RDKafkaErrorCode::OffsetNotAvailable;
use rdkafka::{Offset, TopicPartitionList};

use crate::source::{ANSWER_TIMEOUT, FirstOffset};

/// How long all leaders together get to answer, before each is asked separately.
const JOINT_TIMEOUT: Duration = Duration::from_secs(2);

impl FirstOffset {
    /// Finds which offset this is in each of `partitions`.
    pub(crate) fn look_up<C: ConsumerContext>(
        self,
        consumer: &BaseConsumer<C>,
        partitions: &[(&str, i32)],
    ) -> Vec<KafkaResult<i64>> {
        // Kafka takes the two ends of a partition as special timestamps.
        let time = match self {
            Self::Earliest => Offset::Beginning,
            Self::Latest => Offset::End,
            Self::At(time) => {
                let since = (time.duration_since(SystemTime::UNIX_EPOCH)).unwrap_or_default();
                Offset::Offset(i64::try_from(since.as_millis()).unwrap_or(i64::MAX))
            }
        };
        if let Self::At(_) = self {
            // The ends are looked up first, so that a record that arrives between the two requests
            // is not skipped.
            let ends = Self::Latest.look_up(consumer, partitions);
            let found = for_available(partitions, ends, |rest| ask(consumer, rest, time));
            let or_end = |(end, offset): (i64, Option<i64>)| offset.unwrap_or(end);
            return found.into_iter().map(|both| both.map(or_end)).collect();
        }
        let found = ask(consumer, partitions, time).into_iter();
        (found.map(|offset| offset?.ok_or(KafkaError::OffsetFetch(OffsetNotAvailable)))).collect()
    }
}

/// Pairs each of the `first` results with a `second`. Partitions that have failed are not asked
/// again, since each request to a silent leader takes a whole timeout.
pub(crate) fn for_available<A, B>(
    partitions: &[(&str, i32)],
    first: Vec<KafkaResult<A>>,
    second: impl FnOnce(&[(&str, i32)]) -> Vec<KafkaResult<B>>,
) -> Vec<KafkaResult<(A, B)>> {
    let available = (partitions.iter().zip(&first)).filter(|(_, result)| result.is_ok());
    let available: Vec<_> = available.map(|(&partition, _)| partition).collect();
    let mut second = second(&available).into_iter();
    let pair =
        |first: KafkaResult<A>| Ok((first?, second.next().expect("each partition has a result")?));
    first.into_iter().map(pair).collect()
}

/// One partition's offset for a time, or `None` if it has no record that late.
type Found = KafkaResult<Option<i64>>;

fn ask<C: ConsumerContext>(
    consumer: &BaseConsumer<C>,
    partitions: &[(&str, i32)],
    time: Offset,
) -> Vec<Found> {
    if partitions.is_empty() {
        return Vec::new();
    }
    let deadline = Instant::now() + ANSWER_TIMEOUT;
    // librdkafka fails a whole request if one of its leaders fails.
    request(consumer, partitions, time, Instant::now() + JOINT_TIMEOUT)
        .or_else(|_| request_by_leader(consumer, partitions, time, deadline))
        .unwrap_or_else(|error| vec![Err(error); partitions.len()])
}

/// Asks each leader on a thread of its own, so that all have until `deadline`.
fn request_by_leader<C: ConsumerContext>(
    consumer: &BaseConsumer<C>,
    partitions: &[(&str, i32)],
    time: Offset,
    deadline: Instant,
) -> KafkaResult<Vec<Found>> {
    let mut leaders = BTreeMap::new();
    for topic in BTreeSet::from_iter(partitions.iter().map(|&(topic, _)| topic)) {
        let metadata = consumer.fetch_metadata(Some(topic), time_left(deadline))?;
        let listed = metadata
            .topics()
            .iter()
            .flat_map(|topic| topic.partitions());
        leaders.extend(listed.map(|partition| ((topic, partition.id()), partition.leader())));
    }
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for partition in partitions {
        groups
            .entry(leaders.get(partition))
            .or_default()
            .push(*partition);
    }
    let mut found = BTreeMap::new();
    thread::scope(|scope| {
        let spawn = |group| {
            (
                group,
                scope.spawn(move || request(consumer, group, time, deadline)),
            )
        };
        for (group, asking) in Vec::from_iter(groups.values().map(Vec::as_slice).map(spawn)) {
            let answer = asking.join().expect("a request does not panic");
            let answer = answer.unwrap_or_else(|error| vec![Err(error); group.len()]);
            found.extend(group.iter().zip(answer));
        }
    });
    Ok((partitions.iter().map(|partition| found[partition].clone())).collect())
}

fn request<C: ConsumerContext>(
    consumer: &BaseConsumer<C>,
    partitions: &[(&str, i32)],
    time: Offset,
    deadline: Instant,
) -> KafkaResult<Vec<Found>> {
    let mut times = TopicPartitionList::new();
    for &(topic, partition) in partitions {
        times.add_partition_offset(topic, partition, time)?;
    }
    let answer = consumer.offsets_for_times(times, time_left(deadline))?;
    let offsets = answer.elements().into_iter().map(|found| {
        found.error()?;
        Ok(found.offset().to_raw().filter(|&offset| offset >= 0))
    });
    Ok(offsets.collect())
}

fn time_left(deadline: Instant) -> Duration {
    deadline.saturating_duration_since(Instant::now())
}
