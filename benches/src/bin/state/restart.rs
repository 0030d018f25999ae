//! A start from a redb file with a million keys, and how long state holds up a neighbouring task.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};
use storm_benches::harness::{Run, Workload};
use storm_benches::word_count::Word;
use storm_core::prelude::*;

use crate::Count;

const KEYS: u64 = 1_000_000;

fn cpu_time(clock: ClockId) -> Duration {
    let time = clock_gettime(clock);
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

fn on_one_thread<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_all().build()?.block_on(work)
}

/// Counts `keys` different words, and commits them all at once.
fn counting(store: &Store, tasks: usize, keys: u64) -> Result<Topology> {
    let mut t = TopologyBuilder::new();
    t.store(store.clone());
    (t.config_mut()).set_message_timeout(Duration::from_secs(400));
    (t.config_mut()).set_commit_interval(Duration::from_secs(100));
    t.config_mut().set_max_spout_pending(KEYS as _);
    let words = (0..keys).map(|n| Word {
        word: format!("word-{n}").into(),
    });
    let words = t.spout_iter("words", words).output();
    let count = t.bolt("count", Count).parallelism(tasks);
    count.fields(&words, Word::WORD);
    Ok(t.build()?)
}

/// Gives the most CPU time, in milliseconds, that the thread spends between a neighbour's turns.
async fn with_stall<T>(work: impl Future<Output = T>) -> (T, f64) {
    let longest = Cell::new(Duration::ZERO);
    let neighbour = async {
        loop {
            let before = cpu_time(ClockId::ThreadCPUTime);
            tokio::time::sleep(Duration::from_millis(1)).await;
            longest.set((longest.get()).max(cpu_time(ClockId::ThreadCPUTime) - before));
        }
    };
    tokio::select! {
        biased;
        () = neighbour => unreachable!("the neighbour never ends"),
        done = work => (done, longest.get().as_secs_f64() * 1e3),
    }
}

async fn fill(store: &Store) -> Result<f64> {
    let handle = counting(store, 1, KEYS)?.start().await?;
    let acked = || handle.stats().component("count").map_or(0, |it| it.acked());
    let committed = async {
        while acked() < KEYS {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    };
    let ((), stall) = with_stall(committed).await;
    handle.shutdown(Duration::from_secs(60)).await?;
    Ok(stall)
}

async fn load(store: &Store, tasks: usize) -> Result<Run> {
    let (topology, before) = (
        counting(store, tasks, 0)?,
        cpu_time(ClockId::ProcessCPUTime),
    );
    let (handle, stall) = with_stall(topology.start()).await;
    let took = cpu_time(ClockId::ProcessCPUTime) - before;
    handle?.shutdown(Duration::from_secs(60)).await?;
    let keys = store.read::<Text, u64>("count").await?.len();
    Ok(Run::new(took.as_secs_f64(), keys).note("stall in the load, ms", stall))
}

pub fn workload() -> Result<Workload> {
    let folder = Rc::new(crate::folder()?);
    let file = |folder: &tempfile::TempDir| Store::redb(folder.path().join("counts.redb"));
    let stall = on_one_thread(fill(&file(&folder)))?;
    let on = |tasks| {
        let folder = folder.clone();
        move || {
            Ok(on_one_thread(load(&file(&folder), tasks))?
                .note("in the fill and its commit", stall))
        }
    };
    let workload = Workload::new("CPU seconds").rounds(3);
    Ok(workload.contender("eight", on(8)).contender("one", on(1)))
}
