//! A task's one queue of input, bounded in tuples and in bytes.

use std::collections::VecDeque;

use super::gate::{Gate, GateGuard};
use super::message::{Body, Message};

/// An amount of input. A signal counts as one tuple.
#[derive(Clone, Copy, Debug, Default)]
struct Amount {
    tuples: u64,
    bytes: u64,
}

impl Amount {
    fn add(&mut self, message: &Message) {
        let (tuples, bytes) = match &message.body {
            Body::Batch(batch) => (batch.len(), batch.bytes()),
            Body::Signal(_) | Body::Probe(_) => (1, 0),
        };
        self.tuples += tuples as u64;
        self.bytes += bytes as u64;
    }

    /// Whether what has come since `earlier` reaches `capacity`.
    fn fills(self, earlier: Self, capacity: Self) -> bool {
        self.tuples.saturating_sub(earlier.tuples) >= capacity.tuples
            || self.bytes.saturating_sub(earlier.bytes) >= capacity.bytes
    }
}

#[derive(Debug)]
pub(crate) struct Inbox {
    messages: VecDeque<Message>,
    capacity: Amount,
    /// All that was ever added and ever taken.
    added: Amount,
    taken: Amount,
    /// The tuples that the task has taken and not yet executed.
    in_hand: u64,
    /// Senders that went past the capacity, each with the value of `added` after its message.
    held_back: VecDeque<(Amount, GateGuard)>,
}

impl Inbox {
    pub(crate) fn new(tuples: usize, bytes: usize) -> Self {
        Self {
            messages: VecDeque::new(),
            capacity: Amount {
                tuples: tuples as u64,
                bytes: bytes as u64,
            },
            added: Amount::default(),
            taken: Amount::default(),
            in_hand: 0,
            held_back: VecDeque::new(),
        }
    }

    pub(crate) fn push(&mut self, message: Message, sender: &Gate) {
        self.added.add(&message);
        self.messages.push_back(message);
        if self.added.fills(self.taken, self.capacity) {
            self.held_back.push_back((self.added, sender.hold()));
        }
    }

    /// The task is done with all earlier messages.
    pub(crate) fn pop(&mut self) -> Option<Message> {
        self.in_hand = 0;
        let message = self.messages.pop_front()?;
        self.taken.add(&message);
        if let Body::Batch(batch) = &message.body {
            self.in_hand = batch.len() as u64;
        }
        while self
            .held_back
            .pop_front_if(|(end, _)| !end.fills(self.taken, self.capacity))
            .is_some()
        {}
        Some(message)
    }

    /// Takes every message, which frees their senders.
    pub(crate) fn clear(&mut self) -> Vec<Message> {
        std::iter::from_fn(|| self.pop()).collect()
    }

    pub(crate) fn set_in_hand(&mut self, tuples: usize) {
        self.in_hand = tuples as u64;
    }

    /// The tuples that were ever added, and how many of them have been executed.
    pub(crate) fn progress(&self) -> (u64, u64) {
        (self.added.tuples, self.taken.tuples - self.in_hand)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.messages.is_empty()
    }

    pub(crate) fn batches(&self) -> impl Iterator<Item = &super::Batch> {
        self.messages
            .iter()
            .filter_map(|message| match &message.body {
                Body::Batch(batch) => Some(batch),
                Body::Signal(_) | Body::Probe(_) => None,
            })
    }
}
