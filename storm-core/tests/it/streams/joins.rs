//! The operators on two streams.

use storm_core::WarningKind;
use storm_core::service::Inlet;
use tokio::time::sleep;

use super::*;

#[tokio::test(start_paused = true)]
async fn each_kind_of_join_gives_its_rows() {
    let mut t = TopologyBuilder::new();
    let left = events(
        &mut t,
        "left",
        &[(1, 0, 1), (1, 1, 2), (2, 2, 3), (1, 15, 4)],
    );
    let right = events(&mut t, "right", &[(1, 5, 10), (3, 6, 20), (1, 9, 30)]).repartition(2);
    let both = || {
        by_key(left.clone())
            .connect(by_key(right.clone()))
            .tumbling(millis(10))
    };
    let inner = both()
        .inner_join()
        .map(|it| (Some(it.value.0), Some(it.value.1)))
        .collect();
    let with_left = both()
        .left_join()
        .map(|it| (Some(it.value.0), it.value.1))
        .collect();
    let with_right = both()
        .right_join()
        .map(|it| (it.value.0, Some(it.value.1)))
        .collect();
    let full = both().full_join().map(|it| it.value).collect();
    let groups = both()
        .co_group()
        .map(|it| (it.key, it.value.0.len(), it.value.1.len()))
        .collect();
    run(t).await;
    let pairs = [(1, 10), (1, 30), (2, 10), (2, 30)].map(|(left, right)| (Some(left), Some(right)));
    let (lone_left, lone_right) = ([(Some(3), None), (Some(4), None)], [(None, Some(20))]);
    assert_eq!(sorted(&inner), pairs);
    assert_eq!(sorted(&with_left), [&pairs[..], &lone_left].concat());
    assert_eq!(sorted(&with_right), [&lone_right[..], &pairs].concat());
    assert_eq!(
        sorted(&full),
        [&lone_right[..], &pairs, &lone_left].concat()
    );
    assert_eq!(
        sorted(&groups),
        [(1, 1, 0), (1, 2, 2), (2, 1, 0), (3, 0, 1)]
    );
}

#[tokio::test(start_paused = true)]
async fn an_interval_join_keeps_what_a_replay_needs() {
    let (mut t, fail) = (TopologyBuilder::new(), failing(4));
    let left = events(
        &mut t,
        "left",
        &[(1, 10, 1), (2, 10, 2), (1, 500, 3), (1, 900, 4)],
    );
    let right = events(
        &mut t,
        "right",
        &[
            (1, 7, 10),
            (1, 8, 20),
            (1, 15, 30),
            (1, 16, 40),
            (1, 900, 50),
        ],
    );
    let pairs = by_key(left)
        .connect(by_key(right.rate_limit(100.0).share()))
        .interval_join(millis(2), millis(5));
    let out = pairs
        .try_map(move |pair| {
            if pair == (1, 30) {
                fail().map(|()| pair)
            } else {
                Ok(pair)
            }
        })
        .collect();
    run(t).await;
    assert_eq!(sorted(&out), [(1, 20), (1, 30), (4, 50)]);
}

fn rows(
    updates: DataStream<Event>,
) -> KeyedStream<u8, Option<i64>, impl Operators<(u8, Option<i64>)>> {
    by_key(updates).map_values(|row| (row != 0).then_some(row))
}

#[tokio::test(start_paused = true)]
async fn a_slow_table_is_loaded_before_the_first_lookup() {
    for has_checkpoints in [false, true] {
        let mut t = TopologyBuilder::new();
        if has_checkpoints {
            t.checkpoints(secs(1));
        }
        let updates = events(
            &mut t,
            "table",
            &[(1, 0, 10), (2, 0, 20), (1, 0, 11), (2, 0, 0), (3, 0, 30)],
        );
        let updates = updates.map_async(1, async |update| {
            sleep(secs(3)).await;
            Ok(update)
        });
        let lookups = events(
            &mut t,
            "lookups",
            &[(1, 0, 1), (2, 0, 2), (3, 0, 3), (4, 0, 4)],
        )
        .repartition(2);
        let out = by_key(lookups)
            .join_table(rows(updates.share()))
            .parallelism(3)
            .collect();
        let summary = run(t).await;
        assert_eq!(
            sorted(&out),
            [(1, Some(11)), (2, None), (3, Some(30)), (4, None)]
        );
        assert!(summary.errors().is_empty(), "{:?}", summary.errors());
    }
}

#[tokio::test(start_paused = true)]
async fn a_table_from_an_inlet_goes_on_changing_and_can_be_read() {
    let (mut t, store, updates, lookups) = (
        TopologyBuilder::new(),
        Store::memory(),
        Inlet::new(8),
        Inlet::new(8),
    );
    t.store(store.clone());
    let table = t
        .inlet("table", &updates)
        .stream()
        .map(|it: N| (1, 0, it.n as i64))
        .rate_limit(1.0)
        .share();
    rows(table.clone()).table().named("copy").discard();
    let records = t
        .inlet("lookups", &lookups)
        .stream()
        .map(|it: N| (1, 0, it.n as i64))
        .share();
    let out = by_key(records)
        .join_table(rows(table))
        .named("rows")
        .collect();
    for (inlet, n) in [(&lookups, 1), (&updates, 10), (&updates, 20)] {
        inlet.send(N { n }).await.unwrap();
    }
    let _running = t.build().unwrap().start().await.unwrap();
    for (inlet, n, row) in [
        (&lookups, 2, Some(20)),
        (&updates, 0, None),
        (&lookups, 3, None),
    ] {
        inlet.send(N { n }).await.unwrap();
        sleep(secs(5)).await;
        for name in ["rows", "copy"] {
            assert_eq!(store.get::<u8, i64>(name, &1).await.unwrap(), row);
        }
    }
    assert_eq!(out.take(), [(1, Some(20)), (2, Some(20)), (3, None)]);
}

