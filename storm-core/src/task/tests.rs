//! Models of what other threads do to a task. A lost wake-up shows as a deadlock.

use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;

use loom::thread::{JoinHandle, spawn};

use super::ticket::sealed::Adopt;
use super::*;
use crate::ack::{AckDeltas, Anchor, FailureKind, Root, RootCounts};
use crate::channel::{Body, Gate, Message, Progress, Signal, Stamp};
use crate::stats::Meter;
use crate::sync::model;

fn mailbox(queue_size: usize) -> Mailbox {
    Mailbox::new(
        TaskShared::new("bolt".into(), Meter::new(1, 0)),
        queue_size,
        usize::MAX,
    )
}

/// Looks and parks in turn as a task does, until `is_done`.
fn run_task(shared: &TaskShared, mut is_done: impl FnMut() -> bool) {
    loom::future::block_on(poll_fn(|cx| {
        shared.register(cx.waker());
        match is_done() {
            true => Poll::Ready(()),
            false => Poll::Pending,
        }
    }));
}

fn join(threads: impl IntoIterator<Item = JoinHandle<()>>) {
    threads.into_iter().for_each(|it| it.join().unwrap());
}

/// Delivers `count` numbered messages, each once the sender's gate is open.
fn send(mailbox: &Mailbox, sender: u32, count: i64) -> JoinHandle<()> {
    let mailbox = mailbox.clone();
    spawn(move || {
        let gate = Gate::new();
        for number in 0..count {
            loom::future::block_on(gate.opened());
            let message = Message {
                attempt: 0,
                sender: sender.into(),
                input: 0,
                body: Body::Signal(Signal::Progress(Progress::at(number))),
            };
            mailbox.deliver(message, &gate);
        }
    })
}

#[test]
fn every_message_arrives_in_its_senders_order_through_a_full_inbox() {
    // Two senders of several messages each would have too many interleavings.
    for (queue_size, counts) in [(1, &[2][..]), (2, &[3]), (1, &[1, 1])] {
        model(move || {
            let mailbox = mailbox(queue_size);
            let senders = (0..).zip(counts).map(|(id, &n)| send(&mailbox, id, n));
            let senders = Vec::from_iter(senders);
            let mut taken = vec![0; counts.len()];
            run_task(mailbox.shared(), || {
                while let Some(Message { sender, body, .. }) = mailbox.take_message() {
                    let next = &mut taken[u32::from(sender) as usize];
                    assert!(
                        matches!(body, Body::Signal(Signal::Progress(it)) if it.watermark == *next)
                    );
                    *next += 1;
                }
                taken == counts
            });
            join(senders);
        });
    }
}

#[test]
fn a_task_that_ends_frees_its_senders() {
    model(|| {
        let mailbox = mailbox(1);
        let sender = send(&mailbox, 0, 3);
        mailbox.close();
        join([sender]);
        assert!(mailbox.take_message().is_none());
    });
}

#[test]
fn a_spout_hears_every_report_and_renewal() {
    model(|| {
        let mailbox = mailbox(1);
        let (first, second) = (mailbox.clone(), mailbox.clone());
        let bolts = [
            spawn(move || first.report(AckDeltas::default())),
            spawn(move || {
                second.report(AckDeltas::default());
                second.renew([Root::new(1)]);
            }),
        ];
        let mut heard = (0, 0);
        run_task(mailbox.shared(), || {
            let (mut reports, mut renewals) = (Vec::new(), Vec::new());
            mailbox.take_reports(&mut reports, &mut renewals);
            heard = (heard.0 + reports.len(), heard.1 + renewals.len());
            heard == (2, 1)
        });
        join(bolts);
    });
}

#[test]
fn a_drain_is_heard_and_an_activation_does_not_undo_it() {
    model(|| {
        let mailbox = mailbox(1);
        let (first, second) = (mailbox.clone(), mailbox.clone());
        let hosts = [
            spawn(move || first.set_active(true)),
            spawn(move || second.drain()),
        ];
        run_task(mailbox.shared(), || mailbox.command() == Command::Drain);
        join(hosts);
        assert_eq!(mailbox.command(), Command::Drain);
    });
}

const ROOT: Root = Root::new(7);
const ANCHOR: Anchor = Anchor::one(ROOT);

/// A rich bolt's task, and the count of the one tree that its inputs belong to.
struct RichTask {
    shared: Arc<TaskShared>,
    issuer: TicketIssuer,
    counts: RootCounts<()>,
    outcome: Option<Result<(), FailureKind>>,
}

