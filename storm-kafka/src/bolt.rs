//! Writing tuples to Kafka.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::KafkaError;
use rdkafka::message::{DeliveryResult, Header, Message as _, OwnedHeaders};
use rdkafka::producer::{BaseRecord, Producer, ProducerContext, ThreadedProducer};
use rdkafka::types::RDKafkaErrorCode;
use rdkafka::util::Timeout;
use rdkafka::{ClientContext, IntoOpaque};
use storm_core::internal::EncodedSink;
use storm_core::prelude::*;
use tokio::sync::Notify;

use crate::budget::{ByteBudget, CLIENT_KBYTES, Reservation};
use crate::config::{ClientSettings, KafkaConfig};
use crate::message::Message;
use crate::reporter::{ErrorReporter, describe};
use crate::source::check_topic;
use crate::transactions::TransactionalSink;

/// Writes one [`Message`] for each input of type `T`, and acks the input once the broker has
/// stored it.
///
/// Many sends are in flight, and each task keeps its order within a partition. A message that is
/// refused, or not delivered within two thirds of the topology's message timeout, fails its input.
///
/// Under [checkpoints](TopologyBuilder::checkpoints) each task writes an epoch's messages in one
/// transaction, so a reader with `isolation.level=read_committed` sees each once.
///
/// ```
/// use storm_core::prelude::*;
/// use storm_kafka::{KafkaBolt, KafkaConfig, Message};
///
/// #[derive(Clone, Tuple)]
/// struct Count {
///     word: String,
///     count: u64,
/// }
///
/// let bolt = KafkaBolt::new(&KafkaConfig::new("localhost:9092"), "counts", |count: Count| {
///     Ok(Message::json(&count.count)?.key(count.word))
/// });
/// ```
#[bolt]
pub struct KafkaBolt<T> {
    kafka: KafkaConfig,
    topic: String,
    #[shared]
    encode: Arc<dyn Fn(T) -> Result<Message> + Send + Sync>,
    #[transient]
    producer: Option<TaskProducer>,
}

impl<T> KafkaBolt<T> {
    /// A bolt that writes what `encode` makes of each input to `topic`, unless the message
    /// [names another](Message::topic). An error of `encode` fails that input.
    #[doc(alias = "TupleToKafkaMapper")]
    pub fn new(
        kafka: &KafkaConfig,
        topic: impl Into<String>,
        encode: impl Fn(T) -> Result<Message> + Send + Sync + 'static,
    ) -> Self {
        Self {
            kafka: kafka.clone(),
            topic: topic.into(),
            encode: Arc::new(encode),
            producer: None,
        }
    }

    fn message_of(&self, input: T) -> Result<Message> {
        let message = (self.encode)(input)?;
        message.topic.as_deref().map_or(Ok(()), check_topic)?;
        match message.partition {
            Some(partition @ ..0) => Err(format!("{partition} cannot be a Kafka partition").into()),
            _ => Ok(message),
        }
    }
}

impl<T: Send + 'static> RichBolt for KafkaBolt<T> {
    type Input = T;

    const INTO_SINK: Option<fn(Self) -> EncodedSink<T>> = Some(|bolt| {
        let (sink, largest) = (
            TransactionalSink::new(bolt.kafka.clone(), bolt.topic.clone()),
            bolt.kafka.largest_message(),
        );
        // Here its input can still be failed, which it cannot once it is in a checkpoint.
        EncodedSink::new(sink, move |input| match bolt.message_of(input)? {
            message if message.bytes() <= largest => Ok(message.into()),
            message => Err(format!(
                "the message takes {} bytes, and `message.max.bytes` is {largest}",
                message.bytes()
            )
            .into()),
        })
    });

    async fn prepare(&mut self, cx: &TaskContext, _: &mut RichCollector<Self>) -> Result<()> {
        check_topic(&self.topic)?;
        self.producer = Some(TaskProducer::new(&self.kafka, cx)?);
        Ok(())
    }

    async fn execute(
        &mut self,
        input: T,
        ticket: Ticket,
        _: &mut RichCollector<Self>,
    ) -> Result<()> {
        let message = self.message_of(input)?;
        let producer = self
            .producer
            .as_mut()
            .ok_or("the Kafka bolt was not prepared")?;
        let topic = message.topic.as_deref().unwrap_or(&self.topic);
        let in_flight = InFlight {
            ticket,
            _reservation: producer.budget.reserve(message.bytes()).await,
        };
        producer
            .send(to_record(topic, &message, Box::new(in_flight)))
            .await
    }

    async fn cleanup(&mut self, _: &mut RichCollector<Self>) -> Result<()> {
        let Some(TaskProducer { client, .. }) = self.producer.take() else {
            return Ok(());
        };
        // Untracked inputs do not delay a shutdown, so their messages may still be queued.
        Ok(tokio::task::spawn_blocking(move || client.flush(Timeout::Never)).await??)
    }
}

impl<T> fmt::Debug for KafkaBolt<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KafkaBolt")
            .field("kafka", &self.kafka)
            .field("topic", &self.topic)
            .finish_non_exhaustive()
    }
}

/// What is kept for a message until its delivery report.
struct InFlight {
    ticket: Ticket,
    _reservation: Reservation,
}

type Outgoing<'a> = BaseRecord<'a, [u8], [u8], Box<InFlight>>;

