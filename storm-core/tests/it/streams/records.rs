//! The operators on single records, and the ends of streams.

use std::collections::BTreeSet;

use storm_core::service::{Inlet, Outlet};
use tokio::time::{Instant, sleep};

use super::*;
use crate::support::{forward, record};

#[tokio::test(start_paused = true)]
async fn neighbours_are_fused_into_one_bolt_and_need_no_serde() {
    struct Opaque(u64);
    let (mut t, seen) = (TopologyBuilder::new(), Log::default());
    let log = seen.clone();
    let out = t
        .stream("numbers", 0..6_u64)
        .map(Opaque)
        .filter(|n| n.0 != 1)
        .flat_map(|n| (0..n.0 % 3).map(move |part| n.0 * 10 + part))
        .inspect(move |n| log.push(*n))
        .flat_map_into(|n, out| out.extend([n, n + 100]))
        .filter_map(|n| n.checked_sub(41))
        .collect();
    let summary = run(t).await;
    assert_eq!(seen.all(), [20, 21, 40, 50, 51]);
    assert_eq!(out.take(), [79, 80, 99, 9, 109, 10, 110]);
    let ids = Vec::from_iter(summary.stats().components().iter().map(|it| &it.id));
    assert_eq!(ids, ["numbers", "map-1", "collect-0"]);
}

#[tokio::test(start_paused = true)]
async fn an_endless_flat_map_waits_for_its_reader() {
    let (mut t, mut outlet, made) = (TopologyBuilder::new(), Outlet::new(4), Log::default());
    let log = made.clone();
    t.stream("one", [0_u64])
        .flat_map(|first| first..)
        .inspect(move |_| log.push(()))
        .to_outlet("out", &outlet);
    let _running = t.build().unwrap().start().await.unwrap();
    for expected in 0..10 {
        assert_eq!(outlet.recv().await, Some(expected));
    }
    sleep(secs(5)).await;
    assert!(made.len() < 50_000, "{}", made.len());
}

#[tokio::test(start_paused = true)]
async fn an_error_or_a_panic_fails_its_record_alone_and_names_the_operator() {
    let mut t = TopologyBuilder::new();
    let numbers = t.stream("numbers", 0..8_u64);
    let letters = numbers.retry_with_dead_letters(&mut t, Retry::times(1));
    let letters = letters
        .map(|it| (it.tuple, it.attempts, it.failure.to_string()))
        .collect();
    let out = numbers
        .try_filter(|n| if *n == 1 { Err("one".into()) } else { Ok(true) })
        .map(|n| if n == 2 { crash() } else { n })
        .named("halt")
        .try_map(|n| if n == 3 { Err("three".into()) } else { Ok(n) })
        .try_flat_map(|n| if n == 4 { Err("four".into()) } else { Ok([n]) })
        .collect();
    let summary = run(t).await;
    assert_eq!(out.take(), [0, 5, 6, 7]);
    let expected = [
        ("try_filter", "one"),
        ("halt", "panicked: boom"),
        ("try_map", "three"),
        ("try_flat_map", "four"),
    ];
    let letters = sorted(&letters);
    assert_eq!(letters.len(), 4);
    for ((n, attempts, failure), (number, (operator, cause))) in
        letters.into_iter().zip((1..).zip(expected))
    {
        assert_eq!((n, attempts), (number, 2));
        assert!(
            failure.contains(&format!("`{operator}` at {}", file!())) && failure.ends_with(cause),
            "{failure}"
        );
    }
    assert_eq!(summary.stats().component("halt").unwrap().restarts, 0);
}

#[tokio::test(start_paused = true)]
async fn streams_split_and_unite() {
    let mut t = TopologyBuilder::new();
    let texts = t
        .stream("texts", ["1", "x", "2", "3"].map(String::from))
        .share();
    let (numbers, rejected) = texts
        .clone()
        .try_map_or_reject(|text| Ok(text.parse::<u64>()?));
    let (_, errors) = texts
        .map(|text| text.parse::<u64>().map_err(|_| text))
        .split_results();
    let (odd, even) = numbers.branch(|n| n % 2 == 1);
    let all = odd
        .clone()
        .union(odd)
        .union(even.map(|n| n * 100))
        .collect();
    let (rejected, errors) = (
        rejected
            .map(|it| format!("{}: {}", it.record, it.reason))
            .collect(),
        errors.collect(),
    );
    run(t).await;
    assert_eq!(sorted(&all), [1, 1, 3, 3, 200]);
    assert_eq!(rejected.take(), ["x: invalid digit found in string"]);
    assert_eq!(errors.take(), ["x"]);
}

#[tokio::test(start_paused = true)]
async fn operators_mix_with_annotated_components() {
    let (mut t, inlet, log) = (TopologyBuilder::new(), Inlet::new(8), Log::default());
    let doubled = t
        .inlet("in", &inlet)
        .stream()
        .map(|it: N| N { n: it.n * 2 })
        .output();
    let passed = t.bolt("forward", forward()).shuffle(&doubled).stream();
    passed
        .map(|it| N { n: it.n + 1 })
        .to("record", record(log.clone()));
    for n in 0..3 {
        inlet.send(N { n }).await.unwrap();
    }
    drop(inlet);
    run(t).await;
    assert_eq!(log.all(), [1, 3, 5]);
}

