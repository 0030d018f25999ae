//! A topology in which nothing goes wrong, on two workers.

use std::io::Write;
use std::time::Duration;

use storm_core::Ticket;
use storm_core::prelude::*;
use storm_tests::{Case, Journal, Run};

use crate::parts::{Collect, Number, Numbers, Outcomes, sleep_millis, sorted};
use crate::values;

pub(crate) fn cases() -> Vec<Case> {
    vec![Case::both("routing", topology, check)]
}

const COUNT: u64 = 20_000;
const MAX_PENDING: u32 = 3_000;
const CALLS: u64 = 50;

/// Passes each number on directly, and its last digit by key.
#[bolt(streams(direct = Number, digits = Number))]
async fn relay(n: Number, cx: &TaskContext, out: &mut Collector<Self>) {
    let tasks = cx.tasks_of("direct").unwrap();
    let value = n.value % 10;
    out.digits.emit(Number { value }).await;
    out.direct.emit_direct(tasks[n.value as usize % 2], n).await;
}

/// Returns only when all calls are in flight at once.
#[bolt]
async fn meet(_: Number, journal: &Journal) {
    journal.note("meet", ());
    journal.reaches("meet", CALLS as usize).await;
}

#[bolt]
async fn print(n: Number) {
    println!("println {}", n.value);
    let mut descriptor = std::fs::File::options()
        .append(true)
        .open("/dev/stdout")
        .unwrap();
    descriptor
        .write_all(format!("descriptor {}\n", n.value).as_bytes())
        .unwrap();
    tracing::warn!("tracing {}", n.value);
}

/// Answers only on ticks, with a sum that is anchored to all its parts.
#[bolt(output = Number)]
struct SumOnTick {
    journal: Journal,
    /// Differs in every process that builds the topology.
    built_by: u32,
    #[transient]
    held: Vec<(u64, Ticket)>,
}

impl RichBolt for SumOnTick {
    type Input = Number;

    async fn prepare(&mut self, cx: &TaskContext, _: &mut RichCollector<Self>) -> Result<()> {
        let greeting: Option<String> = cx.config().get("app.greeting")?;
        self.journal.note("prepared", (self.built_by, greeting));
        sleep_millis(10).await;
        Ok(())
    }

    async fn execute(&mut self, n: Number, t: Ticket, _: &mut RichCollector<Self>) -> Result<()> {
        self.held.push((n.value, t));
        Ok(())
    }

    async fn tick(&mut self, out: &mut RichCollector<Self>) -> Result<()> {
        let (values, tickets): (Vec<_>, Vec<_>) = self.held.drain(..).unzip();
        let value = values.iter().sum();
        out.emit(&tickets, Number { value }).await;
        tickets.into_iter().for_each(Ticket::ack);
        Ok(())
    }
}

