//! Counts the words of one Kafka topic into another.

use std::collections::HashMap;
use std::process::ExitCode;

use serde::{Deserialize, Serialize};
use storm_core::prelude::*;
use storm_kafka::{KafkaBolt, KafkaConfig, KafkaSpout, Message, Record, decode};

/// Reads lines of text, and for each word writes a record with the word as its key and the count
/// so far as its value. Counts are kept in memory, and a line that is replayed counts again.
#[derive(clap::Args, Serialize, Deserialize)]
struct Args {
    /// One broker, or several with commas between them.
    #[arg(long, value_name = "HOST:PORT")]
    brokers: String,
    /// The topic of the lines.
    #[arg(long, value_name = "TOPIC")]
    from: String,
    /// The topic for the counts.
    #[arg(long, value_name = "TOPIC")]
    to: String,
    /// The consumer group.
    #[arg(long, default_value = "kafka-word-count")]
    group: String,
    /// A setting of librdkafka.
    #[arg(short = 'X', long = "kafka", value_name = "KEY=VALUE", value_parser = setting)]
    settings: Vec<(String, String)>,
}

fn setting(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("expected KEY=VALUE")?;
    Ok((key.to_owned(), value.to_owned()))
}

#[derive(Clone, Tuple)]
struct Word {
    word: Text,
}

#[derive(Clone, Tuple)]
struct Total {
    word: Text,
    count: u64,
}

#[bolt]
async fn split(line: Record<Vec<u8>, String>, out: &mut Output<Word>) {
    let text = line.value.unwrap_or_default();
    for word in text.trim_start_matches('\u{feff}').split_whitespace() {
        out.emit(Word { word: word.into() }).await;
    }
}

#[bolt(output = Total)]
#[derive(Default)]
struct Count {
    #[transient]
    counts: HashMap<Text, u64>,
}

impl BasicBolt for Count {
    type Input = Word;

    async fn execute(&mut self, Word { word }: Word, out: &mut Collector<Self>) -> Result<()> {
        let count = self.counts.entry(word.clone()).or_default();
        *count += 1;
        let count = *count;
        out.emit(Total { word, count }).await;
        Ok(())
    }
}

fn topology(args: Args) -> Result<Topology> {
    if args.from == args.to {
        return Err(
            "--from and --to name one topic, so the counts would be counted for ever".into(),
        );
    }
    let mut kafka = KafkaConfig::new(args.brokers);
    for (key, value) in args.settings {
        kafka = kafka.set(key, value);
    }
    let read = KafkaSpout::new(&kafka, args.group, args.from).values(decode::text);
    let write = KafkaBolt::new(&kafka, args.to, |total: Total| {
        Ok(Message::new(total.count.to_string()).key(total.word.as_str()))
    });

    let mut t = TopologyBuilder::new();
    let lines = t.spout("lines", read).max_pending(10_000).outputs().records;
    let words = t
        .bolt("split", split())
        .parallelism(2)
        .shuffle(&lines)
        .output();
    let totals = t
        .bolt("count", Count::default())
        .parallelism(2)
        .fields(&words, Word::WORD)
        .output();
    t.bolt("write", write).global(&totals);
    Ok(t.build()?)
}

fn main() -> ExitCode {
    storm_cluster::main(topology)
}
