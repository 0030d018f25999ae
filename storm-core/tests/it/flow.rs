//! Back-pressure, concurrency, ticks and fairness.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use storm_core::prelude::*;
use tokio::time::{Instant, sleep, timeout};

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn concurrent_calls_overlap_and_keep_their_own_anchors() {
    #[bolt]
    async fn refuse_odd(input: N) -> Result<()> {
        if input.n % 2 == 1 {
            Err("odd".into())
        } else {
            Ok(())
        }
    }
    let (mut t, numbers, heard) = numbers(100);
    let pages = t
        .bolt("fetch", slow(secs(2)))
        .concurrency(50)
        .shuffle(&numbers)
        .output();
    t.bolt("check", refuse_odd()).shuffle(&pages);
    let start = Instant::now();
    run(t).await;
    assert_eq!(start.elapsed(), secs(4));
    assert_eq!(heard.acked(), Vec::from_iter((0..100).step_by(2)));
    assert_eq!(heard.failed().len(), 50);
}

#[tokio::test(start_paused = true)]
async fn one_call_at_a_time_keeps_the_order() {
    let (mut t, numbers, _) = numbers(100);
    let log = Log::default();
    t.config_mut().set_message_timeout(secs(300));
    let pages = t.bolt("fetch", slow(secs(2))).shuffle(&numbers).output();
    t.bolt("record", record(log.clone())).shuffle(&pages);
    run(t).await;
    assert_eq!(log.all(), Vec::from_iter(0..100));
}

#[tokio::test(start_paused = true)]
async fn a_panic_fails_the_other_calls_in_flight_and_no_more() {
    #[bolt(concurrency = 3)]
    async fn fragile(input: N) {
        sleep(millis(if input.n == 1 { 10 } else { 100 })).await;
        if input.n == 1 {
            crash();
        }
    }
    let (mut t, numbers, heard) = numbers(6);
    t.bolt("fragile", fragile()).shuffle(&numbers);
    run(t).await;
    assert_eq!(heard.acked(), [3, 4, 5]);
    assert!(
        heard
            .failed()
            .iter()
            .all(|(_, why)| why == "panicked in fragile: boom"),
        "{heard:?}"
    );
}

/// Emits without end, all from one call.
#[spout]
async fn flood(out: &mut SpoutOutput<N>, tracked: &bool, #[shared] emitted: &Arc<AtomicU64>) {
    for n in 0.. {
        match tracked {
            true => out.emit_tracked(N { n }, ()).await,
            false => out.emit(N { n }).await,
        }
        emitted.fetch_add(1, Relaxed);
    }
}

#[tokio::test(start_paused = true)]
async fn max_pending_holds_even_within_one_call() {
    let mut t = TopologyBuilder::new();
    let stream = t
        .spout("flood", flood(true, Arc::default()))
        .max_pending(1)
        .output();
    t.bolt("slow", slow(secs(1)))
        .concurrency(10)
        .shuffle(&stream);
    let handle = t.build().unwrap().start().await.unwrap();
    sleep(millis(10_500)).await;
    let stats = handle.stats();
    let spout = stats.component("flood").unwrap();
    assert_eq!((spout.emitted(), spout.acked(), spout.pending), (11, 10, 1));
}

