//! What a start and a commit cost, in calls of the keys' and values' own code.

use std::cell::Cell;
use std::hash::{Hash, Hasher};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use storm_core::window::FoldKind;

use super::*;
use crate::batches::scripted;
use crate::support::secs;

thread_local! {
    /// How often this thread has hashed, encoded or dropped a [`Probe`].
    static CALLS: Cell<u64> = const { Cell::new(0) };
}

fn count_call() {
    CALLS.set(CALLS.get() + 1);
}

#[derive(Clone, Default, PartialEq, Eq, Deserialize)]
struct Probe(u64);

impl Hash for Probe {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        count_call();
        self.0.hash(hasher);
    }
}

impl Serialize for Probe {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        count_call();
        self.0.serialize(serializer)
    }
}

impl Drop for Probe {
    fn drop(&mut self) {
        count_call();
    }
}

#[derive(Clone, Tuple)]
struct Hit {
    key: Probe,
}

const KEYS: u64 = 12_000;

fn hits(keys: u64) -> impl Iterator<Item = Hit> {
    (0..keys).map(|key| Hit { key: Probe(key) })
}

/// Runs `work`, and checks that a neighbour never waits for a call on each key.
async fn sharing_the_thread<T>(what: &str, work: impl Future<Output = T>) -> T {
    let (most, mut last) = (Cell::new(0), CALLS.get());
    let neighbour = async {
        loop {
            tokio::task::yield_now().await;
            most.set(most.get().max(CALLS.get() - last));
            last = CALLS.get();
        }
    };
    let done = tokio::select! {
        biased;
        () = neighbour => unreachable!(),
        done = work => done,
    };
    assert!(most.get() < KEYS * 2 / 3, "{what}: {} calls", most.get());
    done
}

#[bolt]
struct Keep;

impl StatefulBolt for Keep {
    type Input = Hit;
    type Key = Probe;
    type Value = u64;

    async fn execute(
        &mut self,
        _: Hit,
        count: &mut Entry<'_, Probe, u64>,
        _: &mut Collector<Self>,
    ) -> Result<()> {
        *count.or_default() += 1;
        Ok(())
    }
}

#[bolt]
struct Gather;

impl FoldBolt for Gather {
    type Input = Hit;
    type Key = Probe;
    type Accumulator = u64;

    fn fold(&mut self, count: &mut u64, _: &Hit) -> Result<()> {
        *count += 1;
        Ok(())
    }

    fn merge(&mut self, count: &mut u64, later: &u64) {
        *count += later;
    }

    async fn finish(
        &mut self,
        _: &Probe,
        _: Bounds,
        _: u64,
        _: &mut Collector<Self>,
    ) -> Result<()> {
        Ok(())
    }
}

#[bolt]
struct Apply;

impl TransactionalBolt for Apply {
    type Input = Hit;
    type Key = Probe;
    type Change = u64;
    type Value = u64;

    const OPAQUE: bool = true;

    async fn execute(&mut self, _: Hit, seen: &mut u64) -> Result<()> {
        *seen += 1;
        Ok(())
    }

    async fn apply(&mut self, seen: u64, total: &mut Entry<'_, Probe, u64>) -> Result<()> {
        *total.or_default() += seen;
        Ok(())
    }
}

/// The bolt commits only once its input has ended.
fn with_hits(store: &Store) -> (TopologyBuilder, StreamRef<Hit>) {
    let mut t = TopologyBuilder::new();
    t.store(store.clone());
    t.config_mut().set_message_timeout(secs(400));
    t.config_mut().set_commit_interval(secs(100));
    let hits = stand_in::<Hit>(&mut t, "hits").output();
    (t, hits)
}

#[tokio::test]
async fn keyed_state_is_committed_and_loaded_beside_other_tasks() {
    let store = Store::memory();
    for _ in 0..2 {
        let (mut t, source) = with_hits(&store);
        let bolt = t.bolt("keep", Keep).fields(&source, Hit::KEY).bolt_ref();
        let started = sharing_the_thread("load", BoltTest::start_in(t, &bolt));
        let mut test = started.await.unwrap();
        let last = hits(KEYS).map(|hit| test.enqueue(hit)).last().unwrap();
        sharing_the_thread("commit", last.outcome()).await.unwrap();
        test.stop().await.unwrap();
    }
    let counts = sharing_the_thread("read", store.read::<Probe, u64>("keep")).await;
    assert_eq!(counts.unwrap().into_values().sum::<u64>(), 2 * KEYS);
}

