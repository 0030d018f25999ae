//! Inlets and outlets.

use std::time::Duration;

use futures_util::future::join_all;
use futures_util::{FutureExt, SinkExt, StreamExt, stream};
use storm_core::prelude::*;
use storm_core::service::{Inlet, Outlet, Receipt, SendError, TrySendError};
use tokio::time::sleep;

const SECOND: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, PartialEq, Tuple)]
struct Number {
    value: u64,
}

fn n(value: u64) -> Number {
    Number { value }
}

/// Takes as many seconds as the number says, and refuses 13.
#[bolt]
async fn work(number: Number) -> Result<()> {
    if number.value == 13 {
        return Err("unlucky".into());
    }
    sleep(Duration::from_secs(number.value)).await;
    Ok(())
}

/// One tuple at a time, so that the rest waits in the inlet.
fn narrow(inlet: &Inlet<Number>) -> Topology {
    let mut t = TopologyBuilder::new();
    let numbers = t.inlet("in", inlet).max_pending(1).output();
    t.bolt("work", work()).shuffle(&numbers);
    t.build().unwrap()
}

fn through(inlet: &Inlet<Number>, outlet: &Outlet<Number>) -> Topology {
    let mut t = TopologyBuilder::new();
    let numbers = t.inlet("in", inlet).parallelism(2).output();
    t.outlet("out", outlet).parallelism(2).shuffle(&numbers);
    t.build().unwrap()
}

async fn assert_all_stopped(receipts: Vec<Receipt>) {
    for outcome in join_all(receipts).await {
        assert_eq!(outcome.unwrap_err().kind(), FailureKind::Stopped);
    }
}

