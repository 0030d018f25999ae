//! A bolt with two named, typed streams, and a bolt with two inputs.

use std::io::Write;
use std::time::Duration;

use clap::Parser;
use storm_core::prelude::*;

/// Sorts random numbers below 100 into two streams, and prints each stream's count every second.
#[derive(Parser)]
struct Args {
    /// Stop after this many seconds.
    #[arg(long, value_name = "N", default_value_t = 10)]
    seconds: u32,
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
async fn random_ints(out: &mut SpoutOutput<Number>) {
    let mut pace = tokio::time::interval(Duration::from_millis(1));
    loop {
        pace.tick().await;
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

#[tokio::main]
async fn main() -> Result<()> {
    let args = Args::parse();
    let mut t = TopologyBuilder::new();
    let numbers = t.spout("numbers", random_ints()).parallelism(2).output();
    let classify = Classify { threshold: 50 };
    let sorted = t
        .bolt("classify", classify)
        .parallelism(3)
        .shuffle(&numbers)
        .outputs();
    t.bolt("tally", Tally::default())
        .global(&sorted.ge_than.map(|_| Class::High))
        .global(&sorted.less_than.map(|_| Class::Low));

    let handle = t.build()?.start().await?;
    let time_is_up = tokio::time::sleep(Duration::from_secs(args.seconds.into()));
    handle
        .shutdown_on(time_is_up, Duration::from_secs(5))
        .await?;
    Ok(())
}
