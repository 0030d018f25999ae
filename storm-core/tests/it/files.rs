//! The spout and the sink for files.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use storm_core::file::{self, BadLine, FileSpout, JsonLinesSink, Line};
use storm_core::prelude::*;
use tempfile::TempDir;

use crate::checkpoints::Table;
use crate::support::{Log, N, millis, run, secs};

struct Folder {
    folder: TempDir,
    store: Store,
    lines: Table<Line>,
}

impl Folder {
    fn new() -> Self {
        Self {
            folder: TempDir::new().unwrap(),
            store: Store::memory(),
            lines: Table::default(),
        }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn append(&self, name: &str, bytes: impl AsRef<[u8]>) {
        let file = File::options()
            .create(true)
            .append(true)
            .open(self.path(name));
        file.unwrap().write_all(bytes.as_ref()).unwrap();
    }

    fn rename(&self, from: &str, to: &str) {
        fs::rename(self.path(from), self.path(to)).unwrap();
    }

    fn builder(&self) -> TopologyBuilder {
        let mut t = TopologyBuilder::new();
        t.store(self.store.clone());
        t.checkpoints(millis(10));
        t
    }

    fn reading(&self, spout: FileSpout<Line>) -> TopologyBuilder {
        let mut t = self.builder();
        let lines = t.spout("lines", spout).outputs().records;
        t.bolt("table", self.lines.clone()).global(&lines);
        t
    }

    /// All lines so far, as `1:first 2:second`.
    fn read(&self) -> String {
        Vec::from_iter(
            self.lines
                .content()
                .rows
                .iter()
                .map(|line| format!("{}:{}", line.number, line.text)),
        )
        .join(" ")
    }

    async fn await_lines(&self, expected: &str) {
        let all = async {
            while self.read().len() < expected.len() {
                tokio::time::sleep(millis(10)).await;
            }
        };
        let _ = tokio::time::timeout(secs(30), all).await;
        assert_eq!(self.read(), expected);
    }
}

#[tokio::test]
async fn a_file_as_people_save_it_is_read_and_resumed() {
    let utf16 =
        |text: &str, order: fn(u16) -> [u8; 2]| Vec::from_iter(text.encode_utf16().flat_map(order));
    let (first, second) = ("\u{feff}é\r\n\r\n😀 b\r\n", "c\nd");
    for parts in [
        [first, second].map(Vec::from),
        [first, second].map(|text| utf16(text, u16::to_le_bytes)),
        [first, second].map(|text| utf16(text, u16::to_be_bytes)),
    ] {
        let folder = Folder::new();
        for part in [&parts[0][..], &parts[1], &[]] {
            folder.append("in", part);
            run(folder.reading(file::lines(folder.path("in")))).await;
        }
        assert_eq!(folder.read(), "1:é 2: 3:😀 b 4:c 5:d");
    }
}

#[tokio::test]
async fn a_file_that_has_moved_is_resumed_and_one_that_is_replaced_is_refused() {
    let folder = Folder::new();
    folder.append("in", "a\nb\n");
    run(folder.reading(file::lines(folder.path("in")))).await;
    folder.rename("in", "moved");
    folder.append("moved", "c\n");
    run(folder.reading(file::lines(folder.path("moved")))).await;
    fs::write(folder.path("moved"), "x\ny\nz\nw\n").unwrap();
    let error = folder
        .reading(file::lines(folder.path("moved")))
        .build()
        .unwrap()
        .run()
        .await
        .unwrap_err();
    assert!(
        error
            .to_string()
            .contains("not the file that was read up to line 3"),
        "{error}"
    );
    assert_eq!(folder.read(), "1:a 2:b 3:c");
}

#[tokio::test]
async fn a_file_is_followed_through_growth_and_rotation() {
    let folder = Folder::new();
    let start = || {
        folder
            .reading(file::lines(folder.path("log")).follow())
            .build()
            .unwrap()
            .start()
    };
    folder.append("log", "a\nha");
    let handle = start().await.unwrap();
    folder.await_lines("1:a").await;
    folder.append("log", "lf\nb\n");
    folder.rename("log", "log.1");
    folder.append("log", "c\n");
    folder.await_lines("1:a 2:half 3:b 1:c").await;
    handle.suspend(secs(30)).await.unwrap();

    // While nothing runs, it is copied and truncated.
    tokio::time::sleep(millis(20)).await;
    folder.append("log", "d\n");
    folder.rename("log.1", "log.2");
    fs::copy(folder.path("log"), folder.path("log.1")).unwrap();
    fs::write(folder.path("log"), "e\n").unwrap();
    let handle = start().await.unwrap();
    folder.await_lines("1:a 2:half 3:b 1:c 2:d 1:e").await;
    assert!(handle.suspend(secs(30)).await.unwrap().errors().is_empty());
}

#[derive(Clone, Debug, PartialEq, Tuple, serde::Deserialize)]
struct Reading {
    value: f64,
}

#[tokio::test]
async fn a_bad_line_goes_to_its_stream_with_its_number() {
    let (folder, good, bad) = (
        Folder::new(),
        Table::<Reading>::default(),
        Table::<BadLine>::default(),
    );
    folder.append("in", b"{\"value\":1}\n \n{\"value\":\n\xff\n{}\n");
    folder.append("in", "x".repeat(17 << 20) + "\n{\"value\":2}");
    let mut t = TopologyBuilder::new();
    let lines = t
        .spout("lines", file::json_lines::<Reading>(folder.path("in")))
        .outputs();
    t.bolt("good", good.clone()).global(&lines.records);
    t.bolt("bad", bad.clone()).global(&lines.bad);
    run(t).await;
    assert_eq!(
        good.content().rows,
        [1.0, 2.0].map(|value| Reading { value })
    );
    let (bad, expected) = (
        bad.content().rows.clone(),
        [
            (3, "EOF"),
            (4, "not UTF-8"),
            (5, "missing field `value`"),
            (6, "16 MiB"),
        ],
    );
    assert_eq!(bad.len(), expected.len());
    for (line, (number, problem)) in bad.iter().zip(expected) {
        assert!(
            line.number == number && line.problem.contains(problem),
            "{line}"
        );
    }
}

fn numbers_in(path: &Path) -> Vec<u64> {
    let number = |line| {
        serde_json::from_str::<serde_json::Value>(line).unwrap()["n"]
            .as_u64()
            .unwrap()
    };
    fs::read_to_string(path)
        .unwrap()
        .lines()
        .map(number)
        .collect()
}

fn writing(mut t: TopologyBuilder, end: u64, path: &Path) -> TopologyBuilder {
    let numbers = t.spout_iter("numbers", (0..end).map(|n| N { n })).output();
    t.bolt("out", JsonLinesSink::<N>::new(path))
        .global(&numbers);
    t
}

#[tokio::test]
async fn under_acks_the_sink_appends_after_a_line_without_an_ending() {
    let folder = Folder::new();
    folder.append("out", "{\"n\":9}");
    run(writing(TopologyBuilder::new(), 3, &folder.path("out"))).await;
    assert_eq!(numbers_in(&folder.path("out")), [9, 0, 1, 2]);
}

#[tokio::test]
async fn an_output_that_does_not_belong_to_the_store_is_refused() {
    let folder = Folder::new();
    let out = folder.path("out");
    for end in [3, 5, 5] {
        run(writing(folder.builder(), end, &out)).await;
    }
    let refusal = async |t| {
        writing(t, 9, &out)
            .build()
            .unwrap()
            .run()
            .await
            .unwrap_err()
            .to_string()
    };
    assert!(
        refusal(Folder::new().builder())
            .await
            .contains("another store")
    );
    assert_eq!(numbers_in(&out), [0, 1, 2, 3, 4]);
    fs::remove_file(&out).unwrap();
    assert!(refusal(folder.builder()).await.contains("may be missing"));
}

#[tokio::test]
async fn a_row_that_json_cannot_hold_is_refused() {
    let (folder, refused) = (Folder::new(), Table::<DeadLetter<Reading>>::default());
    let mut t = folder.builder();
    let readings = t
        .spout_iter(
            "readings",
            [0.5, f64::INFINITY].map(|value| Reading { value }),
        )
        .output();
    let letters = t
        .bolt("out", JsonLinesSink::<Reading>::new(folder.path("out")))
        .global(&readings)
        .refused();
    t.bolt("refused", refused.clone()).global(&letters);
    run(t).await;
    assert_eq!(
        fs::read_to_string(folder.path("out")).unwrap(),
        "{\"value\":0.5}\n"
    );
    assert_eq!(refused.content().rows[0].tuple.value, f64::INFINITY);
}

#[tokio::test]
async fn under_acks_a_row_is_in_the_file_before_its_ack() {
    let (folder, mut t, inlet) = (
        Folder::new(),
        TopologyBuilder::new(),
        storm_core::service::Inlet::new(1),
    );
    let numbers = t.inlet("in", &inlet).output();
    t.bolt("out", JsonLinesSink::<N>::new(folder.path("out")))
        .global(&numbers);
    let _running = t.build().unwrap().start().await.unwrap();
    inlet.send(N { n: 7 }).await.unwrap().await.unwrap();
    assert_eq!(numbers_in(&folder.path("out")), [7]);
}

#[tokio::test]
async fn under_acks_each_run_reads_a_file_from_its_top() {
    let folder = Folder::new();
    folder.append("in", "a\nb\n");
    for _ in 0..2 {
        let (mut t, seen) = (TopologyBuilder::new(), Log::default());
        t.store(folder.store.clone());
        let lines = t.spout("lines", file::lines(folder.path("in"))).outputs();
        t.bolt("note", note(seen.clone())).global(&lines.records);
        run(t).await;
        assert_eq!(seen.sorted(), [1, 2]);
    }
}

#[bolt]
async fn note(line: Line, #[shared] seen: &Log<u64>) {
    seen.push(line.number);
}
