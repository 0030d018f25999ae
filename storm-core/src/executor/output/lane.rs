//! Taking one stream's tuples out of staging.

use super::{Dispatch, Load, Post};
use crate::component::staging::{self, Reader, Writer};
use crate::executor::task::Task;
use crate::tracking::{Anchor, Ledger, Roots};
use crate::tuple::Tuple;

/// How a task accounts for its tuples. A bolt passes its sums on; a spout owns its trees.
pub(in crate::executor) trait Books: Send + 'static {
    /// What an emit puts beside its tuple.
    type Tag: Send + 'static;

    /// Starts a pump, with whatever has come in.
    fn open(&mut self, ledger: &mut Ledger);

    /// How many of the `waiting` tuples, with these tags, may go now.
    fn admit<'a>(&self, waiting: usize, _tags: impl Iterator<Item = &'a Self::Tag>) -> usize {
        waiting
    }

    /// Whether one more tuple may go, whatever its tag.
    fn has_room(&self) -> bool {
        true
    }

    fn stamp(&mut self, stream: usize, tag: Self::Tag) -> Anchor;

    /// Ends a pump by emptying the ledger. The batches are sent after this.
    fn close(&mut self, ledger: &mut Ledger);
}

/// One stream, with its type erased.
pub(in crate::executor) trait Lane<K>: Send {
    /// Routes what may go now.
    fn drain(&mut self, books: &mut K, post: &mut Post);

    fn backlog(&self) -> Backlog;
}

/// What waits in staging.
#[derive(Clone, Copy)]
pub(in crate::executor) struct Backlog {
    pub(in crate::executor) is_empty: bool,
    /// How many more emits fit without waiting.
    pub(in crate::executor) room: usize,
}

pub(in crate::executor) struct StreamLane<T, K: Books> {
    reader: Reader<T, K::Tag>,
    pub(in crate::executor) dispatch: Dispatch<T>,
}

impl<T: Tuple, K: Books> StreamLane<T, K> {
    /// Large enough to spread the cost of a batch, small enough to stay in cache.
    const TUPLES_PER_TARGET: usize = 1024;
    const LARGEST_RING: usize = 4096;

    pub(in crate::executor) fn open(task: &Task, stream: usize) -> (Writer<T, K::Tag>, Self) {
        let dispatch = Dispatch::new(task, stream);
        let capacity = (Self::TUPLES_PER_TARGET * dispatch.widest_route().max(1))
            .min(Self::LARGEST_RING)
            .min(task.setup.settings.queue_size);
        let (writer, reader) = staging::open(capacity, &task.desk);
        (writer, Self { reader, dispatch })
    }

    /// Takes the tuples that may go now.
    pub(in crate::executor) fn take(&mut self, books: &mut K, post: &Post) -> Option<Load<T>> {
        let stream = self.dispatch.stream();
        if self.backlog().is_empty || !post.is_open(stream) {
            return None;
        }
        let mut load = self.dispatch.empty_load();
        let ring = &mut self.reader.ring;
        let waiting = ring.slots();
        let admitted = ring.read_chunk(waiting).map_or(0, |chunk| {
            let (front, back) = chunk.as_slices();
            books.admit(waiting, front.iter().chain(back).map(|(_, tag)| tag))
        });
        if let Ok(chunk) = ring.read_chunk(admitted) {
            let stamped = chunk
                .into_iter()
                .map(|(tuple, tag)| (tuple, books.stamp(stream, tag)));
            load.records.extend(stamped);
        }
        if admitted > 0 {
            self.reader.room.wake();
        }
        for _ in 0..self.reader.parcels.len() {
            let may_follow = admitted == waiting && books.has_room();
            let Some(parcel) = may_follow
                .then(|| self.reader.parcels.try_recv().ok())
                .flatten()
            else {
                break;
            };
            let anchor = match parcel.roots {
                Roots::None => books.stamp(stream, parcel.tag),
                roots => Anchor::of(roots, &mut load.groups),
            };
            load.push((parcel.tuple, anchor), parcel.target);
        }
        (!post.discarding).then_some(load)
    }
}

impl<T: Tuple, K: Books> Lane<K> for StreamLane<T, K> {
    fn drain(&mut self, books: &mut K, post: &mut Post) {
        if let Some(load) = self.take(books, post) {
            self.dispatch.send(load, post);
        }
    }

    fn backlog(&self) -> Backlog {
        let Reader { ring, parcels, .. } = &self.reader;
        let waiting = ring.slots().max(parcels.len());
        Backlog {
            is_empty: waiting == 0,
            room: ring.buffer().capacity().saturating_sub(waiting),
        }
    }
}
