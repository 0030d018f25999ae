//! A backlog in Kafka, read by our spout into an acking sink and by a bare consumer loop.
//!
//! Each reading is a process of its own, so that its peak memory owes nothing to another.

mod backlog;

use std::process::{Command, ExitCode, Stdio};
use std::time::{Duration, Instant, SystemTime};
use std::{env, fs, thread};

use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{ClientConfig, Message};
use serde::{Deserialize, Serialize};
use storm_benches::harness::{self, Run, Workload};
use storm_benches::on_tokio;
use storm_core::prelude::*;
use storm_kafka::{KafkaConfig, KafkaSpout, Record};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

const SMALL: u64 = 1_000_000;
const LARGE: u64 = 5_000_000;
const RECORD_BYTES: usize = 100;
const PARTITIONS: i32 = 4;
/// Long enough to fetch most of the large backlog, if nothing held the reader back.
const STALL: Duration = Duration::from_secs(3);
const PATIENCE: Duration = Duration::from_secs(120);
/// Holds the [`Job`] of a child process.
const JOB: &str = "KAFKA_BENCH_JOB";

#[derive(Clone, Copy, Serialize, Deserialize)]
enum Reader {
    Ours,
    Bare,
    /// Ours, into a keyed fold in event time.
    Windowed,
}

/// Reading one backlog.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Job {
    reader: Reader,
    records: u64,
    /// Whether to stop at the first record for a while, so that every buffer fills.
    stalls: bool,
}

#[derive(Serialize, Deserialize)]
struct Reading {
    rate: f64,
    sum: u64,
    peak_megabytes: f64,
}

fn main() -> ExitCode {
    if let Ok(job) = env::var(JOB) {
        return match serve(&job) {
            Ok(()) => ExitCode::SUCCESS,
            Err(error) => {
                eprintln!("error: {error}");
                ExitCode::FAILURE
            }
        };
    }
    harness::main(|name| {
        if name == "kafka-backlog" {
            return backlog::workload();
        }
        for records in [SMALL, LARGE] {
            fill(records, |number| number as i32 % PARTITIONS)?;
        }
        // The broker's JVM is slow at first, and the first contender should not pay for that.
        in_child(Reader::Bare, LARGE, false)?;
        Ok(Workload::new("records per second")
            .contender("ours", || compete(Reader::Ours))
            .contender("rdkafka", || compete(Reader::Bare)))
    })
}

fn compete(reader: Reader) -> Result<Run> {
    let timed = in_child(reader, LARGE, false)?;
    let peak = |records| in_child(reader, records, true).map(|stalled| stalled.peak_megabytes);
    Ok(Run::new(timed.rate, timed.sum)
        .note("peak MB with 1 M waiting", peak(SMALL)?)
        .note("with 5 M", peak(LARGE)?))
}

fn in_child(reader: Reader, records: u64, stalls: bool) -> Result<Reading> {
    let job = Job {
        reader,
        records,
        stalls,
    };
    let output = Command::new(env::current_exe()?)
        .env(JOB, serde_json::to_string(&job)?)
        .stderr(Stdio::inherit())
        .output()?;
    if !output.status.success() {
        return Err(format!("the reader ended with {}", output.status).into());
    }
    let reading: Reading = serde_json::from_slice(&output.stdout)?;
    match reading.sum == (0..records).sum::<u64>() {
        true => Ok(reading),
        false => Err("some records were missed or read twice".into()),
    }
}

fn serve(job: &str) -> Result<()> {
    let job: Job = serde_json::from_str(job)?;
    let group = SystemTime::UNIX_EPOCH.elapsed()?.as_nanos().to_string();
    let reading = match job.reader {
        Reader::Ours => ours(job, &group)?,
        Reader::Bare => bare(job, &group)?,
        Reader::Windowed => backlog::read(job, &group)?,
    };
    println!("{}", serde_json::to_string(&reading)?);
    Ok(())
}

fn brokers() -> Result<String> {
    Ok(env::var("KAFKA_BROKERS").map_err(|_| "run this under scripts/with-kafka")?)
}

fn client() -> Result<ClientConfig> {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", brokers()?);
    Ok(config)
}

fn topic_of(records: u64) -> String {
    format!("backlog-{records}")
}

