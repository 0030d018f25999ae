//! What `#[bolt]` and `#[spout]` declare, and how their functions and fields behave.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use serde_json::json;
use storm_core::prelude::*;
use storm_core::{Fields, Prototype};

#[derive(Clone, Debug, Tuple)]
struct Number {
    #[tuple(rename = "randomInt")]
    value: u64,
}

type Log = Arc<Mutex<Vec<String>>>;

fn sorted(log: &Log) -> Vec<String> {
    let mut lines = log.lock().unwrap().clone();
    lines.sort();
    lines
}

#[spout]
async fn numbers(out: &mut SpoutOutput<Number>, cx: &TaskContext, limit: &u64) {
    for value in (cx.task_index() as u64..*limit).step_by(cx.task_count()) {
        out.emit(Number { value }).await;
    }
}

#[bolt]
async fn record(Number { value }: Number, #[shared] log: &Log, cx: &TaskContext) {
    log.lock()
        .unwrap()
        .push(format!("{} {value}", cx.component_id()));
}

#[bolt(streams(even(id = "evenOnes") = Number, odd = Number))]
async fn parity(n: Number, out: &mut Collector<Self>) {
    out.reset_timeout();
    match n.value % 2 {
        0 => out.even.emit(n).await,
        _ => out.odd.emit(n).await,
    }
}

#[bolt]
async fn repeat<T: Tuple, const TIMES: usize>(tuple: T, out: &mut Output<T>) {
    for _ in 0..TIMES {
        out.emit(tuple.clone()).await;
    }
}

#[tokio::test]
async fn functions_run_with_their_settings_context_and_streams() -> Result<()> {
    let log = Log::default();
    let mut t = TopologyBuilder::new();
    let all = t.spout("numbers", numbers(3)).parallelism(2).output();
    let parity = t.bolt("parity", parity()).shuffle(&all).outputs();
    let twice = t
        .bolt("repeat", repeat::<Number, 2>())
        .shuffle(&parity.odd)
        .output();
    t.bolt("even", record(log.clone())).shuffle(&parity.even);
    t.bolt("odd", record(log.clone())).shuffle(&twice);
    t.build()?.run().await?;
    assert_eq!(sorted(&log), ["even 0", "even 2", "odd 1", "odd 1"]);
    Ok(())
}

#[tokio::test]
async fn a_function_s_result_acks_or_fails_its_input() -> Result<()> {
    #[spout(output = Number)]
    struct Tracked(#[shared] Log);

    impl Spout for Tracked {
        type Item = u64;
        type Id = u64;

        async fn open(&mut self, _: &TaskContext) -> Result<impl Stream<Item = u64> + 'static> {
            Ok(source::iter([1, 300]))
        }

        async fn next(&mut self, value: u64, out: &mut SpoutCollector<Self>) -> Result<()> {
            out.emit_tracked(Number { value }, value).await;
            Ok(())
        }

        async fn ack(&mut self, id: u64, _: &mut SpoutCollector<Self>) -> Result<()> {
            self.0.lock().unwrap().push(format!("ack {id}"));
            Ok(())
        }

        async fn fail(&mut self, id: u64, _: Failure, _: &mut SpoutCollector<Self>) -> Result<()> {
            self.0.lock().unwrap().push(format!("fail {id}"));
            Ok(())
        }
    }

    #[bolt]
    async fn narrow(n: Number) -> Result<(), std::num::TryFromIntError> {
        u8::try_from(n.value).map(drop)
    }

    let log = Log::default();
    let mut t = TopologyBuilder::new();
    let tracked = t.spout("tracked", Tracked(log.clone())).output();
    t.bolt("narrow", narrow()).shuffle(&tracked);
    t.build()?.run().await?;
    assert_eq!(sorted(&log), ["ack 1", "fail 300"]);
    Ok(())
}

#[tokio::test]
async fn a_factory_asks_nothing_of_the_fields() -> Result<()> {
    #[bolt]
    struct Callback(Box<dyn FnMut(u64) + Send>);

    impl BasicBolt for Callback {
        type Input = Number;

        async fn execute(&mut self, n: Number, _: &mut Collector<Self>) -> Result<()> {
            (self.0)(n.value);
            Ok(())
        }
    }

    static SUM: AtomicU64 = AtomicU64::new(0);
    let add = |value| _ = SUM.fetch_add(value, Ordering::Relaxed);
    let mut t = TopologyBuilder::new();
    let all = t.spout("numbers", numbers(5)).output();
    t.bolt_with("sum", move |_| async move { Ok(Callback(Box::new(add))) })
        .shuffle(&all);
    t.build()?.run().await?;
    assert_eq!(SUM.load(Ordering::Relaxed), 10);
    Ok(())
}

#[bolt]
#[derive(Default)]
struct Fielded {
    name: String,
    rules: serde_json::Value,
    limit: Option<serde_json::Value>,
    #[transient]
    seen: u64,
    #[shared]
    log: Log,
}

