//! The broker of `scripts/with-kafka`, as seen by clients other than ours.

#![allow(dead_code, reason = "the example's tests use a part of this too")]

use std::env;
use std::fmt::Debug;
use std::ops::Range;
use std::time::{Duration, Instant};

use rdkafka::admin::{AdminClient, AdminOptions, NewPartitions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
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
    outsider: BaseConsumer,
    reader: Option<BaseConsumer>,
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

    pub(crate) async fn grow(&mut self, partitions: i32) {
        let (admin, more) = (admin(), NewPartitions::new(self.name, partitions as usize));
        let grown = admin.create_partitions([&more], &AdminOptions::new()).await;
        grown.unwrap().remove(0).unwrap();
        self.partitions = partitions;
        self.await_leaders().await;
        self.producer = client().create().unwrap();
    }

    /// Removes records, as retention does.
    pub(crate) async fn delete_below(&self, offset: i64) {
        let (admin, below) = (admin(), self.all_at(Offset::Offset(offset)));
        let deleted = admin.delete_records(&below, &AdminOptions::new()).await;
        deleted.unwrap();
    }

    async fn await_leaders(&self) {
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

    /// Writes each range of numbers in a transaction, and commits it or not.
    pub(crate) fn transact(&mut self, ranges: impl IntoIterator<Item = (Range<u64>, bool)>) {
        let transactional = client()
            .set("transactional.id", self.name)
            .create()
            .unwrap();
        let plain = std::mem::replace(&mut self.producer, transactional);
        self.producer.init_transactions(PATIENCE).unwrap();
        for (numbers, commits) in ranges {
            self.producer.begin_transaction().unwrap();
            self.fill(numbers);
            match commits {
                true => self.producer.commit_transaction(PATIENCE).unwrap(),
                false => self.producer.abort_transaction(PATIENCE).unwrap(),
            }
        }
        self.producer = plain;
    }

    fn all_at(&self, offset: Offset) -> TopicPartitionList {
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

    /// How many members the group has, unless it is rebalancing.
    pub(crate) fn members(&self) -> Option<usize> {
        let groups = self
            .outsider
            .fetch_group_list(Some(self.name), PATIENCE)
            .ok()?;
        let group = groups.groups().first()?;
        (group.state() == "Stable").then(|| group.members().len())
    }

    /// Commits as an operator does. The group must have no members.
    pub(crate) fn commit(&self, offset: i64) {
        let all = self.all_at(Offset::Offset(offset));
        self.outsider.commit(&all, CommitMode::Sync).unwrap();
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

    pub(crate) fn reread(&mut self, count: usize) -> Vec<OwnedMessage> {
        self.reader = None;
        self.read(count)
    }
}

pub(crate) fn text(bytes: Option<&[u8]>) -> &str {
    str::from_utf8(bytes.unwrap()).unwrap()
}
