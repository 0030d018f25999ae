//! What a [`KafkaBolt`](crate::KafkaBolt) is under checkpoints: a sink that writes each batch in one
//! transaction.
//!
//! Each slot has a name, which is both a transactional id and a consumer group. Its marker is the metadata
//! of an offset that the transaction commits for that group.

use std::collections::HashMap;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::message::DeliveryResult;
use rdkafka::producer::{BaseProducer, Producer, ProducerContext};
use rdkafka::types::RDKafkaErrorCode::{
    InvalidRecord, InvalidTimestamp, MessageSizeTooLarge, OperationTimedOut, QueueFull,
    UnknownPartition,
};
use rdkafka::{ClientContext, Offset, TopicPartitionList};
use storm_core::prelude::*;
use storm_core::{Marker, Sink, SinkBatch};

use crate::bolt::to_record;
use crate::config::{ClientSettings, KafkaConfig};
use crate::message::Message;
use crate::record::Header;
use crate::reporter::{ErrorReporter, describe};
use crate::source::{ANSWER_TIMEOUT, check_topic};

/// How long a transaction may take to begin or to end. The first on a cluster creates Kafka's own topics.
const TIMEOUT: Duration = Duration::from_secs(60);
const MARKER_TIMEOUT: Duration = Duration::from_secs(15);

/// A message as a checkpoint has it. It is stored, so its fields must stay.
#[derive(Clone, Tuple)]
pub(crate) struct StoredMessage {
    topic: Option<Text>,
    partition: Option<i32>,
    key: Option<Vec<u8>>,
    value: Option<Vec<u8>>,
    timestamp: Option<i64>,
    headers: Vec<(Text, Option<Vec<u8>>)>,
}

impl From<Message> for StoredMessage {
    fn from(
        Message {
            topic,
            partition,
            key,
            value,
            timestamp,
            headers,
        }: Message,
    ) -> Self {
        let headers = headers
            .into_iter()
            .map(|header| (header.name, header.value))
            .collect();
        Self {
            topic,
            partition,
            key,
            value,
            timestamp,
            headers,
        }
    }
}

impl From<StoredMessage> for Message {
    fn from(
        StoredMessage {
            topic,
            partition,
            key,
            value,
            timestamp,
            headers,
        }: StoredMessage,
    ) -> Self {
        let headers = headers
            .into_iter()
            .map(|(name, value)| Header { name, value })
            .collect();
        Self {
            topic,
            partition,
            key,
            value,
            timestamp,
            headers,
        }
    }
}

#[bolt]
pub(crate) struct TransactionalSink {
    kafka: KafkaConfig,
    topic: String,
    #[transient]
    settings: Option<(ClientSettings, ErrorReporter)>,
    #[transient]
    slots: HashMap<String, SlotClients>,
}

impl TransactionalSink {
    pub(crate) fn new(kafka: KafkaConfig, topic: String) -> Self {
        Self {
            kafka,
            topic,
            settings: None,
            slots: HashMap::new(),
        }
    }

    async fn transact(
        &mut self,
        messages: Arc<[Message]>,
        marker: &Marker,
        sends_alone: bool,
    ) -> Result<Vec<(usize, String)>> {
        let clients = self
            .slots
            .remove(marker.slot())
            .ok_or("the slot's marker has not been read")?;
        let (topic, value) = (self.topic.clone(), marker.value().to_owned());
        let written = tokio::task::spawn_blocking(move || {
            clients
                .transact(&topic, &messages, &value, sends_alone)
                .map(|refused| (clients, refused))
        });
        let (clients, refused) = written.await?.map_err(|error| self.explain(&error))?;
        self.slots.insert(marker.slot().to_owned(), clients);
        Ok(refused)
    }

    fn explain(&self, error: &KafkaError) -> Error {
        format!(
            "cannot write to {} at {}: {}",
            self.topic,
            self.kafka.brokers(),
            describe(error)
        )
        .into()
    }
}

