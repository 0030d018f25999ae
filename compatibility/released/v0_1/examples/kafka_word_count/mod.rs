//! Counts the words of one Kafka topic into another.

mod exact;

use std::collections::HashMap;
use std::process::ExitCode;

use serde::{Deserialize, Serialize};
use storm_core::prelude::*;
use storm_kafka::{KafkaBatchSpout, KafkaBolt, KafkaConfig, KafkaSpout, Message, Record, decode};

/// Reads lines of text, and for each word writes a record with the word as its key and the count
/// so far as its value. Without --state, counts are kept in memory, and a line that is replayed
/// counts again.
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
    /// Count each line exactly once, and keep the counts and offsets in this file or `redis://` URL.
    #[arg(long, value_name = "PATH")]
    state: Option<String>,
    /// A setting of librdkafka.
    #[arg(short = 'X', long = "kafka", value_name = "KEY=VALUE", value_parser = setting)]
    settings: Vec<(String, String)>,
    /// A setting of librdkafka whose value, such as a password, is in an environment variable.
    #[arg(long = "kafka-env", value_name = "KEY=VARIABLE", value_parser = setting)]
    variables: Vec<(String, String)>,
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

type Line = Record<Vec<u8>, String>;

fn words_of(line: &Line) -> impl Iterator<Item = Word> {
    let text = line.value.as_deref().unwrap_or_default();
    let words = text.trim_start_matches('\u{feff}').split_whitespace();
    words.map(|word| Word { word: word.into() })
}

#[bolt]
async fn split(line: Line, out: &mut Output<Word>) {
    for word in words_of(&line) {
        out.emit(word).await;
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

fn count(t: &mut TopologyBuilder, read: KafkaSpout<Vec<u8>, String>) -> StreamRef<Total> {
    let lines = t.spout("lines", read).max_pending(10_000).outputs().records;
    let words = t
        .bolt("split", split())
        .parallelism(2)
        .shuffle(&lines)
        .output();
    let count = t.bolt("count", Count::default()).parallelism(2);
    count.fields(&words, Word::WORD).output()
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
    for (key, variable) in args.variables {
        kafka = kafka.set_from_env(key, variable);
    }
    let write = KafkaBolt::new(&kafka, args.to, |total: Total| {
        Ok(Message::new(total.count.to_string()).key(total.word.as_str()))
    });

    let mut t = TopologyBuilder::new();
    let totals = if let Some(state) = &args.state {
        let read = KafkaBatchSpout::new(&kafka, args.group, args.from).batch_size(1_000);
        exact::count(&mut t, read.values(decode::text), state)?
    } else {
        let read = KafkaSpout::new(&kafka, args.group, args.from);
        count(&mut t, read.values(decode::text))
    };
    t.bolt("write", write).global(&totals);
    Ok(t.build()?)
}

pub fn main() -> ExitCode {
    storm_cluster::main(topology)
}
