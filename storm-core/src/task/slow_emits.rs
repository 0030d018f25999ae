//! The bounded queue of emits that need more than the ring offers.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::{Context, Poll, Waker};

use parking_lot::Mutex;

use super::shared::TaskShared;
use crate::channel::{Stamp, TaskId};
use crate::tuple::Tuple;
use crate::tuple::heap::budgeted_size;

/// An [`Emitter`](crate::Emitter) was used after its bolt's task had ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the bolt's task has ended")]
#[non_exhaustive]
pub struct TaskEnded;

pub(crate) struct SlowEmit<T, Tag> {
    pub(crate) tuple: T,
    pub(crate) tag: Tag,
    pub(crate) stamp: Stamp,
    pub(crate) target: Option<TaskId>,
}

/// Any task or thread can send. It is polled rather than awaited, which keeps the future of an
/// emit small enough to inline.
pub(crate) struct SlowEmitQueue<T, Tag> {
    pub(crate) shared: Arc<TaskShared>,
    capacity: usize,
    /// How much of the capacity may be used just now, here and in the ring.
    limit: AtomicUsize,
    byte_capacity: usize,
    state: Mutex<State<T, Tag>>,
}

struct State<T, Tag> {
    /// The emits, each with its size in bytes.
    queue: VecDeque<(SlowEmit<T, Tag>, usize)>,
    bytes: usize,
    /// Emits that wait for room, here or in the ring.
    waiting: Vec<Waker>,
    is_closed: bool,
}

impl<T, Tag> State<T, Tag> {
    fn wake_on_room(&mut self, waker: &Waker) {
        if !self.waiting.iter().any(|known| known.will_wake(waker)) {
            self.waiting.push(waker.clone());
        }
    }
}

impl<T, Tag> SlowEmitQueue<T, Tag> {
    pub(super) fn new(capacity: usize, byte_capacity: usize, shared: Arc<TaskShared>) -> Self {
        let state = State {
            queue: VecDeque::new(),
            bytes: 0,
            waiting: Vec::new(),
            is_closed: false,
        };
        Self {
            shared,
            capacity,
            limit: AtomicUsize::new(capacity),
            byte_capacity,
            state: Mutex::new(state),
        }
    }

    pub(crate) fn limit(&self) -> usize {
        self.limit.load(Ordering::Relaxed)
    }

    /// Only a spout lowers it, and a spout's emits run in the task that calls this.
    pub(crate) fn set_limit(&self, tuples: usize) {
        self.limit
            .store(tuples.clamp(1, self.capacity), Ordering::Relaxed);
    }

    pub(crate) fn len(&self) -> usize {
        self.state.lock().queue.len()
    }

    pub(super) fn is_over_budget(&self) -> bool {
        self.state.lock().bytes >= self.byte_capacity
    }

    /// Calls `emit` only once it has a place.
    pub(crate) fn poll_send(
        &self,
        cx: &mut Context<'_>,
        emit: impl FnOnce() -> Option<SlowEmit<T, Tag>>,
    ) -> Poll<Result<(), TaskEnded>>
    where
        T: Tuple,
    {
        let mut state = self.state.lock();
        if state.is_closed {
            return Poll::Ready(Err(TaskEnded));
        }
        if state.queue.len() >= self.limit() || state.bytes >= self.byte_capacity {
            state.wake_on_room(cx.waker());
            return Poll::Pending;
        }
        if let Some(emit) = emit() {
            let bytes = budgeted_size(&emit.tuple);
            state.bytes += bytes;
            state.queue.push_back((emit, bytes));
        }
        drop(state);
        self.shared.wake_task();
        Poll::Ready(Ok(()))
    }

    pub(super) fn wake_on_room(&self, waker: &Waker) {
        self.state.lock().wake_on_room(waker);
    }

    /// Takes up to `most` emits, and wakes every emit that waits for room.
    pub(crate) fn take(&self, most: usize) -> Vec<SlowEmit<T, Tag>> {
        let mut state = self.state.lock();
        let count = most.min(state.queue.len());
        state.bytes -= state
            .queue
            .range(..count)
            .map(|(_, bytes)| bytes)
            .sum::<usize>();
        let taken = state.queue.drain(..count).map(|(emit, _)| emit).collect();
        let waiting = std::mem::take(&mut state.waiting);
        drop(state);
        waiting.into_iter().for_each(Waker::wake);
        taken
    }

    pub(super) fn close(&self) {
        self.state.lock().is_closed = true;
        self.take(usize::MAX);
    }
}
