//! Tickets, by which a bolt settles an input at any time and from any thread.

use std::cell::Cell;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering};

use super::TaskShared;
use crate::ack::{Anchor, Failure, FailureKind, Root};
use crate::channel::Stamp;

/// An issuer's number and a serial, which together are unique in the process.
type TicketId = (u64, u64);

/// The id of every ticket that was opened when it was issued.
const OPENED: TicketId = (0, 0);

crate::sync::thread_local! {
    /// The ticket of the call that this thread is polling for the first time.
    static IN_CALL: Cell<Option<TicketId>> = const { Cell::new(None) };
    /// What that ticket has left behind, if it has been acked: its task and its children.
    static ACKED_IN_CALL: Cell<Option<(Arc<TaskShared>, i64)>> = const { Cell::new(None) };
}

/// Stands for one input of a [`RichBolt`](crate::RichBolt) until it is acked or failed.
///
/// Settling takes the ticket, so an input cannot be acked twice or anchored to afterwards. A
/// ticket can be kept, or sent to another task or thread. Dropping it fails the input at once.
#[must_use = "a ticket that is dropped fails its input: call `ack` or `fail`"]
pub struct Ticket {
    /// `None` once settled.
    shared: Option<Arc<TaskShared>>,
    id: TicketId,
    anchor: Anchor,
    stamp: Stamp,
    input: usize,
    children: AtomicI64,
}

impl Ticket {
    /// A ticket that is open at once, for an input that is known to outlive this moment.
    pub(crate) fn open(
        shared: &Arc<TaskShared>,
        anchor: Anchor,
        stamp: Stamp,
        input: usize,
    ) -> Self {
        shared.open_ticket(anchor, stamp);
        Self::new(shared.clone(), OPENED, anchor, stamp, input)
    }

    #[inline]
    fn new(
        shared: Arc<TaskShared>,
        id: TicketId,
        anchor: Anchor,
        stamp: Stamp,
        input: usize,
    ) -> Self {
        Self {
            shared: Some(shared),
            id,
            anchor,
            stamp,
            input,
            children: AtomicI64::new(0),
        }
    }

    #[inline]
    fn shared(&self) -> &Arc<TaskShared> {
        self.shared.as_ref().expect("settling consumes the ticket")
    }

    /// Says that this bolt is done with the input.
    #[inline(always)]
    pub fn ack(self) {
        self.ack_with_children(0);
    }

    /// Fails every tree that the input belongs to.
    pub fn fail(self) {
        let failure = self.shared().failure(FailureKind::Failed);
        self.fail_as(failure);
    }

    /// Fails every tree that the input belongs to, and tells their spouts why.
    pub fn fail_with(self, reason: impl fmt::Display) {
        let failure = self
            .shared()
            .failure(FailureKind::Failed)
            .with_message(reason);
        self.fail_as(failure);
    }

    /// Gives the input's trees a whole message timeout again, from now.
    #[doc(alias = "resetTimeout")]
    pub fn reset_timeout(&self) {
        self.shared().renew(self.anchor.root().as_slice());
    }

    /// The input's event time, if its stream has one. What is anchored to the ticket inherits it, and
    /// the bolt passes on no later watermark while the ticket is out.
    pub fn event_time(&self) -> Option<i64> {
        self.stamp.time()
    }

    /// Whether the input descends from an update of a window.
    pub fn is_update(&self) -> bool {
        self.stamp.is_update()
    }

    pub(crate) fn anchor(&self) -> Anchor {
        self.anchor
    }

    /// The roots of the spouts' trees that the input belongs to.
    pub(crate) fn trees(&self) -> Vec<Root> {
        match (self.anchor.root(), self.shared().transport()) {
            (Some(root), Some(transport)) => transport.trees_of(root),
            _ => Vec::new(),
        }
    }

    /// Sends an encoded answer to the requests that the input descends from.
    pub(crate) fn answer(&self, answer: Vec<u8>) -> crate::Result<()> {
        match (self.anchor.root(), self.shared().transport()) {
            (Some(root), Some(transport)) => transport.answer(root, answer),
            _ => Ok(()),
        }
    }

    /// Acks, counting children that were emitted without this ticket's knowledge.
    #[inline(always)]
    pub(crate) fn ack_with_children(mut self, children: i64) {
        let children = children + *self.children.get_mut();
        if IN_CALL.get() == Some(self.id) {
            ACKED_IN_CALL.set(self.shared.take().map(|shared| (shared, children)));
        } else {
            self.settle(Ok(children));
        }
    }

    pub(crate) fn fail_as(mut self, failure: Failure) {
        self.settle(Err(failure));
    }

    #[cold]
    fn fail_as_dropped(&mut self) {
        self.settle(Err(self.shared().reason_for_drop()));
    }

    #[inline(never)]
    fn settle(&mut self, outcome: Result<i64, Failure>) {
        if let Some(shared) = self.shared.take() {
            shared.settle_ticket(self.anchor, self.stamp, self.input, outcome);
        }
    }

