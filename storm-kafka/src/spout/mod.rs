//! The spout that reads as a member of a consumer group.
//!
//! Each task has a `reader` thread, whose `poll_loop` polls the consumer and sends records to the
//! task's `stream`. The task notes each record in the `offsets` of its `partition`, and the
//! `committer` thread commits those that are done.

mod committer;
mod group;
mod offsets;
mod partition;
mod poll_loop;
mod reader;
mod start;
mod stream;
mod waiting;

use std::sync::atomic::Ordering;
use std::time::{Duration, SystemTime};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use storm_core::prelude::*;

use self::partition::Receipt;
use self::stream::{Fetched, RecordStream};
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
    #[transient]
    reader: Option<reader::ReaderHandle>,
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
            reader: None,
        }
    }
}

impl_common_options!(KafkaSpout, reader);

impl<K, V> KafkaSpout<K, V> {
    /// Begins at the [first offset](Self::first_offset) even if the group has commits. Only those
    /// of this very spout count, so its tasks still resume after a restart or a rebalance.
    ///
    /// Use it with [`TopologyBuilder::spout`], in a group that has no other members.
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
    type Id = Receipt;

    const REPLAYS: bool = true;

    async fn open(&mut self, cx: &TaskContext) -> Result<impl Stream<Item = Self::Item> + 'static> {
        let (sender, chunks) = stream::channel();
        let reader = self
            .reader
            .insert(reader::ReaderHandle::start(cx, &self.options, sender)?);
        let tracks = !self.options.at_most_once;
        Ok(RecordStream::new(
            chunks,
            reader,
            self.decoders.clone(),
            SendCheck::new(cx),
            tracks,
        ))
    }

    #[inline]
    async fn next(&mut self, item: Self::Item, out: &mut SpoutCollector<Self>) -> Result<()> {
        match (item.decoded, item.receipt) {
            (Ok(record), Some(receipt)) => out.records.emit_tracked(record, receipt).await,
            (Ok(record), None) => out.records.emit(record).await,
            (Err(letter), receipt) => {
                let error = letter.to_error();
                match receipt {
                    Some(receipt) => out.undecodable.emit_tracked(*letter, receipt).await,
                    None => out.undecodable.emit(*letter).await,
                }
                return Err(error);
            }
        }
        Ok(())
    }

    #[inline]
    async fn ack(&mut self, receipt: Receipt, _: &mut SpoutCollector<Self>) -> Result<()> {
        receipt.settle();
        Ok(())
    }

    async fn fail(
        &mut self,
        receipt: Receipt,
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

    async fn close(&mut self) -> Result<()> {
        match self.reader.take() {
            Some(reader) => reader.close().await,
            None => Ok(()),
        }
    }
}
