//! Taking one stream's tuples out of staging.

use super::dispatch::{Dispatch, StagedRecords};
use super::pending_sends::PendingSends;
use super::stamp_runs::StampRuns;
use crate::ack::{AckDeltas, Record, Root};
use crate::channel::Stamp;
use crate::graph::{Role, Timing};
use crate::runtime::task::Task;
use crate::runtime::time::{StreamState, StreamTime};
use crate::task::{Command, StagingReader, StagingWriter, staging};
use crate::tuple::Tuple;

/// How a task accounts for its tuples. A bolt passes its sums on; a spout owns its trees.
pub(crate) trait AckTracking: Send + 'static {
    /// What an emit puts beside its tuple.
    type Tag: Send + 'static;

    /// Starts a pump, with whatever has come in.
    fn begin_pump(&mut self, deltas: &mut AckDeltas);

    /// How many more tracked tuples may go now.
    fn room(&self) -> usize {
        usize::MAX
    }

    /// Whether a tuple with this tag takes some of that room.
    fn takes_room(_tag: &Self::Tag) -> bool {
        false
    }

    /// Turns each tag into the tuple's anchor.
    fn anchor_all<T>(&mut self, stream: usize, tagged: Vec<(T, Self::Tag)>) -> Vec<Record<T>>;

    /// The most tuples that should wait in a stream's staging, now that `tagged` have left it and
    /// `current` were allowed.
    fn staging_limit<T>(&self, _tagged: &[(T, Self::Tag)], _current: usize) -> usize {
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

/// One stream, with its type erased.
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

pub(crate) struct StagedOutput<T, K: AckTracking> {
    reader: StagingReader<T, K::Tag>,
    pub(crate) dispatch: Dispatch<T>,
    /// There for a bolt's stream with event time.
    stamps: Option<StampRuns>,
}

impl<T: Tuple, K: AckTracking> StagedOutput<T, K> {
    /// Large enough to spread the cost of a batch, small enough to stay in cache.
    const TUPLES_PER_TARGET: usize = 1024;
    const LARGEST_RING: usize = 4096;

    pub(crate) fn open(task: &Task, stream: usize) -> (StagingWriter<T, K::Tag>, Self) {
        let dispatch = Dispatch::new(task, stream);
        let capacity = (Self::TUPLES_PER_TARGET * dispatch.widest_route().max(1))
            .min(Self::LARGEST_RING)
            .min(task.setup.settings.queue_size);
        let (writer, reader) =
            staging::open(capacity, task.setup.settings.batch_bytes(), &task.shared);
        let (spec, own) = (task.setup.spec(), task.setup.spec().streams.get(stream));
        if task.setup.has_adaptive_limit() && own.is_some_and(|own| own.starts_trees) {
            reader.slow_emits.set_limit(1);
        }
        let inherits_time =
            spec.role == Role::Bolt && own.is_some_and(|own| own.timing != Timing::None);
        let stamps = inherits_time.then(StampRuns::new);
        (
            writer,
            Self {
                reader,
                dispatch,
                stamps,
            },
        )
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
        self.reader.ring.capacity()
    }

    /// Takes the tuples that may go now.
    pub(crate) fn take(
        &mut self,
        tracking: &mut K,
        sends: &PendingSends,
    ) -> Option<StagedRecords<T>> {
        let stream = self.dispatch.stream();
        if self.backlog().is_empty || !sends.is_open(stream) {
            return None;
        }
        let StagingReader {
            ring, slow_emits, ..
        } = &mut self.reader;
        let (waiting, room) = (ring.len(), tracking.room());
        let first_too_many = (waiting > room).then(|| {
            let mut tracked = ring
                .peek()
                .enumerate()
                .filter(|(_, (_, tag))| K::takes_room(tag));
            tracked.nth(room).map(|(index, _)| index)
        });
        let admitted = first_too_many.flatten().unwrap_or(waiting);
        let mut tagged = Vec::new();
        ring.take(admitted, &mut tagged);
        let mut stamps = (self.stamps.as_mut()).map_or_else(Vec::new, |it| it.take(admitted));
        let mut targets = Vec::new();
        // The ring's tuples are older than the slow queue's, so all of them go first.
        let mut slow_room = if admitted == waiting { room } else { 0 };
        if slow_room < usize::MAX && slow_emits.len() > 0 {
            let tracked = tagged.iter().filter(|(_, tag)| K::takes_room(tag));
            slow_room = slow_room.saturating_sub(tracked.count());
        }
        if admitted == 0 && slow_room == 0 {
            return None;
        }
        for emit in slow_emits.take(slow_room) {
            if emit.target.is_some() {
                targets.resize(tagged.len(), None);
                targets.push(emit.target);
            }
            tagged.push((emit.tuple, emit.tag));
            stamps.extend(self.stamps.is_some().then_some(emit.stamp));
        }
        slow_emits.set_limit(tracking.staging_limit(&tagged, slow_emits.limit()));
        if let Some(runs) = &mut self.stamps {
            runs.fill(&mut stamps, sends.task.shared.time.watermark());
        }
        let records = tracking.anchor_all(stream, tagged);
        (!sends.discarding).then_some(StagedRecords {
            records,
            targets,
            stamps,
            is_replay: false,
            given_up: Vec::new(),
        })
    }
}

impl<T: Tuple, K: AckTracking> StreamOutput<K> for StagedOutput<T, K> {
    fn drain(&mut self, tracking: &mut K, sends: &mut PendingSends) {
        if let Some(staged) = self.take(tracking, sends) {
            self.dispatch.send(staged, sends);
        }
        self.announce(tracking, |_| false, sends);
    }

    fn set_stamp(&mut self, stamp: Stamp) {
        if let Some(runs) = &mut self.stamps {
            runs.set(self.reader.ring.len(), stamp);
        }
    }

    fn time(&mut self) -> Option<&mut StreamTime> {
        self.dispatch.time.as_deref_mut()
    }

    fn backlog(&self) -> Backlog {
        let StagingReader {
            ring, slow_emits, ..
        } = &self.reader;
        let waiting = ring.len().max(slow_emits.len());
        Backlog {
            is_empty: waiting == 0,
            // A stream that is not in use keeps its first limit, and must not slow the others.
            room: match waiting {
                0 => ring.capacity(),
                _ if self.reader.is_over_budget() => 0,
                _ => slow_emits.limit().saturating_sub(waiting),
            },
        }
    }
}