pub(crate) fn to_record<'a, D: IntoOpaque>(
    topic: &'a str,
    message: &'a Message,
    delivery_opaque: D,
) -> BaseRecord<'a, [u8], [u8], D> {
    let headers = (!message.headers.is_empty()).then(|| {
        let empty = OwnedHeaders::new_with_capacity(message.headers.len());
        message.headers.iter().fold(empty, |headers, header| {
            headers.insert(Header {
                key: &header.name,
                value: header.value.as_deref(),
            })
        })
    });
    BaseRecord {
        topic,
        partition: message.partition,
        payload: message.value.as_deref(),
        key: message.key.as_deref(),
        timestamp: message.timestamp,
        headers,
        delivery_opaque,
    }
}

struct TaskProducer {
    client: ThreadedProducer<ProducerCallbacks>,
    settings: ClientSettings,
    budget: ByteBudget,
    callbacks: ProducerCallbacks,
}

impl TaskProducer {
    /// How often a full queue is tried again if no report says that it has room.
    const RECHECK: Duration = Duration::from_millis(100);

    fn new(kafka: &KafkaConfig, cx: &TaskContext) -> Result<Self> {
        let mut settings = kafka.for_task(cx)?;
        let reason = "inputs are acked on their delivery reports";
        settings.require("delivery.report.only.error", "false", reason)?;
        // Give up before the tuple times out, so that its failure says why and a replay does not
        // queue up behind it.
        let tuple_timeout = cx.config().get::<f64>(Config::MESSAGE_TIMEOUT)?;
        let millis = (tuple_timeout.unwrap_or(30.0) * 1000.0 / 1.5).clamp(500.0, 300_000.0) as u32;
        if !settings.has("delivery.timeout.ms") {
            settings.set_default("message.timeout.ms", millis);
        }
        settings.set_default("topic.metadata.propagation.max.ms", millis / 4);
        // Idempotence implies `acks=all`, so it would conflict with the user's own `acks`.
        if !settings.has("acks") && !settings.has("request.required.acks") {
            settings.set_default("enable.idempotence", true);
        }
        settings.set_default("partitioner", "murmur2_random");
        let budget = take_over_budget(&mut settings)?;
        let callbacks = ProducerCallbacks {
            reporter: ErrorReporter::new(cx, kafka.brokers()),
            room: Arc::default(),
        };
        Ok(Self {
            client: settings.create(callbacks.clone())?,
            settings,
            budget,
            callbacks,
        })
    }

    async fn send(&mut self, mut record: Outgoing<'_>) -> Result<()> {
        while let Err((error, refused)) = self.client.send(record) {
            let code = error.rdkafka_error_code();
            if code != Some(RDKafkaErrorCode::QueueFull) {
                self.callbacks
                    .fail(refused.delivery_opaque.ticket, refused.topic, &error);
                if code == Some(RDKafkaErrorCode::Fatal) {
                    self.replace_producer()?;
                }
                break;
            }
            record = refused;
            let _ = tokio::time::timeout(Self::RECHECK, self.callbacks.room.notified()).await;
        }
        Ok(())
    }

    /// Replaces the client after a fatal error, since an idempotent producer that has lost its
    /// sequence numbers refuses every later message.
    fn replace_producer(&mut self) -> Result<()> {
        let fresh = self.settings.create(self.callbacks.clone())?;
        let broken = std::mem::replace(&mut self.client, fresh);
        tokio::task::spawn_blocking(|| drop(broken));
        Ok(())
    }
}

/// The bolt applies the limit in bytes itself, because librdkafka counts only values, and refuses a
/// message that is above the limit.
fn take_over_budget(settings: &mut ClientSettings) -> Result<ByteBudget> {
    const KEY: &str = "queue.buffering.max.kbytes";
    let kbytes = settings.get(KEY).map_or(Some(CLIENT_KBYTES), |text| {
        text.trim().parse().ok().filter(|&kbytes| kbytes > 0)
    });
    let kbytes = kbytes.ok_or(format!(
        "the Kafka setting `{KEY}` must be a number above 0"
    ))?;
    settings.force(KEY, &i32::MAX.to_string());
    Ok(ByteBudget::new(kbytes))
}

/// Settles tickets, on the producer's own thread.
#[derive(Clone)]
struct ProducerCallbacks {
    reporter: ErrorReporter,
    room: Arc<Notify>,
}

impl ProducerCallbacks {
    fn fail(&self, ticket: Ticket, topic: &str, error: &KafkaError) {
        let problem = format!("cannot write to {topic}: {}", describe(error));
        self.reporter.report(&problem);
        ticket.fail_with(problem);
    }
}

impl ClientContext for ProducerCallbacks {
    fn error(&self, error: KafkaError, reason: &str) {
        self.reporter.error(error, reason);
    }

    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.reporter.log(level, facility, message);
    }
}

impl ProducerContext for ProducerCallbacks {
    type DeliveryOpaque = Box<InFlight>;

    fn delivery(&self, result: &DeliveryResult<'_>, in_flight: Box<InFlight>) {
        match result {
            Ok(_) => in_flight.ticket.ack(),
            Err((error, message)) => self.fail(in_flight.ticket, message.topic(), error),
        }
        self.room.notify_one();
    }
}
