//! Random partitions, delays, parallel hops, chained windows, failures and restarts, against a plain
//! model. Each record has a time of its own, which is its name too.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fastrand::Rng;

use super::parts::{Acked, Step, late_in, script};
use super::*;
use crate::support::{Log, crash, millis, secs};

const LAG: i64 = 40;
const SECOND_LENGTH: i64 = 150;

/// Decides, for all components of a run, which calls go wrong.
#[derive(Clone)]
struct Chaos {
    random: Arc<Mutex<Rng>>,
    one_in: u32,
}

impl Chaos {
    fn strikes(&self, rarer_by: u32) -> bool {
        self.one_in > 0 && self.random.lock().unwrap().u32(..self.one_in * rarer_by) == 0
    }

    fn check(&self) -> Result<()> {
        if self.strikes(20) {
            crash();
        }
        if self.strikes(1) {
            Err("chaos".into())
        } else {
            Ok(())
        }
    }

    async fn delay(&self) {
        let delay = self.random.lock().unwrap().u64(..30).saturating_sub(20);
        tokio::time::sleep(millis(delay)).await;
    }
}

#[bolt]
async fn hop(seen: Seen, out: &mut Output<Seen>, #[shared] chaos: &Chaos) -> Result<()> {
    chaos.delay().await;
    chaos.check()?;
    out.emit(seen).await;
    Ok(())
}

#[bolt(output = Seen)]
struct ConcurrentHop {
    #[shared]
    chaos: Chaos,
}

impl ConcurrentBolt for ConcurrentHop {
    type Input = Seen;

    async fn execute(&self, seen: Seen, out: &mut Collector<Self>) -> Result<()> {
        self.chaos.delay().await;
        self.chaos.check()?;
        out.emit(seen).await;
        Ok(())
    }
}

#[bolt]
async fn wrap(event: Event, out: &mut Output<Seen>) {
    out.emit(Seen {
        key: event.key,
        all: vec![event.at],
        ..Seen::default()
    })
    .await;
}

fn union(key: u8, bounds: Bounds, all: BTreeSet<i64>) -> Seen {
    let (start, end, all) = (bounds.start(), bounds.end(), all.into_iter().collect());
    Seen {
        key,
        start,
        end,
        all,
        ..Seen::default()
    }
}

#[bolt(output = Seen)]
struct UniteFolding {
    #[shared]
    chaos: Chaos,
}

impl FoldBolt for UniteFolding {
    type Input = Seen;
    type Key = u8;
    type Accumulator = BTreeSet<i64>;

    fn fold(&mut self, all: &mut BTreeSet<i64>, seen: &Seen) -> Result<()> {
        self.chaos.check()?;
        all.extend(&seen.all);
        Ok(())
    }

    fn merge(&mut self, all: &mut BTreeSet<i64>, later: &BTreeSet<i64>) {
        all.extend(later);
    }

    async fn finish(
        &mut self,
        key: &u8,
        bounds: Bounds,
        all: BTreeSet<i64>,
        out: &mut Collector<Self>,
    ) -> Result<()> {
        self.chaos.check()?;
        out.emit(union(*key, bounds, all)).await;
        Ok(())
    }
}

#[bolt(output = Seen)]
struct UniteKeeping {
    #[shared]
    chaos: Chaos,
}

impl WindowedBolt for UniteKeeping {
    type Input = Seen;
    type Key = u8;

    async fn execute(
        &mut self,
        window: Window<'_, Seen, u8>,
        out: &mut Collector<Self>,
    ) -> Result<()> {
        self.chaos.check()?;
        let all = window.iter().flat_map(|seen| seen.all.iter().copied());
        out.emit(union(*window.key(), window.bounds(), all.collect()))
            .await;
        Ok(())
    }
}

#[bolt]
async fn keep(seen: Seen, #[shared] chaos: &Chaos, #[shared] kept: &Log<Seen>) -> Result<()> {
    chaos.delay().await;
    chaos.check()?;
    kept.push(seen);
    Ok(())
}

#[derive(Clone, Copy, Debug)]
enum Shape {
    Sliding(i64, i64),
    Session(i64),
}

