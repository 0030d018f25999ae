//! Windows, folds and joins. Their spouts stay open, so what fires is not the end of input's doing.

use std::time::Duration;

use futures_util::{FutureExt, StreamExt, stream};
use storm_core::prelude::*;
use storm_tests::{Case, Journal, Run};

use crate::parts::{Number, Numbers, Outcomes, sorted};

pub(crate) fn cases() -> Vec<Case> {
    vec![
        Case::both("windows", topology, check),
        Case::on_storm("long-window", long_window, check_long_window),
    ]
}

const KEYS: u8 = 8;

#[derive(Clone, Debug, Tuple)]
struct Event {
    key: u8,
    at: i64,
}

/// A window or a row: its key, its end and the times of its tuples.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Tuple)]
struct Seen {
    key: u8,
    end: i64,
    times: Vec<i64>,
}

fn seen(key: u8, end: i64, times: impl IntoIterator<Item = i64>) -> Seen {
    let mut times = Vec::from_iter(times);
    times.sort();
    Seen { key, end, times }
}

/// Each task emits all of the events, and ends at the note `end`.
#[spout(output = Event)]
struct Script {
    journal: Journal,
    events: Vec<(u8, i64)>,
    #[transient]
    id: String,
}

impl Spout for Script {
    type Item = (u8, i64);
    type Id = i64;

    async fn open(&mut self, cx: &TaskContext) -> Result<impl Stream<Item = (u8, i64)> + 'static> {
        self.id = cx.component_id().to_owned();
        let journal = self.journal.clone();
        let end = async move {
            journal.reaches("end", 1).await;
            stream::empty()
        };
        Ok(stream::iter(self.events.clone()).chain(end.flatten_stream()))
    }

    async fn next(&mut self, (key, at): (u8, i64), out: &mut SpoutCollector<Self>) -> Result<()> {
        out.emit_tracked(Event { key, at }, at).await;
        Ok(())
    }

    async fn ack(&mut self, at: i64, _: &mut SpoutCollector<Self>) -> Result<()> {
        self.journal.note(&self.id, at);
        Ok(())
    }

    async fn fail(&mut self, at: i64, why: Failure, _: &mut SpoutCollector<Self>) -> Result<()> {
        self.journal
            .note("failed", format!("{} {at}: {why}", self.id));
        Ok(())
    }
}

#[bolt(output = Seen)]
struct Show;

impl WindowedBolt for Show {
    type Input = Event;
    type Key = u8;

    async fn execute(
        &mut self,
        window: Window<'_, Event, u8>,
        out: &mut Collector<Self>,
    ) -> Result<()> {
        let times = window.iter().map(|event| event.at);
        out.emit(seen(*window.key(), window.bounds().end(), times))
            .await;
        Ok(())
    }
}

#[bolt(output = Seen)]
struct Gather;

impl FoldBolt for Gather {
    type Input = Event;
    type Key = u8;
    type Accumulator = Vec<i64>;

    fn fold(&mut self, times: &mut Vec<i64>, event: &Event) -> Result<()> {
        times.push(event.at);
        Ok(())
    }

    fn merge(&mut self, times: &mut Vec<i64>, later: &Vec<i64>) {
        times.extend(later);
    }

    async fn finish(
        &mut self,
        key: &u8,
        bounds: Bounds,
        times: Vec<i64>,
        out: &mut Collector<Self>,
    ) -> Result<()> {
        out.emit(seen(*key, bounds.end(), times)).await;
        Ok(())
    }
}

#[bolt]
async fn forward(event: Event, out: &mut Output<Event>) {
    out.emit(event).await;
}

#[bolt]
async fn note(seen: Seen, journal: &Journal, topic: &str) {
    journal.note(topic, (seen.key, seen.end, seen.times));
}

/// On Storm, a task's parent is its worker.
#[bolt]
async fn note_late(event: Event, journal: &Journal) {
    journal.note("late", (event.at, std::os::unix::process::parent_id()));
}

