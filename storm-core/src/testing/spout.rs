//! Driving one spout.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::emits::outputs;
use super::harness::Rig;
use super::{Emit, Emits, Outputs, StandIn};
use crate::ack::{Failure, FailureKind, Ledger};
use crate::api::{Prototype, Spout};
use crate::builder::{SpoutDeclarer, StreamRef, TopologyBuilder};
use crate::error::Result;
use crate::stats::ComponentStats;
use crate::tuple::Tuple;

/// One task of a spout, with the test in the place of the bolts.
///
/// The spout reads its source as in a topology: until that has nothing ready, max pending is
/// reached or a few thousand tuples are unread. A tracked emit that the test leaves alone fails at
/// the message timeout.
///
/// # Panics
/// A method that waits for the spout panics after ten minutes on tokio's clock.
pub struct SpoutTest<S: Spout> {
    /// What the spout has emitted, with the same fields as its collector.
    pub out: Outputs<S>,
    rig: Arc<Rig>,
}

impl<T: Tuple> SpoutTest<StandIn<T>> {
    /// Starts the first task of the spout that has `stream`, and nothing else of `builder`. This
    /// serves spouts with a factory, retries, direct subscribers or `DynTuple` outputs.
    /// [`out`](Self::out) is that stream, and [`stream`](Self::stream) gives the others.
    ///
    /// # Errors
    /// With the error of `build`, or the error or panic of `open`; or if the stream is a bolt's.
    pub async fn start_in(builder: TopologyBuilder, stream: &StreamRef<T>) -> Result<Self> {
        let address = stream.address;
        let rig = launch(builder, (address.builder, address.component)).await?;
        let out = Emits::of(&rig, stream);
        Ok(Self { out, rig })
    }
}

async fn launch(builder: TopologyBuilder, spout: (u64, usize)) -> Result<Arc<Rig>> {
    let rig = Rig::start(builder, spout).await?;
    if !rig.spec().inputs.is_empty() {
        return Err(format!("`{}` is not a spout", rig.spec().id).into());
    }
    rig.mailbox.set_active(true);
    rig.catch_up().await;
    Ok(rig)
}

impl<S: Spout> SpoutTest<S> {
    /// Opens and activates `spout`, under the id `spout`.
    ///
    /// # Errors
    /// With the error or panic of `open`, or a mistake in the spout's settings.
    pub async fn start(spout: S) -> Result<Self>
    where
        S: Prototype,
    {
        Self::start_with(spout, |spout| spout).await
    }

    /// Like [`start`](Self::start), with settings as in a topology: `|spout| spout.max_pending(1)`.
    ///
    /// # Errors
    /// As [`start`](Self::start).
    pub async fn start_with(
        spout: S,
        settings: impl FnOnce(SpoutDeclarer<'_, S>) -> SpoutDeclarer<'_, S>,
    ) -> Result<Self>
    where
        S: Prototype,
    {
        let mut t = TopologyBuilder::new();
        settings(t.spout("spout", spout));
        let spout = (t.serial, 0);
        let rig = launch(t, spout).await?;
        let out = outputs::<S>(&rig);
        Ok(Self { out, rig })
    }

    /// Completes the tree of `emit`. Nothing happens if it is untracked or has had its outcome.
    pub async fn ack<T>(&mut self, emit: &Emit<T>) {
        let mut ledger = Ledger::default();
        ledger.add_each(&emit.roots, -1);
        self.report(ledger).await;
    }

    /// Fails the tree of `emit`, as a bolt would.
    pub async fn fail<T>(&mut self, emit: &Emit<T>) {
        let failure = Failure::new(FailureKind::Failed);
        self.fail_with(emit, failure).await;
    }

    /// Fails the tree of `emit` for a reason of the test's choice.
    pub async fn fail_with<T>(&mut self, emit: &Emit<T>, failure: Failure) {
        let mut ledger = Ledger::default();
        ledger.fail_each(&emit.roots, &failure);
        self.report(ledger).await;
    }

    async fn report(&mut self, ledger: Ledger) {
        self.rig.mailbox.report(ledger);
        self.rig.catch_up().await;
    }

    /// Stops the spout from reading its source. It still hears outcomes.
    pub async fn deactivate(&mut self) {
        self.rig.mailbox.set_active(false);
        self.rig.catch_up().await;
    }

    /// Lets the spout read its source again.
    pub async fn activate(&mut self) {
        self.rig.mailbox.set_active(true);
        self.rig.catch_up().await;
    }

    /// Lets exactly `span` pass, with every timer and timeout on the way. Unless tokio's clock is
    /// paused, that takes as long. With a zero span, the spout just reads what its source has.
    pub async fn advance(&mut self, span: Duration) {
        self.rig.advance(span).await;
    }

    /// Whether the spout has been closed. It is once its source has ended and it has heard every
    /// outcome.
    pub fn has_ended(&self) -> bool {
        self.rig.driver.end().is_some()
    }

    /// Drains the spout as a shutdown does, and waits for `close`. What is pending times out.
    ///
    /// # Errors
    /// If the spout met a fatal error or passed the restart limit, now or earlier.
    pub async fn finish(&mut self) -> Result<()> {
        self.rig.topology.graph.close_inlets();
        self.rig.mailbox.drain();
        self.rig.recorder.log().lift_limit();
        self.rig.ended().await
    }

    /// Stops the spout at once, and waits for `close`. What is pending fails as stopped.
    ///
    /// # Errors
    /// As [`finish`](Self::finish).
    pub async fn stop(&mut self) -> Result<()> {
        self.rig.mailbox.halt();
        self.rig.ended().await
    }

    /// The spout's output `stream`, such as its dead letters.
    ///
    /// # Panics
    /// If it is another component's.
    pub fn stream<T: Tuple>(&self, stream: &StreamRef<T>) -> Emits<T> {
        Emits::of(&self.rig, stream)
    }

    /// The errors and panics that have been reported, oldest first.
    pub fn errors(&self) -> Vec<String> {
        self.rig.errors()
    }

    /// The task's counts, such as [`pending`](ComponentStats::pending) and restarts.
    pub fn stats(&self) -> ComponentStats {
        self.rig.stats()
    }
}

impl<S: Spout> fmt::Debug for SpoutTest<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SpoutTest").finish_non_exhaustive()
    }
}
