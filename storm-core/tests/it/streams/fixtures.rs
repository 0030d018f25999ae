//! What operators store, in this release and in the fixture.

use std::fs;
use std::path::Path;

use storm_core::service::Inlet;

use super::*;

const FIXTURE: &str = "operators-2.redb";

/// Each number is its own time. Gives what each operator has emitted.
async fn run_on(file: &Path, numbers: &[i64], suspends: bool) -> Vec<String> {
    let (mut t, inlet, out) = (TopologyBuilder::new(), Inlet::new(8), Collected::new());
    t.store(Store::redb(file));
    let all = t
        .inlet("numbers", &inlet)
        .stream()
        .event_time(|it: &N| it.n as i64);
    let all = all
        .position_by(|it| it.n)
        .map(|it| (1, 0, it.n as i64))
        .share();
    let keyed = || by_key(all.clone());
    let (small, large) = all.clone().branch(|event| event.2 < 5);
    let pairs = by_key(small)
        .connect(by_key(large))
        .interval_join(secs(0), secs(1));
    let outputs = [
        keyed()
            .sum(|n| *n)
            .named("sum")
            .map(|(_, sum)| format!("sum {sum}"))
            .share(),
        keyed()
            .dedupe(millis(10))
            .named("first")
            .map(|n| format!("first {n}"))
            .share(),
        pairs
            .named("pairs")
            .map(|pair| format!("pair {pair:?}"))
            .share(),
        (keyed().tumbling(secs(1)).sum(|n| *n).top(1).named("best"))
            .map(|it| format!("best {:?}", it.value))
            .share(),
    ];
    outputs
        .into_iter()
        .reduce(DataStream::union)
        .unwrap()
        .collect_into(&out);
    let handle = t.build().unwrap().start().await.unwrap();
    for &n in numbers {
        inlet.send(N { n: n as _ }).await.unwrap().await.unwrap();
    }
    match suspends {
        true => handle.suspend(secs(60)).await.unwrap(),
        false => handle.shutdown(secs(60)).await.unwrap(),
    };
    sorted(&out)
}

async fn resume(file: &Path) {
    let expected = [
        "best [(1, 28)]",
        "first 20",
        "pair (1, 20)",
        "pair (1, 7)",
        "sum 28",
        "sum 8",
    ];
    assert_eq!(run_on(file, &[7, 20], false).await, expected);
}

#[tokio::test]
async fn what_this_release_stores_is_resumed() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join(FIXTURE);
    assert_eq!(run_on(&file, &[1], true).await, ["first 1", "sum 1"]);
    // A new format's fixture is taken from here.
    fs::copy(&file, Path::new(env!("CARGO_TARGET_TMPDIR")).join(FIXTURE)).unwrap();
    resume(&file).await;
}

#[tokio::test]
async fn the_fixture_is_resumed() {
    let folder = tempfile::tempdir().unwrap();
    let (file, fixtures) = (
        folder.path().join(FIXTURE),
        Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures"),
    );
    fs::copy(fixtures.join(FIXTURE), &file).unwrap();
    resume(&file).await;
}
