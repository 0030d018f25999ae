//! A window's results reach the bolts after it, whatever fails.

use std::collections::BTreeSet;
use std::time::Duration;

use storm_core::DeadLetter;

use super::parts::*;
use super::*;
use crate::support::{Log, millis, run, secs};

/// `steps` through a fold with windows of `length` and into `sink`.
fn folded(
    steps: Vec<Step>,
    acked: &Acked,
    length: Duration,
    sink: &Sink,
) -> (TopologyBuilder, StreamRef<Seen>) {
    let mut t = TopologyBuilder::new();
    let events = script(&mut t, "events", vec![steps], acked);
    t.event_time(&events, |event| event.at);
    let results = t
        .bolt("gather", Gather)
        .tumbling_window(length)
        .fields(&events, Event::KEY)
        .output();
    sink.clone().behind(&mut t, &results);
    (t, results)
}

#[tokio::test(start_paused = true)]
async fn a_refused_result_of_a_fold_is_sent_again() {
    for refused in 0..3 {
        let (sink, acked) = (Sink::refusing([refused]), Acked::default());
        run(folded(emits(0, 0..30), &acked, millis(10), &sink).0).await;
        assert_eq!(
            (sink.sizes(), acked.lock().unwrap().len()),
            (vec![10; 3], 30)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_refused_result_of_a_window_or_a_join_is_sent_again_whole_and_alone() {
    for is_join in [false, true] {
        let mut t = TopologyBuilder::new();
        let [left, right] = ["left", "right"].map(|id| {
            let events = script(
                &mut t,
                id,
                vec![emits(0, [1, 6, 11, 16, 21])],
                &Acked::default(),
            );
            t.event_time(&events, |event| event.at);
            events
        });
        let results = if is_join {
            let join = t.join("join", &left, Event::KEY).inner(&right, Event::KEY);
            let join = join.select(|left, right| Seen {
                all: vec![left.at, right.at],
                ..Seen::default()
            });
            join.tumbling_window(millis(10)).output()
        } else {
            t.bolt("show", Show)
                .sliding_window(millis(20), millis(10))
                .global(&left)
                .output()
        };
        let sink = Sink::refusing([1, 2]).behind(&mut t, &results);
        let summary = run(t).await;
        assert_eq!(
            sink.sizes(),
            if is_join {
                vec![2; 9]
            } else {
                vec![2, 4, 3, 1]
            }
        );
        assert_eq!(summary.stats().component("left").unwrap().emitted(), 5);
    }
}

#[tokio::test(start_paused = true)]
async fn a_result_that_has_used_up_its_retries_is_a_dead_letter() {
    #[bolt]
    async fn keep(letter: DeadLetter<Seen>, #[shared] log: &Log<(i64, u32)>) {
        log.push((letter.tuple.end, letter.attempts));
    }
    let (sink, log) = (Sink::refusing(0..3), Log::default());
    let (mut t, results) = folded(emits(0, 0..10), &Acked::default(), millis(10), &sink);
    let letters = t.retry(&results, Retry::times(2));
    t.bolt("letters", keep(log.clone())).global(&letters);
    run(t).await;
    assert_eq!((log.all(), sink.kept.len()), (vec![(10, 3)], 0));
}

#[tokio::test(start_paused = true)]
async fn a_stored_result_that_was_never_acked_is_sent_by_the_next_run() {
    let (store, acked) = (Store::memory(), Acked::default());
    let run_with = async |sink: Sink| {
        let (mut t, _) = folded(
            [emits(0, 0..15), vec![Step::Hang]].concat(),
            &acked,
            millis(10),
            &sink,
        );
        t.store(store.clone());
        let handle = t.build().unwrap().start().await.unwrap();
        tokio::time::sleep(secs(5)).await;
        handle.shutdown(Duration::ZERO).await.unwrap();
        sink.sizes()
    };
    assert_eq!(run_with(Sink::refusing(0..1_000)).await, [0; 0]);
    assert_eq!(acked.lock().unwrap().len(), 15);
    assert_eq!(run_with(Sink::default()).await[0], 10);
    assert!(!run_with(Sink::default()).await.contains(&10));
}

#[test]
fn every_acked_input_is_in_a_result_however_often_the_process_dies() {
    let folder = tempfile::tempdir().unwrap();
    let (acked, sink) = (
        Acked::default(),
        Sink {
            delay: millis(5),
            ..Sink::default()
        },
    );
    let slowly = (0..300).flat_map(|n| {
        [
            emits(0, n * 10..n * 10 + 10),
            vec![Step::Sleep(millis(n as u64 % 2))],
        ]
        .concat()
    });
    let steps = Vec::from_iter(slowly);
    for life in 1..=13 {
        let (mut t, _) = folded(steps.clone(), &acked, millis(10), &sink);
        t.store(Store::redb(folder.path().join("state")));
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let handle = runtime.block_on(t.build().unwrap().start()).unwrap();
        if life == 13 {
            runtime.block_on(handle.wait()).unwrap();
        }
        std::thread::sleep(millis(10 * life));
        // Dropping the runtime ends each task where it is, with no cleanup.
        drop(runtime);
    }
    let delivered = BTreeSet::from_iter(sink.kept.all().into_iter().flat_map(|seen| seen.all));
    assert_eq!(delivered, BTreeSet::from_iter(0..3_000));
}

#[tokio::test(start_paused = true)]
async fn a_suspended_window_goes_on_in_the_next_run() {
    for (suspends, is_durable, sizes) in [
        (true, true, vec![60]),
        (false, true, vec![20, 40]),
        (true, false, vec![20, 40]),
    ] {
        let (store, acked, sink) = (Store::memory(), Acked::default(), Sink::default());
        let topology = |steps| {
            let (mut t, _) = folded(steps, &acked, secs(60), &sink);
            if is_durable {
                t.store(store.clone());
            }
            t
        };
        let first = topology([emits(0, (0..40).map(|n| n * 1_000)), vec![Step::Hang]].concat());
        let handle = first.build().unwrap().start().await.unwrap();
        tokio::time::sleep(secs(1)).await;
        let ended = if suspends {
            handle.suspend(secs(30)).await
        } else {
            handle.shutdown(secs(30)).await
        };
        assert!(ended.unwrap().is_drained());
        run(topology(emits(0, (40..60).map(|n| n * 1_000)))).await;
        let mut got = sink.sizes();
        got.sort_unstable();
        assert_eq!(got, sizes);
    }
}

#[tokio::test(start_paused = true)]
async fn a_restart_with_other_tasks_reopens_no_window() {
    let (store, sink) = (Store::memory(), Sink::default());
    let mut late = Vec::new();
    for (tasks, times) in [(2, 0..25), (3, 0..35), (1, 0..45)] {
        let mut t = TopologyBuilder::new();
        t.store(store.clone());
        let steps = times.map(|at| Step::Emit(0, at as u8 % 10, at));
        let events = script(
            &mut t,
            "events",
            vec![steps.chain([Step::Hang]).collect()],
            &Acked::default(),
        );
        t.event_time(&events, |event| event.at);
        let gather = t
            .bolt("gather", Gather)
            .tumbling_window(millis(10))
            .parallelism(tasks);
        let results = gather.fields(&events, Event::KEY).output();
        sink.clone().behind(&mut t, &results);
        let handle = t.build().unwrap().start().await.unwrap();
        tokio::time::sleep(secs(5)).await;
        late.push(late_in(handle.suspend(secs(30)).await.unwrap().stats()));
    }
    assert_eq!(late, [0, 20, 30]);
    assert_eq!(
        sink.kept.len(),
        40,
        "each of ten keys has had each of four windows once"
    );
}

#[tokio::test(start_paused = true)]
async fn a_failed_finish_is_called_again_with_the_same_total() {
    #[bolt]
    struct Write {
        #[shared]
        totals: Log<u64>,
    }
    impl FoldBolt for Write {
        type Input = Event;
        type Key = ();
        type Accumulator = u64;

        fn fold(&mut self, count: &mut u64, _: &Event) -> Result<()> {
            *count += 1;
            Ok(())
        }

        fn merge(&mut self, _: &mut u64, _: &u64) {
            unreachable!("tumbling windows never merge");
        }

        async fn finish(
            &mut self,
            (): &(),
            _: Bounds,
            count: u64,
            _: &mut Collector<Self>,
        ) -> Result<()> {
            self.totals.push(count);
            if self.totals.len() < 3 {
                Err("the database is away".into())
            } else {
                Ok(())
            }
        }
    }
    let (mut t, totals) = (TopologyBuilder::new(), Log::default());
    let events = script(&mut t, "events", vec![emits(0, 0..7)], &Acked::default());
    t.event_time(&events, |event| event.at);
    t.bolt(
        "write",
        Write {
            totals: totals.clone(),
        },
    )
    .tumbling_window(millis(10))
    .global(&events);
    run(t).await;
    assert_eq!(totals.all(), [7, 7, 7]);
}

#[tokio::test(start_paused = true)]
async fn the_end_of_a_run_does_not_make_the_slower_partition_late_in_the_next() {
    for is_shut_down in [false, true] {
        let (store, sink, acked) = (Store::memory(), Sink::default(), Acked::default());
        let mut late = 0;
        for slower in [0..5, 5..50] {
            let mut t = TopologyBuilder::new();
            t.store(store.clone());
            let mut steps = [
                vec![Step::Add(0), Step::Add(1)],
                emits(0, slower),
                emits(1, 100..105),
            ]
            .concat();
            steps.extend(is_shut_down.then_some(Step::Hang));
            let events = script(&mut t, "events", vec![steps], &acked);
            t.event_time(&events, |event| event.at);
            let passed = t.bolt("pass", pass()).shuffle(&events).output();
            let results = t
                .bolt("gather", Gather)
                .tumbling_window(millis(10))
                .fields(&passed, Event::KEY)
                .output();
            sink.clone().behind(&mut t, &results);
            let handle = t.build().unwrap().start().await.unwrap();
            tokio::time::sleep(secs(5)).await;
            late += late_in(handle.shutdown(secs(30)).await.unwrap().stats());
        }
        assert_eq!((late, sink.sizes().iter().sum()), (0, 55_usize));
    }
}
