//! What reaches a window, a fold or a join after its spouts are exhausted: the totals of `cleanup`
//! and of ticks, and replays. None of it may make a window fire in pieces.

use std::time::Duration;

use storm_core::prelude::*;
use tokio::time::sleep;

use super::*;
use crate::support::{Log, N, crash, millis, numbers, run, secs, slow};

/// Longer than any of these runs, so that only the end fires a window.
const HOUR: Duration = secs(3_600);

/// An event whose key and time are both `n`.
fn event(n: u8) -> Event {
    let at = i64::from(n);
    Event { key: n, at }
}

fn result(all: Vec<i64>) -> Seen {
    Seen {
        all,
        ..Seen::default()
    }
}

#[bolt]
async fn note(seen: Seen, #[shared] log: &Log<Vec<i64>>) {
    log.push(seen.all);
}

/// Emits the events `0..10`, with a pause before each.
#[bolt(output = Event)]
struct TotalsAtCleanup(Duration);

impl BasicBolt for TotalsAtCleanup {
    type Input = N;

    async fn execute(&mut self, _: N, _: &mut Collector<Self>) -> Result<()> {
        Ok(())
    }

    async fn cleanup(&mut self, out: &mut Collector<Self>) -> Result<()> {
        for n in 0..10 {
            sleep(self.0).await;
            out.emit(event(n)).await;
        }
        Ok(())
    }
}

/// Emits the events `0..10`, one for each tick.
#[bolt(output = Event)]
struct TotalsOnTicks(u8);

impl BasicBolt for TotalsOnTicks {
    type Input = N;

    async fn execute(&mut self, _: N, _: &mut Collector<Self>) -> Result<()> {
        Ok(())
    }

    async fn tick(&mut self, out: &mut Collector<Self>) -> Result<()> {
        if self.0 < 10 {
            out.emit(event(self.0)).await;
            self.0 += 1;
        }
        Ok(())
    }
}

/// Adds a stream of the untracked events `0..10`, which come with a pause between them.
type Totals = fn(&mut TopologyBuilder, &str, &StreamRef<N>, Duration) -> StreamRef<Event>;

const AT_CLEANUP: Totals = |t, id, input, pause| {
    let bolt = t.bolt(id, TotalsAtCleanup(pause));
    bolt.shuffle(input).output()
};

const ON_TICKS: Totals = |t, id, input, pause| {
    // A slow tuple keeps the topology running, and ticking, after its spout is exhausted.
    t.bolt(format!("{id}-slow"), slow(11 * pause))
        .shuffle(input);
    let bolt = t.bolt(id, TotalsOnTicks(0)).tick(pause);
    bolt.shuffle(input).output()
};

/// A row has the times of its two sides.
fn join(t: &mut TopologyBuilder, a: &StreamRef<Event>, b: &StreamRef<Event>) -> StreamRef<Seen> {
    let join = t.join("join", a, Event::KEY).inner(b, Event::KEY);
    let join = join.select(|a, b| result(vec![a.at, b.at]));
    join.tumbling_window(HOUR).parallelism(2).output()
}

fn ten_rows() -> Vec<Vec<i64>> {
    Vec::from_iter((0..10).map(|n| vec![n, n]))
}

async fn results(mut t: TopologyBuilder, seen: &StreamRef<Seen>) -> Vec<Vec<i64>> {
    let log = Log::default();
    t.bolt("note", note(log.clone())).shuffle(seen);
    assert!(run(t).await.is_drained());
    log.sorted()
}

async fn check_join_of(left: Totals, right: Totals) {
    let (mut t, numbers, _) = numbers(1);
    let left = left(&mut t, "left", &numbers, millis(10));
    let right = right(&mut t, "right", &numbers, secs(2));
    let rows = join(&mut t, &left, &right);
    assert_eq!(results(t, &rows).await, ten_rows());
}

async fn check_window_of(totals: Totals) {
    let (mut t, numbers, _) = numbers(1);
    let totals = totals(&mut t, "totals", &numbers, secs(2));
    let window = t.bolt("show", Show).tumbling_window(HOUR);
    let seen = window.shuffle(&totals).output();
    assert_eq!(results(t, &seen).await, [Vec::from_iter(0..10)]);
}

