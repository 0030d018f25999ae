//! An endless topology under more load than it can take, and what an operator does to it.

use std::time::Duration;

use serde_json::json;
use storm_core::prelude::*;
use storm_tests::{Case, Journal, Run};

use crate::parts::sleep_millis;

pub(crate) fn cases() -> Vec<Case> {
    vec![Case::both("flood", topology, check)]
}

const BLOB_BYTES: usize = 20_000;
const HEAP_MEGABYTES: usize = 256;
/// Each sink notes its progress in steps of this many tuples.
const STEP: usize = 500;

#[derive(Clone, Tuple)]
struct Blob {
    bytes: Vec<u8>,
}

fn blob() -> Blob {
    let bytes = vec![7; BLOB_BYTES];
    Blob { bytes }
}

/// A full queue of these would not fit in the heap.
#[spout]
async fn huge(out: &mut SpoutOutput<Blob>) {
    loop {
        let bytes = vec![7; 1_000_000];
        out.emit(Blob { bytes }).await;
    }
}

#[bolt]
async fn crawl(_: Blob) {
    sleep_millis(500).await;
}

/// Tracks nothing, so only back-pressure holds it.
#[spout(output = Blob)]
struct Flood {
    journal: Journal,
}

impl Spout for Flood {
    type Item = ();
    type Id = ();

    async fn open(&mut self, _: &TaskContext) -> Result<impl Stream<Item = ()> + 'static> {
        Ok(source::iter(std::iter::repeat(())))
    }

    async fn next(&mut self, (): (), out: &mut SpoutCollector<Self>) -> Result<()> {
        out.emit(blob()).await;
        Ok(())
    }

    async fn close(&mut self) -> Result<()> {
        self.journal.note("closed", ());
        Ok(())
    }
}

#[derive(Clone, Tuple)]
struct Pulse {}

#[spout(output = Pulse)]
struct Pulses {
    journal: Journal,
}

impl Spout for Pulses {
    type Item = ();
    type Id = ();

    async fn open(&mut self, _: &TaskContext) -> Result<impl Stream<Item = ()> + 'static> {
        Ok(source::every(Duration::from_millis(20)))
    }

    async fn next(&mut self, (): (), out: &mut SpoutCollector<Self>) -> Result<()> {
        self.journal.note("pulses", "next");
        out.emit(Pulse {}).await;
        Ok(())
    }

    async fn activate(&mut self, _: &mut SpoutCollector<Self>) -> Result<()> {
        self.journal.note("pulses", "activate");
        Ok(())
    }

    async fn deactivate(&mut self, _: &mut SpoutCollector<Self>) -> Result<()> {
        self.journal.note("pulses", "deactivate");
        Ok(())
    }
}

/// Never gets to the end of its first input.
#[bolt]
async fn fan_out(_: Blob, out: &mut Output<Blob>) {
    loop {
        out.emit(blob()).await;
    }
}

#[bolt]
struct SlowSink {
    journal: Journal,
    #[transient]
    id: String,
    #[transient]
    seen: usize,
}

impl BasicBolt for SlowSink {
    type Input = Blob;

    async fn prepare(&mut self, cx: &TaskContext, _: &mut Collector<Self>) -> Result<()> {
        self.id = format!("{}-{}", cx.component_id(), cx.task_index());
        self.journal.note("prepared", ());
        Ok(())
    }

    async fn execute(&mut self, _: Blob, _: &mut Collector<Self>) -> Result<()> {
        self.seen += 1;
        if self.seen.is_multiple_of(STEP) {
            self.journal.note(&self.id, ());
            sleep_millis(250).await;
        }
        Ok(())
    }

    async fn cleanup(&mut self, _: &mut Collector<Self>) -> Result<()> {
        self.journal.note("cleaned", ());
        Ok(())
    }
}

fn topology(journal: &Journal) -> Result<Topology> {
    let mut t = TopologyBuilder::new();
    let reporter = json!({
        "class": "org.apache.storm.metrics2.reporters.CsvStormReporter",
        "csv.log.dir": journal.folder().join("metrics"),
        "report.period": 1,
        "report.period.units": "SECONDS",
        "filter": {
            "class": "org.apache.storm.metrics2.filters.RegexFilter",
            "expression": ".*records-.*",
        },
    });
    (t.config_mut().set_workers(2).set_queue_size(256))
        .set(
            "topology.worker.childopts",
            format!("-Xmx{HEAP_MEGABYTES}m"),
        )
        .set("topology.metrics.reporters", [reporter]);
    let sink = || SlowSink {
        journal: journal.clone(),
        id: String::new(),
        seen: 0,
    };
    let journal = journal.clone();
    t.spout(
        "pulses",
        Pulses {
            journal: journal.clone(),
        },
    );
    let flood = t
        .spout(
            "flood",
            Flood {
                journal: journal.clone(),
            },
        )
        .output();
    t.bolt("flooded", sink()).parallelism(2).shuffle(&flood);
    let huge = t
        .spout("huge", huge())
        .config(Config::QUEUE_SIZE, 4)
        .output();
    let crawl = t.bolt("crawl", crawl()).config(Config::QUEUE_SIZE, 4);
    crawl.parallelism(2).shuffle(&huge);
    // Its own input backs up too, so its executor blocks while its output overflows.
    let feed = t.spout("feed", Flood { journal }).output();
    let fanned = t.bolt("fan-out", fan_out()).shuffle(&feed).output();
    t.bolt("fanned", sink()).parallelism(2).shuffle(&fanned);
    Ok(t.build()?)
}

fn check(run: &Run) {
    // Each sink takes more than a whole heap, while its sender could make far more.
    let steps = (HEAP_MEGABYTES << 20) / (STEP * BLOB_BYTES);
    for sink in ["flooded-0", "flooded-1", "fanned-0", "fanned-1"] {
        run.until(&format!("{sink} has got on"), || run.count(sink) > steps);
    }
    assert_eq!(run.count("prepared"), 4, "something was restarted");
    if let Some(storm) = run.storm() {
        storm.assert_tasks_use_at_most(128 << 20);
        let least = (steps * STEP) as u64;
        run.until("Storm's metrics count records", || {
            counter(run, "flood.", "records-emitted-default") > least
                && counter(run, "fanned.", "records-executed") > least
        });
    }

    let last_call = || run.notes::<String>("pulses").pop().unwrap();
    run.set_active(false);
    run.until("the spout is inactive", || last_call() == "deactivate");
    run.set_active(true);
    run.until("the spout emits again", || last_call() == "next");
    let mut calls = run.notes::<String>("pulses");
    calls.dedup();
    assert_eq!(
        calls,
        ["activate", "next", "deactivate", "activate", "next"]
    );

    run.kill();
    assert_eq!((run.count("closed"), run.count("cleaned")), (2, 4));
}

/// The highest value that Storm's reporter has written for a counter of a component's tasks.
fn counter(journal: &Journal, component: &str, name: &str) -> u64 {
    let files = std::fs::read_dir(journal.folder().join("metrics"));
    let values = files.into_iter().flatten().filter_map(|file| {
        let path = file.ok()?.path();
        let file_name = path.file_name()?.to_str()?;
        (file_name.contains(component) && file_name.contains(name)).then_some(())?;
        let rows = std::fs::read_to_string(path).ok()?;
        rows.lines().last()?.split(',').nth(1)?.parse().ok()
    });
    values.max().unwrap_or(0)
}
