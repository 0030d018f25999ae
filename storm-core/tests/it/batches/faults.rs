//! Exact counts under seeded errors, panics, delays, timeouts, stops and changes of parallelism.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use fastrand::Rng;
use storm_core::prelude::*;
use tokio::time::{sleep, timeout};

use crate::support::{crash, millis, secs};

#[derive(Clone)]
pub(crate) struct Faults {
    random: Arc<Mutex<Rng>>,
    strikes: bool,
}

impl Faults {
    fn seeded(seed: u64) -> Self {
        Self {
            random: Arc::new(Mutex::new(Rng::with_seed(seed))),
            strikes: true,
        }
    }

    #[cfg(feature = "redis")]
    pub(crate) fn none() -> Self {
        Self {
            strikes: false,
            ..Self::seeded(0)
        }
    }

    fn pick(&self, range: Range<u64>) -> u64 {
        self.random.lock().unwrap().u64(range)
    }

    /// Each kind of fault comes once in `calls`.
    async fn strike(&self, calls: u64) -> Result<()> {
        match self.pick(0..calls) {
            _ if !self.strikes => {}
            0 => return Err("no".into()),
            1 => crash(),
            2 => sleep(secs(31)).await,
            3..10 => sleep(millis(self.pick(0..900))).await,
            _ => {}
        }
        Ok(())
    }
}

#[derive(Clone, Tuple)]
struct Item {
    key: u64,
    n: u64,
    attempt: (u64, u64),
}

fn key_of(n: u64) -> u64 {
    // Some keys are in every batch, and some in one.
    if n.is_multiple_of(3) { n } else { n % 7 }
}

fn name(attempt: Attempt) -> (u64, u64) {
    (attempt.txid(), attempt.id())
}

fn check_attempt(item: &Item, own: (u64, u64)) -> Result<()> {
    match item.attempt == own {
        true => Ok(()),
        false => Err(Error::from(format!("{own:?} got a tuple of {:?}", item.attempt)).fatal()),
    }
}

#[spout(output = Item)]
struct Numbers<const OPAQUE: bool> {
    end: u64,
    #[shared]
    faults: Faults,
}

impl<const OPAQUE: bool> BatchSpout for Numbers<OPAQUE> {
    type Plan = Range<u64>;

    const OPAQUE: bool = OPAQUE;

    async fn plan(&mut self, previous: Option<&Range<u64>>) -> Result<NextBatch<Range<u64>>> {
        self.faults.strike(100).await?;
        let start = previous.map_or(0, |range| range.end);
        Ok(match self.faults.pick(0..20) {
            _ if start == self.end => NextBatch::End,
            0 => NextBatch::Wait(millis(10)),
            size => NextBatch::Ready(start..self.end.min(start + size - 1)),
        })
    }

    async fn emit(
        &mut self,
        range: Range<u64>,
        attempt: Attempt,
        cx: &TaskContext,
        out: &mut Collector<Self>,
    ) -> Result<()> {
        for n in range.skip(cx.task_index()).step_by(cx.task_count()) {
            let (key, attempt) = (key_of(n), name(attempt));
            out.emit(Item { key, n, attempt }).await;
            self.faults.strike(1_000).await?;
        }
        Ok(())
    }

    async fn committed(&mut self, _: &Range<u64>) -> Result<()> {
        self.faults.strike(50).await
    }
}

/// Passes some items on at once, and the others at the end.
#[bolt(output = Item)]
struct Relay {
    #[shared]
    faults: Faults,
    #[transient]
    own: (u64, u64),
    #[transient]
    kept: Vec<Item>,
}

impl BatchBolt for Relay {
    type Input = Item;

    async fn prepare(&mut self, attempt: Attempt, _: &TaskContext) -> Result<()> {
        self.own = name(attempt);
        self.faults.strike(300).await
    }

    async fn execute(&mut self, item: Item, out: &mut Collector<Self>) -> Result<()> {
        check_attempt(&item, self.own)?;
        match item.n % 2 {
            0 => out.emit(item).await,
            _ => self.kept.push(item),
        }
        self.faults.strike(1_000).await
    }

    async fn finish_batch(&mut self, out: &mut Collector<Self>) -> Result<()> {
        for item in self.kept.drain(..) {
            out.emit(item).await;
        }
        self.faults.strike(300).await
    }
}

