//! Chains of operators.

mod combining;
#[cfg(feature = "redb")]
mod fixtures;
mod joins;
mod keyed;
mod mistakes;
mod random_pipelines;
mod records;
mod storm_examples;
mod windows;

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use storm_core::prelude::*;
use storm_core::stream::{Collected, DataStream, KeyedStream, Operators, WindowResult};

use crate::support::{Log, N, crash, millis, run, secs};

fn sorted<T: Ord>(collected: &Collected<T>) -> Vec<T> {
    let mut all = collected.take();
    all.sort();
    all
}

/// The start, key and value of each result, in that order.
fn windows<K: Ord, V: Ord>(collected: &Collected<WindowResult<K, V>>) -> Vec<(i64, K, V)> {
    let mut all = Vec::from_iter(
        collected
            .take()
            .into_iter()
            .map(|it| (it.start, it.key, it.value)),
    );
    all.sort();
    all
}

/// Gives an error at its first so many calls.
fn failing(times: u32) -> impl Fn() -> Result<()> + Clone {
    let calls = Arc::new(AtomicU32::new(0));
    move || match calls.fetch_add(1, Ordering::Relaxed) < times {
        true => Err("not now".into()),
        false => Ok(()),
    }
}

/// A key, a time and a value.
type Event = (u8, i64, i64);

/// One type serves most tests, so that they share their compiled bolts.
fn events(t: &mut TopologyBuilder, id: &str, events: &[Event]) -> DataStream<Event> {
    t.stream(id, events.to_vec())
        .event_time(|event| event.1)
        .retry(Retry::forever())
        .share()
}

fn by_key(events: DataStream<Event>) -> KeyedStream<u8, i64, impl Operators<(u8, i64)>> {
    events.map(|(key, _, value)| (key, value)).keyed()
}
