//! Starting a topology, and controlling it while it runs.

use std::sync::Arc;
use std::time::Duration;

use super::supervisor::{Running, Status};
use super::{ReportedError, RunError, Summary};
use crate::runtime::Topology;
use crate::stats::Stats;
use crate::task::{Command, Mailbox, Warning};

impl Topology {
    /// Runs a finite topology to its end, on the current tokio runtime. Dropping the future stops
    /// it.
    ///
    /// # Errors
    /// If a task cannot start, meets a fatal error or passes the restart limit. Tuples that fail
    /// are not errors here: their spouts hear of them, and the summary counts them.
    pub async fn run(self) -> Result<Summary, RunError> {
        self.start().await?.wait().await
    }

    /// Starts the topology on the current tokio runtime, which needs its timers enabled. It
    /// returns once every `open` and `prepare` has.
    ///
    /// # Errors
    /// With the first error or panic of `open`, `prepare` or a factory. The tasks that had started
    /// have been cleaned up by then.
    pub async fn start(self) -> Result<TopologyHandle, RunError> {
        TopologyHandle::launch("topology", self)?.started().await
    }
}

/// Controls a topology that runs in this process. Clones control the same one.
///
/// **Dropping the last clone stops the topology** without draining it, as
/// [`shutdown`](Self::shutdown) does with no time to wait.
///
/// ```
/// use std::time::Duration;
/// use storm_core::prelude::*;
///
/// #[derive(Clone, Tuple)]
/// struct Beat {
///     number: u64,
/// }
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<()> {
/// let mut t = TopologyBuilder::new();
/// t.spout_iter("beats", (0..).map(|number| Beat { number }));
/// let handle = t.build()?.start().await?;
///
/// let summary = handle.shutdown(Duration::from_secs(10)).await?;
/// assert!(summary.is_drained());
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug)]
#[must_use = "dropping the last handle stops the topology"]
pub struct TopologyHandle(Arc<HaltOnDrop>);

#[derive(Debug)]
struct HaltOnDrop(Arc<Running>);

impl Drop for HaltOnDrop {
    fn drop(&mut self) {
        self.0.halt();
    }
}

/// How a topology is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Health {
    /// Every task is up, and the spouts are active.
    Running,
    /// A task is not up: it has crashed, and has not started again yet.
    Recovering,
    /// The spouts have been deactivated.
    Inactive,
    /// It is shutting down.
    Draining,
    /// It has come to its end, or has been shut down.
    Ended,
    /// It was stopped by an error, which [`TopologyHandle::wait`] gives.
    Failed,
}

impl TopologyHandle {
    pub(super) fn launch(name: &str, topology: Topology) -> Result<Self, RunError> {
        Ok(Self(Arc::new(HaltOnDrop(Running::launch(name, topology)?))))
    }

    pub(super) async fn started(self) -> Result<Self, RunError> {
        let is_up = |status: &Status| status.unready.is_empty() || status.end.is_some();
        self.end_when(is_up).await.transpose()?;
        self.activate();
        Ok(self)
    }