#[derive(Debug)]
struct Plan {
    tasks: Vec<Vec<Step>>,
    hops: Vec<bool>,
    /// Each with whether it is a fold.
    windows: Vec<(Shape, bool)>,
    one_in: u32,
    restarts: usize,
}

type Windows = BTreeMap<(u8, i64, i64), BTreeSet<i64>>;

impl Plan {
    fn random(random: &mut Rng) -> Self {
        let mut partitions = vec![Vec::new(); random.usize(1..=4)];
        let mut time = 0;
        for _ in 0..random.usize(20..150) {
            time += random.i64(1..12);
            let partition = random.usize(..partitions.len());
            partitions[partition].push((
                time + random.i64(0..=LAG),
                Step::Emit(partition as u64, random.u8(..3), time),
            ));
        }
        let mut tasks = vec![Vec::new(); random.usize(1..=partitions.len().min(2))];
        let count = tasks.len();
        for (index, task) in tasks.iter_mut().enumerate() {
            let mut own = Vec::from_iter(partitions.iter_mut().skip(index).step_by(count));
            task.extend(
                (index..)
                    .step_by(count)
                    .take(own.len())
                    .map(|id| Step::Add(id as u64)),
            );
            own.iter_mut()
                .for_each(|records| records.sort_by_key(|(arrival, _)| -arrival));
            while own.iter().any(|records| !records.is_empty()) {
                let chosen = random.usize(..own.len());
                task.extend((0..random.usize(1..20)).map_while(|_| Some(own[chosen].pop()?.1)));
                task.push(Step::Sleep(millis(random.u64(..200))));
            }
        }
        let slide = random.i64(2..6) * 10;
        let shape = match random.u8(..3) {
            0 => Shape::Sliding(slide, slide),
            1 => Shape::Sliding(random.i64(10..120), slide),
            _ => Shape::Session(random.i64(10..40)),
        };
        let mut windows = vec![(shape, random.bool())];
        if matches!(shape, Shape::Sliding(..)) && random.bool() {
            windows.push((Shape::Sliding(SECOND_LENGTH, SECOND_LENGTH), random.bool()));
        }
        let is_durable = windows.iter().all(|(_, is_fold)| *is_fold);
        Self {
            tasks,
            hops: (0..random.usize(..3)).map(|_| random.bool()).collect(),
            windows,
            one_in: [0, 15, 60][random.usize(..3)],
            restarts: if is_durable { random.usize(..4) } else { 0 },
        }
    }

    fn model(&self) -> Windows {
        let records = self.tasks.iter().flatten().filter_map(|step| match *step {
            Step::Emit(_, key, at) => Some((key, at, BTreeSet::from([at]))),
            _ => None,
        });
        let (mut inputs, mut windows) = (Vec::from_iter(records), Windows::new());
        for (shape, _) in &self.windows {
            inputs.sort();
            windows.clear();
            for (key, time, names) in inputs {
                match *shape {
                    Shape::Sliding(length, slide) => {
                        for end in (time + 1..=time + length).filter(|end| end % slide == 0) {
                            windows
                                .entry((key, end - length, end))
                                .or_default()
                                .extend(&names);
                        }
                    }
                    Shape::Session(gap) => {
                        let open = windows
                            .last_entry()
                            .filter(|last| last.key().0 == key && time < last.key().2);
                        let ((_, start, _), mut all) =
                            open.map_or(((key, time, 0), BTreeSet::new()), |it| it.remove_entry());
                        all.extend(names);
                        windows.insert((key, start, time + gap), all);
                    }
                }
            }
            inputs = windows
                .iter()
                .map(|(&(key, _, end), all)| (key, end - 1, all.clone()))
                .collect();
        }
        windows
    }

