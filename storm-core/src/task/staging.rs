//! Where emitted tuples wait until the executor routes them.
//!
//! User code borrows the [`Writer`] for as long as it runs, and the executor must be able to flush
//! whenever that code waits. So the two hold the ends of a ring. What the ring cannot say or do
//! (several anchors, a direct target, another thread) goes through a slower queue of parcels.

use std::sync::Arc;
use std::task::{Context, Poll, ready};

use super::shared::Desk;
use super::slow_emits::{Parcel, Parcels};
use crate::ack::Roots;
use crate::channel::ring;

/// Makes the two ends of one stream's staging, for `capacity` tuples.
pub(crate) fn open<T, Tag>(capacity: usize, desk: &Arc<Desk>) -> (Writer<T, Tag>, Reader<T, Tag>) {
    let (producer, ring) = ring::new(capacity);
    let parcels = Arc::new(Parcels::new(capacity, desk.clone()));
    (
        Writer::new(producer, parcels.clone()),
        Reader { ring, parcels },
    )
}

/// The executor's end. It takes the ring's tuples before the parcels, which keeps their order.
pub(crate) struct Reader<T, Tag> {
    pub(crate) ring: ring::Consumer<(T, Tag)>,
    pub(crate) parcels: Arc<Parcels<T, Tag>>,
}

impl<T, Tag> Drop for Reader<T, Tag> {
    fn drop(&mut self) {
        self.parcels.close();
    }
}

/// The end that an output holds.
pub(crate) struct Writer<T, Tag> {
    ring: ring::Producer<(T, Tag)>,
    pub(crate) parcels: Arc<Parcels<T, Tag>>,
    /// Own parcels may be waiting, and a tuple in the ring would overtake them.
    diverted: bool,
    has_yielded: bool,
}

/// Where a tuple can go now.
pub(crate) enum Way {
    Ring,
    Parcel,
}

impl<T, Tag> Writer<T, Tag> {
    fn new(ring: ring::Producer<(T, Tag)>, parcels: Arc<Parcels<T, Tag>>) -> Self {
        Self {
            ring,
            parcels,
            diverted: false,
            has_yielded: false,
        }
    }

    /// A writer for another tokio task, which sends parcels only.
    pub(crate) fn detached(&self) -> Self {
        Self::new(ring::new(0).0, self.parcels.clone())
    }

    /// The one check of the fast path. When it fails, ask [`poll_way`](Self::poll_way).
    #[inline(always)]
    pub(crate) fn has_room(&self) -> bool {
        self.ring.has_known_room()
    }

    /// Makes the next emit take the slow path.
    pub(crate) fn forget_room(&mut self) {
        self.ring.forget_room();
    }

    /// Call only when there is room in the ring.
    #[inline(always)]
    pub(crate) fn push(&mut self, tuple: T, tag: Tag) {
        self.ring.push((tuple, tag));
    }

    /// Waits for room in the ring, unless the tuple must go as a parcel.
    pub(crate) fn poll_way(&mut self, cx: &mut Context<'_>) -> Poll<Way> {
        if self.ring.capacity() == 0 || (self.diverted && self.parcels.len() > 0) {
            return Poll::Ready(Way::Parcel);
        }
        self.diverted = false;
        if self.ring.look_for_room() {
            self.has_yielded = false;
            return Poll::Ready(Way::Ring);
        }
        if std::mem::replace(&mut self.has_yielded, true) {
            // The executor runs in this same task, so it cannot make room just now.
            self.parcels.wake_on_room(cx.waker());
        } else {
            // The executor empties the ring on this `Pending`, and other tasks get their turn.
            cx.waker().wake_by_ref();
        }
        Poll::Pending
    }

    /// Calls `parcel` only once it has a place, so a cancelled emit has counted nothing.
    pub(crate) fn poll_parcel(
        &mut self,
        cx: &mut Context<'_>,
        parcel: impl FnOnce() -> Option<Parcel<T, Tag>>,
    ) -> Poll<()> {
        self.diverted = true;
        self.ring.forget_room();
        // Only a call that is being cancelled outlives its task.
        self.parcels.poll_send(cx, parcel).map(drop)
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
        match ready!(self.poll_way(cx)) {
            Way::Ring => self.poll_emit(cx, waiting),
            Way::Parcel => self.poll_parcel(cx, || {
                let (tuple, tag) = waiting.take()?;
                Some(Parcel {
                    tuple,
                    tag,
                    roots: Roots::None,
                    target: None,
                })
            }),
        }
    }
}
