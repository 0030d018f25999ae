//! Where emitted tuples wait until the executor routes them.
//!
//! User code borrows the [`StagingWriter`] for as long as it runs, and the executor must be able to
//! pump whenever that code waits. So the two hold the ends of a ring. A direct emit, or one from
//! another task or thread, goes through a slower queue.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, ready};

use super::shared::TaskShared;
use super::slow_emits::{SlowEmit, SlowEmitQueue};
use crate::channel::{Stamp, ring};
use crate::tuple::Tuple;
use crate::tuple::heap::{budgeted_size, can_have_size};

/// Makes the two ends of one stream's staging, for `capacity` tuples. The tuple that reaches
/// `byte_capacity` is the last to get in, so one of any size passes.
pub(crate) fn open<T: Tuple, Tag>(
    capacity: usize,
    byte_capacity: usize,
    shared: &Arc<TaskShared>,
) -> (StagingWriter<T, Tag>, StagingReader<T, Tag>) {
    let (producer, ring) = ring::new(capacity);
    let slow_emits = Arc::new(SlowEmitQueue::new(capacity, byte_capacity, shared.clone()));
    let writer = StagingWriter::new(producer, byte_capacity, slow_emits.clone());
    let is_ring_over_budget = writer.is_over_budget.clone();
    (
        writer,
        StagingReader {
            ring,
            slow_emits,
            is_ring_over_budget,
        },
    )
}

/// The executor's end. It empties the ring before the slow queue, which keeps the tuples in order.
pub(crate) struct StagingReader<T, Tag> {
    pub(crate) ring: ring::Consumer<(T, Tag)>,
    pub(crate) slow_emits: Arc<SlowEmitQueue<T, Tag>>,
    is_ring_over_budget: Arc<AtomicBool>,
}

impl<T, Tag> StagingReader<T, Tag> {
    /// Whether an emit would have to wait for the bytes that are staged.
    pub(crate) fn is_over_budget(&self) -> bool {
        (self.is_ring_over_budget.load(Ordering::Relaxed) && self.ring.len() > 0)
            || self.slow_emits.is_over_budget()
    }
}

impl<T, Tag> Drop for StagingReader<T, Tag> {
    fn drop(&mut self) {
        self.slow_emits.close();
    }
}

/// The end that an output holds.
pub(crate) struct StagingWriter<T, Tag> {
    ring: ring::Producer<(T, Tag)>,
    pub(crate) slow_emits: Arc<SlowEmitQueue<T, Tag>>,
    /// Set while this writer may have emits in the slow queue, which one in the ring would
    /// overtake.
    diverted: bool,
    has_yielded: bool,
    /// How many of its emits have taken the slow queue. It wraps around.
    slow_count: usize,
    /// The stamp of a call that runs as a tokio task of its own.
    pub(crate) own_stamp: Option<Stamp>,
    /// What has been pushed since the ring was last seen empty.
    bytes: usize,
    byte_capacity: usize,
    /// Tells the reader that `bytes` has reached that.
    is_over_budget: Arc<AtomicBool>,
}

/// Where a tuple can go now.
pub(crate) enum EmitPath {
    Ring,
    SlowQueue,
}

impl<T: Tuple, Tag> StagingWriter<T, Tag> {
    fn new(
        ring: ring::Producer<(T, Tag)>,
        byte_capacity: usize,
        slow_emits: Arc<SlowEmitQueue<T, Tag>>,
    ) -> Self {
        Self {
            ring,
            slow_emits,
            diverted: false,
            has_yielded: false,
            slow_count: 0,
            own_stamp: None,
            bytes: 0,
            byte_capacity,
            is_over_budget: Arc::default(),
        }
    }

    /// The writer of a component that declares no stream, and so can never emit.
    pub(crate) fn unread(shared: &Arc<TaskShared>) -> Self {
        open(1, 0, shared).0
    }

    /// A writer for another tokio task. It has no ring, and uses only the slow queue.
    pub(crate) fn detached(&self) -> Self {
        Self::new(ring::new(0).0, self.byte_capacity, self.slow_emits.clone())
    }

