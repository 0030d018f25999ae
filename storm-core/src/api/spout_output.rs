//! The output of a spout.

use std::fmt;
use std::future::poll_fn;
use std::marker::PhantomData;
use std::task::{Poll, ready};

use super::port::{Component, Port};
use super::spout::Spout;
use crate::channel::TaskId;
use crate::task::{SlowEmit, StagingWriter};
use crate::tuple::Tuple;

/// The outputs of a [`Spout`]: a [`SpoutOutput`], or with `streams(..)` a struct that has one for
/// each stream.
#[doc(alias = "SpoutOutputCollector")]
pub type SpoutCollector<S> = <S as Component>::Streams<Tracking<<S as Spout>::Id>>;

/// The view of streams as [`SpoutOutput`]s.
#[derive(Debug)]
pub struct Tracking<Id>(PhantomData<Id>);

impl<Id: Send + 'static> Port for Tracking<Id> {
    type Of<T: Tuple> = SpoutOutput<T, Id>;
}

/// One stream of a spout whose message ids are `Id`.
///
/// # Cancel safety
/// An emit waits while the queues downstream are full. If it is cancelled, its tuple is not sent
/// and nothing else is lost.
pub struct SpoutOutput<T, Id = ()> {
    writer: StagingWriter<T, Option<Id>>,
    tracked: u64,
}

impl<T: Tuple, Id> SpoutOutput<T, Id> {
    pub(crate) fn new(writer: StagingWriter<T, Option<Id>>) -> Self {
        Self { writer, tracked: 0 }
    }

    /// Emits a tuple that is not tracked: it has no outcome, and does not count as pending.
    #[inline(always)]
    pub fn emit(&mut self, tuple: T) -> impl Future<Output = ()> {
        let mut waiting = Some((tuple, None));
        poll_fn(move |cx| self.writer.poll_emit(cx, &mut waiting))
    }

    /// Emits the root of a tree. The spout gets `id` back exactly once, in `ack` or `fail`.
    #[inline(always)]
    pub fn emit_tracked(&mut self, tuple: T, id: Id) -> impl Future<Output = ()> {
        let mut waiting = Some((tuple, Some(id)));
        poll_fn(
            #[inline(always)]
            move |cx| {
                ready!(self.writer.poll_emit(cx, &mut waiting));
                self.tracked += 1;
                Poll::Ready(())
            },
        )
    }

    /// Emits to one task of a bolt that has subscribed with
    /// [`direct`](crate::BoltDeclarer::direct), tracked if there is an `id`. Naming any other task
    /// fails the tuple.
    #[doc(alias = "emitDirect")]
    pub async fn emit_direct(&mut self, task: TaskId, tuple: T, id: Option<Id>) {
        let tracked = u64::from(id.is_some());
        let emit = SlowEmit {
            tuple,
            tag: id,

            target: Some(task),
        };
        let mut waiting = Some(emit);
        poll_fn(|cx| self.writer.poll_slow_emit(cx, || waiting.take())).await;
        self.tracked += tracked;
    }

    #[inline(always)]
    pub(crate) fn is_over_budget(&self) -> bool {
        self.writer.is_over_budget()
    }

    /// How many tracked emits there have ever been.
    #[inline(always)]
    pub(crate) fn tracked(&self) -> u64 {
        self.tracked
    }
}

impl<T, Id> fmt::Debug for SpoutOutput<T, Id> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SpoutOutput").finish_non_exhaustive()
    }
}
