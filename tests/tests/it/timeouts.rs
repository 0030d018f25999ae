//! Slow handlers, under a message timeout of 4 s and a subprocess timeout of 6 s.

use std::time::Duration;

use storm_core::FailureKind;
use storm_core::prelude::*;
use storm_tests::{Case, Journal, Run};

use crate::parts::{Number, Numbers, Outcomes, sleep_millis};

pub(crate) fn cases() -> Vec<Case> {
    vec![Case::both("timeouts", topology, check)]
}

const TIMEOUT: Duration = Duration::from_secs(4);
const BOLTS: usize = 5;

#[derive(Clone, Copy, serde::Serialize, serde::Deserialize)]
enum Manner {
    Resets,
    BlocksAndResets,
    Sleeps,
    Hangs,
    /// Quick enough for each record, but not for a whole pack.
    Plods,
}

#[bolt]
struct Slow {
    journal: Journal,
    manner: Manner,
    #[transient]
    id: String,
}

impl BasicBolt for Slow {
    type Input = Number;

    async fn prepare(&mut self, cx: &TaskContext, _: &mut Collector<Self>) -> Result<()> {
        self.id = cx.component_id().to_owned();
        self.journal.note("ready", ());
        Ok(())
    }

    async fn execute(&mut self, _: Number, out: &mut Collector<Self>) -> Result<()> {
        self.journal.note(&self.id, ());
        match self.manner {
            Manner::Resets | Manner::BlocksAndResets => {
                for _ in 0..40 {
                    out.reset_timeout();
                    match self.manner {
                        Manner::Resets => sleep_millis(250).await,
                        _ => std::thread::sleep(Duration::from_millis(250)),
                    }
                }
            }
            Manner::Sleeps => sleep_millis(10_000).await,
            Manner::Hangs => std::future::pending().await,
            Manner::Plods => sleep_millis(200).await,
        }
        Ok(())
    }
}

/// Emits without tracking, as fast as it can.
#[spout]
async fn flood(out: &mut SpoutOutput<Number>) {
    for value in u64::MAX / 2.. {
        out.emit(Number { value }).await;
    }
}

fn topology(journal: &Journal) -> Result<Topology> {
    let mut t = TopologyBuilder::new();
    t.config_mut().set_message_timeout(TIMEOUT);
    t.config_mut().set("topology.subprocess.timeout.secs", 6);
    let slow = |manner| Slow {
        journal: journal.clone(),
        manner,
        id: String::new(),
    };
    let manners = [
        ("resets", Manner::Resets),
        ("blocks", Manner::BlocksAndResets),
        ("hangs", Manner::Hangs),
    ];
    for (id, manner) in manners {
        let spout = Numbers::new(journal, 1).after_ready(BOLTS);
        let one = t.spout(format!("to-{id}"), spout).output();
        let bolt = t.bolt(id, slow(manner)).shuffle(&one);
        // Embedded, it would block the other tasks too.
        if id == "blocks" && !journal.is_on_storm() {
            bolt.blocking();
        }
    }
    let pack = Numbers::new(journal, 60).after_ready(BOLTS);
    let pack = t.spout("to-plods", pack).max_pending(10_000).output();
    t.bolt("plods", slow(Manner::Plods)).shuffle(&pack);
    let flood = t.spout("flood", flood()).output();
    t.bolt("sleeps", slow(Manner::Sleeps)).shuffle(&flood);
    Ok(t.build()?)
}

fn check(run: &Run) {
    let outcomes = |spout| {
        run.until(&format!("`{spout}` has closed"), || run.count(spout) == 1);
        Outcomes::of(run, spout)
    };
    assert_eq!(outcomes("to-hangs").failed, [(0, FailureKind::TimedOut)]);
    for (spout, bolt) in [("to-resets", "resets"), ("to-blocks", "blocks")] {
        assert_eq!(
            (outcomes(spout).acked, run.count(bolt)),
            (vec![0], 1),
            "{bolt}"
        );
    }
    run.until("a call of 10 s has ended", || run.count("sleeps") >= 2);
    assert_eq!(run.count("ready"), BOLTS, "a bolt was restarted");

    if let Some(storm) = run.storm() {
        // The first records of the pack were in time, and must not pay for the last.
        let plodded = outcomes("to-plods");
        assert!(plodded.acked.starts_with(&[0, 1, 2]), "{plodded:?}");
        storm.await_error("hangs", "`hangs` (task");
        let info = storm.info();
        assert!(info.components["resets"].errors.is_empty());
        assert!(info.components["flood"].errors.is_empty());
        storm.assert_tasks_use_at_most(64 << 20);
    }
}
