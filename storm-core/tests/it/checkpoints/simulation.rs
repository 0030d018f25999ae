//! Random topologies with every kind of bolt, which die at each write in turn, against a plain model.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use fastrand::Rng;
use storm_core::state::Timer;

use super::*;

const LENGTH: i64 = 100;
const LAG: i64 = 30;

/// Its time is its name too.
#[derive(Clone, Debug, Tuple)]
struct Event {
    key: u8,
    at: i64,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Tuple)]
struct Row {
    kind: String,
    key: u8,
    times: Vec<i64>,
}

fn row(kind: &str, key: u8, times: impl IntoIterator<Item = i64>) -> Row {
    let mut times = Vec::from_iter(times);
    times.sort_unstable();
    Row {
        kind: kind.into(),
        key,
        times,
    }
}

/// Makes a few calls of a life fail or panic.
#[derive(Clone)]
struct Chaos(Arc<Mutex<(Rng, u32)>>);

impl Chaos {
    fn check(&self) -> Result<()> {
        let mut guard = self.0.lock().unwrap();
        let (random, left) = &mut *guard;
        if *left == 0 || random.u32(..60) > 0 {
            return Ok(());
        }
        *left -= 1;
        if random.bool() {
            drop(guard);
            crash();
        }
        Err("chaos".into())
    }

    async fn delay(&self) -> Result<()> {
        let delay = self.0.lock().unwrap().0.u64(..12).saturating_sub(8);
        tokio::time::sleep(millis(delay)).await;
        self.check()
    }
}

#[spout(output = Event)]
struct Partitions {
    #[shared]
    all: Arc<Vec<Vec<Event>>>,
    #[transient]
    next: BTreeMap<usize, usize>,
}

impl Spout for Partitions {
    type Item = Option<usize>;
    type Id = ();

    const RESUMES: bool = true;

    async fn open(
        &mut self,
        cx: &TaskContext,
    ) -> Result<impl Stream<Item = Option<usize>> + 'static> {
        let mut turns = Vec::new();
        for partition in (cx.task_index()..self.all.len()).step_by(cx.task_count()) {
            let next = cx.positions().get(&partition.to_string())?.unwrap_or(0);
            self.next.insert(partition, next);
            turns.extend((next..self.all[partition].len()).map(|index| (index / 4, partition)));
        }
        turns.sort_unstable();
        let turns = stream::iter(turns).then(async |(_, partition)| {
            tokio::time::sleep(millis(7)).await;
            Some(partition)
        });
        Ok(stream::iter([None]).chain(turns))
    }

    async fn next(&mut self, turn: Option<usize>, out: &mut SpoutCollector<Self>) -> Result<()> {
        let Some(partition) = turn else {
            self.next
                .keys()
                .for_each(|&partition| out.add_partition(partition as u64));
            return Ok(());
        };
        let next = self.next.entry(partition).or_default();
        let event = self.all[partition][*next].clone();
        *next += 1;
        out.emit_from(partition as u64, event, Some(())).await;
        Ok(())
    }

    fn save_positions(&mut self, positions: &mut Positions) -> Result<()> {
        self.next
            .iter()
            .try_for_each(|(partition, next)| positions.set(partition.to_string(), next))
    }
}

#[bolt]
async fn basic(event: Event, out: &mut Output<Event>, #[shared] chaos: &Chaos) -> Result<()> {
    out.emit(event).await;
    chaos.delay().await
}

