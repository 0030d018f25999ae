//! The Rust of the README and the manual, numbered within each page.

pub mod readme_1 {
use storm_core::prelude::*;

#[derive(Clone, Tuple)] struct Line { text: String }
#[derive(Clone, Tuple)] struct Word { text: Text }

#[bolt]
async fn split(line: Line, out: &mut Output<Word>) {
    for word in line.text.split_whitespace() {
        out.emit(Word { text: word.into() }).await; // anchored to the line
    }
}

#[bolt]
async fn print(word: Word, cx: &TaskContext) {
    println!("task {} has {}", cx.task_id(), word.text);
}

fn topology(_args: ()) -> Result<Topology> {
    let mut t = TopologyBuilder::new();
    let lines = t.spout_iter("lines", [Line { text: "calm before the storm".into() }]).output();
    let words = t.bolt("split", split()).parallelism(2).shuffle(&lines).output();
    t.bolt("print", print()).parallelism(2).fields(&words, Word::TEXT);
    Ok(t.build()?)
}

pub fn main() -> std::process::ExitCode {
    storm_cluster::main(topology) // runs here; with `submit NAME`, on Storm
}
}

pub mod components_1 {
use storm_core::prelude::*;

#[derive(Clone, Tuple)]
struct Visit {
    user: Text,
    #[tuple(rename = "pageUrl")] // the name that Storm and other languages see
    page: String,
}

#[derive(Clone, Tuple)]
#[tuple(local)] // needs no serde, and cannot be submitted to Storm
struct Timed {
    at: std::time::Instant,
}
}

pub mod components_2 {
pub fn main() {
use storm_core::prelude::*;

#[derive(Clone, Tuple)]
struct Line { text: String }

#[derive(Clone, Tuple)]
struct Number { value: i64 }

#[bolt]
async fn parse(line: Line, out: &mut Output<Number>, radix: &u32) -> Result<()> {
    out.emit(Number { value: i64::from_str_radix(&line.text, *radix)? }).await;
    Ok(())
}

let hexadecimal = parse(16);
}
}

pub mod components_3 {
use storm_core::prelude::*;

#[derive(Clone, Tuple)]
struct Number { value: i64 }

#[derive(Clone, Tuple)]
struct Count { seen: u64 }

#[bolt(streams(high = Number, counts(id = "tickCounts") = Count), tick = "5s")]
struct Filter {
    threshold: i64,
    #[transient]
    seen: u64,
}

impl BasicBolt for Filter {
    type Input = Number;

    async fn execute(&mut self, n: Number, out: &mut Collector<Self>) -> Result<()> {
        self.seen += 1;
        if n.value >= self.threshold {
            out.high.emit(n).await;
        }
        Ok(())
    }

    async fn tick(&mut self, out: &mut Collector<Self>) -> Result<()> {
        out.counts.emit(Count { seen: self.seen }).await;
        Ok(())
    }
}
}

pub mod components_4 {
use storm_core::prelude::*;

#[derive(Clone, Tuple)]
struct Number { value: i64 }

/// Adds up each two numbers.
#[bolt(output = Number, holds_inputs)]
struct Pairs {
    #[transient]
    first: Option<(Number, Ticket)>,
}

impl RichBolt for Pairs {
    type Input = Number;

    async fn execute(&mut self, b: Number, second: Ticket, out: &mut RichCollector<Self>) -> Result<()> {
        let Some((a, first)) = self.first.take() else {
            self.first = Some((b, second));
            return Ok(());
        };
        out.emit([&first, &second], Number { value: a.value + b.value }).await;
        first.ack();
        second.ack();
        Ok(())
    }

    // The spouts have nothing new, so the odd one would wait for ever.
    async fn exhausted(&mut self, out: &mut RichCollector<Self>) -> Result<()> {
        if let Some((last, ticket)) = self.first.take() {
            out.emit(&ticket, last).await;
            ticket.ack();
        }
        Ok(())
    }
}
}

