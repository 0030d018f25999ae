//! Slow bolts behind a backlog, on default settings.

use std::collections::HashMap;
use std::time::Duration;

use storm_core::prelude::*;
use storm_core::service::{Inlet, Outlet};
use storm_core::{Health, TopologyHandle, WarningKind};
use tokio::time::{Instant, sleep};

use crate::support::{Log, N, millis, numbers, record, run, secs, slow};

#[bolt]
struct Count;

impl StatefulBolt for Count {
    type Input = N;
    type Key = u64;
    type Value = u64;

    async fn execute(
        &mut self,
        _: N,
        count: &mut Entry<'_, u64, u64>,
        _: &mut Collector<Self>,
    ) -> Result<()> {
        *count.or_default() += 1;
        Ok(())
    }
}

/// Notes each call, and takes `before` for it until `change`, and `after` from then on.
#[bolt]
async fn work(
    input: N,
    out: &mut Output<N>,
    before: &Duration,
    after: &Duration,
    #[shared] change: &Instant,
    #[shared] calls: &Log<u64>,
) {
    calls.push(input.n);
    sleep(if Instant::now() < *change {
        *before
    } else {
        *after
    })
    .await;
    out.emit(input).await;
}

/// An endless source with retries, `tasks` of `work`, and a stateful bolt.
async fn start(tasks: usize, before: Duration, after: Duration) -> (TopologyHandle, Log<u64>) {
    let (mut t, calls) = (TopologyBuilder::new(), Log::default());
    let source = t.spout_iter("source", (0..).map(|n| N { n })).output();
    t.retry(&source, Retry::forever());
    let work = work(before, after, Instant::now() + secs(10), calls.clone());
    let done = t
        .bolt("work", work)
        .parallelism(tasks)
        .shuffle(&source)
        .output();
    t.bolt("count", Count).fields(&done, N::N);
    (t.build().unwrap().start().await.unwrap(), calls)
}

fn acked_and_failed(handle: &TopologyHandle) -> (u64, u64) {
    let stats = handle.stats();
    let source = stats.component("source").unwrap();
    (source.acked(), source.failed())
}

fn repeats(calls: &[u64]) -> usize {
    calls.len() - std::collections::HashSet::<_>::from_iter(calls).len()
}

