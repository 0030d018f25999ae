//! State and batches on a cluster, and exact counts in Redis while workers are killed.

use std::collections::HashMap;
use std::ops::Range;
use std::time::Duration;

use storm_core::prelude::*;
use storm_tests::{Case, Journal, Run};

pub(crate) fn cases() -> Vec<Case> {
    vec![
        Case::both("state", in_memory, check_in_memory),
        Case::on_storm("transactions", in_redis, check_kills),
        Case::on_storm("fencing", contested, check_fencing),
    ]
}

const BATCH: u64 = 200;

#[derive(Clone, Tuple)]
struct Line {
    text: String,
}

#[derive(Clone, Tuple)]
struct Word {
    word: Text,
}

fn line(number: u64) -> String {
    format!("the a{} b{} c{}", number % 3, number % 101, number / 50)
}

fn counts_of(lines: u64) -> HashMap<Text, u64> {
    let mut counts = HashMap::new();
    for text in (0..lines).map(line) {
        (text.split(' ')).for_each(|word| *counts.entry(word.into()).or_default() += 1);
    }
    counts
}

/// Goes on up to `limit`, or until the test has had enough.
#[spout(output = Line)]
struct Lines {
    journal: Journal,
    limit: u64,
}

impl BatchSpout for Lines {
    type Plan = Range<u64>;

    async fn plan(&mut self, previous: Option<&Range<u64>>) -> Result<NextBatch<Range<u64>>> {
        let start = previous.map_or(0, |range| range.end);
        if start >= self.limit || self.journal.count("enough") > 0 {
            self.journal.note("end", start);
            return Ok(NextBatch::End);
        }
        Ok(NextBatch::Ready(start..start + BATCH))
    }

    async fn emit(
        &mut self,
        range: Range<u64>,
        attempt: Attempt,
        cx: &TaskContext,
        out: &mut Collector<Self>,
    ) -> Result<()> {
        if cx.task_index() == 0 {
            self.journal.note("attempted", attempt.txid());
        }
        for number in range.skip(cx.task_index()).step_by(cx.task_count()) {
            out.emit(Line { text: line(number) }).await;
        }
        Ok(())
    }

    async fn committed(&mut self, range: &Range<u64>) -> Result<()> {
        self.journal.note("committed", range.end);
        Ok(())
    }
}

#[bolt(output = Word)]
struct Split;

impl BatchBolt for Split {
    type Input = Line;

    async fn execute(&mut self, line: Line, out: &mut Collector<Self>) -> Result<()> {
        for word in line.text.split(' ') {
            out.emit(Word { word: word.into() }).await;
        }
        Ok(())
    }
}

#[bolt]
struct Count;

impl TransactionalBolt for Count {
    type Input = Word;
    type Key = Text;
    type Change = u64;
    type Value = u64;

    async fn execute(&mut self, _: Word, seen: &mut u64) -> Result<()> {
        *seen += 1;
        Ok(())
    }

    async fn apply(&mut self, seen: u64, total: &mut Entry<'_, Text, u64>) -> Result<()> {
        *total.or_default() += seen;
        Ok(())
    }
}

#[bolt]
struct Tally {
    journal: Journal,
}

impl StatefulBolt for Tally {
    type Input = Word;
    type Key = Text;
    type Value = u64;

    async fn execute(
        &mut self,
        _: Word,
        count: &mut Entry<'_, Text, u64>,
        _: &mut Collector<Self>,
    ) -> Result<()> {
        *count.or_default() += 1;
        Ok(())
    }

    async fn cleanup(&mut self, state: &State<Text, u64>, _: &mut Collector<Self>) -> Result<()> {
        (state.iter()).for_each(|entry| self.journal.note("tally", entry));
        Ok(())
    }
}

fn words(journal: &Journal, limit: u64) -> (TopologyBuilder, StreamRef<Word>) {
    let mut t = TopologyBuilder::new();
    t.config_mut().set_workers(2);
    let journal = journal.clone();
    let lines = t.batch_spout("lines", Lines { journal, limit });
    let lines = lines.parallelism(2).output();
    let split = t.bolt("split", Split).parallelism(2).shuffle(&lines);
    let words = split.output();
    (t, words)
}

fn in_memory(journal: &Journal) -> Result<Topology> {
    let (mut t, words) = words(journal, 10 * BATCH);
    // A replay would count twice, and workers may be slow to start.
    t.config_mut().set_message_timeout(Duration::from_secs(170));
    let journal = journal.clone();
    let tally = t.bolt("tally", Tally { journal }).parallelism(2);
    tally.fields(&words, Word::WORD);
    Ok(t.build()?)
}