/// Each record begins with its number.
fn fill(records: u64, partition_of: fn(u64) -> i32) -> Result<()> {
    let (admin, name): (AdminClient<_>, _) = (client()?.create()?, topic_of(records));
    let topic = NewTopic::new(&name, PARTITIONS, TopicReplication::Fixed(1));
    let created =
        on_tokio(async { Ok(admin.create_topics([&topic], &AdminOptions::new()).await?) })?;
    for outcome in created {
        outcome.map_err(|(_, code)| format!("cannot create {name}: {code}"))?;
    }
    let producer: BaseProducer = client()?.set("enable.idempotence", "true").create()?;
    let mut value = [b'.'; RECORD_BYTES];
    for number in 0..records {
        value[..8].copy_from_slice(&number.to_le_bytes());
        let record = BaseRecord::<(), _>::to(&name).payload(&value);
        let record = record.partition(partition_of(number));
        producer.send(record).map_err(|(error, _)| error)?;
        while producer.in_flight_count() > 90_000 {
            producer.poll(Duration::from_millis(5));
        }
    }
    Ok(producer.flush(PATIENCE)?)
}

/// Sums the numbers. Its clock starts at the first, since joining a group is not reading.
#[derive(Default)]
struct Tally {
    count: u64,
    sum: u64,
    start: Option<Instant>,
}

impl Tally {
    /// Gives the reading after the last record.
    #[inline]
    fn add(&mut self, value: Option<&[u8]>, job: &Job) -> Result<Option<Reading>> {
        let number = value
            .and_then(<[u8]>::first_chunk)
            .ok_or("a short record")?;
        self.sum += u64::from_le_bytes(*number);
        self.count += 1;
        let start = *self.start.get_or_insert_with(Instant::now);
        if self.count != job.records {
            return Ok(None);
        }
        Ok(Some(Reading {
            rate: job.records as f64 / start.elapsed().as_secs_f64(),
            sum: self.sum,
            peak_megabytes: peak_megabytes()?,
        }))
    }
}

fn peak_megabytes() -> Result<f64> {
    let status = fs::read_to_string("/proc/self/status")?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
    let kilobytes = line.ok_or("no VmHWM")?.trim_end_matches("kB").trim();
    Ok(kilobytes.parse::<f64>()? / 1024.0)
}

#[bolt]
struct Sink {
    job: Job,
    #[transient]
    tally: Tally,
    #[shared]
    readings: UnboundedSender<Reading>,
}

impl BasicBolt for Sink {
    type Input = Record;

    async fn execute(&mut self, record: Record, _: &mut Collector<Self>) -> Result<()> {
        if std::mem::take(&mut self.job.stalls) {
            tokio::time::sleep(STALL).await;
        }
        match self.tally.add(record.value.as_deref(), &self.job)? {
            Some(reading) => Ok(self.readings.send(reading).map_err(|_| "nobody waits")?),
            None => Ok(()),
        }
    }
}

fn ours(job: Job, group: &str) -> Result<Reading> {
    let (readings, mut finished) = unbounded_channel();
    let spout = KafkaSpout::new(&KafkaConfig::new(brokers()?), group, topic_of(job.records));
    let mut t = TopologyBuilder::new();
    let records = t.spout("kafka", spout).outputs().records;
    let sink = Sink {
        job,
        tally: Tally::default(),
        readings,
    };
    t.bolt("sink", sink).shuffle(&records);
    on_tokio(async {
        let handle = t.build()?.start().await?;
        let reading = tokio::time::timeout(PATIENCE, finished.recv()).await?;
        let summary = handle.shutdown(PATIENCE).await?;
        let spout = summary.stats().component("kafka");
        match spout.map_or(0, |spout| spout.acked()) {
            acked if acked == job.records => Ok(reading.ok_or("the sink has ended early")?),
            acked => Err(format!("{acked} records were acked").into()),
        }
    })
}

/// It borrows each record, and commits in the background whatever it has been given.
fn bare(mut job: Job, group: &str) -> Result<Reading> {
    let consumer: BaseConsumer = client()?
        .set("group.id", group)
        .set("auto.offset.reset", "earliest")
        // As in our spout. With the default it would mostly wait.
        .set("fetch.queue.backoff.ms", "10")
        .create()?;
    consumer.subscribe(&[&topic_of(job.records)])?;
    let mut tally = Tally::default();
    let deadline = Instant::now() + PATIENCE;
    loop {
        let Some(message) = consumer.poll(Duration::from_millis(100)) else {
            if Instant::now() > deadline {
                return Err(format!("only {} records came", tally.count).into());
            }
            continue;
        };
        if std::mem::take(&mut job.stalls) {
            thread::sleep(STALL);
        }
        if let Some(reading) = tally.add(message?.payload(), &job)? {
            return Ok(reading);
        }
    }
}
