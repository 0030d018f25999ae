//! Trees, their outcomes and their timeouts.

use std::sync::{Arc, Mutex};

use storm_core::prelude::*;
use storm_core::service::{Inlet, Outlet};
use tokio::time::{Instant, sleep};

use crate::support::*;

fn reasons(failed: &[(u64, &str)]) -> Vec<(u64, String)> {
    failed
        .iter()
        .map(|&(id, reason)| (id, reason.to_owned()))
        .collect()
}

#[tokio::test(start_paused = true)]
async fn an_error_or_a_panic_costs_only_its_own_tuple() {
    #[bolt]
    async fn picky(input: N) -> Result<()> {
        match input.n {
            3 => Err("three".into()),
            6 => crash(),
            _ => Ok(()),
        }
    }
    let (mut t, numbers, heard) = numbers(10);
    t.bolt("picky", picky()).shuffle(&numbers);
    let start = Instant::now();
    let summary = run(t).await;
    assert_eq!(heard.acked(), [0, 1, 2, 4, 5, 7, 8, 9]);
    assert_eq!(
        heard.failed(),
        reasons(&[
            (3, "failed by picky: three"),
            (6, "panicked in picky: boom")
        ])
    );
    assert!(start.elapsed() < secs(1));
    let errors: Vec<_> = summary.errors().iter().map(ToString::to_string).collect();
    assert_eq!(
        errors,
        ["picky (task 2): three", "picky (task 2): panicked: boom"]
    );
    let picky = summary.stats().component("picky").unwrap();
    assert_eq!(
        (
            picky.executed(),
            picky.acked(),
            picky.failed(),
            picky.restarts
        ),
        (10, 8, 2, 1)
    );
}

#[tokio::test(start_paused = true)]
async fn only_a_tracked_emit_with_ackers_can_fail() {
    let (mut t, stream, heard) = numbers(1);
    t.bolt("refuse", refuse()).shuffle(&stream);
    run(t).await;
    assert_eq!(
        (heard.acked(), heard.failed()),
        (vec![], reasons(&[(0, "failed by refuse: no")]))
    );

    let (mut t, stream, heard) = numbers(1);
    t.config_mut().set_ackers(0);
    t.bolt("refuse", refuse()).shuffle(&stream);
    run(t).await;
    assert_eq!((heard.acked(), heard.failed()), (vec![0], vec![]));

    #[spout]
    async fn untracked(out: &mut SpoutOutput<N>) {
        out.emit(N { n: 0 }).await;
    }
    let mut t = TopologyBuilder::new();
    let stream = t.spout("untracked", untracked()).output();
    t.bolt("refuse", refuse()).shuffle(&stream);
    let summary = run(t).await;
    let [spout, bolt] = summary.stats().components() else {
        unreachable!()
    };
    assert_eq!(
        (
            spout.emitted(),
            spout.acked(),
            spout.failed(),
            bolt.failed()
        ),
        (1, 0, 0, 1)
    );
}

#[tokio::test(start_paused = true)]
async fn a_tuple_with_no_subscriber_is_acked() {
    let (mut t, _, heard) = numbers(5_000);
    t.config_mut().set_max_spout_pending(7);
    run(t).await;
    assert_eq!(heard.acked().len(), 5_000);
}

