//! What a topology costs when it has nothing to do, and whether its memory follows its input.

use std::io::Write;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use storm_benches::harness::{Run, Workload};
use storm_benches::{book, on_tokio};
use storm_core::prelude::*;

use crate::chain::{Number, identity};

const IDLE_SPAN: Duration = Duration::from_secs(5);

pub fn idle() -> Workload {
    Workload::new("percent of one core, for 16 idle tasks")
        .rounds(3)
        .contender("ours", || on_tokio(sit_idle()))
}

#[spout]
async fn one_and_then_silence(out: &mut SpoutOutput<Number>) {
    out.emit_tracked(Number { value: 1 }, ()).await;
    std::future::pending().await
}

async fn sit_idle() -> Result<Run> {
    let mut t = TopologyBuilder::new();
    let numbers = t
        .spout("numbers", one_and_then_silence())
        .parallelism(4)
        .output();
    let same = t
        .bolt("first", identity())
        .parallelism(6)
        .shuffle(&numbers)
        .output();
    t.bolt("second", identity()).parallelism(6).shuffle(&same);
    let handle = t.build()?.start().await?;
    let before = cpu_time()?;
    tokio::time::sleep(IDLE_SPAN).await;
    let share = (cpu_time()? - before).div_duration_f64(IDLE_SPAN);
    Ok(Run::new(
        100.0 * share,
        handle.stats().components()[0].acked(),
    ))
}

/// Of the threads that this process has now.
fn cpu_time() -> Result<Duration> {
    let mut nanos = 0;
    for thread in std::fs::read_dir("/proc/self/task")? {
        let figures = std::fs::read_to_string(thread?.path().join("schedstat"))?;
        nanos += figures
            .split(' ')
            .next()
            .unwrap_or_default()
            .parse::<u64>()?;
    }
    Ok(Duration::from_nanos(nanos))
}

pub fn memory() -> Result<Workload> {
    let example = std::env::current_exe()?.with_file_name("word-count");
    let mut workload = Workload::new("KiB at the peak of the word-count example").rounds(3);
    for (name, copies) in [("200-copies", 200), ("20-copies", 20)] {
        let (mut file, text, example) = (
            tempfile::NamedTempFile::new()?,
            book::text()?,
            example.clone(),
        );
        (0..copies).try_for_each(|_| file.write_all(text.as_bytes()))?;
        workload = workload.contender(name, move || peak_of(&example, file.path(), copies));
    }
    Ok(workload)
}

fn peak_of(example: &Path, file: &Path, copies: u64) -> Result<Run> {
    let output = Command::new("time")
        .args(["--format", "%M"])
        .args([example, file])
        .output()?;
    let (counts, messages) = (
        String::from_utf8(output.stdout)?,
        String::from_utf8(output.stderr)?,
    );
    if !output.status.success() {
        return Err(messages.into());
    }
    let counts = counts
        .lines()
        .map(|line| line.split('\t').next().unwrap_or_default().parse::<u64>());
    let words_per_copy = counts.sum::<Result<u64, _>>()? as f64 / copies as f64;
    Ok(Run::new(
        messages.lines().last().unwrap_or_default().parse()?,
        words_per_copy,
    ))
}