pub mod components_5 {
use std::time::Duration;
use storm_core::prelude::*;

#[derive(Clone, Tuple)]
struct Number { value: u64 }

#[spout]
async fn slowly(out: &mut SpoutOutput<Number>, pause: &Duration) {
    for value in 0.. {
        out.emit_tracked(Number { value }, ()).await;
        tokio::time::sleep(*pause).await;
    }
}

#[spout(output = Number)]
struct Numbers { limit: u64 }

impl Spout for Numbers {
    type Item = u64; // what the stream yields
    type Id = u64;   // what `ack` and `fail` get back

    async fn open(&mut self, _: &TaskContext) -> Result<impl Stream<Item = u64> + 'static> {
        Ok(source::iter(0..self.limit))
    }

    async fn next(&mut self, value: u64, out: &mut SpoutCollector<Self>) -> Result<()> {
        out.emit_tracked(Number { value }, value).await;
        Ok(())
    }

    async fn fail(&mut self, id: u64, why: Failure, _: &mut SpoutCollector<Self>) -> Result<()> {
        eprintln!("{id} {why}");
        Ok(())
    }
}
}

pub mod components_6 {
use storm_core::prelude::*;
use tokio::{io::AsyncWriteExt, net::TcpStream};

#[derive(Clone, Tuple)]
struct Line { text: String }

#[bolt]
struct Forward { socket: TcpStream }

impl BasicBolt for Forward {
    type Input = Line;

    async fn execute(&mut self, line: Line, _: &mut Collector<Self>) -> Result<()> {
        Ok(self.socket.write_all(line.text.as_bytes()).await?)
    }
}

fn wire(t: &mut TopologyBuilder, lines: StreamRef<Line>) {
    t.bolt_with("forward", |_cx| async {
        Ok(Forward { socket: TcpStream::connect("127.0.0.1:9000").await? })
    })
    .shuffle(&lines);
}
}

pub mod configuration_1 {
pub fn main() {
use std::time::Duration;
use storm_core::prelude::*;

let mut t = TopologyBuilder::new();
t.config_mut()
    .set_max_spout_pending(1_000)
    .set_message_timeout(Duration::from_secs(60))
    .set("app.region", "north");
}
}

pub mod kafka_1 {
pub fn main() {
use serde::{Deserialize, Serialize};
use storm_core::prelude::*;
use storm_kafka::{KafkaBolt, KafkaConfig, KafkaSpout, Message, Record, decode};

#[derive(Clone, Serialize, Deserialize)]
struct Order {
    cents: u64,
}

#[bolt]
async fn charge(order: Record<String, Order>) -> Result<()> {
    let cents = order.value.ok_or("an order cannot be deleted")?.cents;
    println!("{:?} pays {cents}", order.key);
    Ok(())
}

fn topology(kafka: &KafkaConfig) -> Result<Topology> {
    let spout = KafkaSpout::new(kafka, "billing", ["orders", "reorders"])
        .keys(decode::text)
        .values(decode::json::<Order>);

    let mut t = TopologyBuilder::new();
    let orders = t.spout("orders", spout).parallelism(4).outputs();
    t.bolt("charge", charge()).fields(&orders.records, Record::KEY);

    let refused = t.retry(&orders.records, Retry::times(5));
    let park = KafkaBolt::new(kafka, "refused", |letter: DeadLetter<Record<String, Order>>| {
        Ok(Message::json(&letter.tuple.value)?.header("why", letter.failure.to_string()))
    });
    t.bolt("park", park).shuffle(&refused);

    let bury = KafkaBolt::new(kafka, "unreadable", |letter: Message| Ok(letter));
    t.bolt("bury", bury).shuffle(&orders.undecodable);
    Ok(t.build()?)
}

topology(&KafkaConfig::new("localhost:9092")).unwrap();
}
}

