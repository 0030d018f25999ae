//! What the builder asks of a component: a way to make it, and a way to start its tasks.

use std::sync::Arc;

use futures_core::future::BoxFuture;

use super::task::Task;
use super::{LateStream, TaskFuture};
use crate::api::{Component, TaskContext};
use crate::error::Result;
use crate::graph::ComponentSpec;

/// Any kind of bolt. `Kind` is inferred from the trait that the type implements.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a bolt",
    label = "implement `BasicBolt`, `RichBolt` or `ConcurrentBolt` for it",
    note = "a `#[bolt]` function is passed by calling it: `double()`",
    note = "in place of a closure, write a `#[bolt] async fn`, or use operators: `t.stream_of(&words).for_each(..)`"
)]
pub trait Bolt<Kind>: Component {
    /// What the bolt takes.
    type Input: Send + 'static;

    #[doc(hidden)]
    const CONCURRENT: bool = false;

    #[doc(hidden)]
    const TICKETS: bool = false;

    /// Notes what this kind of bolt asks of the topology.
    #[doc(hidden)]
    fn describe(_spec: &mut ComponentSpec) {}

    #[doc(hidden)]
    fn launcher(factory: Factory<Self>) -> Launcher;
}

/// The kind of a [`BasicBolt`](crate::BasicBolt).
#[derive(Debug)]
pub enum BasicKind {}

/// The kind of a [`RichBolt`](crate::RichBolt).
#[derive(Debug)]
pub enum RichKind {}

/// The kind of a [`ConcurrentBolt`](crate::ConcurrentBolt).
#[derive(Debug)]
pub enum ConcurrentKind {}

/// The kind of an [`ExternalBolt`](crate::internal::ExternalBolt).
#[derive(Debug)]
pub enum ExternalKind {}

pub(crate) enum SpoutKind {}

/// The tasks of a batch spout that emit.
pub(crate) enum EmitterKind {}

pub(crate) trait Launch<Kind>: Sized {
    fn launcher(factory: Factory<Self>) -> Launcher;
}

/// Makes a task's component, at the start and after each restart.
pub struct Factory<C>(Arc<dyn Fn(TaskContext) -> BoxFuture<'static, Result<C>> + Send + Sync>);

impl<C: 'static> Factory<C> {
    pub(crate) fn new<F>(make: impl Fn(TaskContext) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<C>> + Send + 'static,
    {
        Self(Arc::new(move |cx| Box::pin(make(cx))))
    }

    pub(crate) async fn make(&self, cx: &TaskContext) -> Result<C> {
        (self.0)(cx.clone()).await
    }

    /// A factory of what `wrap` makes of each component.
    pub(crate) fn map<D: 'static>(self, wrap: fn(C) -> D) -> Factory<D> {
        Factory::new(move |cx| {
            let made = (self.0)(cx);
            async move { made.await.map(wrap) }
        })
    }
}

impl<C> Clone for Factory<C> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<C> std::fmt::Debug for Factory<C> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Factory")
    }
}

/// Starts a component's tasks. Nothing outside this crate can make one, which seals [`Bolt`].
pub struct Launcher {
    pub(super) start: Box<dyn Fn(Task) -> TaskFuture + Send + Sync>,
    /// The streams of late inputs that the builder has added to a bolt with windows.
    pub(crate) late_streams: Vec<LateStream>,
}

impl Launcher {
    pub(super) fn new(start: impl Fn(Task) -> TaskFuture + Send + Sync + 'static) -> Self {
        Self {
            start: Box::new(start),
            late_streams: Vec::new(),
        }
    }
}

impl std::fmt::Debug for Launcher {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Launcher")
    }
}
