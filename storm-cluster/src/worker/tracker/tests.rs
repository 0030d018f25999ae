use std::sync::mpsc;
use std::time::Duration;

use storm_core::FailureKind;
use storm_core::internal::{AckDeltas, Root};
use tokio::time::advance;

use super::*;
use crate::worker::wire::frame::{Outbound, TupleOutcome};

const TIMEOUT: Duration = Duration::from_secs(30);
const ALONE_SPAN: Duration = Duration::from_secs(2);
const EMIT: Outbound<'static> = Outbound::Heartbeat;

fn frames(frames: &[Outbound<'_>]) -> Vec<u8> {
    let mut bytes = Vec::new();
    frames.iter().for_each(|frame| frame.put(&mut bytes));
    bytes
}

fn deltas(entries: &[(u64, i64)]) -> AckDeltas {
    let mut deltas = AckDeltas::default();
    (entries.iter()).for_each(|&(id, delta)| deltas.add(Root::new(id), delta));
    deltas
}

/// Gives the ids and the mark of the tuple.
fn dispatch(
    tracker: &mut Tracker,
    records_by_root: &[(u64, i64)],
    out: &mut Vec<u8>,
) -> (Vec<u64>, bool) {
    let mut seen = None;
    tracker.dispatch(
        deltas(&Vec::from_iter(
            records_by_root.iter().map(|&(id, records)| (id, -records)),
        )),
        PackSharing::Shared,
        out,
        |ids, alone, out| {
            seen = Some((ids.to_vec(), alone));
            EMIT.put(out);
        },
    );
    seen.unwrap()
}

#[test]
fn an_ack_follows_the_last_child() {
    let (mut inputs, mut out) = (OpenTuples::new(TIMEOUT), Vec::new());
    inputs.insert(1, 2, false);
    inputs.insert(2, 1, false);
    // Two records have become five, and one has become one.
    inputs.apply(deltas(&[(1, 3)]), &mut out);
    let mut tracker = Tracker::Bolt(inputs);

    let (anchors, _) = dispatch(&mut tracker, &[(1, 2), (2, 1), (1, 2)], &mut out);
    assert_eq!(anchors, [1, 2]);
    dispatch(&mut tracker, &[(1, 1)], &mut out);
    assert_eq!(
        out,
        frames(&[EMIT, Outbound::Ack(2), EMIT, Outbound::Ack(1)])
    );
}

#[test]
fn a_failed_input_is_answered_once_and_anchors_nothing() {
    let (mut inputs, mut out) = (OpenTuples::new(TIMEOUT), Vec::new());
    inputs.insert(1, 2, false);
    inputs.insert(2, 1, true);
    let both = inputs.proxy(&[Root::new(1), Root::new(2)]);
    assert_eq!(inputs.sharing(both), PackSharing::Alone);
    let failures = vec![(Root::new(1), Failure::new(FailureKind::Failed)); 2];
    inputs.apply(
        AckDeltas {
            failures,
            sums: Vec::new(),
        },
        &mut out,
    );
    inputs.apply(deltas(&[(1, -2)]), &mut out);
    assert_eq!(out, frames(&[Outbound::Fail(1)]));
    assert_eq!(inputs.sharing(Root::new(1)), PackSharing::Untracked);
    assert_eq!(inputs.anchors(&deltas(&[(1, -1), (2, -1)])), [2]);
}

#[tokio::test(start_paused = true)]
async fn only_a_pack_that_advances_is_kept_from_timing_out() {
    let (mut inputs, mut out) = (OpenTuples::new(TIMEOUT), Vec::new());
    inputs.insert(1, 100, false);
    inputs.insert(2, 100, false);
    for _ in 0..5 {
        assert!(!inputs.any_overdue());
        inputs.apply(deltas(&[(1, -1)]), &mut out);
        advance(TIMEOUT / 2).await;
        inputs.renew_advancing(&mut out);
    }
    assert_eq!(out, frames(&[Outbound::Reset(1); 5]));
    assert!(inputs.any_overdue());
}

fn spout(window: SendLimit) -> (Tracker, mpsc::Receiver<AckDeltas>) {
    let (tell, told) = mpsc::channel();
    let pending = SentTuples::new(window, ALONE_SPAN, move |deltas| tell.send(deltas).unwrap());
    (Tracker::Spout(pending), told)
}

fn send(tracker: &mut Tracker, records: u64) -> u64 {
    let records_by_root = Vec::from_iter((0..records).map(|root| (root, 1)));
    dispatch(tracker, &records_by_root, &mut Vec::new()).0[0]
}

fn resolve(tracker: &mut Tracker, id: u64, outcome: TupleOutcome) {
    let Tracker::Spout(pending) = tracker else {
        unreachable!()
    };
    pending.resolve(id, outcome);
}

#[tokio::test(start_paused = true)]
async fn records_go_alone_after_a_pack_has_failed() {
    let (mut tracker, told) = spout(SendLimit::fixed(100));
    let sharing = |tracker: &mut Tracker| tracker.sharing(Some(Root::new(0)), false);
    let kinds =
        |deltas: AckDeltas| Vec::from_iter(deltas.failures.iter().map(|(_, why)| why.kind()));
    let [good, bad, single] = [2, 2, 1].map(|records| send(&mut tracker, records));

    resolve(&mut tracker, good, TupleOutcome::Acked);
    assert_eq!(told.recv().unwrap().sums, deltas(&[(0, -1), (1, -1)]).sums);
    resolve(&mut tracker, single, TupleOutcome::TimedOut);
    assert_eq!(kinds(told.recv().unwrap()), [FailureKind::TimedOut]);
    assert_eq!(sharing(&mut tracker), PackSharing::Shared);

    resolve(&mut tracker, bad, TupleOutcome::Failed);
    assert_eq!(kinds(told.recv().unwrap()), [FailureKind::PackFailed; 2]);
    // However late the replays come.
    advance(ALONE_SPAN * 10).await;
    let companies = [(); 3].map(|()| sharing(&mut tracker));
    assert_eq!(
        companies,
        [PackSharing::Alone, PackSharing::Alone, PackSharing::Shared]
    );
}

#[tokio::test(start_paused = true)]
async fn the_window_grows_only_while_acks_are_quick() {
    let (mut tracker, _told) = spout(SendLimit::adaptive(1, 100_000, TIMEOUT));
    let mut round = async |latency, outcome| {
        let mut ids = Vec::new();
        while tracker.has_room() {
            ids.push(send(&mut tracker, 16));
        }
        advance(latency).await;
        ids.iter()
            .for_each(|&id| resolve(&mut tracker, id, outcome));
        ids.len() * 16
    };
    let first = round(TIMEOUT / 100, TupleOutcome::Acked).await;
    let grown = round(TIMEOUT / 2, TupleOutcome::Acked).await;
    assert!(grown > first);
    assert_eq!(round(TIMEOUT, TupleOutcome::TimedOut).await, grown);
    assert!(round(TIMEOUT, TupleOutcome::Acked).await < grown / 2);
}
