//! Sending tuples into a topology.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use futures_core::Stream;
use futures_util::Sink;
use futures_util::future::{MaybeDone, maybe_done};
use tokio::sync::oneshot;

use super::queue::{Places, Queue, QueueWriter};
use super::{SendError, TrySendError};
use crate::ack::{Failure, FailureKind};
use crate::api::{Spout, SpoutCollector, TaskContext, one_stream_component};
use crate::builder::{SpoutDeclarer, TopologyBuilder};
use crate::error::Result;
use crate::graph::Role;
use crate::tuple::Tuple;

/// Where a tree's outcome goes. A `Sink` gives no receipts.
type OutcomeSender = Option<oneshot::Sender<Result<(), Failure>>>;
type Submission<T> = (T, OutcomeSender);
type Reserving<T> = Pin<Box<dyn Future<Output = Places<Submission<T>>> + Send + Sync>>;

impl TopologyBuilder {
    /// Adds a spout that emits, tracked, what is sent to `inlet`. Its tasks share the tuples.
    pub fn inlet<T: Tuple>(
        &mut self,
        id: impl Into<String>,
        inlet: &Inlet<T>,
    ) -> SpoutDeclarer<'_, InletSpout<T>> {
        let queue = inlet.writer.queue.clone();
        let endpoint = queue.endpoint("an inlet", Role::Spout);
        self.spout_with(id, move |_| {
            std::future::ready(Ok(InletSpout(queue.clone())))
        })
        .change(|spec| spec.endpoint = endpoint)
    }
}

/// Sends tuples into a topology, through the spout of [`TopologyBuilder::inlet`]. Clones share
/// one queue, and dropping the last clone ends the spout.
///
/// When a shutdown begins, the inlet refuses new tuples and the topology processes those that it
/// has accepted.
///
/// As a [`Sink`] it gives no receipts, and a flush waits for nothing. Closing the sink counts as
/// dropping that clone.
pub struct Inlet<T> {
    writer: QueueWriter<Submission<T>>,
    /// The place for the sink's next tuple.
    place: MaybeDone<Reserving<T>>,
}

impl<T: Tuple> Inlet<T> {
    /// An inlet where `capacity` tuples, and at least one, can wait for the spout. They wait while
    /// the topology starts, is inactive, has no room or is at max pending.
    pub fn new(capacity: usize) -> Self {
        Self {
            writer: QueueWriter::of(Queue::new(capacity)),
            place: MaybeDone::Gone,
        }
    }

    /// Waits for room, in turn with other senders, and hands the tuple over. If this is
    /// cancelled, the tuple has not been sent.
    ///
    /// # Errors
    /// If the inlet is closed.
    pub async fn send(&self, tuple: T) -> Result<Receipt, SendError<T>> {
        let place = self.writer.queue.clone().reserve().await;
        hand_over(place, tuple).map_err(SendError)
    }

    /// Hands the tuple over if there is room now.
    ///
    /// # Errors
    /// If the inlet is full or closed.
    pub fn try_send(&self, tuple: T) -> Result<Receipt, TrySendError<T>> {
        match self.writer.queue.try_reserve(1) {
            Some(place) => hand_over(place, tuple).map_err(TrySendError::Closed),
            None => Err(TrySendError::Full(tuple)),
        }
    }

    /// Hands over all of the tuples or none, and gives a receipt for each.
    ///
    /// # Errors
    /// If the inlet is closed, or lacks room for all. More than its
    /// [`capacity`](Self::capacity) never fit.
    pub fn try_send_all(&self, tuples: Vec<T>) -> Result<Vec<Receipt>, TrySendError<Vec<T>>> {
        let Some(places) = self.writer.queue.try_reserve(tuples.len()) else {
            return Err(TrySendError::Full(tuples));
        };
        let (outcome_senders, receipts): (Vec<_>, _) =
            tuples.iter().map(|_| Receipt::new()).unzip();
        let filled = places.fill(tuples, |tuples| tuples.into_iter().zip(outcome_senders));
        filled.map(|()| receipts).map_err(TrySendError::Closed)
    }