fn topology(journal: &Journal) -> Result<Topology> {
    let mut t = TopologyBuilder::new();
    t.config_mut()
        .set_workers(2)
        .set_message_timeout(Duration::from_secs(600));
    let millis = Duration::from_millis;
    let script = |events: &[(u8, i64)]| Script {
        journal: journal.clone(),
        events: events.to_vec(),
        id: String::new(),
    };
    let mut results = Vec::new();

    let events = t
        .spout("to-sliding", script(&[(0, 603), (0, 636), (0, 600)]))
        .output();
    let mut sliding = (t
        .bolt("sliding", Show)
        .sliding_window(millis(20), millis(10)))
    .event_time(|event| event.at)
    .lag(millis(5))
    .fields(&events, Event::KEY);
    let late = sliding.late();
    results.push(("sliding", sliding.output()));
    t.bolt("note-late", note_late(journal.clone()))
        .parallelism(2)
        .all(&late);

    // Only one task gets the last event. The other must learn the time from its senders.
    let events = (0..KEYS)
        .flat_map(|key| [(key, 5), (key, 3)])
        .chain([(0, 16)]);
    let events = t
        .spout("to-keyed", script(&Vec::from_iter(events)))
        .parallelism(2)
        .output();
    let keyed = t.bolt("keyed", Show).tumbling_window(millis(10));
    let keyed = keyed.event_time(|event| event.at).lag(millis(5));
    results.push((
        "keyed",
        keyed.parallelism(2).fields(&events, Event::KEY).output(),
    ));
    let fold = t.bolt("fold", Gather).tumbling_window(millis(10));
    let fold = fold.event_time(|event| event.at).lag(millis(5));
    results.push((
        "fold",
        fold.parallelism(2).fields(&events, Event::KEY).output(),
    ));

    // One held record that kept a neighbour pending would be enough to stall it.
    let events = Vec::from_iter((1..=40).map(|at| (0, at)));
    let events = t
        .spout("to-counted", script(&events))
        .max_pending(5)
        .output();
    let events = t.bolt("forward", forward()).shuffle(&events).output();
    let counted = t
        .bolt("counted", Show)
        .sliding_window(Span::Count(5), Span::Count(2));
    results.push(("counted", counted.fields(&events, Event::KEY).output()));

    let left = t
        .spout("left", script(&[(1, 11), (2, 12), (3, 13), (4, 40)]))
        .output();
    let right = t
        .spout(
            "right",
            script(&[(1, 14), (1, 15), (3, 16), (5, 17), (4, 40)]),
        )
        .output();
    let join = (t.join("join", &left, Event::KEY).left(&right, Event::KEY))
        .select(|left, right| seen(left.key, left.at, right.map(|right| right.at)))
        .sliding_window(millis(20), millis(10))
        .event_times(|left| left.at, |right| right.at)
        .new_matches_only();
    results.push(("join", join.parallelism(2).output()));

    for (topic, stream) in results {
        t.bolt(format!("note-{topic}"), note(journal.clone(), topic))
            .global(&stream);
    }
    Ok(t.build()?)
}

fn results(run: &Run, topic: &str, count: usize) -> Vec<Seen> {
    run.until(&format!("`{topic}` has {count} results"), || {
        run.count(topic) >= count
    });
    let notes = run.notes::<(u8, i64, Vec<i64>)>(topic).into_iter();
    let mut results = Vec::from_iter(notes.map(|(key, end, times)| Seen { key, end, times }));
    results.sort();
    results
}

fn acked(run: &Run, spout: &str, count: usize) -> Vec<u64> {
    run.until(&format!("`{spout}` has {count} acks"), || {
        run.count(spout) >= count
    });
    sorted(run.notes(spout))
}

