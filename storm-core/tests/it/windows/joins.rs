//! Joins, with the cases of Storm's `TestJoinBolt`.

use storm_core::prelude::*;
use storm_core::testing::{BoltTest, stand_in};

use super::{Event, at};
use crate::support::{Log, millis, secs};

/// The keys of the tuples that a row was made of.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Tuple)]
struct Row {
    a: u8,
    b: Option<u8>,
    c: Option<u8>,
}

fn row<'a>(a: &Event, b: impl Into<Option<&'a Event>>, c: impl Into<Option<&'a Event>>) -> Row {
    let key = |event: Option<&Event>| event.map(|event| event.key);
    Row {
        a: a.key,
        b: key(b.into()),
        c: key(c.into()),
    }
}

#[bolt]
async fn note(row: Row, #[shared] log: &Log<Row>) {
    log.push(row);
}

/// Runs a join of three streams with these keys, and checks that every tuple is acked.
async fn rows(
    keys: [&[u8]; 3],
    join: impl FnOnce(&mut TopologyBuilder, [StreamRef<Event>; 3]) -> StreamRef<Row>,
) -> Vec<Row> {
    let (mut t, log) = (TopologyBuilder::new(), Log::default());
    let streams = [0, 1, 2].map(|side| {
        let events = Vec::from_iter(keys[side].iter().map(|&key| Event { key, at: 0 }));
        t.spout_iter(side.to_string(), events).output()
    });
    let rows = join(&mut t, streams);
    t.bolt("note", note(log.clone())).shuffle(&rows);
    let summary = t.build().unwrap().run().await.unwrap();
    for (side, keys) in keys.iter().enumerate() {
        let spout = summary.stats().component(&side.to_string()).unwrap();
        assert_eq!(spout.acked(), keys.len() as u64);
    }
    log.sorted()
}

fn keys_of(rows: &[Row], wanted: impl Fn(&Row) -> bool) -> Vec<u8> {
    rows.iter()
        .filter(|row| wanted(row))
        .map(|row| row.a)
        .collect()
}

const KEY: storm_core::Field<Event, u8> = Event::KEY;

#[tokio::test(start_paused = true)]
async fn two_streams() {
    let keys: [&[u8]; 3] = [
        &[1, 2, 3, 4, 5, 6, 7, 8, 9, 10],
        &[2, 2, 3, 4, 5, 6, 6, 7, 8],
        &[],
    ];
    let inner = rows(keys, |t, [a, b, _]| {
        let join = t
            .join("join", &a, KEY)
            .inner(&b, KEY)
            .select(|a, b| row(a, b, None));
        join.tumbling_window(secs(60)).parallelism(3).output()
    });
    assert_eq!(keys_of(&inner.await, |row| row.b == Some(row.a)), keys[1]);

    let left = rows(keys, |t, [a, b, _]| {
        let join = t
            .join("join", &a, KEY)
            .left(&b, KEY)
            .select(|a, b| row(a, b, None));
        join.tumbling_window(secs(60)).parallelism(3).output()
    });
    let left = left.await;
    assert_eq!(left.len(), 12);
    assert_eq!(keys_of(&left, |row| row.b.is_none()), [1, 9, 10]);
}

const THREE: [&[u8]; 3] = [
    &[1, 2, 3, 4, 5, 6, 7, 8, 7, 10],
    &[1, 2, 3, 4, 7],
    &[1, 2, 3, 4, 5, 6, 7, 8, 9],
];

#[tokio::test(start_paused = true)]
async fn three_streams() {
    let inner = rows(THREE, |t, [a, b, c]| {
        let join = t.join("join", &a, KEY).inner(&b, KEY).inner(&c, KEY);
        join.select(|a, b, c| row(a, b, c))
            .tumbling_window(secs(60))
            .output()
    });
    assert_eq!(keys_of(&inner.await, |_| true), [1, 2, 3, 4, 7, 7]);

    let left = rows(THREE, |t, [a, b, c]| {
        let join = t.join("join", &a, KEY).left(&b, KEY).left(&c, KEY);
        join.select(|a, b, c| row(a, b, c))
            .tumbling_window(secs(60))
            .output()
    });
    let left = left.await;
    assert_eq!(left.len(), 10);
    assert_eq!(keys_of(&left, |row| row.b.is_none()), [5, 6, 8, 10]);
    assert_eq!(keys_of(&left, |row| row.c.is_none()), [10]);
}

/// Storm drops the four rows whose key is null. SQL keeps them.
#[tokio::test(start_paused = true)]
async fn a_left_join_keeps_a_row_without_a_key() {
    let chained = rows(THREE, |t, [a, b, c]| {
        let first = t
            .join("first", &a, KEY)
            .left(&b, KEY)
            .select(|a, b| row(a, b, None));
        let first = first.tumbling_window(secs(60)).parallelism(2).output();
        let second = t.join("second", &first, Row::B).left(&c, KEY);
        let second = second.select(|row, c| Row {
            c: c.map(|c| c.key),
            ..*row
        });
        second.tumbling_window(secs(60)).parallelism(3).output()
    });
    let chained = chained.await;
    assert_eq!(
        keys_of(&chained, |row| row.c == Some(row.a)),
        [1, 2, 3, 4, 7, 7]
    );
    assert_eq!(keys_of(&chained, |row| row.c.is_none()), [5, 6, 8, 10]);
}

