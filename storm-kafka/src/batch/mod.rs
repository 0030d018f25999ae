//! The spout whose batches are ranges of offsets.
//!
//! In the coordinator, the `planner` makes each `plan` from the latest snapshot of the `watcher`.
//! The emitting tasks `fetch` their shares of it.

mod client;
mod fetch;
mod plan;
mod planner;
mod watcher;

use std::sync::Arc;
use std::time::Duration;

use rdkafka::consumer::Consumer;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use storm_core::prelude::*;
use tokio::sync::mpsc;
use tokio::task::spawn_blocking;

use self::client::BatchConsumer;
use self::plan::OffsetRanges;
use self::watcher::PartitionWatcher;
use crate::config::KafkaConfig;
use crate::options::{Source, impl_common_options};
use crate::raw::Decoders;
use crate::record::{Record, Undecodable};
use crate::reporter::ErrorReporter;
use crate::send_check::SendCheck;
use crate::source::{ANSWER_TIMEOUT, Topics};

/// Reads topics in batches that have the same records in every attempt, so that each record
/// changes the state of a [`TransactionalBolt`] exactly once.
///
/// Its offsets are kept in the topology's [`Store`], beside that state. Its streams are those of
/// [`KafkaSpout`](crate::KafkaSpout).
///
/// ```
/// use storm_core::prelude::*;
/// use storm_kafka::{KafkaBatchSpout, KafkaConfig, Record, decode};
///
/// #[bolt]
/// struct Balance;
///
/// impl TransactionalBolt for Balance {
///     type Input = Record<String, i64>;
///     type Key = Option<String>;
///     type Change = i64;
///     type Value = i64;
///
///     async fn execute(&mut self, payment: Self::Input, sum: &mut i64) -> Result<()> {
///         *sum += payment.value.unwrap_or(0);
///         Ok(())
///     }
///
///     async fn apply(&mut self, sum: i64, balance: &mut Entry<'_, Self::Key, i64>) -> Result<()> {
///         *balance.or_default() += sum;
///         Ok(())
///     }
/// }
///
/// let spout = KafkaBatchSpout::new(&KafkaConfig::new("localhost:9092"), "bank", "payments")
///     .keys(decode::text)
///     .values(decode::json::<i64>);
///
/// let mut t = TopologyBuilder::new();
/// t.store(Store::memory());
/// let payments = t.batch_spout("payments", spout).parallelism(2).outputs();
/// t.bolt("balance", Balance).fields(&payments.records, Record::KEY);
/// # t.build().unwrap();
/// ```
#[spout(streams(records(id = "default") = Record<K, V>, undecodable = Undecodable))]
#[doc(
    alias = "KafkaTridentSpoutTransactional",
    alias = "KafkaTridentSpoutOpaque"
)]
pub struct KafkaBatchSpout<K = Vec<u8>, V = Vec<u8>> {
    options: BatchOptions,
    #[shared]
    decoders: Decoders<K, V>,
    #[transient]
    connection: Option<Connection>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct BatchOptions {
    source: Source,
    batch_size: u32,
    batch_interval: Duration,
}

struct Connection {
    task: TaskContext,
    client: Arc<BatchConsumer>,
    /// Only the coordinator starts one.
    watcher: Option<PartitionWatcher>,
}

impl Connection {
    fn watcher(&mut self, options: &BatchOptions) -> Result<&PartitionWatcher> {
        Ok(match &mut self.watcher {
            Some(watcher) => watcher,
            none => none.insert(PartitionWatcher::start(
                &self.task,
                self.client.clone(),
                options,
            )?),
        })
    }
}

const NOT_OPEN: &str = "the Kafka batch spout was not opened";

impl KafkaBatchSpout {
    /// A spout of bytes that reads all partitions of `topics`. It joins no group, but commits its
    /// progress to `group` for Kafka's tools to show, so give it one that nothing else uses.
    pub fn new(kafka: &KafkaConfig, group: impl Into<String>, topics: impl Into<Topics>) -> Self {
        Self {
            options: BatchOptions {
                source: Source::new(kafka, group.into(), topics.into()),
                batch_size: 10_000,
                batch_interval: Duration::from_millis(200),
            },
            decoders: Decoders::of_bytes(),
            connection: None,
        }
    }
}

impl_common_options!(KafkaBatchSpout, connection);

impl<K, V> KafkaBatchSpout<K, V> {
    /// The most offsets that a batch takes from each partition: 10,000 by default, and at least 1.
    /// A batch must be processed within the topology's message timeout.
    #[must_use]
    pub fn batch_size(mut self, offsets: u32) -> Self {
        self.options.batch_size = offsets.max(1);
        self
    }

