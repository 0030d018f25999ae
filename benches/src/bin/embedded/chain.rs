//! Spout, identity, sink: the cost of the framework and nothing else.

use std::sync::mpsc::{Sender, channel};

use storm_benches::harness::{Run, Workload};
use storm_benches::on_tokio;
use storm_benches::word_count::run_acked;
use storm_core::prelude::*;
use tokio::sync::mpsc;

const TUPLES: u64 = 20_000_000;
/// The size of every peer's channels.
pub const CHANNEL: usize = 1024;

pub fn workload() -> Workload {
    Workload::new("tuples per second")
        .contender("ours", || Run::timed(TUPLES, ours))
        .contender("mpsc", || Run::timed(TUPLES, || on_tokio(with_mpsc())))
}

#[derive(Clone, Tuple)]
pub struct Number {
    pub value: u64,
}

#[bolt]
pub async fn identity(n: Number, out: &mut Output<Number>) {
    out.emit(n).await;
}

#[bolt]
pub struct Sum {
    #[transient]
    sum: u64,
    #[shared]
    sums: Sender<u64>,
}

impl Sum {
    pub fn new(sums: &Sender<u64>) -> Self {
        Self {
            sum: 0,
            sums: sums.clone(),
        }
    }
}

impl BasicBolt for Sum {
    type Input = Number;

    async fn execute(&mut self, n: Number, _: &mut Collector<Self>) -> Result<()> {
        self.sum += n.value;
        Ok(())
    }

    async fn cleanup(&mut self, _: &mut Collector<Self>) -> Result<()> {
        Ok(self.sums.send(self.sum)?)
    }
}

/// Runs `count` tracked numbers through what `wire` adds, and gives the total of its sums.
pub fn sum_with(
    count: u64,
    wire: impl FnOnce(&mut TopologyBuilder, StreamRef<Number>, &Sender<u64>),
) -> Result<u64> {
    let (sender, sums) = channel();
    let mut t = TopologyBuilder::new();
    let numbers = t
        .spout_iter("numbers", (0..count).map(|value| Number { value }))
        .output();
    wire(&mut t, numbers, &sender);
    run_acked(t, "numbers")?;
    Ok(sums.try_iter().sum())
}

fn ours() -> Result<u64> {
    sum_with(TUPLES, |t, numbers, sums| {
        let same = t.bolt("identity", identity()).shuffle(&numbers).output();
        t.bolt("sum", Sum::new(sums)).shuffle(&same);
    })
}

/// A task that sends each of `items`.
pub fn mpsc_source<T: Send + 'static>(
    items: impl Iterator<Item = T> + Send + 'static,
) -> mpsc::Receiver<T> {
    let (sender, receiver) = mpsc::channel(CHANNEL);
    tokio::spawn(async move {
        for item in items {
            if sender.send(item).await.is_err() {
                break;
            }
        }
    });
    receiver
}

/// A task that passes each item on.
pub fn mpsc_forward<T: Send + 'static>(mut input: mpsc::Receiver<T>) -> mpsc::Receiver<T> {
    let (sender, receiver) = mpsc::channel(CHANNEL);
    tokio::spawn(async move {
        while let Some(item) = input.recv().await
            && sender.send(item).await.is_ok()
        {}
    });
    receiver
}

/// A task that sums what `value` makes of each item.
pub fn mpsc_sum<T: Send + 'static>(
    mut input: mpsc::Receiver<T>,
    value: impl Fn(T) -> u64 + Send + 'static,
) -> tokio::task::JoinHandle<u64> {
    tokio::spawn(async move {
        let mut sum = 0;
        while let Some(item) = input.recv().await {
            sum += value(item);
        }
        sum
    })
}

async fn with_mpsc() -> Result<u64> {
    Ok(mpsc_sum(mpsc_forward(mpsc_source(0..TUPLES)), |value| value).await?)
}
