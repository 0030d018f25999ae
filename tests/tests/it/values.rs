//! Awkward values, that must arrive exactly: in packs, and as plain tuples with Java's values.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use storm_core::prelude::*;
use storm_tests::{Journal, Run};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
enum Shape {
    Point { x: f32, y: f64 },
    Names(Vec<Option<String>>),
}

#[derive(Clone, Debug, Tuple)]
struct Awkward {
    wide: u64,
    negative: i128,
    float: f64,
    text: String,
    bytes: Vec<u8>,
    shape: Shape,
    nested: BTreeMap<i32, Vec<bool>>,
}

fn samples() -> Vec<Awkward> {
    let point = Shape::Point {
        x: 0.1,
        y: 1.234_567_890_123_456_8e16,
    };
    let names = Shape::Names(vec![None, Some(String::new())]);
    let floats = [f64::NAN, f64::NEG_INFINITY, -0.0, f64::MIN_POSITIVE];
    let shapes = [point, names].into_iter().cycle();
    let samples = floats
        .into_iter()
        .zip(shapes)
        .map(|(float, shape)| Awkward {
            wide: u64::MAX,
            negative: i128::MIN,
            float,
            text: "\0\u{7f}\nend\n\u{feff}🦀".into(),
            bytes: (0..=255).collect(),
            shape,
            nested: [(-1, vec![true]), (2, Vec::new())].into(),
        });
    samples.collect()
}

#[bolt(output = Awkward)]
async fn echo(tuple: Awkward, out: &mut Output<Awkward>) {
    out.emit(tuple).await;
}

#[bolt]
async fn show(tuple: Awkward, journal: &Journal) {
    journal.note("values", format!("{tuple:?}"));
}

pub(crate) fn add_to(t: &mut TopologyBuilder, journal: &Journal) {
    let sent = t.spout_iter("awkward", samples()).output();
    t.bolt("show", show(journal.clone())).shuffle(&sent);
}

pub(crate) fn check(run: &Run) {
    let expected = Vec::from_iter(samples().iter().map(|tuple| format!("{tuple:?}")));
    run.until("every value has arrived", || {
        run.count("values") >= expected.len()
    });
    assert_eq!(run.notes::<String>("values"), expected);
}

/// The same as plain tuples, from a spout and from a bolt. The end of input does not follow them.
pub(crate) fn add_plain_to(t: &mut TopologyBuilder, journal: &Journal) {
    let sent = t.spout_iter("awkward", samples()).output();
    let echo = t.bolt("echo", echo()).config("rust.plain.inputs", true);
    let echoed = echo.fields(&sent, Awkward::TEXT).output();
    let show = t.bolt("show", show(journal.clone()));
    show.config("rust.plain.inputs", true).global(&echoed);
}
