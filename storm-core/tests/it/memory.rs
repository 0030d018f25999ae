//! Budgets in bytes. A payload claims a size without taking it, and the tests count the payloads.

use std::future::pending;
use std::sync::Arc;

use storm_core::prelude::*;
use storm_core::service::Inlet;
use storm_core::{Emitter, TopologyHandle};

use crate::support::{N, millis, numbers, run, secs};

const MIB: usize = 1 << 20;

#[derive(Clone, Default)]
struct Payload(Arc<()>);

impl Payload {
    fn copies(&self) -> usize {
        Arc::strong_count(&self.0) - 1
    }

    fn tuples(&self, count: usize) -> impl Iterator<Item = Large> + Clone + Send + Sync + use<> {
        let shared = Arc::downgrade(&self.0);
        (0..count).map(move |_| Large {
            payload: Self(shared.upgrade().unwrap()),
        })
    }
}

impl AsRef<[u8]> for Payload {
    fn as_ref(&self) -> &[u8] {
        static BYTES: [u8; MIB] = [0; MIB];
        &BYTES
    }
}

#[derive(Clone, Tuple)]
#[tuple(local)]
struct Large {
    payload: Payload,
}

#[bolt]
async fn stall(_input: Large) {
    pending::<()>().await;
}

#[bolt]
async fn take(_: Large) {}

#[bolt]
async fn shrink(_: Large, out: &mut Output<N>) {
    out.emit(N { n: 0 }).await;
}

#[bolt(output = N)]
struct Count;

impl WindowedBolt for Count {
    type Input = Large;
    type Key = ();

    async fn execute(
        &mut self,
        window: Window<'_, Large>,
        out: &mut Collector<Self>,
    ) -> Result<()> {
        let n = window.len() as u64;
        out.emit(N { n }).await;
        Ok(())
    }
}

fn retried(payload: &Payload, count: usize) -> (TopologyBuilder, StreamRef<Large>) {
    let mut t = TopologyBuilder::new();
    let spout = t.spout_iter("large", payload.tuples(count));
    let large = spout.max_pending(5_000).output();
    t.retry(&large, Retry::forever());
    (t, large)
}

async fn after_a_while(t: TopologyBuilder) -> TopologyHandle {
    let handle = t.build().unwrap().start().await.unwrap();
    tokio::time::sleep(secs(20)).await;
    handle
}

#[track_caller]
fn assert_bounded(payload: &Payload, most: usize) {
    let copies = payload.copies();
    assert!((most / 4..=most).contains(&copies), "{copies} MiB");
}

#[tokio::test(start_paused = true)]
async fn large_tuples_wait_at_the_source_of_a_stalled_sink() {
    let payload = Payload::default();
    let (mut t, large) = retried(&payload, 2_000);
    t.bolt("stall", stall()).shuffle(&large);
    let _running = after_a_while(t).await;
    assert_bounded(&payload, 60);
}

#[tokio::test(start_paused = true)]
async fn an_inlet_is_not_read_far_ahead() {
    let (payload, inlet) = (Payload::default(), Inlet::new(2));
    let mut t = TopologyBuilder::new();
    let large = t.inlet("large", &inlet).max_pending(5_000).output();
    t.bolt("stall", stall()).shuffle(&large);
    let tuples = payload.tuples(2_000);
    tokio::spawn(async move {
        for tuple in tuples {
            drop(inlet.send(tuple).await);
        }
    });
    let _running = after_a_while(t).await;
    assert_bounded(&payload, 32);
}

#[tokio::test(start_paused = true)]
async fn a_bolts_emits_are_bounded_from_any_task() {
    #[bolt]
    async fn inflate(_: N, out: &mut Output<Large>, #[shared] tuples: &Arc<Payload>, apart: &bool) {
        let emitter: Emitter<Large> = out.emitter();
        for tuple in tuples.tuples(2_000) {
            match apart {
                true => emitter.emit_unanchored(tuple).await.unwrap(),
                false => out.emit(tuple).await,
            }
        }
    }

    for apart in [false, true] {
        let payload = Arc::<Payload>::default();
        let (mut t, numbers, _) = numbers(1);
        let inflate = t.bolt("inflate", inflate(payload.clone(), apart));
        let large = inflate.shuffle(&numbers).output();
        t.bolt("stall", stall()).shuffle(&large);
        let _running = after_a_while(t).await;
        assert_bounded(&payload, 32);
    }
}

#[tokio::test(start_paused = true)]
async fn replay_copies_are_bounded_though_what_waits_is_small() {
    for delay in [millis(100), secs(3600)] {
        let payload = Payload::default();
        let (mut t, large) = retried(&payload, 2_000);
        let small = t.bolt("shrink", shrink()).shuffle(&large).output();
        t.bolt("slow", crate::support::slow(delay)).shuffle(&small);
        let _running = after_a_while(t).await;
        assert_bounded(&payload, 128);
    }
}

#[tokio::test(start_paused = true)]
async fn copies_that_wait_for_their_replay_count_too() {
    let payload = Payload::default();
    let (mut t, large) = retried(&payload, 2_000);
    let small = t.bolt("shrink", shrink()).shuffle(&large).output();
    t.bolt("refuse", crate::support::refuse()).shuffle(&small);
    let _running = after_a_while(t).await;
    assert_bounded(&payload, 128);
}

#[tokio::test(start_paused = true)]
async fn a_tuple_above_the_budget_passes() {
    let payload = Payload::default();
    let (mut t, large) = retried(&payload, 20);
    t.config_mut().set_queue_bytes(1);
    t.bolt("take", take()).parallelism(2).shuffle(&large);
    assert_eq!(run(t).await.stats().component("large").unwrap().acked(), 20);
}

#[tokio::test(start_paused = true)]
async fn a_window_holds_more_than_the_budget() {
    let payload = Payload::default();
    let mut t = TopologyBuilder::new();
    let inlet = Inlet::new(1_000);
    assert!(inlet.try_send_all(payload.tuples(1_000).collect()).is_ok());
    let large = t.inlet("large", &inlet).output();
    t.retry(&large, Retry::forever());
    let count = t.bolt("count", Count).tumbling_window(Span::Count(2_000));
    count.shuffle(&large);
    let handle = after_a_while(t).await;
    let held = || {
        let stats = handle.stats();
        let count = stats.component("count").unwrap();
        (count.held, count.held_bytes)
    };
    assert_eq!(held(), (1_000, 1_000 * MIB as u64));
    drop(inlet);
    handle.wait().await.unwrap();
    assert_eq!(held(), (0, 0));
}
