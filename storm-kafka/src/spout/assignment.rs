//! Under checkpoints, which partitions a task reads.
//!
//! A group could move a partition in the middle of an epoch, so each task works out its own share.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use rdkafka::TopicPartitionList;
use rdkafka::consumer::Consumer;
use rdkafka::error::KafkaError;
use storm_core::Result;

use super::group::GroupConsumer;
use super::partition::id_of;
use super::reader::Reader;
use crate::reporter::describe;
use crate::source::TopicFilter;

/// How soon new topics and partitions are found, and how soon a look that has failed is repeated.
const PERIOD: Duration = Duration::from_secs(5);
const RETRY_DELAY: Duration = Duration::from_millis(500);
const TIMEOUT: Duration = Duration::from_secs(2);

pub(super) struct OwnAssignment {
    topics: TopicFilter,
    known: Option<BTreeSet<(String, i32)>>,
    next_look: Instant,
}

impl OwnAssignment {
    pub(super) fn new(reader: &Reader) -> Result<Self> {
        Ok(Self {
            topics: reader.options.source.topics.filter()?,
            known: None,
            next_look: Instant::now(),
        })
    }

    /// The partitions that have become the task's own. The first list may be empty.
    pub(super) fn poll(
        &mut self,
        reader: &Reader,
        consumer: &GroupConsumer,
    ) -> Option<TopicPartitionList> {
        if Instant::now() < self.next_look {
            return None;
        }
        let (all, is_whole) = self.list(reader, consumer);
        self.next_look = Instant::now() + if is_whole { PERIOD } else { RETRY_DELAY };
        // Until a topic exists, the watermark must wait for it.
        let is_first = self.known.is_none() && !all.is_empty();
        let (tasks, index) = (
            reader.task.task_count() as u64,
            reader.task.task_index() as u64,
        );
        let mut new = TopicPartitionList::new();
        for (topic, partition) in all {
            let is_own = (id_of(&topic, 0) % tasks + partition as u64) % tasks == index;
            if self
                .known
                .get_or_insert_default()
                .insert((topic.clone(), partition))
                && is_own
            {
                new.add_partition(&topic, partition);
            }
        }
        (is_first || new.count() > 0).then_some(new)
    }

    /// The partitions of all topics, and whether each topic could be asked about.
    fn list(&self, reader: &Reader, consumer: &GroupConsumer) -> (Vec<(String, i32)>, bool) {
        let (mut all, mut is_whole) = (Vec::new(), true);
        let mut report = |topic: &str, error: KafkaError| {
            is_whole = false;
            (reader.reporter).report(format_args!(
                "cannot list the partitions of {topic}: {}",
                describe(&error)
            ));
        };
        for asked in self.topics.metadata_requests() {
            let Ok(cluster) = (consumer.fetch_metadata(asked, TIMEOUT))
                .map_err(|error| report(asked.unwrap_or("the topics"), error))
            else {
                continue;
            };
            for topic in cluster
                .topics()
                .iter()
                .filter(|topic| self.topics.matches(topic.name()))
            {
                if let Some(code) = topic.error() {
                    report(topic.name(), KafkaError::MetadataFetch(code.into()));
                }
                all.extend(
                    topic
                        .partitions()
                        .iter()
                        .map(|it| (topic.name().to_owned(), it.id())),
                );
            }
        }
        (all, is_whole)
    }
}
