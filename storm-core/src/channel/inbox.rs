//! A task's one queue of input, bounded in tuples.

use std::collections::VecDeque;

use super::gate::{Gate, GateGuard};
use super::message::{Body, Message};

#[derive(Debug)]
pub(crate) struct Inbox {
    messages: VecDeque<Message>,
    capacity: u64,
    /// Tuples ever added and ever taken. A signal counts as one.
    added: u64,
    taken: u64,
    /// Senders that went past the capacity, each with the value of `added` after its message.
    held_back: VecDeque<(u64, GateGuard)>,
}

impl Inbox {
    pub(crate) fn new(capacity: usize) -> Self {
        Self {
            messages: VecDeque::new(),
            capacity: capacity as u64,
            added: 0,
            taken: 0,
            held_back: VecDeque::new(),
        }
    }

    pub(crate) fn push(&mut self, message: Message, sender: &Gate) {
        self.added += weight(&message);
        self.messages.push_back(message);
        if self.added - self.taken >= self.capacity {
            self.held_back.push_back((self.added, sender.hold()));
        }
    }

    pub(crate) fn pop(&mut self) -> Option<Message> {
        let message = self.messages.pop_front()?;
        self.taken += weight(&message);
        let admitted = self.taken + self.capacity;
        while self
            .held_back
            .pop_front_if(|(end, _)| *end < admitted)
            .is_some()
        {}
        Some(message)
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

fn weight(message: &Message) -> u64 {
    match &message.body {
        Body::Batch(batch) => batch.len() as u64,
        Body::Signal(_) | Body::Probe(_) => 1,
    }
}
