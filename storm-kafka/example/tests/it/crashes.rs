//! Nothing is lost when processes die.

use std::collections::HashSet;
use std::ops::Range;
use std::process::{Child, Command};

use rdkafka::Message;

use crate::broker::{Topic, text, until};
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

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/with-kafka, whose broker it restarts; scripts/test runs it"]
async fn every_number_arrives_through_a_kill_a_broker_restart_and_a_second_consumer() {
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
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/with-kafka");
    assert!(
        Command::new(script)
            .arg("--restart")
            .status()
            .unwrap()
            .success()
    );

    feed(70_000..85_000, 71_500);
    let _second = Counter::start(&topics);
    let has_two_members = || from.members() == Some(2);
    until(true, has_two_members).await;
    feed(85_000..100_000, 100_000);

    assert!(arrived == (0..100_000).collect());
    from.await_commit(100_000).await;
}