#[cfg(feature = "files")]
#[tokio::test]
async fn a_file_that_is_followed_is_loaded_at_its_end() {
    let (mut t, file) = (
        TopologyBuilder::new(),
        tempfile::NamedTempFile::new().unwrap(),
    );
    std::fs::write(&file, "row\n".repeat(20_000)).unwrap();
    let lines = t.stream("table", storm_core::file::lines(file.path()).follow());
    let table = rows(lines.map(|line| (1, 0, line.number as i64)).share());
    let mut outlet = storm_core::service::Outlet::new(1);
    by_key(events(&mut t, "lookups", &[(1, 0, 1)]))
        .join_table(table)
        .to_outlet("out", &outlet);
    let _running = t.build().unwrap().start().await.unwrap();
    assert_eq!(outlet.recv().await, Some((1, Some(20_000))));
}

#[tokio::test(start_paused = true)]
async fn a_table_that_never_says_that_it_is_loaded_gives_a_warning() {
    let mut t = TopologyBuilder::new();
    let table = t
        .spout_stream("table", |_| futures_util::stream::pending::<N>())
        .stream()
        .map(|_| (1, 0, 1))
        .share();
    by_key(events(&mut t, "lookups", &[(1, 0, 1)]))
        .join_table(rows(table))
        .named("join")
        .discard();
    let handle = t.build().unwrap().start().await.unwrap();
    sleep(secs(40)).await;
    let warnings = Vec::from_iter(
        handle
            .warnings()
            .into_iter()
            .map(|it| (it.kind, it.component)),
    );
    assert_eq!(warnings, [(WarningKind::Tables, "join".to_owned())]);
    assert!(handle.shutdown(secs(5)).await.unwrap().is_drained());
}

#[tokio::test]
async fn an_endless_iterator_is_not_waited_for() {
    let (mut t, lookups) = (TopologyBuilder::new(), Inlet::new(1));
    let table = t.stream("table", [(1, 0, 7)].into_iter().cycle()).share();
    let records = t.inlet("lookups", &lookups).stream();
    records
        .map(|it: N| it.n as u8)
        .key_by(|key| *key)
        .join_table(rows(table))
        .discard();
    let _running = t.build().unwrap().start().await.unwrap();
    let joined = async { lookups.send(N { n: 1 }).await.unwrap().await };
    let outcome = tokio::time::timeout(secs(20), joined).await;
    assert_eq!(outcome, Ok(Ok(())));
}

#[tokio::test(start_paused = true)]
async fn a_table_behind_a_window_is_loaded_once_that_has_fired() {
    let mut t = TopologyBuilder::new();
    let sums = by_key(events(&mut t, "table", &[(1, 0, 10), (1, 1, 20)]))
        .tumbling(secs(1))
        .sum(|n| *n);
    let updates = sums.map(|it| (it.key, 0, it.value)).share();
    // The table has event time, and the records need none.
    let found = by_key(t.stream("lookups", [(1, 0, 1)]).share()).join_table(rows(updates));
    let found = found.map(|(_, row)| (1, 0, row.unwrap_or(0))).share();
    let out = by_key(found)
        .tumbling(secs(1))
        .sum(|n| *n)
        .map(|it| it.value)
        .collect();
    run(t).await;
    assert_eq!(out.take(), [30]);
}

#[tokio::test(start_paused = true)]
async fn a_table_is_loaded_although_its_calls_never_pause() {
    let (mut t, updates) = (TopologyBuilder::new(), Inlet::new(8));
    let slow = t
        .inlet("table", &updates)
        .stream()
        .map(|N { n }| (1, 0, n as i64))
        .map_async(50, async |update: Event| {
            sleep(secs(1)).await;
            Ok(update)
        });
    let out = by_key(events(&mut t, "lookups", &[(1, 0, 1)]))
        .join_table(rows(slow.share()))
        .collect();
    updates.send(N { n: 7 }).await.unwrap();
    let _running = t.build().unwrap().start().await.unwrap();
    for _ in 0..30 {
        sleep(millis(300)).await;
        updates.send(N { n: 7 }).await.unwrap();
    }
    assert_eq!(out.take(), [(1, Some(7))]);
}

#[tokio::test(start_paused = true)]
async fn a_rollback_joins_each_record_with_the_table_once() {
    let (mut t, fail) = (TopologyBuilder::new(), failing(1));
    t.checkpoints(secs(1));
    let updates = events(&mut t, "table", &[(1, 0, 10), (2, 0, 20)]);
    let out = by_key(events(
        &mut t,
        "lookups",
        &[(1, 0, 1), (2, 0, 2), (3, 0, 3)],
    ))
    .join_table(rows(updates))
    .try_map(move |pair| match pair.0 {
        2 => fail().map(|()| pair),
        _ => Ok(pair),
    })
    .collect();
    run(t).await;
    assert_eq!(sorted(&out), [(1, Some(10)), (2, Some(20)), (3, None)]);
}
