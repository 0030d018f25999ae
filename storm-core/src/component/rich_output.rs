//! The output of a bolt that names its anchors.

use std::fmt;

use super::staging::{Parcel, Writer};
use super::{Component, Emitter, Port, TaskId};
use crate::tracking::{Anchor, Anchors, Parent, Roots};
use crate::tuple::Tuple;

/// The outputs of a [`RichBolt`](crate::RichBolt): a [`RichOutput`], or with `streams(..)` a
/// struct that has one for each stream.
#[doc(alias = "OutputCollector")]
pub type RichCollector<C> = <C as Component>::Streams<Rich>;

/// The view of streams as [`RichOutput`]s.
#[derive(Debug)]
pub enum Rich {}

impl Port for Rich {
    type Of<T: Tuple> = RichOutput<T>;
}

/// One stream of a rich bolt.
///
/// # Cancel safety
/// An emit waits while the queues downstream are full. If it is cancelled, its tuple is not sent
/// and nothing else is lost.
pub struct RichOutput<T> {
    writer: Writer<T, Anchor>,
}

impl<T: Tuple> RichOutput<T> {
    pub(crate) fn new(writer: Writer<T, Anchor>) -> Self {
        Self { writer }
    }

    /// Emits a tuple into every tree of its anchors. If it fails, they all do.
    #[inline]
    pub async fn emit(&mut self, anchors: impl Anchors, tuple: T) {
        // The place is secured first, so that a cancelled emit has counted nothing.
        let fits_ring = anchors.has_at_most_one_root()
            && (self.writer.has_room() || Box::pin(self.writer.wait_for_room()).await);
        if !fits_ring {
            return Box::pin(self.send_parcel(anchors, tuple, None)).await;
        }
        let anchor = match anchors.adopt(Parent(&self.writer.courier.desk)) {
            Roots::One(root) => Anchor::one(root),
            _ => Anchor::NONE,
        };
        self.writer.push(tuple, anchor);
    }

    /// Emits a tuple that belongs to no tree: losing it replays nothing.
    #[inline]
    pub async fn emit_unanchored(&mut self, tuple: T) {
        self.writer.emit(tuple, Anchor::NONE).await;
    }

    /// Emits to one task of a bolt that has subscribed with
    /// [`direct`](crate::BoltDeclarer::direct). Naming any other task fails the anchors.
    #[doc(alias = "emitDirect")]
    pub async fn emit_direct(&mut self, task: TaskId, anchors: impl Anchors, tuple: T) {
        self.send_parcel(anchors, tuple, Some(task)).await;
    }

    /// A handle that emits on this stream from other tasks and threads.
    pub fn emitter(&self) -> Emitter<T> {
        Emitter::new(self.writer.courier.clone())
    }

    async fn send_parcel(&mut self, anchors: impl Anchors, tuple: T, target: Option<TaskId>) {
        let desk = self.writer.courier.desk.clone();
        let parcel = || Parcel::anchored(tuple, anchors.adopt(Parent(&desk)), target);
        self.writer.send_parcel(parcel).await;
    }
}

impl<T> fmt::Debug for RichOutput<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RichOutput").finish_non_exhaustive()
    }
}