pub mod kafka_2 {
pub fn main() {
use storm_core::prelude::*;
use storm_kafka::{KafkaBatchSpout, KafkaConfig, Record, decode};

#[bolt]
struct Balance;

impl TransactionalBolt for Balance {
    type Input = Record<String, i64>;
    type Key = Option<String>;
    type Change = i64;
    type Value = i64;

    async fn execute(&mut self, payment: Self::Input, sum: &mut i64) -> Result<()> {
        *sum += payment.value.unwrap_or(0);
        Ok(())
    }

    async fn apply(&mut self, sum: i64, balance: &mut Entry<'_, Self::Key, i64>) -> Result<()> {
        *balance.or_default() += sum;
        Ok(())
    }
}

fn topology(kafka: &KafkaConfig, store: Store) -> Result<Topology> {
    let spout = KafkaBatchSpout::new(kafka, "bank", "payments")
        .keys(decode::text)
        .values(decode::json::<i64>);

    let mut t = TopologyBuilder::new();
    t.store(store);
    let payments = t.batch_spout("payments", spout).parallelism(2).outputs();
    t.bolt("balance", Balance).fields(&payments.records, Record::KEY);
    Ok(t.build()?)
}

topology(&KafkaConfig::new("localhost:9092"), Store::memory()).unwrap();
}
}

pub mod kafka_3 {
pub fn main() {
let kafka = storm_kafka::KafkaConfig::new("kafka-1:9093,kafka-2:9093")
    .set("security.protocol", "sasl_ssl")
    .set("ssl.ca.location", "/etc/kafka/ca.pem")
    .set("sasl.mechanism", "SCRAM-SHA-256")
    .set("sasl.username", "billing")
    .set_from_env("sasl.password", "KAFKA_PASSWORD");
}
}

pub mod other_languages_1 {
use storm_cluster::{JavaClass, Shell};
use storm_core::prelude::*;

#[derive(Clone, Tuple)]
struct Line {
    text: String,
}

#[derive(Clone, Tuple)]
struct Word {
    word: Text,
}

#[spout(output = Line)]
struct Lines;

#[bolt(output = Word)]
struct Split;

#[bolt]
async fn print(input: Word) {
    println!("{}", input.word);
}

fn topology() -> Result<Topology> {
    let mut t = TopologyBuilder::new();
    let class = JavaClass::new("com.example.LineSpout").arg("en").jar("lib/lines.jar");
    let lines = t.spout("lines", class.spout(Lines)).output();
    let script = Shell::new("python3").arg("split.py").resources("python");
    let words = t.bolt("split", script.bolt(Split)).shuffle(&lines).output();
    t.bolt("print", print()).fields(&words, Word::WORD);
    Ok(t.build()?)
}
}

pub mod other_languages_2 {
use std::process::ExitCode;

use storm_core::prelude::*;

#[derive(Clone, Tuple)]
struct Line {
    text: String,
}

#[derive(Clone, Tuple)]
struct Word {
    word: Text,
}

#[bolt]
async fn split(line: Line, out: &mut Output<Word>) {
    for word in line.text.split_whitespace() {
        out.emit(Word { word: word.into() }).await;
    }
}

fn topology((): ()) -> Result<Topology> {
    let mut t = TopologyBuilder::new();
    let lines = t.spout_iter("lines", Vec::<Line>::new()).output();
    t.bolt("split", split()).shuffle(&lines);
    Ok(t.build()?)
}

pub fn main() -> ExitCode {
    storm_cluster::main(topology)
}
}

pub mod reliability_1 {
use std::time::Duration;
use storm_core::prelude::*;

#[derive(Clone, Tuple)]
struct Line { text: String }

#[bolt]
async fn parse(line: Line) -> Result<()> {
    line.text.parse::<u64>()?;
    Ok(())
}

#[bolt]
async fn complain(letter: DeadLetter<Line>) {
    // "two" after 4 attempts: failed by parse: invalid digit found in string
    eprintln!("{:?} after {} attempts: {}", letter.tuple.text, letter.attempts, letter.failure);
}

#[tokio::main]
pub async fn main() -> Result<()> {
    let mut t = TopologyBuilder::new();
    let lines = t.spout_iter("lines", ["1", "two"].map(|text| Line { text: text.into() })).output();
    let policy = Retry::times(3).backoff(Duration::from_millis(10), Duration::from_secs(1));
    let dead = t.retry(&lines, policy);
    t.bolt("parse", parse()).shuffle(&lines);
    t.bolt("complain", complain()).shuffle(&dead);
    t.build()?.run().await?;
    Ok(())
}
}

