//! Replays and dead letters.

use storm_core::prelude::*;
use tokio::time::Instant;

use crate::support::*;

/// Fails the number 3 its first `failures` times.
#[bolt]
async fn flaky(input: N, failures: &usize, #[shared] attempts: &Log<Instant>) -> Result<()> {
    if input.n == 3 {
        attempts.push(Instant::now());
        if attempts.len() <= *failures {
            return Err("not yet".into());
        }
    }
    Ok(())
}

#[bolt]
async fn bury(
    letter: DeadLetter<N>,
    refuses: &bool,
    #[shared] letters: &Log<String>,
) -> Result<()> {
    letters.push(format!(
        "{} after {}: {}",
        letter.tuple.n, letter.attempts, letter.failure
    ));
    if *refuses { Err("full".into()) } else { Ok(()) }
}

#[tokio::test(start_paused = true)]
async fn replays_back_off_and_the_spout_hears_one_ack() {
    let (mut t, numbers, heard) = numbers(10);
    let attempts = Log::default();
    t.config_mut().set_max_spout_pending(2);
    t.retry(&numbers, Retry::forever().backoff(secs(1), secs(5)));
    t.bolt("flaky", flaky(4, attempts.clone()))
        .shuffle(&numbers);
    let start = Instant::now();
    let summary = run(t).await;
    assert_eq!(
        attempts.all(),
        [0, 1, 3, 7, 12].map(|second| start + secs(second))
    );
    assert_eq!((heard.acked(), heard.len()), (Vec::from_iter(0..10), 10));
    let spout = summary.stats().component("numbers").unwrap();
    assert_eq!(
        (spout.emitted(), spout.acked(), spout.failed()),
        (14, 10, 4)
    );
}

#[tokio::test(start_paused = true)]
async fn a_tuple_past_its_limit_becomes_a_dead_letter() {
    for (subscriber_refuses, deliveries) in [(None, 0), (Some(false), 1), (Some(true), 6)] {
        let (mut t, numbers, heard) = numbers(10);
        let (attempts, letters) = (Log::default(), Log::default());
        let dead = t.retry(&numbers, Retry::times(5));
        t.bolt("flaky", flaky(usize::MAX, attempts.clone()))
            .shuffle(&numbers);
        if let Some(refuses) = subscriber_refuses {
            t.bolt("bury", bury(refuses, letters.clone()))
                .shuffle(&dead);
        }
        run(t).await;
        assert_eq!((attempts.len(), heard.acked().len()), (6, 9));
        assert_eq!(
            letters.all(),
            vec!["3 after 6: failed by flaky: not yet"; deliveries]
        );
        assert_eq!(heard.failed(), [(3, "failed by flaky: not yet".to_owned())]);
        let failure = heard
            .all()
            .into_iter()
            .find_map(|heard| heard.failure)
            .unwrap();
        assert_eq!(
            failure.is_dead_lettered(),
            subscriber_refuses == Some(false)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_tuple_that_waits_for_its_replay_is_stopped_with_the_topology() {
    let (mut t, numbers, heard) = numbers(4);
    t.retry(&numbers, Retry::forever());
    t.bolt("flaky", flaky(usize::MAX, Log::default()))
        .shuffle(&numbers);
    let handle = t.build().unwrap().start().await.unwrap();
    let summary = handle
        .shutdown_on(tokio::time::sleep(secs(1)), secs(5))
        .await
        .unwrap();
    assert_eq!(
        (summary.trees_left(), heard.failed()),
        (1, vec![(3, "stopped with the topology".to_owned())])
    );
}

/// Like a queue, it cannot emit a number a second time.
#[spout(output = N)]
struct Queue {
    length: u64,
    #[shared]
    failed: Log<(u64, bool)>,
}

impl Spout for Queue {
    type Item = u64;
    type Id = u64;

    const REPLAYS: bool = true;

    async fn open(&mut self, _: &TaskContext) -> Result<impl Stream<Item = u64> + 'static> {
        Ok(source::iter(0..self.length))
    }

    async fn next(&mut self, n: u64, out: &mut SpoutCollector<Self>) -> Result<()> {
        out.emit_tracked(N { n }, n).await;
        Ok(())
    }

    async fn fail(&mut self, n: u64, why: Failure, _: &mut SpoutCollector<Self>) -> Result<()> {
        self.failed.push((n, why.is_dead_lettered()));
        Ok(())
    }
}

fn queue(length: u64) -> (TopologyBuilder, StreamRef<N>, Log<(u64, bool)>) {
    let (mut t, failed) = (TopologyBuilder::new(), Log::default());
    let spout = Queue {
        length,
        failed: failed.clone(),
    };
    let numbers = t.spout("queue", spout).output();
    (t, numbers, failed)
}

#[tokio::test(start_paused = true)]
async fn a_spout_that_replays_needs_no_policy() {
    let (mut t, numbers, failed) = queue(10);
    let attempts = Log::default();
    t.bolt("flaky", flaky(20, attempts.clone()))
        .shuffle(&numbers);
    run(t).await;
    assert_eq!((attempts.len(), failed.len()), (21, 0));
}

#[tokio::test(start_paused = true)]
async fn a_spout_that_replays_never_gives_up_a_dead_letter() {
    let (mut t, numbers, failed) = queue(10);
    let (attempts, letters) = (Log::default(), Log::default());
    let dead = t.retry(&numbers, Retry::times(1));
    t.bolt("flaky", flaky(usize::MAX, attempts.clone()))
        .shuffle(&numbers);
    t.bolt("bury", flaky(20, letters.clone()))
        .shuffle(&dead.map(|letter| letter.tuple));
    run(t).await;
    assert_eq!((attempts.len(), letters.len()), (2, 21));
    assert_eq!(failed.all(), [(3, true)]);
}

#[tokio::test(start_paused = true)]
async fn a_function_and_a_stream_are_replayed() {
    #[spout]
    async fn three(out: &mut SpoutOutput<N>) {
        out.emit_tracked(N { n: 3 }, ()).await;
    }

    for is_function in [true, false] {
        let (mut t, attempts) = (TopologyBuilder::new(), Log::default());
        let numbers = match is_function {
            true => t.spout("numbers", three()).output(),
            false => t
                .spout_stream("numbers", |_| futures_util::stream::iter([N { n: 3 }]))
                .output(),
        };
        t.retry(&numbers, Retry::times(1));
        t.bolt("flaky", flaky(1, attempts.clone()))
            .shuffle(&numbers);
        let acked = run(t).await.stats().component("numbers").unwrap().acked();
        assert_eq!((attempts.len(), acked), (2, 1));
    }
}