async fn check_fold_of(totals: Totals) {
    let (mut t, numbers, _) = numbers(1);
    let paces = [("quick", millis(10)), ("late", secs(2))];
    let [quick, late] = paces.map(|(id, pause)| totals(&mut t, id, &numbers, pause));
    let fold = t.bolt("gather", Gather).tumbling_window(HOUR);
    let fold = fold.fields(&quick, Event::KEY).fields(&late, Event::KEY);
    let seen = fold.output();
    assert_eq!(results(t, &seen).await, ten_rows());
}

#[tokio::test(start_paused = true)]
async fn totals_from_cleanup_are_joined() {
    check_join_of(AT_CLEANUP, AT_CLEANUP).await;
}

#[tokio::test(start_paused = true)]
async fn totals_from_ticks_are_joined() {
    check_join_of(ON_TICKS, ON_TICKS).await;
    check_join_of(ON_TICKS, AT_CLEANUP).await;
}

#[tokio::test(start_paused = true)]
async fn totals_from_cleanup_make_one_window() {
    check_window_of(AT_CLEANUP).await;
}

#[tokio::test(start_paused = true)]
async fn totals_from_ticks_make_one_window() {
    check_window_of(ON_TICKS).await;
}

#[tokio::test(start_paused = true)]
async fn totals_from_cleanup_are_folded_once() {
    check_fold_of(AT_CLEANUP).await;
}

#[tokio::test(start_paused = true)]
async fn totals_from_ticks_are_folded_once() {
    check_fold_of(ON_TICKS).await;
}

#[tokio::test(start_paused = true)]
async fn ticks_before_and_after_the_end_of_input_share_a_window() {
    let mut t = TopologyBuilder::new();
    let late_number = |_: &_| {
        futures_util::stream::once(async {
            sleep(millis(4_500)).await;
            N { n: 0 }
        })
    };
    let numbers = t.spout_stream("numbers", late_number).output();
    let totals = ON_TICKS(&mut t, "totals", &numbers, secs(1));
    let window = t.bolt("show", Show).tumbling_window(HOUR);
    let seen = window.shuffle(&totals).output();
    assert_eq!(results(t, &seen).await, [Vec::from_iter(0..10)]);
}

#[tokio::test(start_paused = true)]
async fn a_fold_adds_totals_from_cleanup_to_its_tracked_inputs() {
    let (mut t, numbers, _) = numbers(1);
    let totals = AT_CLEANUP(&mut t, "totals", &numbers, secs(2));
    let events = t.spout_iter("events", (0..10).map(event)).output();
    let fold = t.bolt("gather", Gather).tumbling_window(HOUR);
    let fold = fold.fields(&events, Event::KEY).fields(&totals, Event::KEY);
    let seen = fold.output();
    assert_eq!(results(t, &seen).await, ten_rows());
}

/// Fails each result the first `refusals` times that it comes, and notes them all.
#[bolt]
async fn refuse_at_first(
    mut seen: Seen,
    refusals: &usize,
    #[shared] attempts: &Log<Vec<i64>>,
) -> Result<()> {
    seen.all.sort();
    attempts.push(seen.all.clone());
    let times = attempts.all().into_iter().filter(|all| *all == seen.all);
    match times.count() > *refusals {
        true => Ok(()),
        false => Err("not yet".into()),
    }
}

#[bolt]
async fn delay(event: Event, out: &mut Output<Event>) {
    sleep(millis(300)).await;
    out.emit(event).await;
}

/// Two streams of the events `0..10`, each from several tasks. Their replays come seconds apart,
/// and those of the second trickle through a slow bolt.
fn replayed_streams(t: &mut TopologyBuilder) -> [StreamRef<Event>; 2] {
    let [a, b] = [("a", 2, millis(100)), ("b", 3, secs(4))].map(|(id, tasks, backoff)| {
        let spout = t.spout_iter(id, (0..10).map(event)).parallelism(tasks);
        let events = spout.output();
        t.retry(&events, Retry::times(5).backoff(backoff, secs(10)));
        events
    });
    let delayed = t.bolt("delay", delay()).parallelism(2).shuffle(&b);
    [a, delayed.output()]
}

/// Runs until every result has failed twice and then got through, and gives each attempt.
async fn attempts(mut t: TopologyBuilder, seen: &StreamRef<Seen>) -> Vec<Vec<i64>> {
    let log = Log::default();
    t.bolt("refuse", refuse_at_first(2, log.clone()))
        .shuffle(seen);
    assert!(run(t).await.is_drained());
    log.sorted()
}