pub mod services_1 {
use storm_core::prelude::*;
use storm_core::service::{Inlet, Outlet};

#[derive(Clone, Tuple)]
struct Line {
    text: String,
}

#[bolt]
async fn shout(line: Line, out: &mut Output<Line>) {
    out.emit(Line { text: line.text.to_uppercase() }).await;
}

#[tokio::main]
pub async fn main() -> Result<()> {
    let (inlet, mut outlet) = (Inlet::new(1_000), Outlet::<Line>::new(1_000));
    let mut t = TopologyBuilder::new();
    let lines = t.inlet("lines", &inlet).max_pending(100).output();
    let loud = t.bolt("shout", shout()).shuffle(&lines).output();
    t.outlet("loud", &outlet).shuffle(&loud);
    let handle = t.build()?.start().await?;

    let receipt = inlet.send(Line { text: "calm".into() }).await?;
    assert_eq!(outlet.recv().await.unwrap().text, "CALM");
    receipt.await?;

    drop(inlet);
    handle.wait().await?;
    Ok(())
}
}

pub mod services_2 {
use storm_core::prelude::*;
use storm_core::service::{RequestError, Requester};

#[derive(Clone, Tuple)]
struct Query {
    text: String,
}

#[derive(Clone, Tuple)]
struct Number {
    value: u64,
}

#[bolt]
async fn parse(query: Query, out: &mut Output<Number>) -> Result<()> {
    out.emit(Number { value: query.text.parse()? }).await;
    Ok(())
}

#[tokio::main]
pub async fn main() -> Result<()> {
    let numbers = Requester::<Query, Number>::new(1_000);
    let mut t = TopologyBuilder::new();
    let queries = t.requests("queries", &numbers).output();
    let parsed = t.bolt("parse", parse()).parallelism(4).shuffle(&queries).output();
    t.replies("answers", &numbers).shuffle(&parsed);
    let _handle = t.build()?.start().await?;

    assert_eq!(numbers.request(Query { text: "42".into() }).await?.value, 42);
    let refused = numbers.request(Query { text: "x".into() }).await;
    assert!(matches!(refused, Err(RequestError::Failed(_))));
    Ok(())
}
}

pub mod services_3 {
use std::time::Duration;

use storm_core::{Result, TopologyHandle};
use tokio_util::sync::CancellationToken;

async fn serve(routes: axum::Router, handle: TopologyHandle, stop: CancellationToken) -> Result<()> {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:3000").await?;
    let server = axum::serve(listener, routes).with_graceful_shutdown(stop.clone().cancelled_owned());
    let server = tokio::spawn(server.into_future());

    let ended = handle.shutdown_on(stop.cancelled(), Duration::from_secs(30)).await;
    stop.cancel(); // in case the topology failed first
    server.await??;
    println!("{} trees were left", ended?.trees_left());
    Ok(())
}
}

pub mod services_4 {
use storm_core::prelude::*;

#[derive(Clone, Tuple)]
struct File {
    path: String,
}

#[bolt(blocking, parallelism = 4)]
async fn remove(file: File) -> Result<()> {
    Ok(std::fs::remove_file(file.path)?)
}
}

pub mod services_5 {
fn report(handle: &storm_core::TopologyHandle) {
    let stats = handle.stats();
    for component in stats.components() {
        let busy = component.busy.div_duration_f64(stats.uptime()) / component.tasks as f64;
        println!("{}: {:.0}% busy, {} queued", component.id, busy * 100.0, component.queued);
        for input in &component.inputs {
            println!("  from {}: p99 {:?}", input.source, input.execute_latency.quantile(0.99));
        }
    }
}
}