fn check(run: &Run) {
    assert_eq!(
        results(run, "sliding", 2),
        [seen(0, 610, [603]), seen(0, 620, [603])]
    );
    assert_eq!(acked(run, "to-sliding", 2), [600, 603]);
    let [(600, worker), (600, other_worker)] = run.notes::<(i64, u32)>("late")[..] else {
        panic!("each of two tasks gets the late tuple once");
    };
    assert_eq!(worker != other_worker, run.is_on_storm());

    let mut by_key = Vec::from_iter((0..KEYS).map(|key| seen(key, 10, [3, 3, 5, 5])));
    for bolt in ["keyed", "fold"] {
        assert_eq!(results(run, bolt, by_key.len()), by_key, "{bolt}");
    }
    assert_eq!(acked(run, "to-keyed", 32), [[3; 16], [5; 16]].concat());

    let counted = results(run, "counted", 20)
        .into_iter()
        .map(|seen| seen.times);
    let expected = (1..=20).map(|slides| Vec::from_iter(1.max(2 * slides - 4)..=2 * slides));
    assert_eq!(sorted_lists(counted), sorted_lists(expected));
    assert_eq!(acked(run, "to-counted", 37), sorted(1..=37));

    let mut rows = vec![
        seen(1, 11, [14]),
        seen(1, 11, [15]),
        seen(2, 12, []),
        seen(3, 13, [16]),
    ];
    assert_eq!(results(run, "join", 4), rows);
    assert_eq!(acked(run, "left", 3), [11, 12, 13]);
    assert_eq!(acked(run, "right", 4), [14, 15, 16, 17]);

    run.note("end", ());
    run.finish();
    by_key.insert(1, seen(0, 20, [16, 16]));
    for bolt in ["keyed", "fold"] {
        assert_eq!(results(run, bolt, 0), by_key, "{bolt}");
    }
    rows.push(seen(4, 40, [40]));
    assert_eq!(results(run, "join", 0), rows);
    assert_eq!(run.notes::<String>("failed"), [""; 0]);
    let spouts = ["to-sliding", "to-keyed", "to-counted", "left", "right"];
    assert_eq!(spouts.map(|spout| run.count(spout)), [3, 34, 40, 4, 5]);
    assert_eq!(run.count("late"), 2);
}

fn sorted_lists(lists: impl Iterator<Item = Vec<i64>>) -> Vec<Vec<i64>> {
    let mut lists = Vec::from_iter(lists);
    lists.sort();
    lists
}

/// Far more than a spout starts with when it finds its own max pending.
const HELD: u64 = 5_000;

#[bolt]
struct Sizes {
    journal: Journal,
}

impl WindowedBolt for Sizes {
    type Input = Number;
    type Key = ();

    async fn prepare(&mut self, _: &TaskContext, _: &mut Collector<Self>) -> Result<()> {
        self.journal.note("ready", ());
        Ok(())
    }

    async fn execute(&mut self, window: Window<'_, Number>, _: &mut Collector<Self>) -> Result<()> {
        self.journal.note("sizes", window.len());
        Ok(())
    }
}

/// Storm fails a tree after twice its timeout at the latest.
fn long_window(journal: &Journal) -> Result<Topology> {
    let mut t = TopologyBuilder::new();
    t.config_mut().set_message_timeout(Duration::from_secs(7));
    let numbers = t
        .spout("numbers", Numbers::new(journal, HELD).after_ready(1))
        .output();
    let silence = t
        .spout_stream("silence", |_| stream::pending::<Number>())
        .output();
    t.bolt(
        "sizes",
        Sizes {
            journal: journal.clone(),
        },
    )
    .tumbling_window(Duration::from_secs(18))
    .shuffle(&numbers)
    .shuffle(&silence);
    Ok(t.build()?)
}

fn check_long_window(run: &Run) {
    run.until("the spout has closed", || run.count("numbers") == 1);
    let outcomes = Outcomes::of(run, "numbers");
    assert_eq!(outcomes.failed, []);
    assert_eq!(outcomes.acked, sorted(0..HELD));
    let sizes = run.notes::<u64>("sizes");
    assert_eq!(sizes.iter().sum::<u64>(), HELD);
    // On a slow machine they may straddle a bound.
    assert!(sizes.len() <= 2, "{sizes:?}");
}
