//! What an error or a panic does to each kind of spout.

use std::sync::Mutex;

use futures_util::StreamExt;
use storm_core::prelude::*;
use storm_core::{RunError, TopologyHandle};
use tokio::time::{Instant, timeout};

use crate::support::*;

/// Runs to the error that ends the run, and gives it with all that got through a slow bolt.
async fn run_to_error(
    mut t: TopologyBuilder,
    numbers: &StreamRef<N>,
) -> (String, Vec<u64>, TopologyHandle) {
    let log = Log::default();
    let delayed = t.bolt("slow", slow(millis(10))).shuffle(numbers).output();
    t.bolt("record", record(log.clone())).shuffle(&delayed);
    let handle = t.build().unwrap().start().await.unwrap();
    let ended = timeout(secs(100), handle.wait()).await;
    match ended.expect("the run has no end") {
        Err(error @ RunError::Task(_)) => (error.to_string(), log.sorted(), handle),
        other => panic!("the run ended with {:?}", other.map(drop)),
    }
}

fn acks(handle: &TopologyHandle) -> u64 {
    handle.stats().component("source").unwrap().acked()
}

fn unless_700(n: u64) -> N {
    if n == 700 { crash() } else { N { n } }
}

#[spout]
async fn read(out: &mut SpoutOutput<N>, good_lines: &u64, tracked: &bool) -> Result<()> {
    for n in 0..*good_lines {
        match tracked {
            true => out.emit_tracked(N { n }, ()).await,
            false => out.emit(N { n }).await,
        }
    }
    Err("bad line".into())
}

#[tokio::test(start_paused = true)]
async fn the_error_of_a_function_spout_fails_the_run_after_its_tuples() {
    for (lines, tracked) in [(0, true), (500, true), (500, false)] {
        let mut t = TopologyBuilder::new();
        let numbers = t.spout("source", read(lines, tracked)).output();
        let (error, arrived, handle) = run_to_error(t, &numbers).await;
        assert_eq!(error, "source (task 3): bad line");
        assert_eq!(arrived, Vec::from_iter(0..lines));
        assert_eq!(acks(&handle), if tracked { lines } else { 0 });
    }
}

#[tokio::test(start_paused = true)]
async fn an_endless_spout_and_endless_replays_do_not_keep_a_failed_run_alive() {
    let mut t = TopologyBuilder::new();
    let numbers = t.spout("source", read(3, true)).output();
    t.retry(&numbers, Retry::forever());
    t.bolt("refuse", refuse()).shuffle(&numbers);
    t.spout_stream("endless", |_| source::every(secs(1)).map(|()| N { n: 0 }));
    let start = Instant::now();
    let (error, ..) = run_to_error(t, &numbers).await;
    assert!(error.ends_with("bad line"), "{error}");
    assert_eq!(start.elapsed(), secs(30));
}

#[tokio::test(start_paused = true)]
async fn a_panic_of_an_iterator_fails_the_run_with_no_item_twice() {
    for is_stream in [false, true] {
        let mut t = TopologyBuilder::new();
        let numbers = match is_stream {
            false => t.spout_iter("source", (0..).map(unless_700)).output(),
            true => (t.spout_stream("source", |_| source::iter(0..1_000).map(unless_700))).output(),
        };
        let (error, arrived, handle) = run_to_error(t, &numbers).await;
        assert_eq!(error, "source (task 3): panicked: boom");
        assert_eq!((arrived, acks(&handle)), (Vec::from_iter(0..700), 700));
    }
}

#[tokio::test(start_paused = true)]
async fn a_stream_that_cannot_be_opened_again_fails_the_run_with_its_first_panic() {
    let (sender, receiver) = tokio::sync::mpsc::channel(10);
    (698..703).for_each(|n| sender.try_send(n).unwrap());
    let receiver = Mutex::new(Some(receiver));
    let open = move |_: &_| {
        let receiver = receiver.lock().unwrap().take();
        source::channel(receiver.expect("the receiver is gone")).map(unless_700)
    };
    let mut t = TopologyBuilder::new();
    let numbers = t.spout_stream("source", open).output();
    let (error, arrived, handle) = run_to_error(t, &numbers).await;
    assert_eq!(error, "source (task 3): panicked: boom");
    assert_eq!((arrived, acks(&handle)), (vec![698, 699], 2));
}

#[tokio::test(start_paused = true)]
async fn a_function_spout_that_always_panics_at_one_place_fails_the_run() {
    #[spout]
    async fn stubborn(out: &mut SpoutOutput<N>) {
        for n in 698.. {
            out.emit(unless_700(n)).await;
        }
    }
    let mut t = TopologyBuilder::new();
    let numbers = t.spout("source", stubborn()).output();
    let (error, arrived, _) = run_to_error(t, &numbers).await;
    assert_eq!(error, "source (task 3): panicked: boom");
    assert_eq!(arrived, [698, 698, 698, 699, 699, 699]);
}

#[tokio::test(start_paused = true)]
async fn a_function_spout_is_restarted_for_as_long_as_it_has_emitted_nothing() {
    #[spout]
    async fn connect(out: &mut SpoutOutput<N>, #[shared] tries: &Log<()>) {
        tries.push(());
        if tries.len() < 10 {
            crash();
        }
        out.emit(N { n: 1 }).await;
    }
    let mut t = TopologyBuilder::new();
    t.spout("source", connect(Log::default()));
    let summary = run(t).await;
    let spout = summary.stats().component("source").unwrap();
    assert_eq!((spout.restarts, spout.emitted()), (9, 1));
}

#[tokio::test(start_paused = true)]
async fn a_live_stream_is_opened_again_after_a_panic() {
    let (sender, receiver) = std::sync::mpsc::channel();
    for n in [1, 700, 2, 3, 700, 700, 4] {
        sender.send(n).unwrap();
    }
    let receiver = std::sync::Arc::new(Mutex::new(receiver));
    let open = move |_: &_| {
        let receiver = receiver.clone();
        let next = move || receiver.lock().unwrap().try_recv().ok();
        source::iter(std::iter::from_fn(next)).map(unless_700)
    };
    let (mut t, log) = (TopologyBuilder::new(), Log::default());
    let numbers = t.spout_stream("source", open).output();
    t.bolt("record", record(log.clone())).shuffle(&numbers);
    run(t).await;
    assert_eq!(log.all(), [1, 2, 3, 4]);
}

#[tokio::test(start_paused = true)]
async fn a_spout_whose_method_returns_an_error_goes_on() {
    #[spout(output = N)]
    struct Even;
    impl Spout for Even {
        type Item = u64;
        type Id = ();
        async fn open(&mut self, _: &TaskContext) -> Result<impl Stream<Item = u64> + 'static> {
            Ok(source::iter(0..8))
        }
        async fn next(&mut self, n: u64, out: &mut SpoutCollector<Self>) -> Result<()> {
            if n % 2 == 1 {
                return Err("odd".into());
            }
            out.emit_tracked(N { n }, ()).await;
            Ok(())
        }
    }
    let (mut t, log) = (TopologyBuilder::new(), Log::default());
    let numbers = t.spout("source", Even).output();
    t.bolt("record", record(log.clone())).shuffle(&numbers);
    assert_eq!(run(t).await.errors().len(), 4);
    assert_eq!(log.all(), [0, 2, 4, 6]);
}
