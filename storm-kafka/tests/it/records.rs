//! What a record holds, what becomes of one that does not decode, and the gauge of lag.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use metrics::{Counter, Gauge, Histogram, Key, KeyName, Metadata, Recorder, SharedString, Unit};
use rdkafka::Message as _;
use rdkafka::message::{Header, Headers, OwnedHeaders};
use serde::{Deserialize, Serialize};
use storm_core::Value;
use storm_core::prelude::*;
use storm_kafka::{KafkaBolt, KafkaSpout, Message, Record, decode};

use crate::broker::*;
use crate::support::*;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Order {
    items: u32,
}

fn key_or_panic(bytes: &[u8]) -> Result<String> {
    assert!(bytes != b"panic", "as the test asks");
    decode::text(bytes)
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/with-kafka; scripts/test runs it"]
async fn records_arrive_typed_and_the_undecodable_go_to_dead_letters() {
    let (topic, mut dead) = (
        Topic::new("orders", 1).await,
        Topic::new("bad-orders", 1).await,
    );
    let header = |key, value| Header::<&str> { key, value };
    let headers = OwnedHeaders::new()
        .insert(header("trace", Some("7")))
        .insert(header("flag", None));
    let order = topic.record().key(b"ann").payload(br#"{"items":2}"#);
    topic.send(order.timestamp(1_700_000_000_000).headers(headers));
    topic.send(topic.record().payload(b"{"));
    topic.send(topic.record().key(b"\xff").payload(b"{}"));
    topic.send(topic.record().key(b"panic"));
    topic.send(topic.record().key(b"bob"));
    topic.send(
        topic
            .record()
            .payload("\u{feff}{\"items\":3}\r\n".as_bytes()),
    );
    topic.flush();

    let spout = KafkaSpout::new(&kafka(), topic.name, topic.name);
    let mut t = TopologyBuilder::new();
    let orders = t
        .spout(
            "kafka",
            spout.keys(key_or_panic).values(decode::json::<Order>),
        )
        .outputs();
    let records = kept(&mut t, "orders", &orders.records);
    let bury = KafkaBolt::new(&kafka(), dead.name, |letter: Message| Ok(letter));
    t.bolt("bury", bury).shuffle(&orders.undecodable);
    let handle = start(t).await;
    topic.await_commit(6).await;
    await_error(
        &handle,
        "offset 1 of orders partition 0: the value does not decode: EOF",
    )
    .await;
    drain(handle).await;

    let records = records.lock();
    let gist = records
        .iter()
        .map(|it| (it.offset, it.key.as_deref(), it.value.clone()));
    assert_eq!(
        Vec::from_iter(gist),
        [
            (0, Some("ann"), Some(Order { items: 2 })),
            (4, Some("bob"), None),
            (5, None, Some(Order { items: 3 })),
        ]
    );
    let first = &records[0];
    assert_eq!(
        (&*first.topic, first.timestamp),
        ("orders", Some(1_700_000_000_000))
    );
    assert_eq!(first.header("trace"), Some(&b"7"[..]));
    assert_eq!(
        (&*first.headers[1].name, &first.headers[1].value),
        ("flag", &None)
    );

    let letters = dead.read(3);
    assert_eq!(
        (letters[0].payload(), letters[1].key()),
        (Some(&b"{"[..]), Some(&b"\xff"[..]))
    );
    let last = letters[2]
        .headers()
        .unwrap()
        .iter()
        .map(|header| text(header.value));
    assert_eq!(
        Vec::from_iter(last),
        ["orders", "0", "3", "the decoder of the key panicked"]
    );
}

#[test]
fn a_record_crosses_processes_whole_and_its_bytes_as_bytes() {
    let mut record = Record::<Vec<u8>, Order>::default();
    record.key = Some(vec![200; 1_000]);
    record.value = Some(Order { items: 1 });
    record
        .headers
        .push(storm_kafka::Header::new("trace", [0xff]));
    let mut encoded = Vec::new();
    record.encode(&mut encoded).unwrap();
    assert!(encoded.len() < 1_100, "{}", encoded.len());
    let fields = Record::<Vec<u8>, Order>::fields().unwrap();
    assert_eq!(Record::decode(&mut &encoded[..], &fields).unwrap(), record);
    assert_eq!(
        record.to_values().unwrap()[3],
        Value::Bytes(vec![200; 1_000])
    );
}

/// Keeps the one gauge of the topic `lagging`.
struct LagRecorder(Arc<AtomicU64>);

impl Recorder for LagRecorder {
    fn describe_counter(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_gauge(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_histogram(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}

    fn register_counter(&self, _: &Key, _: &Metadata<'_>) -> Counter {
        Counter::noop()
    }

    fn register_gauge(&self, key: &Key, _: &Metadata<'_>) -> Gauge {
        let is_ours = key
            .labels()
            .any(|it| (it.key(), it.value()) == ("topic", "lagging"));
        match is_ours && key.name() == "storm_kafka_lag" {
            true => Gauge::from_arc(self.0.clone()),
            false => Gauge::noop(),
        }
    }

    fn register_histogram(&self, _: &Key, _: &Metadata<'_>) -> Histogram {
        Histogram::noop()
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/with-kafka; scripts/test runs it"]
async fn lag_counts_from_the_oldest_record_that_is_not_done() {
    let gauge = Arc::new(AtomicU64::new(0));
    assert!(metrics::set_global_recorder(LagRecorder(gauge.clone())).is_ok());
    let lag = || f64::from_bits(gauge.load(Ordering::Relaxed));
    let topic = Topic::new("lagging", 1).await;
    topic.fill(0..100);
    let sink = Sink::holding([30]);
    let handle = sink.read(numbers(&topic)).await;
    until(70.0, lag).await;
    sink.release(30);
    drain(handle).await;
    assert_eq!(lag(), 0.0);
}
