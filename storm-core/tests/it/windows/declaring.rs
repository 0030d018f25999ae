//! The mistakes that `build` refuses.

use std::time::Duration;

use storm_core::prelude::*;
use storm_core::{BuildErrorKind, RunError};

use super::*;
use crate::support::{millis, secs};

fn built(
    declare: impl FnOnce(&mut TopologyBuilder, StreamRef<Event>),
) -> Result<Topology, storm_core::BuildError> {
    let mut t = TopologyBuilder::new();
    let events = t.spout_iter("events", [at(1)]).max_pending(10).output();
    declare(&mut t, events);
    t.build()
}

type Declare =
    for<'a> fn(BoltDeclarer<'a, Show, WindowedKind>) -> BoltDeclarer<'a, Show, WindowedKind>;

#[test]
fn a_setting_that_cannot_work_is_named() {
    let mistakes: [(Declare, &str); 12] = [
        (|b| b, "has no windows"),
        (
            |b| b.tumbling_window(Span::Count(0)),
            "a window length of zero",
        ),
        (
            |b| b.sliding_window(secs(1), Duration::ZERO),
            "a slide of zero",
        ),
        (
            |b| b.session_window(Duration::from_micros(1_500)),
            "not a whole number of milliseconds",
        ),
        (
            |b| b.tumbling_window(Duration::MAX),
            "more than 1,000 years",
        ),
        (
            |b| b.tumbling_window(secs(1)).lag(secs(1)),
            "a `lag`, which needs an `event_time`",
        ),
        (
            |b| b.tumbling_window(secs(1)).idle_timeout(secs(1)),
            "`idle_timeout`, which needs",
        ),
        (
            |mut b| {
                b.late();
                b.tumbling_window(secs(1))
            },
            "a late stream, which needs",
        ),
        (
            |b| {
                b.tumbling_window(secs(1))
                    .event_time(|e| e.at)
                    .align_to_clock()
            },
            "processing time only",
        ),
        (
            |b| b.tumbling_window(Span::Count(11)),
            "needs 11 tuples in flight",
        ),
        (
            |b| b.sliding_window(Span::Count(10), secs(1)),
            "needs 11 tuples in flight",
        ),
        (
            |b| b.tumbling_window(Span::Count(6)).parallelism(2),
            "needs 11 tuples in flight",
        ),
    ];
    for (declare, expected) in mistakes {
        let error =
            built(|t, events| _ = declare(t.bolt("show", Show).shuffle(&events))).unwrap_err();
        assert_eq!(error.component(), Some("show"));
        assert!(error.to_string().contains(expected), "{error}");
    }
}

#[tokio::test]
async fn max_pending_is_checked_again_at_the_start() {
    let mut t = TopologyBuilder::new();
    let events = t.spout_iter("events", [at(1)]).output();
    t.bolt("show", Show)
        .tumbling_window(Span::Count(10))
        .shuffle(&events);
    let mut topology = t.build().unwrap();
    topology.config_mut().set_max_spout_pending(9);
    let error: RunError = topology.run().await.unwrap_err();
    assert!(error.to_string().contains("needs 10 tuples"), "{error}");
}

#[test]
fn the_max_pending_that_a_replaying_spout_brings_counts_too() {
    #[spout(output = Event)]
    struct Replaying;

    impl Spout for Replaying {
        type Item = ();
        type Id = ();

        const REPLAYS: bool = true;

        async fn open(&mut self, _: &TaskContext) -> Result<impl Stream<Item = ()> + 'static> {
            Ok(source::iter([]))
        }

        async fn next(&mut self, (): (), _: &mut SpoutCollector<Self>) -> Result<()> {
            Ok(())
        }
    }

    let mut t = TopologyBuilder::new();
    let events = t.spout("events", Replaying).output();
    t.bolt("show", Show)
        .tumbling_window(Span::Count(100_001))
        .shuffle(&events);
    let error = t.build().unwrap_err().to_string();
    assert!(error.contains("allows its spouts 100000"), "{error}");
}

#[test]
fn max_pending_does_not_limit_a_window_of_the_results_of_a_fold() {
    let built = built(|t, events| {
        let fold = t.bolt("gather", Gather).tumbling_window(secs(1));
        let results = fold.fields(&events, Event::KEY).output();
        let results = results.map(|seen| at(seen.end));
        t.bolt("show", Show)
            .tumbling_window(Span::Count(11))
            .shuffle(&results);
    });
    built.unwrap();
}

#[test]
fn windows_by_key_need_a_grouping_by_that_key() {
    let shuffled = built(|t, events| {
        t.bolt("show", ShowByKey)
            .tumbling_window(secs(1))
            .parallelism(2)
            .shuffle(&events);
    });
    let by_another_type = built(|t, events| {
        t.bolt("gather", Gather)
            .tumbling_window(secs(1))
            .fields(&events, Event::AT);
    });
    for mistake in [shuffled, by_another_type] {
        assert_eq!(mistake.unwrap_err().kind(), BuildErrorKind::InvalidGrouping);
    }
    let for_the_whole_task = built(|t, events| {
        t.bolt("show", Show)
            .tumbling_window(secs(1))
            .parallelism(2)
            .fields(&events, Event::KEY);
    });
    for_the_whole_task.unwrap();
}

#[test]
fn a_fold_cannot_mix_counts_with_time() {
    let mixed = built(|t, events| {
        t.bolt("gather", Gather)
            .sliding_window(Span::Count(5), millis(5))
            .fields(&events, Event::KEY);
    });
    assert!(mixed.unwrap_err().to_string().contains("is a fold"));
}

#[test]
fn only_windows_that_can_hold_for_ever_keep_records_out_of_packs() {
    let cases: [(Declare, bool); 4] = [
        (|b| b.tumbling_window(secs(1)), false),
        (|b| b.tumbling_window(secs(1)).event_time(|e| e.at), true),
        (|b| b.tumbling_window(Span::Count(2)), true),
        (|b| b.session_window(secs(1)), true),
    ];
    for (declare, holds) in cases {
        let topology = built(|t, events| _ = declare(t.bolt("show", Show).shuffle(&events)));
        assert_eq!(topology.unwrap().components()[1].holds_inputs, holds);
    }
}
