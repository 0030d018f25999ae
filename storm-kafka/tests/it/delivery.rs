//! What is committed, and when.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use storm_core::prelude::*;
use storm_kafka::FirstOffset;

use crate::broker::*;
use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/with-kafka; scripts/test runs it"]
async fn only_the_unbroken_run_is_committed_and_the_rest_is_read_again() {
    let topic = Topic::new("unbroken", 1).await;
    topic.fill(0..10);
    let sink = Sink::holding([2, 7]);
    let handle = sink.read(numbers(&topic)).await;
    sink.await_all(0..10).await;
    topic.await_commit(2).await;
    sink.release(2);
    topic.await_commit(7).await;
    assert!(!handle.shutdown(Duration::ZERO).await.unwrap().is_drained());
    assert_eq!(topic.committed(), Some(7));

    // This one commits only as it closes.
    let sink = Sink::default();
    let handle = sink.read(numbers(&topic).commit_interval(PATIENCE)).await;
    sink.await_all(7..10).await;
    assert!(drain(handle).await.errors().is_empty());
    assert_eq!(topic.committed(), Some(10));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/with-kafka; scripts/test runs it"]
async fn a_poison_record_is_dead_lettered_once_and_passed() {
    let topic = Topic::new("poison", 1).await;
    topic.fill(0..10);
    let sink = Sink::failing(3);
    let (mut t, records) = sink.behind(numbers(&topic));
    let dead = t.retry(
        &records,
        Retry::times(5).backoff(Duration::ZERO, Duration::ZERO),
    );
    let letters = kept(&mut t, "letters", &dead);
    let handle = start(t).await;
    topic.await_commit(10).await;
    drain(handle).await;
    assert_eq!((sink.times(3), sink.seen().len()), (6, 15));
    let letters = letters.lock();
    let letters = letters
        .iter()
        .map(|letter| (letter.tuple.offset, letter.attempts));
    assert_eq!(Vec::from_iter(letters), [(3, 6)]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/with-kafka; scripts/test runs it"]
async fn a_limit_without_dead_letters_skips_the_record_and_says_so() {
    let topic = Topic::new("skipped", 1).await;
    topic.fill(0..5);
    let (mut t, records) = Sink::failing(3).behind(numbers(&topic));
    t.retry(&records, Retry::times(0));
    let handle = start(t).await;
    topic.await_commit(5).await;
    await_error(&handle, "skipped offset 3 of skipped partition 0").await;
    drain(handle).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/with-kafka; scripts/test runs it"]
async fn a_failed_record_is_replayed_even_after_kafka_has_removed_it() {
    let topic = Topic::new("removed", 1).await;
    topic.fill(0..5);
    let sink = Sink::failing(2);
    let handle = sink.read(numbers(&topic)).await;
    until(true, || sink.times(2) > 1).await;
    topic.await_commit(2).await;

    topic.delete_below(3).await;
    sink.state.lock().fails.clear();
    topic.await_commit(5).await;
    drain(handle).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/with-kafka; scripts/test runs it"]
async fn records_that_were_deleted_unread_are_reported() {
    let topic = Topic::new("overtaken", 1).await;
    topic.fill(0..10);
    topic.commit(2);
    topic.delete_below(7).await;
    let sink = Sink::default();
    let handle = sink.read(numbers(&topic)).await;
    sink.await_all(7..10).await;
    await_error(&handle, "overtaken [0]: offset reset (at offset 2").await;
    topic.await_commit(10).await;
    drain(handle).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/with-kafka; scripts/test runs it"]
async fn the_gaps_of_compaction_are_stepped_over() {
    let keys = [
        ("cleanup.policy", "compact"),
        ("segment.ms", "100"),
        ("min.cleanable.dirty.ratio", "0"),
    ];
    let mut topic = Topic::with("compacted", 1, &keys).await;
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64;
    for (number, key) in ["a", "x", "x", "x", "x", "b"].into_iter().enumerate() {
        // The last one closes the segment of the others.
        let time = if key == "b" { now } else { now - 60_000 };
        let record = topic.record().key(key.as_bytes()).timestamp(time);
        topic.send(record.payload(number.to_string().as_bytes()));
        topic.flush();
    }
    until(4, || rdkafka::Message::offset(&topic.reread(2)[1])).await;

    let sink = Sink::default();
    let handle = sink.read(numbers(&topic)).await;
    topic.await_commit(6).await;
    assert_eq!(sink.seen(), [0, 4, 5]);
    drain(handle).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/with-kafka; scripts/test runs it"]
async fn aborted_records_and_markers_are_committed_but_not_emitted() {
    let mut topic = Topic::new("transactions", 1).await;
    topic.transact([(0..3, true), (3..5, false), (5..6, true), (6..8, false)]);
    let sink = Sink::default();
    let handle = sink.read(numbers(&topic)).await;
    topic.await_commit(8 + 4).await;
    assert_eq!(sink.seen(), [0, 1, 2, 5]);
    drain(handle).await;
}

/// Long enough for the reader to pause its partitions, and for Kafka to drop a silent member.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/with-kafka; scripts/test runs it"]
async fn a_throttled_spout_commits_and_keeps_its_place() {
    let topic = Topic::new("throttled", 3).await;
    for number in 0..300 {
        let padded = format!("{number}{}", " ".repeat(60_000));
        topic.send(
            topic
                .record()
                .partition(number % 3)
                .payload(padded.as_bytes()),
        );
    }
    topic.flush();
    let impatient = (kafka().set("session.timeout.ms", 8000)).set("max.poll.interval.ms", 8000);
    let sink = Sink::holding(0..300);
    let (mut t, _) = sink.behind(numbers_of(&impatient, topic.name, topic.name));
    t.config_mut().set_max_spout_pending(2);
    let handle = start(t).await;
    until(2, || sink.seen().len()).await;
    handle.deactivate();
    sink.state.lock().holds.clear();
    sink.seen()
        .into_iter()
        .for_each(|number| sink.release(number));
    topic.await_commit(2).await;

    tokio::time::sleep(Duration::from_secs(9)).await;
    handle.activate();
    topic.await_commit(300).await;
    sink.await_all(0..300).await;
    let summary = drain(handle).await;
    assert!(summary.errors().is_empty(), "{:?}", summary.errors());
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/with-kafka; scripts/test runs it"]
async fn at_most_once_commits_first_and_never_replays() {
    let topic = Topic::new("at-most-once", 1).await;
    topic.fill(0..10);
    let sink = Sink::failing(3);
    let spout = numbers(&topic).at_most_once().commit_interval(PATIENCE);
    let handle = sink.read(spout).await;
    sink.await_all(0..10).await;
    assert_eq!(topic.committed(), Some(10));
    topic.fill(10..5_000);
    sink.await_all(0..5_000).await;
    drain(handle).await;
    assert_eq!((sink.times(3), topic.committed()), (1, Some(5_000)));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/with-kafka; scripts/test runs it"]
async fn the_first_offset_counts_only_without_a_commit() {
    let topic = Topic::new("first", 1).await;
    let now = SystemTime::now();
    let at = |seconds: u64| now - Duration::from_secs(100) + Duration::from_secs(seconds);
    for number in 0..10 {
        let millis = at(number)
            .duration_since(SystemTime::UNIX_EPOCH)
            .unwrap()
            .as_millis();
        let record = topic.record().timestamp(millis as i64);
        topic.send(record.payload(number.to_string().as_bytes()));
    }
    topic.flush();
    let read = async |spout: Numbers, expected: std::ops::Range<u64>| {
        let sink = Sink::default();
        let handle = sink.read(spout).await;
        sink.await_all(expected).await;
        drain(handle).await;
    };
    let from = |first| numbers(&topic).first_offset(first);

    // The end is committed at once, so what arrives while nobody reads is not passed over.
    let idle = Sink::default()
        .read(from(FirstOffset::Latest).commit_interval(PATIENCE))
        .await;
    topic.await_commit(10).await;
    drain(idle).await;
    topic.fill(10..12);
    read(from(FirstOffset::Latest), 10..12).await;

    read(from(FirstOffset::At(at(6))).ignore_old_commits(), 6..12).await;
    read(from(FirstOffset::Earliest).ignore_old_commits(), 0..12).await;

    topic.commit(0);
    let future = from(FirstOffset::At(at(10_000))).ignore_old_commits();
    let idle = Sink::default().read(future).await;
    topic.await_commit(12).await;
    assert_eq!(
        drain(idle)
            .await
            .stats()
            .component("kafka")
            .unwrap()
            .emitted(),
        0
    );
}

#[bolt]
async fn slow(record: Number, #[shared] seen: &Arc<Mutex<Vec<u64>>>) {
    tokio::time::sleep(Duration::from_millis(5)).await;
    seen.lock().extend(record.value);
}

/// The backlog takes about four message timeouts to work off.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/with-kafka; scripts/test runs it"]
async fn a_slow_bolt_behind_a_backlog_gets_each_record_once() {
    let topic = Topic::new("slow", 4).await;
    topic.fill(0..3_000);
    let (mut t, seen) = (TopologyBuilder::new(), Arc::new(Mutex::new(Vec::new())));
    t.config_mut().set_message_timeout(Duration::from_secs(4));
    let records = t.spout("kafka", numbers(&topic)).outputs().records;
    t.bolt("slow", slow(seen.clone())).shuffle(&records);
    let handle = start(t).await;
    until(true, || seen.lock().len() >= 3_000).await;
    assert_eq!(handle.stats().component("kafka").unwrap().failed(), 0);
    topic.await_commit(3_000).await;
    drain(handle).await;
    seen.lock().sort_unstable();
    assert_eq!(*seen.lock(), Vec::from_iter(0..3_000));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/with-kafka; scripts/test runs it"]
async fn at_most_once_does_not_start_under_checkpoints() {
    let topic = Topic::new("at-most-once-refused", 1).await;
    let mut t = TopologyBuilder::new().with_checkpoints(Duration::from_secs(1));
    t.stream("kafka", numbers(&topic).at_most_once()).discard();
    let error = t.build().unwrap().start().await.unwrap_err().to_string();
    assert!(error.contains("cannot be `at_most_once`"), "{error}");
}