fn topology(journal: &Journal) -> Result<Topology> {
    let mut t = TopologyBuilder::new();
    t.config_mut().set_workers(2).set("app.greeting", "héllo");
    t.config_mut().set_max_spout_pending(MAX_PENDING);
    // The first trees wait while some thirty processes start.
    t.config_mut().set_message_timeout(Duration::from_secs(600));
    let collect = || Collect::new(journal);
    let all = t.spout("numbers", Numbers::new(journal, COUNT)).output();
    t.bolt("shuffle", collect()).parallelism(2).shuffle(&all);
    t.bolt("local", collect())
        .parallelism(2)
        .local_or_shuffle(&all);
    t.bolt("none", collect()).none(&all);
    t.bolt("all", collect()).parallelism(2).all(&all);
    t.bolt("global", collect()).parallelism(2).global(&all);
    let by_parity = |n: &Number, _, chosen: &mut Vec<usize>| chosen.push(n.value as usize % 2);
    t.bolt("custom", collect())
        .parallelism(2)
        .custom(&all, by_parity);

    // Two tasks in one executor.
    let relayed = t.bolt("relay", relay()).tasks(2).shuffle(&all).outputs();
    t.bolt("direct", collect())
        .parallelism(2)
        .direct(&relayed.direct);
    t.bolt("fields", collect())
        .parallelism(2)
        .fields(&relayed.digits, Number::VALUE);
    t.bolt("partial", collect())
        .parallelism(2)
        .partial_key(&relayed.digits, Number::VALUE);

    let sum = SumOnTick {
        journal: journal.clone(),
        built_by: std::process::id(),
        held: Vec::new(),
    };
    let sums = t
        .bolt("sum", sum)
        .tick(Duration::from_millis(50))
        .shuffle(&all)
        .output();
    t.bolt("sums", collect()).shuffle(&sums);

    let few = t
        .spout("few", Numbers::new(journal, CALLS))
        .parallelism(2)
        .output();
    t.bolt("meet", meet(journal.clone()))
        .concurrency(CALLS as usize)
        .shuffle(&few);
    if journal.is_on_storm() {
        let lines = t.spout("lines", Numbers::new(journal, 1_000)).output();
        t.bolt("print", print()).shuffle(&lines);
    }
    values::add_to(&mut t, journal);
    Ok(t.build()?)
}

fn check(run: &Run) {
    run.finish();
    let every = Vec::from_iter(0..COUNT);
    let [even, odd] = [0, 1].map(|first| Vec::from_iter((first..COUNT).step_by(2)));
    let shares = |bolt| Collect::shares(run, bolt);
    let together = |bolt| sorted(shares(bolt).concat());

    // One outcome each, although a number goes out in many packs.
    let outcomes = Outcomes::of(run, "numbers");
    assert_eq!((&outcomes.acked, &outcomes.failed), (&every, &Vec::new()));
    assert!(outcomes.most_pending <= MAX_PENDING as usize);

    for bolt in ["shuffle", "local", "none"] {
        assert_eq!(together(bolt), every, "{bolt}");
    }
    // Embedded, a task that the machine's other work holds up gets less.
    let least = run.storm().map_or(0, |_| COUNT as usize / 3);
    assert!(shares("shuffle").iter().all(|share| share.len() > least));
    assert_eq!(shares("all"), [every.clone(), every.clone()]);
    assert_eq!(shares("global"), [every.clone(), Vec::new()]);
    assert_eq!(shares("custom"), [even.clone(), odd.clone()]);
    assert_eq!(
        Vec::from_iter(shares("direct").into_iter().map(sorted)),
        [even, odd]
    );

    let digits = sorted(every.iter().map(|value| value % 10));
    assert_eq!(together("fields"), digits);
    assert_eq!(together("partial"), digits);
    let [left, right] = shares("fields").try_into().unwrap();
    assert!((0..10).all(|digit| left.contains(&digit) != right.contains(&digit)));

    assert_eq!(
        together("sums").iter().sum::<u64>(),
        every.iter().sum::<u64>()
    );
    let prepared = run.notes::<(u32, String)>("prepared");
    assert_eq!(prepared, [(std::process::id(), "héllo".to_owned())]);
    assert_eq!(Outcomes::of(run, "few").acked.len() as u64, CALLS);
    values::check(run);

    if let Some(storm) = run.storm() {
        assert!(shares("local").contains(&every), "it left its worker");
        assert_eq!(Outcomes::of(run, "lines").acked.len(), 1_000);
        let log = storm.log();
        for way in ["println", "descriptor", "tracing"] {
            let starts = log
                .lines()
                .filter_map(|line| Some(line.rsplit_once(' ')?.0));
            let lines = starts.filter(|start| start.ends_with(way));
            assert_eq!(lines.count(), 1_000, "{way}");
        }
        assert!(
            log.lines()
                .any(|line| line.contains("WARN") && line.ends_with("tracing 999"))
        );
        let info = storm.info();
        assert!(
            info.components
                .values()
                .all(|component| component.errors.is_empty())
        );
    }
}
