//! The partitions that a task owns, and committing their offsets.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer, ConsumerContext};
use rdkafka::error::KafkaResult;
use rdkafka::{Offset, TopicPartitionList};
use storm_core::Text;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::offsets::OffsetTracker;
use crate::reporter::ErrorReporter;
use crate::source::ANSWER_TIMEOUT;

/// A partition from its assignment to a task until its revocation. A second assignment makes a new
/// value, so that a late ack from the first cannot move the commit.
#[derive(Debug)]
pub(super) struct OwnedPartition {
    pub(super) topic: Text,
    pub(super) partition: i32,
    pub(super) id: u64,
    pub(super) tracker: Mutex<OffsetTracker>,
    /// Under checkpoints, how far the last complete one has come.
    pub(super) commit_limit: AtomicI64,
}

impl OwnedPartition {
    pub(super) fn new(topic: &str, partition: i32, start: i64) -> Arc<Self> {
        Arc::new(Self {
            topic: topic.into(),
            partition,
            id: id_of(topic, partition),
            tracker: Mutex::new(OffsetTracker::starting_at(start)),
            commit_limit: i64::MAX.into(),
        })
    }

    pub(super) fn topic_partition(&self) -> (&str, i32) {
        (&self.topic, self.partition)
    }

    pub(super) fn commit_point(&self) -> i64 {
        (self.tracker.lock().commit_point()).min(self.commit_limit.load(Ordering::Relaxed))
    }
}

/// Names a partition for the sake of its watermark. Checkpoints store it.
pub(super) fn id_of(topic: &str, partition: i32) -> u64 {
    xxh3_64_with_seed(topic.as_bytes(), partition as u64)
}

/// The message id of a record.
#[derive(Debug)]
pub struct RecordReceipt {
    pub(super) owned: Arc<OwnedPartition>,
    pub(super) offset: i64,
}

impl RecordReceipt {
    #[inline]
    pub(super) fn settle(self) {
        self.owned.tracker.lock().settle(self.offset);
    }
}

/// Partitions, each with the last commit that the broker has confirmed.
type Confirmed = Vec<(Arc<OwnedPartition>, Option<i64>)>;

/// The partitions that may be committed. They are locked for the whole of a commit, so that commits
/// stay in order and none is under way for a partition that has been removed.
pub(super) struct CommitTable {
    partitions: Mutex<Confirmed>,
    /// When the current commit began. It is watched because librdkafka gives commits no timeout.
    asked: Mutex<Option<Instant>>,
    reporter: ErrorReporter,
    /// The metadata of each commit, by which `ignore_old_commits` knows its own.
    tag: String,
}

impl CommitTable {
    pub(super) fn new(tag: String, reporter: ErrorReporter) -> Self {
        Self {
            partitions: Mutex::default(),
            asked: Mutex::default(),
            reporter,
            tag,
        }
    }

    fn lock(&self) -> MutexGuard<'_, Confirmed> {
        loop {
            match self.partitions.try_lock_for(Duration::from_secs(1)) {
                Some(partitions) => return partitions,
                None => self.report_if_overdue(),
            }
        }
    }

    /// Reports a commit that hangs. Other threads call this, since the committing one is blocked.
    pub(super) fn report_if_overdue(&self) {
        let asked = *self.asked.lock();
        if asked.is_some_and(|asked| asked.elapsed() > ANSWER_TIMEOUT) {
            self.reporter.report(format_args!(
                "a commit has had no answer for over {ANSWER_TIMEOUT:?}"
            ));
        }
    }

    pub(super) fn add(&self, owned: Arc<OwnedPartition>, committed: Option<i64>) {
        self.lock().push((owned, committed));
    }

    pub(super) fn remove(&self, owned: &Arc<OwnedPartition>) {
        self.lock().retain(|(kept, _)| !Arc::ptr_eq(kept, owned));
    }

    pub(super) fn partitions(&self) -> Vec<Arc<OwnedPartition>> {
        let partitions = self.lock();
        partitions.iter().map(|(owned, _)| owned.clone()).collect()
    }

    /// Commits every partition that has moved on, and waits for the broker's answer.
    pub(super) fn commit<C: ConsumerContext>(&self, consumer: &BaseConsumer<C>) -> KafkaResult<()> {
        let mut partitions = self.lock();
        let mut offsets = TopicPartitionList::new();
        let mut moved = Vec::new();
        for (owned, committed) in partitions.iter_mut() {
            let point = owned.commit_point();
            if *committed < Some(point) {
                let mut entry = offsets.add_partition(&owned.topic, owned.partition);
                entry.set_offset(Offset::Offset(point))?;
                entry.set_metadata(&self.tag);
                moved.push((committed, point));
            }
        }
        if !moved.is_empty() {
            *self.asked.lock() = Some(Instant::now());
            let answer = consumer.commit(&offsets, CommitMode::Sync);
            *self.asked.lock() = None;
            answer?;
        }
        for (committed, point) in moved {
            *committed = Some(point);
        }
        Ok(())
    }
}