async fn gather(store: &Store, length: u64) -> Result<BoltTest<Gather, FoldKind>> {
    let (mut t, source) = with_hits(store);
    let bolt = t.bolt("gather", Gather).session_window(secs(length));
    let bolt = bolt.fields(&source, Hit::KEY).bolt_ref();
    BoltTest::start_in(t, &bolt).await
}

#[tokio::test]
async fn a_fold_is_committed_and_loaded_beside_other_tasks() {
    let store = Store::memory();
    for _ in 0..2 {
        let started = sharing_the_thread("load", gather(&store, 3_600));
        let mut test = started.await.unwrap();
        let last = hits(KEYS).map(|hit| test.enqueue(hit)).last().unwrap();
        sharing_the_thread("commit", last.outcome()).await.unwrap();
        test.stop().await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn a_fold_does_not_write_again_what_it_has_loaded() {
    let store = Store::memory();
    let mut first = gather(&store, 3_600).await.unwrap();
    first.feed_all(hits(500)).await[499]
        .outcome()
        .await
        .unwrap();
    first.stop().await.unwrap();

    let mut second = gather(&store, 3_600).await.unwrap();
    let before = CALLS.get();
    second.feed_all(hits(1)).await[0].outcome().await.unwrap();
    let calls = CALLS.get() - before;
    assert!(calls < 50, "{calls} calls");
}

#[tokio::test(start_paused = true)]
async fn a_fold_that_refuses_the_stored_windows_unseats_no_task() {
    let store = Store::memory();
    let mut owner = gather(&store, 3_600).await.unwrap();
    owner.feed_all(hits(1)).await[0].outcome().await.unwrap();
    let error = gather(&store, 60).await.err().unwrap().to_string();
    assert!(error.contains("windows of another shape"), "{error}");
    owner.feed_all(hits(1)).await[0].outcome().await.unwrap();
}

#[tokio::test]
async fn transactional_state_is_committed_and_loaded_beside_other_tasks() {
    let store = Store::memory();
    // The second start replays a smaller batch, so it undoes the first, and then the state grows.
    for batches in [
        &[(1, KEYS)][..],
        &[(1, KEYS - 1), (2, KEYS * 3 / 2), (3, 1)],
    ] {
        let (mut t, words) = scripted::<true>(&[]);
        t.store(store.clone());
        let source = t.bolt("hits", NoHits).shuffle(&words).output();
        let bolt = t.bolt("apply", Apply).fields(&source, Hit::KEY).bolt_ref();
        let started = sharing_the_thread("load", BoltTest::start_in(t, &bolt));
        let mut test = started.await.unwrap();
        for &(txid, keys) in batches {
            test.feed_batch(txid, hits(keys)).await;
            let commit = async { test.commit(txid).await.outcome().await };
            sharing_the_thread("commit", commit).await.unwrap();
        }
        test.stop().await.unwrap();
    }
    let totals = store.read::<Probe, u64>("apply").await.unwrap();
    assert_eq!(totals.into_values().sum::<u64>(), KEYS * 5 / 2);
}

#[bolt(output = Hit)]
struct NoHits;

impl BatchBolt for NoHits {
    type Input = Word;

    async fn execute(&mut self, _: Word, _: &mut Collector<Self>) -> Result<()> {
        Ok(())
    }
}

/// Only one test has values of this type.
#[derive(Default, Serialize)]
struct Decoded(u64);

static DECODED: AtomicU64 = AtomicU64::new(0);

impl<'de> Deserialize<'de> for Decoded {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        DECODED.fetch_add(1, Relaxed);
        u64::deserialize(deserializer).map(Self)
    }
}

#[bolt]
struct Mark;

impl StatefulBolt for Mark {
    type Input = Word;
    type Key = Text;
    type Value = Decoded;

    async fn execute(
        &mut self,
        _: Word,
        mark: &mut Entry<'_, Text, Decoded>,
        _: &mut Collector<Self>,
    ) -> Result<()> {
        mark.or_default();
        Ok(())
    }
}

#[tokio::test]
async fn a_start_reads_each_key_once_with_any_number_of_tasks() {
    #[cfg(feature = "redb")]
    let folder = tempfile::TempDir::new().unwrap();
    let stores = [
        Store::memory(),
        #[cfg(feature = "redb")]
        Store::redb(folder.path().join("state")),
    ];
    for store in stores {
        run_over(Mark, &store, 2, &numbered(300)).await.unwrap();
        for tasks in [2, 1, 7, 8] {
            DECODED.store(0, Relaxed);
            run_over(Mark, &store, tasks, "").await.unwrap();
            assert_eq!(DECODED.load(Relaxed), 300, "{tasks} tasks, {store:?}");
        }
    }
}
