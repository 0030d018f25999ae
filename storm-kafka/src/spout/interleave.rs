//! Emits the partitions of a backlog in the order of their event times.
//!
//! Kafka delivers a long run of one partition at a time. Whatever is emitted ahead of the slowest
//! partition waits in windows for the watermark, so it had better wait here, or with the broker.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::pin::Pin;
use std::sync::Arc;
use std::task::Context;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, Sleep};

use super::chunk::{Chunk, Part, PartitionChange};
use super::partition::OwnedPartition;
use super::stream::ReaderFlags;
use crate::raw::RawRecord;

/// How many records are emitted between two choices of a partition.
const SLICE: usize = 256;
/// What may wait here for all partitions, and the least and most for one. One with more is paused.
const WAITING_BYTES: usize = 32 << 20;
const WAITING_BYTES_EACH: (usize, usize) = (2 << 20, 4 << 20);
/// How many slices a task may be ahead of the slowest in its process.
const MOST_SLICES_AHEAD: usize = 128;
/// A partition whose leader is away, or a task that is stuck, holds the others back for this long.
const PATIENCE: Duration = Duration::from_secs(5);
const RECHECK: Duration = Duration::from_millis(2);

/// For each of a spout's tasks in this process that has a backlog: the time of its slowest
/// partition, and when it last emitted.
pub(super) type TaskTimes = Arc<Mutex<HashMap<usize, (Option<i64>, Instant)>>>;

/// The event time that each partition of one task has reached.
pub(super) type PartitionTimes = Arc<Mutex<BTreeMap<u64, Option<i64>>>>;

pub(super) enum Next {
    Records(Arc<OwnedPartition>, Vec<RawRecord>, Arc<Vec<u8>>),
    Change(PartitionChange),
    NeedsChunk,
    /// Other tasks are behind. The task will be woken.
    Wait,
}

#[derive(Default)]
struct Queue {
    /// Each with its bytes.
    items: VecDeque<(Next, usize)>,
    bytes: usize,
    /// Whether more is to come from the broker, and since when the task has waited for it.
    has_backlog: bool,
    awaited_since: Option<Instant>,
    is_paused: bool,
}

pub(super) struct Interleaver {
    queues: BTreeMap<u64, Queue>,
    changes: VecDeque<PartitionChange>,
    times: PartitionTimes,
    flags: Arc<ReaderFlags>,
    /// At most once, what has been fetched is committed, so none of it may wait.
    may_wait: bool,
    task: usize,
    tasks: TaskTimes,
    /// The times of the latest slices, as far as they are ahead of the slowest task.
    ahead: VecDeque<Option<i64>>,
    timer: Pin<Box<Sleep>>,
}

impl Interleaver {
    pub(super) fn new(
        times: PartitionTimes,
        flags: Arc<ReaderFlags>,
        may_wait: bool,
        task: usize,
        tasks: TaskTimes,
    ) -> Self {
        Self {
            queues: BTreeMap::new(),
            changes: VecDeque::new(),
            times,
            flags,
            may_wait,
            task,
            tasks,
            ahead: VecDeque::new(),
            timer: Box::pin(tokio::time::sleep(Duration::ZERO)),
        }
    }

    pub(super) fn add(&mut self, chunk: Chunk) {
        let buffer = Arc::new(chunk.buffer);
        let mut charged = Vec::new();
        for part in chunk.parts {
            match part {
                Part::Records(owned, records) => {
                    let (queue, mut records) = (
                        self.queues.entry(owned.id).or_default(),
                        records.into_iter(),
                    );
                    while records.len() > 0 {
                        let slice = Vec::from_iter(records.by_ref().take(SLICE));
                        let mut bytes = slice
                            .iter()
                            .map(|record| size_of::<RawRecord>() + record.header_bytes())
                            .sum();
                        // Even one record keeps the whole buffer.
                        if records.len() == 0 && !charged.contains(&owned.id) {
                            charged.push(owned.id);
                            bytes += buffer.capacity();
                        }
                        queue.items.push_back((
                            Next::Records(owned.clone(), slice, buffer.clone()),
                            bytes,
                        ));
                        (queue.bytes, queue.awaited_since) = (queue.bytes + bytes, None);
                    }
                }
                Part::Change(change) => self.add_change(change),
            }
        }
        self.pause_those_ahead();
    }

