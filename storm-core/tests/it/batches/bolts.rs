//! When batch bolts finish, and what is replayed.

use std::time::Duration;

use storm_core::BuildErrorKind::{InvalidBatch, InvalidSetting};
use storm_core::testing::BoltTest;
use tokio::time::{Instant, sleep};

use super::*;
use crate::support::{Log, run, secs};

/// One call of `finish_batch`.
#[derive(Clone, Debug)]
struct Finish {
    task: usize,
    attempt: Attempt,
    text: String,
    at: Instant,
}

impl Log<Finish> {
    /// As `1:a b`.
    fn shares(&self) -> Vec<String> {
        let share = |it: Finish| format!("{}:{}", it.attempt.txid(), it.text);
        self.all().into_iter().map(share).collect()
    }
}

/// Gathers its share, and passes it on at the end.
/// Its first `finish_batch` with the word `fail`, or in a committer `refuse`, fails.
#[bolt(output = Word)]
#[derive(Default)]
struct Gather<const COMMITTER: bool> {
    #[shared]
    log: Log<Finish>,
    #[transient]
    own: Option<(usize, Attempt)>,
    #[transient]
    share: Vec<Text>,
}

fn gather<const COMMITTER: bool>() -> (Gather<COMMITTER>, Log<Finish>) {
    let bolt = Gather::<COMMITTER>::default();
    let log = bolt.log.clone();
    (bolt, log)
}

impl<const COMMITTER: bool> BatchBolt for Gather<COMMITTER> {
    type Input = Word;

    const COMMITTER: bool = COMMITTER;

    async fn prepare(&mut self, attempt: Attempt, cx: &TaskContext) -> Result<()> {
        self.own = Some((cx.task_index(), attempt));
        Ok(())
    }

    async fn execute(&mut self, word: Word, _: &mut Collector<Self>) -> Result<()> {
        self.share.push(word.text);
        Ok(())
    }

    async fn finish_batch(&mut self, out: &mut Collector<Self>) -> Result<()> {
        self.share.sort();
        let ((task, attempt), text) = (self.own.unwrap(), self.share.join(" "));
        let poison = if COMMITTER { "refuse" } else { "fail" };
        let fails = text.contains(poison) && self.log.all().iter().all(|it| it.text != text);
        self.log.push(Finish {
            task,
            attempt,
            text,
            at: Instant::now(),
        });
        if fails {
            sleep(secs(1)).await;
            return Err("no".into());
        }
        for text in self.share.drain(..) {
            out.emit(Word { text }).await;
        }
        Ok(())
    }
}

