//! Which task gets which tuple.

use std::collections::{BTreeMap, BTreeSet};

use storm_core::prelude::*;
use storm_core::{BoltDeclarer, ConcurrentKind, Fields, Value};

use crate::support::*;

/// Task indices with what each got.
type Seen = Log<(usize, u64)>;

#[bolt]
async fn spy(input: N, cx: &TaskContext, #[shared] seen: &Seen) {
    seen.push((cx.task_index(), input.n));
}

type Spy<'a> = BoltDeclarer<'a, SpyFn, ConcurrentKind>;

/// Sends `values` to three tasks, and gives each task's share.
async fn shares(
    values: Vec<u64>,
    group: impl for<'a> FnOnce(Spy<'a>, &StreamRef<N>) -> Spy<'a>,
) -> [Vec<u64>; 3] {
    let (mut t, seen, count) = (TopologyBuilder::new(), Seen::default(), values.len());
    t.config_mut().set_queue_size(7);
    let stream = t
        .spout_iter("values", values.into_iter().map(|n| N { n }))
        .output();
    group(t.bolt("spy", spy(seen.clone())).parallelism(3), &stream);
    let summary = run(t).await;
    assert_eq!(summary.stats().components()[0].acked(), count as u64);
    let share = |task| {
        seen.all()
            .iter()
            .filter(|seen| seen.0 == task)
            .map(|seen| seen.1)
            .collect()
    };
    [0, 1, 2].map(share)
}

#[tokio::test(start_paused = true)]
async fn shuffles_are_even_and_keep_order() {
    for shares in [
        shares((0..300).collect(), |spy, stream| spy.shuffle(stream)).await,
        shares((0..300).collect(), |spy, stream| {
            spy.local_or_shuffle(stream)
        })
        .await,
        shares((0..300).collect(), |spy, stream| spy.none(stream)).await,
    ] {
        assert!(
            shares
                .iter()
                .all(|share| share.len() == 100 && share.is_sorted())
        );
        assert_eq!(BTreeSet::from_iter(shares.concat()).len(), 300);
    }
}

#[tokio::test(start_paused = true)]
async fn all_and_global() {
    assert_eq!(
        shares(vec![1, 2], |spy, stream| spy.all(stream)).await,
        [[1, 2]; 3]
    );
    assert_eq!(
        shares(vec![1, 2], |spy, stream| spy.global(stream)).await,
        [vec![1, 2], vec![], vec![]]
    );
}

#[tokio::test(start_paused = true)]
async fn a_key_reaches_one_task_or_with_partial_key_two() {
    let values: Vec<_> = (0..600).map(|n| n % 30).collect();
    let by_field = shares(values.clone(), |spy, stream| spy.fields(stream, N::N)).await;
    assert!(by_field.iter().all(|share| !share.is_empty()));
    for key in 0..30 {
        assert_eq!(
            by_field.iter().filter(|share| share.contains(&key)).count(),
            1
        );
    }
    let mut sizes = shares(vec![7; 100], |spy, stream| spy.partial_key(stream, N::N))
        .await
        .map(|share| share.len());
    sizes.sort_unstable();
    assert_eq!(sizes, [0, 50, 50]);
}

#[tokio::test(start_paused = true)]
async fn equal_keys_of_different_types_meet() {
    #[derive(Clone, Tuple)]
    struct Small {
        key: i32,
    }
    impl From<Small> for N {
        fn from(small: Small) -> Self {
            Self {
                n: small.key as u64,
            }
        }
    }
    let (mut t, wide, _) = numbers(50);
    let seen = Seen::default();
    let spy = t
        .bolt("spy", spy(seen.clone()))
        .tasks(5)
        .fields(&wide, N::N)
        .bolt_ref();
    let small = t
        .spout_iter("small", (0..50).map(|key| Small { key }))
        .parallelism(3)
        .output();
    t.edit(&spy).fields(&small, Small::KEY);
    run(t).await;
    assert_eq!(
        (seen.len(), BTreeSet::from_iter(seen.all()).len()),
        (100, 50)
    );
}

