use std::fs;
use std::io::Write;
use std::path::Path;
use std::time::Duration;

use serde_json::{Value as Json, json};
use storm_core::Value;
use storm_core::prelude::*;
use tempfile::TempDir;

use super::{JavaClass, Shell};
use crate::multilang::{JSON_CLASSES, KRYO_REGISTER};
use crate::nimbus::definition::StormGrouping;
use crate::plan::Plan;

#[derive(Clone, Tuple)]
struct Word {
    text: String,
}

#[bolt(output = Word)]
struct Theirs;

#[spout(output = Word)]
struct TheirSpout;

#[bolt]
async fn pass(word: Word, out: &mut Output<Word>) {
    out.emit(word).await;
}

#[spout(output = Word)]
struct Batches;

impl BatchSpout for Batches {
    type Plan = u64;

    async fn plan(&mut self, _: Option<&u64>) -> Result<NextBatch<u64>> {
        Ok(NextBatch::End)
    }

    async fn emit(
        &mut self,
        _: u64,
        _: Attempt,
        _: &TaskContext,
        _: &mut Collector<Self>,
    ) -> Result<()> {
        Ok(())
    }
}

#[bolt]
struct EndOfBatch;

impl BatchBolt for EndOfBatch {
    type Input = Word;

    async fn execute(&mut self, _: Word, _: &mut Collector<Self>) -> Result<()> {
        Ok(())
    }

    async fn finish_batch(&mut self, _: &mut Collector<Self>) -> Result<()> {
        Ok(())
    }
}

fn java() -> JavaClass {
    JavaClass::new("com.example.Theirs")
}

fn build(wire: impl FnOnce(&mut TopologyBuilder, &StreamRef<Word>)) -> Result<Topology> {
    let mut t = TopologyBuilder::new();
    let words = t.spout_iter("words", Vec::<Word>::new()).output();
    wire(&mut t, &words);
    Ok(t.build()?)
}

fn plan(wire: impl FnOnce(&mut TopologyBuilder, &StreamRef<Word>)) -> Result<Plan> {
    Ok(Plan::of(build(wire)?, Value::Null)?)
}

#[track_caller]
fn assert_refused<T>(result: Result<T>, parts: &[&str]) {
    let error = result.err().expect("it is refused").to_string();
    assert!(parts.iter().all(|part| error.contains(part)), "{error}");
}

fn write_jar(path: &Path, files: &[(&str, &str)]) {
    let mut jar = zip::ZipWriter::new(fs::File::create(path).unwrap());
    for (name, content) in files {
        jar.start_file(name, zip::write::SimpleFileOptions::default())
            .unwrap();
        jar.write_all(content.as_bytes()).unwrap();
    }
    jar.finish().unwrap();
}

#[test]
fn one_foreign_key_makes_all_of_a_bolts_inputs_plain() {
    let plan = plan(|t, words| {
        let theirs = t.spout("theirs", java().spout(TheirSpout)).output();
        (t.bolt("keyed", pass()).fields(words, Word::TEXT)).fields(&theirs, Word::TEXT);
        t.bolt("loose", pass())
            .fields(words, Word::TEXT)
            .shuffle(&theirs);
        t.bolt("hosted", Shell::new("cat").hosted().bolt(Theirs))
            .shuffle(words);
    });
    let bolts = plan.unwrap().definition.bolts;
    let groupings = |id: &str| Vec::from_iter(bolts[id].inputs.values());
    assert_eq!(
        groupings("keyed"),
        [&StormGrouping::Fields(vec!["text".into()]); 2]
    );
    assert_eq!(
        groupings("loose"),
        [&StormGrouping::Shuffle, &StormGrouping::Direct]
    );
    assert_eq!(groupings("hosted"), [&StormGrouping::Direct]);
}

#[test]
fn a_command_adds_its_json_classes_to_the_users() {
    let own = json!([{"com.example.Own": "com.example.Serializer"}, JSON_CLASSES[2]]);
    let plan = plan(|t, words| {
        t.config_mut().set(KRYO_REGISTER, own.clone());
        t.bolt("shell", Shell::new("cat").bolt(Theirs))
            .shuffle(words);
    });
    let expected = json!([own[0], own[1], JSON_CLASSES[0], JSON_CLASSES[1]]);
    assert_eq!(
        plan.unwrap().conf.get::<Json>(KRYO_REGISTER).unwrap(),
        Some(expected)
    );
}

