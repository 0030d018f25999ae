//! The output of a bolt that names its anchors.

use std::fmt;
use std::future::poll_fn;
use std::task::{Context, Poll, ready};

use super::emitter::Emitter;
use super::port::{Component, Port};
use crate::ack::Anchor;
use crate::channel::TaskId;
use crate::inline_poll::inline_poll;
use crate::task::{Anchors, EmitPath, Parent, SlowEmit, StagingWriter};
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
    writer: StagingWriter<T, Anchor>,
}

impl<T: Tuple> RichOutput<T> {
    pub(crate) fn new(writer: StagingWriter<T, Anchor>) -> Self {
        Self { writer }
    }

    /// Emits a tuple into every tree of its anchors. If it fails, they all do.
    #[inline(always)]
    pub fn emit(&mut self, anchors: impl Anchors, tuple: T) -> impl Future<Output = ()> {
        let mut waiting = Some((anchors, tuple));
        inline_poll(
            #[inline(always)]
            move |cx| {
                // The place is secured first, so that a cancelled emit has counted nothing.
                if !self.writer.has_room()
                    && matches!(ready!(self.writer.poll_path(cx)), EmitPath::SlowQueue)
                {
                    return self.poll_slow_emit(cx, &mut waiting, None);
                }
                if let Some((anchors, tuple)) = waiting.take() {
                    // A stream with event time has no ring, so there is no stamp to keep.
                    let (root, _) = anchors.adopt(Parent(&self.writer.slow_emits.shared));
                    self.writer.push(tuple, root.into());
                }
                Poll::Ready(())
            },
        )
    }

    /// Emits a tuple that belongs to no tree: losing it replays nothing.
    #[inline]
    pub fn emit_unanchored(&mut self, tuple: T) -> impl Future<Output = ()> + Send {
        let mut waiting = Some((tuple, Anchor::NONE));
        poll_fn(move |cx| self.writer.poll_emit(cx, &mut waiting))
    }

    /// Emits to one task of a bolt that has subscribed with
    /// [`direct`](crate::BoltDeclarer::direct). Naming any other task fails the anchors.
    #[doc(alias = "emitDirect")]
    pub fn emit_direct(
        &mut self,
        task: TaskId,
        anchors: impl Anchors,
        tuple: T,
    ) -> impl Future<Output = ()> {
        let mut waiting = Some((anchors, tuple));
        poll_fn(move |cx| self.poll_slow_emit(cx, &mut waiting, Some(task)))
    }

    /// See [`Output::watermark`](crate::Output::watermark). An input's time is on its ticket.
    pub fn watermark(&self) -> Option<i64> {
        self.writer.slow_emits.shared.time.watermark()
    }

    /// A handle that emits on this stream from other tasks and threads.
    pub fn emitter(&self) -> Emitter<T> {
        Emitter::new(self.writer.slow_emits.clone())
    }

    #[inline(never)]
    fn poll_slow_emit(
        &mut self,
        cx: &mut Context<'_>,
        waiting: &mut Option<(impl Anchors, T)>,
        target: Option<TaskId>,
    ) -> Poll<()> {
        let shared = self.writer.slow_emits.shared.clone();
        self.writer.poll_slow_emit(cx, || {
            let (anchors, tuple) = waiting.take()?;
            let (root, stamp) = anchors.adopt(Parent(&shared));
            Some(SlowEmit {
                tuple,
                tag: root.into(),
                stamp,
                target,
            })
        })
    }
}

impl<T> fmt::Debug for RichOutput<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RichOutput").finish_non_exhaustive()
    }
}
