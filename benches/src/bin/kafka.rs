//! A backlog in Kafka, read by our spout into an acking sink and by a bare consumer loop.

use std::process::ExitCode;
use std::time::{Duration, Instant, SystemTime};
use std::{env, fs};

use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{ClientConfig, Message};
use storm_benches::harness::{self, Run, Workload};
use storm_benches::on_tokio;
use storm_core::prelude::*;
use storm_kafka::{KafkaConfig, KafkaSpout, Record};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

const TOPIC: &str = "backlog";
const RECORDS: u64 = 5_000_000;
const RECORD_BYTES: usize = 100;
const PARTITIONS: i32 = 4;
const PATIENCE: Duration = Duration::from_secs(120);

fn main() -> ExitCode {
    harness::main(|_| {
        fill()?;
        Ok(Workload::new("records per second")
            .contender("ours", ours)
            .contender("rdkafka", bare))
    })
}

fn brokers() -> Result<String> {
    Ok(env::var("KAFKA_BROKERS").map_err(|_| "run this under scripts/with-kafka")?)
}

fn client() -> Result<ClientConfig> {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", brokers()?);
    Ok(config)
}

/// Each record begins with its number.
fn fill() -> Result<()> {
    let admin: AdminClient<_> = client()?.create()?;
    let topic = NewTopic::new(TOPIC, PARTITIONS, TopicReplication::Fixed(1));
    on_tokio(async { Ok(admin.create_topics([&topic], &AdminOptions::new()).await?) })?;
    let producer: BaseProducer = client()?.set("enable.idempotence", "true").create()?;
    let mut value = [b'.'; RECORD_BYTES];
    for number in 0..RECORDS {
        value[..8].copy_from_slice(&number.to_le_bytes());
        let record = BaseRecord::<(), _>::to(TOPIC).payload(&value);
        let record = record.partition(number as i32 % PARTITIONS);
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
    early_memory: f64,
}

impl Tally {
    /// Gives the run after the last record.
    #[inline]
    fn add(&mut self, value: Option<&[u8]>) -> Result<Option<Run>> {
        let number = value
            .and_then(<[u8]>::first_chunk)
            .ok_or("a short record")?;
        self.sum += u64::from_le_bytes(*number);
        self.count += 1;
        let start = *self.start.get_or_insert_with(Instant::now);
        if self.count == RECORDS / 5 {
            self.early_memory = peak_megabytes()?;
        }
        if self.count != RECORDS {
            return Ok(None);
        }
        let run = Run::new(RECORDS as f64 / start.elapsed().as_secs_f64(), self.sum);
        let run = run.note("peak MB after a fifth", self.early_memory);
        Ok(Some(run.note("at the end", peak_megabytes()?)))
    }
}

fn peak_megabytes() -> Result<f64> {
    let status = fs::read_to_string("/proc/self/status")?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
    let kilobytes = line.ok_or("no VmHWM")?.trim_end_matches("kB").trim();
    Ok(kilobytes.parse::<f64>()? / 1024.0)
}

/// Names a group that has read nothing, and resets the peak of memory.
fn start_afresh() -> Result<String> {
    fs::write("/proc/self/clear_refs", "5")?;
    Ok(SystemTime::UNIX_EPOCH.elapsed()?.as_nanos().to_string())
}

#[bolt]
struct Sink {
    #[transient]
    tally: Tally,
    #[shared]
    runs: UnboundedSender<Run>,
}

impl BasicBolt for Sink {
    type Input = Record;

    async fn execute(&mut self, record: Record, _: &mut Collector<Self>) -> Result<()> {
        match self.tally.add(record.value.as_deref())? {
            Some(run) => Ok(self.runs.send(run).map_err(|_| "nobody waits")?),
            None => Ok(()),
        }
    }
}

fn ours() -> Result<Run> {
    let (runs, mut finished) = unbounded_channel();
    let spout = KafkaSpout::new(&KafkaConfig::new(brokers()?), start_afresh()?, TOPIC);
    let mut t = TopologyBuilder::new();
    let records = t.spout("kafka", spout).outputs().records;
    let tally = Tally::default();
    t.bolt("sink", Sink { tally, runs }).shuffle(&records);
    on_tokio(async {
        let handle = t.build()?.start().await?;
        let run = tokio::time::timeout(PATIENCE, finished.recv()).await?;
        let summary = handle.shutdown(PATIENCE).await?;
        match summary
            .stats()
            .component("kafka")
            .map(|spout| spout.acked())
        {
            Some(RECORDS) => Ok(run.ok_or("the sink has ended early")?),
            acked => Err(format!("{acked:?} records were acked").into()),
        }
    })
}

fn bare() -> Result<Run> {
    let consumer: BaseConsumer = client()?
        .set("group.id", start_afresh()?)
        .set("auto.offset.reset", "earliest")
        // As in our spout. With the default it would mostly wait.
        .set("fetch.queue.backoff.ms", "10")
        .create()?;
    consumer.subscribe(&[TOPIC])?;
    let mut tally = Tally::default();
    loop {
        if let Some(message) = consumer.poll(Duration::from_millis(100))
            && let Some(run) = tally.add(message?.payload())?
        {
            return Ok(run);
        }
    }
}
