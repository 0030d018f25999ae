//! The spout whose batches are ranges of offsets.
//!
//! In the coordinator, the `planner` cuts each `plan` from the latest `survey`. The emitting tasks
//! `fetch` their shares of it.

mod client;
mod fetch;
mod plan;
mod planner;
mod survey;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use rdkafka::consumer::Consumer;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use storm_core::prelude::*;
use tokio::sync::mpsc;
use tokio::task::spawn_blocking;

use self::client::Client;
use self::plan::OffsetRanges;
use self::survey::Surveyor;
use crate::config::KafkaConfig;
use crate::raw::Decoders;
use crate::record::{Record, Undecodable};
use crate::source::{ANSWER_TIMEOUT, FirstOffset, Topics};
use crate::trouble::Trouble;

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
    options: Options,
    #[shared]
    decoders: Decoders<K, V>,
    #[transient]
    session: Option<Session>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Options {
    kafka: KafkaConfig,
    group: String,
    topics: Topics,
    first_offset: FirstOffset,
    batch_size: u32,
    batch_interval: Duration,
}

struct Session {
    task: TaskContext,
    client: Arc<Client>,
    /// Only the coordinator starts one.
    surveyor: Option<Surveyor>,
}

impl Session {
    fn surveyor(&mut self, options: &Options) -> Result<&Surveyor> {
        Ok(match &mut self.surveyor {
            Some(surveyor) => surveyor,
            none => none.insert(Surveyor::start(&self.task, self.client.clone(), options)?),
        })
    }
}

const NOT_OPEN: &str = "the Kafka batch spout was not opened";

impl KafkaBatchSpout {
    /// A spout of bytes that reads all partitions of `topics`. It joins no group, but commits its
    /// progress to `group` for Kafka's tools to show, so give it one that nothing else uses.
    pub fn new(kafka: &KafkaConfig, group: impl Into<String>, topics: impl Into<Topics>) -> Self {
        Self {
            options: Options {
                kafka: kafka.clone(),
                group: group.into(),
                topics: topics.into(),
                first_offset: FirstOffset::default(),
                batch_size: 10_000,
                batch_interval: Duration::from_millis(200),
            },
            decoders: Decoders::of_bytes(),
            session: None,
        }
    }
}

impl<K, V> KafkaBatchSpout<K, V> {
    /// Decodes keys with one of [`decode`](crate::decode), or with your own function. It must give
    /// the same result each time.
    pub fn keys<T>(
        self,
        decode: impl Fn(&[u8]) -> Result<T> + Send + Sync + 'static,
    ) -> KafkaBatchSpout<T, V> {
        KafkaBatchSpout {
            options: self.options,
            decoders: self.decoders.with_key(Arc::new(decode)),
            session: None,
        }
    }

    /// Decodes values, as [`keys`](Self::keys) does keys. It is not called for a tombstone.
    pub fn values<T>(
        self,
        decode: impl Fn(&[u8]) -> Result<T> + Send + Sync + 'static,
    ) -> KafkaBatchSpout<K, T> {
        KafkaBatchSpout {
            options: self.options,
            decoders: self.decoders.with_value(Arc::new(decode)),
            session: None,
        }
    }

    /// Where to begin when the store has no offsets. The default is the earliest record.
    #[must_use]
    pub fn first_offset(mut self, first: FirstOffset) -> Self {
        self.options.first_offset = first;
        self
    }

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
        let Options { kafka, group, .. } = &self.options;
        self.options.topics.filter()?;
        let trouble = Trouble::new(cx, kafka.brokers());
        self.session = Some(Session {
            task: cx.clone(),
            client: Arc::new(client::connect(kafka.for_task(cx)?, group, trouble)?),
            surveyor: None,
        });
        Ok(())
    }

    async fn plan(&mut self, previous: Option<&OffsetRanges>) -> Result<NextBatch<OffsetRanges>> {
        let session = self.session.as_mut().ok_or(NOT_OPEN)?;
        let surveyor = session.surveyor(&self.options)?;
        // The first plan of a run follows the last stored one, which is committed or soon will be.
        surveyor.assume_done(|| previous.map(OffsetRanges::ends).unwrap_or_default());
        let survey = surveyor.latest();
        let trouble = &session.client.context().0;
        let plan = match survey {
            Some(survey) => planner::next_batch(previous, &survey, &self.options, trouble)?,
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
        let client = self.session.as_ref().ok_or(NOT_OPEN)?.client.clone();
        let (sender, mut pieces) = mpsc::channel(2);
        let fetching = spawn_blocking(move || fetch::fetch(&client, &share, &sender));
        while let Some(piece) = pieces.recv().await {
            for (partition, raw) in piece.records {
                match (self.decoders).decode((&piece.topic, partition), raw, &piece.buffer) {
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
        let session = self.session.as_mut().ok_or(NOT_OPEN)?;
        session.surveyor(&self.options)?.note_done(plan.ends());
        Ok(())
    }

    async fn close(&mut self) -> Result<()> {
        let Some(Session {
            client, surveyor, ..
        }) = self.session.take()
        else {
            return Ok(());
        };
        // A client that is dropped waits for its broker. Nothing is lost by leaving it to that.
        let (closing, closed) = tokio::sync::oneshot::channel::<()>();
        std::thread::Builder::new().spawn(move || {
            if let Some(surveyor) = surveyor {
                surveyor.stop();
            }
            drop((client, closing));
        })?;
        let _ = tokio::time::timeout(ANSWER_TIMEOUT, closed).await;
        Ok(())
    }
}

impl<K, V> fmt::Debug for KafkaBatchSpout<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_tuple("KafkaBatchSpout").field(&self.options)).finish()
    }
}
