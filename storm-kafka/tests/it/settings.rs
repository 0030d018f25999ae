//! Settings, secrets, and brokers that are away or refuse us.

use std::env;
use std::time::Duration;

use rdkafka::ClientConfig;
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use storm_kafka::{KafkaBolt, KafkaConfig, Message, Topics};

use crate::broker::*;
use crate::support::*;

async fn refusal(spout: Numbers) -> String {
    let topology = Sink::default().behind(spout).0.build().unwrap();
    topology.start().await.unwrap_err().to_string()
}

#[tokio::test]
async fn what_can_never_work_fails_the_start() {
    let cluster = MockCluster::new(1).unwrap();
    let kafka = KafkaConfig::new(cluster.bootstrap_servers());
    let with = |key, value| numbers_of(&kafka.clone().set(key, value), "group", "topic");
    let unset = kafka
        .clone()
        .set_from_env("sasl.password", "NO_SUCH_VARIABLE");
    let cases = [
        (
            with("sasl.pasword", "hunter2"),
            "`sasl.pasword`: No such configuration",
        ),
        (with("fetch.min.bytes", "many"), "`fetch.min.bytes`"),
        (
            with("enable.auto.commit", "true"),
            "`enable.auto.commit` cannot be changed",
        ),
        (with("group.id", "other"), "`group.id` cannot be changed"),
        (
            numbers_of(&unset, "group", "topic"),
            "variable NO_SUCH_VARIABLE",
        ),
        (
            numbers_of(&KafkaConfig::new(" "), "group", "topic"),
            "no Kafka brokers",
        ),
        (numbers_of(&kafka, "", "topic"), "group is empty"),
        (
            numbers_of(&kafka, "group", "^.*"),
            "cannot be a Kafka topic",
        ),
        (
            numbers_of(&kafka, "group", Vec::<String>::new()),
            "no Kafka topic",
        ),
        (
            numbers_of(&kafka, "group", Topics::matching("a[")),
            "`a[` is not a POSIX",
        ),
    ];
    for (spout, expected) in cases {
        let error = refusal(spout).await;
        assert!(
            error.contains(expected) && !error.contains("hunter2"),
            "{error}"
        );
    }
}

#[test]
fn debug_shows_no_secret() {
    let kafka = KafkaConfig::new("broker:9092").set("ssl.key.pem", "hunter2");
    let bolt = KafkaBolt::new(&kafka, "topic", |message: Message| Ok(message));
    let shown = format!(
        "{kafka:?} {bolt:?} {:?}",
        numbers_of(&kafka, "group", "topic")
    );
    assert_eq!(shown.matches("ssl.key.pem").count(), 3);
    assert!(!shown.contains("hunter2"), "{shown}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_broker_that_is_away_or_silent_is_reported_and_read_once_it_is_back() {
    let cluster = MockCluster::new(1).unwrap();
    let brokers = cluster.bootstrap_servers();
    cluster.create_topic("numbers", 1, 1).unwrap();
    let producer: BaseProducer = ClientConfig::new()
        .set("bootstrap.servers", &brokers)
        .create()
        .unwrap();
    producer
        .send(BaseRecord::<(), _>::to("numbers").payload("7"))
        .unwrap();
    producer.flush(PATIENCE).unwrap();
    drop(producer);
    cluster.broker_down(1).unwrap();

    let sink = Sink::holding([7]);
    let handle = sink
        .read(numbers_of(&KafkaConfig::new(&brokers), "group", "numbers"))
        .await;
    await_error(&handle, &format!("Kafka at {brokers}: ")).await;
    await_error(&handle, "Connection refused").await;
    cluster.broker_up(1).unwrap();
    sink.await_all([7]).await;

    cluster
        .broker_round_trip_time(1, Duration::from_secs(12))
        .unwrap();
    sink.release(7);
    await_error(&handle, "a commit has had no answer").await;
    cluster.broker_round_trip_time(1, Duration::ZERO).unwrap();
    drain(handle).await;
}

#[cfg(feature = "tls")]
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/with-kafka; scripts/test runs it"]
async fn tls_and_sasl_pass_through() {
    let topic = Topic::new("secure", 1).await;
    let with_password = |password| {
        KafkaConfig::new(env::var("KAFKA_SECURE_BROKERS").unwrap())
            .set("security.protocol", "sasl_ssl")
            .set(
                "ssl.ca.location",
                env::var("KAFKA_DIR").unwrap() + "/ca.pem",
            )
            .set("sasl.mechanism", "SCRAM-SHA-256")
            .set("sasl.username", "storm")
            .set("sasl.password", password)
    };
    let (kafka, sink) = (with_password("storm-secret"), Sink::default());
    let (mut t, _) = sink.behind(numbers_of(&kafka, topic.name, topic.name));
    let written = t
        .spout_iter("numbers", (0..3).map(crate::writing::N::from))
        .output();
    let write = KafkaBolt::new(&kafka, topic.name, crate::writing::as_text);
    t.bolt("write", write).shuffle(&written);
    let handle = start(t).await;
    sink.await_all(0..3).await;
    drain(handle).await;

    let handle = sink
        .read(numbers_of(&with_password("hunter2"), "other", topic.name))
        .await;
    await_error(&handle, "SASL authentication error").await;
    assert!(!format!("{:?}", drain(handle).await.errors()).contains("hunter2"));
}