    /// Whether a tuple that `emitter` sends can join this ticket's tree. Another task's sums are
    /// not ordered with this one's tuples, and in another topology the root names another tree.
    #[inline]
    fn can_anchor_in(&self, emitter: &Arc<TaskShared>) -> bool {
        let is_own = Arc::ptr_eq(self.shared(), emitter);
        if !is_own {
            self.refuse_foreign_use();
        }
        is_own && self.anchor != Anchor::NONE
    }

    #[cold]
    fn refuse_foreign_use(&self) {
        let problem = "a ticket was used as an anchor by a task that it was not given to";
        tracing::error!(component = &**self.shared().component(), "{problem}");
        let failure = self
            .shared()
            .failure(FailureKind::Failed)
            .with_message(problem);
        self.shared().fail(self.anchor.root(), &failure);
    }

    #[inline]
    fn count_child(&self) -> Anchor {
        self.children.fetch_add(1, Ordering::Relaxed);
        self.anchor
    }
}

impl Drop for Ticket {
    #[inline]
    fn drop(&mut self) {
        if self.shared.is_some() {
            self.fail_as_dropped();
        }
    }
}

impl fmt::Debug for Ticket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Ticket")
            .field(&self.anchor.root().as_slice())
            .finish()
    }
}

/// Issues tickets that take no lock if they are acked during the first poll of their own call.
pub(crate) struct TicketIssuer {
    shared: Arc<TaskShared>,
    /// The `Arc` of the last ticket that was acked in its first poll. It saves the next one a
    /// clone.
    spare: Option<Arc<TaskShared>>,
    latest: TicketId,
    /// The stamp of the tickets that are issued next.
    pub(crate) stamp: Stamp,
    /// The children of the latest ticket, if it was acked in its first poll. The task has to count
    /// that ack.
    pub(crate) acked: Option<i64>,
}

impl TicketIssuer {
    pub(crate) fn new(shared: &Arc<TaskShared>) -> Self {
        static ISSUERS: AtomicU64 = AtomicU64::new(OPENED.0 + 1);
        Self {
            shared: shared.clone(),
            spare: None,
            latest: (ISSUERS.fetch_add(1, Ordering::Relaxed), 0),
            stamp: Stamp::NONE,
            acked: None,
        }
    }

    /// A ticket that is not open yet. [`first_poll`](Self::first_poll) must follow.
    #[inline(always)]
    pub(crate) fn issue(&mut self, anchor: Anchor, input: usize) -> Ticket {
        self.latest.1 += 1;
        let shared = self.spare.take().unwrap_or_else(|| self.shared.clone());
        Ticket::new(shared, self.latest, anchor, self.stamp, input)
    }

    /// Runs the first poll of the latest ticket's call, and opens the ticket unless that acks it.
    #[inline(always)]
    pub(crate) fn first_poll<T>(&mut self, anchor: Anchor, poll: impl FnOnce() -> T) -> T {
        let _ended_even_by_a_panic = FirstPoll {
            outer: (IN_CALL.replace(Some(self.latest)), ACKED_IN_CALL.take()),
            issuer: self,
            anchor,
        };
        poll()
    }
}

struct FirstPoll<'a> {
    issuer: &'a mut TicketIssuer,
    anchor: Anchor,
    /// A call can run another topology on its own thread, so the slots are put back as they were.
    outer: (Option<TicketId>, Option<(Arc<TaskShared>, i64)>),
}

impl Drop for FirstPoll<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        IN_CALL.set(self.outer.0);
        (self.issuer.spare, self.issuer.acked) = ACKED_IN_CALL.replace(self.outer.1.take()).unzip();
        if self.issuer.acked.is_none() {
            self.issuer
                .shared
                .open_ticket(self.anchor, self.issuer.stamp);
        }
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
    use super::{Anchor, Arc, Root, Stamp, TaskShared, Ticket};

    /// The task that emits.
    #[derive(Debug)]
    pub struct Parent<'a>(pub(crate) &'a Arc<TaskShared>);

    pub trait Adopt {
        /// Counts a new tuple as a child of these inputs, and gives its root, and the latest of their stamps.
        fn adopt(self, emitter: Parent<'_>) -> (Option<Root>, Stamp);
    }

    impl Adopt for &Ticket {
        #[inline]
        fn adopt(self, Parent(emitter): Parent<'_>) -> (Option<Root>, Stamp) {
            let anchor = self.can_anchor_in(emitter).then(|| self.count_child());
            (anchor.and_then(Anchor::root), self.stamp)
        }
    }

    impl<'a, I: IntoIterator<Item = &'a Ticket>> Adopt for I {
        fn adopt(self, Parent(emitter): Parent<'_>) -> (Option<Root>, Stamp) {
            let mut tickets = Vec::from_iter(self);
            let stamp = (tickets.iter()).fold(Stamp::NONE, |stamp, it| stamp.later(it.stamp));
            tickets.retain(|ticket| ticket.can_anchor_in(emitter));
            tickets.dedup_by_key(|ticket| ticket.anchor);
            let parents = tickets.into_iter().map(Ticket::count_child);
            let root = match &*Vec::from_iter(parents.filter_map(Anchor::root)) {
                [] => None,
                [only] => Some(*only),
                several => emitter.transport().map(|it| it.proxy(several)),
            };
            (root, stamp)
        }
    }
}
