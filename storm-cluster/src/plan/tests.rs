use std::time::Duration;

use serde_json::{Value as Json, json};
use storm_core::prelude::*;

use super::*;
use crate::nimbus::definition::{StormGrouping, StreamId};

#[derive(Clone, Tuple)]
struct Word {
    text: String,
}

#[derive(Clone, Tuple)]
#[tuple(local)]
struct Handle {
    shared: std::sync::Arc<()>,
}

#[bolt]
async fn pass(word: Word, out: &mut Output<Word>) {
    out.emit(word).await;
}

#[bolt(streams(odd(id = "odd#packs") = Word))]
async fn misnamed(word: Word, out: &mut Collector<Self>) {
    out.odd.emit(word).await;
}

#[derive(Clone, serde::Serialize, serde::Deserialize)]
struct Unreadable {
    #[serde(skip_serializing_if = "String::is_empty")]
    note: String,
}

#[bolt]
async fn unreadable(_: Word, _setting: &Unreadable) {}

type Wiring = fn(&mut TopologyBuilder, &StreamRef<Word>);

fn topology(wire: Wiring) -> Topology {
    let mut t = TopologyBuilder::new();
    let words = t.spout_iter("words", Vec::<Word>::new()).output();
    wire(&mut t, &words);
    t.build().unwrap()
}

fn plan(wire: Wiring) -> Result<Plan, PlanError> {
    Plan::of(topology(wire), Value::Null)
}

fn refusal(wire: Wiring) -> String {
    plan(wire).unwrap_err().to_string()
}

fn input(stream: &str, grouping: StormGrouping) -> (StreamId, StormGrouping) {
    let (component, stream) = ("words".to_owned(), stream.to_owned());
    (StreamId { component, stream }, grouping)
}

#[test]
fn a_stream_is_declared_with_its_fields_and_a_companion() {
    let plan = plan(|t, words| {
        t.bolt("packed", pass()).fields(words, Word::TEXT);
        let plain = t.bolt("plain", pass()).config("rust.plain.inputs", true);
        plain.fields(words, Word::TEXT);
    });
    let Definition { spouts, bolts } = plan.unwrap().definition;
    assert_eq!(Vec::from_iter(spouts.keys()), ["~trees"]);
    assert_eq!(bolts["words"].streams["default"].fields, ["text"]);
    assert!(bolts["words"].streams["default#packs"].direct);
    let direct = input("default#packs", StormGrouping::Direct);
    assert_eq!(bolts["packed"].inputs, [direct].into());
    let keyed = input("default", StormGrouping::Fields(vec!["text".into()]));
    assert_eq!(bolts["plain"].inputs, [keyed].into());
}

#[test]
fn every_edge_on_the_way_to_a_holder_is_marked() {
    let topology = topology(|t, words| {
        let passed = t.bolt("before", pass()).shuffle(words).output();
        let held = t.bolt("holder", pass()).holds_inputs();
        let held = held.shuffle(&passed).output();
        t.bolt("after", pass()).shuffle(&held);
        t.bolt("aside", pass()).shuffle(words);
    });
    let marks = [true, true, false, false];
    let expected = marks.map(|may_be_held| Delivery::Routed(WireFormat::Packs { may_be_held }));
    assert_eq!(routing::choose(&topology).unwrap().concat(), expected);
}

#[bolt]
struct Windowed;

impl WindowedBolt for Windowed {
    type Input = Word;
    type Key = ();

    async fn execute(&mut self, _: Window<'_, Word>, _: &mut Collector<Self>) -> Result<()> {
        Ok(())
    }
}

#[test]
fn only_windows_without_a_sure_end_are_marked() {
    let topology = topology(|t, words| {
        let second = Duration::from_secs(1);
        let timed = t.bolt("timed", Windowed).tumbling_window(second);
        timed.event_time(|_| 0).shuffle(words);
        t.bolt("counted", Windowed)
            .tumbling_window(Span::Count(2))
            .shuffle(words);
        t.bolt("session", Windowed)
            .session_window(second)
            .shuffle(words);
    });
    let expected =
        [false, true, true].map(|may_be_held| Delivery::Routed(WireFormat::Packs { may_be_held }));
    assert_eq!(routing::choose(&topology).unwrap().concat(), expected);
}

#[test]
fn keys_that_tasks_enforce_are_kept_from_storm() {
    let plan = plan(|t, words| {
        (t.config_mut().set_max_spout_pending(10))
            .set_message_timeout(Duration::from_millis(1_500))
            .set(Config::TICK, 0.5)
            .set("topology.executor.receive.buffer.size", 64);
        t.bolt("pass", pass()).tasks(3).shuffle(words);
    });
    let plan = plan.unwrap();
    let get = |key| plan.conf.get::<Json>(key).unwrap();
    assert_eq!(get(Config::MESSAGE_TIMEOUT), Some(json!(2)));
    assert_eq!(get(Config::TICK), None);
    assert_eq!(
        get("topology.executor.receive.buffer.size"),
        Some(json!(64))
    );

    let conf = plan.definition.bolts["pass"].json_conf.as_ref().unwrap();
    let expected = json!({Config::TASKS: 3, Config::TICK: null, Config::OFF_HEAP_MB: 192, "rust.component.keys": {Config::TASKS: 3}});
    assert_eq!(serde_json::from_str::<Json>(conf).unwrap(), expected);
    let manifest = Manifest::from_bytes(&plan.manifest).unwrap();
    let own = json!({Config::TICK: 0.5, Config::MAX_SPOUT_PENDING: 10});
    assert_eq!(json!(manifest.own_keys(1)), own);
}

