//! Packing changes no answer: not for a poison record, a huge one, a held one or a plain one.

use std::time::Duration;

use storm_core::Ticket;
use storm_core::prelude::*;
use storm_tests::{Case, Journal, Run};

use crate::failures::{bury, quick_retries};
use crate::parts::{Number, Numbers, Outcomes, sorted};
use crate::values;

pub(crate) fn cases() -> Vec<Case> {
    vec![Case::both("packs", topology, check)]
}

const COUNT: u64 = 3_000;
const POISON: u64 = 1_234;
const HUGE: u64 = 77;
const GROUP: usize = 7;

#[derive(Clone, Tuple)]
struct Blob {
    bytes: Vec<u8>,
}

#[bolt]
async fn twice(n: Number, out: &mut Output<Number>) {
    out.emit(n.clone()).await;
    out.emit(n).await;
}

#[bolt]
async fn choke(n: Number) -> Result<()> {
    match n.value {
        POISON => Err("poison".into()),
        _ => Ok(()),
    }
}

#[bolt]
async fn inflate(n: Number, out: &mut Output<Blob>) {
    let bytes = vec![0; if n.value == HUGE { 2 << 20 } else { 10 }];
    out.emit(Blob { bytes }).await;
}

#[bolt]
async fn discard(_: Blob) {}

/// Acks in groups, so it nearly always holds some inputs.
#[bolt(holds_inputs)]
struct Groups {
    #[transient]
    tickets: Vec<Ticket>,
}

impl RichBolt for Groups {
    type Input = Number;

    async fn execute(&mut self, _: Number, t: Ticket, _: &mut RichCollector<Self>) -> Result<()> {
        self.tickets.push(t);
        if self.tickets.len() > GROUP {
            self.tickets.drain(..GROUP).for_each(Ticket::ack);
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
    t.config_mut().set_message_timeout(Duration::from_secs(600));
    // Even within one worker, every tuple then goes through Kryo.
    t.config_mut()
        .set("topology.testing.always.try.serialize", true);

    let numbers = t.spout("poisoned", Numbers::new(journal, COUNT)).output();
    let dead = t.retry(&numbers, quick_retries(2));
    let doubled = t.bolt("twice", twice()).shuffle(&numbers).output();
    t.bolt("choke", choke()).parallelism(2).shuffle(&doubled);
    t.bolt("bury", bury(journal.clone())).shuffle(&dead);

    let sizes = t.spout("sizes", Numbers::new(journal, 200)).output();
    t.retry(&sizes, quick_retries(0));
    let blobs = t
        .bolt("inflate", inflate())
        .config("rust.record.max.bytes", 1 << 20)
        .shuffle(&sizes)
        .output();
    t.bolt("discard", discard()).shuffle(&blobs);

    let held = t
        .spout("held", Numbers::new(journal, 200))
        .max_pending(2 * GROUP as u32)
        .output();
    let held = t.bolt("forward", twice()).shuffle(&held).output();
    t.bolt(
        "groups",
        Groups {
            tickets: Vec::new(),
        },
    )
    .shuffle(&held);

    let plain = t.spout("plain", Numbers::new(journal, 2_000)).output();
    t.bolt("plain-choke", choke())
        .config("rust.plain.inputs", true)
        .shuffle(&plain);
    values::add_plain_to(&mut t, journal);
    Ok(t.build()?)
}

fn check(run: &Run) {
    let outcomes = |spout| {
        run.until(&format!("`{spout}` has closed"), || run.count(spout) == 1);
        Outcomes::of(run, spout)
    };
    let poisoned = outcomes("poisoned");
    assert_eq!(poisoned.failed_values(), [POISON]);
    assert_eq!(
        poisoned.acked,
        sorted((0..COUNT).filter(|&value| value != POISON))
    );
    assert_eq!(run.notes::<(u64, u32)>("dead"), [(POISON, 3)]);

    assert_eq!(outcomes("held").acked, sorted(0..200));
    let plain = outcomes("plain");
    assert_eq!(
        (plain.failed_values(), plain.acked.len()),
        (vec![POISON], 1_999)
    );
    values::check(run);

    if let Some(storm) = run.storm() {
        let sizes = outcomes("sizes");
        assert_eq!(
            (sizes.failed_values(), sizes.acked.len()),
            (vec![HUGE], 199)
        );
        storm.await_error("inflate", "rust.record.max.bytes");
        run.until("Storm has counted the tuples", || {
            let info = storm.info();
            let emitted = |spout: &str, stream| info.components[spout].emitted.get(stream).copied();
            emitted("plain", "default") == Some(2_000)
        });
    }
}