fn check_in_memory(run: &Run) {
    run.finish();
    let ends = Vec::from_iter((1..=10).map(|batch| batch * BATCH));
    assert_eq!(run.notes::<u64>("committed"), ends);
    let tally = HashMap::from_iter(run.notes::<(Text, u64)>("tally"));
    assert_eq!(tally, counts_of(10 * BATCH));
}

/// Workers do not have the test's environment, so the submitter leaves them the URL.
pub(crate) fn store(journal: &Journal, name: &str) -> Result<Store> {
    if journal.count("redis") == 0 {
        let url = std::env::var("REDIS_URL").expect("this test runs under scripts/with-redis");
        journal.note("redis", url);
    }
    Ok(Store::redis(&journal.notes::<String>("redis")[0], name)?)
}

fn in_redis(journal: &Journal) -> Result<Topology> {
    let (mut t, words) = words(journal, u64::MAX);
    t.config_mut().set_message_timeout(Duration::from_secs(2));
    t.store(store(journal, "kills")?);
    let count = t.bolt("count", Count).parallelism(2);
    count.fields(&words, Word::WORD);
    Ok(t.build()?)
}

fn check_kills(run: &Run) {
    let storm = run.storm().unwrap();
    let committed = || run.notes::<u64>("committed").pop().unwrap_or(0);
    let mut random = fastrand::Rng::with_seed(6);
    for kill in 1..=20 {
        // Past all batches that were open at the last kill, so every task is at work again.
        let goal = committed() + 5 * BATCH;
        run.until("batches are committed", || committed() >= goal);
        std::thread::sleep(Duration::from_millis(random.u64(..100)));
        let task = random.choice(storm.tasks()).unwrap();
        match kill {
            7 | 14 => task.parent().signal("KILL"),
            _ => task.signal("KILL"),
        }
    }
    run.note("enough", ());
    run.until("the spout has ended", || run.count("end") > 0);
    let lines = run.notes::<u64>("end")[0];
    let (store, expected) = (store(run, "kills").unwrap(), counts_of(lines));
    run.until("the last batch is committed", || committed() == lines);
    let runtime = tokio::runtime::Runtime::new().unwrap();
    assert!(runtime.block_on(store.read::<Text, u64>("count")).unwrap() == expected);
    let replays = run.count("attempted") as u64 - lines / BATCH;
    assert!(replays >= 10, "the kills caused only {replays} replays");
    println!("{} batches, {replays} replays", lines / BATCH);
}

/// Changes its state at each input, and notes the worker that each of its starts is in.
#[bolt]
struct Contested {
    journal: Journal,
}

impl StatefulBolt for Contested {
    type Input = Word;
    type Key = ();
    type Value = u64;

    async fn prepare(
        &mut self,
        _: &TaskContext,
        _: &State<(), u64>,
        _: &mut Collector<Self>,
    ) -> Result<()> {
        if self.journal.is_on_storm() {
            self.journal
                .note("worker", std::os::unix::process::parent_id());
        }
        Ok(())
    }

    async fn execute(
        &mut self,
        _: Word,
        count: &mut Entry<'_, (), u64>,
        _: &mut Collector<Self>,
    ) -> Result<()> {
        *count.or_default() += 1;
        Ok(())
    }
}

#[spout(output = Word)]
struct Steady;

impl Spout for Steady {
    type Item = ();
    type Id = ();

    async fn open(&mut self, _: &TaskContext) -> Result<impl Stream<Item = ()> + 'static> {
        Ok(source::every(Duration::from_millis(200)))
    }

    async fn next(&mut self, (): (), out: &mut SpoutCollector<Self>) -> Result<()> {
        out.emit(Word {
            word: "more".into(),
        })
        .await;
        Ok(())
    }
}

fn contested(journal: &Journal) -> Result<Topology> {
    let mut t = TopologyBuilder::new();
    t.store(store(journal, "kills")?);
    let words = t.spout("words", Steady).output();
    let journal = journal.clone();
    t.bolt("contested", Contested { journal }).shuffle(&words);
    Ok(t.build()?)
}

/// An embedded run plays the successor. Only the supervisor knows whether the fenced task's worker
/// is still wanted, so the task must not come back unless the supervisor starts a new worker.
fn check_fencing(run: &Run) {
    run.until("the task has started", || run.count("worker") > 0);
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let successor = contested(&Journal::new(run.folder(), false)).unwrap();
    let _successor = runtime.block_on(successor.start()).unwrap();
    run.await_error("contested", "taken over by a newer task");
    run.until("the task has started again", || run.count("worker") > 1);
    let workers = run.notes::<u32>("worker");
    assert_ne!(
        workers[0], workers[1],
        "the fenced task came back in its old worker"
    );
}
