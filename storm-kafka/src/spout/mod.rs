//! The spout that reads as a member of a consumer group.
//!
//! Each task has a `reader` thread, whose `poll_loop` polls the consumer and sends records to the
//! task's `stream`. The task notes each record in the `offsets` of its `partition`, and the
//! `committer` thread commits those that are done. With event time, the stream `interleave`s the
//! partitions.

mod assignment;
mod chunk;
mod committer;
mod group;
mod interleave;
mod offsets;
mod partition;
mod poll_loop;
mod positions;
mod reader;
mod start;
mod stream;
mod waiting;

use std::collections::HashSet;
use std::sync::atomic::Ordering;
use std::time::{Duration, SystemTime};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use storm_core::prelude::*;
use storm_core::{Positions, SpoutOutput};

use self::chunk::PartitionChange;
use self::interleave::{Interleaver, PartitionTimes, TaskTimes};
pub use self::partition::RecordReceipt;
pub use self::stream::Fetched;
use self::stream::{Item, RecordStream};
use crate::config::KafkaConfig;
use crate::options::{Source, impl_common_options};
use crate::raw::Decoders;
use crate::record::{Record, Undecodable, place};
use crate::send_check::SendCheck;
use crate::source::Topics;

/// Reads topics as a member of a consumer group, and commits a record only once it and all before
/// it in its partition are done.
///
/// It has two streams. `records` has the id `default`, and `undecodable` takes the records whose
/// key or value does not decode. A tuple that fails is replayed until it is acked; give the stream
/// a [`Retry`] for a limit and dead letters.
///
/// With [event time](TopologyBuilder::event_time) on `records`, each partition has its own watermark,
/// and a backlog is read in the order of time.
///
/// Under [checkpoints](TopologyBuilder::checkpoints) its tasks divide all partitions among themselves, and
/// go on from the offsets in the store. The group's commits only say where to begin a partition that the
/// store does not know.
///
/// ```
/// use storm_core::prelude::*;
/// use storm_kafka::{KafkaConfig, KafkaSpout, Record, decode};
///
/// #[bolt]
/// async fn check(reading: Record<String, f64>) {
///     println!("{:?} is at {:?}", reading.key, reading.value);
/// }
///
/// let spout = KafkaSpout::new(&KafkaConfig::new("localhost:9092"), "checkers", "readings")
///     .keys(decode::text)
///     .values(decode::json::<f64>);
///
/// let mut t = TopologyBuilder::new();
/// let readings = t.spout("readings", spout).outputs();
/// t.bolt("check", check()).fields(&readings.records, Record::KEY);
/// # t.build().unwrap();
/// ```
#[spout(streams(records(id = "default") = Record<K, V>, undecodable = Undecodable))]
#[doc(alias = "KafkaSpoutConfig")]
pub struct KafkaSpout<K = Vec<u8>, V = Vec<u8>> {
    options: SpoutOptions,
    #[shared]
    decoders: Decoders<K, V>,
    #[shared]
    task_times: TaskTimes,
    #[transient]
    reader: Option<reader::ReaderHandle>,
    /// The partitions that have not been read to their end since they were assigned.
    #[transient]
    behind: HashSet<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct SpoutOptions {
    source: Source,
    ignores_old_commits: bool,
    /// Tells the commits of this spout's tasks from older ones.
    deployment: String,
    at_most_once: bool,
    commit_interval: Duration,
    handover_timeout: Duration,
}

impl KafkaSpout {
    /// A spout of bytes that reads `topics` for the consumer group `group`. Its tasks share the
    /// partitions with each other, and with every other member of the group.
    pub fn new(kafka: &KafkaConfig, group: impl Into<String>, topics: impl Into<Topics>) -> Self {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Self {
            options: SpoutOptions {
                source: Source::new(kafka, group.into(), topics.into()),
                ignores_old_commits: false,
                deployment: format!("storm-kafka {}", now.as_nanos()),
                at_most_once: false,
                commit_interval: Duration::from_secs(1),
                handover_timeout: Duration::from_secs(5),
            },
            decoders: Decoders::of_bytes(),
            task_times: TaskTimes::default(),
            reader: None,
            behind: HashSet::new(),
        }
    }
}

impl_common_options!(KafkaSpout, reader, task_times, behind);

impl<K, V> KafkaSpout<K, V> {
    /// Begins at the [first offset](Self::first_offset) even if the group has commits. Only those
    /// of this very spout count, so its tasks still resume after a restart or a rebalance.
    ///
    /// Use it with [`TopologyBuilder::spout`], in a group that has no other members. A spout that only feeds a
    /// [table](storm_core::stream::KeyedStream::join_table) does so by itself, unless the store is durable.
    #[must_use]
    pub fn ignore_old_commits(mut self) -> Self {
        self.options.ignores_old_commits = true;
        self
    }

    /// Commits records before it emits them, untracked. None is ever emitted twice, and those in
    /// flight are lost when they fail or the spout stops.
    #[must_use]
    #[doc(alias = "setProcessingGuarantee")]
    pub fn at_most_once(mut self) -> Self {
        self.options.at_most_once = true;
        self
    }

    /// How often offsets are committed: every second by default, and at most every 10 ms.
    #[must_use]
    #[doc(alias = "setOffsetCommitPeriodMs")]
    pub fn commit_interval(mut self, interval: Duration) -> Self {
        self.options.commit_interval = interval.max(Duration::from_millis(10));
        self
    }

