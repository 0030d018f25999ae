//! Streams for [`Spout::open`](crate::Spout::open) to return. Any other `Stream` does as well.

use std::time::Duration;

use futures_core::Stream;
use futures_util::stream;
use tokio::sync::mpsc;
use tokio::time::MissedTickBehavior;

/// The items of an iterator, as fast as the topology takes them.
pub fn iter<I: IntoIterator>(items: I) -> impl Stream<Item = I::Item> {
    stream::iter(items)
}

/// An item at once and then one every `period`, without end. Those missed while the spout is held
/// back are skipped.
pub fn every(period: Duration) -> impl Stream<Item = ()> {
    let mut interval = tokio::time::interval(period.max(Duration::from_nanos(1)));
    interval.set_missed_tick_behavior(MissedTickBehavior::Skip);
    stream::poll_fn(move |cx| interval.poll_tick(cx).map(|_| Some(())))
}

/// What other tasks or threads send, until every sender is dropped.
pub fn channel<T>(mut receiver: mpsc::Receiver<T>) -> impl Stream<Item = T> {
    stream::poll_fn(move |cx| receiver.poll_recv(cx))
}
