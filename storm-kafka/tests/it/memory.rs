//! What the spouts and the bolt buffer is bounded in bytes.

use std::process::Command;
use std::time::Duration;
use std::{env, fs};

use storm_core::prelude::*;
use storm_kafka::{KafkaBatchSpout, KafkaBolt, KafkaSpout, Message, Record};
use tokio::sync::watch;

use crate::broker::*;
use crate::mock;
use crate::support::*;
use crate::writing::{outcomes, writing};

/// Set in the process that a test starts to read its backlog.
const IS_READER: &str = "KAFKA_TEST_IS_READER";

#[derive(Clone, Copy)]
struct Backlog {
    topic: &'static str,
    records: u64,
    record_bytes: usize,
}

impl Backlog {
    /// Writes the backlog and runs `test` again in a process of its own, whose peak memory owes
    /// nothing to the producer or to other tests. Returns true in that process.
    async fn is_reader(self, test: &str) -> bool {
        if env::var_os(IS_READER).is_some() {
            return true;
        }
        let mut topic = Topic::with(self.topic, 4, &[("max.message.bytes", "9000000")]).await;
        topic.producer = client()
            .set("message.max.bytes", "8000000")
            .create()
            .unwrap();
        let value = vec![b'.'; self.record_bytes];
        for number in 0..self.records as i32 {
            topic.send(topic.record().partition(number % 4).payload(&value));
            if number % 100 == 0 {
                topic.flush();
            }
        }
        topic.flush();
        let mut reader = Command::new(env::current_exe().unwrap());
        reader.args(["--ignored", "--exact", &format!("memory::{test}")]);
        let output = reader
            .arg("--nocapture")
            .env(IS_READER, "1")
            .output()
            .unwrap();
        let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        println!("{printed}");
        assert!(output.status.success() && printed.contains("1 passed"));
        false
    }

    /// Runs a topology whose bolt `sink` waits for `go`. Gives the peak memory in MB while the
    /// sink is stalled, and checks that it then gets every record.
    async fn peak_while_stalled(self, mut t: TopologyBuilder, go: watch::Sender<bool>) -> u64 {
        t.config_mut().set_message_timeout(PATIENCE);
        let handle = start(t).await;
        let emitted = || handle.stats().component("kafka").unwrap().emitted();
        until(true, || emitted() > 0).await;
        let mut peak = 0;
        while std::mem::replace(&mut peak, peak_megabytes()) != peak {
            tokio::time::sleep(Duration::from_secs(2)).await;
        }
        go.send_replace(true);
        let executed = || handle.stats().component("sink").unwrap().executed();
        until(true, || executed() >= self.records).await;
        drain(handle).await;
        println!("{peak} MB while stalled, {} MB in all", peak_megabytes());
        peak
    }
}

fn peak_megabytes() -> u64 {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
    let kilobytes = line.unwrap().trim_end_matches("kB").trim();
    kilobytes.parse::<u64>().unwrap() * 1024 / 1_000_000
}

#[bolt]
async fn stalled(_record: Record, #[shared] go: &watch::Receiver<bool>) -> Result<()> {
    go.clone().wait_for(|go| *go).await?;
    Ok(())
}

#[bolt]
struct StalledBatch {
    #[shared]
    go: watch::Receiver<bool>,
}

impl BatchBolt for StalledBatch {
    type Input = Record;

    async fn execute(&mut self, _: Record, _: &mut Collector<Self>) -> Result<()> {
        self.go.wait_for(|go| *go).await?;
        Ok(())
    }
}

/// Each record is larger than the whole budget of the queue to the task.
const HUGE: Backlog = Backlog {
    topic: "huge",
    records: 32,
    record_bytes: 5_000_000,
};

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/with-kafka; scripts/test runs it"]
async fn the_spout_reads_few_bytes_ahead() {
    if HUGE.is_reader("the_spout_reads_few_bytes_ahead").await {
        let (mut t, (go, gone)) = (TopologyBuilder::new(), watch::channel(false));
        let spout = KafkaSpout::new(&kafka(), HUGE.topic, HUGE.topic);
        let records = t.spout("kafka", spout).max_pending(1).outputs().records;
        t.bolt("sink", stalled(gone)).shuffle(&records);
        assert!(HUGE.peak_while_stalled(t, go).await < 85);
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/with-kafka; scripts/test runs it"]
async fn the_batch_spout_reads_few_bytes_ahead() {
    let topic = "huge-batches";
    let backlog = Backlog { topic, ..HUGE };
    if backlog
        .is_reader("the_batch_spout_reads_few_bytes_ahead")
        .await
    {
        let (mut t, (go, gone)) = (TopologyBuilder::new(), watch::channel(false));
        t.config_mut().set(Config::QUEUE_SIZE, 1);
        let spout = KafkaBatchSpout::new(&kafka(), topic, topic);
        let records = t.batch_spout("kafka", spout).outputs().records;
        t.bolt("sink", StalledBatch { go: gone }).shuffle(&records);
        assert!(backlog.peak_while_stalled(t, go).await < 115);
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/with-kafka; scripts/test runs it"]
async fn a_backlog_of_large_records_stays_in_kafka_on_default_settings() {
    let backlog = Backlog {
        topic: "large",
        records: 4_000,
        record_bytes: 175_000,
    };
    let test = "a_backlog_of_large_records_stays_in_kafka_on_default_settings";
    if backlog.is_reader(test).await {
        let (mut t, (go, gone)) = (TopologyBuilder::new(), watch::channel(false));
        let spout = KafkaSpout::new(&kafka(), backlog.topic, backlog.topic);
        let records = t.spout("kafka", spout).outputs().records;
        t.bolt("sink", stalled(gone)).shuffle(&records);
        assert!(backlog.peak_while_stalled(t, go).await < 300);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_bolt_counts_values_keys_and_headers_against_its_budget() {
    let cluster = mock::cluster(1, 1);
    cluster.broker_down(1).unwrap();
    let part = || vec![0; 1 << 18];
    let bolt = KafkaBolt::new(&mock::config(&cluster), "numbers", move |_| {
        let message = Message::new(part()).key(part());
        Ok(message.header("part", part()))
    });
    let mut t = writing(40, bolt);
    t.config_mut().set_message_timeout(PATIENCE);
    let handle = start(t).await;
    let executed = || handle.stats().component("write").unwrap().executed();
    until(true, || executed() > 0).await;
    tokio::time::sleep(Duration::from_secs(1)).await;
    // 21 messages of 0.75 MiB fit in 16 MiB, and one more is waiting.
    assert!(executed() <= 22, "{}", executed());
    cluster.broker_up(1).unwrap();
    assert_eq!(outcomes(handle.wait().await.unwrap().stats()), (40, 0));
}

#[tokio::test(flavor = "multi_thread")]
async fn the_bolt_writes_messages_that_are_larger_than_its_budget() {
    let cluster = mock::cluster(1, 1);
    let kafka = mock::config(&cluster).set("queue.buffering.max.kbytes", 1);
    let bolt = KafkaBolt::new(&kafka, "numbers", |_| Ok(Message::new([0; 5_000])));
    let summary = writing(3, bolt).build().unwrap().run().await.unwrap();
    assert_eq!(outcomes(summary.stats()), (3, 0));
}
