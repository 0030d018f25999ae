//! Our components under a mock of `ShellBolt` and `ShellSpout`, message by message.

use std::io::{Read, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use libtest_mimic::Trial;
use serde_json::{Value as Json, json};
use storm_tests::Process;

use super::mock_storm::{MockStorm, tuple};
use super::served::{COUNT, SLOW};
use super::trial;
use crate::parts::{Outcomes, sorted};

pub(super) fn trials() -> Vec<Trial> {
    vec![
        trial(
            "multilang::printing_reaches_the_log",
            printing_reaches_the_log,
        ),
        trial(
            "multilang::a_stuck_bolt_lives_and_is_named",
            a_stuck_bolt_lives_and_is_named,
        ),
        trial("multilang::anchors_and_answers", anchors_and_answers),
        trial("multilang::awkward_values", awkward_values),
        trial("multilang::a_spout_is_tracked", a_spout_is_tracked),
        trial("multilang::no_ids_without_ackers", no_ids_without_ackers),
        trial(
            "multilang::storms_batching_is_reported",
            storms_batching_is_reported,
        ),
        trial("multilang::a_misfit_says_why", a_misfit_says_why),
    ]
}

fn ids_of<'a>(messages: &'a [Json], command: &str) -> Vec<&'a str> {
    let answers = messages
        .iter()
        .filter(|message| message["command"] == command);
    answers
        .map(|message| message["id"].as_str().unwrap())
        .collect()
}

fn printing_reaches_the_log() {
    // Our field is found by its name.
    let mut storm = MockStorm::start("noisy", &["extra", "value"], json!({}));
    let values = SLOW + 1..=SLOW + 1_000;
    for value in values.clone() {
        storm.send(value as i64, &format!("[null,{value}]"));
    }
    assert_eq!(ids_of(&storm.settle(), "ack").len(), 1_000);
    while storm.logged.len() < 3_001 {
        storm.read_any();
    }
    let lines = values.flat_map(|n| [format!("printed {n}"), format!("written {n}"), "end".into()]);
    assert_eq!(
        storm.logged,
        Vec::from_iter(["building".into()].into_iter().chain(lines))
    );
}

fn a_stuck_bolt_lives_and_is_named() {
    let mut storm = MockStorm::start(
        "stuck",
        &["value"],
        json!({"topology.message.timeout.secs": 1}),
    );
    let (mut stdin, taken) = (storm.stdin.take().unwrap(), Arc::new(AtomicUsize::new(0)));
    let count = taken.clone();
    std::thread::spawn(move || {
        while stdin
            .write_all(tuple(count.fetch_add(1, Ordering::Relaxed) as i64, "[1]").as_bytes())
            .is_ok()
        {}
    });
    storm.await_error("`theirs` (task 2) has not finished an input in 2 s");
    // No heartbeat has been sent, and none would get through.
    for _ in 0..3 {
        while storm.read_any()["command"] != "sync" {}
    }
    let taken = taken.load(Ordering::Relaxed);
    assert!(taken < 6_000, "it has read {taken} tuples");
}

fn anchors_and_answers() {
    let mut storm = MockStorm::start("anchoring", &["n"], json!({}));
    let heartbeat =
        json!({"id": "8", "comp": null, "stream": "__heartbeat", "task": -1, "tuple": []});
    let tick = json!({"id": "9", "comp": "__system", "stream": "__tick", "task": -1, "tuple": [1]});
    storm.expect_answer(9);
    storm.write(&format!("{heartbeat}\nend\n{tick}\nend\n"));
    for (id, values) in [
        (10, "[0]"),
        (11, "[1]"),
        (i64::MIN, "[2]"),
        (12, "[3]"),
        (13, "[5]"),
        (14, "[\"x\"]"),
        (15, "[4]"),
    ] {
        storm.send(id, values);
    }
    let messages = storm.settle();
    let emits = messages
        .iter()
        .filter(|message| message["command"] == "emit");
    let anchors = Vec::from_iter(emits.map(|emit| emit["anchors"].clone()));
    assert_eq!(
        anchors,
        [
            json!([]),
            json!(["11"]),
            json!([i64::MIN.to_string(), "12"])
        ]
    );
    let mut failed = ids_of(&messages, "fail");
    failed.sort();
    assert_eq!(failed, ["13", "14", "15"]);
    storm.await_error("stream `default` from `up` cannot be read: field `value`");
    storm.await_error("panicked: four");

    // It goes on after the panic, and cleans up when it is told to end.
    storm.send(16, "[0]");
    assert_eq!(ids_of(&storm.settle(), "ack"), ["16"]);
    Process::new(storm.child.id()).signal("TERM");
    assert!(storm.child.wait().unwrap().success());
    assert_eq!(storm.journal.count("cleaned"), 1);
}