    pub(super) fn is_same_as(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    fn running(&self) -> &Running {
        &self.0.0
    }

    /// Waits for a status, and gives the topology's end if it has come by then.
    async fn end_when(
        &self,
        wanted: impl FnMut(&Status) -> bool,
    ) -> Option<Result<Summary, RunError>> {
        let mut statuses = self.running().watch.status.subscribe();
        let status = statuses.wait_for(wanted).await.ok()?;
        status.end.clone()
    }

    /// The name that it was submitted under, or `topology`.
    pub fn name(&self) -> &str {
        &self.running().name
    }

    /// Lets the spouts read their sources again.
    pub fn activate(&self) {
        self.spouts().for_each(|spout| spout.set_active(true));
    }

    /// Stops the spouts from reading their sources. What is in flight goes on.
    pub fn deactivate(&self) {
        self.spouts().for_each(|spout| spout.set_active(false));
    }

    fn spouts(&self) -> impl Iterator<Item = &Mailbox> {
        self.running().mailboxes.spouts.iter()
    }

    /// A snapshot of the statistics.
    pub fn stats(&self) -> Stats {
        self.running().stats()
    }

    /// Brings the `metrics` recorder up to date now, as before a scrape. Otherwise it is up to a
    /// second behind. This needs the feature `metrics`.
    #[cfg(feature = "metrics")]
    pub fn publish_metrics(&self) {
        self.running().publish_metrics();
    }

    /// The latest errors and panics, oldest first: up to ten for each component.
    pub fn errors(&self) -> Vec<ReportedError> {
        self.running().watch.errors.lock().clone()
    }

    /// Trouble that has stopped no task, oldest first: the timeouts and repeated replays of the last
    /// two minutes, and the bolts that make no progress. [`health`](Self::health) does not show it.
    pub fn warnings(&self) -> Vec<Warning> {
        self.running().watch.warnings.current()
    }

    /// How the topology is doing.
    pub fn health(&self) -> Health {
        let status = self.running().watch.status.borrow();
        match (&status.end, self.spouts().map(Mailbox::command).max()) {
            (Some(Ok(_)), _) => Health::Ended,
            (Some(Err(_)), _) => Health::Failed,
            (None, Some(Command::Drain | Command::Halt)) => Health::Draining,
            _ if !status.unready.is_empty() => Health::Recovering,
            (None, Some(Command::Pause)) => Health::Inactive,
            _ => Health::Running,
        }
    }

    /// Waits for the topology to end, by itself or through a shutdown. It is cancel-safe.
    ///
    /// # Errors
    /// If a task met a fatal error or passed the restart limit, or a spout lost its source.
    pub async fn wait(&self) -> Result<Summary, RunError> {
        let end = self.end_when(|status| status.end.is_some()).await;
        end.unwrap_or(Err(RunError::RuntimeGone))
    }

    /// Stops the spouts from reading, and lets what is in flight finish for up to `deadline`.
    ///
    /// A topology that drains in time ends as a finite one does. Otherwise calls in progress are
    /// cancelled, pending trees fail as stopped, `cleanup` and `close` get two seconds, and the
    /// summary says what was left. The deadline holds even if this future is dropped.
    ///
    /// # Errors
    /// As [`wait`](Self::wait).
    pub async fn shutdown(&self, deadline: Duration) -> Result<Summary, RunError> {
        self.running().drain(deadline);
        self.wait().await
    }

    /// Like [`shutdown`](Self::shutdown), for a topology that a later run will go on with. If it has a
    /// [`store`](crate::TopologyBuilder::store), the open windows of folds and the timers of stateful
    /// bolts stay there and do not fire. Windows that keep tuples are in no store, so they fire.
    ///
    /// Under [checkpoints](crate::TopologyBuilder::checkpoints) all windows stay, and `shutdown` does the same.
    ///
    /// # Errors
    /// As [`wait`](Self::wait).
    #[doc(alias = "stop-with-savepoint")]
    pub async fn suspend(&self, deadline: Duration) -> Result<Summary, RunError> {
        self.running()
            .mailboxes
            .tasks
            .iter()
            .for_each(Mailbox::suspend);
        self.shutdown(deadline).await
    }

    /// Waits for `signal` and then does a [`shutdown`](Self::shutdown), unless the topology ends
    /// first. Pass it a `CancellationToken`'s `cancelled()`, or a wait for Ctrl-C.
    ///
    /// # Errors
    /// As [`wait`](Self::wait).
    pub async fn shutdown_on(
        &self,
        signal: impl Future,
        deadline: Duration,
    ) -> Result<Summary, RunError> {
        tokio::select! {
            ended = self.wait() => return ended,
            _ = signal => {}
        }
        self.shutdown(deadline).await
    }
}