    fn add_change(&mut self, change: PartitionChange) {
        match change {
            PartitionChange::Backlog(id, has_backlog) => {
                let queue = self.queues.entry(id).or_default();
                queue.has_backlog = has_backlog;
                return queue.items.push_back((Next::Change(change), 0));
            }
            PartitionChange::Assigned(ref ids) => {
                for &id in ids {
                    let queue = self.queues.entry(id).or_default();
                    *queue = Queue {
                        has_backlog: true,
                        is_paused: queue.is_paused,
                        ..Queue::default()
                    };
                }
            }
            PartitionChange::Settled(ref ids) => {
                self.queues.retain(|id, _| ids.contains(id));
                self.publish_pauses();
            }
        }
        self.changes.push_back(change);
    }

    /// Pausing throws away what the client has fetched ahead, so a partition stays paused until half
    /// of its queue has gone.
    fn pause_those_ahead(&mut self) {
        let (least, most) = WAITING_BYTES_EACH;
        let (limit, mut has_changed) = (
            (WAITING_BYTES / self.queues.len().max(1)).clamp(least, most),
            false,
        );
        for queue in self.queues.values_mut() {
            let is_paused = queue.bytes > if queue.is_paused { limit / 2 } else { limit };
            has_changed |= std::mem::replace(&mut queue.is_paused, is_paused) != is_paused;
        }
        if has_changed {
            self.publish_pauses();
        }
    }

    fn publish_pauses(&self) {
        let paused = self.queues.iter().filter(|(_, queue)| queue.is_paused);
        *self.flags.ahead.lock() = Some(paused.map(|(id, _)| *id).collect());
    }

    pub(super) fn next(&mut self, cx: &mut Context<'_>) -> Next {
        if let Some(change) = self.changes.pop_front() {
            return Next::Change(change);
        }
        let (now, times) = (Instant::now(), self.times.clone());
        let times = times.lock();
        let is_wanted = |queue: &Queue| {
            !queue.items.is_empty()
                || (self.may_wait
                    && queue.has_backlog
                    && queue.awaited_since.is_none_or(|it| now < it + PATIENCE))
        };
        // A change costs nothing, and of equal times one with records goes first.
        let rank = |id: &u64, queue: &Queue| match queue.items.front() {
            Some((Next::Change(_), _)) => (false, None, false),
            first => (true, times.get(id).copied().flatten(), first.is_none()),
        };
        let wanted = self.queues.iter().filter(|(_, queue)| is_wanted(queue));
        let Some(((is_records, time, _), id)) =
            wanted.map(|(id, queue)| (rank(id, queue), *id)).min()
        else {
            self.tasks.lock().remove(&self.task);
            self.ahead.clear();
            return Next::NeedsChunk;
        };
        let has_records = is_records && !self.queues[&id].items.is_empty();
        if has_records && self.may_wait && self.is_far_ahead(time, now) {
            self.wake_at(now + RECHECK, cx);
            return Next::Wait;
        }
        let queue = self.queues.entry(id).or_default();
        let Some((next, bytes)) = queue.items.pop_front() else {
            let until = *queue.awaited_since.get_or_insert(now) + PATIENCE;
            self.wake_at(until, cx);
            return Next::NeedsChunk;
        };
        queue.bytes -= bytes;
        if queue.is_paused {
            self.pause_those_ahead();
        }
        next
    }

    /// Tells the other tasks of the slice at `time`, and says whether it must wait for one of them.
    fn is_far_ahead(&mut self, time: Option<i64>, now: Instant) -> bool {
        let mut tasks = self.tasks.lock();
        tasks.insert(self.task, (time, now));
        let moving = tasks
            .values()
            .filter(|(_, emitted)| now < *emitted + PATIENCE);
        let slowest = moving.map(|(time, _)| *time).min().flatten();
        while self.ahead.pop_front_if(|own| *own <= slowest).is_some() {}
        let is_far_ahead = self.ahead.len() >= MOST_SLICES_AHEAD && time > slowest;
        if !is_far_ahead && time > slowest {
            self.ahead.push_back(time);
        }
        is_far_ahead
    }

    fn wake_at(&mut self, instant: Instant, cx: &mut Context<'_>) {
        self.timer.as_mut().reset(instant);
        if self.timer.as_mut().poll(cx).is_ready() {
            cx.waker().wake_by_ref();
        }
    }
}