impl Sink for TransactionalSink {
    type Input = StoredMessage;

    async fn open(&mut self, cx: &TaskContext) -> Result<()> {
        check_topic(&self.topic)?;
        self.settings = Some((
            self.kafka.for_task(cx)?,
            ErrorReporter::new(cx, self.kafka.brokers()),
        ));
        Ok(())
    }

    async fn read_marker(&mut self, slot: &str) -> Result<Option<String>> {
        let (settings, reporter) = self.settings.clone().ok_or("the sink is not open")?;
        let (old, topic) = (self.slots.remove(slot), self.topic.clone());
        let clients = SlotClients::new(settings, reporter, &format!("storm-rs/{topic}/{slot}"))?;
        let read = tokio::task::spawn_blocking(move || {
            drop(old);
            clients.take_over(&topic).map(|marker| (clients, marker))
        });
        let (clients, marker) = read.await?.map_err(|error| self.explain(&error))?;
        self.slots.insert(slot.to_owned(), clients);
        Ok(marker)
    }

    async fn write(&mut self, batch: &SinkBatch<'_, StoredMessage>) -> Result<()> {
        let marker = batch.marker().ok_or("a transaction needs a marker")?;
        let messages = Arc::from_iter(batch.rows().iter().cloned().map(Message::from));
        let mut refused = Vec::new();
        // A broker refuses a whole request, for its size or for one message.
        for sends_alone in [false, true] {
            refused = self
                .transact(Arc::clone(&messages), marker, sends_alone)
                .await?;
            if refused.is_empty() {
                return Ok(());
            }
            // The producer has spent sequence numbers that the broker never saw, so it is replaced.
            if self.read_marker(marker.slot()).await?.as_deref() != marker.previous() {
                return Err("another task has written to the slot".into());
            }
        }
        Err(batch.refuse(refused))
    }
}

/// All of its methods block.
struct SlotClients {
    producer: Arc<BaseProducer<Callbacks>>,
    /// It only reads the marker.
    consumer: BaseConsumer<Callbacks>,
    callbacks: Callbacks,
}

impl SlotClients {
    fn new(settings: ClientSettings, reporter: ErrorReporter, name: &str) -> Result<Self> {
        let callbacks = Callbacks {
            reporter,
            failures: Arc::default(),
        };
        let (mut writing, mut reading) = (settings.clone(), settings);
        writing.require("transactional.id", name, "each task has its own")?;
        writing.require("enable.idempotence", "true", "transactions need it")?;
        writing.set_default("partitioner", "murmur2_random");
        // A producer is replaced after an error, and one that bootstraps again loses its coordinators.
        writing.set_default("metadata.recovery.strategy", "none");
        reading.force("group.id", name);
        reading.force("isolation.level", "read_committed");
        reading.force("enable.auto.commit", "false");
        Ok(Self {
            producer: Arc::new(writing.create(callbacks.clone())?),
            consumer: reading.create(callbacks.clone())?,
            callbacks,
        })
    }

    /// Ends the transaction of any earlier producer of the slot, and only then reads the marker.
    fn take_over(&self, topic: &str) -> KafkaResult<Option<String>> {
        let cluster = self.consumer.fetch_metadata(Some(topic), ANSWER_TIMEOUT)?;
        if let Some(code) = cluster.topics().iter().find_map(|topic| topic.error()) {
            return Err(KafkaError::MetadataFetch(code.into()));
        }
        self.producer.init_transactions(TIMEOUT)?;
        let mut place = TopicPartitionList::new();
        place.add_partition(topic, 0);
        let commits = self.consumer.committed_offsets(place, TIMEOUT)?;
        let Some(commit) = commits.find_partition(topic, 0) else {
            return Ok(None);
        };
        commit.error()?;
        Ok(matches!(commit.offset(), Offset::Offset(_)).then(|| commit.metadata().to_owned()))
    }

