//! The output of a bolt whose anchoring is automatic.

use std::fmt;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use super::emitter::Emitter;
use super::port::{Component, Port};
use crate::ack::{Anchor, Root, Roots};
use crate::channel::TaskId;
use crate::task::{EmitPath, SlowEmit, StagingWriter};
use crate::tuple::Tuple;

/// The outputs of a [`BasicBolt`](crate::BasicBolt) or [`ConcurrentBolt`](crate::ConcurrentBolt):
/// an [`Output`], or with `streams(..)` a struct that has one for each stream.
#[doc(alias = "BasicOutputCollector")]
pub type Collector<C> = <C as Component>::Streams<Basic>;

/// The view of streams as [`Output`]s.
#[derive(Debug)]
pub enum Basic {}

impl Port for Basic {
    type Of<T: Tuple> = Output<T>;
}

/// One stream of a basic, concurrent or function bolt.
///
/// # Cancel safety
/// An emit waits while the queues downstream are full. If it is cancelled, its tuple is not sent
/// and nothing else is lost.
pub struct Output<T> {
    writer: StagingWriter<T, Anchor>,
    /// The current input's root, unless it has several.
    anchor: Anchor,
    /// While there are several, the writer knows of no room, so every emit takes the slow path.
    several_roots: Option<Arc<[Root]>>,
    /// Emits anchored to the current input.
    children: i64,
}

impl<T: Tuple> Output<T> {
    pub(crate) fn new(writer: StagingWriter<T, Anchor>) -> Self {
        Self {
            writer,
            anchor: Anchor::NONE,
            several_roots: None,
            children: 0,
        }
    }

    /// Emits a tuple, anchored to the input that is being executed.
    #[inline(always)]
    pub fn emit(&mut self, tuple: T) -> impl Future<Output = ()> + Send {
        let mut waiting = Some(tuple);
        poll_fn(
            #[inline(always)]
            move |cx| {
                if !self.writer.has_room() {
                    return self.poll_emit_slowly(cx, &mut waiting, None);
                }
                if let Some(tuple) = waiting.take() {
                    self.writer.push(tuple, self.anchor);
                    self.children += 1;
                }
                Poll::Ready(())
            },
        )
    }

    /// Emits a tuple that belongs to no tree: losing it replays nothing.
    #[inline]
    pub fn emit_unanchored(&mut self, tuple: T) -> impl Future<Output = ()> + Send {
        let mut waiting = Some((tuple, Anchor::NONE));
        poll_fn(move |cx| {
            let poll = self.writer.poll_emit(cx, &mut waiting);
            if self.several_roots.is_some() {
                self.writer.forget_room();
            }
            poll
        })
    }

    /// Emits an anchored tuple to one task of a bolt that has subscribed with
    /// [`direct`](crate::BoltDeclarer::direct). Naming any other task fails the input.
    #[doc(alias = "emitDirect")]
    pub fn emit_direct(&mut self, task: TaskId, tuple: T) -> impl Future<Output = ()> + Send {
        let mut waiting = Some(tuple);
        poll_fn(move |cx| self.poll_emit_slowly(cx, &mut waiting, Some(task)))
    }

    /// Gives the current input's trees a whole message timeout again, from now.
    #[doc(alias = "resetTimeout")]
    pub fn reset_timeout(&self) {
        self.writer.slow_emits.shared.renew(&self.roots());
    }

    /// A handle that emits on this stream from other tasks and threads.
    pub fn emitter(&self) -> Emitter<T> {
        Emitter::new(self.writer.slow_emits.clone())
    }

    #[cold]
    #[inline(never)]
    fn poll_emit_slowly(
        &mut self,
        cx: &mut Context<'_>,
        waiting: &mut Option<T>,
        target: Option<TaskId>,
    ) -> Poll<()> {
        let fits_ring = self.several_roots.is_none() && target.is_none();
        if fits_ring && let EmitPath::Ring = ready!(self.writer.poll_path(cx)) {
            if let Some(tuple) = waiting.take() {
                self.writer.push(tuple, self.anchor);
            }
        } else {
            let roots = self.roots();
            ready!(self.writer.poll_slow_emit(cx, || Some(SlowEmit::anchored(
                waiting.take()?,
                roots,
                target
            ))));
        }
        self.children += 1;
        Poll::Ready(())
    }

    fn roots(&self) -> Roots {
        match (&self.several_roots, self.anchor.root()) {
            (Some(roots), _) => Roots::Many(roots.clone()),
            (None, root) => root.map_or(Roots::None, Roots::One),
        }
    }

    /// For inputs with at most one root, after [`anchor_to`](Self::anchor_to) with none.
    #[inline(always)]
    pub(crate) fn anchor_to_one(&mut self, anchor: Anchor) {
        self.anchor = anchor;
    }

    pub(crate) fn anchor_to(&mut self, roots: &Roots) {
        (self.anchor, self.several_roots) = match roots {
            Roots::None => (Anchor::NONE, None),
            Roots::One(root) => (Anchor::one(*root), None),
            Roots::Many(roots) => (Anchor::NONE, Some(roots.clone())),
        };
        if self.several_roots.is_some() {
            self.writer.forget_room();
        }
        self.children = 0;
    }

    #[inline(always)]
    pub(crate) fn take_children(&mut self) -> i64 {
        std::mem::take(&mut self.children)
    }

    /// An output on the same stream, for a call that runs as a tokio task of its own.
    pub(crate) fn detached(&self) -> Self {
        Self::new(self.writer.detached())
    }
}

impl<T> fmt::Debug for Output<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Output").finish_non_exhaustive()
    }
}

/// An output that knows which input is being executed.
pub trait CurrentInput {
    /// See [`Output::reset_timeout`].
    fn reset_timeout(&self);
}

impl<T: Tuple> CurrentInput for Output<T> {
    fn reset_timeout(&self) {
        Output::reset_timeout(self);
    }
}
