//! Request and reply.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::join_all;
use storm_core::prelude::*;
use storm_core::service::{RequestError, Requester};
use tokio::time::sleep;

#[derive(Clone, Debug, PartialEq, Tuple)]
struct Number {
    value: u64,
}

fn n(value: u64) -> Number {
    Number { value }
}

type Numbers = Requester<Number, Number>;

#[bolt(concurrency = 8)]
async fn double(number: Number, out: &mut Output<Number>) -> Result<()> {
    match number.value {
        0 => out.emit_unanchored(n(0)).await,
        1 => {
            out.emit(n(2)).await;
            sleep(Duration::from_secs(1)).await;
            return Err("second thoughts".into());
        }
        2 => std::future::pending().await,
        value => out.emit(n(value * 2)).await,
    }
    Ok(())
}

fn doubling(numbers: &Numbers) -> Topology {
    let mut t = TopologyBuilder::new();
    t.config_mut().set_ackers(0);
    let asked = t.requests("ask", numbers).parallelism(2).output();
    let doubled = t.bolt("double", double()).parallelism(3);
    let doubled = doubled.shuffle(&asked).output();
    t.replies("tell", numbers).parallelism(2).shuffle(&doubled);
    t.build().unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn each_caller_gets_its_own_answer() -> Result<()> {
    let numbers = Numbers::new(16);
    let _handle = doubling(&numbers).start().await?;
    let callers = (1..=50).map(|caller| {
        let numbers = numbers.clone();
        tokio::spawn(async move {
            for value in caller * 100..(caller + 1) * 100 {
                assert_eq!(numbers.request(n(value)).await, Ok(n(value * 2)));
            }
        })
    });
    for caller in join_all(callers).await {
        caller?;
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_caller_gets_an_error_and_never_hangs() -> Result<()> {
    let numbers = Numbers::new(1);
    let handle = doubling(&numbers).start().await?;
    let error = async |value| numbers.request(n(value)).await.unwrap_err();
    assert_eq!(error(0).await, RequestError::NoAnswer);
    let failed = "the request failed by double: second thoughts";
    assert_eq!(error(1).await.to_string(), failed);
    assert_eq!(
        error(2).await.to_string(),
        "the request timed out at double"
    );

    handle.deactivate();
    let mut waiting = Box::pin(error(2));
    assert!((&mut waiting).now_or_never().is_none());
    assert_eq!(numbers.try_request(n(3)).await, Err(RequestError::Full));
    handle.shutdown(Duration::from_secs(1)).await?;
    let stopped = Failure::new(FailureKind::Stopped);
    assert_eq!(waiting.await, RequestError::Failed(stopped));
    assert_eq!(error(3).await, RequestError::Closed);
    Ok(())
}

/// Answers with the number of its attempts, and fails the first two.
#[bolt]
async fn flaky(
    _: Number,
    out: &mut Output<Number>,
    #[shared] tries: &Arc<AtomicU64>,
) -> Result<()> {
    let attempt = tries.fetch_add(1, Ordering::Relaxed) + 1;
    out.emit(n(attempt)).await;
    sleep(Duration::from_secs(1)).await;
    if attempt < 3 {
        return Err("not yet".into());
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn only_the_attempt_that_succeeds_answers() -> Result<()> {
    let numbers = Numbers::new(1);
    let mut t = TopologyBuilder::new();
    let asked = t.requests("ask", &numbers).output();
    t.retry(&asked, Retry::times(5));
    let tried = t
        .bolt("flaky", flaky(Arc::default()))
        .shuffle(&asked)
        .output();
    t.replies("tell", &numbers).shuffle(&tried);
    let _handle = t.build()?.start().await?;
    assert_eq!(numbers.request_all(n(0)).await?, [n(3)]);
    Ok(())
}

/// Answers all the requests of a second at once, with their number.
#[bolt(output = Number, tick = "1s")]
#[derive(Default)]
struct Together {
    #[transient]
    tickets: Vec<Ticket>,
}

impl RichBolt for Together {
    type Input = Number;

    async fn execute(&mut self, _: Number, t: Ticket, _: &mut RichCollector<Self>) -> Result<()> {
        self.tickets.push(t);
        Ok(())
    }

    async fn tick(&mut self, out: &mut RichCollector<Self>) -> Result<()> {
        out.emit(&self.tickets, n(self.tickets.len() as u64)).await;
        self.tickets.drain(..).for_each(Ticket::ack);
        Ok(())
    }
}

#[tokio::test(start_paused = true)]
async fn answers_can_be_shared_and_gathered() -> Result<()> {
    let numbers = Numbers::new(8);
    let mut t = TopologyBuilder::new();
    let asked = t.requests("ask", &numbers).output();
    let together = t.bolt("together", Together::default()).parallelism(2);
    let counted = together.all(&asked).output();
    t.replies("tell", &numbers).global(&counted);
    let _handle = t.build()?.start().await?;
    let answers = join_all((0..3).map(|value| numbers.request_all(n(value)))).await;
    assert_eq!(answers, vec![Ok(vec![n(3), n(3)]); 3]);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn callers_that_go_away_and_late_answers_leave_nothing() -> Result<()> {
    #[derive(Clone, Tuple)]
    #[tuple(local)]
    struct Job {
        seconds: u64,
        witness: Arc<()>,
    }

    /// Answers at once, and again when the job is done.
    #[bolt(concurrency = 100)]
    async fn answer_twice(job: Job, out: &mut Output<Job>) {
        out.emit(job.clone()).await;
        sleep(Duration::from_secs(job.seconds)).await;
        out.emit(job).await;
    }

    let (jobs, witness) = (Requester::<Job, Job>::new(1), Arc::new(()));
    let mut t = TopologyBuilder::new();
    let asked = t.requests("jobs", &jobs).output();
    let done = t.bolt("work", answer_twice()).shuffle(&asked).output();
    t.replies("done", &jobs).shuffle(&done);
    let _handle = t.build()?.start().await?;

    // Half of them outlast the message timeout.
    for seconds in 10..50 {
        let witness = witness.clone();
        let call = jobs.request(Job { seconds, witness });
        let waited = tokio::time::timeout(Duration::from_millis(5), call).await;
        assert!(waited.is_err());
    }
    // The bolt has each job, and its first answer is kept.
    assert_eq!(Arc::strong_count(&witness), 1 + 2 * 40);
    sleep(Duration::from_secs(60)).await;
    assert_eq!(Arc::strong_count(&witness), 1);
    Ok(())
}
