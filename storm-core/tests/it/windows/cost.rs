//! What a window that slides by one step costs.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use storm_core::prelude::*;
use storm_core::testing::BoltTest;

use super::*;
use crate::support::{N, millis, numbers, run, secs};

#[derive(Clone, Debug, PartialEq, Tuple)]
struct Range {
    first: u32,
    last: u32,
}

fn only(n: u32) -> Range {
    Range { first: n, last: n }
}

/// Joins ranges of numbers, and panics unless each follows the one before it.
#[bolt(output = Range)]
struct Concatenate {
    #[shared]
    merges: Arc<AtomicU64>,
}

fn append(range: &mut Option<(u32, u32)>, (first, last): (u32, u32)) {
    assert!(range.is_none_or(|(_, end)| end + 1 == first));
    *range = Some((range.map_or(first, |(start, _)| start), last));
}

impl FoldBolt for Concatenate {
    type Input = Range;
    type Key = ();
    type Accumulator = Option<(u32, u32)>;

    fn fold(&mut self, range: &mut Self::Accumulator, input: &Range) -> Result<()> {
        append(range, (input.first, input.last));
        Ok(())
    }

    fn merge(&mut self, range: &mut Self::Accumulator, later: &Self::Accumulator) {
        self.merges.fetch_add(1, Ordering::Relaxed);
        later.iter().for_each(|later| append(range, *later));
    }

    async fn finish(
        &mut self,
        (): &(),
        _: Bounds,
        range: Self::Accumulator,
        out: &mut Collector<Self>,
    ) -> Result<()> {
        let (first, last) = range.ok_or("an empty window")?;
        out.emit(Range { first, last }).await;
        Ok(())
    }
}

