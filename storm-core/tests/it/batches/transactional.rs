//! Transactional and opaque state.

use storm_core::batch::TransactionalKind;
use storm_core::testing::{BoltTest, stand_in};

use super::*;
use crate::state::counts;
use crate::support::{run, secs};

type Test<const OPAQUE: bool> = BoltTest<Total<OPAQUE>, TransactionalKind>;

async fn start<const OPAQUE: bool>(store: &Store) -> Test<OPAQUE> {
    let mut t = TopologyBuilder::new();
    t.store(store.clone());
    let words = stand_in::<Word>(&mut t, "words").output();
    let count = t.bolt("count", Total::<OPAQUE>);
    let count = count.fields(&words, Word::TEXT).bolt_ref();
    BoltTest::start_in(t, &count).await.unwrap()
}

async fn commit<const OPAQUE: bool>(test: &mut Test<OPAQUE>, txid: u64, text: &str) -> bool {
    assert!(test.feed_batch(txid, words(text)).await.is_acked());
    test.commit(txid).await.outcome().await.is_ok()
}

/// Commits each batch and compares the counts: once in one task, and once with a restart each time.
async fn check<const OPAQUE: bool>(steps: &[(u64, &str, &str)]) {
    for restarts in [false, true] {
        let store = Store::memory();
        let mut test = start::<OPAQUE>(&store).await;
        for &(txid, text, expected) in steps {
            assert!(commit(&mut test, txid, text).await);
            assert_eq!(counts(&store).await, expected, "after {txid}: {text}");
            if restarts {
                test = start(&store).await;
            }
        }
    }
}

/// Storm's case: at batch 3, (3, 1) + 2 is (5, 3), and (4, 3) + 1 stays.
#[tokio::test(start_paused = true)]
async fn transactional_state_skips_the_keys_that_have_had_the_batch() {
    check::<false>(&[
        (1, "man man man", "man=3"),
        (3, "dog dog dog dog", "dog=4 man=3"),
        (3, "man man dog", "dog=4 man=5"),
        (3, "man man dog", "dog=4 man=5"),
        (4, "dog", "dog=5 man=5"),
    ])
    .await;
}

/// Storm's case: (4, before 1, batch 2) + 2 is 6 at batch 3, and 3 at batch 2.
#[tokio::test(start_paused = true)]
async fn opaque_state_applies_a_replay_to_the_value_before() {
    let before = [(1, "a", "a=1"), (2, "a a a", "a=4")];
    for last in [(3, "a a", "a=6"), (2, "a a", "a=3")] {
        check::<true>(&[before[0], before[1], last]).await;
    }
}

