//! Kafka as the source of a chain of operators.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use storm_core::prelude::*;
use storm_core::service::Outlet;

use crate::broker::*;
use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/with-kafka; scripts/test runs it"]
async fn a_topic_is_a_table_that_is_loaded_first_and_a_replay_is_no_duplicate() {
    let (table, lookups) = (Topic::new("table", 3).await, Topic::new("lookups", 1).await);
    table.fill(0..30_000);
    lookups.fill([0, 1, 0, 2]);
    let (mut t, mut outlet, has_failed) = (
        TopologyBuilder::new(),
        Outlet::new(8),
        AtomicBool::new(false),
    );
    let rows = t
        .stream("table", numbers(&table))
        .map(|row| (row.partition as u64, row.value));
    (t.stream("lookups", numbers(&lookups))
        .filter_map(|record| record.value))
    .key_by(|n| *n)
    .dedupe(Duration::from_secs(600))
    .key_by(|n| *n)
    .join_table(rows.keyed())
    .try_map(move |row| {
        has_failed
            .swap(true, Ordering::Relaxed)
            .then_some(row)
            .ok_or("not yet".into())
    })
    .to_outlet("out", &outlet);
    let handle = start(t).await;
    let mut found = Vec::new();
    while found.len() < 3 {
        found.extend(tokio::time::timeout(PATIENCE, outlet.recv()).await.unwrap());
    }
    drain(handle).await;
    found.sort_unstable();
    assert_eq!(
        found,
        [(0, Some(29_997)), (1, Some(29_998)), (2, Some(29_999))]
    );
    assert_eq!(outlet.recv().await, None);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/with-kafka; scripts/test runs it"]
async fn a_table_in_memory_is_whole_in_each_run() {
    let table = Topic::new("table-again", 1).await;
    table.fill(0..10);
    // The last run has another use for the topic, which must not get its records again.
    for (has_other_use, expected) in [(false, Some(3)), (false, Some(3)), (true, None)] {
        let (mut t, mut outlet) = (TopologyBuilder::new(), Outlet::new(8));
        // A record of Kafka can go from one task to another.
        let rows = t.stream("table", numbers(&table)).repartition(2);
        if has_other_use {
            rows.clone().discard();
        }
        (t.stream("lookups", [3_u64]).key_by(|n| *n))
            .join_table(rows.map(|row| (row.offset as u64, row.value)).keyed())
            .to_outlet("out", &outlet);
        let handle = start(t).await;
        let found = tokio::time::timeout(PATIENCE, outlet.recv()).await;
        assert_eq!(found.unwrap(), Some((3, expected)));
        table.await_commit(10).await;
        drain(handle).await;
    }
}