/// A plain bolt, which keeps the order's tree open for 5 s.
#[bolt]
async fn linger(word: Word) {
    if word.text == "slow" {
        sleep(secs(5)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn every_task_finishes_every_batch_after_all_upstream_even_with_an_empty_share() {
    let (mut t, words) = scripted::<false>(&["a b c d e f", "", "a"]);
    let ((partial, partials), (whole, wholes)) = (gather::<false>(), gather::<false>());
    let partial = t.bolt("partial", partial).parallelism(3);
    let passed = partial.fields(&words, Word::TEXT).output();
    t.bolt("whole", whole).global(&passed).global(&words);
    run(t).await;

    assert_eq!(
        wholes.shares(),
        ["1:a a b b c c d d e e f f", "2:", "3:a a"]
    );
    for task in 0..3 {
        let own = partials.all().into_iter().filter(|it| it.task == task);
        assert_eq!(Vec::from_iter(own.map(|it| it.attempt.txid())), [1, 2, 3]);
    }
    let mut shares = partials.shares();
    shares.sort();
    assert_eq!(shares[3..], ["2:", "2:", "2:", "3:", "3:", "3:a"]);
}

fn seconds(log: &Log<Finish>, start: Instant) -> Vec<(u64, u64)> {
    let when = |it: Finish| (it.attempt.txid(), (it.at - start).as_secs());
    log.all().into_iter().map(when).collect()
}

#[tokio::test(start_paused = true)]
async fn processing_overlaps_and_commits_wait_for_it_in_order() {
    let (mut t, words) = scripted::<false>(&["slow", "b", "c", "d", "e"]);
    let (early, processed) = gather::<false>();
    let ((commit, committed), (after, afterwards)) = (gather::<true>(), gather::<false>());
    t.bolt("linger", linger()).shuffle(&words);
    t.bolt("early", early).shuffle(&words);
    let passed = t.bolt("commit", commit).shuffle(&words).output();
    t.bolt("after", after).shuffle(&passed);
    let start = Instant::now();
    run(t).await;

    let four_at_once = [(1, 0), (2, 0), (3, 0), (4, 0), (5, 5)];
    assert_eq!(seconds(&processed, start), four_at_once);
    for log in [committed, afterwards] {
        assert_eq!(seconds(&log, start), [1, 2, 3, 4, 5].map(|txid| (txid, 5)));
        assert_eq!(log.shares(), ["1:slow", "2:b", "3:c", "4:d", "5:e"]);
    }
}

#[tokio::test(start_paused = true)]
async fn max_pending_counts_batches_and_a_commit_waits_for_the_one_before() {
    let mut t = TopologyBuilder::new();
    let words = t.batch_spout("words", script::<false>(&["slow", "b", "c"]));
    let words = words.max_pending(2).output();
    let ((early, processed), (commit, committed)) = (gather::<false>(), gather::<true>());
    t.bolt("early", early).shuffle(&words);
    let passed = t.bolt("commit", commit).shuffle(&words).output();
    t.bolt("linger", linger()).shuffle(&passed);
    let start = Instant::now();
    run(t).await;

    assert_eq!(seconds(&processed, start), [(1, 0), (2, 0), (3, 5)]);
    assert_eq!(seconds(&committed, start), [(1, 0), (2, 5), (3, 5)]);
}

#[tokio::test(start_paused = true)]
async fn a_failed_commit_replays_its_batch_and_all_later_ones_as_new_attempts() {
    let (mut t, words) = scripted::<false>(&["a", "refuse", "c"]);
    let ((early, processed), (commit, committed)) = (gather::<false>(), gather::<true>());
    t.bolt("early", early).shuffle(&words);
    t.bolt("commit", commit).shuffle(&words);
    run(t).await;

    assert_eq!(
        processed.shares(),
        ["1:a", "2:refuse", "3:c", "2:refuse", "3:c"]
    );
    assert_eq!(committed.shares(), ["1:a", "2:refuse", "2:refuse", "3:c"]);
    let ids = Vec::from_iter(processed.all().iter().map(|it| it.attempt.id()));
    assert!(ids[3] > ids[1] && ids[4] > ids[2], "{ids:?}");
}

#[tokio::test(start_paused = true)]
async fn a_batch_that_fails_in_processing_is_not_committed_until_its_replay() {
    let (mut t, words) = scripted::<false>(&["fail a", "b"]);
    let ((early, processed), (commit, committed)) = (gather::<false>(), gather::<true>());
    t.bolt("early", early).shuffle(&words);
    t.bolt("commit", commit).shuffle(&words);
    run(t).await;

    assert_eq!(committed.shares(), ["1:a fail", "2:b"]);
    assert!(committed.all()[0].attempt.id() > processed.all()[0].attempt.id());
}

#[tokio::test(start_paused = true)]
async fn a_drain_commits_the_open_batches_and_the_next_run_goes_on() {
    let (store, (commit, committed)) = (Store::memory(), gather::<true>());
    let start = async || {
        let (mut t, words) = scripted::<false>(&["slow", "b", "c", "d", "e", "f"]);
        t.store(store.clone());
        t.bolt("linger", linger()).shuffle(&words);
        let log = commit.log.clone();
        t.bolt(
            "commit",
            Gather::<true> {
                log,
                ..Gather::default()
            },
        )
        .shuffle(&words);
        t.build().unwrap().start().await.unwrap()
    };
    let first = start().await;
    sleep(secs(1)).await;
    let summary = first.shutdown(Duration::from_secs(10)).await.unwrap();
    assert!(summary.is_drained());
    assert_eq!(committed.shares(), ["1:slow", "2:b", "3:c", "4:d"]);

    start().await.wait().await.unwrap();
    assert_eq!(committed.shares()[4..], ["5:e", "6:f"]);
}

#[tokio::test(start_paused = true)]
async fn the_test_kit_plays_the_coordinator() {
    let mut plain = BoltTest::start(gather::<false>().0).await.unwrap();
    assert!(plain.feed_batch(1, words("b a")).await.is_acked());
    assert_eq!(plain.out.take(), words("a b"));
    assert!(
        plain
            .feed_batch(2, words("fail"))
            .await
            .outcome()
            .await
            .is_err()
    );

    let mut committer = BoltTest::start(gather::<true>().0).await.unwrap();
    committer.feed_batch(1, words("old")).await;
    assert!(committer.feed_batch(1, words("new")).await.is_acked());
    committer.feed_batch(2, words("next")).await;
    assert!(committer.out.is_empty());
    assert!(committer.commit(1).await.is_acked());
    assert_eq!(committer.out.take(), words("new"));
    committer.finish().await.unwrap();
}

#[test]
fn wiring_that_could_not_end_a_batch_is_refused() {
    let refusal = |wire: fn(&mut TopologyBuilder) -> StreamRef<Word>| {
        let (mut t, words) = scripted::<false>(&[]);
        let other = wire(&mut t);
        let bolt = t.bolt("gather", gather::<false>().0);
        bolt.shuffle(&words).shuffle(&other);
        let error = t.build().unwrap_err();
        (error.kind(), error.to_string())
    };
    let (kind, message) = refusal(|t| t.spout_iter("plain", words("")).output());
    assert!(kind == InvalidBatch && message.contains("`plain` is neither"));
    let (kind, message) = refusal(|t| t.batch_spout("more", script::<false>(&[])).output());
    assert!(kind == InvalidBatch && message.contains("would mix the batches"));

    let (mut t, _) = scripted::<false>(&[]);
    t.config_mut().set_ackers(0);
    assert_eq!(t.build().unwrap_err().kind(), InvalidSetting);
}
