//! Driving one spout.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::emits::outputs;
use super::harness::TaskHarness;
use super::{Emit, Emits, Outputs, StandIn};
use crate::ack::{AckDeltas, Failure, FailureKind};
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
    harness: Arc<TaskHarness>,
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
        let harness = launch(builder, (address.builder, address.component)).await?;
        let out = Emits::of(&harness, stream);
        Ok(Self { out, harness })
    }
}

async fn launch(builder: TopologyBuilder, spout: (u64, usize)) -> Result<Arc<TaskHarness>> {
    let harness = TaskHarness::start(builder, spout).await?;
    if !harness.spec().inputs.is_empty() {
        return Err(format!("`{}` is not a spout", harness.spec().id).into());
    }
    harness.mailbox.set_active(true);
    harness.catch_up().await;
    Ok(harness)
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
        let harness = launch(t, spout).await?;
        let out = outputs::<S>(&harness);
        Ok(Self { out, harness })
    }

    /// Completes the tree of `emit`. Nothing happens if it is untracked or has had its outcome.
    pub async fn ack<T>(&mut self, emit: &Emit<T>) {
        let mut deltas = AckDeltas::default();
        deltas.add_to(emit.anchor, -1);
        self.report(deltas).await;
    }

    /// Fails the tree of `emit`, as a bolt would.
    pub async fn fail<T>(&mut self, emit: &Emit<T>) {
        let failure = Failure::new(FailureKind::Failed);
        self.fail_with(emit, failure).await;
    }

    /// Fails the tree of `emit` for a reason of the test's choice.
    pub async fn fail_with<T>(&mut self, emit: &Emit<T>, failure: Failure) {
        let mut deltas = AckDeltas::default();
        deltas.fail(emit.anchor.root(), &failure);
        self.report(deltas).await;
    }

    async fn report(&mut self, deltas: AckDeltas) {
        self.harness.mailbox.report(deltas);
        self.harness.catch_up().await;
    }

    /// Stops the spout from reading its source. It still hears outcomes.
    pub async fn deactivate(&mut self) {
        self.harness.mailbox.set_active(false);
        self.harness.catch_up().await;
    }

    /// Lets the spout read its source again.
    pub async fn activate(&mut self) {
        self.harness.mailbox.set_active(true);
        self.harness.catch_up().await;
    }

    /// Lets exactly `span` pass, with every timer and timeout on the way. Unless tokio's clock is
    /// paused, that takes as long. With a zero span, the spout just reads what its source has.
    pub async fn advance(&mut self, span: Duration) {
        self.harness.advance(span).await;
    }

    /// Whether the spout has been closed. It is once its source has ended and it has heard every
    /// outcome.
    pub fn has_ended(&self) -> bool {
        self.harness.driver.end().is_some()
    }

    /// Drains the spout as a shutdown does, and waits for `close`. What is pending times out.
    ///
    /// # Errors
    /// If the spout met a fatal error or passed the restart limit, now or earlier.
    pub async fn finish(&mut self) -> Result<()> {
        self.harness.topology.graph.close_inlets();
        self.harness.mailbox.drain();
        self.harness.recorder.log().lift_limit();
        self.harness.ended().await
    }

    /// Stops the spout at once, and waits for `close`. What is pending fails as stopped.
    ///
    /// # Errors
    /// As [`finish`](Self::finish).
    pub async fn stop(&mut self) -> Result<()> {
        self.harness.mailbox.halt();
        self.harness.ended().await
    }

    /// The spout's output `stream`, such as its dead letters.
    ///
    /// # Panics
    /// If it is another component's.
    pub fn stream<T: Tuple>(&self, stream: &StreamRef<T>) -> Emits<T> {
        Emits::of(&self.harness, stream)
    }

    /// The errors and panics that have been reported, oldest first.
    pub fn errors(&self) -> Vec<String> {
        self.harness.errors()
    }

    /// The task's counts, such as [`pending`](ComponentStats::pending) and restarts.
    pub fn stats(&self) -> ComponentStats {
        self.harness.stats()
    }
}

impl<S: Spout> fmt::Debug for SpoutTest<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SpoutTest").finish_non_exhaustive()
    }
}
