//! Trees, failures and keys across Rust, Python and Java.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use storm_cluster::JavaClass;
use storm_core::prelude::*;
use storm_tests::{Case, Journal, Run};

use super::{build_jar, python};
use crate::parts::{Number, Numbers, Outcomes};

pub(super) fn cases() -> Vec<Case> {
    vec![Case::both("three-languages", topology, check).needing_python()]
}

const LINES: [&str; 6] = [
    "the cow jumped over the moon",
    "fail in python",
    "wrong shape",
    "the poison",
    "naïve 🦀 \u{7f}\"quoted\" the",
    "",
];

#[derive(Clone, Tuple)]
struct Line {
    text: String,
}

#[derive(Clone, Tuple)]
struct Word {
    word: Text,
}

#[derive(Clone, Tuple)]
struct WordCount {
    word: Text,
    count: u32,
}

#[derive(Clone, Tuple)]
struct Key {
    key: i64,
}

#[derive(Clone, Debug, PartialEq, Tuple)]
struct Mixed {
    wide: u64,
    float: f64,
    bytes: Vec<u8>,
    nested: BTreeMap<String, Vec<Option<bool>>>,
}

fn mixed(float: f64) -> Mixed {
    Mixed {
        wide: u64::MAX,
        float,
        bytes: vec![0, 200],
        nested: [("a".to_owned(), vec![None, Some(true)])].into(),
    }
}

#[spout(output = Line)]
struct Lines {
    journal: Journal,
}

impl Spout for Lines {
    type Item = &'static str;
    type Id = &'static str;

    async fn open(&mut self, _: &TaskContext) -> Result<impl Stream<Item = Self::Item> + 'static> {
        Ok(source::iter(LINES))
    }

    async fn next(&mut self, text: &'static str, out: &mut SpoutCollector<Self>) -> Result<()> {
        out.emit_tracked(Line { text: text.into() }, text).await;
        Ok(())
    }

    async fn ack(&mut self, text: &'static str, _: &mut SpoutCollector<Self>) -> Result<()> {
        self.journal.note("lines", (text, true));
        Ok(())
    }

    async fn fail(
        &mut self,
        text: &'static str,
        _: Failure,
        _: &mut SpoutCollector<Self>,
    ) -> Result<()> {
        self.journal.note("lines", (text, false));
        Ok(())
    }
}

#[bolt(output = Word)]
struct Split;

#[bolt(output = Mixed)]
struct Echo;

#[spout(output = Key)]
struct Keys;

#[spout(output = Word)]
struct JavaWords;

#[bolt(output = WordCount)]
struct JavaCounter;

#[bolt(output = Number)]
struct Scale;

/// Notes each input's values, with its task.
#[bolt]
struct Note {
    journal: Journal,
    #[transient]
    place: (String, usize),
}

fn note(journal: &Journal) -> Note {
    Note {
        journal: journal.clone(),
        place: Default::default(),
    }
}

impl BasicBolt for Note {
    type Input = DynTuple;

    async fn prepare(&mut self, cx: &TaskContext, _: &mut Collector<Self>) -> Result<()> {
        self.place = (cx.component_id().to_owned(), cx.task_index());
        Ok(())
    }

    async fn execute(&mut self, tuple: DynTuple, _: &mut Collector<Self>) -> Result<()> {
        let first = tuple.values()[0].to_string();
        if first == "poison" || first == "-7" {
            return Err("refused".into());
        }
        self.journal
            .note(&self.place.0, (tuple.values(), self.place.1));
        Ok(())
    }
}

#[bolt]
async fn compare(tuple: Mixed, journal: &Journal) {
    journal.note("compared", tuple == mixed(0.1 + 0.2));
}

#[bolt]
async fn shout(input: Word, out: &mut Output<Word>) {
    let word = input.word.to_uppercase();
    out.emit(Word { word }).await;
}

fn topology(journal: &Journal) -> Result<Topology> {
    let mut t = TopologyBuilder::new();
    (t.config_mut().set_workers(2).set("rust.packing", false))
        .set_message_timeout(Duration::from_secs(150))
        .set("topology.subprocess.timeout.secs", 120)
        .set("topology.testing.always.try.serialize", true);

    let lines = t
        .spout(
            "lines",
            Lines {
                journal: journal.clone(),
            },
        )
        .output();
    let split = t.bolt("split", python("Split", journal).bolt(Split));
    let words = split.parallelism(2).shuffle(&lines).output();
    (t.bolt("words", note(journal)).parallelism(2)).fields(&words.dynamic(), Word::WORD);

    let sent = t
        .spout_iter("values", [f64::NAN, 0.1 + 0.2].map(mixed))
        .output();
    let echoed = t
        .bolt("echo", python("Echo", journal).bolt(Echo))
        .shuffle(&sent)
        .output();
    t.bolt("compare", compare(journal.clone())).shuffle(&echoed);

    let theirs = t
        .spout("python-keys", python("Keys", journal).spout(Keys))
        .output();
    let ours = t
        .spout_iter("rust-keys", (-20..20).map(|key| Key { key }))
        .output();
    (t.bolt("keys", note(journal)).parallelism(2))
        .fields(&theirs.dynamic(), Key::KEY)
        .fields(&ours.dynamic(), Key::KEY);

    if journal.is_on_storm() {
        add_java(&mut t, journal);
    }
    Ok(t.build()?)
}

