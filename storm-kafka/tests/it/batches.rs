//! Exactly once: the batch spout, in front of a transactional bolt that counts each number.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use rdkafka::mocking::MockCluster;
use storm_core::TopologyHandle;
use storm_core::prelude::*;
use storm_kafka::{FirstOffset, KafkaBatchSpout, KafkaConfig, Topics, Undecodable, decode};

use crate::broker::*;
use crate::mock::{self, Mock};
use crate::support::*;

type Batches = KafkaBatchSpout<Vec<u8>, u64>;

fn batches_of(kafka: &KafkaConfig, group: &str, topics: impl Into<Topics>) -> Batches {
    KafkaBatchSpout::new(kafka, group, topics)
        .values(decode::json::<u64>)
        .batch_interval(Duration::from_millis(50))
}

fn batches(topic: &Topic) -> Batches {
    batches_of(&kafka(), topic.name, topic.name)
}

/// The numbers at which the bolt goes wrong, and what it has seen.
#[derive(Default)]
struct Script {
    fails_once: BTreeSet<u64>,
    panics_once: BTreeSet<u64>,
    /// These strike in the commit, when the other tasks store their part.
    fails_commit_once: BTreeSet<u64>,
    fails_every_commit: BTreeSet<u64>,
    /// For each number, the batches that have had it.
    batches: BTreeMap<u64, BTreeSet<u64>>,
}

#[bolt]
struct Count {
    #[shared]
    script: Arc<Mutex<Script>>,
    #[transient]
    txid: u64,
}

impl TransactionalBolt for Count {
    type Input = Number;
    type Key = Option<u64>;
    type Change = u64;
    type Value = u64;

    async fn prepare(&mut self, attempt: Attempt, _: &TaskContext) -> Result<()> {
        self.txid = attempt.txid();
        Ok(())
    }

    async fn execute(&mut self, record: Number, seen: &mut u64) -> Result<()> {
        let (number, mut script) = (record.value.unwrap(), self.script.lock());
        script.batches.entry(number).or_default().insert(self.txid);
        assert!(!script.panics_once.remove(&number), "as the test asks");
        if script.fails_once.remove(&number) {
            return Err("cannot execute".into());
        }
        *seen += 1;
        Ok(())
    }

    async fn apply(&mut self, seen: u64, total: &mut Entry<'_, Option<u64>, u64>) -> Result<()> {
        let (number, mut script) = (total.key().unwrap(), self.script.lock());
        if script.fails_commit_once.remove(&number) || script.fails_every_commit.contains(&number) {
            return Err("cannot apply".into());
        }
        *total.or_default() += seen;
        Ok(())
    }
}

/// What outlasts a run of the topology.
struct Counting {
    store: Store,
    script: Arc<Mutex<Script>>,
}

impl Counting {
    fn new(script: Script) -> Self {
        Self {
            store: Store::memory(),
            script: Arc::new(Mutex::new(script)),
        }
    }

    fn behind(&self, spout: Batches, tasks: usize) -> (TopologyBuilder, StreamRef<Undecodable>) {
        let mut t = TopologyBuilder::new();
        t.config_mut().set_message_timeout(PATIENCE);
        t.store(self.store.clone());
        let read = t.batch_spout("kafka", spout).parallelism(tasks).outputs();
        let script = self.script.clone();
        t.bolt("count", Count { script, txid: 0 })
            .parallelism(3)
            .fields(&read.records, Number::VALUE);
        (t, read.undecodable)
    }

    async fn start(&self, spout: Batches) -> TopologyHandle {
        start(self.behind(spout, 2).0).await
    }

    async fn counts(&self) -> HashMap<Option<u64>, u64> {
        self.store.read("count").await.unwrap()
    }

    async fn assert_once_each(&self, numbers: impl IntoIterator<Item = u64>) {
        let (mut counts, mut wrong) = (self.counts().await, Vec::new());
        for number in numbers {
            let count = counts.remove(&Some(number)).unwrap_or(0);
            wrong.extend((count != 1).then_some((number, count)));
        }
        wrong.extend(counts.into_iter().map(|(key, count)| (key.unwrap(), count)));
        assert!(wrong.is_empty(), "numbers and their counts: {wrong:?}");
    }
}