#[bolt(output = Event)]
struct Concurrent(#[shared] Chaos);

impl ConcurrentBolt for Concurrent {
    type Input = Event;

    async fn execute(&self, event: Event, out: &mut Collector<Self>) -> Result<()> {
        self.0.delay().await?;
        out.emit(event).await;
        Ok(())
    }
}

/// Passes its inputs on in threes.
#[bolt(output = Event)]
struct Rich {
    #[shared]
    chaos: Chaos,
    #[transient]
    held: Vec<(Event, Ticket)>,
}

impl RichBolt for Rich {
    type Input = Event;

    async fn execute(
        &mut self,
        event: Event,
        ticket: Ticket,
        out: &mut RichCollector<Self>,
    ) -> Result<()> {
        self.chaos.check()?;
        self.held.push((event, ticket));
        match self.held.len() {
            3 => self.exhausted(out).await,
            _ => Ok(()),
        }
    }

    async fn exhausted(&mut self, out: &mut RichCollector<Self>) -> Result<()> {
        for (event, ticket) in std::mem::take(&mut self.held) {
            out.emit(&ticket, event).await;
            ticket.ack();
        }
        Ok(())
    }
}

#[bolt(output = Event)]
struct Unique(#[shared] Chaos);

impl StatefulBolt for Unique {
    type Input = Event;
    type Key = i64;
    type Value = ();

    async fn execute(
        &mut self,
        event: Event,
        seen: &mut Entry<'_, i64, ()>,
        out: &mut Collector<Self>,
    ) -> Result<()> {
        if seen.get().is_none() {
            seen.insert(());
            out.emit(event).await;
        }
        self.0.check()
    }
}

#[bolt(output = Row)]
struct Fold(#[shared] Chaos);

impl FoldBolt for Fold {
    type Input = Event;
    type Key = u8;
    type Accumulator = Vec<i64>;

    fn fold(&mut self, times: &mut Vec<i64>, event: &Event) -> Result<()> {
        times.push(event.at);
        self.0.check()
    }

    fn merge(&mut self, times: &mut Vec<i64>, later: &Vec<i64>) {
        times.extend(later);
    }

    async fn finish(
        &mut self,
        key: &u8,
        _: Bounds,
        times: Vec<i64>,
        out: &mut Collector<Self>,
    ) -> Result<()> {
        out.emit(row("window", *key, times)).await;
        self.0.check()
    }
}

#[bolt(output = Row)]
struct Keep(#[shared] Chaos);

impl WindowedBolt for Keep {
    type Input = Event;
    type Key = u8;

    async fn execute(
        &mut self,
        window: Window<'_, Event, u8>,
        out: &mut Collector<Self>,
    ) -> Result<()> {
        if !window.is_empty() {
            out.emit(row(
                "window",
                *window.key(),
                window.iter().map(|event| event.at),
            ))
            .await;
        }
        self.0.check()
    }
}

/// Makes tumbling windows by hand.
#[bolt(output = Row)]
struct Timers(#[shared] Chaos);

impl StatefulBolt for Timers {
    type Input = Event;
    type Key = u8;
    type Value = Vec<i64>;

    async fn execute(
        &mut self,
        event: Event,
        times: &mut Entry<'_, u8, Vec<i64>>,
        _: &mut Collector<Self>,
    ) -> Result<()> {
        times.or_default().push(event.at);
        times.set_timer(Timer::at_event_time((event.at / LENGTH + 1) * LENGTH));
        self.0.check()
    }

    async fn on_timer(
        &mut self,
        timer: Timer,
        times: &mut Entry<'_, u8, Vec<i64>>,
        out: &mut Collector<Self>,
    ) -> Result<()> {
        let due = Vec::from_iter(times.or_default().extract_if(.., |at| *at < timer.millis()));
        out.emit(row("timer", *times.key(), due)).await;
        self.0.check()
    }
}

#[derive(Clone, Copy, Debug)]
enum Shape {
    Sliding(i64),
    Session(i64),
    Count(u32),
}

#[derive(Debug)]
struct Plan {
    partitions: Arc<Vec<Vec<Event>>>,
    hops: Vec<u8>,
    shape: Shape,
    is_fold: bool,
    has_timers: bool,
    has_join: bool,
    failures: u32,
    interval: Duration,
}

impl Plan {
    fn random(random: &mut Rng) -> Self {
        let (mut partitions, mut at) = (vec![Vec::new(); random.usize(1..=3)], 0);
        for _ in 0..random.usize(15..40) {
            at += random.i64(1..25);
            let (event, partition) = (
                Event {
                    key: random.u8(..3),
                    at,
                },
                random.usize(..partitions.len()),
            );
            for _ in 0..random.u8(4..=9) / 4 {
                partitions[partition].push((at + random.i64(0..LAG), event.clone()));
            }
        }
        partitions
            .iter_mut()
            .for_each(|events| events.sort_by_key(|(arrival, _)| *arrival));
        let in_order =
            |events: Vec<(i64, Event)>| events.into_iter().map(|(_, event)| event).collect();
        Self {
            partitions: Arc::new(partitions.into_iter().map(in_order).collect()),
            hops: (0..random.usize(..3)).map(|_| random.u8(..3)).collect(),
            shape: [
                Shape::Sliding(LENGTH),
                Shape::Sliding(LENGTH / 2),
                Shape::Session(60),
                Shape::Count(3),
            ][random.usize(..4)],
            is_fold: random.bool(),
            has_timers: random.bool(),
            has_join: random.bool(),
            failures: [0, 3][random.usize(..2)],
            interval: millis(random.u64(30..120)),
        }
    }

    fn model(&self) -> Vec<Row> {
        let mut rows = Vec::new();
        for key in 0..3 {
            let mut all = Vec::from_iter(
                self.partitions
                    .iter()
                    .flatten()
                    .filter(|it| it.key == key)
                    .map(|it| it.at),
            );
            all.sort_unstable();
            all.dedup();
            let window = |times: &[i64]| row("window", key, times.iter().copied());
            match self.shape {
                Shape::Session(gap) => rows.extend(all.chunk_by(|a, b| b - a < gap).map(window)),
                Shape::Count(size) => rows.extend(all.chunks(size as usize).map(window)),
                Shape::Sliding(slide) => rows.extend((-2..40).filter_map(|index| {
                    let span = index * slide..index * slide + LENGTH;
                    let times = Vec::from_iter(all.iter().copied().filter(|at| span.contains(at)));
                    (!times.is_empty()).then(|| window(&times))
                })),
            }
            for times in all.chunk_by(|a, b| a / LENGTH == b / LENGTH) {
                rows.extend(
                    self.has_timers
                        .then(|| row("timer", key, times.iter().copied())),
                );
                let pairs = times
                    .iter()
                    .flat_map(|a| times.iter().map(move |b| row("join", key, [*a, *b])));
                rows.extend(pairs.filter(|_| self.has_join));
            }
        }
        self.comparable(rows)
    }

    /// Which records share a window of a count depends on their order, so only the sizes are compared.
    fn comparable(&self, mut rows: Vec<Row>) -> Vec<Row> {
        if matches!(self.shape, Shape::Count(_)) {
            for window in Vec::from_iter(rows.extract_if(.., |row| row.kind == "window")) {
                rows.push(row("size", window.key, [window.times.len() as i64]));
                rows.extend(
                    window
                        .times
                        .iter()
                        .map(|&at| row("member", window.key, [at])),
                );
            }
        }
        rows.sort();
        rows
    }

    /// Each life has other parallelisms.
    fn topology(&self, random: &mut Rng, world: &World, table: &Table<Row>) -> Topology {
        let chaos = Chaos(Arc::new(Mutex::new((random.fork(), self.failures))));
        let mut tasks = || random.usize(1..=3);
        let mut t = checkpointed(&world.store());
        t.checkpoints(self.interval);
        let source = Partitions {
            all: self.partitions.clone(),
            next: BTreeMap::new(),
        };
        let mut events = t.spout("events", source).parallelism(tasks()).output();
        t.event_time(&events, |event| event.at)
            .lag(millis(LAG as u64));
        for (index, kind) in self.hops.iter().enumerate() {
            let (id, chaos) = (format!("hop-{index}"), chaos.clone());
            events = match kind {
                0 => t
                    .bolt(id, basic(chaos))
                    .parallelism(tasks())
                    .shuffle(&events)
                    .output(),
                1 => t
                    .bolt(id, Concurrent(chaos))
                    .parallelism(tasks())
                    .shuffle(&events)
                    .output(),
                _ => t
                    .bolt(
                        id,
                        Rich {
                            chaos,
                            held: Vec::new(),
                        },
                    )
                    .parallelism(tasks())
                    .shuffle(&events)
                    .output(),
            };
        }
        let events = t
            .bolt("unique", Unique(chaos.clone()))
            .parallelism(tasks())
            .fields(&events, Event::AT)
            .output();
        macro_rules! windows {
            ($bolt:expr) => {{
                let bolt = t
                    .bolt("windows", $bolt)
                    .parallelism(tasks())
                    .fields(&events, Event::KEY);
                match self.shape {
                    Shape::Sliding(slide) => {
                        bolt.sliding_window(millis(LENGTH as u64), millis(slide as u64))
                    }
                    Shape::Session(gap) => bolt.session_window(millis(gap as u64)),
                    Shape::Count(size) => bolt.tumbling_window(Span::Count(size)).processing_time(),
                }
                .output()
            }};
        }
        let mut results = vec![if self.is_fold {
            windows!(Fold(chaos.clone()))
        } else {
            windows!(Keep(chaos.clone()))
        }];
        if self.has_timers {
            results.push(
                t.bolt("timers", Timers(chaos.clone()))
                    .parallelism(tasks())
                    .fields(&events, Event::KEY)
                    .output(),
            );
        }
        if self.has_join {
            let copies = t.bolt("copy", basic(chaos)).shuffle(&events).output();
            let join = t
                .join("join", &events, Event::KEY)
                .inner(&copies, Event::KEY);
            let join = join.select(|a, b| row("join", a.key, [a.at, b.at]));
            results.push(
                join.tumbling_window(millis(LENGTH as u64))
                    .parallelism(tasks())
                    .output(),
            );
        }
        let sink = t.bolt("table", table.clone()).parallelism(tasks());
        results.iter().fold(sink, |sink, rows| sink.shuffle(rows));
        t.build().unwrap()
    }

    /// Gives whether the topology has ended. Dropping its runtime leaves it no last word.
    fn live(
        &self,
        seed: u64,
        last_step: Option<u64>,
        world: &World,
        table: &Table<Row>,
    ) -> Result<bool> {
        world.begin_life(seed, last_step);
        let topology = self.topology(&mut Rng::with_seed(seed), world, table);
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_time()
            .start_paused(true)
            .build()?;
        runtime.block_on(async {
            tokio::select! {
                ended = tokio::time::timeout(secs(600), topology.run()) => Ok(ended?.map(|_| true)?),
                () = world.death() => Ok(false),
            }
        })
    }

    /// The first life dies at `step`, and some later ones early, in their recovery.
    fn check(&self, seed: u64, step: Option<u64>) -> u64 {
        let (world, mut random) = (
            World::default(),
            Rng::with_seed(seed ^ (step.unwrap_or(0) << 32)),
        );
        let (table, mut life) = (Table::new(&world), (seed, step));
        let about = format!(
            "seed {seed}, step {step:?}: {:?}",
            Self {
                partitions: Arc::default(),
                hops: self.hops.clone(),
                ..*self
            }
        );
        while !self.live(life.0, life.1, &world, &table).expect(&about) {
            life = (
                random.u64(..),
                (random.u8(..3) == 0).then(|| random.u64(..50)),
            );
        }
        assert_eq!(
            self.comparable(table.content().rows.clone()),
            self.model(),
            "{about}"
        );
        world.steps()
    }
}

#[test]
fn a_death_at_any_step_changes_no_result() {
    let seeds = std::env::var("STORM_TEST_SEEDS").map_or(8, |count| count.parse().unwrap());
    for seed in 0..seeds {
        let plan = Plan::random(&mut Rng::with_seed(seed));
        let steps = plan.check(seed, None);
        assert!(steps > 10);
        for step in 0..steps {
            plan.check(seed, Some(step));
        }
    }
}

#[test]
fn many_topologies_survive_failures_and_a_death() {
    for seed in 1_000..1_150 {
        Plan::random(&mut Rng::with_seed(seed)).check(seed, Some(seed % 75));
    }
}
