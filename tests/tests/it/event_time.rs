//! Source time through parallel bolts, chained windows, a sink that fails, a crash, and timers.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures_util::{FutureExt, StreamExt, stream};
use storm_core::prelude::*;
use storm_core::state::Timer;
use storm_tests::{Case, Journal, Run};

pub(crate) fn cases() -> Vec<Case> {
    vec![Case::both("event-time", topology, check)]
}

const RECORDS: i64 = 6_000;
const KEYS: i64 = 4;
const FIRST: i64 = 100;
const SECOND: i64 = 1_000;
/// The records with these times fail once in a hop. On Storm, the second ends its process.
const FAILS: i64 = 1_234;
const ABORTS: i64 = 3_456;

/// Records, by their times.
#[derive(Clone, Debug, Tuple)]
struct Times {
    key: i64,
    end: i64,
    all: BTreeSet<i64>,
}

/// Each task reads two partitions, one after the other, and ends at the note `end`.
#[spout(output = Times)]
struct Backlog {
    journal: Journal,
    #[transient]
    partitions: Vec<u64>,
}

impl Spout for Backlog {
    type Item = i64;
    type Id = ();

    async fn open(&mut self, cx: &TaskContext) -> Result<impl Stream<Item = i64> + 'static> {
        self.partitions = vec![cx.task_index() as u64, cx.task_index() as u64 + 2];
        // The last records only move the watermark.
        let times = self
            .partitions
            .clone()
            .into_iter()
            .flat_map(|first| (first as i64..RECORDS + 4).step_by(4));
        let journal = self.journal.clone();
        let end = async move {
            journal.reaches("end", 1).await;
            stream::empty()
        };
        Ok(stream::iter(times).chain(end.flatten_stream()))
    }

    async fn next(&mut self, time: i64, out: &mut SpoutCollector<Self>) -> Result<()> {
        self.partitions
            .drain(..)
            .for_each(|partition| out.add_partition(partition));
        let record = Times {
            key: time / 4 % KEYS,
            end: time,
            all: [time].into(),
        };
        out.emit_from(time as u64 % 4, record, Some(())).await;
        Ok(())
    }
}

fn is_first(journal: &Journal, topic: &str) -> bool {
    journal.note(topic, ());
    journal.count(topic) == 1
}

#[bolt]
async fn hop(record: Times, out: &mut Output<Times>, journal: &Journal) -> Result<()> {
    match record.end {
        FAILS if is_first(journal, "failed") => return Err("not now".into()),
        ABORTS if journal.is_on_storm() && is_first(journal, "aborted") => std::process::abort(),
        _ => out.emit(record).await,
    }
    Ok(())
}

#[bolt(output = Times)]
struct Fold;

impl FoldBolt for Fold {
    type Input = Times;
    type Key = i64;
    type Accumulator = BTreeSet<i64>;

    fn fold(&mut self, all: &mut BTreeSet<i64>, record: &Times) -> Result<()> {
        all.extend(&record.all);
        Ok(())
    }

    fn merge(&mut self, all: &mut BTreeSet<i64>, later: &BTreeSet<i64>) {
        all.extend(later);
    }

    async fn finish(
        &mut self,
        key: &i64,
        bounds: Bounds,
        all: BTreeSet<i64>,
        out: &mut Collector<Self>,
    ) -> Result<()> {
        out.emit(Times {
            key: *key,
            end: bounds.end(),
            all,
        })
        .await;
        Ok(())
    }
}

#[bolt(output = Times)]
struct Unite;

impl WindowedBolt for Unite {
    type Input = Times;
    type Key = i64;

    async fn execute(
        &mut self,
        window: Window<'_, Times, i64>,
        out: &mut Collector<Self>,
    ) -> Result<()> {
        let all = window
            .iter()
            .flat_map(|part| part.all.iter().copied())
            .collect();
        out.emit(Times {
            key: *window.key(),
            end: window.bounds().end(),
            all,
        })
        .await;
        Ok(())
    }
}