fn fielded() -> Fielded {
    Fielded {
        name: "a".into(),
        rules: json!({"min": [1]}),
        seen: 9,
        ..Fielded::default()
    }
}

#[test]
fn a_copy_keeps_plain_and_shared_fields() {
    let original = fielded();
    let copy = original.duplicate();
    assert_eq!(
        (&copy.name, &copy.rules, copy.seen),
        (&original.name, &original.rules, 0)
    );
    assert!(Arc::ptr_eq(&copy.log, &original.log));
}

#[test]
fn only_plain_fields_are_shipped() -> Result<()> {
    let mut bytes = Vec::new();
    fielded().save(&mut bytes)?;
    let log = Log::default();
    let mut worker = Fielded {
        seen: 1,
        log: log.clone(),
        ..Fielded::default()
    };
    let mut input = &bytes[..];
    worker.restore(&mut input)?;
    assert!(input.is_empty());
    assert_eq!(
        (&*worker.name, &worker.rules, worker.seen),
        ("a", &json!({"min": [1]}), 1)
    );
    assert!(Arc::ptr_eq(&worker.log, &log));

    let cut = worker.restore(&mut &bytes[..4]).unwrap_err();
    assert!(cut.to_string().starts_with("field `rules`: "), "{cut}");
    worker.limit = Some(json!(null));
    bytes.clear();
    worker.save(&mut bytes)?;
    worker.limit = None;
    worker.restore(&mut &bytes[..])?;
    assert_eq!(worker.limit, Some(json!(null)));
    Ok(())
}

#[test]
fn options_reach_the_topology() -> Result<()> {
    const WIDTH: usize = 3;

    #[bolt(
        output = Number,
        tick = "1m 250ms",
        parallelism = WIDTH + 1,
        concurrency = 8,
        blocking,
        holds_inputs,
        config("acme.name" = "x", "acme.sizes" = [1, WIDTH]),
    )]
    async fn tuned(_: Number) {}

    let mut t = TopologyBuilder::new();
    let all = t.spout("numbers", numbers(1)).output();
    t.bolt("tuned", tuned()).shuffle(&all);
    t.bolt("parity", parity()).shuffle(&all);
    t.bolt("record", record(Log::default())).shuffle(&all);
    let topology = t.build()?;
    let [_, tuned, parity, record] = topology.components() else {
        panic!("four components")
    };

    assert_eq!(
        (
            tuned.parallelism,
            tuned.concurrency,
            tuned.blocking,
            tuned.holds_inputs
        ),
        (4, 8, true, true)
    );
    assert_eq!(
        (
            parity.parallelism,
            parity.concurrency,
            parity.blocking,
            parity.holds_inputs
        ),
        (1, 1, false, false)
    );
    assert_eq!(tuned.config.get(Config::TICK)?, Some(60.25));
    assert_eq!(tuned.config.get("acme.name")?, Some(json!("x")));
    assert_eq!(tuned.config.get("acme.sizes")?, Some([1, 3]));

    let ids = [tuned, parity, record].map(|spec| {
        spec.streams
            .iter()
            .map(|stream| &*stream.id)
            .collect::<Vec<_>>()
    });
    assert_eq!(ids, [&["default"][..], &["evenOnes", "odd"], &[]]);
    assert_eq!(parity.streams[1].fields, Fields::new(["randomInt"]));
    Ok(())
}

#[test]
fn a_declarative_macro_can_declare_components() -> Result<()> {
    macro_rules! forward {
        ($name:ident, $tuple:ident, $field:ty, $out:ty) => {
            #[derive(Clone, Tuple)]
            struct $tuple {
                value: $field,
            }

            #[bolt]
            async fn $name(tuple: $tuple, out: $out, floor: &$field) {
                out.emit($tuple {
                    value: tuple.value.max(*floor),
                })
                .await;
            }
        };
    }
    forward!(clamp, Level, u8, &mut Output<Level>);

    let mut bytes = Vec::new();
    clamp(7).save(&mut bytes)?;
    Level { value: 8 }.encode(&mut bytes)?;
    assert_eq!(bytes, [7, 8]);
    Ok(())
}

#[test]
fn generated_code_leaves_names_and_attributes_of_its_user_alone() -> Result<()> {
    #[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
    struct Reads(u8);
    type ByHash = u8;

    #[derive(Clone, Debug, PartialEq, Tuple)]
    struct Stats {
        #[serde(rename = "for another derive")]
        reads: Reads,
        hashed: ByHash,
    }

    #[bolt]
    struct _Conditional {
        #[cfg(any())]
        cache: std::rc::Rc<String>,
    }

    let stats = Stats {
        reads: Reads(1),
        hashed: 2,
    };
    assert_eq!(
        Stats::from_values(stats.to_values()?, &Stats::fields().unwrap())?,
        stats
    );
    Ok(())
}
