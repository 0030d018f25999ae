//! The bounded queue between the program and a component's tasks.
//!
//! Unlike tokio's channel it has several readers, can be closed by a third party, and does not
//! keep its readers waiting for a writer that has only reserved a place.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, Waker};

use futures_core::Stream;
use parking_lot::Mutex;
use tokio::sync::{Semaphore, TryAcquireError};

use crate::graph::{Endpoint, EndpointQueue, Role};

pub(super) struct Queue<T> {
    capacity: usize,
    room: Semaphore,
    state: Mutex<State<T>>,
    writers: AtomicUsize,
    run: OnceLock<u64>,
}

struct State<T> {
    items: VecDeque<T>,
    is_closed: bool,
    has_reader: bool,
    readers: Vec<Waker>,
}

impl<T> Queue<T> {
    pub(super) fn new(capacity: usize) -> Arc<Self> {
        let capacity = capacity.clamp(1, Semaphore::MAX_PERMITS.min(u32::MAX as usize));
        let state = State {
            items: VecDeque::new(),
            is_closed: false,
            has_reader: false,
            readers: Vec::new(),
        };
        Arc::new(Self {
            capacity,
            room: Semaphore::new(capacity),
            state: Mutex::new(state),
            writers: AtomicUsize::new(0),
            run: OnceLock::new(),
        })
    }

    pub(super) fn capacity(&self) -> usize {
        self.capacity
    }

    /// Waits in turn for one place, or until the queue is closed.
    pub(super) async fn reserve(self: Arc<Self>) -> Places<T> {
        let count = self.room.acquire().await.map_or(0, |permit| {
            permit.forget();
            1
        });
        Places { queue: self, count }
    }

    /// `None` if there is not enough room. A closed queue refuses at the next step.
    pub(super) fn try_reserve(self: &Arc<Self>, count: usize) -> Option<Places<T>> {
        let count = match self.room.try_acquire_many(u32::try_from(count).ok()?) {
            Ok(permits) => {
                permits.forget();
                count
            }
            Err(TryAcquireError::Closed) => 0,
            Err(TryAcquireError::NoPermits) => return None,
        };
        let queue = self.clone();
        Some(Places { queue, count })
    }

    /// `None` once the queue is closed and empty.
    pub(super) fn poll_pop(&self, cx: &mut Context<'_>) -> Poll<Option<T>> {
        let mut state = self.state.lock();
        state.has_reader = true;
        let Some(item) = state.items.pop_front() else {
            if state.is_closed {
                return Poll::Ready(None);
            }
            if !state.readers.iter().any(|own| own.will_wake(cx.waker())) {
                state.readers.push(cx.waker().clone());
            }
            return Poll::Pending;
        };
        drop(state);
        self.room.add_permits(1);
        Poll::Ready(Some(item))
    }

    pub(super) fn stream(self: Arc<Self>) -> impl Stream<Item = T> {
        futures_util::stream::poll_fn(move |cx| self.poll_pop(cx))
    }

    pub(super) fn is_closed(&self) -> bool {
        self.room.is_closed()
    }

    pub(super) fn close(&self) {
        let mut state = self.state.lock();
        state.is_closed = true;
        let readers = std::mem::take(&mut state.readers);
        drop(state);
        self.room.close();
        readers.into_iter().for_each(Waker::wake);
    }

    pub(super) fn clear(&self) {
        let _dropped_unlocked = std::mem::take(&mut self.state.lock().items);
    }

    pub(super) fn endpoint(self: &Arc<Self>, kind: &'static str, role: Role) -> Option<Endpoint>
    where
        T: Send + 'static,
    {
        Some(Endpoint {
            kind,
            role,
            has_replies: false,
            remote: None,
            queue: self.clone(),
        })
    }
}

impl<T: Send> EndpointQueue for Queue<T> {
    fn run(&self) -> &OnceLock<u64> {
        &self.run
    }

    fn waiting(&self) -> usize {
        self.state.lock().items.len()
    }

    fn has_reader(&self) -> bool {
        self.state.lock().has_reader
    }

    fn close(&self) {
        Queue::close(self);
    }

    fn clear(&self) {
        Queue::clear(self);
    }
}

/// Room that has been set aside. Dropping it gives the room back.
pub(super) struct Places<T> {
    queue: Arc<Queue<T>>,
    count: usize,
}

impl<T> Places<T> {
    /// Adds the items that `wrap` makes of `payload`, one for each place. A closed queue gives
    /// the payload back.
    pub(super) fn fill<P, I>(mut self, payload: P, wrap: impl FnOnce(P) -> I) -> Result<(), P>
    where
        I: IntoIterator<Item = T>,
    {
        let mut state = self.queue.state.lock();
        if state.is_closed {
            return Err(payload);
        }
        state.items.extend(wrap(payload));
        let readers = std::mem::take(&mut state.readers);
        drop(state);
        self.count = 0;
        readers.into_iter().for_each(Waker::wake);
        Ok(())
    }
}

impl<T> Drop for Places<T> {
    fn drop(&mut self) {
        self.queue.room.add_permits(self.count);
    }
}

/// One of the program's handles. Dropping the last one closes the queue.
pub(super) struct QueueWriter<T> {
    pub(super) queue: Arc<Queue<T>>,
    is_released: bool,
}

impl<T> QueueWriter<T> {
    pub(super) fn of(queue: Arc<Queue<T>>) -> Self {
        queue.writers.fetch_add(1, Ordering::Relaxed);
        Self {
            queue,
            is_released: false,
        }
    }

    /// Stops keeping the queue open.
    pub(super) fn release(&mut self) {
        let was_released = std::mem::replace(&mut self.is_released, true);
        if !was_released && self.queue.writers.fetch_sub(1, Ordering::AcqRel) == 1 {
            self.queue.close();
        }
    }
}

impl<T> Clone for QueueWriter<T> {
    fn clone(&self) -> Self {
        Self::of(self.queue.clone())
    }
}

impl<T> Drop for QueueWriter<T> {
    fn drop(&mut self) {
        self.release();
    }
}