#[tokio::test(start_paused = true)]
async fn bounded_queues_throttle_an_untracked_spout_and_a_huge_fan_out() {
    #[bolt]
    async fn explode(_: N, out: &mut Output<N>, #[shared] emitted: &Arc<AtomicU64>) {
        for n in 0.. {
            out.emit(N { n }).await;
            emitted.fetch_add(1, Relaxed);
        }
    }
    let (by_spout, by_bolt) = (Arc::<AtomicU64>::default(), Arc::<AtomicU64>::default());
    let mut t = TopologyBuilder::new();
    t.config_mut().set_queue_size(16).set_max_spout_pending(1);
    let stream = t.spout("flood", flood(false, by_spout.clone())).output();
    let stream = t
        .bolt("explode", explode(by_bolt.clone()))
        .shuffle(&stream)
        .output();
    t.bolt("slow", slow(secs(1))).shuffle(&stream);
    let handle = t.build().unwrap().start().await.unwrap();
    sleep(secs(100)).await;
    // One queue's worth each in staging, in the inbox, over its bound and in hand.
    assert!((16..=4 * 16).contains(&by_spout.load(Relaxed)));
    assert!((100..=100 + 4 * 16).contains(&by_bolt.load(Relaxed)));
    let stats = handle.stats();
    let [_, explode, slow] = stats.components() else {
        unreachable!()
    };
    assert_eq!((explode.blocked, slow.busy), (secs(100), secs(100)));
    assert_eq!(slow.inputs[0].execute_latency.quantile(0.5).as_secs(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_diamond_with_tiny_queues_and_a_pausing_branch_finishes() {
    #[bolt]
    async fn pause_at_times(input: N, out: &mut Output<N>) {
        if input.n.is_multiple_of(100) {
            sleep(secs(1)).await;
        }
        out.emit(input).await;
    }
    let (mut t, numbers, heard) = numbers(1_000);
    let log = Log::default();
    t.config_mut().set_queue_size(4);
    let left = t.bolt("left", forward()).shuffle(&numbers).output();
    let right = t.bolt("right", pause_at_times()).shuffle(&numbers).output();
    t.bolt("join", record(log.clone()))
        .shuffle(&left)
        .shuffle(&right);
    run(t).await;
    assert_eq!((heard.acked().len(), log.len()), (1_000, 2_000));
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_emit_loses_only_its_own_tuple() {
    #[bolt]
    async fn impatient(_: N, out: &mut Output<N>, #[shared] sent: &Log<u64>) {
        for n in 0..200 {
            if timeout(millis(300), out.emit(N { n })).await.is_ok() {
                sent.push(n);
            }
        }
    }
    let (mut t, numbers, heard) = numbers(1);
    let (sent, arrived) = (Log::default(), Log::default());
    t.config_mut()
        .set_queue_size(4)
        .set_message_timeout(secs(1_000));
    let stream = t
        .bolt("impatient", impatient(sent.clone()))
        .shuffle(&numbers)
        .output();
    let stream = t.bolt("slow", slow(secs(1))).shuffle(&stream).output();
    t.bolt("record", record(arrived.clone())).shuffle(&stream);
    run(t).await;
    assert!((10..190).contains(&sent.len()));
    assert_eq!((arrived.all(), heard.acked()), (sent.all(), vec![0]));
}

#[tokio::test(start_paused = true)]
async fn ticks_keep_time_while_the_inbox_is_full() {
    #[bolt(tick = "1h")]
    struct Clock(#[shared] Log<Instant>);
    impl BasicBolt for Clock {
        type Input = N;
        async fn execute(&mut self, _: N, _: &mut Collector<Self>) -> Result<()> {
            sleep(millis(10)).await;
            Ok(())
        }
        async fn tick(&mut self, _: &mut Collector<Self>) -> Result<()> {
            self.0.push(Instant::now());
            Ok(())
        }
    }
    let (mut t, numbers, _) = numbers(350);
    let ticks = Log::default();
    t.bolt("clock", Clock(ticks.clone()))
        .tick(secs(1))
        .shuffle(&numbers);
    let start = Instant::now();
    run(t).await;
    assert_eq!(ticks.all(), [1, 2, 3].map(|second| start + secs(second)));
}

#[test]
fn an_idle_topology_is_never_polled_and_then_works_on_one_thread() {
    let wake_ups = Arc::new(AtomicU64::new(0));
    let counter = wake_ups.clone();
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime
        .enable_time()
        .start_paused(true)
        .on_thread_unpark(move || _ = counter.fetch_add(1, Relaxed));
    runtime.build().unwrap().block_on(async {
        let (sender, receiver) = tokio::sync::mpsc::channel(1);
        let receiver = std::sync::Mutex::new(Some(receiver));
        let (mut t, log) = (TopologyBuilder::new(), Log::default());
        let open = move |_: &_| source::channel(receiver.lock().unwrap().take().unwrap());
        let stream: StreamRef<N> = t.spout_stream("channel", open).output();
        let stream = t
            .bolt("forward", forward())
            .parallelism(8)
            .shuffle(&stream)
            .output();
        t.bolt("record", record(log.clone()))
            .parallelism(7)
            .shuffle(&stream);
        let handle = t.build().unwrap().start().await.unwrap();
        sender.send(N { n: 1 }).await.unwrap();
        sleep(secs(10)).await;

        let before = wake_ups.load(Relaxed);
        sleep(secs(3_600)).await;
        // The wheel of timers may take a few steps to reach this test's own sleep.
        let woken = wake_ups.load(Relaxed) - before;
        assert!(woken <= 12, "{woken}");

        sender.send(N { n: 2 }).await.unwrap();
        drop(sender);
        handle.wait().await.unwrap();
        assert_eq!(log.all(), [1, 2]);
    });
}

#[tokio::test(start_paused = true)]
async fn a_saturated_topology_yields_to_its_host_and_flushes_a_quiet_stream() {
    #[bolt(streams(busy = N, quiet = N))]
    async fn fork(input: N, out: &mut Collector<Self>) {
        if input.n == 5 {
            out.quiet.emit(input.clone()).await;
        }
        out.busy.emit(input).await;
    }
    let (mut t, log) = (TopologyBuilder::new(), Log::default());
    let stream = t.spout_iter("endless", (0..).map(|n| N { n })).output();
    let streams = t.bolt("fork", fork()).shuffle(&stream).outputs();
    t.bolt("busy", forward()).shuffle(&streams.busy);
    t.bolt("quiet", record(log.clone())).shuffle(&streams.quiet);
    let _handle = t.build().unwrap().start().await.unwrap();
    for _ in 0..20 {
        tokio::task::yield_now().await;
    }
    assert_eq!(log.all(), [5]);
}

#[tokio::test]
async fn a_blocking_bolt_leaves_the_runtime_free() {
    type Permits = Arc<std::sync::Mutex<tokio::sync::mpsc::Receiver<()>>>;
    #[bolt(blocking)]
    async fn wait_for_host(input: N, out: &mut Output<N>, #[shared] permits: &Permits) {
        permits.lock().unwrap().blocking_recv();
        sleep(millis(1)).await;
        out.emit(input).await;
    }
    let (permit, permits) = tokio::sync::mpsc::channel(1);
    let (mut t, numbers, heard) = numbers(3);
    t.bolt("blocking", wait_for_host(Arc::new(permits.into())))
        .shuffle(&numbers);
    let host = async {
        for _ in 0..3 {
            sleep(millis(5)).await;
            permit.send(()).await.unwrap();
        }
    };
    tokio::join!(run(t), host);
    assert_eq!(heard.acked(), [0, 1, 2]);
}

/// How many calls of [`look_up`] are quick.
const HITS: u64 = 2_500;

/// Takes no time at first, and then 50 ms for each number.
async fn look_up(input: &N) -> Result<()> {
    if input.n >= HITS {
        sleep(millis(50)).await;
    }
    Ok(())
}

fn note_tick(ticks: &Log<Instant>) -> Result<()> {
    ticks.push(Instant::now());
    Ok(())
}

/// Runs a bolt that calls [`look_up`] for ten seconds. Its ticks, and the acks of its quick
/// calls, must not wait for the slow ones.
async fn check_calls_that_turn_slow(
    add: impl FnOnce(&mut TopologyBuilder, &StreamRef<N>, Log<Instant>),
) {
    let (mut t, numbers, heard) = numbers(HITS + 200);
    let (ticks, start) = (Log::default(), Instant::now());
    ticks.push(start);
    add(&mut t, &numbers, ticks.clone());
    run(t).await;
    ticks.push(Instant::now());
    let ticks = ticks.all();
    let longest_gap = ticks.windows(2).map(|pair| pair[1] - pair[0]).max();
    assert!(longest_gap <= Some(millis(1_100)), "{longest_gap:?}");

    assert_eq!(heard.acked().len() as u64, HITS + 200);
    let hits = heard.all().into_iter().filter(|heard| heard.id < HITS);
    let last_ack = hits.map(|heard| heard.at - start).max();
    assert!(last_ack <= Some(millis(1_500)), "{last_ack:?}");
}

#[tokio::test(start_paused = true)]
async fn a_basic_bolt_keeps_time_when_quick_calls_turn_slow() {
    #[bolt(tick = "1s")]
    struct Cache(#[shared] Log<Instant>);
    impl BasicBolt for Cache {
        type Input = N;
        async fn execute(&mut self, input: N, _: &mut Collector<Self>) -> Result<()> {
            look_up(&input).await
        }
        async fn tick(&mut self, _: &mut Collector<Self>) -> Result<()> {
            note_tick(&self.0)
        }
    }
    check_calls_that_turn_slow(|t, numbers, ticks| {
        t.bolt("cache", Cache(ticks)).global(numbers);
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_concurrent_bolt_keeps_time_when_quick_calls_turn_slow() {
    #[bolt(tick = "1s")]
    struct Cache(#[shared] Log<Instant>);
    impl ConcurrentBolt for Cache {
        type Input = N;
        async fn execute(&self, input: N, _: &mut Collector<Self>) -> Result<()> {
            look_up(&input).await
        }
        async fn tick(&self, _: &mut Collector<Self>) -> Result<()> {
            note_tick(&self.0)
        }
    }
    check_calls_that_turn_slow(|t, numbers, ticks| {
        t.bolt("cache", Cache(ticks)).global(numbers);
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_rich_bolt_keeps_time_when_quick_calls_turn_slow() {
    #[bolt(tick = "1s")]
    struct Cache(#[shared] Log<Instant>);
    impl RichBolt for Cache {
        type Input = N;
        async fn execute(
            &mut self,
            input: N,
            ticket: Ticket,
            _: &mut RichCollector<Self>,
        ) -> Result<()> {
            look_up(&input).await.map(|()| ticket.ack())
        }
        async fn tick(&mut self, _: &mut RichCollector<Self>) -> Result<()> {
            note_tick(&self.0)
        }
    }
    check_calls_that_turn_slow(|t, numbers, ticks| {
        t.bolt("cache", Cache(ticks)).global(numbers);
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_stateful_bolt_keeps_time_when_quick_calls_turn_slow() {
    #[bolt(tick = "1s")]
    struct Cache(#[shared] Log<Instant>);
    impl StatefulBolt for Cache {
        type Input = N;
        type Key = ();
        type Value = u64;
        async fn execute(
            &mut self,
            input: N,
            count: &mut Entry<'_, (), u64>,
            _: &mut Collector<Self>,
        ) -> Result<()> {
            *count.or_default() += 1;
            look_up(&input).await
        }
        async fn tick(&mut self, _: &mut State<(), u64>, _: &mut Collector<Self>) -> Result<()> {
            note_tick(&self.0)
        }
    }
    check_calls_that_turn_slow(|t, numbers, ticks| {
        t.bolt("cache", Cache(ticks)).global(numbers);
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_windowed_bolt_keeps_time_when_quick_calls_turn_slow() {
    #[bolt(tick = "1s")]
    struct Cache(#[shared] Log<Instant>);
    impl WindowedBolt for Cache {
        type Input = N;
        type Key = ();
        async fn execute(&mut self, window: Window<'_, N>, _: &mut Collector<Self>) -> Result<()> {
            look_up(window.iter().next().unwrap()).await
        }
        async fn tick(&mut self, _: &mut Collector<Self>) -> Result<()> {
            note_tick(&self.0)
        }
    }
    check_calls_that_turn_slow(|t, numbers, ticks| {
        t.bolt("cache", Cache(ticks))
            .tumbling_window(Span::Count(1))
            .global(numbers);
    })
    .await;
}
