//! One stream's way from staging to its subscribers, and how a task accounts for its tuples.

use super::dispatch::{Dispatch, StagedRecords};
use super::pending_sends::PendingSends;
use super::staged::Staging;
use super::stamp_runs::StampRuns;
use crate::ack::{AckDeltas, Root};
use crate::channel::Stamp;
use crate::graph::{Role, Timing};
use crate::runtime::task::Task;
use crate::runtime::time::{StreamState, StreamTime};
use crate::task::Command;

/// How a task accounts for its tuples. A bolt passes its sums on; a spout owns its trees.
pub(crate) trait AckTracking: Send + 'static {
    /// Starts a pump, with whatever has come in.
    fn begin_pump(&mut self, deltas: &mut AckDeltas);

    /// How many more tracked tuples may go now.
    fn room(&self) -> usize {
        usize::MAX
    }

    /// The most tuples that should wait in a stream's staging, now that some have left it and
    /// `current` were allowed.
    fn staging_limit(&self, _were_tracked: bool, _current: usize) -> usize {
        usize::MAX
    }

    /// Whether it owns a tree with this root that has not ended.
    fn has_tree(&self, _root: Root) -> bool {
        false
    }

    /// The roots of a stream with event time that have failed since the last call, and that no
    /// [`Retry`](crate::Retry) replays.
    fn take_failed_roots(&mut self, _stream: usize) -> Vec<Root> {
        Vec::new()
    }

    /// What waits in the streams that it pumps itself.
    fn backlog(&self) -> Backlog {
        Backlog::NONE
    }

    /// Passes a new stamp to those streams.
    fn set_stamp(&mut self, _stamp: Stamp) {}

    /// Adds the probes that follow this pump's tuples. `is_flushed` says whether those were all.
    fn add_probes(&mut self, sends: &mut PendingSends, is_flushed: impl FnOnce() -> bool);

    /// Ends a pump by reporting or applying the sums. The batches are sent after this.
    fn end_pump(&mut self, deltas: &mut AckDeltas);
}

/// One stream of a task.
pub(crate) trait StreamOutput<K>: Send {
    /// Routes what may go now.
    fn drain(&mut self, tracking: &mut K, sends: &mut PendingSends);

    fn backlog(&self) -> Backlog;

    /// Sets the event time of the emits that follow.
    fn set_stamp(&mut self, stamp: Stamp);

    fn time(&mut self) -> Option<&mut StreamTime>;
}

/// What waits in staging.
#[derive(Clone, Copy)]
pub(crate) struct Backlog {
    pub(crate) is_empty: bool,
    /// How many more emits fit without waiting.
    pub(crate) room: usize,
}

impl Backlog {
    pub(crate) const NONE: Self = Self {
        is_empty: true,
        room: usize::MAX,
    };

    pub(crate) fn and(self, other: Self) -> Self {
        Self {
            is_empty: self.is_empty && other.is_empty,
            room: self.room.min(other.room),
        }
    }
}

pub(crate) struct StagedOutput<K> {
    staging: Box<dyn Staging<K>>,
    pub(crate) dispatch: Dispatch,
    /// There for a bolt's stream with event time.
    stamps: Option<StampRuns>,
}

impl<K: AckTracking> StagedOutput<K> {
    pub(crate) fn new(task: &Task, stream: usize, staging: Box<dyn Staging<K>>) -> Self {
        let spec = task.setup.spec();
        let inherits_time = spec.role == Role::Bolt && spec.streams[stream].timing != Timing::None;
        Self {
            staging,
            dispatch: Dispatch::new(task, stream),
            stamps: inherits_time.then(StampRuns::new),
        }
    }

    /// Tells the subscribers how far the stream has come in event time. `awaits_replay` knows the
    /// roots of failed tuples that will be sent again.
    pub(crate) fn announce(
        &mut self,
        tracking: &mut K,
        awaits_replay: impl Fn(Root) -> bool,
        sends: &mut PendingSends,
    ) {
        let stream = self.dispatch.stream();
        let Some(time) = &mut self.dispatch.time else {
            return;
        };
        time.await_replays(&tracking.take_failed_roots(stream), &sends.task);
        let is_flushed = self.backlog().is_empty;
        let state = StreamState {
            progress: sends.progress.filter(|_| is_flushed),
            is_reading: is_flushed
                && tracking.room() > 0
                && sends.task.setup.mailbox.command() == Command::Run,
            is_pending: &|root| tracking.has_tree(root) || awaits_replay(root),
        };
        self.dispatch.announce(&state, sends);
    }

    /// The most tuples that one pump takes.
    pub(crate) fn capacity(&self) -> usize {
        self.staging.capacity()
    }

    /// Takes the tuples that may go now.
    pub(crate) fn take(&mut self, tracking: &mut K, sends: &PendingSends) -> Option<StagedRecords> {
        let stream = self.dispatch.stream();
        if self.backlog().is_empty || !sends.is_open(stream) {
            return None;
        }
        let mut staged = self.staging.take(stream, tracking, self.stamps.as_mut())?;
        if let Some(runs) = &mut self.stamps {
            runs.fill(&mut staged.stamps, sends.task.shared.time.watermark());
        }
        (!sends.discarding).then_some(staged)
    }
}

impl<K: AckTracking> StreamOutput<K> for StagedOutput<K> {
    fn drain(&mut self, tracking: &mut K, sends: &mut PendingSends) {
        if let Some(staged) = self.take(tracking, sends) {
            self.dispatch.send(staged, sends);
        }
        self.announce(tracking, |_| false, sends);
    }

    fn set_stamp(&mut self, stamp: Stamp) {
        if let Some(runs) = &mut self.stamps {
            runs.set(self.staging.in_ring(), stamp);
        }
    }

    fn time(&mut self) -> Option<&mut StreamTime> {
        self.dispatch.time.as_deref_mut()
    }

    fn backlog(&self) -> Backlog {
        self.staging.backlog()
    }
}