    /// How many emits it has made. It wraps around.
    pub(crate) fn position(&self) -> usize {
        self.ring.pushed().wrapping_add(self.slow_count)
    }

    /// The stamp of the call that is in progress.
    pub(crate) fn stamp(&self) -> Stamp {
        (self.own_stamp).unwrap_or_else(|| self.slow_emits.shared.time.stamp())
    }

    /// The one check of the fast path. When it fails, ask [`poll_path`](Self::poll_path).
    #[inline(always)]
    pub(crate) fn has_room(&self) -> bool {
        self.ring.has_known_room()
    }

    /// Call only when there is room in the ring.
    #[inline(always)]
    pub(crate) fn push(&mut self, tuple: T, tag: Tag) {
        let bytes = budgeted_size(&tuple);
        self.ring.push((tuple, tag));
        if bytes != 0 {
            self.bytes += bytes;
            if self.bytes >= self.byte_capacity {
                self.ring.forget_room();
                self.is_over_budget.store(true, Ordering::Relaxed);
            }
        }
    }

    /// Whether the next emit must wait for the bytes in the ring. It is a constant for small
    /// tuples without heap.
    #[inline(always)]
    pub(crate) fn is_over_budget(&self) -> bool {
        can_have_size::<T>() && self.bytes >= self.byte_capacity && !self.ring.is_empty()
    }

    /// Waits for room in the ring, unless the tuple must take the slow queue.
    pub(crate) fn poll_path(&mut self, cx: &mut Context<'_>) -> Poll<EmitPath> {
        if self.ring.capacity() == 0 || (self.diverted && self.slow_emits.len() > 0) {
            return Poll::Ready(EmitPath::SlowQueue);
        }
        self.diverted = false;
        if self.ring.is_empty() {
            self.bytes = 0;
            self.is_over_budget.store(false, Ordering::Relaxed);
        }
        if self.bytes < self.byte_capacity && self.ring.look_for_room(self.slow_emits.limit()) {
            self.has_yielded = false;
            return Poll::Ready(EmitPath::Ring);
        }
        if std::mem::replace(&mut self.has_yielded, true) {
            // The executor runs in this same task, so it cannot make room just now.
            self.slow_emits.wake_on_room(cx.waker());
        } else {
            // The executor empties the ring on this `Pending`, and other tasks get their turn.
            cx.waker().wake_by_ref();
        }
        Poll::Pending
    }

    /// Calls `emit` only once it has a place, so a cancelled emit has counted nothing.
    pub(crate) fn poll_slow_emit(
        &mut self,
        cx: &mut Context<'_>,
        emit: impl FnOnce() -> Option<SlowEmit<T, Tag>>,
    ) -> Poll<()> {
        self.diverted = true;
        self.ring.forget_room();
        // `TaskEnded` is ignored: once the task has ended, only a call that is being cancelled can
        // still emit.
        let counted = || emit().inspect(|_| self.slow_count = self.slow_count.wrapping_add(1));
        self.slow_emits.poll_send(cx, counted).map(drop)
    }

    /// Takes the tuple out of `waiting` and stages it, once there is room.
    #[inline(always)]
    pub(crate) fn poll_emit(
        &mut self,
        cx: &mut Context<'_>,
        waiting: &mut Option<(T, Tag)>,
    ) -> Poll<()> {
        if !self.has_room() {
            return self.poll_emit_slowly(cx, waiting);
        }
        if let Some((tuple, tag)) = waiting.take() {
            self.push(tuple, tag);
        }
        Poll::Ready(())
    }

    #[cold]
    #[inline(never)]
    fn poll_emit_slowly(
        &mut self,
        cx: &mut Context<'_>,
        waiting: &mut Option<(T, Tag)>,
    ) -> Poll<()> {
        let stamp = self.stamp();
        match ready!(self.poll_path(cx)) {
            EmitPath::Ring => self.poll_emit(cx, waiting),
            EmitPath::SlowQueue => self.poll_slow_emit(cx, || {
                let (tuple, tag) = waiting.take()?;
                Some(SlowEmit {
                    tuple,
                    tag,
                    stamp,
                    target: None,
                })
            }),
        }
    }
}