#[tokio::test(start_paused = true)]
async fn each_task_feeds_its_own_until_a_repartition() {
    let mut t = TopologyBuilder::new();
    let (seen, task) = (Log::default(), || tokio::task::id().to_string());
    let (log, numbers) = (seen.clone(), t.stream("numbers", 0..600_u64).parallelism(2));
    let even = numbers.filter(|n| n % 2 == 0).map(move |n| (n, task()));
    even.repartition(3)
        .for_each(move |(n, first)| log.push((n, first, task())));
    run(t).await;
    let seen = seen.sorted();
    assert!(seen.iter().map(|it| it.0).eq((0..600).step_by(2)));
    assert_eq!(BTreeSet::from_iter(seen.iter().map(|it| &it.1)).len(), 1);
    assert_eq!(BTreeSet::from_iter(seen.iter().map(|it| &it.2)).len(), 3);
}

#[tokio::test(start_paused = true)]
async fn async_calls_overlap_and_keep_their_order_if_asked() {
    let wait = async |seconds: u64| {
        sleep(secs(seconds)).await;
        match seconds {
            4 => crash(),
            _ => Ok(seconds),
        }
    };
    let (mut t, start) = (TopologyBuilder::new(), Instant::now());
    t.config_mut().set_max_spout_pending(100);
    let seconds = t.stream("seconds", [3, 1, 4, 2, 0_u64]).share();
    let (ordered, unordered) = (
        seconds.clone().map_async(4, wait).collect(),
        seconds.map_async_unordered(4, wait).collect(),
    );
    let summary = run(t).await;
    assert_eq!(
        (ordered.take(), unordered.take()),
        (vec![3, 1, 2, 0], vec![1, 0, 2, 3])
    );
    assert_eq!(start.elapsed().as_secs(), 4);
    assert_eq!(summary.stats().component("seconds").unwrap().failed(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_lookup_asks_once_for_each_key_and_lifetime() {
    let (mut t, asked) = (TopologyBuilder::new(), Log::default());
    let log = asked.clone();
    let out = (t.stream("numbers", 0..30_u64).rate_limit(10.0))
        .lookup(
            100,
            |n| n % 2,
            storm_core::stream::LookupCache::new(100, secs(2)),
            move |key| {
                log.push(key);
                async move {
                    sleep(millis(350)).await;
                    Ok(key + 10)
                }
            },
        )
        .collect();
    run(t).await;
    assert_eq!(out.take(), Vec::from_iter((0..30).map(|n| (n, n % 2 + 10))));
    assert_eq!(asked.all(), [0, 1, 0, 1]);
}

#[tokio::test(start_paused = true)]
async fn a_rate_limit_is_shared_by_the_tasks_and_times_nothing_out() {
    let (mut t, start) = (TopologyBuilder::new(), Instant::now());
    let out = t
        .stream("numbers", 0..2_000_u64)
        .parallelism(2)
        .rate_limit(10.0)
        .collect();
    let summary = run(t).await;
    assert_eq!(
        (sorted(&out), start.elapsed().as_secs()),
        (Vec::from_iter(0..2_000), 199)
    );
    assert_eq!(summary.stats().component("numbers").unwrap().failed(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_record_that_fails_takes_none_of_its_siblings_along() {
    let mut t = TopologyBuilder::new();
    let source = t.stream("events", [(1, 0, 0)]).share();
    let check = |event: Event| {
        if event.2 == 1 {
            Err("bad".into())
        } else {
            Ok(event)
        }
    };
    let siblings = || {
        source
            .clone()
            .flat_map(|_| (0..4).map(|n| (1, 0, n)))
            .try_map(check)
    };
    let plain = siblings().map(|event| event.2).collect();
    let combined = siblings()
        .key_by(|event| event.0)
        .sum(|event| event.2)
        .collect();
    let processed =
        by_key(source.clone()).process(|_, _: &mut storm_core::state::Entry<'_, u8, u8>, out| {
            (0..4).for_each(|n| out.emit((1, 0, n)));
            Ok(())
        });
    let processed = processed.try_map(check).map(|event| event.2).collect();
    run(t).await;
    assert_eq!(sorted(&plain), [0, 2, 3]);
    assert_eq!(sorted(&combined), [(1, 5)]);
    assert_eq!(sorted(&processed), [0, 2, 3]);
}

#[tokio::test]
async fn settings_belong_to_the_source_or_to_the_bolt_that_a_stream_has_reached() {
    let (mut t, here) = (TopologyBuilder::new(), std::thread::current().id());
    let is_here = move || std::thread::current().id() == here;
    let places = (t.stream("numbers", 0..1_u8).cpu_percent(5))
        .map(move |_| is_here())
        .named("aside")
        .blocking()
        .off_heap_mb(64)
        .repartition(1)
        .map(move |first| (first, is_here()))
        .collect();
    let topology = t.build().unwrap();
    let settings = Vec::from_iter(topology.graph().components().iter().filter_map(|it| {
        let of = |key| it.config.get::<u64>(key).unwrap();
        Some((
            &*it.id,
            of(Config::CPU_PERCENT).or(of(Config::OFF_HEAP_MB))?,
        ))
    }));
    assert_eq!(settings, [("numbers", 5), ("aside", 64)]);
    topology.run().await.unwrap();
    assert_eq!(places.take(), [(false, true)]);
}
