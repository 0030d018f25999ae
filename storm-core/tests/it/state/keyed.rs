//! A stateful bolt, with the store in memory.

use serde::{Deserialize, Serialize};
use storm_core::Fields;

use super::*;
use crate::support::{Log, N, millis, numbers, run, secs};

#[tokio::test(start_paused = true)]
async fn inputs_are_acked_only_once_they_are_committed() {
    let store = Store::memory();
    let mut test = counter(&store, 1).await;
    let fed = test.feed_all(words("a b a")).await;
    assert!(fed.iter().all(|fed| fed.is_pending()));
    assert_eq!(counts(&store).await, "");

    fed[0].outcome().await.unwrap();
    assert!(fed.iter().all(|fed| fed.is_acked()));
    assert_eq!(counts(&store).await, "a=2 b=1");
}

#[tokio::test(start_paused = true)]
async fn steady_input_is_committed_each_second() {
    let mut test = counter(&Store::memory(), 1).await;
    let mut totals = Vec::new();
    for _ in 0..1_100 {
        test.feed(word("a")).await;
        test.advance(millis(2)).await;
        totals.push(test.stats().acked());
    }
    totals.dedup();
    assert!(
        matches!(totals[..], [0, 495..=505, 995..=1_005]),
        "{totals:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn a_low_max_pending_does_not_wait_for_the_interval() {
    let (mut t, numbers, heard) = numbers(100);
    t.config_mut().set_max_spout_pending(1);
    t.bolt("sum", Sum(Log::default())).global(&numbers);
    assert!(run(t).await.stats().uptime() < secs(2));
    assert_eq!(heard.acked().len(), 100);
}

#[tokio::test(start_paused = true)]
async fn an_error_fails_one_input_and_a_panic_all_that_are_not_committed() {
    let store = Store::memory();
    let mut test = counter(&store, 1).await;
    let fed = test.feed_all(words("a error")).await;
    assert!(fed[0].outcome().await.is_ok() && fed[1].failure().is_some());

    let fed = test.feed_all(words("a b panic c")).await;
    fed[3].outcome().await.unwrap();
    for lost in &fed[..3] {
        assert_eq!(lost.failure().unwrap().kind(), FailureKind::Panicked);
    }
    test.feed(word("a")).await.outcome().await.unwrap();
    assert_eq!(counts(&store).await, "a=2 c=1");
}

#[tokio::test(start_paused = true)]
async fn a_stop_commits_nothing_that_will_be_replayed() {
    let store = Store::memory();
    let mut test = counter(&store, 1).await;
    let fed = test.feed(word("a")).await;
    test.stop().await.unwrap();
    assert!(fed.failure().is_some());
    assert_eq!(counts(&store).await, "");
}

#[tokio::test(start_paused = true)]
async fn the_changes_of_ticks_and_untracked_inputs_are_committed() {
    let (mut t, store) = (TopologyBuilder::new(), Store::memory());
    t.store(store.clone());
    let source = stand_in::<Word>(&mut t, "words").output();
    let count = t.bolt("count", Count).tick(secs(9));
    let count = count.fields(&source, Word::TEXT).bolt_ref();
    let mut test = BoltTest::start_in(t, &count).await.unwrap();
    for word in words("a b a c a c") {
        test.feed_untracked(word).await;
    }
    test.advance(secs(12)).await;
    assert_eq!(counts(&store).await, "a=2 c=1");
    test.advance(secs(6)).await;
    test.finish().await.unwrap();
    assert_eq!(counts(&store).await, "a=1");
}

#[tokio::test(start_paused = true)]
async fn the_test_kit_needs_no_wiring_for_a_keyless_bolt() {
    let mut test = BoltTest::start(Sum(Log::default())).await.unwrap();
    let fed = test.feed_all([N { n: 2 }, N { n: 3 }]).await;
    let emits = test.out.take_emits();
    assert_eq!(
        (emits[1].tuple.n, emits[1].anchors()),
        (5, fed[1..].to_vec())
    );
}

#[tokio::test(start_paused = true)]
async fn prepare_and_cleanup_see_the_state() {
    let (store, log) = (Store::memory(), Log::default());
    for _ in 0..2 {
        let (mut t, numbers, _) = numbers(5);
        t.store(store.clone());
        t.bolt("sum", Sum(log.clone())).shuffle(&numbers);
        run(t).await;
    }
    assert_eq!(log.all(), [None, Some(10), Some(10), Some(20)]);
}

#[bolt(output = N)]
struct Sum(#[shared] Log<Option<u64>>);

impl StatefulBolt for Sum {
    type Input = N;
    type Key = ();
    type Value = u64;

    async fn prepare(
        &mut self,
        _: &TaskContext,
        state: &State<(), u64>,
        out: &mut Collector<Self>,
    ) -> Result<()> {
        self.cleanup(state, out).await
    }

    async fn execute(
        &mut self,
        input: N,
        sum: &mut Entry<'_, (), u64>,
        out: &mut Collector<Self>,
    ) -> Result<()> {
        let sum = sum.or_default();
        *sum += input.n;
        out.emit(N { n: *sum }).await;
        Ok(())
    }

    async fn cleanup(&mut self, state: &State<(), u64>, _: &mut Collector<Self>) -> Result<()> {
        self.0.push(state.get(&()).copied());
        Ok(())
    }
}

#[tokio::test(start_paused = true)]
async fn the_store_in_memory_keeps_the_promises_of_all() {
    check_changes_of_parallelism(&Store::memory()).await;
    check_removal(&Store::memory()).await;
    check_fencing(&Store::memory()).await;
}

#[tokio::test(start_paused = true)]
async fn another_type_is_refused_and_left_alone() {
    let store = Store::memory();
    run_over(Spell, &store, 1, "ab").await.unwrap();
    let cause = "holds `CompactString -> Vec<char>`, not `CompactString -> u64`";
    assert_refused(&store, StoreErrorKind::WrongType, cause).await;
    let kept = store.read::<Text, Vec<char>>("count").await.unwrap();
    assert_eq!(kept["ab"], ['a', 'b']);
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct Place {
    x: i64,
}

#[derive(Clone, Tuple)]
struct Visit {
    place: Place,
    guest: Option<String>,
}

/// Counts its inputs, whatever their key.
#[bolt]
struct Visits<K: storm_core::state::StateKey>(#[transient] std::marker::PhantomData<K>);

impl<K: storm_core::state::StateKey> StatefulBolt for Visits<K> {
    type Input = ();
    type Key = K;
    type Value = u64;

    async fn execute(
        &mut self,
        (): (),
        count: &mut Entry<'_, K, u64>,
        _: &mut Collector<Self>,
    ) -> Result<()> {
        *count.or_default() += 1;
        Ok(())
    }
}

#[tokio::test(start_paused = true)]
async fn a_key_of_several_fields_has_one_task_on_typed_and_dynamic_streams() {
    type Key = (Place, Option<String>);
    let visits = Vec::from_iter((-20..20).map(|x| Visit {
        place: Place { x },
        guest: (x % 2 == 0).then(|| x.to_string()),
    }));
    let store = Store::memory();
    for tasks in [2, 5, 3] {
        let mut t = TopologyBuilder::new();
        t.store(store.clone());
        let typed = t.spout_iter("typed", visits.clone()).output();
        let dynamic = visits.iter().map(|it| DynTuple::from_tuple(it).unwrap());
        let dynamic = t.spout_iter("dynamic", Vec::from_iter(dynamic)).output();
        t.declare_fields(&dynamic, &Fields::new(["place", "guest"]));
        let by_name = (DynTuple::field("place"), DynTuple::field("guest"));
        t.bolt("visits", Visits::<Key>(Default::default()))
            .parallelism(tasks)
            .fields(&typed.map(drop), (Visit::PLACE, Visit::GUEST))
            .fields(&dynamic.map(drop), by_name);
        run(t).await;
    }
    let expected = visits.into_iter().map(|it| ((it.place, it.guest), 6));
    let counts = store.read::<Key, u64>("visits").await.unwrap();
    assert_eq!(counts, HashMap::from_iter(expected));
}

#[tokio::test(start_paused = true)]
async fn a_dynamic_key_that_would_lose_a_part_fails_its_input() {
    let (mut t, fields) = (TopologyBuilder::new(), Fields::new(["place"]));
    let places = stand_in::<DynTuple>(&mut t, "places").output();
    t.declare_fields(&places, &fields);
    let visits = t.bolt("visits", Visits::<Place>(Default::default()));
    let visits = visits.fields(&places.map(drop), DynTuple::field("place"));
    let visits = visits.bolt_ref();
    let mut test = BoltTest::start_in(t, &visits).await.unwrap();

    let place = HashMap::from([("x", 1), ("y", 2)]);
    let place = DynTuple::new(&fields, [storm_core::Value::from_serde(&place).unwrap()]);
    let fed = test.feed_from(&places, 0, place.unwrap()).await;
    let failure = fed.failure().unwrap().to_string();
    assert!(failure.contains("it would change as a"), "{failure}");
}

/// Counts its inputs, and emits outside `execute`: from `prepare` if told to, and from each tick.
#[bolt(output = N)]
struct Report {
    emits_in_prepare: bool,
}

impl StatefulBolt for Report {
    type Input = N;
    type Key = ();
    type Value = u64;

    async fn prepare(
        &mut self,
        _: &TaskContext,
        _: &State<(), u64>,
        out: &mut Collector<Self>,
    ) -> Result<()> {
        if self.emits_in_prepare {
            out.emit(N { n: 0 }).await;
        }
        Ok(())
    }

    async fn execute(
        &mut self,
        _: N,
        count: &mut Entry<'_, (), u64>,
        _: &mut Collector<Self>,
    ) -> Result<()> {
        *count.or_default() += 1;
        Ok(())
    }

    async fn tick(&mut self, state: &mut State<(), u64>, out: &mut Collector<Self>) -> Result<()> {
        let n = state.get(&()).copied().unwrap_or(0);
        out.emit(N { n }).await;
        Ok(())
    }
}

#[tokio::test(start_paused = true)]
async fn emits_from_ticks_make_no_input_count_twice() {
    #[spout]
    async fn trickle(out: &mut SpoutOutput<N>) {
        for n in 0..100 {
            tokio::time::sleep(millis(100)).await;
            out.emit_tracked(N { n }, ()).await;
        }
    }
    let (mut t, store) = (TopologyBuilder::new(), Store::memory());
    t.store(store.clone());
    let numbers = t.spout("numbers", trickle()).output();
    t.retry(&numbers, Retry::times(3));
    let emits_in_prepare = false;
    let report = t.bolt("report", Report { emits_in_prepare });
    report.tick(secs(1)).global(&numbers);
    let summary = run(t).await;
    assert_eq!(store.read::<(), u64>("report").await.unwrap()[&()], 100);
    assert_eq!(summary.stats().component("numbers").unwrap().failed(), 0);
}

#[tokio::test(start_paused = true)]
async fn an_emit_from_prepare_is_no_child_of_the_first_input() {
    let (mut t, numbers, heard) = numbers(3);
    let emits_in_prepare = true;
    t.bolt("report", Report { emits_in_prepare })
        .global(&numbers);
    run(t).await;
    assert_eq!((heard.acked(), heard.failed()), (vec![0, 1, 2], vec![]));
}

#[tokio::test(start_paused = true)]
async fn the_store_in_memory_conforms() {
    storm_core::testing::check_store(&Store::memory())
        .await
        .unwrap();
}
