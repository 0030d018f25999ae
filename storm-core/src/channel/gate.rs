//! Back-pressure without a send that waits.

use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::{Poll, Waker};

use crate::sync::{AtomicUsize, AtomicWaker};

/// Holds one sender back. A receiver always takes what it is sent; if that puts it over its bound,
/// it keeps a guard of the sender's gate until it has caught up. Senders are thus served in turn,
/// and none is ever more than one batch per receiver ahead.
#[derive(Clone, Debug, Default)]
pub struct Gate(Arc<State>);

#[derive(Debug, Default)]
struct State {
    guards: AtomicUsize,
    sender: AtomicWaker,
}

impl Gate {
    /// An open gate.
    pub fn new() -> Self {
        Self::default()
    }

    /// Closes the gate until the guard is dropped.
    pub fn hold(&self) -> GateGuard {
        self.0.guards.fetch_add(1, Ordering::AcqRel);
        GateGuard(self.0.clone())
    }

    /// Whether no guard is held.
    pub fn is_open(&self) -> bool {
        self.0.guards.load(Ordering::Acquire) == 0
    }

    /// Whether no guard is held. If one is, `waker` is woken when the gate opens.
    pub fn is_open_or_wake(&self, waker: &Waker) -> bool {
        self.is_open() || {
            self.0.sender.register(waker);
            self.is_open()
        }
    }

    /// Waits until no guard is held. Only one task may wait at a time.
    pub async fn opened(&self) {
        poll_fn(|cx| match self.is_open_or_wake(cx.waker()) {
            true => Poll::Ready(()),
            false => Poll::Pending,
        })
        .await;
    }
}

/// Keeps a [`Gate`] closed.
#[derive(Debug)]
pub struct GateGuard(Arc<State>);

impl Drop for GateGuard {
    fn drop(&mut self) {
        if self.0.guards.fetch_sub(1, Ordering::AcqRel) == 1 {
            self.0.sender.wake();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sync::model;

    /// A lost wake-up shows as a deadlock, and a missing ordering as a flag that is not yet set.
    #[test]
    fn a_sender_goes_on_after_the_last_guard_and_no_sooner() {
        model(|| {
            let gate = Gate::new();
            let receivers = [gate.hold(), gate.hold()].map(|guard| {
                let caught_up = Arc::new(AtomicUsize::new(0));
                let flag = caught_up.clone();
                let thread = loom::thread::spawn(move || {
                    flag.store(1, Ordering::Relaxed);
                    drop(guard);
                });
                (caught_up, thread)
            });
            loom::future::block_on(gate.opened());
            for (caught_up, thread) in receivers {
                assert_eq!(caught_up.load(Ordering::Relaxed), 1);
                thread.join().unwrap();
            }
        });
    }
}
