//! Each record has its own outcome, though records travel in packs.

use std::collections::BTreeSet;
use std::process::Command;
use std::time::Duration;

use storm_core::prelude::*;
use storm_core::{DeadLetter, FailureKind};
use storm_tests::{Case, Journal, Run};

use crate::failures::quick_retries;
use crate::parts::{Collect, Number, Numbers, Outcomes, sorted};

pub(crate) fn cases() -> Vec<Case> {
    vec![
        Case::both("outcomes", topology, check),
        Case::on_storm("aborts", aborts, check_aborts),
        Case::on_storm("no-ackers", no_ackers, check_no_ackers),
    ]
}

const COUNT: u64 = 2_000;
const FAN_OUT: usize = 4;
const MIXED: u64 = 300;
const WINDOW: u64 = 100;
const WINDOWS: u64 = 15;
const BAD_WINDOW: u64 = 11;
const HELD: usize = 40;

fn is_bad(value: u64) -> bool {
    value % 100 == 7
}

#[bolt]
async fn twice(n: Number, out: &mut Output<Number>) {
    out.emit(n.clone()).await;
    out.emit(n).await;
}

#[bolt]
async fn picky(n: Number, out: &mut Output<Number>) -> Result<()> {
    if is_bad(n.value) {
        return Err("it ends in 07".into());
    }
    out.emit(n).await;
    Ok(())
}

#[derive(Clone, Tuple)]
struct Padded {
    bytes: Vec<u8>,
}

#[bolt]
async fn pad(_: Number, out: &mut Output<Padded>) {
    let bytes = vec![0; 500];
    out.emit(Padded { bytes }).await;
}

#[bolt]
struct Refuse;

impl RichBolt for Refuse {
    type Input = Padded;

    async fn execute(&mut self, _: Padded, t: Ticket, _: &mut RichCollector<Self>) -> Result<()> {
        t.fail();
        Ok(())
    }
}

#[bolt]
async fn bury(letter: DeadLetter<Number>, journal: &Journal) {
    let why = letter.failure.to_string();
    journal.note("dead", (letter.tuple.value, letter.attempts, why));
}

/// Emits the index of each window.
#[bolt(output = Number)]
struct Index;

impl WindowedBolt for Index {
    type Input = Number;
    type Key = ();

    async fn execute(
        &mut self,
        window: Window<'_, Number>,
        out: &mut Collector<Self>,
    ) -> Result<()> {
        let value = window.bounds().start() as u64 / WINDOW;
        out.emit(Number { value }).await;
        Ok(())
    }
}

#[bolt]
async fn judge(window: Number) -> Result<()> {
    match window.value {
        BAD_WINDOW => Err("a bad window".into()),
        _ => Ok(()),
    }
}

/// Acks in groups, and lacks `holds_inputs`.
#[bolt]
struct Unmarked {
    #[transient]
    tickets: Vec<Ticket>,
}

impl RichBolt for Unmarked {
    type Input = Number;

    async fn execute(&mut self, _: Number, t: Ticket, _: &mut RichCollector<Self>) -> Result<()> {
        self.tickets.push(t);
        if self.tickets.len() == HELD {
            self.tickets.drain(..HELD - 3).for_each(Ticket::ack);
        }
        Ok(())
    }

    async fn exhausted(&mut self, _: &mut RichCollector<Self>) -> Result<()> {
        self.tickets.drain(..).for_each(Ticket::ack);
        Ok(())
    }
}

fn topology(journal: &Journal) -> Result<Topology> {
    let mut t = TopologyBuilder::new();
    (t.config_mut().set_workers(2))
        .set_message_timeout(Duration::from_secs(600))
        .set("topology.executor.receive.buffer.size", 16)
        .set("topology.transfer.buffer.size", 16);
    let numbers = |count| Numbers::new(journal, count);

    let some = t.spout("some", numbers(COUNT)).parallelism(2).output();
    let dead = t.retry(&some, quick_retries(2));
    let doubled = t.bolt("twice", twice()).shuffle(&some).output();
    let picked = t.bolt("picky", picky()).parallelism(2);
    let picked = picked.fields(&doubled, Number::VALUE).output();
    t.bolt("picked", Collect::new(journal)).shuffle(&picked);
    t.bolt("bury", bury(journal.clone())).shuffle(&dead);

    // Data fills the queues one way while notices come the other.
    let all = t
        .spout("all", numbers(COUNT))
        .max_pending(COUNT as u32)
        .output();
    let padded = t.bolt("pad", pad()).config("rust.pack.max.records", 16);
    let padded = padded.shuffle(&all).output();
    t.bolt("refuse", Refuse).parallelism(FAN_OUT).all(&padded);

    // One finished record that stayed pending would be enough to stall it.
    let timed = t.spout("timed", numbers(WINDOW * WINDOWS));
    let timed = timed.max_pending(WINDOW as u32 + 1).output();
    let indices = (t.bolt("index", Index).parallelism(2))
        .tumbling_window(Duration::from_millis(WINDOW))
        .event_time(|n| n.value as i64)
        .include_start();
    let indices = indices.shuffle(&timed).output();
    t.bolt("judge", judge()).shuffle(&indices);

    let mixed = t
        .spout("mixed", numbers(MIXED))
        .max_pending(HELD as u32)
        .output();
    let doubled = t.bolt("before-plain", twice()).shuffle(&mixed).output();
    let plain = t.bolt("plain", picky()).config("rust.plain.inputs", true);
    plain.shuffle(&doubled);
    t.bolt(
        "unmarked",
        Unmarked {
            tickets: Vec::new(),
        },
    )
    .shuffle(&mixed);
    Ok(t.build()?)
}

