//! Random chains of operators, under failures, beside plain iterators.
//!
//! Under checkpoints the results are the same. Under acks a replay may count twice, so there the values
//! are sets and only distinct results are compared.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;

use fastrand::Rng;

use super::*;

const LAG: i64 = 20;

/// Fails or panics for a few values, once for each.
#[derive(Clone)]
struct Faults(Arc<Mutex<BTreeSet<i64>>>);

impl Faults {
    fn strike(&self, value: i64) -> Result<()> {
        let is_due = self.0.lock().unwrap().remove(&value.rem_euclid(97));
        match is_due {
            true if value % 2 == 0 => crash(),
            true => Err("a fault".into()),
            false => Ok(()),
        }
    }
}

fn step(
    stream: DataStream<Event>,
    model: &mut Vec<Event>,
    random: &mut Rng,
    faults: &Faults,
) -> DataStream<Event> {
    let (modulus, faults) = (random.i64(2..5), faults.clone());
    let is_kept = move |event: &Event| event.2 % modulus != 0;
    let shift = move |(key, time, value): Event| (key / 2, time, value + (modulus << 40));
    let twice =
        |(key, time, value): Event| [(key, time, value * 2), (key ^ 1, time, value * 2 + 1)];
    match random.u8(..7) {
        0 => {
            model.retain(is_kept);
            stream.filter(is_kept).share()
        }
        1 => {
            *model = model.drain(..).flat_map(twice).collect();
            stream
                .flat_map(twice)
                .try_map(move |event| faults.strike(event.2).map(|()| event))
                .share()
        }
        2 => stream.repartition(random.usize(1..4)),
        3 => {
            *model = model
                .drain(..)
                .map(|it| if is_kept(&it) { shift(it) } else { it })
                .collect();
            let (some, others) = stream.branch(is_kept);
            some.map(shift).union(others)
        }
        4 => stream
            .map_async_unordered(5, move |event| {
                let faults = faults.clone();
                async move {
                    tokio::time::sleep(millis(event.2.rem_euclid(7) as u64)).await;
                    faults.strike(event.2).map(|()| event)
                }
            })
            .share(),
        5 => stream.key_by(|event| event.0).in_time_order().share(),
        _ => stream
            .key_by(|event| event.0)
            .process(move |event, seen: &mut Entry<'_, u8, u64>, out| {
                faults.strike(event.2)?;
                *seen.or_default() += 1;
                out.emit(event);
                Ok(())
            })
            .share(),
    }
}

/// The values of each key and window, in the order of their starts.
fn windows_of(model: &[Event], (length, slide): (i64, i64)) -> BTreeMap<(i64, u8), Vec<i64>> {
    let mut windows = BTreeMap::<_, Vec<_>>::new();
    for &(key, time, value) in model {
        let ends = (1..=length / slide + 1).map(|n| (time / slide + n) * slide);
        for start in ends.map(|end| end - length).filter(|start| *start <= time) {
            windows.entry((start, key)).or_default().push(value);
        }
    }
    windows
}

async fn check(seed: u64) {
    let (mut random, mut t) = (Rng::with_seed(seed), TopologyBuilder::new());
    let has_checkpoints = random.bool();
    if has_checkpoints {
        t.checkpoints(millis(random.u64(5..200)));
    }
    t.config_mut().set("rust.restart.limit", 1_000);
    let faults = Faults(Arc::new(Mutex::new(
        (0..random.u8(..5)).map(|_| random.i64(0..97)).collect(),
    )));
    let mut model = Vec::from_iter(
        (0..random.i64(1..300)).map(|n| (random.u8(..6), n + random.i64(0..LAG), n)),
    );
    let source = t
        .stream("events", model.clone())
        .parallelism(random.usize(1..3));
    let mut stream = source
        .event_time(|event| event.1)
        .lag(millis(LAG as u64))
        .retry(Retry::forever())
        .share();
    if random.bool() {
        stream = stream.rate_limit(500.0).share();
    }
    for _ in 0..random.u8(..5) {
        stream = step(stream, &mut model, &mut random, &faults);
    }
    let shape = (random.i64(1..60), random.i64(1..40));
    let in_add = faults.clone();
    let add = move |all: &mut Vec<i64>, n| {
        in_add.strike(n + 1).unwrap_or_else(|_| crash());
        all.push(n);
    };
    let lists = by_key(stream.clone())
        .sliding(millis(shape.0 as u64), millis(shape.1 as u64))
        .aggregate(Vec::new(), add, Vec::extend)
        .parallelism(random.usize(1..4))
        .try_map(move |window| faults.strike(window.start).map(|()| window))
        .collect();
    let (counts, records) = (by_key(stream.clone()).count().collect(), stream.collect());
    run(t).await;

    let tidy = |mut all: Vec<i64>| {
        all.sort_unstable();
        if !has_checkpoints {
            all.dedup();
        }
        all
    };
    let values = |events: &[Event]| tidy(events.iter().map(|event| event.2).collect());
    assert_eq!(values(&records.take()), values(&model), "seed {seed}");
    let (lists, expected) = (lists.take(), windows_of(&model, shape));
    assert!(
        !has_checkpoints || lists.len() == expected.len(),
        "seed {seed}"
    );
    let last = BTreeMap::from_iter(
        lists
            .into_iter()
            .map(|it| ((it.start, it.key), tidy(it.value))),
    );
    assert_eq!(
        last,
        expected
            .into_iter()
            .map(|(window, all)| (window, tidy(all)))
            .collect(),
        "seed {seed}"
    );
    let counts = BTreeMap::from_iter(counts.take());
    for key in 0..8 {
        let (count, expected) = (
            counts.get(&key).copied().unwrap_or(0),
            model.iter().filter(|it| it.0 == key).count() as u64,
        );
        assert!(
            count == expected || (count > expected && !has_checkpoints),
            "seed {seed}: {count} of {expected}"
        );
    }
}

#[test]
fn random_pipelines_agree_with_iterators() {
    for seed in 0..std::env::var("STORM_TEST_SEEDS").map_or(100, |count| count.parse().unwrap()) {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        runtime
            .enable_time()
            .start_paused(true)
            .build()
            .unwrap()
            .block_on(check(seed));
    }
}
