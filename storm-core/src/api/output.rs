//! The output of a bolt whose anchoring is automatic.

use std::fmt;
use std::future::poll_fn;
use std::task::{Context, Poll, ready};

use super::emitter::Emitter;
use super::port::{Component, Port};
use crate::ack::Anchor;
use crate::channel::{Stamp, TaskId};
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
    /// The root of the input that is being executed.
    anchor: Anchor,
    /// The emits since the last [`swap_anchor`](Self::swap_anchor), which alone resets this.
    children: i64,
}

impl<T: Tuple> Output<T> {
    pub(crate) fn new(writer: StagingWriter<T, Anchor>) -> Self {
        Self {
            writer,
            anchor: Anchor::NONE,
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

    /// Like [`emit`](Self::emit), but gives the tuple back if that might have to wait.
    #[inline(always)]
    pub(crate) fn try_emit(&mut self, tuple: T) -> Option<T> {
        if !self.writer.has_room() {
            return Some(tuple);
        }
        self.writer.push(tuple, self.anchor);
        self.children += 1;
        None
    }

    /// Emits a tuple that belongs to no tree: losing it replays nothing.
    #[inline]
    pub fn emit_unanchored(&mut self, tuple: T) -> impl Future<Output = ()> + Send {
        let mut waiting = Some((tuple, Anchor::NONE));
        poll_fn(move |cx| self.writer.poll_emit(cx, &mut waiting))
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
        self.writer
            .slow_emits
            .shared
            .renew(self.anchor.root().as_slice());
    }

    /// The event time of the input, window or timer that is being handled, in milliseconds since the
    /// Unix epoch. Emits inherit it. `None` without [event time](crate::TopologyBuilder::event_time).
    pub fn event_time(&self) -> Option<i64> {
        self.writer.stamp().time()
    }

    /// The task's watermark: only late records and replays will still have an earlier time. `None`
    /// until every source has one.
    pub fn watermark(&self) -> Option<i64> {
        self.writer.slow_emits.shared.time.watermark()
    }

    /// Whether what is being handled is an *update*, or descends from one: a window that fires for a
    /// late record or a replay, and so replaces any earlier result with the same key and bounds.
    pub fn is_update(&self) -> bool {
        self.writer.stamp().is_update()
    }

    /// A handle that emits on this stream from other tasks and threads. Its emits are not anchored to the
    /// input, so one that fails is not replayed. For that, write a [`RichBolt`](crate::RichBolt).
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
        let (tag, stamp) = (self.anchor, self.writer.stamp());
        if target.is_none()
            && let EmitPath::Ring = ready!(self.writer.poll_path(cx))
        {
            if let Some(tuple) = waiting.take() {
                self.writer.push(tuple, tag);
            }
        } else {
            let emit = || {
                waiting.take().map(|tuple| SlowEmit {
                    tuple,
                    tag,
                    stamp,
                    target,
                })
            };
            ready!(self.writer.poll_slow_emit(cx, emit));
        }
        self.children += 1;
        Poll::Ready(())
    }

    /// Anchors the emits that follow, and gives the number of those since the last call.
    #[inline(always)]
    pub(crate) fn swap_anchor(&mut self, anchor: Anchor) -> i64 {
        self.anchor = anchor;
        std::mem::take(&mut self.children)
    }

    /// Sets the event time of a [`detached`](Self::detached) output.
    pub(crate) fn set_stamp(&mut self, stamp: Stamp) {
        self.writer.own_stamp = Some(stamp);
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
