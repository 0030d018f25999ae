//! From Kafka to Postgres and to Kafka, with the checkpoints in Postgres.

use std::env;
use std::process::Command;
use std::time::Duration;

use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use storm_tests::until;
use tokio::runtime::Runtime;

use crate::model::{Payment, Results, payments};
use crate::program::{Running, kill_20_times};

const PARTITIONS: i32 = 3;
const PATIENCE: Duration = Duration::from_secs(180);

/// A database with the table `totals`, a topic of payments and one for alerts.
pub(crate) struct Places {
    name: &'static str,
    brokers: String,
    database: String,
    runtime: Runtime,
    expected: Results,
}

impl Places {
    pub(crate) fn fill(name: &'static str, count: u64) -> Self {
        // The addresses alone may be the developer's own servers.
        env::var("KAFKA_DIR")
            .and(env::var("POSTGRES_DIR"))
            .expect("this test runs under scripts/test");
        let (server, payments) = (env::var("POSTGRES_URL").unwrap(), payments(count));
        let places = Self {
            name,
            brokers: env::var("KAFKA_BROKERS").unwrap(),
            database: format!("{}/{name}", server.rsplit_once('/').unwrap().0),
            runtime: Runtime::new().unwrap(),
            expected: Results::of(&payments),
        };
        places.query(&server, &format!("CREATE DATABASE {name}"));
        places.query(
            &places.database,
            "CREATE TABLE totals (merchant text, minute bigint, cents numeric, payments integer)",
        );
        let admin: AdminClient<_> = places.client().create().unwrap();
        for topic in [places.topic("input"), places.topic("alerts")] {
            let topic = NewTopic::new(&topic, PARTITIONS, TopicReplication::Fixed(1));
            let created = places
                .runtime
                .block_on(admin.create_topics([&topic], &AdminOptions::new()));
            created.unwrap().remove(0).unwrap();
        }
        let producer: BaseProducer = places
            .client()
            .set("enable.idempotence", "true")
            .create()
            .unwrap();
        let (last, topic) = (
            vec![Payment::long_after(&payments); PARTITIONS as usize],
            places.topic("input"),
        );
        for (payment, partition) in payments.iter().chain(&last).zip((0..PARTITIONS).cycle()) {
            producer
                .send(
                    BaseRecord::<(), _>::to(&topic)
                        .partition(partition)
                        .payload(&payment.line()),
                )
                .unwrap();
        }
        producer.flush(PATIENCE).unwrap();
        places
    }

    fn client(&self) -> ClientConfig {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", &self.brokers);
        config
    }

    fn topic(&self, role: &str) -> String {
        format!("{}-{role}", self.name)
    }

    fn query(&self, url: &str, query: &str) -> Vec<String> {
        self.runtime.block_on(async {
            let (client, connection) = tokio_postgres::connect(url, tokio_postgres::NoTls)
                .await
                .unwrap();
            tokio::spawn(connection);
            client
                .query(query, &[])
                .await
                .unwrap()
                .iter()
                .map(|row| row.get(0))
                .collect()
        })
    }

    pub(crate) fn arguments(&self) -> Vec<String> {
        let Self {
            brokers, database, ..
        } = self;
        vec![
            format!("kafka://{brokers}/{}", self.topic("input")),
            format!("--state={database}"),
            format!("--totals={database}#totals"),
            format!("--alerts=kafka://{brokers}/{}", self.topic("alerts")),
        ]
    }

    pub(crate) fn count_totals(&self) -> usize {
        let count = self.query(&self.database, "SELECT count(*)::text FROM totals");
        count[0].parse().unwrap()
    }

    fn totals(&self) -> Vec<String> {
        self.query(&self.database, "SELECT to_json(totals)::text FROM totals")
    }

    /// What a reader with `read_committed` sees.
    fn alerts(&self) -> Vec<String> {
        let mut config = self.client();
        config
            .set("group.id", "reader")
            .set("enable.auto.commit", "false")
            .set("enable.partition.eof", "true");
        let reader: BaseConsumer = config
            .set("isolation.level", "read_committed")
            .create()
            .unwrap();
        let mut all = TopicPartitionList::new();
        all.add_partition_range(&self.topic("alerts"), 0, PARTITIONS - 1);
        all.set_all_offsets(Offset::Beginning).unwrap();
        reader.assign(&all).unwrap();
        let (mut alerts, mut ended) = (Vec::new(), std::collections::BTreeSet::new());
        while ended.len() < all.count() {
            match reader.poll(PATIENCE).unwrap() {
                Err(KafkaError::PartitionEOF(partition)) => _ = ended.insert(partition),
                message => alerts.push(
                    message
                        .unwrap()
                        .payload_view::<str>()
                        .unwrap()
                        .unwrap()
                        .to_owned(),
                ),
            }
        }
        alerts
    }

    pub(crate) fn assert_unfinished(&self) {
        assert!(self.count_totals() < self.expected.totals.len());
    }

    pub(crate) fn await_all(&self) {
        // Only a stall fails, however slow the machine is.
        let mut written = 0;
        while written < self.expected.totals.len() {
            let before = written;
            until(&format!("more than {before} totals are written"), || {
                written = self.count_totals();
                written > before
            });
        }
        until("all alerts are written", || {
            self.alerts().len() >= self.expected.alerts.len()
        });
    }

    pub(crate) fn assert_exact(&self) {
        Results::parse(&self.totals(), &self.alerts()).assert_equal(&self.expected);
    }
}

fn script(name: &str, argument: &str) {
    let path = format!("{}/../../scripts/{name}", env!("CARGO_MANIFEST_DIR"));
    assert!(Command::new(path).arg(argument).status().unwrap().success());
}

#[test]
#[ignore = "needs Kafka and Postgres; scripts/test runs it"]
fn twenty_kills_and_a_crash_of_each_server_change_nothing() {
    let places = Places::fill("killed", 40_000);
    let count = || places.count_totals();
    kill_20_times(&places.arguments(), "--interval 40 --rate 500", count);

    // It reads on while the servers start, and must not reach the end.
    let mut running = Running::start(&places.arguments(), 2, "--interval 40 --rate 200");
    // A start publishes what each of up to three old tasks has left, and fails if its target is away.
    for _ in 0..4 {
        running.await_progress(count);
    }
    script("with-postgres", "--stop");
    script("with-postgres", "--start");
    running.await_progress(count);
    script("with-kafka", "--restart");
    for _ in 0..3 {
        running.await_progress(count);
    }
    drop(running);
    places.assert_unfinished();

    let running = Running::start(&places.arguments(), 4, "--interval 40");
    places.await_all();
    drop(running);
    places.assert_exact();
}