/// Lists the numbers of each key, batch by batch.
#[bolt]
struct List {
    #[shared]
    faults: Faults,
    #[transient]
    own: (u64, u64),
}

impl TransactionalBolt for List {
    type Input = Item;
    type Key = u64;
    type Change = Vec<u64>;
    type Value = Vec<u64>;

    async fn prepare(&mut self, attempt: Attempt, _: &TaskContext) -> Result<()> {
        self.own = name(attempt);
        Ok(())
    }

    async fn execute(&mut self, item: Item, seen: &mut Vec<u64>) -> Result<()> {
        check_attempt(&item, self.own)?;
        seen.push(item.n);
        self.faults.strike(1_000).await
    }

    async fn apply(
        &mut self,
        mut seen: Vec<u64>,
        all: &mut Entry<'_, u64, Vec<u64>>,
    ) -> Result<()> {
        seen.sort_unstable();
        all.or_default().extend(seen);
        self.faults.strike(300).await
    }

    async fn finish_batch(
        &mut self,
        _: &State<u64, Vec<u64>>,
        _: &mut Collector<Self>,
    ) -> Result<()> {
        self.faults.strike(40).await
    }
}

/// Files `0..end` by key, with this many tasks that emit, relay and store.
pub(crate) fn counting<const OPAQUE: bool>(
    store: &Store,
    faults: &Faults,
    end: u64,
    tasks: [usize; 3],
) -> TopologyBuilder {
    let mut t = TopologyBuilder::new();
    t.store(store.clone());
    let (faults, own) = (|| faults.clone(), (0, 0));
    let numbers = t.batch_spout(
        "numbers",
        Numbers::<OPAQUE> {
            end,
            faults: faults(),
        },
    );
    let numbers = numbers.parallelism(tasks[0]).output();
    let relay = t.bolt(
        "relay",
        Relay {
            faults: faults(),
            own,
            kept: Vec::new(),
        },
    );
    let items = relay.parallelism(tasks[1]).shuffle(&numbers).output();
    let list = t.bolt(
        "list",
        List {
            faults: faults(),
            own,
        },
    );
    list.parallelism(tasks[2]).fields(&items, Item::KEY);
    t
}

/// Each number is there once, and in order.
pub(crate) async fn assert_exact(store: &Store, end: u64) {
    let mut expected = HashMap::<u64, Vec<u64>>::new();
    (0..end).for_each(|n| expected.entry(key_of(n)).or_default().push(n));
    assert_eq!(store.read("list").await.unwrap(), expected);
}

async fn survive<const OPAQUE: bool>() {
    const END: u64 = 300;
    let (mut stops, mut failures) = (0, 0);
    for seed in 0..4 {
        println!("seed {seed}");
        let (store, faults) = (Store::memory(), Faults::seeded(seed));
        for run in 0.. {
            assert!(run < 200, "it makes no progress");
            let tasks = [(); 3].map(|()| faults.pick(1..4) as usize);
            let mut t = counting::<OPAQUE>(&store, &faults, END, tasks);
            t.config_mut().set_queue_size(1 << faults.pick(0..8));
            let handle = t.build().unwrap().start().await.unwrap();
            // Some runs have time for the rest, so that a stall would show.
            let is_last = run > 0 && faults.pick(0..5) == 0;
            let life = if is_last {
                secs(9_000)
            } else {
                millis(faults.pick(0..40_000))
            };
            let has_ended = timeout(life, handle.wait()).await.is_ok();
            assert!(has_ended || !is_last, "the topology stalled");
            let summary = handle.shutdown(secs(0)).await.unwrap();
            failures += (summary.stats().component("numbers-coordinator").unwrap()).failed();
            if has_ended {
                break;
            }
            stops += 1;
        }
        assert_exact(&store, END).await;
    }
    assert!(
        stops > 0 && failures > 10,
        "{stops} stops, {failures} failures"
    );
}

#[tokio::test(start_paused = true)]
async fn transactional_state_survives() {
    survive::<false>().await;
}

#[tokio::test(start_paused = true)]
async fn opaque_state_survives() {
    survive::<true>().await;
}
