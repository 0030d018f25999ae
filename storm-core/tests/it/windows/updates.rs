//! Windows that fire again, for late records and for replays.

use storm_core::testing::Emit;

use super::*;
use crate::support::{millis, secs};

/// Each result's end and times, with a `+` for an update.
fn fired(emits: Vec<Emit<Seen>>) -> Vec<String> {
    let describe = |emit: Emit<Seen>| {
        let Seen { end, all, .. } = &emit.tuple;
        assert_eq!(
            emit.event_time(),
            Some(end - 1),
            "a result has the last time of its window"
        );
        format!("{}{end}{all:?}", if emit.is_update() { "+" } else { "" })
    };
    emits.into_iter().map(describe).collect()
}

/// What a windowed bolt and a fold both make of `times`, each of which moves the watermark, and
/// how many of those are late.
async fn results_of(shape: (u64, Option<u64>), lateness: u64, times: &[i64]) -> (Vec<String>, u64) {
    macro_rules! run {
        ($bolt:expr) => {{
            let mut t = TopologyBuilder::new();
            let events = stand_in::<Event>(&mut t, "events").output();
            t.event_time(&events, |event| event.at);
            let bolt = t.bolt("bolt", $bolt).allowed_lateness(millis(lateness));
            let bolt = match shape {
                (length, Some(slide)) => bolt.sliding_window(millis(length), millis(slide)),
                (gap, None) => bolt.session_window(millis(gap)),
            };
            let bolt = bolt.fields(&events, Event::KEY).bolt_ref();
            let mut test = BoltTest::start_in(t, &bolt).await.unwrap();
            let mut fed = Vec::new();
            for &time in times {
                fed.push(test.feed(at(time)).await);
                test.advance(secs(2)).await;
            }
            test.finish().await.unwrap();
            assert!(fed.iter().all(Fed::is_acked), "{fed:?}");
            (fired(test.out.take_emits()), test.stats().late)
        }};
    }
    let (shown, folded) = (run!(Show), run!(Gather));
    assert_eq!(shown, folded);
    shown
}

#[tokio::test(start_paused = true)]
async fn each_late_record_fires_its_window_again_until_that_closes() {
    let (results, late) = results_of((10, Some(10)), 15, &[1, 12, 3, 2, 24, 4, 25, 5]).await;
    let expected = [
        "10[1]",
        "+10[1, 3]",
        "+10[1, 2, 3]",
        "20[12]",
        "+10[1, 2, 3, 4]",
        "30[24, 25]",
    ];
    assert_eq!((results, late), (expected.map(String::from).into(), 1));
}

#[tokio::test(start_paused = true)]
async fn a_late_record_updates_the_sliding_windows_that_have_fired_and_joins_the_others() {
    let (results, late) = results_of((30, Some(10)), 100, &[1, 21, 5]).await;
    assert_eq!(
        results,
        [
            "10[1]",
            "20[1]",
            "+10[1, 5]",
            "+20[1, 5]",
            "30[1, 5, 21]",
            "40[21]",
            "50[21]"
        ]
    );
    assert_eq!(late, 0);
}