/// Refuses the first result of each window of one key.
#[bolt]
async fn note(result: Times, journal: &Journal, topic: &str) -> Result<()> {
    if result.key == 1
        && result.end % SECOND == 0
        && is_first(journal, &format!("{topic}-{}", result.end))
    {
        return Err("not now".into());
    }
    journal.note(topic, (result.key, result.end, result.all));
    Ok(())
}

#[bolt]
struct Alarm {
    journal: Journal,
}

impl StatefulBolt for Alarm {
    type Input = Times;
    type Key = i64;
    type Value = ();

    async fn execute(
        &mut self,
        record: Times,
        entry: &mut Entry<'_, i64, ()>,
        _: &mut Collector<Self>,
    ) -> Result<()> {
        if record.end < 4 * KEYS {
            entry.set_timer(Timer::at_event_time(RECORDS));
        }
        Ok(())
    }

    async fn on_timer(
        &mut self,
        _: Timer,
        entry: &mut Entry<'_, i64, ()>,
        _: &mut Collector<Self>,
    ) -> Result<()> {
        self.journal.note("alarms", entry.key());
        Ok(())
    }
}

fn topology(journal: &Journal) -> Result<Topology> {
    let mut t = TopologyBuilder::new();
    t.config_mut().set_workers(2);
    let backlog = Backlog {
        journal: journal.clone(),
        partitions: Vec::new(),
    };
    let records = t.spout("backlog", backlog).parallelism(2).output();
    t.retry(&records, Retry::forever());
    t.event_time(&records, |record| record.end);
    let records = t
        .bolt("hop", hop(journal.clone()))
        .parallelism(2)
        .shuffle(&records)
        .output();
    t.bolt(
        "alarm",
        Alarm {
            journal: journal.clone(),
        },
    )
    .fields(&records, Times::KEY);

    let fold = t
        .bolt("fold", Fold)
        .tumbling_window(Duration::from_millis(FIRST as u64));
    let mut fold = fold.parallelism(2).fields(&records, Times::KEY);
    let (late, folded) = (fold.late(), fold.output());
    let unite = t
        .bolt("unite", Unite)
        .tumbling_window(Duration::from_millis(SECOND as u64));
    let mut unite = unite.fields(&folded, Times::KEY);
    let (later, united) = (unite.late(), unite.output());
    t.bolt("note-late", note(journal.clone(), "late"))
        .global(&late)
        .global(&later);
    t.bolt("note-folded", note(journal.clone(), "folded"))
        .global(&folded);
    t.bolt("note-united", note(journal.clone(), "united"))
        .global(&united);
    Ok(t.build()?)
}

type Windows = BTreeMap<(i64, i64), BTreeSet<i64>>;

fn expected(records: i64, length: i64) -> Windows {
    let mut windows = Windows::new();
    for time in 0..records {
        windows
            .entry((time / 4 % KEYS, (time / length + 1) * length))
            .or_default()
            .insert(time);
    }
    windows
}

fn last_results(run: &Run, topic: &str) -> Windows {
    let mut windows = Windows::new();
    for (key, end, all) in run.notes::<(i64, i64, BTreeSet<i64>)>(topic) {
        windows.insert((key, end), all);
    }
    windows
}

fn check(run: &Run) {
    for (topic, length) in [("folded", FIRST), ("united", SECOND)] {
        let expected = expected(RECORDS, length);
        run.until(&format!("each window of `{topic}` is whole"), || {
            last_results(run, topic) == expected
        });
    }
    run.until("each key's timer has fired", || {
        BTreeSet::from_iter(run.notes("alarms")) == (0..KEYS).collect()
    });
    run.note("end", ());
    run.finish();
    for (topic, length) in [("folded", FIRST), ("united", SECOND)] {
        assert!(
            last_results(run, topic) == expected(RECORDS + 4, length),
            "{topic}"
        );
    }
    assert_eq!(run.count("late"), 0);
    assert!(run.count("failed") > 1 && run.count("united-1000") > 1);
}
