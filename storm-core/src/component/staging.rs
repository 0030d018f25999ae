//! Where emitted tuples wait until the executor routes them.
//!
//! User code borrows the [`Writer`] for as long as it runs, and the executor must be able to flush
//! whenever that code waits. So the two hold the ends of a ring. What the ring cannot say or do
//! (several anchors, a direct target, another thread) goes through a slower queue of parcels.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;

use futures_util::task::AtomicWaker;
use rtrb::RingBuffer;
use tokio::sync::mpsc;

use super::{TaskEnded, TaskId};
use crate::tracking::{Anchor, Desk, Roots};

/// An emit that needs more than the ring offers.
pub(crate) struct Parcel<T, Tag> {
    pub(crate) tuple: T,
    pub(crate) tag: Tag,
    /// Stands in for the tag of a bolt's tuple.
    pub(crate) roots: Roots,
    pub(crate) target: Option<TaskId>,
}

impl<T> Parcel<T, Anchor> {
    pub(crate) fn anchored(tuple: T, roots: Roots, target: Option<TaskId>) -> Self {
        Self {
            tuple,
            tag: Anchor::NONE,
            roots,
            target,
        }
    }
}

/// Makes the two ends of one stream's staging, for `capacity` tuples.
pub(crate) fn open<T, Tag>(capacity: usize, desk: &Arc<Desk>) -> (Writer<T, Tag>, Reader<T, Tag>) {
    let (producer, consumer) = RingBuffer::new(capacity);
    let (queue, parcels) = mpsc::channel(capacity);
    let room = Arc::new(AtomicWaker::new());
    let writer = Writer {
        ring: producer,
        diverted: false,
        room: room.clone(),
        courier: Courier {
            queue,
            desk: desk.clone(),
        },
    };
    let reader = Reader {
        ring: consumer,
        parcels,
        room,
    };
    (writer, reader)
}

/// The executor's end. It takes the ring's tuples before the parcels, which keeps their order.
pub(crate) struct Reader<T, Tag> {
    pub(crate) ring: rtrb::Consumer<(T, Tag)>,
    pub(crate) parcels: mpsc::Receiver<Parcel<T, Tag>>,
    pub(crate) room: Arc<AtomicWaker>,
}

/// Sends parcels, from any task or thread.
pub(crate) struct Courier<T, Tag> {
    queue: mpsc::Sender<Parcel<T, Tag>>,
    pub(crate) desk: Arc<Desk>,
}

impl<T, Tag> Courier<T, Tag> {
    /// Makes the parcel only once it has a place, so a cancelled send has counted nothing.
    pub(crate) async fn send(
        &self,
        parcel: impl FnOnce() -> Parcel<T, Tag>,
    ) -> Result<(), TaskEnded> {
        let place = self.queue.reserve().await.map_err(|_| TaskEnded)?;
        place.send(parcel());
        self.desk.wake_task();
        Ok(())
    }
}

impl<T, Tag> Clone for Courier<T, Tag> {
    fn clone(&self) -> Self {
        Self {
            queue: self.queue.clone(),
            desk: self.desk.clone(),
        }
    }
}

/// The end that an output holds.
pub(crate) struct Writer<T, Tag> {
    ring: rtrb::Producer<(T, Tag)>,
    /// Own parcels may be waiting, and a tuple in the ring would overtake them.
    diverted: bool,
    room: Arc<AtomicWaker>,
    pub(crate) courier: Courier<T, Tag>,
}

impl<T, Tag> Writer<T, Tag> {
    /// A writer for another tokio task, which sends parcels only.
    pub(crate) fn detached(&self) -> Self {
        Self {
            ring: RingBuffer::new(0).0,
            diverted: true,
            room: self.room.clone(),
            courier: self.courier.clone(),
        }
    }

    #[inline(always)]
    pub(crate) fn has_room(&self) -> bool {
        !self.diverted && !self.ring.is_full()
    }

    /// Call only when [`has_room`](Self::has_room).
    #[inline(always)]
    pub(crate) fn push(&mut self, tuple: T, tag: Tag) {
        let pushed = self.ring.push((tuple, tag));
        debug_assert!(pushed.is_ok(), "the caller has checked for room");
    }

    /// Waits for room in the ring. `false` means that the tuple must go as a parcel instead.
    pub(crate) async fn wait_for_room(&mut self) -> bool {
        if self.diverted {
            let queue = &self.courier.queue;
            if self.ring.is_abandoned() || queue.capacity() < queue.max_capacity() {
                return false;
            }
            self.diverted = false;
        }
        if self.ring.is_full() {
            // The executor empties the ring on this `Pending`, and other tasks get their turn.
            tokio::task::yield_now().await;
        }
        poll_fn(move |cx| {
            self.room.register(cx.waker());
            match self.ring.is_full() {
                true => Poll::Pending,
                false => Poll::Ready(true),
            }
        })
        .await
    }

    pub(crate) async fn send_parcel(&mut self, parcel: impl FnOnce() -> Parcel<T, Tag>) {
        self.diverted = true;
        // Only a call that is being cancelled outlives its task.
        let _ = self.courier.send(parcel).await;
    }

    #[inline(always)]
    pub(crate) async fn emit(&mut self, tuple: T, tag: Tag) {
        if self.has_room() {
            self.push(tuple, tag);
        } else {
            Box::pin(self.push_when_ready(tuple, tag)).await;
        }
    }

    /// The slow way to [`push`](Self::push).
    pub(crate) async fn push_when_ready(&mut self, tuple: T, tag: Tag) {
        if self.wait_for_room().await {
            return self.push(tuple, tag);
        }
        self.send_parcel(|| Parcel {
            tuple,
            tag,
            roots: Roots::None,
            target: None,
        })
        .await;
    }
}
