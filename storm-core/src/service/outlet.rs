//! Taking tuples out of a topology.

use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::{Context, Poll, ready};

use futures_core::Stream;

use super::queue::Queue;
use crate::api::{RichBolt, RichCollector, one_stream_component};
use crate::builder::{BoltDeclarer, TopologyBuilder};
use crate::error::Result;
use crate::graph::Role;
use crate::runtime::RichKind;
use crate::task::Ticket;
use crate::tuple::NoOutput;

impl TopologyBuilder {
    /// Adds a bolt that passes its inputs to `outlet`. Subscribe it like any other.
    pub fn outlet<T: Send + 'static>(
        &mut self,
        id: impl Into<String>,
        outlet: &Outlet<T>,
    ) -> BoltDeclarer<'_, OutletBolt<T>, RichKind> {
        outlet.feed().declare(self, id.into())
    }
}

/// What a bolt needs to fill an outlet.
pub(crate) struct OutletFeed<T> {
    queue: Arc<Queue<(T, Ticket)>>,
    feeders: Arc<AtomicUsize>,
}

impl<T: Send + 'static> OutletFeed<T> {
    pub(crate) fn declare(
        self,
        builder: &mut TopologyBuilder,
        id: String,
    ) -> BoltDeclarer<'_, OutletBolt<T>, RichKind> {
        let Self { queue, feeders } = self;
        let endpoint = queue.endpoint("an outlet", Role::Bolt);

        feeders.fetch_add(1, Ordering::Relaxed);
        let ended_tasks = Arc::<AtomicUsize>::default();
        builder
            .bolt_with(id, move |cx| {
                std::future::ready(Ok(OutletBolt {
                    queue: queue.clone(),
                    feeders: feeders.clone(),
                    ended_tasks: ended_tasks.clone(),
                    tasks: cx.task_count(),
                }))
            })
            .change(|spec| spec.endpoint = endpoint)
    }
}

/// The tuples that reach the bolt of [`TopologyBuilder::outlet`], as a [`Stream`]. Each is acked
/// as it is read; to decide later, read [`with_tickets`](Self::with_tickets).
///
/// The stream ends when the bolt or the topology has. An outlet that is not read holds the
/// topology back, and its tuples time out. One that is dropped fails them.
pub struct Outlet<T>(TicketOutlet<T>);

impl<T> Outlet<T> {
    pub(crate) fn feed(&self) -> OutletFeed<T> {
        OutletFeed {
            queue: self.0.queue.clone(),
            feeders: self.0.feeders.clone(),
        }
    }

    /// An outlet where `capacity` tuples, and at least one, can wait to be read.
    pub fn new(capacity: usize) -> Self {
        Self(TicketOutlet {
            queue: Queue::new(capacity),
            feeders: Arc::default(),
        })
    }

    /// The next tuple, or `None` at the end. It is cancel-safe.
    pub async fn recv(&mut self) -> Option<T> {
        poll_fn(|cx| Pin::new(&mut *self).poll_next(cx)).await
    }

    /// Leaves acking to the reader.
    pub fn with_tickets(self) -> TicketOutlet<T> {
        self.0
    }
}

impl<T> Stream for Outlet<T> {
    type Item = T;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<T>> {
        let next = ready!(Pin::new(&mut self.0).poll_next(cx));
        Poll::Ready(next.map(|(tuple, ticket)| {
            ticket.ack();
            tuple
        }))
    }
}

/// An [`Outlet`] that gives each tuple with the [`Ticket`] to ack or fail it by.
pub struct TicketOutlet<T> {
    queue: Arc<Queue<(T, Ticket)>>,
    /// The bolts that may still add to the queue.
    feeders: Arc<AtomicUsize>,
}

impl<T> TicketOutlet<T> {
    /// The next tuple, or `None` at the end. It is cancel-safe.
    pub async fn recv(&mut self) -> Option<(T, Ticket)> {
        poll_fn(|cx| Pin::new(&mut *self).poll_next(cx)).await
    }
}

impl<T> Stream for TicketOutlet<T> {
    type Item = (T, Ticket);

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        // A reader that always finds a tuple must still let other tasks run.
        let budget = ready!(tokio::task::coop::poll_proceed(cx));
        let next = ready!(self.queue.poll_pop(cx));
        budget.made_progress();
        Poll::Ready(next)
    }
}

impl<T> Drop for TicketOutlet<T> {
    fn drop(&mut self) {
        self.queue.close();
        self.queue.clear();
    }
}

impl<T> fmt::Debug for Outlet<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Outlet").finish_non_exhaustive()
    }
}

impl<T> fmt::Debug for TicketOutlet<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TicketOutlet").finish_non_exhaustive()
    }
}

/// The bolt of [`TopologyBuilder::outlet`].
pub struct OutletBolt<T> {
    queue: Arc<Queue<(T, Ticket)>>,
    feeders: Arc<AtomicUsize>,
    ended_tasks: Arc<AtomicUsize>,
    tasks: usize,
}

one_stream_component!(OutletBolt<T: Send>, "default": NoOutput);

impl<T: Send + 'static> RichBolt for OutletBolt<T> {
    type Input = T;

    async fn execute(
        &mut self,
        tuple: T,
        ticket: Ticket,
        _: &mut RichCollector<Self>,
    ) -> Result<()> {
        let place = self.queue.clone().reserve().await;
        if let Err((_, ticket)) = place.fill((tuple, ticket), |entry| [entry]) {
            ticket.fail_with("the outlet has been dropped");
        }
        Ok(())
    }

    async fn cleanup(&mut self, _: &mut RichCollector<Self>) -> Result<()> {
        let is_last_task = self.ended_tasks.fetch_add(1, Ordering::AcqRel) + 1 == self.tasks;
        if is_last_task && self.feeders.fetch_sub(1, Ordering::AcqRel) == 1 {
            self.queue.close();
        }
        Ok(())
    }
}
