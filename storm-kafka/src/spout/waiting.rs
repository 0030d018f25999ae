//! Assigned partitions whose start is not known yet, as when they have no leader.

use std::collections::BTreeSet;
use std::thread::{self, Scope, ScopedJoinHandle};
use std::time::{Duration, Instant, SystemTime};

use rdkafka::TopicPartitionList;

use super::group::GroupConsumer;
use super::reader::Reader;
use super::start::{self, StartOffset};
use crate::source::FirstOffset;

const RETRY_DELAY: Duration = Duration::from_secs(1);

/// Looks their starts up again on another thread, so that the other partitions are read meanwhile.
pub(super) struct WaitingPartitions<'scope, 'env> {
    scope: &'scope Scope<'scope, 'env>,
    partitions: BTreeSet<(String, i32)>,
    /// When the oldest of them was assigned.
    since: SystemTime,
    retry: Option<ScopedJoinHandle<'scope, Vec<StartOffset>>>,
    last_tried: Instant,
}

impl<'scope, 'env> WaitingPartitions<'scope, 'env> {
    pub(super) fn new(scope: &'scope Scope<'scope, 'env>) -> Self {
        Self {
            scope,
            partitions: BTreeSet::new(),
            since: SystemTime::now(),
            retry: None,
            last_tried: Instant::now(),
        }
    }

    pub(super) fn add(&mut self, assigned: &TopicPartitionList) {
        if self.partitions.is_empty() {
            self.since = SystemTime::now();
        }
        let assigned = assigned.elements();
        (self.partitions).extend(
            assigned
                .iter()
                .map(|it| (it.topic().into(), it.partition())),
        );
    }

    pub(super) fn remove(&mut self, start: &StartOffset) {
        self.partitions
            .remove(&(start.topic.clone(), start.partition));
    }

    pub(super) fn revoke(&mut self, revoked: &TopicPartitionList) {
        (self.partitions).retain(|(topic, id)| revoked.find_partition(topic, *id).is_none());
        // Another task may move the commits that a look-up under way has read.
        self.retry = None;
    }

    pub(super) fn list(&self) -> TopicPartitionList {
        let mut list = TopicPartitionList::new();
        for (topic, partition) in &self.partitions {
            list.add_partition(topic, *partition);
        }
        list
    }

    /// Gives the starts that a look-up has found, or begins one if it is due. It does not block.
    pub(super) fn poll(
        &mut self,
        reader: &'scope Reader,
        consumer: &'scope GroupConsumer,
    ) -> Vec<StartOffset> {
        if let Some(retry) = self.retry.take_if(|retry| retry.is_finished()) {
            self.last_tried = Instant::now();
            return retry.join().unwrap_or_default();
        }
        let is_due = self.retry.is_none() && self.last_tried.elapsed() >= RETRY_DELAY;
        if is_due && !self.partitions.is_empty() {
            let first = match reader.options.source.first_offset {
                // The end of a partition that has come back may be past records written since.
                FirstOffset::Latest => FirstOffset::At(self.since),
                first => first,
            };
            let list = self.list();
            let find = move || start::find(reader, consumer, list, first);
            let thread = thread::Builder::new().name("kafka-lookup".into());
            self.retry = thread.spawn_scoped(self.scope, find).ok();
        }
        Vec::new()
    }
}
