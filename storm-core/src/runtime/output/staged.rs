//! Taking one stream's tuples out of staging, as a batch whose type is erased.

use super::dispatch::StagedRecords;
use super::stamp_runs::StampRuns;
use super::stream_output::{AckTracking, Backlog};
use crate::ack::Record;
use crate::channel::Batch;
use crate::runtime::task::Task;
use crate::task::{Route, StagingReader, StagingWriter, staging};
use crate::tuple::Tuple;

/// Large enough to spread the cost of a batch, small enough to stay in cache.
const TUPLES_PER_TARGET: usize = 1024;
const LARGEST_RING: usize = 4096;

/// What an emit puts beside its tuple, in a task whose tracking is `K`.
pub(crate) trait Tag<K>: Send + Sized + 'static {
    /// Whether its tuple takes some of the [`room`](AckTracking::room).
    fn takes_room(&self) -> bool;

    /// Turns each tag into the tuple's anchor. `tracked` of them take room.
    fn anchor_all<T>(
        tagged: Vec<(T, Self)>,
        tracked: usize,
        stream: usize,
        tracking: &mut K,
    ) -> Vec<Record<T>>;
}

/// The executor's end of one stream's staging.
pub(crate) trait Staging<K>: Send {
    /// The most tuples that one pump takes.
    fn capacity(&self) -> usize;

    fn in_ring(&self) -> usize;

    fn backlog(&self) -> Backlog;

    /// Takes the tuples that `tracking` has room for. A bolt's stream with event time has `stamps`.
    fn take(
        &mut self,
        stream: usize,
        tracking: &mut K,
        stamps: Option<&mut StampRuns>,
    ) -> Option<StagedRecords>;
}

/// Makes the two ends of the staging of the task's stream at `stream`.
pub(crate) fn open_staging<T: Tuple, G: Tag<K>, K: AckTracking>(
    task: &Task,
    stream: usize,
) -> (StagingWriter<T, G>, Box<dyn Staging<K>>) {
    let (capacity, limit) = sizes_of_staging(task, stream);
    let (writer, reader) = staging::open(capacity, task.setup.settings.batch_bytes(), &task.shared);
    reader.slow_emits.set_limit(limit);
    (writer, Box::new(reader))
}

/// The capacity in tuples, and how much of it may be used at first.
fn sizes_of_staging(task: &Task, stream: usize) -> (usize, usize) {
    let setup = &task.setup;
    let width = |route: &Route| match route {
        Route::Subscriber { component, .. } => setup.layout.tasks(*component).len(),
        Route::Delegated => 1,
    };
    let widest = setup
        .routes
        .get(stream)
        .into_iter()
        .flatten()
        .map(width)
        .max();
    let capacity = (TUPLES_PER_TARGET * widest.unwrap_or(1))
        .min(LARGEST_RING)
        .min(setup.settings.queue_size);
    let starts_trees = setup
        .spec()
        .streams
        .get(stream)
        .is_some_and(|own| own.starts_trees);
    (
        capacity,
        if starts_trees && setup.has_adaptive_limit() {
            1
        } else {
            capacity
        },
    )
}

impl<T: Tuple, G: Tag<K>, K: AckTracking> Staging<K> for StagingReader<T, G> {
    fn capacity(&self) -> usize {
        self.ring.capacity()
    }

    fn in_ring(&self) -> usize {
        self.ring.len()
    }

    fn backlog(&self) -> Backlog {
        let waiting = self.ring.len().max(self.slow_emits.len());
        Backlog {
            is_empty: waiting == 0,
            // A stream that is not in use keeps its first limit, and must not slow the others.
            room: match waiting {
                0 => self.ring.capacity(),
                _ if self.is_over_budget() => 0,
                _ => self.slow_emits.limit().saturating_sub(waiting),
            },
        }
    }

    fn take(
        &mut self,
        stream: usize,
        tracking: &mut K,
        runs: Option<&mut StampRuns>,
    ) -> Option<StagedRecords> {
        let (waiting, room) = (self.ring.len(), tracking.room());
        let mut admitted = waiting;
        if waiting > room {
            let mut tracked = self
                .ring
                .peek()
                .enumerate()
                .filter(|(_, (_, tag))| tag.takes_room());
            admitted = tracked.nth(room).map_or(waiting, |(index, _)| index);
        }
        let (mut tagged, mut targets, has_time) = (Vec::new(), Vec::new(), runs.is_some());
        self.ring.take(admitted, &mut tagged);
        let mut stamps = runs.map_or_else(Vec::new, |runs| runs.take(admitted));
        let mut tracked = tagged.iter().filter(|(_, tag)| tag.takes_room()).count();
        // The ring's tuples are older than the slow queue's, so all of them go first.
        let slow_room = if admitted == waiting {
            room.saturating_sub(tracked)
        } else {
            0
        };
        if admitted == 0 && slow_room == 0 {
            return None;
        }
        for emit in self.slow_emits.take(slow_room) {
            if emit.target.is_some() {
                targets.resize(tagged.len(), None);
                targets.push(emit.target);
            }
            if has_time {
                stamps.push(emit.stamp);
            }
            tracked += usize::from(emit.tag.takes_room());
            tagged.push((emit.tuple, emit.tag));
        }
        (self.slow_emits).set_limit(tracking.staging_limit(tracked > 0, self.slow_emits.limit()));
        Some(StagedRecords {
            records: Batch::new(G::anchor_all(tagged, tracked, stream, tracking)),
            targets,
            stamps,
            is_replay: false,
            given_up: Vec::new(),
        })
    }
}
