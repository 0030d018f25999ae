//! Components for whole topologies in event time.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::{StreamExt, stream};

use super::*;
use crate::support::Log;

/// One thing that a [`Script`] does.
#[derive(Clone, Copy, Debug)]
pub(super) enum Step {
    Add(u64),
    Remove(u64),
    Emit(u64, u8, i64),
    Watermark(i64),
    Sleep(Duration),
    Hang,
}

/// Emits `times` from one partition, under one key.
pub(super) fn emits(partition: u64, times: impl IntoIterator<Item = i64>) -> Vec<Step> {
    times
        .into_iter()
        .map(|at| Step::Emit(partition, 0, at))
        .collect()
}

/// The times that have been acked. A script leaves those out, as a source that commits would.
pub(super) type Acked = Arc<Mutex<BTreeSet<i64>>>;

/// Each task follows its own steps.
#[spout(output = Event)]
pub(super) struct Script {
    #[shared]
    pub(super) tasks: Arc<Vec<Vec<Step>>>,
    #[shared]
    pub(super) acked: Acked,
}

impl Spout for Script {
    type Item = Step;
    type Id = i64;

    async fn open(&mut self, cx: &TaskContext) -> Result<impl Stream<Item = Step> + 'static> {
        let (mut steps, acked) = (
            self.tasks[cx.task_index()].clone(),
            self.acked.lock().unwrap(),
        );
        steps.retain(|step| !matches!(step, Step::Emit(.., at) if acked.contains(at)));
        Ok(stream::iter(steps).then(async |step| {
            match step {
                Step::Sleep(span) => tokio::time::sleep(span).await,
                Step::Hang => std::future::pending().await,
                _ => {}
            }
            step
        }))
    }

    async fn next(&mut self, step: Step, out: &mut SpoutCollector<Self>) -> Result<()> {
        match step {
            Step::Add(partition) => out.add_partition(partition),
            Step::Remove(partition) => out.remove_partition(partition),
            Step::Emit(partition, key, at) => {
                out.emit_from(partition, Event { key, at }, Some(at)).await
            }
            Step::Watermark(millis) => out.emit_watermark(millis),
            Step::Sleep(_) | Step::Hang => {}
        }
        Ok(())
    }

    async fn ack(&mut self, at: i64, _: &mut SpoutCollector<Self>) -> Result<()> {
        self.acked.lock().unwrap().insert(at);
        Ok(())
    }
}

/// Adds a script that is retried for ever.
pub(super) fn script(
    t: &mut TopologyBuilder,
    id: &str,
    tasks: Vec<Vec<Step>>,
    acked: &Acked,
) -> StreamRef<Event> {
    let (count, tasks, acked) = (tasks.len(), Arc::new(tasks), acked.clone());
    let events = t
        .spout(id, Script { tasks, acked })
        .parallelism(count)
        .output();
    t.retry(&events, Retry::forever());
    events
}

#[bolt]
pub(super) async fn pass(event: Event, out: &mut Output<Event>) {
    out.emit(event).await;
}

/// Keeps the results that are not empty, but refuses the calls whose numbers are in `refuses`.
#[bolt]
#[derive(Clone, Default)]
pub(super) struct Sink {
    #[shared]
    pub(super) kept: Log<Seen>,
    #[shared]
    pub(super) calls: Log<bool>,
    pub(super) refuses: Vec<usize>,
    pub(super) delay: Duration,
}

impl BasicBolt for Sink {
    type Input = Seen;

    async fn execute(&mut self, seen: Seen, out: &mut Collector<Self>) -> Result<()> {
        if seen.all.is_empty() {
            return Ok(());
        }
        tokio::time::sleep(self.delay).await;
        self.calls.push(out.is_update());
        if self.refuses.contains(&(self.calls.len() - 1)) {
            return Err("refused".into());
        }
        self.kept.push(seen);
        Ok(())
    }
}

impl Sink {
    pub(super) fn refusing(calls: impl IntoIterator<Item = usize>) -> Self {
        Self {
            refuses: calls.into_iter().collect(),
            ..Self::default()
        }
    }

    pub(super) fn behind(self, t: &mut TopologyBuilder, results: &StreamRef<Seen>) -> Self {
        t.bolt("sink", self.clone()).global(results);
        self
    }

    /// The number of records in each result, in the order of the windows.
    pub(super) fn sizes(&self) -> Vec<usize> {
        self.kept
            .sorted()
            .iter()
            .map(|seen| seen.all.len())
            .collect()
    }
}

pub(super) fn late_in(stats: &storm_core::stats::Stats) -> u64 {
    stats
        .components()
        .iter()
        .map(|component| component.late)
        .sum()
}