#[test]
fn what_would_kill_a_worker_is_refused_by_name() {
    let cases: [(Wiring, &[&str]); 6] = [
        (
            |t, _| _ = t.spout_iter("handles", Vec::<Handle>::new()),
            &["`handles`", "Handle", "#[tuple(local)]"],
        ),
        (
            |t, words| _ = t.bolt("misnamed", misnamed()).shuffle(words),
            &["`misnamed`", "`odd#packs`"],
        ),
        (
            |t, words| {
                _ = t
                    .bolt(
                        "unreadable",
                        unreadable(Unreadable {
                            note: String::new(),
                        }),
                    )
                    .shuffle(words)
            },
            &["`unreadable`", "_setting"],
        ),
        (
            |t, _| _ = t.config_mut().set("topology.producer.batch.size", 100),
            &["`topology.producer.batch.size` must be 1"],
        ),
        (
            |t, _| _ = t.config_mut().set("rust.pack.max.records", 0),
            &["`rust.pack.max.records` is 0"],
        ),
        (
            |t, words| {
                t.config_mut().set("rust.plain.inputs", true);
                t.bolt("partial", pass()).partial_key(words, Word::TEXT);
                t.bolt("shuffled", pass()).shuffle(words);
            },
            &["`partial`", "`shuffled`"],
        ),
    ];
    for (wire, parts) in cases {
        let message = refusal(wire);
        assert!(parts.iter().all(|part| message.contains(part)), "{message}");
    }
}

#[test]
fn the_ends_of_a_service_are_refused_by_name() {
    use storm_core::service::{Inlet, Outlet, Requester};

    let cases: [(Wiring, &str); 4] = [
        (
            |t, _| _ = t.inlet("in", &Inlet::<Word>::new(1)),
            "`in` is an inlet",
        ),
        (
            |t, words| _ = t.outlet("out", &Outlet::<Word>::new(1)).shuffle(words),
            "`out` is an outlet",
        ),
        (
            |t, _| _ = t.requests("ask", &Requester::<Word, Word>::new(1)),
            "`ask` is a source of requests",
        ),
        (
            |t, words| {
                _ = t
                    .replies("tell", &Requester::<Word, Word>::new(1))
                    .shuffle(words)
            },
            "`tell` is a sink of replies",
        ),
    ];
    for (wire, expected) in cases {
        let message = refusal(wire);
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn a_worker_notices_another_shape_or_version() {
    let wire: Wiring = |t, words| _ = t.bolt("pass", pass()).shuffle(words);
    let bytes = plan(wire).unwrap().manifest;
    let manifest = Manifest::from_bytes(&bytes).unwrap();
    manifest.check_shape(&topology(wire)).unwrap();
    let regrouped = topology(|t, words| _ = t.bolt("pass", pass()).all(words));
    for other in [regrouped, topology(|_, _| ())] {
        let error = manifest.check_shape(&other).unwrap_err().to_string();
        assert!(error.contains("has Bolt `pass`"), "{error}");
    }
    let error = Manifest::from_bytes(&bytes[1..]).unwrap_err().to_string();
    assert!(error.contains("another version"), "{error}");
}

#[test]
fn the_jar_has_every_class_of_the_bridge() {
    let plan = plan(|_, _| ()).unwrap();
    let entries = plan.jar_entries(b"");
    let folder = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/bridge/classes/rs/storm/bridge"
    );
    for class in std::fs::read_dir(folder).unwrap() {
        let name = class.unwrap().file_name().into_string().unwrap();
        assert!(
            entries.contains_key(&format!("rs/storm/bridge/{name}")),
            "{name}"
        );
    }
}

#[test]
fn only_what_cannot_work_on_a_version_is_refused() {
    let mut t = TopologyBuilder::new();
    t.config_mut().set_workers(2).set(
        crate::multilang::KRYO_REGISTER,
        crate::multilang::JSON_CLASSES,
    );
    t.stream("numbers", [1]).discard();
    let mut plan = Plan::of(t.build().unwrap(), Value::Null).unwrap();
    let registered = |version| json!(plan.conf_for(version).unwrap()).to_string();
    assert!(
        registered("2.5.0").contains("json.simple.JSONArray")
            && !registered("2.5.0").contains("minidev")
    );
    assert!(registered("2.6.0").contains("minidev") && registered("unknown").contains("minidev"));
    assert!(
        plan.conf_for("2.1.1")
            .unwrap_err()
            .contains("between workers")
    );
    plan.direct_command = Some("split".into());
    assert!(
        plan.conf_for("2.10.0")
            .unwrap_err()
            .contains("`split` emits directly")
    );
    assert!(plan.conf_for("2.5.0").is_ok());
}