fn stuck_at(number: u64) -> Counting {
    Counting::new(Script {
        fails_every_commit: [number].into(),
        ..Script::default()
    })
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/with-kafka; scripts/test runs it"]
async fn failed_batches_are_replayed_with_the_same_records_and_count_once() {
    let topic = Topic::new("exact", 4).await;
    topic.fill(0..6_000);
    let counting = Counting::new(Script {
        fails_once: [0, 2_500].into(),
        panics_once: [1_300].into(),
        fails_commit_once: [700, 701, 5_999, 6_500].into(),
        ..Script::default()
    });
    let handle = counting.start(batches(&topic).batch_size(250)).await;
    topic.await_commit(6_000).await;
    topic.fill(6_000..7_000);
    topic.await_commit(7_000).await;
    drain(handle).await;
    counting.assert_once_each(0..7_000).await;

    let script = counting.script.lock();
    let unmet = [
        &script.fails_once,
        &script.panics_once,
        &script.fails_commit_once,
    ];
    assert!(unmet.iter().all(|numbers| numbers.is_empty()));
    for (number, batches) in script.batches.range(..6_000) {
        assert_eq!(batches, &[number / 1_000 + 1].into(), "of {number}");
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/with-kafka; scripts/test runs it"]
async fn a_run_that_stops_in_half_a_commit_is_resumed_from_the_store() {
    let topic = Topic::new("resumed", 3).await;
    topic.fill(0..900);
    let counting = stuck_at(450);
    let handle = counting.start(batches(&topic).batch_size(100)).await;
    await_error(&handle, "cannot apply").await;
    let half_committed = async {
        while counting.counts().await.len() <= 300 {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(PATIENCE, half_committed)
        .await
        .unwrap();
    handle.shutdown(Duration::ZERO).await.unwrap();
    assert!(counting.counts().await.len() < 600);

    // Neither other options nor the group's commits change where it goes on.
    counting.script.lock().fails_every_commit.clear();
    topic.fill(900..1_200);
    topic.commit(1);
    let spout = batches(&topic).first_offset(FirstOffset::Latest);
    let handle = start(counting.behind(spout.batch_size(70), 5).0).await;
    topic.await_commit(1_200).await;
    drain(handle).await;
    counting.assert_once_each(0..1_200).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/with-kafka; scripts/test runs it"]
async fn a_batch_may_end_in_markers_aborted_records_or_one_that_does_not_decode() {
    let mut topic = Topic::new("exact-transactions", 1).await;
    topic.send(topic.record().payload(b"seven"));
    topic.flush();
    topic.transact([(0..3, true), (3..9, false), (9..10, true), (10..14, false)]);
    let counting = Counting::new(Script::default());
    let (mut t, undecodable) = counting.behind(batches(&topic).batch_size(2), 1);
    let letters = kept(&mut t, "letters", &undecodable);
    let handle = start(t).await;
    topic.await_commit(1 + 14 + 4).await;
    await_error(&handle, "offset 0 of exact-transactions partition 0").await;
    drain(handle).await;
    counting.assert_once_each([0, 1, 2, 9]).await;
    let letters = Vec::from_iter(letters.lock().iter().map(|letter| letter.value.clone()));
    assert_eq!(letters, [Some(b"seven".to_vec())]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/with-kafka; scripts/test runs it"]
async fn records_deleted_under_a_batch_are_reported_and_do_not_stop_it() {
    let topic = Topic::new("exact-deleted", 1).await;
    topic.fill(0..10);
    let counting = Counting::new(Script::default());
    let handle = counting.start(batches(&topic)).await;
    topic.await_commit(10).await;
    counting.script.lock().fails_every_commit.insert(10);
    topic.fill(10..11);
    await_error(&handle, "cannot apply").await;
    topic.fill(11..20);
    topic.delete_below(11).await;
    await_error(&handle, "offsets 10 to 10 of exact-deleted partition 0").await;
    topic.await_commit(20).await;
    drain(handle).await;

    topic.fill(20..30);
    topic.delete_below(25).await;
    let handle = counting.start(batches(&topic)).await;
    await_error(&handle, "offsets 20 to 24 of exact-deleted partition 0").await;
    topic.await_commit(30).await;
    drain(handle).await;
    let kept = (0..10).chain(11..20).chain(25..30);
    counting.assert_once_each(kept).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/with-kafka; scripts/test runs it"]
async fn what_appears_after_the_start_is_read_whole_and_what_comes_back_is_not_read_again() {
    let mut old = Topic::new("exact-1", 1).await;
    old.fill([1_000, 1_001]);
    Topic::new("exact-1-not", 1).await.fill([1_002]);
    let counting = Counting::new(Script::default());
    let run = async |topics: Topics| {
        let spout = batches_of(&kafka(), "exact-1", topics);
        counting
            .start(spout.first_offset(FirstOffset::Latest))
            .await
    };
    let pattern = || Topics::matching("exact-[[:digit:]]+");
    let handle = run(pattern()).await;
    old.await_commit(2).await;
    Topic::new("exact-2", 2).await.fill(0..4);
    old.grow(2).await;
    old.fill(4..8);
    until(8, || counting.script.lock().batches.len()).await;
    drain(handle).await;

    old.fill(8..10);
    let handle = run("exact-1".into()).await;
    old.await_commit(8).await;
    drain(handle).await;

    old.fill(10..12);
    let handle = run(pattern()).await;
    old.await_commit(10).await;
    drain(handle).await;
    counting.assert_once_each(0..12).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/with-kafka; scripts/test runs it"]
async fn a_missing_topic_is_reported_and_read_from_the_given_time() {
    let counting = Counting::new(Script::default());
    let hour_ago = SystemTime::now() - Duration::from_secs(3_600);
    let topic = Topic::new("exact-timed", 1).await;
    let millis = hour_ago.duration_since(SystemTime::UNIX_EPOCH).unwrap();
    let early = topic.record().timestamp(millis.as_millis() as i64 - 1);
    topic.send(early.payload(b"99"));
    topic.fill(0..3);
    let spout = batches_of(&kafka(), topic.name, [topic.name, "exact-missing"]);
    let handle = (counting.start(spout.first_offset(FirstOffset::At(hour_ago)))).await;
    await_error(&handle, "topic not available: exact-missing").await;
    topic.await_commit(4).await;
    Topic::new("exact-missing", 1).await.fill(3..5);
    until(5, || counting.script.lock().batches.len()).await;
    drain(handle).await;
    counting.assert_once_each(0..5).await;
}

fn mock_with(numbers: Range<u64>) -> Mock {
    let cluster = mock::cluster(1, 1);
    mock::fill(&cluster, 0, numbers);
    cluster
}

#[tokio::test(flavor = "multi_thread")]
async fn a_batch_waits_for_a_follower_that_lags() {
    let cluster = mock::cluster(2, 1);
    cluster.partition_follower("numbers", 0, 2).unwrap();
    mock::fill(&cluster, 0, 0..10);
    let follow_to = |end| {
        cluster
            .follower_watermarks("numbers", 0, None, end)
            .unwrap()
    };
    follow_to(Some(10));
    mock::fill(&cluster, 0, 10..20);
    // The mock's followers report their own end only for this isolation level.
    let kafka = (mock::config(&cluster).set("client.rack", "near"))
        .set("isolation.level", "read_uncommitted");
    let counting = Counting::new(Script::default());
    let handle = counting.start(batches_of(&kafka, "group", "numbers")).await;
    until(true, || counting.script.lock().batches.len() >= 10).await;
    tokio::time::sleep(Duration::from_secs(1)).await;

    mock::fill(&cluster, 0, [20]);
    follow_to(Some(21));
    until(true, || counting.script.lock().batches.contains_key(&20)).await;
    drain(handle).await;
    counting.assert_once_each(0..21).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn batches_go_on_without_a_partition_whose_leader_does_not_answer() {
    let cluster = mock::cluster(2, 2);
    mock::fill(&cluster, 0, 0..5);
    mock::fill(&cluster, 1, 5..10);
    cluster.broker_round_trip_time(2, PATIENCE).unwrap();
    let brokers = cluster.bootstrap_servers();
    let kafka = KafkaConfig::new(brokers.split(',').next().unwrap());
    let counting = Counting::new(Script::default());
    let handle = counting.start(batches_of(&kafka, "group", "numbers")).await;
    until(5, || counting.script.lock().batches.len()).await;
    await_error(&handle, "numbers partition 1").await;

    cluster.broker_round_trip_time(2, Duration::ZERO).unwrap();
    until(10, || counting.script.lock().batches.len()).await;
    drain(handle).await;
    counting.assert_once_each(0..10).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_broker_that_is_away_is_waited_for_and_another_log_is_refused() {
    let (cluster, shorter) = (mock_with(0..10), mock_with(0..3));
    let spout = |brokers| batches_of(&KafkaConfig::new(brokers), "group", "numbers");
    let counting = Counting::new(Script::default());
    cluster.broker_down(1).unwrap();
    let handle = counting.start(spout(cluster.bootstrap_servers())).await;
    await_error(&handle, "Connection refused").await;
    cluster.broker_up(1).unwrap();
    until(10, || counting.script.lock().batches.len()).await;
    drain(handle).await;

    let handle = counting.start(spout(shorter.bootstrap_servers())).await;
    let ended = tokio::time::timeout(PATIENCE, handle.wait()).await.unwrap();
    let error = ended.unwrap_err().to_string();
    assert!(
        error.contains("ends at offset 3, but the stored batches reach 10"),
        "{error}"
    );
    counting.assert_once_each(0..10).await;
}

#[tokio::test]
async fn what_can_never_work_fails_the_start() {
    let cluster = MockCluster::new(1).unwrap();
    let kafka = KafkaConfig::new(cluster.bootstrap_servers());
    let secret = kafka.clone().set("sasl.pasword", "hunter2");
    for (spout, expected) in [
        (batches_of(&secret, "group", "topic"), "`sasl.pasword`"),
        (batches_of(&kafka, "", "topic"), "group is empty"),
        (
            batches_of(&kafka, "group", "a b"),
            "cannot be a Kafka topic",
        ),
        (
            batches_of(&kafka, "group", Topics::matching("a[")),
            "`a[` is not",
        ),
    ] {
        let shown = format!("{spout:?}");
        let topology = Counting::new(Script::default()).behind(spout, 1).0.build();
        let error = topology.unwrap().start().await.unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
        assert!(!(shown + &error).contains("hunter2"));
    }
}