#[tokio::test]
async fn what_cannot_run_embedded_is_refused_by_name() {
    let start = async |bolt| {
        let topology = build(|t, words| _ = t.bolt("theirs", bolt).shuffle(words))?;
        Ok(topology.start().await?)
    };
    let class = ["theirs", "`com.example.Theirs`, which runs only on Storm"];
    assert_refused(start(java().bolt(Theirs)).await, &class);
    let missing = Shell::new("./no-such-program").bolt(Theirs);
    assert_refused(
        start(missing).await,
        &["theirs", "starting `./no-such-program`"],
    );
    let lost = Shell::new("cat").resources("no-such-folder").bolt(Theirs);
    assert_refused(start(lost).await, &["theirs", "no-such-folder"]);
    let mute = Shell::new("sh")
        .args(["-c", "echo no module >&2; exit 3"])
        .bolt(Theirs);
    assert_refused(
        start(mute).await,
        &["theirs", "exit status: 3", "ends:\nno module"],
    );
}

#[test]
fn a_foreign_bolt_inside_a_batch_is_refused_by_name() {
    let built = build(|t, _| {
        let batches = t.batch_spout("batches", Batches).output();
        let theirs = t
            .bolt("theirs", java().bolt(Theirs))
            .shuffle(&batches)
            .output();
        t.bolt("end", EndOfBatch).shuffle(&theirs);
    });
    assert_refused(
        built,
        &[
            "`end`",
            "`theirs` is neither a batch spout nor a batch bolt",
        ],
    );
}

#[test]
fn a_foreign_spout_is_refused_under_checkpoints() {
    let built = build(|t, _| {
        t.checkpoints(Duration::from_secs(1));
        t.spout("theirs", java().spout(TheirSpout));
    });
    assert_refused(built, &["`theirs`", "another language"]);
}

#[test]
fn what_storm_cannot_do_for_a_component_is_refused_by_name() {
    let mapped = build(|t, words| {
        let mapped = words.map(|word| word);
        t.bolt("theirs", java().bolt(Theirs)).shuffle(&mapped);
    });
    assert_refused(mapped, &["`theirs`", "through a map"]);
    let ticking = plan(|t, words| {
        let bolt = t.bolt("theirs", java().bolt(Theirs)).shuffle(words);
        bolt.tick(Duration::from_millis(1_500));
    });
    assert_refused(ticking, &["`theirs`", "whole seconds"]);
    let balanced = plan(|t, _| {
        let theirs = t.spout("theirs", java().spout(TheirSpout)).output();
        t.bolt("ours", pass()).partial_key(&theirs, Word::TEXT);
    });
    assert_refused(balanced, &["`ours`", "`theirs`", "only Rust tasks have"]);
}

#[test]
fn jars_and_resources_are_merged() {
    let folder = TempDir::new().unwrap();
    let path = |name: &str| folder.path().join(name);
    let (class, service) = ("com/example/Theirs.class", "META-INF/services/Codec");
    write_jar(
        &path("a.jar"),
        &[(class, "first"), (service, "A"), ("META-INF/A.SF", "")],
    );
    write_jar(&path("b.jar"), &[(class, "second"), (service, "B")]);
    fs::create_dir_all(path("python/lib")).unwrap();
    fs::write(path("python/lib/x.py"), "pass").unwrap();
    let plan = plan(|t, words| {
        let class = java().jar(path("a.jar")).jar(path("b.jar"));
        t.bolt("once", class.clone().bolt(Theirs)).shuffle(words);
        t.bolt("again", class.bolt(Theirs)).shuffle(words);
        let shell = Shell::new("python3").resources(path("python"));
        t.bolt("shell", shell.bolt(Theirs)).shuffle(words);
    });
    let plan = plan.unwrap();
    let entries = plan.jar_entries(b"");
    assert_eq!(*entries[class], *b"first");
    assert_eq!(*entries[service], *b"A\nB\n");
    assert_eq!(*entries["resources/lib/x.py"], *b"pass");
    assert!(!entries.contains_key("META-INF/A.SF"));
}

#[test]
fn a_jar_that_would_stop_a_worker_is_refused() {
    let folder = TempDir::new().unwrap();
    let jar = folder.path().join("theirs.jar");
    let ship = || {
        plan(|t, words| {
            _ = t
                .bolt("theirs", java().jar(&jar).bolt(Theirs))
                .shuffle(words)
        })
    };
    assert_refused(ship(), &["`theirs` cannot ship", "theirs.jar"]);
    fs::write(&jar, "no zip").unwrap();
    assert_refused(ship(), &["`theirs` cannot ship", "theirs.jar"]);
    for (file, problem) in [
        ("Other.class", "lack `com/example/Theirs.class`"),
        ("defaults.yaml", "build it without Storm"),
        ("../outside", "points out of the jar"),
        ("resources/storm-rust/manifest", "is reserved"),
    ] {
        write_jar(&jar, &[(file, "")]);
        assert_refused(ship(), &["`theirs`", problem]);
    }
}