    fn topology(
        &self,
        random: &mut Rng,
        chaos: &Chaos,
        acked: &Acked,
        kept: &Log<Seen>,
    ) -> TopologyBuilder {
        let mut t = TopologyBuilder::new();
        let events = script(&mut t, "events", self.tasks.clone(), acked);
        t.event_time(&events, |event| event.at)
            .lag(millis(LAG as u64));
        let mut stream = t.bolt("wrap", wrap()).shuffle(&events).output();
        for (index, &is_concurrent) in self.hops.iter().enumerate() {
            let (id, tasks, chaos) = (format!("hop-{index}"), random.usize(1..4), chaos.clone());
            stream = match is_concurrent {
                true => t
                    .bolt(id, ConcurrentHop { chaos })
                    .parallelism(tasks)
                    .shuffle(&stream)
                    .output(),
                false => t
                    .bolt(id, hop(chaos))
                    .parallelism(tasks)
                    .shuffle(&stream)
                    .output(),
            };
        }
        for (index, &(shape, is_fold)) in self.windows.iter().enumerate() {
            let (id, tasks, chaos) = (format!("window-{index}"), random.usize(1..4), chaos.clone());
            macro_rules! add {
                ($bolt:expr) => {{
                    let bolt = t
                        .bolt(id, $bolt)
                        .parallelism(tasks)
                        .fields(&stream, Seen::KEY);
                    match shape {
                        Shape::Sliding(length, slide) => {
                            bolt.sliding_window(millis(length as u64), millis(slide as u64))
                        }
                        Shape::Session(gap) => bolt.session_window(millis(gap as u64)),
                    }
                    .output()
                }};
            }
            stream = if is_fold {
                add!(UniteFolding { chaos })
            } else {
                add!(UniteKeeping { chaos })
            };
        }
        t.bolt("keep", keep(chaos.clone(), kept.clone()))
            .global(&stream);
        t
    }
}

async fn check(seed: u64) {
    let random = &mut Rng::with_seed(seed);
    let plan = Plan::random(random);
    let chaos = Chaos {
        random: Arc::new(Mutex::new(random.fork())),
        one_in: plan.one_in,
    };
    let (store, acked, kept) = (Store::memory(), Acked::default(), Log::default());
    let about = format!(
        "seed {seed}: {:?}",
        (&plan.hops, &plan.windows, plan.one_in, plan.restarts)
    );
    for restarts_left in (0..=plan.restarts).rev() {
        let mut t = plan.topology(random, &chaos, &acked, &kept);
        t.store(store.clone());
        let handle = t.build().unwrap().start().await.unwrap();
        let life = if restarts_left == 0 {
            secs(100_000)
        } else {
            millis(random.u64(..600))
        };
        let (summary, has_ended) = match tokio::time::timeout(life, handle.wait()).await {
            Ok(ended) => (ended, true),
            Err(_) if restarts_left == 0 => panic!("{about} has stalled"),
            Err(_) => (
                handle
                    .suspend(if random.bool() {
                        secs(60)
                    } else {
                        Duration::ZERO
                    })
                    .await,
                false,
            ),
        };
        assert_eq!(late_in(summary.expect(&about).stats()), 0, "{about}");
        if has_ended {
            break;
        }
    }

    let (model, mut last) = (plan.model(), Windows::new());
    for seen in kept.all() {
        let (window, all) = (
            (seen.key, seen.start, seen.end),
            BTreeSet::from_iter(seen.all),
        );
        let was_whole = last.contains_key(&window) && last.get(&window) == model.get(&window);
        assert!(
            !was_whole || all == model[&window],
            "{about}: a part of {window:?} follows the whole"
        );
        last.insert(window, all);
    }
    for (window, all) in &model {
        assert_eq!(
            last.remove(window).as_ref(),
            Some(all),
            "{about}: {window:?}"
        );
    }
    // A session that a replay has extended has other bounds.
    let has_sessions = matches!(plan.windows[0].0, Shape::Session(_));
    for (window, all) in last {
        assert!(
            has_sessions && model.values().any(|whole| whole.is_superset(&all)),
            "{about}: {window:?}"
        );
    }
}

#[test]
fn no_record_is_late_and_the_last_result_of_each_window_is_whole() {
    let seeds = std::env::var("STORM_TEST_SEEDS").map_or(120, |count| count.parse().unwrap());
    for seed in 0..seeds {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        runtime
            .enable_time()
            .start_paused(true)
            .build()
            .unwrap()
            .block_on(check(seed));
    }
}