#[tokio::test(start_paused = true)]
async fn a_late_record_joins_sessions_whether_or_not_they_have_fired() {
    let (results, _) = results_of((10, None), 100, &[0, 18, 36, 9, 27, -30]).await;
    assert_eq!(
        results,
        [
            "10[0]",
            "28[18]",
            "+28[0, 9, 18]",
            "+-20[-30]",
            "+46[0, 9, 18, 27, 36]"
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn running_totals_from_added_and_expired_survive_updates() {
    for seed in 0..60 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (length, slide) = (millis(random.u64(5..40)), millis(random.u64(5..20)));
        let mut t = TopologyBuilder::new();
        let events = stand_in::<Event>(&mut t, "events").output();
        t.event_time(&events, |event| event.at);
        let bolt = t
            .bolt("show", ShowByKey)
            .sliding_window(length, slide)
            .allowed_lateness(millis(50));
        let bolt = bolt.fields(&events, Event::KEY).bolt_ref();
        let mut test = BoltTest::start_in(t, &bolt).await.unwrap();
        for step in 0..60 {
            test.feed(at(step * 6 - random.i64(0..80))).await;
        }
        test.finish().await.unwrap();
        let mut running = Vec::new();
        for seen in test.out.take() {
            for time in &seen.expired {
                running.remove(running.binary_search(time).expect("it was added"));
            }
            running.extend(&seen.added);
            running.sort_unstable();
            assert_eq!(running, seen.all, "seed {seed}");
        }
        assert_eq!(running, [0; 0], "seed {seed}");
    }
}

/// Fails or panics in its second call.
#[bolt(output = Seen)]
struct Flaky {
    panics: bool,
    #[shared]
    calls: crate::support::Log<()>,
}

impl WindowedBolt for Flaky {
    type Input = Event;
    type Key = ();

    async fn execute(
        &mut self,
        window: Window<'_, Event>,
        out: &mut Collector<Self>,
    ) -> Result<()> {
        self.calls.push(());
        match (self.calls.len(), self.panics) {
            (2, true) => crate::support::crash(),
            (2, false) => return Err("not now".into()),
            _ => out.emit(Seen::of(0, &window)).await,
        }
        Ok(())
    }
}

#[tokio::test(start_paused = true)]
async fn replays_take_the_places_of_failed_tuples_and_fire_whole_windows() {
    for panics in [false, true] {
        let flaky = Flaky {
            panics,
            calls: Default::default(),
        };
        let mut test = BoltTest::start_in_event_time(flaky, |bolt| {
            bolt.sliding_window(millis(20), millis(10))
        })
        .await
        .unwrap();
        let first = [test.feed_at(1, at(1)).await, test.feed_at(11, at(11)).await];
        test.advance_watermark(20).await;
        test.advance(secs(5)).await;
        assert!(first.iter().all(|fed| fed.failure().is_some()));

        let replays = [test.feed_at(11, at(11)).await, test.feed_at(1, at(1)).await];
        test.advance(secs(1)).await;
        test.advance_watermark(30).await;
        assert_eq!(
            fired(test.out.take_emits()),
            ["10[1]", "+10[1]", "+20[1, 11]", "30[11]"]
        );
        assert_eq!((acks(&replays), test.stats().late), (vec![true; 2], 0));
    }
}

#[tokio::test(start_paused = true)]
async fn an_update_waits_for_the_retry_of_the_result_before_it() {
    let mut t = TopologyBuilder::new();
    let events = stand_in::<Event>(&mut t, "events").output();
    t.event_time(&events, |event| event.at);
    let gather = t
        .bolt("gather", Gather)
        .tumbling_window(millis(10))
        .allowed_lateness(secs(1));
    let gather = gather.fields(&events, Event::KEY).bolt_ref();
    let mut test = BoltTest::start_in(t, &gather).await.unwrap();
    test.refuse_results(2);
    test.feed_all([1, 10, 2, 3].map(at)).await;
    test.advance(secs(10)).await;
    assert_eq!(
        fired(test.out.take_emits()),
        ["10[1]", "10[1]", "10[1]", "+10[1, 2, 3]"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_late_tuple_of_a_join_gives_each_of_its_rows_once() {
    for (slide, new_matches_only) in [(20, false), (10, true)] {
        let mut t = TopologyBuilder::new();
        let [left, right] = ["left", "right"].map(|id| {
            let events = stand_in::<Event>(&mut t, id).output();
            t.event_time(&events, |event| event.at).manual_watermarks();
            events
        });
        let join = t.join("join", &left, Event::KEY).inner(&right, Event::KEY);
        let join = join.select(|left, right| Seen {
            all: vec![left.at, right.at],
            ..Seen::default()
        });
        let join = join
            .sliding_window(millis(20), millis(slide))
            .allowed_lateness(secs(1));
        let join = if new_matches_only {
            join.new_matches_only()
        } else {
            join
        }
        .bolt_ref();
        let mut test = BoltTest::start_in(t, &join).await.unwrap();
        test.feed_from(&left, 0, at(1)).await;
        test.feed_from(&left, 0, at(11)).await;
        test.feed_from(&right, 0, at(12)).await;
        test.advance_watermark(100).await;
        assert_eq!(contents(test.out.take()), [[1, 12], [11, 12]]);
        let late = test.feed_from(&right, 0, at(2)).await;
        assert_eq!(contents(test.out.take()), [[1, 2], [11, 2]]);
        assert!(late.is_acked());
    }
}
