//! The peer that people write by hand: tokio tasks, one send for each item, no acks.

use tokio::sync::mpsc;

/// The size of every channel.
pub const CHANNEL: usize = 1024;

/// A task that sends each of `items`.
pub fn source<T: Send + 'static>(
    items: impl Iterator<Item = T> + Send + 'static,
) -> mpsc::Receiver<T> {
    let (sender, receiver) = mpsc::channel(CHANNEL);
    tokio::spawn(async move {
        for item in items {
            if sender.send(item).await.is_err() {
                break;
            }
        }
    });
    receiver
}

/// A task that passes each item on.
pub fn forward<T: Send + 'static>(mut input: mpsc::Receiver<T>) -> mpsc::Receiver<T> {
    let (sender, receiver) = mpsc::channel(CHANNEL);
    tokio::spawn(async move {
        while let Some(item) = input.recv().await
            && sender.send(item).await.is_ok()
        {}
    });
    receiver
}

/// A task that sums what `value` makes of each item.
pub fn sum<T: Send + 'static>(
    mut input: mpsc::Receiver<T>,
    value: impl Fn(T) -> u64 + Send + 'static,
) -> tokio::task::JoinHandle<u64> {
    tokio::spawn(async move {
        let mut sum = 0;
        while let Some(item) = input.recv().await {
            sum += value(item);
        }
        sum
    })
}
