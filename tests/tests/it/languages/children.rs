//! Multilang children of our own tasks: embedded, and on Storm with `Shell::hosted`.

use std::collections::BTreeMap;
use std::time::Duration;

use storm_cluster::Shell;
use storm_core::prelude::*;
use storm_tests::{Case, Journal, Process, Run};

use super::python;
use crate::parts::{Collect, Number, Numbers, Outcomes, sorted};

pub(super) fn cases() -> Vec<Case> {
    vec![
        Case::both("children", children, check_children).needing_python(),
        Case::embedded("child-spout", child_spout, check_child_spout).needing_python(),
        Case::embedded("our-own-child", our_own_child, check_our_own_child),
    ]
}

const ROUTED: u64 = 600;

#[bolt(output = Number)]
struct Flaky;

#[bolt(streams(keyed = Number, chosen = Number))]
struct Route;

#[bolt(output = Number, tick = "200ms")]
struct Sum;

#[spout(output = Number)]
struct FlakySpout;

#[bolt]
async fn place(n: Number, cx: &TaskContext, journal: &Journal) {
    journal.note(cx.component_id(), (n.value, [cx.task_id()]));
}

fn children(journal: &Journal) -> Result<Topology> {
    let mut t = TopologyBuilder::new();
    (t.config_mut().set("rust.packing", false)).set_message_timeout(Duration::from_secs(150));
    let child = |class| python(class, journal).hosted();

    let single = t
        .spout("single", Numbers::new(journal, 10))
        .max_pending(1)
        .output();
    let flaky = t.bolt("flaky", child("Flaky").bolt(Flaky));
    let survivors = flaky
        .config("topology.subprocess.timeout.secs", 5)
        .shuffle(&single)
        .output();
    t.bolt("survivors", Collect::new(journal))
        .shuffle(&survivors);

    let many = t.spout("many", Numbers::new(journal, ROUTED)).output();
    let routed = t
        .bolt("route", child("Route").bolt(Route))
        .shuffle(&many)
        .outputs();
    (t.bolt("keyed", place(journal.clone())).parallelism(2)).fields(&routed.keyed, Number::VALUE);
    t.bolt("direct", Collect::new(journal))
        .parallelism(2)
        .direct(&routed.chosen);
    let sums = t
        .bolt("sum", child("Sum").bolt(Sum))
        .shuffle(&many)
        .output();
    t.bolt("sums", Collect::new(journal)).shuffle(&sums);
    Ok(t.build()?)
}

fn check_children(run: &Run) {
    run.finish();
    let single = Outcomes::of(run, "single");
    assert_eq!(single.failed_values(), [1, 3, 5, 7, 9]);
    assert_eq!(single.acked, [0, 2, 4, 6, 8]);
    assert_eq!(Collect::shares(run, "survivors"), [single.acked]);
    // Storm keeps only a few errors, and its log has them all.
    let reported = run
        .storm()
        .map_or_else(|| run.errors("flaky").join("\n"), |storm| storm.log());
    for text in [
        "has ended (exit status: 7)",
        "the end is near",
        "has sent no message for 5s",
        "no multilang message: \"rubbish",
        "ValueError: nine",
        "cannot emit on stream `nowhere`",
    ] {
        assert!(reported.contains(text), "no {text:?} in {reported}");
    }

    assert_eq!(Outcomes::of(run, "many").acked, sorted(0..ROUTED));
    let places = |topic| BTreeMap::from_iter(run.notes::<(u64, Vec<u32>)>(topic));
    assert_eq!(places("receivers"), places("keyed"));
    assert_eq!(places("keyed").len() as u64, ROUTED);
    assert_eq!(Collect::shares(run, "direct"), [vec![], sorted(0..ROUTED)]);
    let sums = Collect::shares(run, "sums").concat();
    assert_eq!(sums.iter().sum::<u64>(), (0..ROUTED).sum::<u64>());
}

fn child_spout(journal: &Journal) -> Result<Topology> {
    let mut t = TopologyBuilder::new();
    let numbers = t
        .spout("spout", python("FlakySpout", journal).spout(FlakySpout))
        .output();
    t.bolt("seen", place(journal.clone())).shuffle(&numbers);
    Ok(t.build()?)
}

fn check_child_spout(run: &Run) {
    run.until("the second child has its outcomes", || {
        run.count("flaky-outcomes") >= 2
    });
    run.kill();
    let outcomes = BTreeMap::from_iter(run.notes::<(String, bool)>("flaky-outcomes"));
    assert_eq!(
        outcomes,
        [("bad".into(), false), ("good".into(), true)].into()
    );
    run.await_error("spout", "has ended (exit status: 1)");
    run.await_error("spout", "cannot emit on stream `default`: field `value`");
    let children = run.notes::<u32>("lives");
    assert_eq!(children.len(), 2);
    run.until("no child is left", || {
        !children.iter().any(|&id| Process::new(id).is_alive())
    });
}

/// Both ends of the protocol are ours, with queues so small that every emit has to wait.
fn our_own_child(journal: &Journal) -> Result<Topology> {
    let program = std::env::current_exe()?;
    let folder = journal.folder().to_str().unwrap();
    let child = Shell::new(program.to_str().unwrap()).args(["multilang", "noisy", folder]);
    let mut t = TopologyBuilder::new();
    t.config_mut()
        .set_queue_size(2)
        .set_message_timeout(Duration::from_secs(150));
    let numbers = t.spout("numbers", Numbers::new(journal, 900)).output();
    let echoed = t
        .bolt("child", child.bolt(Flaky))
        .shuffle(&numbers)
        .output();
    t.bolt("echoed", Collect::new(journal)).shuffle(&echoed);
    Ok(t.build()?)
}

fn check_our_own_child(run: &Run) {
    run.finish();
    assert_eq!(Outcomes::of(run, "numbers").failed_values(), [7]);
    let expected = sorted((0..900).filter(|&value| value != 7));
    assert_eq!(Collect::shares(run, "echoed"), [expected]);
}
