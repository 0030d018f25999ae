//! How a task ends, and starts again.

use storm_core::internal::Signal;

use super::fake_bridge::FakeBridge;
use super::*;
use crate::worker::exit_status;

/// A bolt that has executed one input, and so is known to be prepared.
async fn running_bolt() -> (FakeBridge, Arc<Controls>) {
    let (topology, controls) = chain(|_| {});
    let mut bridge = FakeBridge::start(&topology, "bolt").await;
    bridge.send_records(1, "source", &words("drop")).await;
    assert_eq!(bridge.next().await, Frame::Ack(1));
    (bridge, controls)
}

/// Ends the bolt's input, and gives the words that it emits before it has finished.
async fn finish(bridge: &mut FakeBridge) -> Vec<Word> {
    bridge.send_signal("source", Signal::Exhausted).await;
    assert_eq!(bridge.next().await.signal(), Some(Signal::Exhausted));
    bridge.send_signal("source", Signal::Finished).await;
    let mut frames = Vec::new();
    while frames.last().and_then(Frame::signal) != Some(Signal::Finished) {
        frames.push(bridge.next().await);
    }
    words_in(&packs_in(&frames))
}

#[tokio::test]
async fn a_finished_bolt_stays_and_repeats_its_last_signal() {
    let (mut bridge, controls) = running_bolt().await;
    assert_eq!(finish(&mut bridge).await, words("cleaned"));
    bridge.send_signal("source", Signal::Finished).await;
    assert_eq!(bridge.next().await.signal(), Some(Signal::Finished));
    assert_eq!(controls.cleanups(), 1);
}

#[tokio::test]
async fn a_finished_bolt_starts_again_for_new_input() {
    let (mut bridge, controls) = running_bolt().await;
    finish(&mut bridge).await;
    // The executor returns just after its signal, so long before that is repeated.
    assert_eq!(bridge.next().await.signal(), Some(Signal::Finished));
    bridge.send_records(2, "source", &words("again")).await;
    let packs = packs_in(&bridge.until(&Frame::Ack(2)).await);
    assert_eq!(words_in(&packs), words("again"));
    assert_eq!(finish(&mut bridge).await, words("cleaned"));
    assert_eq!(controls.cleanups(), 2);
}

#[tokio::test]
async fn a_task_cleans_up_however_storm_stops_it() {
    for stop in [
        FakeBridge::close_input,
        FakeBridge::terminate,
        FakeBridge::close_output,
    ] {
        let (mut bridge, controls) = running_bolt().await;
        bridge.send_records(2, "source", &words("wait")).await;
        stop(&mut bridge);
        bridge.ended().await.unwrap();
        assert_eq!(controls.cleanups(), 1);
    }
}

#[tokio::test]
async fn a_blocked_task_does_not_outlast_its_worker() {
    let (mut bridge, controls) = running_bolt().await;
    bridge.send_records(2, "source", &words("block")).await;
    controls.blocks.notified().await;
    bridge.close_output();
    let error = bridge.ended().await.unwrap_err();
    assert!(
        error.to_string().contains("did not clean up in time"),
        "{error}"
    );
    controls.permits.add_permits(1);
}

#[tokio::test]
async fn a_fatal_error_ends_the_process() {
    let (mut bridge, _) = running_bolt().await;
    bridge.send_records(2, "source", &words("fatal")).await;
    let error = bridge.ended().await.unwrap_err();
    assert!(error.to_string().contains("told to stop"), "{error}");
    assert_eq!(exit_status(&Err(error)), 1);
}

#[tokio::test]
async fn a_frame_that_breaks_the_protocol_ends_the_process() {
    let (mut bridge, _) = running_bolt().await;
    bridge.send_frame(200, &[]).await;
    let error = bridge.ended().await.unwrap_err();
    assert!(
        error.to_string().contains("unknown frame kind 200"),
        "{error}"
    );
}

#[bolt]
struct Count;

impl StatefulBolt for Count {
    type Input = Word;
    type Key = ();
    type Value = u64;

    async fn execute(
        &mut self,
        _: Word,
        count: &mut Entry<'_, (), u64>,
        _: &mut Collector<Self>,
    ) -> Result<()> {
        *count.or_default() += 1;
        Ok(())
    }
}

#[tokio::test]
async fn a_fenced_task_tells_the_bridge_not_to_restart_it() {
    let mut t = TopologyBuilder::new();
    t.store(Store::memory());
    let source = t.spout_iter("source", Vec::<Word>::new()).output();
    t.bolt("count", Count).shuffle(&source);
    let topology = t.build().unwrap();
    let start = async || {
        let mut bridge = FakeBridge::start(&topology, "count").await;
        bridge.send_records(1, "source", &words("a")).await;
        assert_eq!(bridge.next().await, Frame::Ack(1));
        bridge
    };
    let (mut stale, mut successor) = (start().await, start().await);
    stale.send_records(2, "source", &words("a")).await;
    assert_eq!(exit_status(&stale.ended().await), 113);
    successor.send_records(2, "source", &words("a")).await;
    assert_eq!(successor.next().await, Frame::Ack(2));
}
