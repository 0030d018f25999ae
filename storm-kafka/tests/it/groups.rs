//! Partitions that move, and topics and partitions that appear.

use std::time::Duration;

use storm_core::prelude::*;
use storm_kafka::{FirstOffset, KafkaConfig, Topics};

use crate::broker::*;
use crate::mock;
use crate::support::*;

/// With one partition and two members, the `range` strategy favours the smaller client id.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/with-kafka; scripts/test runs it"]
async fn a_partition_that_returns_resumes_at_the_newer_commit() {
    let topic = Topic::new("returning", 1).await;
    let member = |id| {
        let spout = numbers_of(&kafka().set("client.id", id), topic.name, topic.name);
        spout.handover_timeout(Duration::ZERO)
    };
    topic.fill(0..10);
    let first = Sink::holding([9]);
    let handle = first.read(member("b")).await;
    first.await_all(0..10).await;
    topic.await_commit(9).await;

    let other = Sink::default();
    let visitor = other.read(member("a")).await;
    other.await_all([9]).await;
    topic.fill(10..50);
    topic.await_commit(50).await;
    drain(visitor).await;

    topic.fill(50..51);
    first.await_all((0..10).chain([50])).await;
    topic.await_commit(51).await;
    first.release(9);
    drain(handle).await;
    assert_eq!(topic.committed(), Some(51));
}

async fn members_come_and_go(name: &'static str, kafka: KafkaConfig) {
    let topic = Topic::new(name, 4).await;
    let (first, second) = (Sink::default(), Sink::default());
    let spout = || numbers_of(&kafka, name, name).handover_timeout(PATIENCE);
    let mut sent = 0;
    let mut feed = || {
        topic.fill(sent..sent + 400);
        sent += 400;
    };
    let mut feed_until_read_by = async |sink: &Sink| {
        let before = sink.seen().len();
        until(true, || {
            feed();
            sink.seen().len() > before
        })
        .await;
    };

    let leaver = first.read(spout()).await;
    feed_until_read_by(&first).await;
    let stayer = second.read(spout()).await;
    feed_until_read_by(&second).await;
    feed_until_read_by(&first).await;
    drain(leaver).await;
    feed();
    topic.await_commit(sent as i64).await;
    drain(stayer).await;

    let mut seen = [first.seen(), second.seen()].concat();
    seen.sort_unstable();
    assert!(seen.iter().copied().eq(0..sent), "{} of {sent}", seen.len());
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/with-kafka; scripts/test runs it"]
async fn a_rebalance_neither_loses_nor_repeats() {
    members_come_and_go("eager", kafka()).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/with-kafka; scripts/test runs it"]
async fn nor_does_a_cooperative_one() {
    let kafka = kafka().set("partition.assignment.strategy", "cooperative-sticky");
    members_come_and_go("cooperative", kafka).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/with-kafka; scripts/test runs it"]
async fn nor_does_one_that_the_broker_leads() {
    let kafka = KafkaConfig::new(brokers()).set("group.protocol", "consumer");
    members_come_and_go("broker-led", kafka).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/with-kafka; scripts/test runs it"]
async fn tasks_pick_up_new_topics_and_partitions_from_their_beginning() {
    let mut topic = Topic::new("pattern-1", 1).await;
    Topic::new("pattern-1-not", 1).await.fill([99]);
    topic.fill(0..2);
    let watchful = kafka().set("topic.metadata.refresh.interval.ms", 300);
    let spout = numbers_of(&watchful, "pattern", Topics::matching("pattern-[0-9]+"));
    let spout = spout.ignore_old_commits();
    let (mut t, sink) = (TopologyBuilder::new(), Sink::default());
    let records = t.spout("kafka", spout).parallelism(2).outputs().records;
    t.bolt("sink", sink.clone()).shuffle(&records);
    let handle = start(t).await;
    sink.await_all(0..2).await;

    Topic::new("pattern-2", 1).await.fill(2..4);
    sink.await_all(0..4).await;

    topic.grow(2).await;
    topic.fill(4..8);
    sink.await_all(0..8).await;
    drain(handle).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/with-kafka; scripts/test runs it"]
async fn a_spout_that_began_at_the_end_reads_a_new_partition_whole() {
    let mut topic = Topic::new("grown", 1).await;
    topic.fill([98, 99]);
    let sink = Sink::default();
    let spout = numbers(&topic).first_offset(FirstOffset::Latest);
    let handle = sink.read(spout).await;
    topic.await_commit(2).await;
    topic.grow(2).await;
    topic.fill(0..6);
    topic.await_commit(8).await;
    assert_eq!(sink.seen(), Vec::from_iter(0..6));
    drain(handle).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/with-kafka; scripts/test runs it"]
async fn a_missing_topic_is_reported_and_read_once_it_exists() {
    let sink = Sink::default();
    let spout = numbers_of(&kafka(), "missing", "missing");
    let handle = sink.read(spout.first_offset(FirstOffset::Latest)).await;
    await_error(&handle, "topic not available: missing").await;
    Topic::new("missing", 1).await.fill(0..3);
    sink.await_all(0..3).await;
    drain(handle).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/with-kafka; scripts/test runs it"]
async fn a_commit_beyond_the_end_starts_the_partition_over() {
    let topic = Topic::new("shortened", 1).await;
    topic.fill(0..3);
    topic.commit(1_000);
    let sink = Sink::default();
    let handle = sink.read(numbers(&topic)).await;
    sink.await_all(0..3).await;
    await_error(&handle, "has no offset 1000: reading from 0").await;
    topic.await_commit(3).await;
    drain(handle).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_partition_without_a_leader_holds_up_only_itself() {
    let cluster = mock::cluster(2, 2);
    mock::fill(&cluster, 0, 0..5);
    mock::fill(&cluster, 1, 5..10);
    cluster.partition_leader("numbers", 1, None).unwrap();
    let kafka = mock::config(&cluster).set("topic.metadata.refresh.interval.ms", 500);
    let sink = Sink::default();
    let handle = sink.read(numbers_of(&kafka, "group", "numbers")).await;
    sink.await_all(0..5).await;
    await_error(&handle, "numbers partition 1").await;

    cluster.partition_leader("numbers", 1, Some(2)).unwrap();
    sink.await_all(0..10).await;
    let errors = format!("{:?}", drain(handle).await.errors());
    assert!(!errors.contains("rejoining"), "{errors}");
}