    /// How long a task that must give up a partition waits for its records in flight, which the
    /// next owner would read again. The group waits with it. The default is five seconds.
    #[must_use]
    pub fn handover_timeout(mut self, timeout: Duration) -> Self {
        self.options.handover_timeout = timeout;
        self
    }
}

impl<K, V> Spout for KafkaSpout<K, V>
where
    K: Clone + Send + Serialize + DeserializeOwned + 'static,
    V: Clone + Send + Serialize + DeserializeOwned + 'static,
{
    type Item = Fetched<K, V>;
    type Id = RecordReceipt;

    const REPLAYS: bool = true;
    const RESUMES: bool = true;

    async fn open(&mut self, cx: &TaskContext) -> Result<impl Stream<Item = Self::Item> + 'static> {
        let (sender, chunks) = stream::channel();
        let reader = self
            .reader
            .insert(reader::ReaderHandle::start(cx, &self.options, sender)?);
        let tracks = !self.options.at_most_once;
        let interleaver = cx.internals().has_event_time(0).then(|| {
            Interleaver::new(
                reader.times.clone(),
                reader.flags.clone(),
                tracks,
                cx.task_index(),
                self.task_times.clone(),
            )
        });
        Ok(RecordStream::new(
            chunks,
            reader,
            self.decoders.clone(),
            SendCheck::new(cx),
            tracks,
            interleaver,
        ))
    }

    #[inline]
    async fn next(&mut self, item: Self::Item, out: &mut SpoutCollector<Self>) -> Result<()> {
        match item.0 {
            Item::Record {
                decoded: Ok(record),
                partition,
                receipt,
            } => out.records.emit_from(partition, record, receipt).await,
            Item::Record {
                decoded: Err(letter),
                receipt,
                ..
            } => {
                let error = letter.to_error();
                match receipt {
                    Some(receipt) => out.undecodable.emit_tracked(*letter, receipt).await,
                    None => out.undecodable.emit_untracked(*letter).await,
                }
                return Err(error);
            }
            Item::Change(change) => {
                (self.reader.iter())
                    .for_each(|reader| apply(&change, &reader.times, &mut out.records));
                if is_caught_up(&mut self.behind, change) {
                    out.records.caught_up();
                }
            }
            Item::Measure => {
                if let Some(reader) = &self.reader {
                    (reader.times.lock().iter_mut())
                        .for_each(|(id, time)| *time = out.records.partition_time(*id));
                }
            }
        }
        Ok(())
    }

    #[inline]
    async fn ack(&mut self, receipt: RecordReceipt, _: &mut SpoutCollector<Self>) -> Result<()> {
        receipt.settle();
        Ok(())
    }

    async fn fail(
        &mut self,
        receipt: RecordReceipt,
        failure: Failure,
        _: &mut SpoutCollector<Self>,
    ) -> Result<()> {
        if failure.kind() == FailureKind::Stopped && !failure.is_dead_lettered() {
            return Ok(());
        }
        let place = place(
            &receipt.owned.topic,
            receipt.owned.partition,
            receipt.offset,
        );
        receipt.settle();
        if failure.is_dead_lettered() {
            return Ok(());
        }
        let reason = "it is not retried further and no bolt has taken its dead letter";
        Err(format!("skipped {place}, as {reason}: {failure}").into())
    }

    async fn deactivate(&mut self, _: &mut SpoutCollector<Self>) -> Result<()> {
        if let Some(reader) = &self.reader {
            reader.flags.wants_more.store(false, Ordering::Relaxed);
        }
        Ok(())
    }

    fn save_positions(&mut self, positions: &mut Positions) -> Result<()> {
        let mut own = self.reader.iter().flat_map(|reader| &reader.positions);
        own.try_for_each(|own| own.save(positions))
    }

    async fn checkpointed(&mut self, positions: &Positions) -> Result<()> {
        let mut own = self.reader.iter().flat_map(|reader| &reader.positions);
        own.try_for_each(|own| own.confirm(positions))
    }

    async fn close(&mut self) -> Result<()> {
        match self.reader.take() {
            Some(reader) => reader.close().await,
            None => Ok(()),
        }
    }
}

impl<K, V> storm_core::internal::MainStream for KafkaSpout<K, V>
where
    K: Clone + Send + Serialize + DeserializeOwned + 'static,
    V: Clone + Send + Serialize + DeserializeOwned + 'static,
{
    type Record = Record<K, V>;

    fn position(record: &Record<K, V>) -> impl Serialize {
        (&record.topic, record.partition, record.offset)
    }
}

/// Follows the partitions that are `behind`. An empty assignment may be the first step of a rebalance.
fn is_caught_up(behind: &mut HashSet<u64>, change: PartitionChange) -> bool {
    match change {
        PartitionChange::Assigned(ids) => {
            behind.extend(ids);
            return false;
        }
        PartitionChange::Backlog(id, false) => _ = behind.remove(&id),
        PartitionChange::Backlog(_, true) => {}
        PartitionChange::Settled(ids) => behind.retain(|id| ids.contains(id)),
    }
    behind.is_empty()
}

fn apply<T: Tuple>(
    change: &PartitionChange,
    times: &PartitionTimes,
    out: &mut SpoutOutput<T, RecordReceipt>,
) {
    let mut times = times.lock();
    match *change {
        PartitionChange::Assigned(ref ids) => {
            for &id in ids {
                // What it reads again must not count as late.
                out.remove_partition(id);
                out.add_partition(id);
                out.set_backlog(id, true);
                times.insert(id, None);
            }
        }
        PartitionChange::Backlog(id, has_backlog) => out.set_backlog(id, has_backlog),
        PartitionChange::Settled(ref ids) => {
            times
                .extract_if(.., |id, _| !ids.contains(id))
                .for_each(|(id, _)| out.remove_partition(id));
            // A task that has never had a partition is waited for until it has removed one.
            if ids.is_empty() {
                out.remove_partition(0);
            }
        }
    }
}