fn check(run: &Run) {
    let outcomes = |spout, tasks| {
        run.until(&format!("`{spout}` has closed"), || {
            run.count(spout) == tasks
        });
        Outcomes::of(run, spout)
    };
    let only = |reason: &str| BTreeSet::from([reason.to_owned()]);
    let bad = |count| sorted((0..count).filter(|&value| is_bad(value)));
    let good = |count| sorted((0..count).filter(|&value| !is_bad(value)));

    let some = outcomes("some", 2);
    assert_eq!(
        (some.failed_values(), &some.acked),
        (bad(COUNT), &good(COUNT))
    );
    let why = "failed by picky: it ends in 07";
    assert_eq!(some.reasons, only(why));
    let mut letters = run.notes::<(u64, u32, String)>("dead");
    letters.sort();
    let expected = bad(COUNT)
        .into_iter()
        .map(|value| (value, 3, why.to_owned()));
    assert_eq!(letters, Vec::from_iter(expected));
    run.until("`picked` has cleaned up", || run.count("picked") == 1);
    let picked = sorted(Collect::shares(run, "picked").concat());
    assert_eq!(
        picked,
        sorted(good(COUNT).repeat(2)),
        "a neighbour ran again"
    );

    let all = outcomes("all", 1);
    assert_eq!(all.failed_values(), sorted(0..COUNT));
    assert_eq!(all.reasons, only("failed by refuse"));

    let timed = outcomes("timed", 1);
    let bad_window = BAD_WINDOW * WINDOW..(BAD_WINDOW + 1) * WINDOW;
    assert_eq!(timed.failed_values(), sorted(bad_window));
    assert_eq!(timed.acked.len() as u64, (WINDOWS - 1) * WINDOW);
    assert_eq!(timed.reasons, only("failed by judge: a bad window"));
    assert_eq!(timed.most_pending as u64, WINDOW + 1);

    let mixed = outcomes("mixed", 1);
    assert_eq!(
        (mixed.failed_values(), mixed.acked),
        (bad(MIXED), good(MIXED))
    );

    if let Some(storm) = run.storm() {
        let executed = || storm.info().components["index"].acked_storm_tuples;
        run.until("Storm has counted the packs", || executed() > WINDOWS);
        let info = storm.info();
        assert!(
            info.components["timed"].acked_storm_tuples < WINDOW * WINDOWS / 3,
            "{info:?}"
        );
        let is_ours = |id: &String| id.starts_with(['~', '#']);
        assert!(!info.components.keys().any(is_ours), "{info:?}");
        assert!(
            !info.components["picky"].emitted.keys().any(is_ours),
            "{info:?}"
        );
    }
}

const POISON: u64 = 77;
const AROUND_POISON: u64 = 200;

#[bolt]
async fn abort(n: Number) {
    if n.value == POISON {
        std::process::exit(3);
    }
}

fn aborts(journal: &Journal) -> Result<Topology> {
    let mut t = TopologyBuilder::new();
    (t.config_mut().set_workers(2))
        .set_message_timeout(Duration::from_secs(600))
        .set("topology.eventlogger.executors", 2);
    let numbers = Numbers::new(journal, AROUND_POISON).after_ready(1);
    // Whichever logger gets the spout's events, it is in another worker than one of the tasks.
    let numbers = t.spout("numbers", numbers).parallelism(2).output();
    let dead = t.retry(&numbers, quick_retries(1));
    let doubled = t.bolt("twice", twice()).shuffle(&numbers).output();
    t.bolt("abort", abort()).shuffle(&doubled);
    t.bolt("bury", bury(journal.clone())).shuffle(&dead);
    Ok(t.build()?)
}

fn check_aborts(run: &Run) {
    let storm = run.storm().unwrap();
    let class_path = format!(
        "{}:{}",
        crate::languages::storm_jars(),
        std::env::var("STORM_CONF_DIR").unwrap()
    );
    crate::languages::run(
        Command::new("java")
            .args(["-XX:TieredStopAtLevel=1", "-cp", &class_path])
            .arg(concat!(
                env!("CARGO_MANIFEST_DIR"),
                "/fixtures/java/Debug.java"
            ))
            .arg("aborts"),
    );
    run.note("ready", ());

    run.until("the spout has closed", || run.count("numbers") == 2);
    let outcomes = Outcomes::of(run, "numbers");
    assert_eq!(outcomes.failed, [(POISON, FailureKind::Unknown)]);
    assert_eq!(outcomes.acked.len() as u64, AROUND_POISON - 1);
    let letters = run.notes::<(u64, u32, String)>("dead");
    assert!(matches!(letters[..], [(POISON, 2, _)]), "{letters:?}");

    run.until("the spout's emits are logged", || {
        storm.events().contains(",numbers,")
    });
    assert_eq!(storm.log().matches("Launching worker for").count(), 2);
}

fn no_ackers(journal: &Journal) -> Result<Topology> {
    let mut t = TopologyBuilder::new();
    t.config_mut().set_ackers(0);
    let numbers = t
        .spout("numbers", Numbers::new(journal, COUNT))
        .max_pending(10)
        .output();
    let picked = t.bolt("picky", picky()).shuffle(&numbers).output();
    t.bolt("picked", Collect::new(journal)).shuffle(&picked);
    Ok(t.build()?)
}

fn check_no_ackers(run: &Run) {
    run.finish();
    assert_eq!(Outcomes::of(run, "numbers").acked, sorted(0..COUNT));
    let good = sorted((0..COUNT).filter(|&value| !is_bad(value)));
    assert_eq!(Collect::shares(run, "picked"), [good]);
}
