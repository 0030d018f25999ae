//! Aggregates over each shape of window.

use storm_core::WarningKind;

use super::*;

const EVENTS: [Event; 7] = [
    (1, 0, 1),
    (2, 4, 2),
    (1, 9, 4),
    (1, 10, 8),
    (2, 19, 16),
    (2, 25, 32),
    (1, 41, 64),
];

#[tokio::test(start_paused = true)]
async fn each_shape_gives_its_sums() {
    let mut t = TopologyBuilder::new();
    let events = events(&mut t, "events", &EVENTS);
    let keyed = || by_key(events.clone());
    let shapes = [
        keyed().tumbling(millis(10)),
        keyed().tumbling(millis(20)).offset(millis(5)),
        keyed().sliding(millis(30), millis(20)),
        keyed().session(millis(10)),
        keyed().tumbling(Span::Count(3)),
        keyed().sliding(Span::Count(2), millis(20)),
    ];
    let sums = shapes.map(|shape| shape.sum(|n| *n).parallelism(2).collect());
    let groups = keyed().tumbling(millis(20)).group().collect();
    run(t).await;
    let [tumbling, offset, sliding, sessions, counted, mixed] = sums.map(|it| windows(&it));
    assert_eq!(
        tumbling,
        [
            (0, 1, 5),
            (0, 2, 2),
            (10, 1, 8),
            (10, 2, 16),
            (20, 2, 32),
            (40, 1, 64)
        ]
    );
    assert_eq!(
        offset,
        [
            (-15, 1, 1),
            (-15, 2, 2),
            (5, 1, 12),
            (5, 2, 16),
            (25, 1, 64),
            (25, 2, 32)
        ]
    );
    assert_eq!(
        sliding,
        [
            (-10, 1, 13),
            (-10, 2, 18),
            (10, 1, 8),
            (10, 2, 48),
            (30, 1, 64)
        ]
    );
    assert_eq!(sessions, [(0, 1, 13), (4, 2, 2), (19, 2, 48), (41, 1, 64)]);
    let values = |all: Vec<(i64, u8, i64)>| {
        std::collections::BTreeSet::from_iter(all.iter().map(|it| (it.1, it.2)))
    };
    assert_eq!(values(counted), [(1, 13), (1, 64), (2, 50)].into());
    assert_eq!(values(mixed), [(1, 12), (1, 72), (2, 18), (2, 48)].into());
    assert_eq!(
        windows(&groups),
        [
            (0, 1, vec![1, 4, 8]),
            (0, 2, vec![2, 16]),
            (20, 2, vec![32]),
            (40, 1, vec![64])
        ]
    );
}

#[cfg(feature = "time-zones")]
#[tokio::test(start_paused = true)]
async fn a_calendar_day_ends_at_local_midnight() {
    let (mut t, midnight) = (TopologyBuilder::new(), 66_600_000);
    let events = events(
        &mut t,
        "events",
        &[(1, midnight - 1, 1), (1, midnight, 2), (1, midnight + 1, 4)],
    );
    let sums = by_key(events)
        .calendar(storm_core::window::CalendarUnit::Day, "Asia/Kolkata")
        .sum(|n| *n)
        .collect();
    run(t).await;
    assert_eq!(
        windows(&sums),
        [(midnight - 86_400_000, 1, 1), (midnight, 1, 6)]
    );
}

#[tokio::test(start_paused = true)]
async fn late_records_update_their_window_and_its_top_or_go_to_a_stream() {
    let (mut t, late) = (TopologyBuilder::new(), Collected::new());
    let all = [
        (1, 0, 5),
        (2, 1, 4),
        (3, 2, 3),
        (1, 12, 1),
        (1, 3, -9),
        (1, 40, 1),
        (3, 4, 50),
    ];
    let events = events(&mut t, "events", &all).rate_limit(1.0).share();
    let windows = || {
        by_key(events.clone())
            .tumbling(millis(10))
            .allowed_lateness(millis(10))
    };
    let best = windows().sum(|n| *n).top(2).parallelism(2).collect();
    let (sink, other) = (late.clone(), late.clone());
    windows()
        .on_late(move |records| records.collect_into(&sink))
        .sum(|n| *n)
        .discard();
    windows()
        .on_late(move |records| records.collect_into(&other))
        .group()
        .discard();
    run(t).await;
    let first = Vec::from_iter(
        best.take()
            .into_iter()
            .filter(|it| it.start == 0)
            .map(|it| (it.value, it.is_update)),
    );
    assert_eq!(
        first,
        [(vec![(1, 5), (2, 4)], false), (vec![(2, 4), (3, 3)], true)]
    );
    assert_eq!(late.take(), [(3, 50), (3, 50)]);
}

#[tokio::test(start_paused = true)]
async fn a_top_in_processing_time_sees_the_keys_of_all_tasks() {
    let mut t = TopologyBuilder::new();
    let all = Vec::from_iter((0..100).map(|n| ((n % 10) as u8, 0, n)));
    let events = t.stream("events", all).parallelism(3).share();
    let best = by_key(events)
        .tumbling(secs(1 << 32))
        .sum(|n| *n)
        .top(2)
        .collect();
    run(t).await;
    assert_eq!(windows(&best), [(0, (), vec![(9, 540), (8, 530)])]);
}

