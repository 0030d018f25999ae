//! The example as a process: killed, beside a broker that is killed, and on Storm.

#[path = "../../../tests/it/broker.rs"]
mod broker;
mod crashes;
mod on_storm;

use std::process::Command;

fn program() -> Command {
    Command::new(env!("CARGO_BIN_EXE_kafka-word-count"))
}

fn topic_arguments(from: &broker::Topic, to: &broker::Topic) -> Vec<String> {
    let (brokers, from, to) = (broker::brokers(), from.name, to.name);
    let line = format!("--brokers {brokers} --from {from} --to {to} --group {from}");
    line.split(' ').map(String::from).collect()
}