#[tokio::test(start_paused = true)]
async fn a_slow_bolt_is_kept_busy_and_nothing_times_out() {
    let cases = [
        (1, millis(20)),
        (1, secs(1)),
        (1, secs(7)),
        (4, millis(20)),
        (8, secs(1)),
    ];
    for (tasks, delay) in cases {
        let (handle, calls) = start(tasks, delay, delay).await;
        let span = secs(100).max(delay * 400);
        sleep(span).await;
        let (acked, failed) = acked_and_failed(&handle);
        let share = acked as f64 / (tasks as f64 * span.div_duration_f64(delay));
        assert!(share > 0.97, "{tasks} of {delay:?} did {share}");
        assert_eq!(
            (failed, repeats(&calls.all())),
            (0, 0),
            "{tasks} of {delay:?}"
        );
        assert_eq!(handle.warnings(), []);
        let summary = handle.shutdown(secs(30)).await.unwrap();
        assert!(summary.is_drained(), "{tasks} of {delay:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_bolt_that_turns_slow_recovers_within_two_timeouts() {
    for before in [millis(2), millis(20)] {
        let after = before * 100;
        let (handle, calls) = start(1, before, after).await;
        sleep(secs(70)).await;
        let (acked, failed) = acked_and_failed(&handle);
        sleep(secs(600)).await;
        let later = acked_and_failed(&handle);
        assert!((later.0 - acked) as f64 > 0.98 * secs(600).div_duration_f64(after));
        assert_eq!(later.1, failed);
        assert!(repeats(&calls.all()) <= 4, "{}", repeats(&calls.all()));
    }
}

#[tokio::test(start_paused = true)]
async fn a_backlog_makes_no_dead_letters_and_is_counted_once() {
    #[bolt]
    async fn bury(letter: DeadLetter<N>, #[shared] log: &Log<u64>) {
        log.push(letter.tuple.n);
    }
    let (mut t, dead, store) = (TopologyBuilder::new(), Log::default(), Store::memory());
    t.store(store.clone());
    let source = t
        .spout_iter("source", (0..10_000).map(|n| N { n }))
        .parallelism(3)
        .output();
    let letters = t.retry(&source, Retry::times(3));
    t.bolt("bury", bury(dead.clone())).shuffle(&letters);
    let quick = t
        .bolt("quick", crate::support::forward())
        .parallelism(2)
        .shuffle(&source)
        .output();
    let done = t.bolt("slow", slow(millis(20))).shuffle(&quick).output();
    t.bolt("count", Count).fields(&done, N::N);
    run(t).await;
    assert_eq!(dead.all(), [0; 0]);
    let counts: HashMap<u64, u64> = store.read("count").await.unwrap();
    assert_eq!(counts, (0..10_000).map(|n| (n, 1)).collect());
}

#[tokio::test(start_paused = true)]
async fn slow_bolts_in_a_row_work_side_by_side() {
    let (mut t, mut stream, heard) = numbers(200);
    for id in ["a", "b", "c"] {
        stream = t.bolt(id, slow(secs(3))).shuffle(&stream).output();
    }
    let start = Instant::now();
    run(t).await;
    assert_eq!(heard.acked().len(), 200);
    assert!(start.elapsed() < secs(640), "{:?}", start.elapsed());
}

#[tokio::test(start_paused = true)]
async fn a_function_spout_is_drained_in_time() {
    #[spout]
    async fn endless(out: &mut SpoutOutput<N>) {
        for n in 0.. {
            out.emit_tracked(N { n }, ()).await;
        }
    }
    let mut t = TopologyBuilder::new();
    let source = t.spout("source", endless()).output();
    t.bolt("slow", slow(secs(1))).shuffle(&source);
    let handle = t.build().unwrap().start().await.unwrap();
    sleep(secs(100)).await;
    let summary = handle.shutdown(secs(15)).await.unwrap();
    assert!(summary.is_drained());
    assert_eq!(summary.stats().component("source").unwrap().failed(), 0);
}

/// Forty tuples are sent at once to a bolt that gets through 34 of them before they time out.
async fn calls_after_timeouts(retry: Option<Retry>) -> Vec<u64> {
    let (mut t, calls) = (TopologyBuilder::new(), Log::default());
    let source = t
        .spout_iter("source", (0..40).map(|n| N { n }))
        .max_pending(40)
        .output();
    if let Some(retry) = retry {
        t.retry(&source, retry);
    }
    t.bolt(
        "work",
        work(secs(1), secs(1), Instant::now(), calls.clone()),
    )
    .shuffle(&source);
    run(t).await;
    calls.sorted()
}

#[tokio::test(start_paused = true)]
async fn a_tuple_that_has_timed_out_is_skipped_only_if_it_will_be_replayed() {
    let all = Vec::from_iter(0..40);
    let mut replayed = calls_after_timeouts(Some(Retry::forever())).await;
    // Only the call that was under way is made again.
    assert_eq!(repeats(&replayed), 1);
    replayed.dedup();
    assert_eq!(replayed, all);
    assert_eq!(calls_after_timeouts(Some(Retry::times(0))).await, all);
    assert_eq!(calls_after_timeouts(None).await, all);
}

#[tokio::test(start_paused = true)]
async fn inputs_that_are_held_on_purpose_do_not_slow_the_spout() {
    #[bolt]
    #[derive(Default)]
    struct Keep(#[transient] Vec<Ticket>);

    impl RichBolt for Keep {
        type Input = N;

        async fn execute(
            &mut self,
            _: N,
            ticket: Ticket,
            _: &mut RichCollector<Self>,
        ) -> Result<()> {
            self.0.push(ticket);
            if self.0.len() == 100_000 {
                self.0.drain(..).for_each(Ticket::ack);
            }
            Ok(())
        }
    }
    let (mut t, numbers, heard) = numbers(200_000);
    t.bolt("keep", Keep::default()).shuffle(&numbers);
    let start = Instant::now();
    run(t).await;
    assert_eq!(
        (heard.acked().len(), start.elapsed()),
        (200_000, Duration::ZERO)
    );
}

#[tokio::test(start_paused = true)]
async fn an_outlet_can_be_filled_before_it_is_read() {
    let (inlet, mut outlet) = (Inlet::new(10), Outlet::<N>::new(10));
    let mut t = TopologyBuilder::new();
    let numbers = t.inlet("numbers", &inlet).output();
    t.outlet("out", &outlet).shuffle(&numbers);
    let _handle = t.build().unwrap().start().await.unwrap();
    let start = Instant::now();
    for count in [1, 3_000] {
        for n in 0..count {
            drop(inlet.send(N { n }).await.unwrap());
        }
        for n in 0..count {
            assert_eq!(outlet.recv().await, Some(N { n }));
        }
    }
    assert_eq!(start.elapsed(), Duration::ZERO);
}

#[spout(output = N)]
struct Batches {
    size: u64,
}

impl BatchSpout for Batches {
    type Plan = u64;

    async fn plan(&mut self, previous: Option<&u64>) -> Result<NextBatch<u64>> {
        Ok(match previous.map_or(0, |batch| batch + 1) {
            8 => NextBatch::End,
            batch => NextBatch::Ready(batch),
        })
    }

    async fn emit(
        &mut self,
        batch: u64,
        _: Attempt,
        _: &TaskContext,
        out: &mut Collector<Self>,
    ) -> Result<()> {
        for n in batch * self.size..(batch + 1) * self.size {
            out.emit(N { n }).await;
        }
        Ok(())
    }
}

#[tokio::test(start_paused = true)]
async fn batches_that_make_progress_do_not_time_out() {
    #[bolt]
    struct Commit(#[shared] Log<u64>);

    impl BatchBolt for Commit {
        type Input = N;
        const COMMITTER: bool = true;

        async fn execute(&mut self, input: N, _: &mut Collector<Self>) -> Result<()> {
            sleep(millis(20)).await;
            self.0.push(input.n);
            Ok(())
        }
    }
    // The larger batches take more than a timeout each.
    for (size, is_batch_bolt) in [(500, true), (2_000, true), (500, false), (2_000, false)] {
        let (mut t, log) = (TopologyBuilder::new(), Log::default());
        let batches = t.batch_spout("batches", Batches { size }).output();
        if is_batch_bolt {
            t.bolt("commit", Commit(log.clone())).shuffle(&batches);
        } else {
            let done = t.bolt("slow", slow(millis(20))).shuffle(&batches).output();
            t.bolt("record", record(log.clone())).shuffle(&done);
        }
        run(t).await;
        assert!(
            log.sorted().into_iter().eq(0..8 * size),
            "{size}, {is_batch_bolt}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn trouble_is_told_with_the_name_of_its_bolt() {
    #[bolt]
    async fn hang(_: N) {
        std::future::pending().await
    }
    let mut t = TopologyBuilder::new();
    let [a, b] = ["a", "b"].map(|id| t.spout_iter(id, (0..100).map(|n| N { n })).output());
    t.retry(&b, Retry::forever());
    let passed = t
        .bolt("healthy", crate::support::forward())
        .shuffle(&a)
        .output();
    t.bolt("hang", hang()).shuffle(&passed);
    t.bolt("refuse", crate::support::refuse()).shuffle(&b);
    let handle = t.build().unwrap().start().await.unwrap();
    sleep(secs(100)).await;
    let warnings = handle.warnings();
    let mut told = Vec::from_iter(
        warnings
            .iter()
            .map(|warning| (&*warning.component, warning.kind)),
    );
    told.sort_by_key(|(component, kind)| (*component, *kind as u8));
    let expected = [
        ("hang", WarningKind::Timeouts),
        ("hang", WarningKind::NoProgress),
        ("refuse", WarningKind::Replays),
    ];
    assert_eq!(told, expected);
    assert!(
        warnings
            .iter()
            .all(|warning| warning.to_string().contains(&warning.component))
    );
    assert_eq!(handle.health(), Health::Running);
}