impl RichTask {
    fn with_inputs(inputs: usize) -> Self {
        let shared = mailbox(1).shared().clone();
        let mut counts = RootCounts::default();
        counts.insert(ROOT, inputs, ());
        Self {
            issuer: TicketIssuer::new(&shared),
            shared,
            counts,
            outcome: None,
        }
    }

    /// Runs the first poll of a call.
    fn call<T>(&mut self, execute: impl FnOnce(Ticket) -> T) -> T {
        let ticket = self.issuer.issue(ANCHOR, 0);
        let returned = self.issuer.first_poll(ANCHOR, || execute(ticket));
        if let Some(children) = self.issuer.acked.take() {
            self.pump_with(children - 1);
        }
        returned
    }

    /// Reports what tickets have left with the task, and then a change of its own.
    fn pump_with(&mut self, delta: i64) {
        let mut deltas = AckDeltas::default();
        self.shared.collect_into(&mut deltas);
        deltas.add_to(ANCHOR, delta);
        self.counts.apply(deltas, |_, (), failure| {
            self.outcome = Some(failure.map_or(Ok(()), |failure| Err(failure.kind())));
        });
    }

    fn run_to_outcome(&mut self) -> Result<(), FailureKind> {
        run_task(&self.shared.clone(), || {
            self.pump_with(0);
            self.outcome.is_some()
        });
        self.outcome.unwrap()
    }
}

/// Acks on another thread. The flag is set from just before.
fn ack_elsewhere(ticket: Ticket) -> (JoinHandle<()>, Arc<AtomicBool>) {
    let is_done = Arc::new(AtomicBool::new(false));
    let flag = is_done.clone();
    let thread = spawn(move || {
        flag.store(true, Relaxed);
        ticket.ack();
    });
    (thread, is_done)
}

#[test]
fn a_tree_ends_once_its_tickets_are_acked_during_their_calls_or_after() {
    model(|| {
        let mut task = RichTask::with_inputs(3);
        let first = task.call(ack_elsewhere);
        task.call(Ticket::ack);
        let second = task.call(ack_elsewhere);
        assert_eq!(task.run_to_outcome(), Ok(()));
        assert!(first.1.load(Relaxed) && second.1.load(Relaxed));
        assert!(!task.shared.has_tickets_out());
        join([first.0, second.0]);
    });
}

#[test]
fn a_child_that_is_done_first_does_not_end_its_parents_tree() {
    model(|| {
        let mut task = RichTask::with_inputs(1);
        let shared = task.shared.clone();
        let (thread, is_done) = task.call(|ticket| {
            assert_eq!((&ticket).adopt(Parent(&shared)).0, Some(ROOT));
            ack_elsewhere(ticket)
        });
        task.pump_with(-1);
        assert_eq!(task.run_to_outcome(), Ok(()));
        assert!(is_done.load(Relaxed));
        join([thread]);
    });
}

#[test]
fn a_tree_outlives_a_ticket_that_was_acked_elsewhere_until_its_child_is_done() {
    model(|| {
        let mut task = RichTask::with_inputs(1);
        let shared = task.shared.clone();
        let thread = task.call(|ticket| {
            spawn(move || {
                (&ticket).adopt(Parent(&shared));
                ticket.ack();
            })
        });
        run_task(&task.shared.clone(), || {
            task.pump_with(0);
            !task.shared.has_tickets_out()
        });
        join([thread]);
        task.pump_with(0);
        assert_eq!(task.outcome, None);
        task.pump_with(-1);
        assert_eq!(task.outcome, Some(Ok(())));
    });
}

#[test]
fn a_ticket_that_is_dropped_elsewhere_fails_its_tree() {
    model(|| {
        let mut task = RichTask::with_inputs(2);
        let (acking, _) = task.call(ack_elsewhere);
        let dropping = task.call(|ticket| spawn(move || drop(ticket)));
        assert_eq!(task.run_to_outcome(), Err(FailureKind::Dropped));
        join([acking, dropping]);
    });
}

#[test]
fn a_task_that_waits_for_its_tickets_hears_of_an_untracked_one() {
    model(|| {
        let mut task = RichTask::with_inputs(1);
        let (untracked, _) =
            ack_elsewhere(Ticket::open(&task.shared, Anchor::NONE, Stamp::NONE, 0));
        let (tracked, _) = task.call(ack_elsewhere);
        run_task(&task.shared.clone(), || {
            task.pump_with(0);
            task.outcome.is_some() && !task.shared.has_untracked_tickets_out()
        });
        join([untracked, tracked]);
    });
}