fn thrice(results: Vec<Vec<i64>>) -> Vec<Vec<i64>> {
    let repeated = results.into_iter().flat_map(|result| vec![result; 3]);
    repeated.collect()
}

#[tokio::test(start_paused = true)]
async fn replays_from_several_tasks_are_joined_again() {
    let mut t = TopologyBuilder::new();
    let [a, b] = replayed_streams(&mut t);
    let rows = join(&mut t, &a, &b);
    assert_eq!(attempts(t, &rows).await, thrice(ten_rows()));
}

#[tokio::test(start_paused = true)]
async fn replays_from_several_tasks_make_their_whole_window_again() {
    let mut t = TopologyBuilder::new();
    let [a, b] = replayed_streams(&mut t);
    let window = t.bolt("show", Show).tumbling_window(HOUR);
    let seen = window.shuffle(&a).shuffle(&b).output();
    assert_eq!(attempts(t, &seen).await, thrice(vec![ten_rows().concat()]));
}

/// The other rows are acked, so the tasks that have nothing to replay end early.
#[tokio::test(start_paused = true)]
async fn the_replays_of_one_row_are_joined_again() {
    #[bolt]
    async fn refuse_one(row: Seen, #[shared] log: &Log<Vec<i64>>) -> Result<()> {
        let is_refused = row.all == [7, 7] && !log.all().contains(&row.all);
        log.push(row.all);
        match is_refused {
            true => Err("not yet".into()),
            false => Ok(()),
        }
    }
    let (mut t, log) = (TopologyBuilder::new(), Log::default());
    let [a, b] = replayed_streams(&mut t);
    let rows = join(&mut t, &a, &b);
    t.bolt("refuse", refuse_one(log.clone())).shuffle(&rows);
    run(t).await;
    let mut expected = ten_rows();
    expected.insert(7, vec![7, 7]);
    assert_eq!(log.sorted(), expected);
}

/// Holds its inputs until they are exhausted, and then emits them as one result.
#[bolt(output = Seen)]
#[derive(Default)]
struct Hold {
    #[transient]
    held: Vec<(Event, Ticket)>,
    /// The first release panics if there is an entry here.
    #[shared]
    panics: Log<()>,
}

impl RichBolt for Hold {
    type Input = Event;

    async fn execute(
        &mut self,
        event: Event,
        ticket: Ticket,
        _: &mut RichCollector<Self>,
    ) -> Result<()> {
        self.held.push((event, ticket));
        Ok(())
    }

    async fn exhausted(&mut self, out: &mut RichCollector<Self>) -> Result<()> {
        if self.panics.len() == 1 {
            self.panics.push(());
            crash();
        }
        let (events, tickets): (Vec<_>, Vec<_>) = self.held.drain(..).unzip();
        if !events.is_empty() {
            let mut all = times(&events);
            all.sort();
            out.emit(&tickets, result(all)).await;
        }
        tickets.into_iter().for_each(Ticket::ack);
        Ok(())
    }
}

#[tokio::test(start_paused = true)]
async fn a_rich_bolt_is_exhausted_once_for_each_round_of_replays() {
    let mut t = TopologyBuilder::new();
    let [a, b] = replayed_streams(&mut t);
    let hold = t.bolt("hold", Hold::default());
    let seen = hold.shuffle(&a).shuffle(&b).output();
    assert_eq!(attempts(t, &seen).await, thrice(vec![ten_rows().concat()]));
}

#[tokio::test(start_paused = true)]
async fn a_rich_bolt_is_exhausted_after_the_last_total() {
    for totals in [AT_CLEANUP, ON_TICKS] {
        let (mut t, numbers, _) = numbers(1);
        let totals = totals(&mut t, "totals", &numbers, secs(1));
        let seen = t.bolt("hold", Hold::default()).shuffle(&totals).output();
        assert_eq!(results(t, &seen).await, [Vec::from_iter(0..10)]);
    }
}