#[tokio::test(start_paused = true)]
async fn a_fold_merges_a_few_times_for_each_window_however_long() {
    for (length, slide) in [(9, 1), (100, 1), (1_000, 1), (301, 3)] {
        let merges = Arc::<AtomicU64>::default();
        let bolt = Concatenate {
            merges: merges.clone(),
        };
        let mut test = BoltTest::start_with(bolt, |bolt| {
            bolt.sliding_window(Span::Count(length), Span::Count(slide))
        })
        .await
        .unwrap();
        test.feed_all((1..=3 * length).map(only)).await;
        let windows = Vec::from_iter((1..=3 * length / slide).map(|step| Range {
            first: (step * slide).saturating_sub(length) + 1,
            last: step * slide,
        }));
        assert_eq!(test.out.take(), windows);
        let each = merges.load(Ordering::Relaxed) / windows.len() as u64;
        assert!(each <= 15, "{each} merges at a length of {length}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_long_window_anchors_to_all_of_its_tuples_and_delays_no_ack() {
    for (length, slide) in [(70, 1), (150, 7), (200, 40)] {
        let span = |tuples: usize| Span::Count(tuples as u32);
        let mut test = show(|bolt| bolt.sliding_window(span(length), span(slide))).await;
        let mut fed = Vec::new();
        while fed.len() < 3 * length {
            fed.extend(feed(&mut test, vec![0; slide]).await);
            let emits = test.out.take_emits();
            assert_eq!(emits[0].anchors(), &fed[fed.len().saturating_sub(length)..]);
            let acked = fed.iter().filter(|fed| fed.is_acked()).count();
            assert_eq!(acked, (fed.len() + slide).saturating_sub(length));
        }
        test.finish().await.unwrap();
        assert!(fed.iter().all(Fed::is_acked));
    }
}

#[bolt(output = N)]
struct Length;

impl WindowedBolt for Length {
    type Input = N;
    type Key = ();

    async fn execute(&mut self, window: Window<'_, N>, out: &mut Collector<Self>) -> Result<()> {
        out.emit(window.iter().next_back().unwrap().clone()).await;
        Ok(())
    }
}

#[tokio::test(start_paused = true)]
async fn a_failed_result_of_a_long_window_fails_its_tuples_alone() {
    #[bolt]
    async fn refuse_one(last: N) -> Result<()> {
        (last.n != 250).then_some(()).ok_or("no".into())
    }

    let (mut t, numbers, heard) = numbers(500);
    let windows = t.bolt("windows", Length).shuffle(&numbers);
    let results = windows
        .sliding_window(Span::Count(100), Span::Count(1))
        .output();
    t.bolt("refuse", refuse_one()).shuffle(&results);
    run(t).await;
    let failed = heard.failed().into_iter().map(|(id, _)| id);
    assert_eq!(Vec::from_iter(failed), Vec::from_iter(151..=250));
    assert_eq!(heard.acked().len(), 400);
}

#[tokio::test(start_paused = true)]
async fn the_last_window_can_show_tuples_that_time_has_let_go() {
    let mut test = show(|bolt| bolt.sliding_window(secs(10), Span::Count(5))).await;
    let mut fed = feed(&mut test, [1]).await;
    test.advance(secs(6)).await;
    fed.extend(feed(&mut test, [2]).await);
    test.advance(secs(6)).await;
    test.finish().await.unwrap();
    assert!(fed.iter().all(Fed::is_acked));
    assert!(test.out.take()[0].all.ends_with(&[2]));
}

/// Each window blocks its thread for a millisecond.
#[bolt]
struct Block {
    #[shared]
    calls: Arc<AtomicU64>,
}

impl WindowedBolt for Block {
    type Input = N;
    type Key = u64;

    async fn execute(&mut self, _: Window<'_, N, u64>, _: &mut Collector<Self>) -> Result<()> {
        std::thread::sleep(millis(1));
        self.calls.fetch_add(1, Ordering::Relaxed);
        Ok(())
    }
}

/// The clock runs, since a paused one would not show the calls' time.
#[tokio::test]
async fn other_tasks_run_between_the_windows_of_many_keys() {
    let ((mut t, numbers, _), calls) = (numbers(200), Arc::<AtomicU64>::default());
    let block = Block {
        calls: calls.clone(),
    };
    let block = t.bolt("block", block).tumbling_window(secs(3600));
    block.fields(&numbers, N::N);
    tokio::spawn(run(t));
    let mut seen = 0;
    while seen < 200 {
        tokio::task::yield_now().await;
        let before = std::mem::replace(&mut seen, calls.load(Ordering::Relaxed));
        assert!(seen - before <= 10, "{} calls at once", seen - before);
    }
}

/// The bytes that a run allocates for each tuple that `component` emits. Unlike time, that does
/// not depend on the machine.
fn allocated_per_result(t: TopologyBuilder, component: &str) -> u64 {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_time().start_paused(true).build().unwrap();
    let mut summary = None;
    let allocated = allocation_counter::measure(|| summary = Some(runtime.block_on(run(t))));
    let summary = summary.unwrap();
    allocated.bytes_total / summary.stats().component(component).unwrap().emitted()
}

#[test]
fn a_result_costs_the_same_however_long_its_window() {
    let [short, long] = [200, 2_000].map(|length| {
        let (mut t, numbers, _) = numbers(2 * u64::from(length));
        let windows = t.bolt("windows", Length).shuffle(&numbers);
        windows.sliding_window(Span::Count(length), Span::Count(1));
        allocated_per_result(t, "windows")
    });
    assert!(long < 2 * short, "{short} and {long} bytes");
}

#[test]
fn a_new_match_costs_the_same_however_long_its_window() {
    let [short, long] = [200, 2_000].map(|length| {
        let mut t = TopologyBuilder::new();
        let many = t
            .spout_iter("many", (0..2 * i64::from(length)).map(at))
            .output();
        let none = t.spout_iter("none", Vec::<Event>::new()).output();
        let join = t.join("join", &many, Event::KEY).left(&none, Event::KEY);
        let join = join.select(|event, _| event.clone()).new_matches_only();
        join.sliding_window(Span::Count(length), Span::Count(1));
        allocated_per_result(t, "join")
    });
    assert!(long < 2 * short, "{short} and {long} bytes");
}
