//! Matching answers to requests, by the root of the request's tree.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::ack::{Failure, Root};

/// Takes the answers of one request, or why there are none.
pub type Caller<A> = oneshot::Sender<Result<Vec<A>, Failure>>;

/// The answers so far of each request in flight.
pub(super) struct Answers<A>(Mutex<HashMap<Root, Vec<A>>>);

impl<A> Answers<A> {
    pub(super) fn new() -> Arc<Self> {
        Arc::new(Self(Mutex::default()))
    }

    /// Does nothing unless `root` is a request in flight.
    pub(super) fn push(&self, root: Root, answer: A) {
        if let Some(answers) = self.0.lock().get_mut(&root) {
            answers.push(answer);
        }
    }

    /// Gives `answer` to each of `roots` that is a request in flight.
    pub(super) fn add(&self, roots: &[Root], answer: A)
    where
        A: Clone,
    {
        let copies = std::iter::repeat_n(answer, roots.len());
        for (root, answer) in roots.iter().zip(copies) {
            self.push(*root, answer);
        }
    }
}

/// The message id of a request. Its entry in [`Answers`] goes when it does, whatever the caller.
pub struct Call<A> {
    answers: Arc<Answers<A>>,
    root: Option<Root>,
    caller: Option<Caller<A>>,
}

impl<A> Call<A> {
    pub(super) fn new(answers: Arc<Answers<A>>, caller: Caller<A>) -> Self {
        Self {
            answers,
            root: None,
            caller: Some(caller),
        }
    }

    /// Starts an attempt, and forgets the answers of the one before.
    pub(super) fn attempt(&mut self, root: Root) {
        self.take_answers();
        self.root = Some(root);
        self.answers.0.lock().insert(root, Vec::new());
    }

    pub(super) fn conclude(mut self, outcome: Result<(), Failure>) {
        let answers = self.take_answers();
        if let Some(caller) = self.caller.take() {
            // The caller may have gone away.
            let _ = caller.send(outcome.map(|()| answers));
        }
    }

    fn take_answers(&mut self) -> Vec<A> {
        let root = self.root.take();
        let answers = root.and_then(|root| self.answers.0.lock().remove(&root));
        answers.unwrap_or_default()
    }
}

impl<A> Drop for Call<A> {
    fn drop(&mut self) {
        self.take_answers();
    }
}

impl<A> std::fmt::Debug for Call<A> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Call").field(&self.root).finish()
    }
}
