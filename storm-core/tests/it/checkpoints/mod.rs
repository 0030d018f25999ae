//! Whole topologies that are exactly once.

mod building;
mod damaged;
mod failures;
#[cfg(all(feature = "files", feature = "redb"))]
mod fixtures;
mod running;
mod simulation;
mod targets;
mod world;

use std::time::Duration;

use futures_util::{StreamExt, stream};
use storm_core::Positions;
use storm_core::prelude::*;

pub(crate) use self::world::{Table, World};
use crate::support::{Log, N, crash, forward, millis, run, secs};

fn checkpointed(store: &Store) -> TopologyBuilder {
    let mut t = TopologyBuilder::new();
    t.store(store.clone());
    t.checkpoints(millis(100));
    t
}

/// Emits the numbers below `end`, one after each `gap`.
#[spout(output = N)]
struct Counter {
    end: u64,
    gap: Duration,
    #[shared]
    complete: Log<u64>,
    #[transient]
    next: u64,
}

impl Spout for Counter {
    type Item = u64;
    type Id = ();

    const RESUMES: bool = true;

    async fn open(&mut self, cx: &TaskContext) -> Result<impl Stream<Item = u64> + 'static> {
        self.next = cx.positions().get("next")?.unwrap_or(0);
        let gap = self.gap;
        Ok(stream::iter(self.next..self.end).then(move |n| async move {
            tokio::time::sleep(gap).await;
            n
        }))
    }

    async fn next(&mut self, n: u64, out: &mut SpoutCollector<Self>) -> Result<()> {
        self.next = n + 1;
        out.emit_tracked(N { n }, ()).await;
        Ok(())
    }

    fn save_positions(&mut self, positions: &mut Positions) -> Result<()> {
        positions.set("next", &self.next)
    }

    async fn checkpointed(&mut self, positions: &Positions) -> Result<()> {
        self.complete.push(positions.get("next")?.unwrap_or(0));
        Ok(())
    }
}

fn counter(end: u64, gap: Duration) -> Counter {
    Counter {
        end,
        gap,
        complete: Log::default(),
        next: 0,
    }
}

/// Hands on each number once, and counts how often it has come.
#[bolt(output = N)]
struct Deduplicate;

impl StatefulBolt for Deduplicate {
    type Input = N;
    type Key = u64;
    type Value = u64;

    async fn execute(
        &mut self,
        input: N,
        seen: &mut Entry<'_, u64, u64>,
        out: &mut Collector<Self>,
    ) -> Result<()> {
        *seen.or_default() += 1;
        if seen.get() == Some(&1) {
            out.emit(input).await;
        }
        Ok(())
    }
}

fn deduplicated(t: &mut TopologyBuilder, numbers: &StreamRef<N>) -> StreamRef<N> {
    t.bolt("deduplicate", Deduplicate)
        .parallelism(2)
        .fields(numbers, N::N)
        .output()
}

fn below(end: u64) -> Vec<u64> {
    (0..end).collect()
}
