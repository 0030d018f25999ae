//! Ten minutes of random failures, panics, lost tickets, slow bolts and large tuples.
//!
//! It fails if a tracked tuple has no outcome or two, or if memory grows.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use storm_benches::harness::{Run, Workload};
use storm_benches::on_tokio;
use storm_core::prelude::*;

use crate::chain::Number;

const MINUTE: Duration = Duration::from_secs(60);
const MINUTES: u32 = 10;
const MOST_GROWTH: f64 = 1.2;

pub fn workload() -> Workload {
    Workload::new("trees, each with exactly one outcome")
        .rounds(1)
        .contender("ours", || on_tokio(soak()))
}

#[spout(output = Number)]
struct Audited {
    #[shared]
    pending: Arc<Mutex<HashSet<u64>>>,
}

impl Audited {
    fn strike_off(&self, id: u64) -> Result<()> {
        match self.pending.lock().unwrap().remove(&id) {
            true => Ok(()),
            false => Err(Error::from(format!("tree {id} had a second outcome")).fatal()),
        }
    }
}

impl Spout for Audited {
    type Item = u64;
    type Id = u64;

    async fn open(&mut self, cx: &TaskContext) -> Result<impl Stream<Item = u64> + 'static> {
        Ok(source::iter(
            (cx.task_index() as u64..).step_by(cx.task_count()),
        ))
    }

    async fn next(&mut self, value: u64, out: &mut SpoutCollector<Self>) -> Result<()> {
        self.pending.lock().unwrap().insert(value);
        out.emit_tracked(Number { value }, value).await;
        Ok(())
    }

    async fn ack(&mut self, id: u64, _: &mut SpoutCollector<Self>) -> Result<()> {
        self.strike_off(id)
    }

    async fn fail(&mut self, id: u64, _: Failure, _: &mut SpoutCollector<Self>) -> Result<()> {
        self.strike_off(id)
    }
}

fn at_random() -> Result<()> {
    match fastrand::u32(..50_000) {
        0 => std::panic::resume_unwind(Box::new("at random")),
        1..250 => Err("at random".into()),
        _ => Ok(()),
    }
}

#[bolt]
async fn multiply(n: Number, out: &mut Output<Number>) -> Result<()> {
    for _ in 0..fastrand::u8(..4) {
        out.emit(n.clone()).await;
    }
    at_random()
}

/// Anchors one tuple to several. At times it drops a ticket, or keeps one past the timeout.
#[bolt(output = Number, tick = "50ms")]
#[derive(Default)]
struct Merge {
    #[transient]
    tickets: Vec<Ticket>,
    #[transient]
    forgotten: Vec<Ticket>,
}

impl RichBolt for Merge {
    type Input = Number;

    async fn execute(
        &mut self,
        _: Number,
        ticket: Ticket,
        out: &mut RichCollector<Self>,
    ) -> Result<()> {
        match fastrand::u32(..20_000) {
            0 => self.forgotten.push(ticket),
            1..20 => drop(ticket),
            20 => at_random()?,
            _ => self.tickets.push(ticket),
        }
        if self.forgotten.len() > 100 {
            self.forgotten.clear();
        }
        if self.tickets.len() >= 3 {
            self.tick(out).await
        } else {
            Ok(())
        }
    }

    async fn tick(&mut self, out: &mut RichCollector<Self>) -> Result<()> {
        out.emit(&self.tickets, Number { value: 0 }).await;
        self.tickets.drain(..).for_each(Ticket::ack);
        Ok(())
    }
}

#[bolt(concurrency = 32)]
async fn slow_sink(_: Number) -> Result<()> {
    tokio::time::sleep(Duration::from_millis(1)).await;
    at_random()
}

#[derive(Clone, Tuple)]
struct Large {
    bytes: Vec<u8>,
}

/// Takes 20 ms, and now and then longer than the timeout.
#[bolt]
async fn slow_store(_: Large) -> Result<()> {
    let millis = if fastrand::u16(..2_000) == 0 {
        7_000
    } else {
        20
    };
    tokio::time::sleep(Duration::from_millis(millis)).await;
    at_random()
}

async fn soak() -> Result<Run> {
    let pending = Arc::<Mutex<HashSet<u64>>>::default();
    let mut t = TopologyBuilder::new();
    t.config_mut().set_message_timeout(Duration::from_secs(5));
    let numbers = t
        .spout(
            "numbers",
            Audited {
                pending: pending.clone(),
            },
        )
        .parallelism(2)
        .output();
    let more = t
        .bolt("multiply", multiply())
        .parallelism(3)
        .shuffle(&numbers)
        .output();
    let fewer = t
        .bolt("merge", Merge::default())
        .parallelism(2)
        .fields(&more, Number::VALUE)
        .output();
    t.bolt("sink", slow_sink()).parallelism(2).shuffle(&fewer);
    let large = std::iter::repeat_with(|| Large {
        bytes: vec![1; 1 << 20],
    });
    let large = t.spout_iter("large", large).output();
    t.retry(&large, Retry::forever());
    t.bolt("store", slow_store()).shuffle(&large);
    let handle = t.build()?.start().await?;

    let mut resident = Vec::new();
    for _ in 0..MINUTES {
        tokio::time::sleep(MINUTE).await;
        resident.push(resident_kib()?);
    }
    let summary = handle.shutdown(MINUTE).await?;
    let (first, peak) = (resident[0], resident.iter().copied().fold(0.0, f64::max));
    let large = summary
        .stats()
        .component("large")
        .ok_or("no large tuples")?;
    let lost = pending.lock().unwrap().len() + large.pending as usize;
    if lost > 0 || !summary.is_drained() || peak > first * MOST_GROWTH {
        let drained = summary.is_drained();
        return Err(format!(
            "{lost} trees had no outcome; drained: {drained}; KiB by minute: {resident:?}"
        )
        .into());
    }
    let components = summary.stats().components();
    let failures = components[0].outputs[0]
        .outcomes
        .failures()
        .filter(|(_, count)| *count > 0);
    let run = Run::new(components[0].emitted() as f64, lost)
        .note("tuples of 1 MiB", large.acked() as f64)
        .note("KiB after a minute", first)
        .note("KiB at most", peak)
        .note(
            "restarts",
            components
                .iter()
                .map(|component| component.restarts)
                .sum::<u64>() as f64,
        );
    Ok(failures.fold(run, |run, (kind, count)| {
        run.note(kind.as_str(), count as f64)
    }))
}

fn resident_kib() -> Result<f64> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:"));
    Ok(line
        .ok_or("no VmRSS")?
        .trim_end_matches("kB")
        .trim()
        .parse()?)
}
