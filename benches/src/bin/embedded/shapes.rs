//! Variations on the chain: four subscribers, a rich bolt, and large tuples.

use storm_benches::harness::{Run, Workload};
use storm_benches::on_tokio;
use storm_core::prelude::*;
use tokio::sync::mpsc;

use crate::chain::{self, Number, Sum, sum_with};
use crate::mpsc_chain::{self, CHANNEL};

const TUPLES: u64 = 5_000_000;
const SUBSCRIBERS: usize = 4;
const LARGE_TUPLES: u64 = 1_000_000;
const PAYLOAD: usize = 1024;

pub fn fan_out() -> Workload {
    let ours = || {
        sum_with(TUPLES, 1, |t, numbers, sums| {
            for index in 0..SUBSCRIBERS {
                t.bolt(format!("sum{index}"), Sum::new(sums))
                    .shuffle(&numbers);
            }
        })
    };
    Workload::new("spout tuples per second")
        .contender("ours", move || Run::timed(TUPLES, ours))
        .contender("mpsc", || {
            Run::timed(TUPLES, || on_tokio(fan_out_with_mpsc()))
        })
}

async fn fan_out_with_mpsc() -> Result<u64> {
    let (senders, receivers): (Vec<_>, Vec<_>) =
        (0..SUBSCRIBERS).map(|_| mpsc::channel(CHANNEL)).unzip();
    let sums: Vec<_> = receivers
        .into_iter()
        .map(|input| mpsc_chain::sum(input, |value| value))
        .collect();
    tokio::spawn(async move {
        for value in 0..TUPLES {
            for sender in &senders {
                let _ = sender.send(value).await;
            }
        }
    });
    let mut total = 0;
    for sum in sums {
        total += sum.await?;
    }
    Ok(total)
}

#[bolt(output = Number)]
struct RichIdentity;

impl RichBolt for RichIdentity {
    type Input = Number;

    async fn execute(
        &mut self,
        n: Number,
        ticket: Ticket,
        out: &mut RichCollector<Self>,
    ) -> Result<()> {
        out.emit(&ticket, n).await;
        ticket.ack();
        Ok(())
    }
}

pub fn rich() -> Workload {
    let ours = || {
        sum_with(TUPLES, 1, |t, numbers, sums| {
            let same = t.bolt("identity", RichIdentity).shuffle(&numbers).output();
            t.bolt("sum", Sum::new(sums)).shuffle(&same);
        })
    };
    Workload::new("tuples per second")
        .contender("ours", move || Run::timed(TUPLES, ours))
        .contender("mpsc", || {
            Run::timed(TUPLES, || on_tokio(chain::with_mpsc(TUPLES)))
        })
}

#[derive(Clone, Tuple)]
struct Blob {
    bytes: Vec<u8>,
}

fn blobs() -> impl Iterator<Item = Blob> + Clone {
    (0..LARGE_TUPLES).map(|n| Blob {
        bytes: vec![n as u8 | 1; PAYLOAD],
    })
}

fn checksum(blob: Blob) -> u64 {
    u64::from(blob.bytes[0]) + u64::from(blob.bytes[PAYLOAD - 1])
}

#[bolt]
async fn pass(blob: Blob, out: &mut Output<Blob>) {
    out.emit(blob).await;
}

pub fn payload() -> Workload {
    let ours = || {
        let (sender, sums) = std::sync::mpsc::channel();
        let mut t = TopologyBuilder::new();
        let blobs = t.spout_iter("blobs", blobs()).output();
        let same = t.bolt("pass", pass()).shuffle(&blobs).output();
        t.bolt("sum", Sum::new(&sender))
            .shuffle(&same.map(|blob| Number {
                value: checksum(blob),
            }));
        storm_benches::word_count::run_acked(t, "blobs")?;
        Ok(sums.try_iter().sum::<u64>())
    };
    let with_mpsc = async || {
        Ok(mpsc_chain::sum(mpsc_chain::forward(mpsc_chain::source(blobs())), checksum).await?)
    };
    Workload::new("tuples of 1 KiB per second")
        .contender("ours", move || Run::timed(LARGE_TUPLES, ours))
        .contender("mpsc", move || {
            Run::timed(LARGE_TUPLES, || on_tokio(with_mpsc()))
        })
}
