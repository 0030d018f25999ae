//! The bolt.

use std::time::Duration;

use rdkafka::Message as _;
use rdkafka::message::Headers;
use rdkafka::mocking::MockCluster;
use storm_core::prelude::*;
use storm_kafka::{KafkaBolt, KafkaConfig, Message};

use crate::broker::*;
use crate::support::*;

#[derive(Clone, Tuple)]
pub(crate) struct N {
    n: u64,
}

impl From<u64> for N {
    fn from(n: u64) -> Self {
        Self { n }
    }
}

pub(crate) fn as_text(input: N) -> Result<Message> {
    Message::json(&input.n)
}

pub(crate) fn writing(count: u64, bolt: KafkaBolt<N>) -> TopologyBuilder {
    let mut t = TopologyBuilder::new();
    let numbers = t.spout_iter("numbers", (0..count).map(N::from)).output();
    t.bolt("write", bolt).shuffle(&numbers);
    t
}

pub(crate) fn outcomes(stats: &storm_core::stats::Stats) -> (u64, u64) {
    let spout = stats.component("numbers").unwrap();
    (spout.acked(), spout.failed())
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/with-kafka; scripts/test runs it"]
async fn topic_key_and_headers_come_from_the_tuple_and_a_bad_one_fails_alone() {
    let (mut own, mut other) = (Topic::new("own", 11).await, Topic::new("other", 2).await);
    let bolt = KafkaBolt::new(&kafka(), own.name, |input: N| match input.n {
        0 => Ok(Message::new("zero")
            .key("foobar")
            .header("unit", "words")
            .timestamp(1_700_000)),
        1 => Ok(Message::tombstone("gone").topic("other").partition(1)),
        2 => Err("no such message".into()),
        3 => Ok(Message::new(vec![0; 2_000_000])),
        4 => Ok(Message::new("").topic("no spaces")),
        5 => Ok(Message::new("").topic("other").partition(2)),
        _ => Ok(Message::new("").topic("absent")),
    });
    let summary = writing(7, bolt).build().unwrap().run().await.unwrap();
    assert_eq!(outcomes(summary.stats()), (2, 5));
    let errors = format!("{:?}", summary.errors());
    for cause in [
        "no such message",
        "too large",
        "cannot be a Kafka topic",
        "Unknown partition",
        "absent: UnknownTopic",
    ] {
        assert!(errors.contains(cause), "{cause}: {errors}");
    }

    let zero = own.read(1).remove(0);
    assert_eq!((text(zero.key()), text(zero.payload())), ("foobar", "zero"));
    // Java's murmur2 of "foobar" is -790332482.
    assert_eq!(zero.partition(), (-790_332_482 & i32::MAX) % 11);
    assert_eq!(zero.timestamp().to_millis(), Some(1_700_000));
    let header = zero.headers().unwrap().get(0);
    assert_eq!((header.key, text(header.value)), ("unit", "words"));
    let tombstone = other.read(1).remove(0);
    assert_eq!((tombstone.partition(), tombstone.payload()), (1, None));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/with-kafka; scripts/test runs it"]
async fn a_full_queue_holds_the_bolt_back_and_untracked_inputs_are_flushed_in_order() {
    let mut topic = Topic::new("queued", 1).await;
    let small = (kafka().set("queue.buffering.max.messages", 500)).set("compression.type", "zstd");
    let mut t = writing(5_000, KafkaBolt::new(&small, topic.name, as_text));
    t.config_mut().set_ackers(0);
    assert!(t.build().unwrap().run().await.unwrap().errors().is_empty());
    let written = topic.read(5_000);
    let numbers = written
        .iter()
        .map(|it| text(it.payload()).parse::<u64>().unwrap());
    assert!(numbers.eq(0..5_000));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/with-kafka; scripts/test runs it"]
async fn a_transaction_leaves_out_only_the_message_that_the_broker_refuses() {
    let mut topic = Topic::with("narrow", 1, &[("max.message.bytes", "2000")]).await;
    // Together the others are too large as well.
    let bolt = KafkaBolt::new(&kafka(), topic.name, |input: N| {
        let bytes = if input.n == 7 { 5_000 } else { 200 };
        Ok(Message::new(vec![0; bytes]).key(input.n.to_string()))
    });
    let mut t = writing(40, bolt);
    t.checkpoints(Duration::from_secs(1));
    let summary = t.build().unwrap().run().await.unwrap();
    let errors = format!("{:?}", summary.errors());
    assert!(errors.contains("too large"), "{errors}");
    let written = topic.read(39);
    let keys = written
        .iter()
        .map(|it| text(it.key()).parse::<u64>().unwrap());
    assert_eq!(Vec::from_iter(keys), Vec::from_iter((0..7).chain(8..40)));
}

#[tokio::test(flavor = "multi_thread")]
async fn inputs_are_acked_only_once_the_broker_has_them() {
    let cluster = MockCluster::new(1).unwrap();
    cluster.create_topic("numbers", 1, 1).unwrap();
    cluster.broker_down(1).unwrap();
    let bolt = || {
        KafkaBolt::new(
            &KafkaConfig::new(cluster.bootstrap_servers()),
            "numbers",
            as_text,
        )
    };

    let mut hasty = writing(100, bolt());
    hasty
        .config_mut()
        .set_message_timeout(Duration::from_secs(1));
    hasty
        .config_mut()
        .set(Config::ENABLE_MESSAGE_TIMEOUTS, false);
    let summary = hasty.build().unwrap().run().await.unwrap();
    assert_eq!(outcomes(summary.stats()), (0, 100));
    let errors = format!("{:?}", summary.errors());
    assert_eq!(
        errors.matches("cannot write to numbers").count(),
        1,
        "{errors}"
    );

    let mut patient = writing(100, bolt());
    patient.config_mut().set_message_timeout(PATIENCE);
    let handle = start(patient).await;
    until(100, || {
        handle.stats().component("write").unwrap().executed()
    })
    .await;
    assert_eq!(outcomes(&handle.stats()), (0, 0));
    cluster.broker_up(1).unwrap();
    assert_eq!(outcomes(handle.wait().await.unwrap().stats()), (100, 0));
}