#[tokio::test(start_paused = true)]
async fn a_custom_grouping_chooses_any_number_of_tasks() {
    let by_bits = |input: &N, tasks: usize, chosen: &mut Vec<usize>| {
        chosen.extend((0..tasks).filter(|bit| input.n >> bit & 1 == 1));
    };
    let shares = shares((0..8).collect(), |spy, stream| spy.custom(stream, by_bits)).await;
    assert_eq!(shares, [[1, 3, 5, 7], [2, 3, 6, 7], [4, 5, 6, 7]]);
}

#[tokio::test(start_paused = true)]
async fn a_faulty_grouping_or_conversion_fails_only_its_tuple() {
    let (mut t, numbers, heard) = numbers(4);
    let faulty = |input: &N, _: usize, chosen: &mut Vec<usize>| match input.n {
        1 => crash(),
        2 => chosen.push(9),
        _ => chosen.push(0),
    };
    let converted = numbers.map(|input| if input.n == 3 { crash() } else { input });
    t.bolt("sink", forward()).custom(&converted, faulty);
    run(t).await;
    assert_eq!(heard.acked(), [0]);
    let reasons: Vec<_> = heard
        .failed()
        .into_iter()
        .map(|(_, reason)| reason)
        .collect();
    let expected = [
        "failed by numbers: cannot emit on stream `default`: a custom grouping panicked: boom",
        "failed by numbers: cannot emit on stream `default`: a custom grouping chose index 9 of 1 tasks",
        "failed by sink: cannot convert an input: panicked: boom",
    ];
    assert_eq!(reasons, expected);
}

#[tokio::test(start_paused = true)]
async fn a_direct_emit_reaches_the_task_it_names_or_fails() {
    #[bolt]
    async fn aim(input: N, out: &mut Output<N>, cx: &TaskContext) {
        match cx.tasks_of("spy").unwrap().get(input.n as usize) {
            Some(&task) => out.emit_direct(task, input).await,
            None if input.n == 3 => out.emit_direct(cx.task_id(), input).await,
            None => out.emit(input).await,
        }
    }
    let (mut t, numbers, heard) = numbers(5);
    let seen = Seen::default();
    let aimed = t.bolt("aim", aim()).shuffle(&numbers).output();
    t.bolt("spy", spy(seen.clone()))
        .parallelism(3)
        .direct(&aimed);
    run(t).await;
    assert_eq!(
        (seen.sorted(), heard.acked()),
        (vec![(0, 0), (1, 1), (2, 2)], vec![0, 1, 2])
    );
    let failed = BTreeMap::from_iter(heard.failed());
    assert!(
        failed[&3].ends_with("task 1 is not a direct subscriber"),
        "{failed:?}"
    );
    assert!(failed[&4].ends_with("use `emit_direct`"), "{failed:?}");
}

#[tokio::test(start_paused = true)]
async fn dynamic_tuples_are_checked_against_their_stream() {
    #[bolt]
    async fn relabel(input: DynTuple, out: &mut Output<DynTuple>) -> Result<()> {
        let n: u64 = input.get("n")?;
        let fields = Fields::new([if n == 2 { "wrong" } else { "number" }]);
        out.emit(DynTuple::new(&fields, [Value::from(n)])?).await;
        Ok(())
    }
    #[bolt]
    async fn first(input: DynTuple, #[shared] log: &Log<u64>) -> Result<()> {
        log.push(input.get(0)?);
        Ok(())
    }
    let (mut t, numbers, heard) = numbers(4);
    let log = Log::default();
    let stream = t
        .bolt("relabel", relabel())
        .shuffle(&numbers.dynamic())
        .output();
    t.declare_fields(&stream, &Fields::new(["number"]));
    t.bolt("first", first(log.clone()))
        .parallelism(2)
        .fields(&stream, DynTuple::field("number"));
    run(t).await;
    assert_eq!(
        (log.sorted(), heard.acked()),
        (vec![0, 1, 3], vec![0, 1, 3])
    );
    assert!(
        heard.failed()[0]
            .1
            .ends_with(r#"it has the fields ["number"], not ["wrong"]"#)
    );
}