fn awkward_values() {
    let list = "org.apache.storm.shade.net.minidev.json.JSONArray";
    let conf = json!({"topology.workers": 2, "topology.kryo.register": {list: null}});
    let mut storm = MockStorm::start("echo", &["value"], conf);
    for (id, exact) in (0..).zip([
        r#"["\n\u007f"]"#,
        "[18446744073709551615]",
        r#"[[0.5,"NaN"]]"#,
    ]) {
        storm.send(id, exact);
        while storm.read_any()["command"] != "emit" {}
        assert!(
            storm.text.ends_with(&format!("\"tuple\":{exact}}}")),
            "{}",
            storm.text
        );
        storm.settle();
    }
    let deep = "[".repeat(300) + &"]".repeat(300);
    for (values, error) in [
        ("[NaN]", "field `value`: JSON has no NaN"),
        (
            "[0.30000000000000004]",
            "add `java.math.BigDecimal` to `topology.kryo.register`",
        ),
        ("[{}]", "JSONObject"),
        (r#"["\ud800"]"#, "cannot be read"),
        (&deep, "recursion limit"),
    ] {
        storm.send(9, values);
        assert_eq!(storm.settle(), [json!({"command": "fail", "id": "9"})]);
        storm.await_error(error);
    }
}

fn a_spout_is_tracked() {
    let mut storm = MockStorm::start("numbers", &[], json!({"topology.max.spout.pending": 64}));
    let none = json!("");
    assert!(storm.ask("next", &none).is_empty());
    storm.ask("activate", &none);
    while storm.journal.count("numbers") == 0 {
        let emits = storm.ask("next", &none);
        assert!(emits.len() <= 64);
        for emit in emits {
            let outcome = if emit["tuple"][0] == 5 { "fail" } else { "ack" };
            assert!(storm.ask(outcome, &emit["id"]).is_empty());
        }
    }
    let outcomes = Outcomes::of(&storm.journal, "numbers");
    assert_eq!(outcomes.failed_values(), [5]);
    assert_eq!(
        outcomes.acked,
        sorted((0..COUNT).filter(|&value| value != 5))
    );
    // Having finished, it still answers, until Storm hangs up.
    assert!(storm.ask("next", &none).is_empty());
    storm.stdin = None;
    assert!(storm.child.wait().unwrap().success());
}

fn no_ids_without_ackers() {
    let mut storm = MockStorm::start("numbers", &[], json!({"topology.acker.executors": 0}));
    let mut emits = storm.ask("activate", &json!(""));
    while (emits.len() as u64) < COUNT {
        emits.extend(storm.ask("next", &json!("")));
    }
    assert!(emits.iter().all(|emit| emit.get("id").is_none()));
}

fn storms_batching_is_reported() {
    let conf = json!({"topology.producer.batch.size": 1, "topology.transfer.batch.size": 50});
    let mut storm = MockStorm::start("echo", &["value"], conf);
    storm.await_error("set `topology.transfer.batch.size` to 1");
    storm.send(1, "[1]");
    assert_eq!(ids_of(&storm.settle(), "ack"), ["1"]);
    assert_eq!(storm.errors.len(), 1);
}

fn a_misfit_says_why() {
    for (component, fields, error) in [
        ("nobody", &["value"][..], "no component `nobody`"),
        (
            "noisy",
            &["a", "b"],
            "with [\"a\", \"b\"], but `noisy` takes [\"value\"]",
        ),
        ("numbers", &["value"], "`numbers` is a spout"),
        ("batches", &[], "`batches` is part of a batch"),
    ] {
        let mut storm = MockStorm::start(component, fields, json!({}));
        storm.await_error(error);
        let mut stderr = String::new();
        storm
            .child
            .stderr
            .take()
            .unwrap()
            .read_to_string(&mut stderr)
            .unwrap();
        assert!(stderr.contains(error), "{stderr}");
        assert_eq!(storm.child.wait().unwrap().code(), Some(1));
    }
}