#[bolt]
async fn dawdle(_: N, out: &mut Output<N>, resets: &bool) {
    for _ in 0..7 {
        sleep(secs(1)).await;
        if *resets {
            out.reset_timeout();
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_reset_keeps_a_slow_tuple_alive() {
    for resets in [true, false] {
        let (mut t, numbers, heard) = numbers(1);
        t.config_mut().set_message_timeout(secs(2));
        t.bolt("dawdle", dawdle(resets)).shuffle(&numbers);
        let start = Instant::now();
        run(t).await;
        let [Heard { failure, at, .. }] = &heard.all()[..] else {
            panic!("{heard:?}")
        };
        if resets {
            assert_eq!((failure, *at - start), (&None, secs(7)));
        } else {
            assert_eq!(failure.as_ref().unwrap().to_string(), "timed out at dawdle");
            assert!((secs(2)..=millis(2_260)).contains(&(*at - start)));
        }
    }
}

/// Fails, drops or keeps the ticket of one number, and passes the others on.
#[bolt(output = N)]
struct Mishandle {
    victim: u64,
    how: String,
    #[transient]
    kept: Vec<Ticket>,
}

fn mishandle(victim: u64, how: &str) -> Mishandle {
    Mishandle {
        victim,
        how: how.to_owned(),
        kept: Vec::new(),
    }
}

impl RichBolt for Mishandle {
    type Input = N;

    async fn execute(
        &mut self,
        input: N,
        ticket: Ticket,
        out: &mut RichCollector<Self>,
    ) -> Result<()> {
        match (input.n == self.victim).then_some(&*self.how) {
            Some("fail") => ticket.fail(),
            Some("drop") => drop(ticket),
            Some("keep") => self.kept.push(ticket),
            Some(error) => return Err(error.into()),
            None => {
                out.emit(&ticket, input).await;
                ticket.ack();
            }
        }
        Ok(())
    }
}

#[tokio::test(start_paused = true)]
async fn a_failure_says_why_and_where() {
    let (mut t, mut stream, heard) = numbers(5);
    for (id, victim, how) in [
        ("A", 1, "fail"),
        ("B", 2, "keep"),
        ("C", 3, "drop"),
        ("D", 4, "odd"),
    ] {
        stream = t.bolt(id, mishandle(victim, how)).shuffle(&stream).output();
    }
    run(t).await;
    assert_eq!(heard.acked(), [0]);
    let expected = [
        (1, "failed by A"),
        (2, "timed out at B"),
        (3, "dropped by C"),
        (4, "failed by D: odd"),
    ];
    assert_eq!(heard.failed(), reasons(&expected));
}

#[tokio::test(start_paused = true)]
async fn a_fast_child_does_not_ack_a_parent_that_fails_later() {
    #[bolt]
    async fn regret(input: N, out: &mut Output<N>) -> Result<()> {
        out.emit(input).await;
        sleep(secs(1)).await;
        Err("too late".into())
    }
    #[bolt]
    async fn note_time(_: N, #[shared] times: &Log<Instant>) {
        times.push(Instant::now());
    }
    let (mut t, numbers, heard) = numbers(1);
    let times = Log::default();
    let children = t.bolt("regret", regret()).shuffle(&numbers).output();
    t.bolt("child", note_time(times.clone())).shuffle(&children);
    let start = Instant::now();
    run(t).await;
    assert_eq!(
        times.all(),
        [start],
        "the child goes as soon as its parent waits"
    );
    assert_eq!(
        heard.failed(),
        reasons(&[(0, "failed by regret: too late")])
    );
}

/// Holds every ticket until the input is exhausted, then emits once, anchored to some.
#[bolt(output = N)]
struct Gather {
    anchors: usize,
    #[transient]
    tickets: Vec<Ticket>,
}

impl RichBolt for Gather {
    type Input = N;

    async fn execute(&mut self, _: N, ticket: Ticket, _: &mut RichCollector<Self>) -> Result<()> {
        self.tickets.push(ticket);
        Ok(())
    }

    async fn exhausted(&mut self, out: &mut RichCollector<Self>) -> Result<()> {
        out.emit(&self.tickets[..self.anchors], N { n: 0 }).await;
        self.tickets.drain(..).for_each(Ticket::ack);
        Ok(())
    }
}

#[tokio::test(start_paused = true)]
async fn a_child_fails_exactly_the_trees_of_its_anchors() {
    for anchors in 0..=2 {
        let (mut t, numbers, heard) = numbers(3);
        let child = t
            .bolt(
                "gather",
                Gather {
                    anchors,
                    tickets: Vec::new(),
                },
            )
            .shuffle(&numbers)
            .output();
        let grandchild = t.bolt("forward", forward()).shuffle(&child).output();
        t.bolt("refuse", refuse()).shuffle(&grandchild);
        let start = Instant::now();
        run(t).await;
        assert_eq!(
            (heard.failed().len(), heard.acked().len()),
            (anchors, 3 - anchors)
        );
        assert_eq!(
            start.elapsed(),
            secs(0),
            "held tickets do not delay the end"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_panic_fails_the_tickets_that_the_bolt_holds() {
    #[bolt]
    #[derive(Default)]
    struct Hoard(#[transient] Vec<Ticket>);
    impl RichBolt for Hoard {
        type Input = N;
        async fn execute(
            &mut self,
            input: N,
            ticket: Ticket,
            _: &mut RichCollector<Self>,
        ) -> Result<()> {
            match input.n {
                0 => self.0.push(ticket),
                1 => crash(),
                _ => ticket.ack(),
            }
            Ok(())
        }
    }
    let (mut t, numbers, heard) = numbers(3);
    t.bolt("hoard", Hoard::default()).shuffle(&numbers);
    run(t).await;
    assert_eq!(heard.acked(), [2]);
    assert_eq!(
        heard.failed(),
        reasons(&[
            (0, "panicked in hoard: boom"),
            (1, "panicked in hoard: boom")
        ])
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn other_tasks_and_threads_can_emit_and_ack() {
    #[bolt(output = N)]
    struct Elsewhere;
    impl RichBolt for Elsewhere {
        type Input = N;
        async fn execute(
            &mut self,
            input: N,
            ticket: Ticket,
            out: &mut RichCollector<Self>,
        ) -> Result<()> {
            let emitter = out.emitter();
            if input.n.is_multiple_of(2) {
                tokio::task::spawn_blocking(move || {
                    emitter.blocking_emit(&ticket, input).map(|()| ticket.ack())
                });
            } else {
                tokio::spawn(
                    async move { emitter.emit(&ticket, input).await.map(|()| ticket.ack()) },
                );
            }
            Ok(())
        }
    }
    let (mut t, numbers, heard) = numbers(2_000);
    t.config_mut().set_queue_size(4).set_max_spout_pending(50);
    let copies = t
        .bolt("elsewhere", Elsewhere)
        .parallelism(2)
        .shuffle(&numbers)
        .output();
    t.bolt("last", mishandle(7, "fail")).shuffle(&copies);
    run(t).await;
    assert_eq!(
        (heard.acked().len(), heard.failed()),
        (1_999, reasons(&[(7, "failed by last")]))
    );
}

#[tokio::test(start_paused = true)]
async fn a_rich_call_that_goes_wrong_after_its_ack_fails_its_input() {
    #[bolt]
    struct Regret;
    impl RichBolt for Regret {
        type Input = N;
        async fn execute(
            &mut self,
            input: N,
            ticket: Ticket,
            _: &mut RichCollector<Self>,
        ) -> Result<()> {
            match input.n {
                0 => {
                    ticket.ack();
                    return Err("at once".into());
                }
                1 | 4 | 5 => ticket.ack(),
                2 => tokio::spawn(async { ticket.ack() }).await?,
                _ => {
                    sleep(secs(1)).await;
                    ticket.ack();
                }
            }
            sleep(secs(1)).await;
            match input.n {
                4 => crash(),
                5 => Ok(()),
                _ => Err("later".into()),
            }
        }
    }
    let (mut t, numbers, heard) = numbers(6);
    t.bolt("regret", Regret).shuffle(&numbers);
    run(t).await;
    let expected = [
        (0, "failed by regret: at once"),
        (1, "failed by regret: later"),
        (2, "failed by regret: later"),
        (3, "failed by regret: later"),
        (4, "panicked in regret: boom"),
    ];
    assert_eq!(
        (heard.acked(), heard.failed()),
        (vec![5], reasons(&expected))
    );
}

/// Anchors a child to a ticket of another topology, and fails its own input a second later.
#[bolt(output = N)]
struct Borrow {
    as_list: bool,
    #[shared]
    foreign: Arc<Mutex<Option<Ticket>>>,
}

impl RichBolt for Borrow {
    type Input = N;

    async fn execute(
        &mut self,
        input: N,
        own: Ticket,
        out: &mut RichCollector<Self>,
    ) -> Result<()> {
        let foreign = self.foreign.lock().unwrap().take().unwrap();
        match self.as_list {
            true => out.emit([&foreign], input).await,
            false => out.emit(&foreign, input).await,
        }
        foreign.ack();
        tokio::spawn(async {
            sleep(secs(1)).await;
            own.fail_with("its own reason");
        });
        Ok(())
    }
}

/// The lender's tree has the same number as the borrower's, or comes from a spout that the
/// borrower lacks.
#[tokio::test(start_paused = true)]
async fn a_ticket_of_another_topology_fails_its_own_tree_and_touches_no_other() {
    for (as_list, idle_spouts) in [(false, 0), (true, 0), (false, 5), (true, 5)] {
        for child_fails in [false, true] {
            let (mut lender, inlet, outlet) =
                (TopologyBuilder::new(), Inlet::new(1), Outlet::new(1));
            for index in 0..idle_spouts {
                lender.spout_iter(format!("idle{index}"), Vec::<N>::new());
            }
            let lent = lender.inlet("in", &inlet).output();
            lender.outlet::<N>("out", &outlet).shuffle(&lent);
            let _lender = lender.build().unwrap().start().await.unwrap();
            let receipt = inlet.send(N { n: 9 }).await.unwrap();
            let mut outlet = outlet.with_tickets();
            let foreign = Arc::new(Mutex::new(Some(outlet.recv().await.unwrap().1)));

            let (mut t, numbers, heard) = numbers(1);
            let borrow = t.bolt("borrow", Borrow { as_list, foreign });
            let child = borrow.shuffle(&numbers).output();
            match child_fails {
                true => _ = t.bolt("child", refuse()).shuffle(&child),
                false => _ = t.bolt("child", record(Log::default())).shuffle(&child),
            }
            run(t).await;
            let expected = reasons(&[(0, "failed by borrow: its own reason")]);
            assert_eq!(heard.failed(), expected);
            let failure = receipt.await.unwrap_err().to_string();
            assert!(failure.contains("that it was not given to"), "{failure}");
        }
    }
}

/// Reading a channel that is never empty uses up tokio's budget for the task, and a timer that is
/// polled without budget seems not to be due.
#[tokio::test(start_paused = true)]
async fn a_tree_times_out_on_time_while_its_spout_is_saturated() {
    let (sender, receiver) = tokio::sync::mpsc::channel(20_000);
    let receiver = Mutex::new(Some(receiver));
    let open = move |_: &_| source::channel(receiver.lock().unwrap().take().unwrap());
    let mut t = TopologyBuilder::new();
    t.config_mut().set_message_timeout(secs(2));
    let numbers: StreamRef<N> = t.spout_stream("numbers", open).output();
    t.bolt("keep", mishandle(0, "keep")).shuffle(&numbers);
    let handle = t.build().unwrap().start().await.unwrap();
    sender.try_send(N { n: 0 }).unwrap();
    for _ in 0..60 {
        while sender.try_send(N { n: 1 }).is_ok() {}
        tokio::time::advance(millis(50)).await;
    }
    let stats = handle.stats();
    let spout = stats.component("numbers").unwrap();
    assert!(spout.acked() > 10_000, "{}", spout.acked());
    assert_eq!(spout.failed(), 1);
}
