//! A process may exit while the Kafka clients of a dropped topology still run.

use std::env;
use std::process::{self, Command};

use crate::mock;
use crate::support::*;

/// The brokers, in the process that the test starts.
const BROKERS: &str = "KAFKA_TEST_EXIT_BROKERS";

#[tokio::test(flavor = "multi_thread")]
async fn the_exit_status_is_the_programs_own() {
    if let Ok(brokers) = env::var(BROKERS) {
        let kafka = storm_kafka::KafkaConfig::new(brokers);
        let group = process::id().to_string();
        let sink = Sink::default();
        let read = || sink.read(numbers_of(&kafka, &group, "numbers"));
        drop(tokio::join!(read(), read()));
        process::exit(7);
    }
    let cluster = mock::cluster(3, 3);
    for _ in 0..100 {
        let output = Command::new(env::current_exe().unwrap())
            .args(["--exact", "exit::the_exit_status_is_the_programs_own"])
            .env(BROKERS, cluster.bootstrap_servers())
            .output()
            .unwrap();
        assert_eq!(output.status.code(), Some(7), "{output:?}");
    }
}