#[tokio::test(start_paused = true)]
async fn absent_keys_do_not_match_each_other() {
    let mut t = TopologyBuilder::new();
    let [a, b] = ["a", "b"].map(|id| stand_in::<Row>(&mut t, id).output());
    let join = t
        .join("join", &a, Row::B)
        .inner(&b, Row::B)
        .select(|a, _| a.clone());
    let join = join.tumbling_window(secs(60)).bolt_ref();
    let mut test = BoltTest::start_in(t, &join).await.unwrap();
    for (stream, key) in [(a, None), (b, None), (a, Some(1)), (b, Some(1))] {
        test.feed_from(
            &stream,
            0,
            Row {
                a: 0,
                b: key,
                c: None,
            },
        )
        .await;
    }
    test.finish().await.unwrap();
    assert_eq!(
        test.out.take(),
        [Row {
            a: 0,
            b: Some(1),
            c: None
        }]
    );
}

#[tokio::test(start_paused = true)]
async fn a_sliding_join_repeats_a_row_unless_told_not_to() {
    for (new_matches_only, repeats) in [(false, 2), (true, 1)] {
        let mut t = TopologyBuilder::new();
        let [a, b] = ["a", "b"].map(|id| stand_in::<Event>(&mut t, id).output());
        let join = t
            .join("join", &a, KEY)
            .inner(&b, KEY)
            .select(|a, b| row(a, b, None));
        let mut join =
            (join.sliding_window(millis(20), millis(10))).event_times(|a| a.at, |b| b.at);
        if new_matches_only {
            join = join.new_matches_only();
        }
        let (late, join) = (join.late_of(&b), join.bolt_ref());
        let mut test = BoltTest::start_in(t, &join).await.unwrap();
        let pair = [
            test.feed_from(&a, 0, at(11)).await,
            test.feed_from(&b, 0, at(12)).await,
        ];
        test.feed_from(&a, 0, Event { key: 1, at: 40 }).await;
        test.feed_from(&b, 0, Event { key: 2, at: 40 }).await;
        let emits = test.out.take_emits();
        assert_eq!(emits.len(), repeats);
        assert!(emits.iter().all(|emit| emit.anchors() == pair));
        assert!(pair.iter().all(|fed| fed.is_acked()));

        test.feed_from(&a, 0, at(13)).await;
        test.feed_from(&b, 0, at(14)).await;
        assert_eq!(test.stream(&late).take(), [at(14)]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_row_stands_or_falls_with_its_own_tuples() {
    let mut t = TopologyBuilder::new();
    let [a, b] = ["a", "b"].map(|id| stand_in::<Event>(&mut t, id).output());
    let join = t.join("join", &a, KEY).left(&b, KEY).select(|a, b| {
        assert!(a.key != 9, "boom");
        row(a, b, None)
    });
    let join = join.tumbling_window(secs(60)).bolt_ref();
    let mut test = BoltTest::start_in(t, &join).await.unwrap();
    let mut fed = Vec::new();
    for (stream, key) in [(a, 9), (a, 1), (b, 1), (b, 1), (a, 2)] {
        fed.push(test.feed_from(&stream, 0, Event { key, at: 0 }).await);
    }
    test.finish().await.unwrap();
    let anchors = Vec::from_iter(test.out.take_emits().iter().map(|emit| emit.anchors()));
    let of = |indices: &[usize]| Vec::from_iter(indices.iter().map(|&index| fed[index].clone()));
    assert_eq!(anchors, [of(&[1, 2]), of(&[1, 3]), of(&[4])]);
    assert_eq!(super::acks(&fed), [false, true, true, true, true]);
}

#[test]
fn a_join_of_the_wrong_streams_is_refused() {
    for (second, late, expected) in [(0, 0, "twice"), (1, 2, "not one of its inputs")] {
        let mut t = TopologyBuilder::new();
        let streams = ["a", "b", "c"].map(|id| stand_in::<Event>(&mut t, id).output());
        let join = t
            .join("join", &streams[0], KEY)
            .inner(&streams[second], KEY);
        let join = join.select(|a, b| row(a, b, None)).tumbling_window(secs(1));
        join.event_times(|a| a.at, |b| b.at).late_of(&streams[late]);
        let error = t.build().unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[tokio::test(start_paused = true)]
async fn new_matches_are_the_rows_that_have_a_new_tuple() {
    const LENGTH: usize = 12;
    const SLIDE: usize = 3;
    let mut t = TopologyBuilder::new();
    let streams = ["a", "b", "c"].map(|id| stand_in::<Event>(&mut t, id).output());
    let join = t.join("join", &streams[0], KEY).left(&streams[1], KEY);
    let join = join.inner(&streams[2], KEY).select(|a, b, c| Row {
        a: a.at as u8,
        b: b.map(|b| b.at as u8),
        c: Some(c.at as u8),
    });
    let join = join.sliding_window(Span::Count(LENGTH as u32), Span::Count(SLIDE as u32));
    let join = join.new_matches_only().bolt_ref();
    let mut test = BoltTest::start_in(t, &join).await.unwrap();
    let mut random = fastrand::Rng::with_seed(7);
    let sides = Vec::from_iter((0..240).map(|_| [0, 0, 0, 1, 2, 2, 2, 2][random.usize(..8)]));
    for end in (SLIDE..=sides.len()).step_by(SLIDE) {
        for number in end - SLIDE..end {
            test.feed_from(&streams[sides[number]], 0, at(number as i64))
                .await;
        }
        let of = |side| {
            let numbers = (end.saturating_sub(LENGTH)..end).filter(|&number| sides[number] == side);
            Vec::from_iter(numbers.map(|number| Some(number as u8)))
        };
        let optional = Some(of(1)).filter(|b| !b.is_empty()).unwrap_or(vec![None]);
        let mut expected = Vec::new();
        for a in of(0).into_iter().flatten() {
            for &b in &optional {
                expected.extend(of(2).into_iter().map(|c| Row { a, b, c }));
            }
        }
        expected.retain(|row| Some(row.a).max(row.b).max(row.c) >= Some((end - SLIDE) as u8));
        assert_eq!(test.out.take(), expected);
    }
}
