//! What a timer costs, by the number of keys that have one.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use storm_benches::harness::{Run, Workload};
use storm_benches::word_count::run_acked;
use storm_core::prelude::*;
use storm_core::state::Timer;

const TIMERS: u64 = 4_000_000;

#[derive(Clone, Tuple)]
struct Event {
    key: u64,
    millis: i64,
}

/// Each event sets a timer that fires just before its key's next event.
#[bolt]
struct Remind {
    delay: i64,
    #[shared]
    fired: Arc<AtomicU64>,
}

impl StatefulBolt for Remind {
    type Input = Event;
    type Key = u64;
    type Value = u64;

    async fn execute(
        &mut self,
        event: Event,
        entry: &mut Entry<'_, u64, u64>,
        _: &mut Collector<Self>,
    ) -> Result<()> {
        entry.set_timer(Timer::at_event_time(event.millis + self.delay));
        Ok(())
    }

    async fn on_timer(
        &mut self,
        _: Timer,
        _: &mut Entry<'_, u64, u64>,
        _: &mut Collector<Self>,
    ) -> Result<()> {
        self.fired.fetch_add(1, Ordering::Relaxed);
        Ok(())
    }
}

fn run(keys: u64) -> Result<Run> {
    let (mut t, fired) = (TopologyBuilder::new(), Arc::<AtomicU64>::default());
    let events = (0..TIMERS).map(move |n| Event {
        key: n % keys,
        millis: n as i64,
    });
    let events = t.spout_iter("events", events).output();
    t.event_time(&events, |event| event.millis);
    let remind = Remind {
        delay: keys as i64 - 1,
        fired: fired.clone(),
    };
    t.bolt("remind", remind).fields(&events, Event::KEY);
    let start = Instant::now();
    run_acked(t, "events")?;
    Ok(Run::new(
        start.elapsed().as_secs_f64() * 1e9 / TIMERS as f64,
        fired.load(Ordering::Relaxed),
    ))
}

pub fn workload() -> Workload {
    Workload::new("nanoseconds to set, commit and fire a timer")
        .rounds(3)
        .contender("million-keys", || run(1_000_000))
        .contender("100000-keys", || run(100_000))
}