    /// `flush` would wait 100 ms at a time.
    fn await_reports(&self) -> KafkaResult<()> {
        let deadline = Instant::now() + TIMEOUT;
        while self.producer.in_flight_count() > 0 && Instant::now() < deadline {
            self.producer.poll(Duration::from_millis(1));
        }
        self.producer.flush(Duration::ZERO)
    }

    /// Gives the messages that Kafka has refused, in which case it has written none. If it `sends_alone`, it
    /// stops at the first.
    fn transact(
        &self,
        topic: &str,
        messages: &[Message],
        marker: &str,
        sends_alone: bool,
    ) -> KafkaResult<Vec<(usize, String)>> {
        self.callbacks.failures.lock().clear();
        self.producer.begin_transaction()?;
        for (index, message) in messages.iter().enumerate() {
            let mut record = to_record(message.topic.as_deref().unwrap_or(topic), message, index);
            while let Err((error, unsent)) = self.producer.send(record) {
                if error.rdkafka_error_code() != Some(QueueFull) {
                    self.callbacks.failures.lock().push((index, error));
                    break;
                }
                record = unsent;
                self.producer.poll(Duration::from_millis(10));
            }
            if sends_alone {
                self.await_reports()?;
                if !self.callbacks.failures.lock().is_empty() {
                    break;
                }
            }
        }
        self.await_reports()?;
        let mut failures = std::mem::take(&mut *self.callbacks.failures.lock());
        let is_final = |error: &KafkaError| {
            matches!(
                error.rdkafka_error_code(),
                Some(MessageSizeTooLarge | InvalidRecord | InvalidTimestamp | UnknownPartition)
            )
        };
        let refused = Vec::from_iter(
            failures
                .extract_if(.., |(_, error)| is_final(error))
                .map(|(index, error)| (index, describe(&error))),
        );
        // The next producer aborts the transaction.
        if !refused.is_empty() {
            return Ok(refused);
        }
        if let Some((_, error)) = failures.into_iter().next() {
            return Err(error);
        }
        self.send_marker(topic, marker)?;
        self.producer
            .commit_transaction(TIMEOUT)
            .map(|()| Vec::new())
    }

    /// librdkafka can wait for a lost coordinator for ever, whatever its timeout. So the call has a thread
    /// that can be left behind, and the next producer fences it.
    fn send_marker(&self, topic: &str, marker: &str) -> KafkaResult<()> {
        let mut place = TopicPartitionList::new();
        let mut commit = place.add_partition(topic, 0);
        commit.set_offset(Offset::Offset(0))?;
        commit.set_metadata(marker);
        let group = self.consumer.group_metadata().ok_or(KafkaError::Canceled)?;
        let (producer, (sender, answer)) = (self.producer.clone(), mpsc::channel());
        let send = move || {
            sender.send(producer.send_offsets_to_transaction(&place, &group, MARKER_TIMEOUT))
        };
        thread::Builder::new()
            .name("kafka-marker".into())
            .spawn(send)
            .map_err(|_| KafkaError::Canceled)?;
        answer
            .recv_timeout(MARKER_TIMEOUT)
            .unwrap_or(Err(KafkaError::Global(OperationTimedOut)))
    }
}

#[derive(Clone)]
struct Callbacks {
    reporter: ErrorReporter,
    /// Those of the open transaction, by the index of their message.
    failures: Arc<Mutex<Vec<(usize, KafkaError)>>>,
}

impl ClientContext for Callbacks {
    fn error(&self, error: KafkaError, reason: &str) {
        self.reporter.error(error, reason);
    }

    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.reporter.log(level, facility, message);
    }
}

impl ConsumerContext for Callbacks {}

impl ProducerContext for Callbacks {
    type DeliveryOpaque = usize;

    fn delivery(&self, result: &DeliveryResult<'_>, index: usize) {
        if let Err((error, _)) = result {
            self.failures.lock().push((index, error.clone()));
        }
    }
}