pub mod state_1 {
use storm_core::prelude::*;

#[derive(Clone, Tuple)]
struct Word {
    text: Text,
}

#[bolt]
struct Count;

impl StatefulBolt for Count {
    type Input = Word;
    type Key = Text;
    type Value = u64;

    async fn execute(&mut self, _: Word, count: &mut Entry<'_, Text, u64>, _: &mut Collector<Self>) -> Result<()> {
        *count.or_default() += 1;
        Ok(())
    }
}

#[tokio::main]
pub async fn main() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let store = Store::redb(folder.path().join("counts.redb"));
    for tasks in [2, 3] {
        let mut t = TopologyBuilder::new();
        t.store(store.clone());
        let words = ["to", "be", "to"].map(|text| Word { text: text.into() });
        let words = t.spout_iter("words", words).output();
        t.bolt("count", Count).parallelism(tasks).fields(&words, Word::TEXT);
        t.build()?.run().await?;
    }
    assert_eq!(store.read::<Text, u64>("count").await?["to"], 4);
    Ok(())
}
}

pub mod state_2 {
use std::ops::Range;

use storm_core::prelude::*;

#[derive(Clone, Tuple)]
struct Number {
    value: u64,
    is_even: bool,
}

#[spout(output = Number)]
struct Numbers {
    end: u64,
}

impl BatchSpout for Numbers {
    type Plan = Range<u64>;

    async fn plan(&mut self, previous: Option<&Range<u64>>) -> Result<NextBatch<Range<u64>>> {
        let start = previous.map_or(0, |range| range.end);
        Ok(match start < self.end {
            true => NextBatch::Ready(start..self.end.min(start + 10)),
            false => NextBatch::End,
        })
    }

    async fn emit(&mut self, range: Range<u64>, _: Attempt, cx: &TaskContext, out: &mut Collector<Self>) -> Result<()> {
        for value in range.skip(cx.task_index()).step_by(cx.task_count()) {
            out.emit(Number { value, is_even: value % 2 == 0 }).await;
        }
        Ok(())
    }
}

#[bolt]
struct Sum;

impl TransactionalBolt for Sum {
    type Input = Number;
    type Key = bool;
    type Change = u64;
    type Value = u64;

    async fn execute(&mut self, n: Number, part: &mut u64) -> Result<()> {
        *part += n.value;
        Ok(())
    }

    async fn apply(&mut self, part: u64, sum: &mut Entry<'_, bool, u64>) -> Result<()> {
        *sum.or_default() += part;
        Ok(())
    }
}

#[tokio::main(flavor = "current_thread")]
pub async fn main() -> Result<()> {
    let store = Store::memory();
    for end in [35, 100] {
        let mut t = TopologyBuilder::new();
        t.store(store.clone());
        let numbers = t.batch_spout("numbers", Numbers { end }).output();
        t.bolt("sum", Sum).parallelism(2).fields(&numbers, Number::IS_EVEN);
        t.build()?.run().await?;
    }
    assert_eq!(store.read::<bool, u64>("sum").await?[&false], 2_500);
    Ok(())
}
}

pub mod storm_1 {
use std::process::ExitCode;

use serde::{Deserialize, Serialize};
use storm_core::prelude::*;

/// Prints numbers.
#[derive(clap::Args, Serialize, Deserialize)]
struct Args {
    #[arg(long, default_value_t = 100)]
    count: u64,
}

#[derive(Clone, Tuple)]
struct Number {
    value: u64,
}

#[bolt]
async fn print(number: Number) {
    println!("{}", number.value);
}

fn topology(args: Args) -> Result<Topology> {
    let mut t = TopologyBuilder::new();
    let numbers = (0..args.count).map(|value| Number { value });
    let numbers = t.spout_iter("numbers", numbers).output();
    t.bolt("print", print()).shuffle(&numbers);
    Ok(t.build()?)
}

pub fn main() -> ExitCode {
    storm_cluster::main(topology)
}
}

