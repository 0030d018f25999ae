//! The thread that owns a task's consumer, because librdkafka's calls block.

use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock};
use std::thread::{self, Thread};
use std::time::Duration;

use rdkafka::consumer::Consumer;
use rdkafka::error::KafkaResult;
use storm_core::{Result, TaskContext};
use tokio::sync::{mpsc, oneshot};

use super::SpoutOptions;
use super::assignment::OwnAssignment;
use super::chunk::Chunk;
use super::committer::OffsetCommitter;
use super::group::{self, GroupConsumer};
use super::interleave::PartitionTimes;
use super::partition::CommitTable;
use super::poll_loop::PollLoop;
use super::positions::PartitionPositions;
use super::start::PartitionCounts;
use super::stream::ReaderFlags;
use super::waiting::WaitingPartitions;
use crate::budget::{ByteBudget, HAND_OVER_KBYTES};
use crate::config::ClientSettings;
use crate::reporter::ErrorReporter;
use crate::source::FirstOffset;

/// The wait before a consumer that has failed is replaced.
const REJOIN_DELAY: Duration = Duration::from_secs(1);
/// How long a spout that closes waits for its last commit.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(10);

/// The reader thread's state, which outlives a consumer that fails and is replaced.
pub(super) struct Reader {
    pub(super) task: TaskContext,
    pub(super) options: SpoutOptions,
    pub(super) reporter: ErrorReporter,
    pub(super) flags: Arc<ReaderFlags>,
    pub(super) chunks: mpsc::Sender<Chunk>,
    pub(super) budget: ByteBudget,
    /// Whether the task must know its partitions and their backlogs, for event time or a table.
    pub(super) reports_partitions: bool,
    /// There under checkpoints.
    pub(super) positions: Option<Arc<PartitionPositions>>,
    pub(super) settings: ClientSettings,
    partition_counts: OnceLock<PartitionCounts>,
}

impl Reader {
    pub(super) fn is_stopped(&self) -> bool {
        self.flags.stop.load(Ordering::Acquire)
    }

    /// Counts the partitions once, and only for `FirstOffset::Latest`, which must tell new
    /// partitions from old ones.
    pub(super) fn partition_counts(
        &self,
        consumer: &GroupConsumer,
        timeout: Duration,
    ) -> KafkaResult<Option<&PartitionCounts>> {
        if self.options.source.first_offset == FirstOffset::Latest
            && self.partition_counts.get().is_none()
        {
            let _ = self
                .partition_counts
                .set(PartitionCounts::fetch(consumer, timeout)?);
        }
        Ok(self.partition_counts.get())
    }

    fn run(&self, first: GroupConsumer) {
        let mut outcome = self.serve(&first);
        drop(first);
        while let Err(error) = outcome {
            self.reporter.report(error);
            thread::sleep(REJOIN_DELAY);
            if self.is_stopped() {
                return;
            }
            outcome = group::join(self).and_then(|consumer| self.serve(&consumer));
        }
    }

    /// Reads until the spout stops, or the consumer cannot go on.
    fn serve(&self, consumer: &GroupConsumer) -> Result<()> {
        let commits = CommitTable::new(self.options.deployment.clone(), self.reporter.clone());
        let committer = OffsetCommitter {
            reader: self,
            consumer,
            commits: &commits,
        };
        thread::scope(|scope| {
            let (_alive, watched) = std::sync::mpsc::channel();
            let thread = thread::Builder::new().name("kafka-committer".into());
            thread.spawn_scoped(scope, move || committer.run(&watched))?;
            consumer.context().is_polled.store(true, Ordering::Relaxed);
            let own = self
                .positions
                .is_some()
                .then(|| OwnAssignment::new(self))
                .transpose()?;
            PollLoop::new(committer, WaitingPartitions::new(scope), own).run()
        })
    }
}

/// Dropping it makes the reader commit and leave the group.
#[derive(Debug)]
pub(super) struct ReaderHandle {
    pub(super) thread: Thread,
    pub(super) flags: Arc<ReaderFlags>,
    pub(super) times: PartitionTimes,
    pub(super) positions: Option<Arc<PartitionPositions>>,
    ended: oneshot::Receiver<()>,
}

impl ReaderHandle {
    /// Fails for settings that cannot work, but not for a cluster that is away.
    pub(super) fn start(
        task: &TaskContext,
        options: &SpoutOptions,
        chunks: mpsc::Sender<Chunk>,
    ) -> Result<Self> {
        let has_checkpoints = task.internals().graph.has_checkpoints();
        if has_checkpoints {
            options.source.topics.filter()?;
        }
        if has_checkpoints && options.at_most_once {
            return Err("a Kafka spout cannot be `at_most_once` under checkpoints".into());
        }
        let positions = has_checkpoints
            .then(|| PartitionPositions::new(&task.positions()).map(Arc::new))
            .transpose()?;
        let graph = &task.internals().graph;
        let spec = &graph.components()[task.internals().component];
        // The rows that an earlier run has read are gone with its memory.
        let lacks_rows = spec.feeds_table() && !graph.has_durable_store();
        let reads_again = lacks_rows
            && spec.feeds_only_tables()
            && !options.at_most_once
            && options.source.first_offset != FirstOffset::Latest;
        if lacks_rows && !reads_again && !options.ignores_old_commits {
            tracing::warn!(
                "the spout goes on from its group's offsets, so its table lacks the rows of earlier runs: \
                 give the topology a durable store"
            );
        }
        let reader = Reader {
            task: task.clone(),
            options: SpoutOptions {
                ignores_old_commits: options.ignores_old_commits || reads_again,
                ..options.clone()
            },
            reporter: ErrorReporter::new(task, options.source.kafka.brokers()),
            flags: Arc::default(),
            chunks,
            budget: ByteBudget::new(HAND_OVER_KBYTES),
            reports_partitions: task.internals().has_event_time(0) || spec.feeds_table(),
            partition_counts: OnceLock::new(),
            positions: positions.clone(),
            settings: options.source.kafka.for_task(task)?,
        };
        let consumer = group::join(&reader)?;
        let (flags, span) = (reader.flags.clone(), tracing::Span::current());
        let (running, ended) = oneshot::channel();
        let thread = thread::Builder::new().name("kafka-reader".into());
        let thread = thread.spawn(move || {
            span.in_scope(|| reader.run(consumer));
            drop(running);
        })?;
        Ok(Self {
            thread: thread.thread().clone(),
            flags,
            times: PartitionTimes::default(),
            positions,
            ended,
        })
    }

    pub(super) async fn close(mut self) -> Result<()> {
        self.stop();
        let ended = tokio::time::timeout(CLOSE_TIMEOUT, &mut self.ended).await;
        ended.map(drop).map_err(|_| {
            let risk = "records since the last commit may be read again";
            format!("Kafka did not answer within {CLOSE_TIMEOUT:?} of closing: {risk}").into()
        })
    }

    fn stop(&self) {
        self.flags.stop.store(true, Ordering::Release);
        self.thread.unpark();
    }
}

impl Drop for ReaderHandle {
    fn drop(&mut self) {
        self.stop();
    }
}
