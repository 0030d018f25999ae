//! Spout, identity, sink: the cost of the framework and nothing else.

use std::cell::RefCell;
use std::hint::black_box;
use std::rc::Rc;
use std::sync::mpsc::{Sender, channel};

use storm_benches::harness::{Run, Workload};
use storm_benches::timely_peer::on_timely;
use storm_benches::word_count::run_acked;
use storm_benches::{on_tokio, threads};
use storm_core::prelude::*;

use crate::mpsc_chain;

const TUPLES: u64 = 20_000_000;

pub fn workload() -> Workload {
    Workload::new("tuples per second")
        .contender("ours", || Run::timed(TUPLES, ours))
        .contender("mpsc", || {
            Run::timed(TUPLES, || on_tokio(with_mpsc(TUPLES)))
        })
        .contender("timely", || Run::timed(TUPLES, with_timely))
        .contender("renoir", || Run::timed(TUPLES, with_renoir))
        .contender("loop", || {
            Run::timed(TUPLES, || Ok((0..TUPLES).map(black_box).sum::<u64>()))
        })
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

/// Runs `count` tracked numbers from `sources` tasks through what `wire` adds, and gives the total of its sums.
pub fn sum_with(
    count: u64,
    sources: usize,
    wire: impl FnOnce(&mut TopologyBuilder, StreamRef<Number>, &Sender<u64>),
) -> Result<u64> {
    let (sender, sums) = channel();
    let mut t = TopologyBuilder::new();
    let numbers = t
        .spout_iter("numbers", (0..count).map(|value| Number { value }))
        .parallelism(sources)
        .output();
    wire(&mut t, numbers, &sender);
    run_acked(t, "numbers")?;
    Ok(sums.try_iter().sum())
}

/// Each component has a task for each thread, as timely has.
fn ours() -> Result<u64> {
    sum_with(TUPLES, threads(), |t, numbers, sums| {
        let same = t
            .bolt("identity", identity())
            .parallelism(threads())
            .shuffle(&numbers)
            .output();
        t.bolt("sum", Sum::new(sums))
            .parallelism(threads())
            .shuffle(&same);
    })
}

pub async fn with_mpsc(count: u64) -> Result<u64> {
    Ok(
        mpsc_chain::sum(mpsc_chain::forward(mpsc_chain::source(0..count)), |value| {
            value
        })
        .await?,
    )
}

/// Each worker makes a share, and both edges exchange, as the topology's do.
fn with_timely() -> Result<u64> {
    use timely::dataflow::channels::pact::Exchange as Pact;
    use timely::dataflow::operators::vec::Map;
    use timely::dataflow::operators::{Exchange, Operator};

    let sums = on_timely(
        |index, peers| (index as u64..TUPLES).step_by(peers),
        |numbers, sum: Rc<RefCell<u64>>| {
            let same = numbers.exchange(|value| value >> 1).map(|value| value);
            same.sink(Pact::new(|value: &u64| *value), "sum", move |(input, _)| {
                input.for_each(|_, values| *sum.borrow_mut() += values.iter().sum::<u64>());
            });
        },
    )?;
    Ok(sums.into_iter().sum())
}

fn with_renoir() -> Result<u64> {
    use renoir::prelude::*;

    let context = StreamContext::new(RuntimeConfig::local(threads() as u64)?);
    let numbers = context
        .stream_iter(0..TUPLES)
        .batch_mode(BatchMode::fixed(1024));
    let same = numbers.shuffle().map(|value| value);
    let sum = same.fold(0, |sum, value| *sum += value).collect_vec();
    context.execute_blocking();
    Ok(sum.get().into_iter().flatten().sum())
}
