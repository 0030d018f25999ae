//! Every way to fail, with packing off.

use std::time::Duration;

use storm_core::prelude::*;
use storm_core::{DeadLetter, FailureKind, Retry, Ticket};
use storm_tests::{Case, Journal, Run};

use crate::parts::{Collect, Number, Numbers, Outcomes, sorted};

pub(crate) fn cases() -> Vec<Case> {
    vec![Case::both("failures", topology, check)]
}

#[bolt]
async fn picky(n: Number, journal: &Journal) -> Result<()> {
    journal.note("picky", std::process::id());
    match n.value {
        3 => Err("three is refused".into()),
        6 => panic!("six is worse"),
        _ => Ok(()),
    }
}

/// Takes five inputs, and emits children with no anchor, with one and with two.
#[bolt(output = Number, holds_inputs)]
struct Anchor {
    #[transient]
    tickets: Vec<Ticket>,
}

impl RichBolt for Anchor {
    type Input = Number;

    async fn execute(&mut self, n: Number, t: Ticket, out: &mut RichCollector<Self>) -> Result<()> {
        self.tickets.push(t);
        if let [_, one, left, right, _] = &self.tickets[..] {
            out.emit_unanchored(n.clone()).await;
            out.emit(one, n.clone()).await;
            out.emit([left, right], n).await;
            self.tickets.drain(..).for_each(Ticket::ack);
        }
        Ok(())
    }
}

#[bolt]
async fn refuse(_: Number, journal: &Journal, cx: &TaskContext) -> Result<()> {
    journal.note(cx.component_id(), ());
    Err("refused".into())
}

/// Drops the tickets of odd numbers, and ticks all the while.
#[bolt(tick = "20ms")]
struct Careless;

impl RichBolt for Careless {
    type Input = Number;

    async fn execute(&mut self, n: Number, t: Ticket, _: &mut RichCollector<Self>) -> Result<()> {
        if n.value.is_multiple_of(2) {
            t.ack();
        }
        Ok(())
    }
}

#[spout]
async fn untracked(out: &mut SpoutOutput<Number>) {
    for value in 0..100 {
        out.emit(Number { value }).await;
    }
}

#[bolt]
pub(crate) async fn bury(letter: DeadLetter<Number>, journal: &Journal) {
    journal.note("dead", (letter.tuple.value, letter.attempts));
}

pub(crate) fn quick_retries(times: u32) -> Retry {
    Retry::times(times).backoff(Duration::from_millis(10), Duration::from_millis(50))
}

fn topology(journal: &Journal) -> Result<Topology> {
    let mut t = TopologyBuilder::new();
    t.config_mut().set("rust.packing", false);
    // No failure below may be a timeout, and the test gives up sooner.
    t.config_mut().set_message_timeout(Duration::from_secs(600));

    let ten = t.spout("ten", Numbers::new(journal, 10)).output();
    t.bolt("picky", picky(journal.clone())).shuffle(&ten);

    let five = t.spout("five", Numbers::new(journal, 5)).output();
    let anchor = Anchor {
        tickets: Vec::new(),
    };
    let children = t.bolt("anchor", anchor).shuffle(&five).output();
    t.bolt("children", refuse(journal.clone()))
        .shuffle(&children);

    let hundred = t.spout("hundred", Numbers::new(journal, 100)).output();
    let loose = t.spout("untracked", untracked()).output();
    t.bolt("careless", Careless)
        .shuffle(&hundred)
        .shuffle(&loose);
    t.bolt("loose", Collect::new(journal)).shuffle(&loose);

    let one = t.spout("one", Numbers::new(journal, 1)).output();
    let dead = t.retry(&one, quick_retries(5));
    t.bolt("attempts", refuse(journal.clone())).shuffle(&one);
    t.bolt("bury", bury(journal.clone())).shuffle(&dead);
    Ok(t.build()?)
}

fn check(run: &Run) {
    run.finish();
    let ten = Outcomes::of(run, "ten");
    assert_eq!(ten.acked.len(), 8);
    assert_eq!(
        ten.failed,
        [(3, FailureKind::Failed), (6, FailureKind::Panicked)]
    );
    let processes = run.notes::<u32>("picky");
    assert_eq!(processes, [processes[0]; 10], "the panic cost the process");

    let five = Outcomes::of(run, "five");
    assert_eq!(
        (five.failed_values(), five.acked),
        (vec![1, 2, 3], vec![0, 4])
    );
    assert_eq!(run.count("children"), 3);

    let hundred = Outcomes::of(run, "hundred");
    assert_eq!(hundred.failed_values(), sorted((1..100).step_by(2)));
    assert_eq!(hundred.acked, sorted((0..100).step_by(2)));
    assert_eq!(Collect::shares(run, "loose"), [sorted(0..100)]);

    assert_eq!(run.count("attempts"), 6);
    assert_eq!(run.notes::<(u64, u32)>("dead"), [(0, 6)]);
    assert_eq!(Outcomes::of(run, "one").failed_values(), [0]);

    if let Some(storm) = run.storm() {
        storm.await_error("picky", "three is refused");
        storm.await_error("picky", "six is worse");
        // Half of its inputs are untracked, and their tickets count too.
        run.until("`status` has an outcome for every input", || {
            let careless = &storm.info().components["careless"];
            (careless.executed, careless.acked, careless.failed) == (200, 100, 100)
        });
        run.until("`status` has the spout's trees", || {
            let hundred = &storm.info().components["hundred"];
            (hundred.acked, hundred.failed, hundred.executed) == (50, 50, 0)
        });
    }
}
