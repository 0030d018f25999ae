//! A checkpoint of format 2 with open windows, positions, and rows that are refused or not yet published.
//! The fixture holds what [`fill`] left.

use std::fs;
use std::path::Path;

use storm_core::file::{self, JsonLinesSink};

use super::*;

const FILES: [&str; 3] = ["state.redb", "copy.jsonl", "copy.jsonl.marker"];

#[bolt(output = N)]
struct Sum;

impl WindowedBolt for Sum {
    type Input = N;
    type Key = ();

    async fn execute(&mut self, window: Window<'_, N>, out: &mut Collector<Self>) -> Result<()> {
        out.emit(N {
            n: window.iter().map(|it| it.n).sum(),
        })
        .await;
        Ok(())
    }
}

/// A sink without markers, since those of the fixture's run are gone.
#[bolt]
struct Plain {
    is_away: bool,
    #[shared]
    written: Log<u64>,
}

impl storm_core::Sink for Plain {
    type Input = N;

    async fn write(&mut self, batch: &storm_core::SinkBatch<'_, N>) -> Result<()> {
        if self.is_away {
            return Err(match batch.rows()[0].n {
                1 => batch.refuse([(0, "it is one")]),
                _ => "it is away".into(),
            });
        }
        batch.rows().iter().for_each(|row| self.written.push(row.n));
        Ok(())
    }
}

fn topology(
    folder: &Path,
    input: &str,
    is_first: bool,
    written: &Log<u64>,
    refused: &Table<DeadLetter<N>>,
) -> TopologyBuilder {
    fs::write(folder.join("input"), input).unwrap();
    let mut t = checkpointed(&Store::redb(folder.join(FILES[0])));
    let lines = file::parsed_lines(folder.join("input"), |line| Ok(N { n: line.parse()? }));
    let numbers = t
        .spout("numbers", if is_first { lines.follow() } else { lines })
        .outputs()
        .records;
    t.event_time(&numbers, |number| number.n as i64);
    t.bolt("copy", JsonLinesSink::<N>::new(folder.join(FILES[1])))
        .global(&numbers);
    let by_time = t
        .bolt("by-time", Sum)
        .tumbling_window(millis(100))
        .global(&numbers)
        .output();
    let by_count = t
        .bolt("by-count", Sum)
        .tumbling_window(Span::Count(4))
        .global(&numbers)
        .output();
    let plain = t.bolt(
        "plain",
        Plain {
            is_away: is_first,
            written: written.clone(),
        },
    );
    let letters = plain
        .global(&numbers)
        .global(&by_time)
        .global(&by_count)
        .refused();
    if !is_first {
        t.bolt("refused", refused.clone()).global(&letters);
    }
    t
}

async fn fill(folder: &Path) {
    let t = topology(
        folder,
        "1\n2\n4\n",
        true,
        &Log::default(),
        &Table::default(),
    );
    let handle = t.build().unwrap().start().await.unwrap();
    while handle.errors().len() < 2 || !folder.join(FILES[2]).exists() {
        tokio::time::sleep(millis(20)).await;
    }
    handle.suspend(Duration::ZERO).await.unwrap();
}

async fn resume(folder: &Path) {
    let (written, refused) = (Log::default(), Table::default());
    run(topology(
        folder,
        "1\n2\n4\n8\n16\n",
        false,
        &written,
        &refused,
    ))
    .await;
    assert_eq!(
        (written.sorted(), refused.letters()),
        (vec![2, 4, 8, 15, 16, 16, 31], vec![(1, 1)])
    );
    let copy = [1, 2, 4, 8, 16].map(|n| format!("{{\"n\":{n}}}\n"));
    assert_eq!(
        fs::read_to_string(folder.join(FILES[1])).unwrap(),
        copy.concat()
    );
}

#[tokio::test]
async fn what_this_release_stores_is_resumed() {
    let folder = tempfile::tempdir().unwrap();
    fill(folder.path()).await;

    resume(folder.path()).await;
}

#[tokio::test]
async fn the_fixture_is_resumed() {
    let folder = tempfile::tempdir().unwrap();
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/checkpoint-2");
    for name in FILES {
        fs::copy(fixture.join(name), folder.path().join(name)).unwrap();
    }
    resume(folder.path()).await;
}