#[tokio::test(start_paused = true)]
async fn what_rich_bolts_release_is_joined_in_each_round_of_replays() {
    #[bolt]
    async fn split(seen: Seen, out: &mut Output<Event>) {
        for at in seen.all {
            out.emit(event(at as u8)).await;
        }
    }
    let mut t = TopologyBuilder::new();
    let [a, b] = replayed_streams(&mut t);
    let [a, b] = [("a", a), ("b", b)].map(|(id, events)| {
        let hold = t.bolt(format!("hold-{id}"), Hold::default());
        let held = hold.shuffle(&events).output();
        let split = t.bolt(format!("split-{id}"), split());
        split.shuffle(&held).output()
    });
    let rows = join(&mut t, &a, &b);
    assert_eq!(attempts(t, &rows).await, thrice(ten_rows()));
}

#[tokio::test(start_paused = true)]
async fn a_panic_in_exhausted_is_made_good_by_replays() {
    let (mut t, hold) = (TopologyBuilder::new(), Hold::default());
    hold.panics.push(());
    let [a, b] = replayed_streams(&mut t);
    let seen = t.bolt("hold", hold).shuffle(&a).shuffle(&b).output();
    assert_eq!(results(t, &seen).await, [ten_rows().concat()]);
}

#[tokio::test(start_paused = true)]
async fn a_panic_in_the_last_flush_of_a_fold_loses_no_window() {
    /// Counts the inputs of each key. Its third window of all panics.
    #[bolt(output = Seen)]
    struct Count(#[shared] Log<()>);

    impl FoldBolt for Count {
        type Input = Event;
        type Key = u8;
        type Accumulator = i64;

        fn fold(&mut self, count: &mut i64, _: &Event) -> Result<()> {
            *count += 1;
            Ok(())
        }

        fn merge(&mut self, count: &mut i64, later: &i64) {
            *count += later;
        }

        async fn finish(
            &mut self,
            &key: &u8,
            _: Bounds,
            count: i64,
            out: &mut Collector<Self>,
        ) -> Result<()> {
            self.0.push(());
            if self.0.len() == 3 {
                crash();
            }
            out.emit(result(vec![key.into(), count])).await;
            Ok(())
        }
    }

    let mut t = TopologyBuilder::new();
    let events = (0..50).map(|n| event(n % 10));
    let events = t.spout_iter("events", events).output();
    let fold = t.bolt("count", Count(Log::default())).tumbling_window(HOUR);
    let seen = fold.fields(&events, Event::KEY).output();
    let mut windows = results(t, &seen).await;
    // The restarted task may fire a window again whose removal was not yet committed.
    windows.dedup();
    assert_eq!(windows, Vec::from_iter((0..10).map(|key| vec![key, 5])));
}

#[tokio::test(start_paused = true)]
async fn a_rich_bolt_after_a_fold_is_exhausted_once() {
    #[bolt]
    async fn first(seen: Seen, out: &mut Output<Event>) {
        out.emit(event(seen.all[0] as u8)).await;
    }
    let mut t = TopologyBuilder::new();
    let events = t.spout_iter("events", (0..10).map(event)).output();
    let fold = t.bolt("gather", Gather).tumbling_window(HOUR);
    let windows = fold.fields(&events, Event::KEY).output();
    let firsts = t.bolt("first", first()).shuffle(&windows).output();
    let hold = t.bolt("hold", Hold::default()).shuffle(&firsts);
    let seen = hold.shuffle(&events).output();
    assert_eq!(results(t, &seen).await, [ten_rows().concat()]);
}

#[tokio::test(start_paused = true)]
async fn a_replay_behind_the_watermark_joins_the_last_window() {
    #[bolt]
    async fn refuse_once(
        event: Event,
        out: &mut Output<Event>,
        #[shared] refused: &Log<()>,
    ) -> Result<()> {
        if event.key == 5 && refused.len() == 0 {
            refused.push(());
            return Err("not yet".into());
        }
        out.emit(event).await;
        Ok(())
    }
    let mut t = TopologyBuilder::new();
    let events = t.spout_iter("events", (1..10).map(event)).output();
    t.retry(&events, Retry::forever());
    let passed = t
        .bolt("refuse", refuse_once(Log::default()))
        .shuffle(&events)
        .output();
    let window = t.bolt("show", Show).tumbling_window(HOUR);
    let seen = window
        .event_time(|event| event.key.into())
        .shuffle(&passed)
        .output();
    assert_eq!(results(t, &seen).await, [Vec::from_iter(1..10)]);
}