#[tokio::test(start_paused = true)]
async fn open_windows_outlive_a_change_of_parallelism_and_of_the_chain() {
    let (store, best) = (Store::memory(), Collected::new());
    let all = Vec::from_iter((0..100).map(|n| ((n % 4) as u8, n, n)));
    for tasks in [1, 3] {
        let mut t = TopologyBuilder::new();
        t.store(store.clone());
        t.checkpoints(millis(100));
        let events = events(&mut t, "events", &all).rate_limit(10.0).share();
        let events = if tasks == 1 {
            events
        } else {
            events.map(|event| event).repartition(tasks)
        };
        by_key(events)
            .tumbling(millis(50))
            .sum(|n| *n)
            .top(1)
            .named("best")
            .collect_into(&best);
        let handle = t.build().unwrap().start().await.unwrap();
        tokio::time::sleep(secs(if tasks == 1 { 2 } else { 20 })).await;
        let summary = handle.shutdown(secs(30)).await.unwrap();
        assert!(summary.stats().component("best-top").is_some());
        assert!(summary.stats().component("events").unwrap().emitted() < 100);
    }
    assert_eq!(
        windows(&best),
        [(0, (), vec![(1, 325)]), (50, (), vec![(3, 975)])]
    );
}

#[tokio::test(start_paused = true)]
async fn combined_sessions_keep_their_bounds_and_a_top_its_keys() {
    for has_checkpoints in [false, true] {
        let (mut t, mut random) = (TopologyBuilder::new(), fastrand::Rng::with_seed(1));
        if has_checkpoints {
            t.checkpoints(millis(20));
        }
        let all = Vec::from_iter(
            (0..3_000).map(|n| (random.u8(..40), n + random.i64(0..30), random.i64(-9..10))),
        );
        let source = t
            .stream("events", all)
            .event_time(|event| event.1)
            .lag(millis(30))
            .share();
        // With `on_late`, nothing is combined.
        let sessions = || by_key(source.clone()).session(millis(50));
        let combined = sessions()
            .sum(|n| *n)
            .map(|it| (it.start, it.end, it.key, it.value))
            .collect();
        let alone = sessions()
            .on_late(DataStream::discard)
            .sum(|n| *n)
            .map(|it| (it.start, it.end, it.key, it.value))
            .collect();
        let sums = || by_key(source.clone()).tumbling(millis(500)).sum(|n| *n);
        let (best, each) = (sums().top(3).parallelism(2).collect(), sums().collect());
        run(t).await;
        let alone = sorted(&alone);
        assert!(alone.len() > 100 && sorted(&combined) == alone);
        let each = windows(&each);
        for (start, (), best) in windows(&best) {
            let mut expected = Vec::from_iter(
                each.iter()
                    .filter(|it| it.0 == start)
                    .map(|it| (it.1, it.2)),
            );
            expected.sort_by_key(|&(key, sum)| (-sum, key));
            assert_eq!(best, expected[..3]);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_update_that_reaches_another_aggregate_gives_a_warning() {
    for (keeps_updates, expected) in [(true, vec![WarningKind::Updates]), (false, vec![])] {
        let mut t = TopologyBuilder::new();
        let all = [(1, 0, 5), (1, 12, 1), (1, 3, 2), (1, 40, 1)];
        by_key(events(&mut t, "events", &all).rate_limit(1.0).share())
            .tumbling(millis(10))
            .allowed_lateness(millis(10))
            .sum(|n| *n)
            .filter(move |it| keeps_updates || !it.is_update)
            .map(|it| (it.key, it.value))
            .keyed()
            .sum(|n| *n)
            .discard();
        let handle = t.build().unwrap().start().await.unwrap();
        tokio::time::sleep(secs(10)).await;
        assert_eq!(
            Vec::from_iter(handle.warnings().iter().map(|it| it.kind)),
            expected
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_result_that_always_fails_is_given_up_by_its_retry() {
    for (shape, has_checkpoints) in (0..4).flat_map(|shape| [(shape, false), (shape, true)]) {
        let mut t = TopologyBuilder::new().with_store(Store::memory());
        if has_checkpoints {
            t = t.with_checkpoints(millis(100));
        }
        let sums = by_key(events(
            &mut t,
            "events",
            &[(1, 0, 5), (2, 11, 13), (1, 22, 1)],
        ))
        .tumbling(millis(10))
        .retry(Retry::times(2))
        .sum(|n| *n)
        .named("sums");
        let passed = Log::default();
        let log = passed.clone();
        let check = move |sum| match sum {
            13 => Err("unlucky".into()),
            sum => {
                log.push(sum);
                Ok(())
            }
        };
        match shape {
            0 => sums.try_for_each(move |it| check(it.value)),
            1 => sums.try_map(move |it| check(it.value)).share().discard(),
            2 => sums.share().try_for_each(move |it| check(it.value)),
            _ => sums.top(1).try_for_each(move |it| check(it.value[0].1)),
        }
        let summary = tokio::time::timeout(secs(600), t.build().unwrap().run()).await;
        let errors = format!(
            "{:?}",
            summary
                .unwrap_or_else(|_| panic!("{shape} {has_checkpoints} is retried for ever"))
                .unwrap()
                .errors()
        );
        assert!(errors.contains("unlucky"), "{errors}");
        let passed = std::collections::BTreeSet::from_iter(passed.all());
        assert_eq!(passed, [1, 5].into(), "{shape} {has_checkpoints}");
    }
}
