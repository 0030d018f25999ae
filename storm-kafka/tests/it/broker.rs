//! The broker of `scripts/with-kafka`, as seen by clients other than ours.

use std::env;
use std::fmt::Debug;
use std::time::{Duration, Instant};

use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::message::OwnedMessage;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{ClientConfig, Offset, TopicPartitionList};

pub(crate) const PATIENCE: Duration = Duration::from_secs(180);

pub(crate) fn brokers() -> String {
    env::var("KAFKA_BROKERS").expect("this test runs under scripts/with-kafka")
}

pub(crate) fn client() -> ClientConfig {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", brokers());
    config
}

pub(crate) fn admin() -> AdminClient<DefaultClientContext> {
    client().create().unwrap()
}

/// Waits until what `look` sees is `wanted`.
pub(crate) async fn until<T: PartialEq + Debug>(wanted: T, mut look: impl FnMut() -> T) {
    let deadline = Instant::now() + PATIENCE;
    loop {
        let seen = look();
        if seen == wanted || Instant::now() > deadline {
            return assert_eq!(seen, wanted);
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

/// A topic, and the consumer group of the same name.
pub(crate) struct Topic {
    pub(crate) name: &'static str,
    pub(crate) partitions: i32,
    pub(crate) producer: BaseProducer,
    pub(crate) outsider: BaseConsumer,
    pub(crate) reader: Option<BaseConsumer>,
}

impl Topic {
    pub(crate) async fn new(name: &'static str, partitions: i32) -> Self {
        Self::with(name, partitions, &[]).await
    }

    pub(crate) async fn with(name: &'static str, partitions: i32, keys: &[(&str, &str)]) -> Self {
        let topic = NewTopic::new(name, partitions, TopicReplication::Fixed(1));
        let topic = keys
            .iter()
            .fold(topic, |topic, (key, value)| topic.set(key, value));
        let admin = admin();
        let created = admin.create_topics([&topic], &AdminOptions::new()).await;
        created.unwrap().remove(0).unwrap();
        let topic = Self {
            name,
            partitions,
            producer: client().set("enable.idempotence", "true").create().unwrap(),
            outsider: client().set("group.id", name).create().unwrap(),
            reader: None,
        };
        topic.await_leaders().await;
        topic
    }

    pub(crate) async fn await_leaders(&self) {
        let is_led = |partition| {
            // A fresh client, as an old one remembers how many partitions there were.
            let asker: BaseConsumer = client().create().unwrap();
            asker
                .fetch_watermarks(self.name, partition, Duration::from_secs(5))
                .is_ok()
        };
        until(true, || (0..self.partitions).all(is_led)).await;
    }

    pub(crate) fn record<'a>(&self) -> BaseRecord<'a, [u8], [u8]> {
        BaseRecord::to(self.name)
    }

    pub(crate) fn send(&self, record: BaseRecord<'_, [u8], [u8]>) {
        self.producer
            .send(record)
            .map_err(|(error, _)| error)
            .unwrap();
    }

    pub(crate) fn flush(&self) {
        self.producer.flush(PATIENCE).unwrap();
    }

    /// Writes numbers as text, dealt to the partitions in turn.
    pub(crate) fn fill(&self, numbers: impl IntoIterator<Item = u64>) {
        for number in numbers {
            let (text, partition) = (number.to_string(), number as i32 % self.partitions);
            self.send(self.record().partition(partition).payload(text.as_bytes()));
        }
        self.flush();
    }

    pub(crate) fn all_at(&self, offset: Offset) -> TopicPartitionList {
        let mut list = TopicPartitionList::new();
        list.add_partition_range(self.name, 0, self.partitions - 1);
        list.set_all_offsets(offset).unwrap();
        list
    }

    /// The sum of the group's commits. `None` while the broker cannot say.
    pub(crate) fn committed(&self) -> Option<i64> {
        let all = self.all_at(Offset::Invalid);
        let commits = self.outsider.committed_offsets(all, PATIENCE).ok()?;
        let offsets = commits.to_topic_map().into_values();
        offsets
            .map(|offset| offset.to_raw().filter(|raw| *raw >= 0))
            .sum()
    }

    pub(crate) async fn await_commit(&self, sum: i64) {
        until(Some(sum), || self.committed()).await;
    }

    /// Passes records to `is_enough` until it says yes. The next call goes on from there.
    pub(crate) fn read_until(&mut self, mut is_enough: impl FnMut(OwnedMessage) -> bool) {
        let beginning = self.all_at(Offset::Beginning);
        let reader = self.reader.get_or_insert_with(|| {
            let reader: BaseConsumer = (client().set("group.id", "tests"))
                .set("enable.auto.commit", "false")
                .set("fetch.queue.backoff.ms", "10")
                .create()
                .unwrap();
            reader.assign(&beginning).unwrap();
            reader
        });
        let deadline = Instant::now() + PATIENCE;
        loop {
            assert!(
                Instant::now() < deadline,
                "too little came to {}",
                self.name
            );
            if let Some(Ok(message)) = reader.poll(Duration::from_millis(100))
                && is_enough(message.detach())
            {
                return;
            }
        }
    }

    pub(crate) fn read(&mut self, count: usize) -> Vec<OwnedMessage> {
        let mut messages = Vec::new();
        self.read_until(|message| {
            messages.push(message);
            messages.len() == count
        });
        messages
    }
}

pub(crate) fn text(bytes: Option<&[u8]>) -> &str {
    str::from_utf8(bytes.unwrap()).unwrap()
}
