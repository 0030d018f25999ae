//! Processes die in mid-stream, and after the end.

use std::collections::BTreeSet;
use std::time::Duration;

use storm_core::Retry;
use storm_core::prelude::*;
use storm_tests::{Case, Journal, Process, Run};

use crate::parts::{Number, Numbers, Outcomes, sleep_millis, sorted};

pub(crate) fn cases() -> Vec<Case> {
    vec![Case::on_storm("crashes", topology, check)]
}

const STAGE: u64 = 500;
const COUNT: u64 = 5 * STAGE;

/// Notes its process under its id. It lets a stage's numbers pass only when the test says so.
#[bolt(output = Number)]
struct Lock {
    journal: Journal,
}

impl BasicBolt for Lock {
    type Input = Number;

    async fn prepare(&mut self, _: &TaskContext, _: &mut Collector<Self>) -> Result<()> {
        self.journal.note("lock", std::process::id());
        Ok(())
    }

    async fn execute(&mut self, n: Number, out: &mut Collector<Self>) -> Result<()> {
        self.journal
            .reaches("stage", (n.value / STAGE) as usize)
            .await;
        out.emit(n).await;
        Ok(())
    }
}

#[bolt]
struct Sink {
    journal: Journal,
}

impl BasicBolt for Sink {
    type Input = Number;

    async fn prepare(&mut self, _: &TaskContext, _: &mut Collector<Self>) -> Result<()> {
        self.journal.note("sink", std::process::id());
        Ok(())
    }

    async fn execute(&mut self, n: Number, _: &mut Collector<Self>) -> Result<()> {
        self.journal.note("arrived", n.value);
        Ok(())
    }

    async fn cleanup(&mut self, _: &mut Collector<Self>) -> Result<()> {
        sleep_millis(10).await;
        self.journal.note("cleaned", std::process::id());
        Ok(())
    }
}

fn topology(journal: &Journal) -> Result<Topology> {
    let mut t = TopologyBuilder::new();
    t.config_mut().set_workers(2).set_max_spout_pending(200);
    t.config_mut().set_message_timeout(Duration::from_secs(5));
    t.config_mut().set("topology.subprocess.timeout.secs", 5);
    let noted = journal.clone();
    let numbers = t.spout_with("numbers", move |_| {
        noted.note("spout", std::process::id());
        std::future::ready(Ok(Numbers::new(&noted, COUNT)))
    });
    let numbers = numbers.output();
    let pause = Duration::from_millis(100);
    t.retry(&numbers, Retry::forever().backoff(pause, pause));
    let journal = journal.clone();
    let lock = Lock {
        journal: journal.clone(),
    };
    let passed = t.bolt("lock", lock).shuffle(&numbers).output();
    t.bolt("sink", Sink { journal }).shuffle(&passed);
    Ok(t.build()?)
}

fn check(run: &Run) {
    let storm = run.storm().unwrap();
    let arrived = || BTreeSet::from_iter(run.notes::<u64>("arrived"));
    let reach = |stage: u64| {
        let goal = format!("most of stage {stage} has arrived");
        run.until(&goal, || arrived().len() as u64 >= stage * STAGE - 200);
    };
    let latest = |component| Process::new(*run.notes(component).last().unwrap());

    reach(1);
    let (first, worker) = (latest("lock"), latest("lock").parent());
    first.signal("KILL");
    storm.await_error("lock", "died of signal 9");
    run.note("stage", ());
    reach(2);
    assert_eq!(
        latest("lock").parent(),
        worker,
        "the child took its worker along"
    );

    let frozen = latest("lock");
    frozen.signal("STOP");
    storm.await_error("lock", "without a heartbeat");
    run.note("stage", ());
    reach(3);
    assert!(!frozen.is_alive());

    let children = worker.children();
    worker.signal("KILL");
    run.until("no child outlives its worker", || {
        !children.iter().any(Process::is_alive)
    });
    run.note("stage", ());
    reach(4);

    // The new spout starts from the first number, while tuples of the old one's trees still come.
    let spout = latest("spout");
    assert_ne!(spout.parent(), latest("lock").parent());
    spout.parent().signal("KILL");
    run.until("the spout has started again", || latest("spout") != spout);
    run.until("the old spout has gone", || !spout.is_alive());
    // It has had a moment to close, and so to note its outcomes.
    let (closes, early) = (run.count("numbers"), Outcomes::of(run, "numbers").acked);
    assert!(
        BTreeSet::from_iter(early).is_subset(&arrived()),
        "records were acked early"
    );
    run.note("stage", ());
    run.until("the spout has closed", || {
        run.count("numbers") == closes + 1
    });
    let outcomes = run.notes::<Outcomes>("numbers").pop().unwrap();
    assert_eq!(sorted(outcomes.acked), sorted(0..COUNT));
    assert_eq!(arrived(), BTreeSet::from_iter(0..COUNT));

    // A task that starts again after the end must still hear of it.
    let has_ended = |sink: Process| run.notes::<u32>("cleaned").contains(&sink.id());
    run.until("the sink has ended", || has_ended(latest("sink")));
    let ended = latest("sink");
    ended.signal("KILL");
    run.until("a new sink has ended", || {
        latest("sink") != ended && has_ended(latest("sink"))
    });

    // A spout that starts again finds bolts that have ended, and they take up their work again.
    let before = run.count("arrived");
    latest("spout").signal("KILL");
    run.until("the spout has closed again", || {
        run.count("numbers") == closes + 2
    });
    let again = BTreeSet::from_iter(run.notes::<u64>("arrived").split_off(before));
    assert_eq!(again, BTreeSet::from_iter(0..COUNT));
}