    /// How often it looks for new records: every 200 ms by default, and at most every 10 ms. The
    /// batches of a backlog follow each other without a pause.
    #[must_use]
    #[doc(alias = "topology.trident.batch.emit.interval.millis")]
    pub fn batch_interval(mut self, interval: Duration) -> Self {
        self.options.batch_interval = interval.max(Duration::from_millis(10));
        self
    }
}

impl<K, V> BatchSpout for KafkaBatchSpout<K, V>
where
    K: Clone + Send + Serialize + DeserializeOwned + 'static,
    V: Clone + Send + Serialize + DeserializeOwned + 'static,
{
    type Plan = OffsetRanges;

    async fn open(&mut self, cx: &TaskContext) -> Result<()> {
        let Source { kafka, group, .. } = &self.options.source;
        self.options.source.topics.filter()?;
        let reporter = ErrorReporter::new(cx, kafka.brokers());
        self.connection = Some(Connection {
            task: cx.clone(),
            client: Arc::new(client::connect(kafka.for_task(cx)?, group, reporter)?),
            watcher: None,
        });
        Ok(())
    }

    async fn plan(&mut self, previous: Option<&OffsetRanges>) -> Result<NextBatch<OffsetRanges>> {
        let connection = self.connection.as_mut().ok_or(NOT_OPEN)?;
        let watcher = connection.watcher(&self.options)?;
        // The first plan of a run follows the last stored one, which is committed or soon will be.
        watcher.assume_done(|| previous.map(OffsetRanges::ends).unwrap_or_default());
        let snapshot = watcher.latest();
        let reporter = &connection.client.context().reporter;
        let plan = match snapshot {
            Some(snapshot) => planner::next_batch(previous, &snapshot, &self.options, reporter)?,
            None => None,
        };
        let pause = (self.options.batch_interval / 4).min(Duration::from_millis(100));
        Ok(plan.map_or(NextBatch::Wait(pause), NextBatch::Ready))
    }

    async fn emit(
        &mut self,
        plan: OffsetRanges,
        _: Attempt,
        cx: &TaskContext,
        out: &mut Collector<Self>,
    ) -> Result<()> {
        let ranges = plan.ranges.into_iter().filter(|range| !range.is_empty());
        let share: Vec<_> = (ranges.skip(cx.task_index()).step_by(cx.task_count())).collect();
        let client = self.connection.as_ref().ok_or(NOT_OPEN)?.client.clone();
        let (sender, mut chunks) = mpsc::channel(2);
        let fetching = spawn_blocking(move || fetch::fetch(&client, &share, &sender));
        let mut send_check = SendCheck::new(cx);
        while let Some(chunk) = chunks.recv().await {
            for (partition, raw) in chunk.records {
                let decoded = (self.decoders).decode((&chunk.topic, partition), raw, &chunk.buffer);
                match send_check.apply(decoded) {
                    Ok(record) => out.records.emit(record).await,
                    Err(letter) => {
                        cx.report_error(letter.to_error());
                        out.undecodable.emit(*letter).await;
                    }
                }
            }
        }
        fetching.await?
    }

    async fn committed(&mut self, plan: &OffsetRanges) -> Result<()> {
        let connection = self.connection.as_mut().ok_or(NOT_OPEN)?;
        connection.watcher(&self.options)?.note_done(plan.ends());
        Ok(())
    }

    async fn close(&mut self) -> Result<()> {
        let Some(Connection {
            client, watcher, ..
        }) = self.connection.take()
        else {
            return Ok(());
        };
        // Dropping a consumer blocks until its broker answers, so a thread does it. The offsets are
        // in the store, so giving up on that thread loses nothing.
        let (closing, closed) = tokio::sync::oneshot::channel::<()>();
        std::thread::Builder::new().spawn(move || {
            if let Some(watcher) = watcher {
                watcher.stop();
            }
            drop((client, closing));
        })?;
        let _ = tokio::time::timeout(ANSWER_TIMEOUT, closed).await;
        Ok(())
    }
}