pub mod storm_2 {
use storm_cluster::{ClientConfig, Nimbus, StormSubmitter};
use storm_core::{Result, Topology};

fn topology(count: u64) -> Result<Topology> {
    todo!("build it for {count}")
}

#[tokio::main]
pub async fn main() -> Result<()> {
    let program = storm_cluster::serve_if_worker(topology);

    let mut config = ClientConfig::load()?;
    config.set("nimbus.seeds", ["nimbus1", "nimbus2"]);
    let nimbus = Nimbus::new(&config.merged())?;
    StormSubmitter::new(&program, config).submit("first", &100).await?;
    println!("{}", nimbus.info("first").await?.status);
    Ok(())
}
}

pub mod testing_1 {
use std::collections::BTreeMap;

use storm_core::prelude::*;
use storm_core::testing::BoltTest;

#[derive(Clone, Tuple)]
struct Line {
    text: String,
}

#[derive(Clone, Debug, PartialEq, Tuple)]
struct Count {
    word: String,
    count: u64,
}

#[bolt(output = Count, tick = "5s")]
#[derive(Default)]
struct WordCount {
    #[transient]
    counts: BTreeMap<String, u64>,
}

impl BasicBolt for WordCount {
    type Input = Line;

    async fn execute(&mut self, line: Line, _: &mut Collector<Self>) -> Result<()> {
        for word in line.text.split_whitespace() {
            *self.counts.entry(word.into()).or_default() += 1;
        }
        Ok(())
    }

    async fn tick(&mut self, out: &mut Collector<Self>) -> Result<()> {
        for (word, count) in std::mem::take(&mut self.counts) {
            out.emit(Count { word, count }).await;
        }
        Ok(())
    }
}

#[tokio::main(flavor = "current_thread", start_paused = true)]
pub async fn main() -> Result<()> {
    let mut test = BoltTest::start(WordCount::default()).await?;
    let line = test.feed(Line { text: "a b a".into() }).await;
    assert!(line.is_acked() && test.out.is_empty());

    test.tick().await;
    let count = |word: &str, count| Count { word: word.into(), count };
    assert_eq!(test.out.take(), [count("a", 2), count("b", 1)]);
    Ok(())
}
}

pub mod testing_2 {
use storm_core::prelude::*;
use storm_core::testing::{BoltTest, stand_in};

#[derive(Clone, Tuple)]
struct Number {
    value: u64,
}

#[bolt(output = Number)]
#[derive(Default)]
struct AddPairs {
    #[transient]
    waiting: Option<(Number, Ticket)>,
}

impl RichBolt for AddPairs {
    type Input = Number;

    async fn execute(&mut self, n: Number, ticket: Ticket, out: &mut RichCollector<Self>) -> Result<()> {
        match self.waiting.take() {
            None => self.waiting = Some((n, ticket)),
            Some((first, held)) => {
                out.emit([&held, &ticket], Number { value: first.value + n.value }).await;
                held.ack();
                ticket.ack();
            }
        }
        Ok(())
    }
}

#[tokio::main(flavor = "current_thread", start_paused = true)]
pub async fn main() -> Result<()> {
    let mut t = TopologyBuilder::new();
    let left = stand_in::<Number>(&mut t, "left").output();
    let right = stand_in::<Number>(&mut t, "right").parallelism(2).output();
    let add = t.bolt("add", AddPairs::default()).global(&left).global(&right).bolt_ref();
    let mut test = BoltTest::start_in(t, &add).await?;

    let a = test.feed_from(&left, 0, Number { value: 1 }).await;
    assert!(a.is_pending());
    let b = test.feed_from(&right, 1, Number { value: 2 }).await;

    let sum = test.out.next().await;
    assert_eq!(sum.tuple.value, 3);
    assert_eq!(sum.anchors(), [&a, &b]);
    assert!(a.is_acked() && b.is_acked());
    Ok(())
}
}