    /// How many tuples can wait.
    pub fn capacity(&self) -> usize {
        self.writer.queue.capacity()
    }

    /// Closes the inlet for every clone. The spout ends once it has processed what was accepted.
    pub fn close(&self) {
        self.writer.queue.close();
    }

    /// Whether sends are refused for good.
    pub fn is_closed(&self) -> bool {
        self.writer.queue.is_closed()
    }
}

fn hand_over<T>(place: Places<Submission<T>>, tuple: T) -> Result<Receipt, T> {
    let (outcome_sender, receipt) = Receipt::new();
    place.fill(tuple, |tuple| [(tuple, outcome_sender)])?;
    Ok(receipt)
}

impl<T: Tuple> Sink<T> for Inlet<T> {
    /// The tuple that was refused.
    type Error = SendError<T>;

    fn poll_ready(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        if matches!(self.place, MaybeDone::Gone) {
            self.place = maybe_done(Box::pin(self.writer.queue.clone().reserve()));
        }
        ready!(Pin::new(&mut self.place).poll(cx));
        Poll::Ready(Ok(()))
    }

    fn start_send(mut self: Pin<&mut Self>, tuple: T) -> Result<(), Self::Error> {
        match Pin::new(&mut self.place).take_output() {
            Some(place) => place.fill(tuple, |tuple| [(tuple, None)]),
            None => Err(tuple),
        }
        .map_err(SendError)
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        Poll::Ready(Ok(()))
    }

    fn poll_close(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        self.place = MaybeDone::Gone;
        self.writer.release();
        Poll::Ready(Ok(()))
    }
}

impl<T> Clone for Inlet<T> {
    fn clone(&self) -> Self {
        Self {
            writer: self.writer.clone(),
            place: MaybeDone::Gone,
        }
    }
}

impl<T> fmt::Debug for Inlet<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Inlet").finish_non_exhaustive()
    }
}

/// Resolves to the outcome of a tuple's tree. The tuple is processed whether or not this is kept.
///
/// It always resolves: if the topology is stopped, fails to start or is dropped without running,
/// the failure is [`Stopped`](FailureKind::Stopped).
#[derive(Debug)]
pub struct Receipt(oneshot::Receiver<Result<(), Failure>>);

impl Receipt {
    fn new() -> (OutcomeSender, Self) {
        let (sender, receiver) = oneshot::channel();
        (Some(sender), Self(receiver))
    }
}

impl Future for Receipt {
    type Output = Result<(), Failure>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let outcome = ready!(Pin::new(&mut self.0).poll(cx));
        Poll::Ready(outcome.unwrap_or_else(|_| Err(Failure::new(FailureKind::Stopped))))
    }
}

/// The spout of [`TopologyBuilder::inlet`].
pub struct InletSpout<T>(Arc<Queue<Submission<T>>>);

one_stream_component!(InletSpout<T: Tuple>, "default": T);

#[diagnostic::do_not_recommend]
impl<T: Tuple> Spout for InletSpout<T> {
    type Item = Submission<T>;
    type Id = OutcomeSender;

    async fn open(
        &mut self,
        _: &TaskContext,
    ) -> Result<impl Stream<Item = Submission<T>> + 'static> {
        Ok(self.0.clone().stream())
    }

    async fn next(&mut self, entry: Submission<T>, out: &mut SpoutCollector<Self>) -> Result<()> {
        out.emit_tracked(entry.0, entry.1).await;
        Ok(())
    }

    async fn ack(
        &mut self,
        outcome_sender: OutcomeSender,
        _: &mut SpoutCollector<Self>,
    ) -> Result<()> {
        tell(outcome_sender, Ok(()));
        Ok(())
    }

    async fn fail(
        &mut self,
        outcome_sender: OutcomeSender,
        failure: Failure,
        _: &mut SpoutCollector<Self>,
    ) -> Result<()> {
        tell(outcome_sender, Err(failure));
        Ok(())
    }
}

fn tell(outcome_sender: OutcomeSender, outcome: Result<(), Failure>) {
    if let Some(sender) = outcome_sender {
        // The receipt may have been dropped.
        let _ = sender.send(outcome);
    }
}
