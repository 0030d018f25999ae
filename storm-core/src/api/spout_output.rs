//! The output of a spout.

use std::fmt;
use std::future::poll_fn;
use std::marker::PhantomData;
use std::sync::Arc;
use std::task::{Poll, ready};

use super::port::{Component, Port};
use super::spout::Spout;
use crate::channel::{Stamp, TaskId};
use crate::task::{PartitionEvent, PartitionLog, SlowEmit, StagingWriter};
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
    /// There if the stream, or a window that it feeds, has event time.
    partitions: Option<Arc<PartitionLog>>,
    /// There on a stream with a `Retry`, until the first plain `emit`.
    warn_of_untracked: Option<Warn>,
}

pub(crate) type Warn = Box<dyn FnOnce() + Send + Sync>;

impl<T: Tuple, Id> SpoutOutput<T, Id> {
    pub(crate) fn new(
        writer: StagingWriter<T, Option<Id>>,
        partitions: Option<Arc<PartitionLog>>,
        warn_of_untracked: Option<Warn>,
    ) -> Self {
        Self {
            writer,
            tracked: 0,
            warn_of_untracked,
            partitions,
        }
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

    /// Emits a tuple that has no outcome and does not count as pending. Nothing replays it if it is lost.
    #[inline(always)]
    pub fn emit_untracked(&mut self, tuple: T) -> impl Future<Output = ()> {
        let mut waiting = Some((tuple, None));
        poll_fn(move |cx| self.writer.poll_emit(cx, &mut waiting))
    }

    /// The same as [`emit_untracked`](Self::emit_untracked), under Storm's name. For at least once, call
    /// [`emit_tracked`](Self::emit_tracked). On a stream with a [`Retry`](crate::Retry) that has had no
    /// tracked emit, this gives a [`Warning`](crate::Warning).
    #[inline(always)]
    pub fn emit(&mut self, tuple: T) -> impl Future<Output = ()> {
        if self.warn_of_untracked.is_some()
            && let Some(warn) = self.warn_of_untracked.take().filter(|_| self.tracked == 0)
        {
            warn();
        }
        self.emit_untracked(tuple)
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
            stamp: Stamp::NONE,
            target: Some(task),
        };
        let mut waiting = Some(emit);
        poll_fn(|cx| self.writer.poll_slow_emit(cx, || waiting.take())).await;
        self.tracked += tracked;
    }

    /// Emits a record of one partition of the source, tracked if there is an `id`. Each partition
    /// has a watermark of its own, so records need only be in order within theirs.
    ///
    /// A partition counts from its first record, so [add](Self::add_partition) all of them before.
    #[inline(always)]
    pub fn emit_from(
        &mut self,
        partition: u64,
        tuple: T,
        id: Option<Id>,
    ) -> impl Future<Output = ()> {
        let tracked = u64::from(id.is_some());
        let mut waiting = Some((tuple, id));
        poll_fn(
            #[inline(always)]
            move |cx| {
                ready!(self.writer.poll_emit(cx, &mut waiting));
                self.tracked += tracked;
                if let Some(log) = &self.partitions {
                    let position = self.writer.position().wrapping_sub(1);
                    log.push(position, PartitionEvent::Records(partition, 1));
                }
                Poll::Ready(())
            },
        )
    }

    /// Makes the stream's watermark wait for this partition.
    pub fn add_partition(&mut self, partition: u64) {
        self.note(PartitionEvent::Added(partition));
    }

    /// Stops waiting for a partition that has ended or moved away. A task that has removed all of its
    /// partitions holds no watermark back.
    pub fn remove_partition(&mut self, partition: u64) {
        self.note(PartitionEvent::Removed(partition));
    }

    /// The highest event time that has been sent of a partition, by which a spout can choose what to
    /// read next. `None` before its first record, and without event time.
    pub fn partition_time(&self, partition: u64) -> Option<i64> {
        self.partitions
            .as_ref()?
            .times
            .lock()
            .get(&partition)
            .copied()
    }

    /// Says that no later emit has an event time before `millis`, replays aside. It raises the
    /// watermark of a stream with [event time](crate::TopologyBuilder::event_time), and never lowers it.
    pub fn emit_watermark(&mut self, millis: i64) {
        self.note(PartitionEvent::Watermark(millis));
    }

    /// Says that this task has emitted all that its source had at the start. A
    /// [table](crate::stream::KeyedStream::join_table) that it feeds is loaded then, or else when it ends.
    pub fn caught_up(&mut self) {
        self.writer.slow_emits.shared.set_caught_up(true);
    }

    /// Says whether the source has unread records of a partition, which then cannot be idle. Part of
    /// the unstable [`internal`](crate::internal).
    #[doc(hidden)]
    pub fn set_backlog(&mut self, partition: u64, has_backlog: bool) {
        self.note(PartitionEvent::Backlog(partition, has_backlog));
    }

    fn note(&self, event: PartitionEvent) {
        if let Some(log) = &self.partitions {
            log.push(self.writer.position(), event);
        }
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
