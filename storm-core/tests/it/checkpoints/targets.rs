//! Sinks under checkpoints, and targets that do not belong to the store.

use super::*;

fn copying(store: &Store, end: u64, table: &Table<N>, tasks: usize) -> TopologyBuilder {
    let mut t = checkpointed(store);
    let numbers = t.spout("numbers", counter(end, millis(10))).output();
    t.bolt("table", table.clone())
        .parallelism(tasks)
        .shuffle(&numbers);
    t
}

async fn refusal(t: TopologyBuilder) -> String {
    t.build().unwrap().run().await.unwrap_err().to_string()
}

#[tokio::test(start_paused = true)]
async fn writes_that_fail_or_lose_their_reply_happen_once() {
    let table = Table::default();
    table.content().fails = vec![0, 3, 4, 5];
    table.content().loses_reply = vec![1, 6, 8];
    let summary = run(copying(&Store::memory(), 500, &table, 2)).await;
    assert_eq!(table.numbers(), below(500));
    assert!(
        summary
            .errors()
            .iter()
            .any(|error| error.message.contains("the table is away"))
    );
}

#[tokio::test(start_paused = true)]
async fn a_fresh_store_before_an_old_target_is_refused() {
    for (before, after) in [(1, 1), (3, 1), (1, 3)] {
        let table = Table::default();
        run(copying(&Store::memory(), 20, &table, before)).await;
        let error = refusal(copying(&Store::memory(), 20, &table, after)).await;
        assert!(
            error.contains("has been written from another store"),
            "{error}"
        );
        assert_eq!(table.numbers(), below(20));
    }
}

#[tokio::test(start_paused = true)]
async fn a_target_that_is_fresh_or_restored_before_an_old_store_is_refused() {
    let (store, table) = (Store::memory(), Table::default());
    run(copying(&store, 20, &table, 1)).await;
    let error = refusal(copying(&store, 40, &Table::default(), 1)).await;
    assert!(error.contains("earlier output may be missing"), "{error}");

    let backup = table.content().markers.clone();
    run(copying(&store, 40, &table, 1)).await;
    table.content().markers = backup;
    let error = refusal(copying(&store, 60, &table, 1)).await;
    assert!(error.contains("table/0"), "{error}");
    assert_eq!(table.numbers(), below(40));
}

#[tokio::test(start_paused = true)]
async fn refused_rows_wait_in_the_store_for_a_subscriber() {
    let (store, table, refused) = (
        Store::memory(),
        Table::<N>::default(),
        Table::<DeadLetter<N>>::default(),
    );
    table.content().refuses = |row| row.n % 10 == 9;
    let summary = run(copying(&store, 20, &table, 2)).await;
    assert!(
        summary
            .errors()
            .iter()
            .any(|error| error.message.contains("it breaks a rule"))
    );
    for _ in 0..2 {
        let mut t = checkpointed(&store);
        let numbers = t.spout("numbers", counter(40, millis(10))).output();
        let letters = t.bolt("table", table.clone()).shuffle(&numbers).refused();
        t.bolt("refused", refused.clone()).shuffle(&letters);
        run(t).await;
    }
    assert_eq!(
        table.numbers(),
        Vec::from_iter((0..40).filter(|n| n % 10 != 9))
    );
    assert_eq!(refused.letters(), [9, 19, 29, 39].map(|n| (n, 1)));
}

#[tokio::test(start_paused = true)]
async fn the_marker_of_a_quiet_sink_is_renewed() {
    let (mut t, table) = (checkpointed(&Store::memory()), Table::<N>::default());
    let numbers = t.spout("numbers", counter(1, secs(24 * 3600))).output();
    t.bolt("table", table.clone()).shuffle(&numbers);
    run(t).await;
    assert_eq!(
        Vec::from_iter(table.content().calls.iter().map(|(rows, _)| *rows)),
        [0, 0, 0, 1]
    );
}
