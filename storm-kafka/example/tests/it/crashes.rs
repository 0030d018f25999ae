//! Nothing is lost when processes die.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::process::{Child, Command};

use rdkafka::Message;
use rdkafka::consumer::Consumer;
use tokio::sync::Mutex;

use crate::broker::{PATIENCE, Topic, text, until};
use crate::{program, topic_arguments};

/// Dropping it sends SIGKILL.
struct Counter(Child);

impl Counter {
    fn start(topics: &[String]) -> Self {
        let mut command = program();
        command.args(topics);
        // The group waits this long for a member that was killed.
        command.args([
            "-X",
            "session.timeout.ms=6000",
            "-X",
            "heartbeat.interval.ms=500",
        ]);
        Self(command.spawn().unwrap())
    }
}

impl Drop for Counter {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

/// How many members the group has, unless it is rebalancing.
fn members(topic: &Topic) -> Option<usize> {
    let groups = topic
        .outsider
        .fetch_group_list(Some(topic.name), PATIENCE)
        .ok()?;
    let group = groups.groups().first()?;
    (group.state() == "Stable").then(|| group.members().len())
}

/// Held by a test that restarts the broker.
static BROKER: Mutex<()> = Mutex::const_new(());

fn restart_broker() {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/with-kafka");
    let status = Command::new(script).arg("--restart").status().unwrap();
    assert!(status.success());
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/with-kafka, whose broker it restarts; scripts/test runs it"]
async fn every_number_arrives_through_a_kill_a_broker_restart_and_a_second_consumer() {
    let _alone = BROKER.lock().await;
    let (from, mut to) = (
        Topic::new("numbers", 4).await,
        Topic::new("counted", 4).await,
    );
    let topics = topic_arguments(&from, &to);
    let mut arrived = HashSet::new();
    // It returns when only a part is through, so that an upset meets records in flight.
    let mut feed = |numbers: Range<u64>, wanted: usize| {
        from.fill(numbers);
        to.read_until(|count| {
            arrived.insert(text(count.key()).parse::<u64>().unwrap());
            arrived.len() >= wanted
        });
    };

    let killed = Counter::start(&topics);
    feed(0..40_000, 25_000);
    drop(killed);

    let _first = Counter::start(&topics);
    feed(40_000..70_000, 43_000);
    restart_broker();

    feed(70_000..85_000, 71_500);
    let _second = Counter::start(&topics);
    let has_two_members = || members(&from) == Some(2);
    until(true, has_two_members).await;
    feed(85_000..100_000, 100_000);

    assert!(arrived == (0..100_000).collect());
    from.await_commit(100_000).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/with-kafka, whose broker it restarts; scripts/test runs it"]
async fn with_a_state_file_every_line_counts_once_through_kills_and_a_broker_restart() {
    const LINES: u64 = 100_000;
    const WORDS: u64 = 101;
    let _alone = BROKER.lock().await;
    let (from, mut to) = (
        Topic::new("exact-lines", 4).await,
        Topic::new("exact-counts", 1).await,
    );
    let folder = tempfile::tempdir().unwrap();
    let mut arguments = topic_arguments(&from, &to);
    arguments.push(format!("--state={}", folder.path().join("state").display()));
    let words = |lines: Range<u64>| lines.map(|line| line % WORDS);
    let mut counts = HashMap::new();
    let mut await_total = |wanted: u64| {
        to.read_until(|total| {
            let word: u64 = text(total.key()).parse().unwrap();
            counts.insert(word, text(total.payload()).parse::<u64>().unwrap());
            counts.values().sum::<u64>() >= wanted
        });
    };

    // A kill follows the first totals of a batch, so it meets a commit that is under way.
    from.fill(words(0..80_000));
    for total in [1, 12_001, 28_001, 40_001] {
        let _killed = Counter::start(&arguments);
        await_total(total);
    }
    let _last = Counter::start(&arguments);
    await_total(52_001);
    restart_broker();
    from.fill(words(80_000..LINES));
    from.await_commit(LINES as i64).await;

    // All totals come before this one, so a count that is too high would be seen.
    from.fill([WORDS]);
    to.read_until(|total| {
        let word: u64 = text(total.key()).parse().unwrap();
        counts.insert(word, text(total.payload()).parse().unwrap());
        word == WORDS
    });
    let mut expected = HashMap::from([(WORDS, 1)]);
    words(0..LINES).for_each(|word| *expected.entry(word).or_default() += 1);
    assert_eq!(counts, expected);
}
