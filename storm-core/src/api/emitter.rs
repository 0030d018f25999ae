//! Emitting from outside a bolt's own methods.

use std::fmt;
use std::future::poll_fn;
use std::sync::Arc;

use crate::ack::Anchor;
use crate::channel::TaskId;
use crate::task::{Anchors, Parent, SlowEmit, SlowEmitQueue, TaskEnded, Ticket};
use crate::tuple::Tuple;

/// Emits on one stream of a bolt from any tokio task or thread.
///
/// Anchors must be tickets of the task that the emitter came from. Emits wait while the queues
/// downstream are full, and are cancel-safe.
///
/// ```
/// use storm_core::prelude::*;
///
/// #[derive(Clone, Tuple)]
/// struct Job {
///     number: u64,
/// }
///
/// #[bolt(output = Job)]
/// struct Background;
///
/// impl RichBolt for Background {
///     type Input = Job;
///
///     async fn execute(&mut self, job: Job, ticket: Ticket, out: &mut RichCollector<Self>) -> Result<()> {
///         let emitter = out.emitter();
///         tokio::spawn(async move {
///             if emitter.emit(&ticket, job).await.is_ok() {
///                 ticket.ack();
///             }
///         });
///         Ok(())
///     }
/// }
/// ```
pub struct Emitter<T> {
    slow_emits: Arc<SlowEmitQueue<T, Anchor>>,
}

impl<T: Tuple> Emitter<T> {
    pub(super) fn new(slow_emits: Arc<SlowEmitQueue<T, Anchor>>) -> Self {
        Self { slow_emits }
    }

    /// Emits a tuple into every tree of its anchors.
    ///
    /// # Errors
    /// If the bolt's task has ended.
    pub async fn emit(&self, anchors: impl Anchors, tuple: T) -> Result<(), TaskEnded> {
        self.send(anchors, tuple, None).await
    }

    /// Emits a tuple that belongs to no tree.
    ///
    /// # Errors
    /// If the bolt's task has ended.
    pub async fn emit_unanchored(&self, tuple: T) -> Result<(), TaskEnded> {
        self.send(None::<&Ticket>, tuple, None).await
    }

    /// Emits to one task of a bolt that has subscribed with
    /// [`direct`](crate::BoltDeclarer::direct).
    ///
    /// # Errors
    /// If the bolt's task has ended.
    pub async fn emit_direct(
        &self,
        task: TaskId,
        anchors: impl Anchors,
        tuple: T,
    ) -> Result<(), TaskEnded> {
        self.send(anchors, tuple, Some(task)).await
    }

    /// [`emit`](Self::emit) for a plain thread, which it blocks while there is no room. Pass `None`
    /// for no anchor. In async code it could block the very task that makes room.
    ///
    /// # Errors
    /// If the bolt's task has ended.
    pub fn blocking_emit(&self, anchors: impl Anchors, tuple: T) -> Result<(), TaskEnded> {
        pollster::block_on(self.emit(anchors, tuple))
    }

    async fn send(
        &self,
        anchors: impl Anchors,
        tuple: T,
        target: Option<TaskId>,
    ) -> Result<(), TaskEnded> {
        let mut waiting = Some((anchors, tuple));
        let mut emit = || {
            let (anchors, tuple) = waiting.take()?;
            let (root, stamp) = anchors.adopt(Parent(&self.slow_emits.shared));
            Some(SlowEmit {
                tuple,
                tag: root.into(),
                stamp,
                target,
            })
        };
        poll_fn(|cx| self.slow_emits.poll_send(cx, &mut emit)).await
    }
}

impl<T> Clone for Emitter<T> {
    fn clone(&self) -> Self {
        Self {
            slow_emits: self.slow_emits.clone(),
        }
    }
}

impl<T> fmt::Debug for Emitter<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Emitter").finish_non_exhaustive()
    }
}
