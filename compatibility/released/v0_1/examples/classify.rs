//! A bolt with two named, typed streams, and a bolt with two inputs.

use std::io::Write;
use std::pin::pin;
use std::process::ExitCode;
use std::time::Duration;

use futures_util::StreamExt;
use serde::{Deserialize, Serialize};
use storm_cluster::CommandLine;
use storm_core::prelude::*;
use crate::v0_1::examples::timed::Timed;

/// Sorts random numbers below 100 into two streams, and prints each stream's count every second.
#[derive(clap::Args, Serialize, Deserialize)]
struct Args {
    #[command(flatten)]
    time: Timed,
}

#[derive(Clone, Tuple)]
struct Number {
    #[tuple(rename = "randomInt")]
    value: i32,
}

#[derive(Clone, Tuple)]
struct Gt {
    gt: i32,
}

#[derive(Clone, Tuple)]
struct Lt {
    lt: i32,
}

#[spout]
async fn random_ints(out: &mut SpoutOutput<Number>, time: &Timed) {
    let mut pace = pin!(time.every(Duration::from_millis(1)));
    while pace.next().await.is_some() {
        let value = fastrand::i32(0..100);
        out.emit_tracked(Number { value }, ()).await;
    }
}

#[bolt(streams(ge_than(id = "geThan") = Gt, less_than(id = "lessThan") = Lt))]
struct Classify {
    threshold: i32,
}

impl BasicBolt for Classify {
    type Input = Number;

    async fn execute(&mut self, n: Number, out: &mut Collector<Self>) -> Result<()> {
        if n.value >= self.threshold {
            out.ge_than.emit(Gt { gt: n.value }).await;
        } else {
            out.less_than.emit(Lt { lt: n.value }).await;
        }
        Ok(())
    }
}

enum Class {
    High,
    Low,
}

#[bolt(tick = "1s")]
#[derive(Default)]
struct Tally {
    #[transient]
    high: u64,
    #[transient]
    low: u64,
}

impl BasicBolt for Tally {
    type Input = Class;

    async fn execute(&mut self, class: Class, _: &mut Collector<Self>) -> Result<()> {
        match class {
            Class::High => self.high += 1,
            Class::Low => self.low += 1,
        }
        Ok(())
    }

    async fn tick(&mut self, _: &mut Collector<Self>) -> Result<()> {
        writeln!(
            std::io::stdout(),
            "geThan\t{}\nlessThan\t{}",
            self.high,
            self.low
        )
        .map_err(|error| Error::from(error).fatal())
    }

    async fn cleanup(&mut self, out: &mut Collector<Self>) -> Result<()> {
        self.tick(out).await
    }
}

fn topology(args: Args) -> Result<Topology> {
    let mut t = TopologyBuilder::new();
    let numbers = t
        .spout("numbers", random_ints(args.time))
        .parallelism(2)
        .output();
    let classify = Classify { threshold: 50 };
    let sorted = t
        .bolt("classify", classify)
        .parallelism(3)
        .shuffle(&numbers)
        .outputs();
    t.bolt("tally", Tally::default())
        .global(&sorted.ge_than.map(|_| Class::High))
        .global(&sorted.less_than.map(|_| Class::Low));
    Ok(t.build()?)
}

pub fn main() -> ExitCode {
    CommandLine::new(topology)
        .before_submit(|args: &mut Args| {
            args.time.on_storm = true;
            Ok(())
        })
        .main()
}
