//! The right, and the duty, to settle one input.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use super::shared::TaskShared;
use crate::ack::{Failure, FailureKind, Roots};

/// Stands for one input of a [`RichBolt`](crate::RichBolt) until it is acked or failed.
///
/// Settling takes the ticket, so an input cannot be acked twice or anchored to afterwards. A
/// ticket can be kept, or sent to another task or thread. Dropping it fails the input at once.
#[must_use = "a ticket that is dropped fails its input: call `ack` or `fail`"]
pub struct Ticket {
    shared: Arc<TaskShared>,
    /// `None` once settled.
    key: Option<usize>,
    roots: Roots,
    children: AtomicI64,
}

impl Ticket {
    #[inline]
    pub(crate) fn issue(shared: &Arc<TaskShared>, roots: Roots, input: usize) -> Self {
        Self {
            shared: shared.clone(),
            key: Some(shared.hold(roots.clone(), input)),
            roots,
            children: AtomicI64::new(0),
        }
    }

    /// Says that this bolt is done with the input.
    #[inline]
    pub fn ack(self) {
        self.ack_with_children(0);
    }

    /// Fails every tree that the input belongs to.
    pub fn fail(self) {
        let failure = self.shared.failure(FailureKind::Failed);
        self.fail_as(failure);
    }

    /// Fails every tree that the input belongs to, and tells their spouts why.
    pub fn fail_with(self, reason: impl fmt::Display) {
        let failure = self
            .shared
            .failure(FailureKind::Failed)
            .with_message(reason);
        self.fail_as(failure);
    }

    /// Gives the input's trees a whole message timeout again, from now.
    #[doc(alias = "resetTimeout")]
    pub fn reset_timeout(&self) {
        self.shared.renew(&self.roots);
    }

    pub(crate) fn roots(&self) -> &Roots {
        &self.roots
    }

    /// Acks, counting children that were emitted without this ticket's knowledge.
    #[inline]
    pub(crate) fn ack_with_children(mut self, children: i64) {
        let children = children + *self.children.get_mut();
        self.settle(Ok(children));
    }

    pub(crate) fn fail_as(mut self, failure: Failure) {
        self.settle(Err(failure));
    }

    #[inline]
    fn settle(&mut self, outcome: Result<i64, Failure>) {
        if let Some(key) = self.key.take() {
            self.shared.settle(key, outcome);
        }
    }

    /// Another task's ledger is not ordered with this one's tuples, so its tree could end early.
    #[cold]
    fn refuse_foreign_use(&self) {
        let problem = "a ticket was used as an anchor by a task that it was not given to";
        tracing::error!(component = &**self.shared.component(), "{problem}");
        let failure = self
            .shared
            .failure(FailureKind::Failed)
            .with_message(problem);
        self.shared.fail(&self.roots, &failure);
    }
}

impl Drop for Ticket {
    #[inline]
    fn drop(&mut self) {
        if self.key.is_some() {
            self.settle(Err(self.shared.reason_for_drop()));
        }
    }
}

impl fmt::Debug for Ticket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Ticket").field(&&*self.roots).finish()
    }
}

/// The inputs that an emit is anchored to: `&ticket`, or anything that iterates over `&Ticket`,
/// such as `[&left, &right]`, `&tickets` or `None`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot anchor a tuple",
    label = "expected `&ticket`, or several such as `[&a, &b]` or `&tickets`",
    note = "to emit with no anchor, call `emit_unanchored`"
)]
pub trait Anchors: sealed::Adopt {}

impl Anchors for &Ticket {}

#[diagnostic::do_not_recommend]
impl<'a, I: IntoIterator<Item = &'a Ticket>> Anchors for I {}

pub(crate) mod sealed {
    use super::{Arc, Ordering, Roots, TaskShared, Ticket};

    /// The task that emits.
    #[derive(Debug)]
    pub struct Parent<'a>(pub(crate) &'a Arc<TaskShared>);

    pub trait Adopt {
        /// `false` when unsure.
        fn has_at_most_one_root(&self) -> bool {
            false
        }

        /// Counts one more child for each distinct root, and gives those roots.
        fn adopt(self, emitter: Parent<'_>) -> Roots;
    }

    impl Adopt for &Ticket {
        #[inline]
        fn has_at_most_one_root(&self) -> bool {
            !matches!(self.roots, Roots::Many(_))
        }

        #[inline]
        fn adopt(self, Parent(shared): Parent<'_>) -> Roots {
            if !Arc::ptr_eq(&self.shared, shared) {
                self.refuse_foreign_use();
            }
            self.children.fetch_add(1, Ordering::Relaxed);
            self.roots.clone()
        }
    }

    impl<'a, I: IntoIterator<Item = &'a Ticket>> Adopt for I {
        fn adopt(self, Parent(shared): Parent<'_>) -> Roots {
            let roots: Roots = (self.into_iter())
                .inspect(|ticket| {
                    if !Arc::ptr_eq(&ticket.shared, shared) {
                        ticket.refuse_foreign_use();
                    }
                })
                .flat_map(|ticket| ticket.roots.iter().copied())
                .collect();
            shared.count_child(&roots);
            roots
        }
    }
}
