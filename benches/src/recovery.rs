//! The time from a crash under checkpoints to the next output, embedded and on Storm.
//!
//! An endless source feeds a bolt with 100,000 counts. A sink writes which process has counted its
//! latest row to the file `counter`.

use std::path::{Path, PathBuf};
use std::process::{self, Command};
use std::time::{Duration, Instant};
use std::{fs, thread};

use storm_core::prelude::*;
use storm_core::{Sink, SinkBatch};

use crate::harness::Run;

const KEYS: u64 = 100_000;
const CRASHES: u32 = 5;

#[derive(Clone, Tuple)]
struct Visit {
    key: u64,
}

#[derive(Clone, Tuple)]
struct Counted {
    process: u32,
}

#[bolt(output = Counted)]
struct Count;

impl StatefulBolt for Count {
    type Input = Visit;
    type Key = u64;
    type Value = u64;

    async fn execute(
        &mut self,
        visit: Visit,
        count: &mut Entry<'_, u64, u64>,
        out: &mut Collector<Self>,
    ) -> Result<()> {
        *count.or_default() += 1;
        if visit.key == 0 {
            out.emit(Counted {
                process: process::id(),
            })
            .await;
        }
        Ok(())
    }
}

#[bolt]
struct Report {
    folder: PathBuf,
}

impl Sink for Report {
    type Input = Counted;

    async fn write(&mut self, batch: &SinkBatch<'_, Counted>) -> Result<()> {
        if let Some(row) = batch.rows().last() {
            fs::write(self.folder.join(".counter"), row.process.to_string())?;
            fs::rename(self.folder.join(".counter"), self.folder.join("counter"))?;
        }
        Ok(())
    }
}

pub fn topology(mut t: TopologyBuilder, store: Store, folder: &Path) -> Result<Topology> {
    t.store(store);
    t.checkpoints(Duration::from_secs(1));
    let numbers = t.spout("numbers", Visits { next: 0 }).output();
    let counted = t.bolt("count", Count).fields(&numbers, Visit::KEY).output();
    t.bolt(
        "report",
        Report {
            folder: folder.to_owned(),
        },
    )
    .global(&counted);
    Ok(t.build()?)
}

#[spout(output = Visit)]
struct Visits {
    #[transient]
    next: u64,
}

impl Spout for Visits {
    type Item = u64;
    type Id = ();
    const RESUMES: bool = true;

    async fn open(&mut self, cx: &TaskContext) -> Result<impl Stream<Item = u64> + 'static> {
        self.next = cx.positions().get("next")?.unwrap_or(0);
        Ok(source::iter(self.next..))
    }

    async fn next(&mut self, number: u64, out: &mut SpoutCollector<Self>) -> Result<()> {
        self.next = number + 1;
        out.emit_tracked(Visit { key: number % KEYS }, ()).await;
        Ok(())
    }

    fn save_positions(&mut self, positions: &mut storm_core::Positions) -> Result<()> {
        positions.set("next", &self.next)
    }
}

/// Kills the counting process several times, calls `restart` after each, and gives the mean time.
pub fn measure(folder: &Path, mut restart: impl FnMut() -> Result<()>) -> Result<Run> {
    let (mut counter, mut total) = (next_counter(folder, "")?, Duration::ZERO);
    for _ in 0..CRASHES {
        thread::sleep(Duration::from_millis(2_000 + fastrand::u64(..1_000)));
        let crashed = Instant::now();
        Command::new("sh")
            .args(["-c", "kill -KILL $0", &counter])
            .status()?;
        restart()?;
        counter = next_counter(folder, &counter)?;
        total += crashed.elapsed();
    }
    Ok(Run::new((total / CRASHES).as_secs_f64(), ()))
}

fn next_counter(folder: &Path, previous: &str) -> Result<String> {
    let deadline = Instant::now() + Duration::from_secs(180);
    while Instant::now() < deadline {
        match fs::read_to_string(folder.join("counter")) {
            Ok(counter) if counter != previous => return Ok(counter),
            _ => thread::sleep(Duration::from_millis(5)),
        }
    }
    Err("no output came".into())
}