pub mod testing_3 {
use storm_core::prelude::*;
use storm_core::testing::SpoutTest;

#[derive(Clone, Tuple)]
struct Job {
    id: u64,
}

#[spout(output = Job)]
struct Jobs;

impl Spout for Jobs {
    type Item = u64;
    type Id = u64;

    async fn open(&mut self, _: &TaskContext) -> Result<impl Stream<Item = u64> + 'static> {
        Ok(source::iter(0..))
    }

    async fn next(&mut self, id: u64, out: &mut SpoutCollector<Self>) -> Result<()> {
        out.emit_tracked(Job { id }, id).await;
        Ok(())
    }

    async fn fail(&mut self, id: u64, _: Failure, out: &mut SpoutCollector<Self>) -> Result<()> {
        self.next(id, out).await
    }
}

#[tokio::main(flavor = "current_thread", start_paused = true)]
pub async fn main() -> Result<()> {
    let mut test = SpoutTest::start_with(Jobs, |spout| spout.max_pending(1)).await?;
    let first = test.out.next().await;
    test.fail(&first).await;

    let again = test.out.next().await;
    assert_eq!(again.tuple.id, 0);
    test.ack(&again).await;
    assert_eq!(test.out.next().await.tuple.id, 1);
    Ok(())
}
}

pub mod windows_1 {
use std::time::Duration;
use storm_core::prelude::*;

#[derive(Clone, Tuple)]
struct Reading {
    sensor: u32,
    millis: i64,
    celsius: f64,
}

#[bolt(output = Reading)]
struct Median;

impl WindowedBolt for Median {
    type Input = Reading;
    type Key = u32;

    async fn execute(&mut self, window: Window<'_, Reading, u32>, out: &mut Collector<Self>) -> Result<()> {
        let mut readings = Vec::from_iter(window.iter());
        readings.sort_by(|a, b| a.celsius.total_cmp(&b.celsius));
        out.emit(readings[readings.len() / 2].clone()).await;
        Ok(())
    }
}

/// Gives the medians, and the readings that came too late for theirs.
fn add_medians(t: &mut TopologyBuilder, readings: &StreamRef<Reading>) -> [StreamRef<Reading>; 2] {
    let mut median = t
        .bolt("median", Median)
        .sliding_window(Duration::from_secs(60), Duration::from_secs(10))
        .event_time(|reading| reading.millis)
        .lag(Duration::from_secs(5))
        .parallelism(4)
        .fields(readings, Reading::SENSOR);
    let late = median.late();
    [median.output(), late]
}
}

pub mod windows_2 {
use std::time::Duration;
use storm_core::prelude::*;

#[derive(Clone, Tuple)]
struct Sale {
    shop: Text,
    cents: u64,
}

#[bolt(output = Sale)]
struct Takings;

impl FoldBolt for Takings {
    type Input = Sale;
    type Key = Text;
    type Accumulator = u64;

    fn fold(&mut self, cents: &mut u64, sale: &Sale) -> Result<()> {
        *cents += sale.cents;
        Ok(())
    }

    fn merge(&mut self, cents: &mut u64, later: &u64) {
        *cents += later;
    }

    async fn finish(&mut self, shop: &Text, _: Bounds, cents: u64, out: &mut Collector<Self>) -> Result<()> {
        out.emit(Sale { shop: shop.clone(), cents }).await;
        Ok(())
    }
}

fn add_takings(t: &mut TopologyBuilder, sales: &StreamRef<Sale>) -> StreamRef<Sale> {
    t.bolt("takings", Takings)
        .sliding_window(Duration::from_secs(3600), Duration::from_secs(60))
        .fields(sales, Sale::SHOP)
        .output()
}
}

pub mod windows_3 {
use std::time::Duration;
use storm_core::prelude::*;

#[derive(Clone, Tuple)]
struct Order {
    id: u64,
    millis: i64,
}

#[derive(Clone, Tuple)]
struct Payment {
    order: u64,
    millis: i64,
}

#[derive(Clone, Tuple)]
struct Status {
    order: u64,
    is_paid: bool,
}

fn add_statuses(t: &mut TopologyBuilder, orders: &StreamRef<Order>, payments: &StreamRef<Payment>) -> StreamRef<Status> {
    t.join("status", orders, Order::ID)
        .left(payments, Payment::ORDER)
        .select(|order, payment| Status { order: order.id, is_paid: payment.is_some() })
        .session_window(Duration::from_secs(600))
        .event_times(|order| order.millis, |payment| payment.millis)
        .parallelism(4)
        .output()
}
}

