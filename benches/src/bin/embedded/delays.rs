//! How long a tuple takes at a low rate, and how long a saturated topology keeps others waiting.

use std::sync::mpsc::{Sender, channel};
use std::time::{Duration, Instant};

use storm_benches::harness::{Run, Workload};
use storm_benches::on_tokio;
use storm_core::prelude::*;

use crate::chain::{Number, Sum, identity};
use crate::mpsc_chain::{self, CHANNEL};

const SAMPLES: usize = 2_000;
const PERIOD: Duration = Duration::from_millis(1);

fn p99(delays: Vec<Duration>) -> Run {
    Run::p99(delays, ())
}

pub fn latency() -> Workload {
    Workload::new("µs from emit to arrival, p99")
        .contender("ours", || on_tokio(our_latency()).map(p99))
        .contender("mpsc", || on_tokio(mpsc_latency()).map(p99))
}

#[derive(Clone, Tuple)]
#[tuple(local)]
struct Stamp {
    sent: Instant,
}

#[spout]
async fn stamps(out: &mut SpoutOutput<Stamp>) {
    let mut pace = tokio::time::interval(PERIOD);
    for _ in 0..SAMPLES {
        pace.tick().await;
        out.emit_tracked(
            Stamp {
                sent: Instant::now(),
            },
            (),
        )
        .await;
    }
}

#[bolt]
async fn pass(stamp: Stamp, out: &mut Output<Stamp>) {
    out.emit(stamp).await;
}

#[bolt]
async fn arrive(stamp: Stamp, #[shared] delays: &Sender<Duration>) -> Result<()> {
    Ok(delays.send(stamp.sent.elapsed())?)
}

async fn our_latency() -> Result<Vec<Duration>> {
    let (sender, delays) = channel();
    let mut t = TopologyBuilder::new();
    let stream = t.spout("stamps", stamps()).output();
    let stream = t.bolt("first", pass()).shuffle(&stream).output();
    let stream = t.bolt("second", pass()).shuffle(&stream).output();
    t.bolt("third", arrive(sender)).shuffle(&stream);
    t.build()?.run().await?;
    Ok(delays.try_iter().collect())
}

async fn mpsc_latency() -> Result<Vec<Duration>> {
    let (sender, stamps) = tokio::sync::mpsc::channel(CHANNEL);
    tokio::spawn(async move {
        let mut pace = tokio::time::interval(PERIOD);
        for _ in 0..SAMPLES {
            pace.tick().await;
            let _ = sender.send(Instant::now()).await;
        }
    });
    let mut arrivals = mpsc_chain::forward(mpsc_chain::forward(stamps));
    let third = tokio::spawn(async move {
        let mut delays = Vec::with_capacity(SAMPLES);
        while let Some(sent) = arrivals.recv().await {
            delays.push(sent.elapsed());
        }
        delays
    });
    Ok(third.await?)
}

pub fn neighbour() -> Workload {
    Workload::new("µs that another task's 1 ms timer is late, p99")
        .rounds(3)
        .contender("ours", || on_tokio(beside_ours()).map(p99))
        .contender("mpsc", || on_tokio(beside_mpsc()).map(p99))
        .contender("alone", || on_tokio(lateness()).map(p99))
}

/// It includes tokio's rounding up to a whole millisecond, which `alone` shows.
async fn lateness() -> Result<Vec<Duration>> {
    let timer = tokio::spawn(async {
        let mut delays = Vec::with_capacity(SAMPLES);
        for _ in 0..SAMPLES {
            let deadline = Instant::now() + PERIOD;
            tokio::time::sleep_until(deadline.into()).await;
            delays.push(deadline.elapsed());
        }
        delays
    });
    Ok(timer.await?)
}

async fn beside_ours() -> Result<Vec<Duration>> {
    let (sums, _receiver) = channel();
    let mut t = TopologyBuilder::new();
    let numbers = t
        .spout_iter("numbers", std::iter::repeat(Number { value: 1 }))
        .output();
    let same = t.bolt("identity", identity()).shuffle(&numbers).output();
    t.bolt("sum", Sum::new(&sums)).shuffle(&same);
    let _running = t.build()?.start().await?;
    lateness().await
}

async fn beside_mpsc() -> Result<Vec<Duration>> {
    let _running = mpsc_chain::sum(
        mpsc_chain::forward(mpsc_chain::source(std::iter::repeat(1))),
        |value| value,
    );
    lateness().await
}