#[tokio::test(start_paused = true)]
async fn opaque_state_undoes_the_keys_that_a_replay_lacks() {
    check::<true>(&[
        (1, "a b", "a=1 b=1"),
        (2, "a new", "a=2 b=1 new=1"),
        (2, "b", "a=1 b=2"),
        (2, "a a", "a=3 b=1"),
        (2, "", "a=1 b=1"),
        (3, "a new", "a=2 b=1 new=1"),
    ])
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_removal_happens_once_and_can_be_undone() {
    let removed = [(1, "odd", "odd=1"), (2, "odd", ""), (2, "odd", "")];
    check::<false>(&[&removed[..], &[(3, "odd", "odd=1")]].concat()).await;
    check::<true>(&[&removed[..], &[(2, "", "odd=1"), (3, "odd", "")]].concat()).await;
}

#[tokio::test(start_paused = true)]
async fn nothing_is_stored_or_emitted_before_the_commit_or_after_an_error() {
    let store = Store::memory();
    let mut test = start::<false>(&store).await;
    test.feed_batch(1, words("a error b")).await;
    assert!(test.out.is_empty());
    assert!(test.commit(1).await.outcome().await.is_err());
    assert!(test.out.is_empty());
    assert_eq!(counts(&store).await, "");

    for _ in 0..2 {
        assert!(commit(&mut test, 1, "a a").await);
        assert_eq!(test.out.take(), words("a"));
    }
    assert_eq!(counts(&store).await, "a=2");
}

#[tokio::test(start_paused = true)]
async fn an_older_batch_a_stale_task_and_a_late_change_to_opaque_are_fatal() {
    async fn assert_fatal<const OPAQUE: bool>(mut test: Test<OPAQUE>, txid: u64, cause: &str) {
        assert!(!commit(&mut test, txid, "a a").await);
        let error = test.finish().await.unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    let store = Store::memory();
    let mut first = start::<false>(&store).await;
    assert!(commit(&mut first, 2, "a").await);
    assert_fatal(start::<true>(&store).await, 1, "has had batch 2").await;
    assert_fatal(start::<true>(&store).await, 2, "cannot undo batch 2").await;
    assert_fatal(first, 3, "taken over by a newer task").await;
    assert_eq!(counts(&store).await, "a=1");
}

#[bolt]
async fn hang(_: Word) {
    std::future::pending().await
}

/// Leaves the first batch stored by `count`, and open at the coordinator.
async fn stop_in_the_commit<const OPAQUE: bool>(store: &Store) {
    let (mut t, words) = scripted::<OPAQUE>(&["a b", "c"]);
    t.store(store.clone());
    let count = t.bolt("count", Total::<false>).fields(&words, Word::TEXT);
    let totals = count.output();
    t.bolt("hang", hang()).shuffle(&totals);
    let handle = t.build().unwrap().start().await.unwrap();
    handle
        .shutdown_on(tokio::time::sleep(secs(1)), secs(0))
        .await
        .unwrap();
    assert_eq!(counts(store).await, "a=1 b=1");
}

fn counting_as<const OPAQUE: bool>(
    spout: &str,
    batches: &[&str],
    store: &Store,
) -> TopologyBuilder {
    let mut t = TopologyBuilder::new();
    t.store(store.clone());
    let words = t.batch_spout(spout, script::<OPAQUE>(batches)).output();
    let count = t.bolt("count", Total::<false>).parallelism(3);
    count.fields(&words, Word::TEXT);
    t
}

#[tokio::test(start_paused = true)]
async fn a_new_run_replays_the_stored_plans() {
    let store = Store::memory();
    stop_in_the_commit::<false>(&store).await;
    run(counting_as::<false>("words", &["x", "y", "z"], &store)).await;
    assert_eq!(counts(&store).await, "a=1 b=1 c=1 z=1");
}

#[tokio::test(start_paused = true)]
async fn an_opaque_spout_plans_again_and_undoes_a_batch_that_it_cannot_fill() {
    for (batches, expected) in [(&["b x", "y"][..], "b=1 x=1 y=1"), (&[], "")] {
        let store = Store::memory();
        stop_in_the_commit::<true>(&store).await;
        run(counting_as::<true>("words", batches, &store)).await;
        assert_eq!(counts(&store).await, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn the_first_batch_of_another_spout_is_not_taken_for_a_replay() {
    let store = Store::memory();
    run(counting_as::<false>("words", &["a"], &store)).await;
    let renamed = counting_as::<false>("renamed", &["a b c d"], &store).build();
    let error = renamed.unwrap().run().await.unwrap_err().to_string();
    assert!(error.contains("has had other batches"), "{error}");
    assert_eq!(counts(&store).await, "a=1");
}

#[tokio::test(start_paused = true)]
async fn one_kind_of_state_is_not_taken_for_another() {
    let store = Store::memory();
    run(counting_as::<false>("words", &["a"], &store)).await;
    let error = store
        .read::<(), u64>("words-coordinator")
        .await
        .unwrap_err();
    let cause = "holds the position of a batch spout, not keyed state";
    assert!(error.to_string().ends_with(cause), "{error}");
}
