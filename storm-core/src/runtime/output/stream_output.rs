//! Taking one stream's tuples out of staging.

use super::dispatch::{Dispatch, StagedRecords};
use super::pending_sends::PendingSends;
use crate::ack::{AckDeltas, Record};
use crate::runtime::task::Task;
use crate::task::{StagingReader, StagingWriter, staging};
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
    fn stamp_all<T>(&mut self, stream: usize, tagged: Vec<(T, Self::Tag)>) -> Vec<Record<T>>;

    /// The most tuples that should wait in a stream's staging, now that `tagged` have left it and
    /// `current` were allowed.
    fn staging_limit<T>(&self, _tagged: &[(T, Self::Tag)], _current: usize) -> usize {
        usize::MAX
    }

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
}

/// What waits in staging.
#[derive(Clone, Copy)]
pub(crate) struct Backlog {
    pub(crate) is_empty: bool,
    /// How many more emits fit without waiting.
    pub(crate) room: usize,
}

pub(crate) struct StagedOutput<T, K: AckTracking> {
    reader: StagingReader<T, K::Tag>,
    pub(crate) dispatch: Dispatch<T>,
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
        if task.setup.has_adaptive_limit() {
            reader.slow_emits.set_limit(1);
        }
        (writer, Self { reader, dispatch })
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
        }
        slow_emits.set_limit(tracking.staging_limit(&tagged, slow_emits.limit()));
        let records = tracking.stamp_all(stream, tagged);
        (!sends.discarding).then_some(StagedRecords { records, targets })
    }
}

impl<T: Tuple, K: AckTracking> StreamOutput<K> for StagedOutput<T, K> {
    fn drain(&mut self, tracking: &mut K, sends: &mut PendingSends) {
        if let Some(staged) = self.take(tracking, sends) {
            self.dispatch.send(staged, sends);
        }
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
