//! Time that is declared at a source, on its way to windows.

use storm_core::TopologyHandle;
use storm_core::window::CalendarUnit;

use super::parts::*;
use super::*;
use crate::support::{Log, millis, run, secs};

/// A builder with a script whose events have their own time, and no lag.
fn timed(tasks: Vec<Vec<Step>>) -> (TopologyBuilder, StreamRef<Event>) {
    let mut t = TopologyBuilder::new();
    let events = script(&mut t, "events", tasks, &Acked::default());
    t.event_time(&events, |event| event.at);
    (t, events)
}

fn gather_into_sink(
    t: &mut TopologyBuilder,
    events: &StreamRef<Event>,
    windows: impl FnOnce(BoltDeclarer<'_, Gather, FoldKind>) -> BoltDeclarer<'_, Gather, FoldKind>,
) -> Sink {
    let results = windows(t.bolt("gather", Gather).fields(events, Event::KEY)).output();
    Sink::default().behind(t, &results)
}

async fn start(t: TopologyBuilder) -> TopologyHandle {
    let handle = t.build().unwrap().start().await.unwrap();
    tokio::time::sleep(secs(2)).await;
    handle
}

fn hanging(steps: Vec<Step>) -> Vec<Vec<Step>> {
    vec![[steps, vec![Step::Hang]].concat()]
}

#[tokio::test(start_paused = true)]
async fn two_ordered_sources_pass_through_one_bolt() {
    let slow = [vec![Step::Sleep(secs(1))], emits(0, [2, 12, 22])].concat();
    let (mut t, events) = timed(vec![emits(0, [1, 11, 21]), slow]);
    let passed = t.bolt("pass", pass()).shuffle(&events).output();
    let sink = gather_into_sink(&mut t, &passed, |bolt| bolt.tumbling_window(millis(10)));
    assert_eq!(late_in(run(t).await.stats()), 0);
    assert_eq!(
        spans(sink.kept.all()),
        [
            (0, 10, vec![1, 2]),
            (10, 20, vec![11, 12]),
            (20, 30, vec![21, 22])
        ]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn an_ordered_partition_is_not_late_behind_parallel_bolts() {
    let (mut t, mut events) = timed(vec![emits(0, (0..12_000).map(|n| n * 1_000))]);
    for id in ["first", "second"] {
        events = t.bolt(id, pass()).parallelism(4).shuffle(&events).output();
    }
    let sink = gather_into_sink(&mut t, &events, |bolt| bolt.tumbling_window(secs(60)));
    assert_eq!(late_in(run(t).await.stats()), 0);
    assert_eq!(sink.sizes(), [60; 200]);
}

#[tokio::test(start_paused = true)]
async fn a_window_with_its_own_time_waits_for_each_partition_of_its_spout() {
    let mut steps = Vec::from_iter((0..4).map(Step::Add));
    steps.extend(
        (0..4).flat_map(|partition| {
            emits(partition, (0..3_600).map(|n| n * 1_000 + partition as i64))
        }),
    );
    let mut t = TopologyBuilder::new();
    let events = script(&mut t, "events", vec![steps], &Acked::default());
    let sink = gather_into_sink(&mut t, &events, |bolt| {
        bolt.tumbling_window(secs(60))
            .event_time(|event| event.at)
            .lag(secs(60))
            .include_start()
    });
    assert_eq!(late_in(run(t).await.stats()), 0);
    assert_eq!(sink.sizes(), [240; 60]);
}

#[tokio::test(start_paused = true)]
async fn a_task_with_nothing_open_does_not_hold_back_a_later_window_with_its_own_time() {
    let mut t = TopologyBuilder::new();
    let events = script(
        &mut t,
        "events",
        hanging(emits(0, (1..100).map(|n| n * 5))),
        &Acked::default(),
    );
    let first = t
        .bolt("first", Gather)
        .tumbling_window(millis(10))
        .event_time(|event| event.at);
    let first = first.parallelism(4).fields(&events, Event::KEY).output();
    let ends = first.map(|seen: Seen| at(seen.end));
    let second = t
        .bolt("second", Show)
        .tumbling_window(millis(100))
        .event_time(|event| event.at);
    let second = second.global(&ends).output();
    let sink = Sink::default().behind(&mut t, &second);
    let _running = start(t).await;
    assert_eq!(sink.sizes(), [10; 4]);
}

const YEAR_2162: i64 = 6_060_000_000_000;

#[tokio::test(start_paused = true)]
async fn a_lone_timestamp_far_ahead_moves_no_watermark_and_is_reported() {
    for is_at_source in [true, false] {
        let mut steps = emits(0, (0..600).map(|n| n * 1_000));
        steps.insert(60, Step::Emit(0, 1, YEAR_2162));
        let mut t = TopologyBuilder::new();
        let events = script(&mut t, "events", vec![steps], &Acked::default());
        if is_at_source {
            t.event_time(&events, |event| event.at);
        }
        let sink = gather_into_sink(&mut t, &events, |bolt| {
            match bolt.tumbling_window(secs(60)).include_start() {
                bolt if is_at_source => bolt,
                bolt => bolt.event_time(|event| event.at),
            }
        });
        let summary = run(t).await;
        assert_eq!(sink.sizes(), [[60; 10].as_slice(), &[1]].concat());
        let [error] = summary.errors() else {
            panic!("{:?}", summary.errors())
        };
        assert!(
            error.message.contains(&YEAR_2162.to_string())
                && error.message.contains("max_time_jump"),
            "{error}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_stream_that_lies_wholly_in_the_future_fires_its_windows() {
    let (mut t, events) = timed(hanging(emits(0, (0..25).map(|n| YEAR_2162 + n))));
    let sink = gather_into_sink(&mut t, &events, |bolt| bolt.tumbling_window(millis(10)));
    let handle = start(t).await;
    assert_eq!((sink.sizes(), handle.errors().len()), (vec![10, 10], 0));
}

#[tokio::test(start_paused = true)]
async fn time_goes_on_by_the_clock_once_the_source_is_quiet() {
    let (mut t, events) = timed(hanging(emits(0, (0..15).map(|n| n * 1_000))));
    let sink = gather_into_sink(&mut t, &events, |bolt| {
        bolt.tumbling_window(secs(10)).close_when_quiet(secs(3))
    });
    let _running = start(t).await;
    tokio::time::sleep(secs(3)).await;
    assert_eq!(sink.sizes(), [10], "the last window has a second to go");
    tokio::time::sleep(secs(2)).await;
    assert_eq!(sink.sizes(), [10, 5]);
}

#[tokio::test(start_paused = true)]
async fn a_silent_partition_holds_the_watermark_until_it_is_idle_or_removed() {
    for (is_removed, idles) in [(false, false), (true, false), (false, true)] {
        let mut steps = [vec![Step::Add(0), Step::Add(1)], emits(0, 0..25)].concat();
        steps.extend(is_removed.then_some(Step::Remove(1)));
        let mut t = TopologyBuilder::new();
        let events = script(&mut t, "events", hanging(steps), &Acked::default());
        let time = t.event_time(&events, |event| event.at);
        if idles {
            time.idle_timeout(secs(1));
        }
        let sink = gather_into_sink(&mut t, &events, |bolt| bolt.tumbling_window(millis(10)));
        let _running = start(t).await;
        assert_eq!(sink.sizes().len(), if is_removed || idles { 2 } else { 0 });
    }
}

#[tokio::test(start_paused = true)]
async fn a_spout_can_emit_its_own_watermarks() {
    let steps = [
        emits(0, [50, 1]),
        vec![Step::Watermark(20)],
        emits(0, [2, 21]),
    ]
    .concat();
    let mut t = TopologyBuilder::new();
    let events = script(&mut t, "events", hanging(steps), &Acked::default());
    t.event_time(&events, |event| event.at).manual_watermarks();
    let sink = gather_into_sink(&mut t, &events, |bolt| bolt.tumbling_window(millis(10)));
    let stats = start(t).await.stats();
    assert_eq!(contents(sink.kept.all()), [[1]]);
    let gather = stats.component("gather").unwrap();
    assert_eq!((gather.late, &*gather.watermarks), (1, &[Some(20)][..]));
}

#[tokio::test(start_paused = true)]
async fn handlers_read_the_time_of_their_input_and_the_watermark() {
    #[bolt]
    async fn look(
        _: Event,
        out: &mut Output<Event>,
        #[shared] log: &Log<(Option<i64>, Option<i64>)>,
    ) {
        log.push((out.event_time(), out.watermark()));
    }
    #[bolt]
    async fn erase(_: Event, out: &mut Output<Event>) {
        out.emit(at(0)).await;
    }
    let (mut t, events) = timed(vec![
        [emits(0, [5]), vec![Step::Sleep(secs(1))], emits(0, [9])].concat(),
    ]);
    let (erased, log) = (
        t.bolt("erase", erase()).shuffle(&events).output(),
        Log::default(),
    );
    t.bolt("look", look(log.clone())).shuffle(&erased);
    run(t).await;
    assert_eq!(log.all(), [(Some(5), None), (Some(9), Some(5))]);
}

/// Passes each input on from a task of its own, the earlier the later.
#[bolt(output = Event)]
struct Reverse;

impl RichBolt for Reverse {
    type Input = Event;

    async fn execute(
        &mut self,
        event: Event,
        ticket: Ticket,
        out: &mut RichCollector<Self>,
    ) -> Result<()> {
        let out = out.emitter();
        tokio::spawn(async move {
            tokio::time::sleep(millis(100 - event.at as u64)).await;
            out.emit(&ticket, event).await.unwrap();
            ticket.ack();
        });
        Ok(())
    }
}

#[tokio::test(start_paused = true)]
async fn a_rich_bolt_passes_the_watermark_only_behind_its_open_tickets() {
    let (mut t, events) = timed(hanging(emits(0, 0..35)));
    let reversed = t.bolt("reverse", Reverse).shuffle(&events).output();
    let sink = gather_into_sink(&mut t, &reversed, |bolt| bolt.tumbling_window(millis(10)));
    let _running = start(t).await;
    assert_eq!(
        (sink.sizes(), sink.calls.all()),
        (vec![10; 3], vec![false; 3])
    );
}

#[tokio::test(start_paused = true)]
async fn days_from_local_midnight_follow_the_change_to_summer_time() {
    const HOUR: i64 = 3_600_000;
    /// 28 March 2026 begins in Berlin.
    const MIDNIGHT: i64 = 1_774_652_400_000;
    for (offset, unit, sizes) in [
        (0, CalendarUnit::Day, vec![24, 23, 24, 24, 5]),
        (6, CalendarUnit::Day, vec![6, 23, 24, 24, 23]),
        (0, CalendarUnit::Week, vec![47, 53]),
        (0, CalendarUnit::Month, vec![95, 5]),
    ] {
        let (mut t, events) = timed(vec![emits(0, (0..100).map(|hour| MIDNIGHT + hour * HOUR))]);
        let offset = secs(offset * 3_600);
        let folded = gather_into_sink(&mut t, &events, |bolt| {
            bolt.calendar_window(unit, "Europe/Berlin").offset(offset)
        });
        let shown = t
            .bolt("show", Show)
            .calendar_window(unit, "Europe/Berlin")
            .offset(offset);
        let (shown, kept) = (shown.global(&events).output(), Sink::default());
        t.bolt("keep", kept.clone()).global(&shown);
        run(t).await;
        assert_eq!(folded.sizes(), sizes);
        assert_eq!(spans(kept.kept.all()), spans(folded.kept.all()));
    }
}

#[tokio::test(start_paused = true)]
async fn an_offset_moves_the_bounds() {
    let (mut t, events) = timed(vec![emits(0, [2, 3, 12, 13])]);
    let sink = gather_into_sink(&mut t, &events, |bolt| {
        bolt.tumbling_window(millis(10)).offset(millis(3))
    });
    run(t).await;
    assert_eq!(
        spans(sink.kept.all()),
        [(-7, 3, vec![2]), (3, 13, vec![3, 12]), (13, 23, vec![13])]
    );
}

#[test]
fn mistakes_in_declaring_time_are_named() {
    type Change = fn(BoltDeclarer<'_, Show, WindowedKind>) -> BoltDeclarer<'_, Show, WindowedKind>;
    let mistakes: [(Change, &str); 4] = [
        (
            |bolt| bolt.event_time(|event| event.at),
            "remove one of the two",
        ),
        (|bolt| bolt.lag(secs(1)), "where that time is declared"),
        (
            |bolt| bolt.calendar_window(CalendarUnit::Day, "Europe/Atlantis"),
            "unknown time zone",
        ),
        (
            |bolt| {
                bolt.tumbling_window(Span::Count(3))
                    .allowed_lateness(secs(1))
            },
            "windows by count",
        ),
    ];
    for (change, cause) in mistakes {
        let (mut t, events) = timed(vec![vec![]]);
        change(t.bolt("show", Show).tumbling_window(secs(1))).global(&events);
        let error = t.build().unwrap_err().to_string();
        assert!(error.contains("`show`") && error.contains(cause), "{error}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_record_without_a_time_takes_the_watermarks_or_is_late_before_the_first() {
    let mut t = TopologyBuilder::new();
    let events = script(
        &mut t,
        "events",
        vec![emits(0, [-1, 15, -2])],
        &Acked::default(),
    );
    t.event_time(&events, |event| (event.at >= 0).then_some(event.at));
    let sink = gather_into_sink(&mut t, &events, |bolt| bolt.tumbling_window(millis(10)));
    assert_eq!(late_in(run(t).await.stats()), 1);
    assert_eq!(spans(sink.kept.all()), [(10, 20, vec![-2, 15])]);
}
