//! Sinks under acks.

use storm_core::prelude::*;
use tokio::time::Instant;

use crate::checkpoints::Table;
use crate::support::{N, millis, numbers, run, secs, slow};

fn sizes(table: &Table<N>) -> Vec<usize> {
    table
        .content()
        .calls
        .iter()
        .map(|(rows, _)| *rows)
        .collect()
}

#[tokio::test(start_paused = true)]
async fn batches_are_bounded_in_rows_and_bytes() {
    for (rows, bytes, largest) in [(10, usize::MAX, 10), (usize::MAX, 4 * size_of::<N>(), 4)] {
        let ((mut t, numbers, heard), table) = (numbers(95), Table::<N>::default());
        t.bolt("table", table.clone())
            .batch_rows(rows)
            .batch_bytes(bytes)
            .shuffle(&numbers);
        run(t).await;
        assert_eq!(sizes(&table).into_iter().max(), Some(largest));
        assert_eq!(table.numbers(), Vec::from_iter(0..95));
        assert_eq!(heard.acked(), table.numbers());
    }
}

#[tokio::test(start_paused = true)]
async fn a_row_waits_for_others_as_long_as_it_may() {
    let ((mut t, numbers, _), table) = (numbers(12), Table::<N>::default());
    let numbers = t.bolt("slow", slow(millis(10))).shuffle(&numbers).output();
    t.bolt("table", table.clone())
        .linger(millis(45))
        .shuffle(&numbers);
    run(t).await;
    assert_eq!(sizes(&table), [5, 5, 2]);
}

#[tokio::test(start_paused = true)]
async fn an_outage_longer_than_the_message_timeout_repeats_no_row() {
    let ((mut t, numbers, heard), table) = (numbers(20_000), Table::<N>::default());
    table.content().fails = (0..20).collect();
    t.bolt("table", table.clone()).shuffle(&numbers);
    let start = Instant::now();
    run(t).await;
    assert!(start.elapsed() > secs(100));
    assert_eq!(
        (table.numbers(), heard.failed()),
        (Vec::from_iter(0..20_000), Vec::new())
    );
    let first_write = table.content().calls[20].1;
    assert!(heard.all().iter().all(|ack| ack.at >= first_write));
}

#[tokio::test(start_paused = true)]
async fn a_refused_row_goes_to_its_stream_or_fails_alone() {
    for has_subscriber in [true, false] {
        let (mut t, numbers, heard) = numbers(30);
        let (table, refused) = (Table::<N>::default(), Table::<DeadLetter<N>>::default());
        table.content().refuses = |row| row.n == 3 || row.n == 17;
        let letters = t.bolt("table", table.clone()).shuffle(&numbers).refused();
        if has_subscriber {
            t.bolt("refused", refused.clone()).shuffle(&letters);
        }
        run(t).await;
        assert_eq!(
            table.numbers(),
            Vec::from_iter((0..30).filter(|n| ![3, 17].contains(n)))
        );
        let failed = Vec::from_iter(heard.failed().into_iter().map(|(n, _)| n));
        match has_subscriber {
            true => assert_eq!((refused.letters(), failed), (vec![(3, 1), (17, 1)], vec![])),
            false => assert_eq!((heard.acked().len(), failed), (28, vec![3, 17])),
        }
    }
}