#[tokio::test(start_paused = true)]
async fn a_receipt_gives_the_outcome_of_its_tree() -> Result<()> {
    let inlet = Inlet::new(8);
    let _handle = narrow(&inlet).start().await?;
    assert_eq!(inlet.send(n(1)).await?.await, Ok(()));
    let failure = inlet.send(n(13)).await?.await.unwrap_err();
    assert_eq!(failure.to_string(), "failed by work: unlucky");
    let failure = inlet.send(n(100)).await?.await.unwrap_err();
    assert_eq!(failure.to_string(), "timed out at work");
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_full_inlet_gives_tuples_back_and_makes_send_wait() -> Result<()> {
    let inlet = Inlet::new(3);
    let handle = narrow(&inlet).start().await?;
    handle.deactivate();
    inlet.try_send_all(vec![n(1), n(1)])?;
    let pair = vec![n(2), n(2)];
    let refused = inlet.try_send_all(pair.clone()).unwrap_err();
    assert_eq!(refused, TrySendError::Full(pair));
    inlet.try_send(n(1))?;
    assert_eq!(inlet.try_send(n(3)).unwrap_err(), TrySendError::Full(n(3)));
    assert!(
        tokio::time::timeout(SECOND, inlet.send(n(4)))
            .await
            .is_err()
    );
    assert_eq!(handle.stats().component("in").unwrap().queued, 3);

    handle.activate();
    inlet.send(n(5)).await?.await?;
    assert_eq!(handle.stats().component("work").unwrap().acked(), 4);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_drain_refuses_new_tuples_and_processes_the_accepted() -> Result<()> {
    for is_inactive in [false, true] {
        let inlet = Inlet::new(10);
        let handle = narrow(&inlet).start().await?;
        if is_inactive {
            handle.deactivate();
        }
        let receipts = inlet.try_send_all(vec![n(1); 10])?;
        let mut waiting = Box::pin(inlet.send(n(2)));
        assert!((&mut waiting).now_or_never().is_none());

        let mut shutdown = Box::pin(handle.shutdown(60 * SECOND));
        assert!((&mut shutdown).now_or_never().is_none());
        assert_eq!(waiting.await.unwrap_err(), SendError(n(2)));
        assert_eq!(
            inlet.try_send(n(3)).unwrap_err(),
            TrySendError::Closed(n(3))
        );
        assert!(shutdown.await?.is_drained());
        assert_eq!(join_all(receipts).await, vec![Ok(()); 10]);
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_missed_deadline_resolves_and_reports_what_was_left() -> Result<()> {
    let inlet = Inlet::new(10);
    let handle = narrow(&inlet).start().await?;
    let receipts = inlet.try_send_all(vec![n(20); 10])?;
    let summary = handle.shutdown(SECOND).await?;
    assert_eq!((summary.trees_left(), summary.tuples_left()), (1, 9));
    assert_all_stopped(receipts).await;
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn receipts_resolve_however_the_topology_goes() -> Result<()> {
    let inlet = Inlet::new(10);
    let receipts = inlet.try_send_all(vec![n(20); 3])?;
    drop(narrow(&inlet));
    assert_all_stopped(receipts).await;

    let inlet = Inlet::new(10);
    let receipts = inlet.try_send_all(vec![n(20); 3])?;
    drop(narrow(&inlet).start().await?);
    assert_all_stopped(receipts).await;

    let inlet = Inlet::new(10);
    let receipts = inlet.try_send_all(vec![n(20); 3])?;
    let mut t = TopologyBuilder::new();
    let numbers = t.inlet("in", &inlet).output();
    let broken = |_| async { Err::<WorkFn, _>("no database".into()) };
    t.bolt_with("broken", broken).shuffle(&numbers);
    let topology = t.build()?;
    assert!(topology.clone().start().await.is_err());
    assert_all_stopped(receipts).await;
    assert!(inlet.is_closed());
    Ok(())
}

#[test]
fn receipts_resolve_when_the_runtime_goes() {
    let runtime = || {
        let mut builder = tokio::runtime::Builder::new_current_thread();
        builder.enable_time().build().unwrap()
    };
    let inlet = Inlet::new(10);
    let receipts = inlet.try_send_all(vec![n(20); 3]).unwrap();
    let _handle = runtime().block_on(narrow(&inlet).start()).unwrap();
    runtime().block_on(assert_all_stopped(receipts));
}

#[tokio::test(start_paused = true)]
async fn a_second_run_is_refused_and_leaves_the_first_alone() -> Result<()> {
    let inlet = Inlet::new(1);
    let _handle = narrow(&inlet).start().await?;
    let error = narrow(&inlet).start().await.unwrap_err().to_string();
    assert!(
        error.contains("`in` is an inlet that another run"),
        "{error}"
    );
    Ok(inlet.send(n(1)).await?.await?)
}

#[tokio::test(flavor = "multi_thread")]
async fn sinks_feed_a_stream_that_ends_with_them() -> Result<()> {
    let (inlet, outlet) = (Inlet::new(4), Outlet::new(4));
    let handle = through(&inlet, &outlet).start().await?;
    for part in 0..4 {
        let numbers = stream::iter(part * 5_000..(part + 1) * 5_000)
            .map(n)
            .map(Ok);
        tokio::spawn(numbers.forward(inlet.clone()));
    }
    drop(inlet);
    let mut values: Vec<_> = outlet.map(|number| number.value).collect().await;
    values.sort_unstable();
    assert_eq!(values, Vec::from_iter(0..20_000));
    let summary = handle.wait().await?;
    assert_eq!(summary.stats().component("in").unwrap().acked(), 20_000);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_sink_that_holds_a_place_does_not_hold_up_a_drain() -> Result<()> {
    let mut inlet = Inlet::new(1);
    let handle = narrow(&inlet).start().await?;
    std::future::poll_fn(|cx| inlet.poll_ready_unpin(cx)).await?;
    assert!(handle.shutdown(SECOND).await?.is_drained());
    assert_eq!(inlet.start_send_unpin(n(1)), Err(SendError(n(1))));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn an_outlet_acks_on_receipt_or_by_ticket_and_fails_once_dropped() -> Result<()> {
    let (inlet, mut outlet) = (Inlet::new(4), Outlet::new(4));
    let _handle = through(&inlet, &outlet).start().await?;
    let mut receipt = inlet.send(n(1)).await?;
    assert!(tokio::time::timeout(SECOND, &mut receipt).await.is_err());
    assert_eq!(outlet.recv().await, Some(n(1)));
    receipt.await?;

    let mut outlet = outlet.with_tickets();
    let receipt = inlet.send(n(2)).await?;
    outlet.recv().await.unwrap().1.fail_with("no");
    assert_eq!(receipt.await.unwrap_err().to_string(), "failed by out: no");

    let unread = inlet.send(n(3)).await?;
    sleep(SECOND).await;
    drop(outlet);
    assert_eq!(unread.await.unwrap_err().kind(), FailureKind::Dropped);
    let failure = inlet.send(n(4)).await?.await.unwrap_err();
    assert_eq!(failure.message(), Some("the outlet has been dropped"));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn an_outlet_ends_with_its_own_branch_or_with_the_topology() -> Result<()> {
    let (inlet, finite, endless) = (Inlet::<Number>::new(1), Outlet::new(1), Outlet::new(1));
    let mut t = TopologyBuilder::new();
    let few = t.spout_iter("few", [n(1), n(2)]).output();
    t.outlet::<Number>("finite", &finite).shuffle(&few);
    let many = t.inlet("many", &inlet).output();
    t.outlet::<Number>("endless", &endless).shuffle(&many);
    let handle = t.build()?.start().await?;
    assert_eq!(finite.collect::<Vec<_>>().await, [n(1), n(2)]);
    drop(handle);
    assert_eq!(endless.count().await, 0);
    Ok(())
}