pub mod windows_4 {
use std::time::Duration;
use storm_core::prelude::*;
use storm_core::testing::BoltTest;

#[derive(Clone, Debug, PartialEq, Tuple)]
struct Number {
    value: u64,
}

#[bolt(output = Number)]
struct Sum;

impl WindowedBolt for Sum {
    type Input = Number;
    type Key = ();

    async fn execute(&mut self, window: Window<'_, Number>, out: &mut Collector<Self>) -> Result<()> {
        out.emit(Number { value: window.iter().map(|n| n.value).sum() }).await;
        Ok(())
    }
}

#[tokio::main(flavor = "current_thread", start_paused = true)]
pub async fn main() -> Result<()> {
    let minute = Duration::from_secs(60);
    let mut test = BoltTest::start_with(Sum, |bolt| bolt.tumbling_window(minute)).await?;
    let fed = test.feed_all([1, 2].map(|value| Number { value })).await;
    assert!(fed[0].is_pending());

    test.advance(minute).await;
    assert_eq!(test.out.take(), [Number { value: 3 }]);
    assert!(fed[0].is_acked());
    Ok(())
}
}

pub mod wiring_1 {
use storm_core::prelude::*;

#[derive(Clone, Tuple)]
struct Order { customer: Text, cents: u64 }

#[bolt(streams(large = Order, small = Order))]
async fn sort(order: Order, out: &mut Collector<Self>) {
    let stream = if order.cents > 10_000 { &mut out.large } else { &mut out.small };
    stream.emit(order).await;
}

#[bolt]
async fn review(order: Order) {
    println!("{} spent {}", order.customer, order.cents);
}

#[tokio::main]
pub async fn main() -> Result<()> {
    let mut t = TopologyBuilder::new();
    let orders = [50, 50_000].map(|cents| Order { customer: "c1".into(), cents });
    let orders = t.spout_iter("orders", orders).output();
    let sorted = t.bolt("sort", sort()).parallelism(2).shuffle(&orders).outputs();
    t.bolt("review", review()).parallelism(4).fields(&sorted.large, Order::CUSTOMER);

    let summary = t.build()?.run().await?;
    assert_eq!(summary.stats().component("orders").unwrap().acked(), 2);
    Ok(())
}
}

pub mod wiring_2 {
use storm_core::prelude::*;

#[derive(Clone, Tuple)]
struct Click { user: u64 }

#[derive(Clone, Tuple)]
struct Purchase { user: u64, cents: u64 }

enum Event {
    Click(Click),
    Purchase(Purchase),
}

#[bolt]
async fn log(event: Event) {
    match event {
        Event::Click(click) => println!("{} clicked", click.user),
        Event::Purchase(purchase) => println!("{} paid {}", purchase.user, purchase.cents),
    }
}

fn wire(t: &mut TopologyBuilder, clicks: StreamRef<Click>, purchases: StreamRef<Purchase>) {
    t.bolt("log", log())
        .fields(&clicks.map(Event::Click), Click::USER)
        .fields(&purchases.map(Event::Purchase), Purchase::USER);
}
}

pub mod wiring_3 {
use storm_core::Fields;
use storm_core::prelude::*;

#[bolt]
async fn show(row: DynTuple) -> Result<()> {
    println!("{}", row.get::<String>("city")?);
    Ok(())
}

fn wire(t: &mut TopologyBuilder, rows: StreamRef<DynTuple>, columns: &Fields) {
    t.declare_fields(&rows, columns);
    t.bolt("show", show()).fields(&rows, DynTuple::field("city"));
}
}