fn add_java(t: &mut TopologyBuilder, journal: &Journal) {
    let spout = JavaClass::new("org.apache.storm.testing.TestWordSpout").arg(true);
    let names = t.spout("names", spout.spout(JavaWords)).output();
    let loud = t.bolt("shout", shout()).shuffle(&names).output();
    let counter = JavaClass::new("org.apache.storm.testing.TestWordCounter").bolt(JavaCounter);
    let counts = t
        .bolt("count", counter)
        .parallelism(2)
        .fields(&loud, Word::WORD)
        .output();
    t.bolt("counts", note(journal)).global(&counts.dynamic());

    let jar = journal.folder().join("fixtures.jar");
    // Workers build the topology too.
    if !jar.exists() {
        build_jar(journal.folder(), &jar);
    }
    let scale = JavaClass::new("Scale").arg(2).arg("SECONDS").arg(["value"]);
    let scale = scale.jar(jar).integer_field("value").bolt(Scale);
    let numbers = t.spout("numbers", Numbers::new(journal, 6)).output();
    let scaled = t.bolt("scale", scale).shuffle(&numbers).output();
    t.bolt("scaled", note(journal)).global(&scaled.dynamic());
}

fn check(run: &Run) {
    run.until("every line has its outcome", || {
        run.count("lines") == LINES.len()
    });
    let outcomes = BTreeMap::from_iter(run.notes::<(String, bool)>("lines"));
    assert_eq!(
        LINES.map(|line| outcomes[line]),
        [true, false, false, false, true, true]
    );
    // Embedded, the sender checks the shape. On Storm, only the receiver can.
    let checker = if run.storm().is_some() {
        "words"
    } else {
        "split"
    };
    run.await_error(checker, "stream `default`");
    run.await_error(checker, "field `word`");
    // One `the` is of a line that has failed already.
    run.until("every word has arrived", || run.count("words") == 11);
    let words = run.notes::<([String; 1], usize)>("words");
    let tasks = Vec::from_iter(
        words
            .iter()
            .filter(|(word, _)| word[0] == "the")
            .map(|it| it.1),
    );
    assert_eq!(tasks, [tasks[0]; 4]);
    for odd in ["naïve", "🦀", "\u{7f}\"quoted\""] {
        assert!(words.iter().any(|(word, _)| word[0] == odd), "{words:?}");
    }

    run.until("the values are back", || run.count("compared") > 0);
    assert_eq!(run.notes::<bool>("compared"), [true]);
    run.await_error("echo", "field `float`");

    run.until("Python's spout has its outcomes", || {
        run.count("python-outcomes") == 40
    });
    let outcomes = run.notes::<(i64, bool)>("python-outcomes");
    assert_eq!(
        Vec::from_iter(outcomes.into_iter().filter(|it| !it.1)),
        [(-7, false)]
    );
    run.until("the keys of both have arrived", || run.count("keys") >= 78);
    let places = BTreeSet::from_iter(run.notes::<([i64; 1], usize)>("keys"));
    assert_eq!(places.len(), 39, "equal keys have parted: {places:?}");
    assert_eq!(BTreeSet::from_iter(places.iter().map(|it| it.1)).len(), 2);

    if run.storm().is_some() {
        check_java(run);
    }
}

fn check_java(run: &Run) {
    run.until("Java has counted for a while", || run.count("counts") >= 30);
    let mut counts = BTreeMap::<String, u32>::new();
    for ((word, count), _) in run.notes::<((String, u32), usize)>("counts") {
        assert!(["NATHAN", "MIKE", "JACKSON", "GOLDA", "BERTELS"].contains(&&*word));
        let expected = counts.entry(word).or_default();
        *expected += 1;
        assert_eq!(count, *expected);
    }

    run.until("the numbers have their outcomes", || {
        run.count("numbers") == 1
    });
    assert_eq!(Outcomes::of(run, "numbers").failed_values(), [3, 4]);
    let scaled = run.notes::<([u64; 1], usize)>("scaled");
    assert_eq!(
        Vec::from_iter(scaled.iter().map(|it| it.0[0])),
        [0, 2000, 4000, 10_000]
    );
    let storm = run.storm().unwrap();
    storm.await_error("scale", "a tick has come");
    storm.await_error(
        "scaled",
        "stream `default` from `scale` cannot be read: field `value`",
    );
}
