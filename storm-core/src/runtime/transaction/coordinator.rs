//! The spout that plans batches, orders their phases and replays them.

use std::collections::VecDeque;
use std::time::{Duration, SystemTime};

use futures_core::Stream;
use futures_util::stream;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio::time::Instant;

use crate::ack::{Failure, FailureKind};
use crate::api::{
    BatchSpout, Component, MakePort, NextBatch, Port, Spout, SpoutCollector, SpoutOutput,
    TaskContext, VisitPort,
};
use crate::backoff::Backoff;
use crate::channel::{Attempt, BatchPhase, Order, encode_plan};
use crate::error::{Error, Result};
use crate::graph::{MAX_BATCHES, Settings};
use crate::runtime::adaptive_limit::AdaptiveLimit;
use crate::store::{Contents, Rows, Session, format, keep_second};

const DEFAULT_MAX_BATCHES: usize = 4;

const BACKOFF: Backoff = Backoff::millis(10, 5_000);
const SHORTEST_WAIT: Duration = Duration::from_millis(1);
const LONGEST_WAIT: Duration = Duration::from_secs(365 * 24 * 3600);

type Orders = SpoutOutput<Order, (Attempt, BatchPhase)>;

/// It is stored before any order that depends on it is sent.
#[derive(Serialize, Deserialize)]
struct Position<Plan> {
    era: u64,
    /// The id of new attempts.
    attempt: u64,
    /// The last committed batch.
    committed: u64,
    /// The last committed plan.
    last: Option<(Plan,)>,
    /// The batches after `committed` that have been begun. Each must be committed, as an attempt
    /// may have changed state: one that an opaque spout cannot fill again is committed empty.
    open: VecDeque<Option<(Plan,)>>,
}

impl<Plan> Position<Plan> {
    fn first() -> Self {
        let since_1970 = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Self {
            era: since_1970.as_micros() as u64,
            attempt: 0,
            committed: 0,
            last: None,
            open: VecDeque::new(),
        }
    }

    fn plan_before(&self, index: usize) -> Option<&Plan> {
        let earlier = self.open.iter().take(index).rev().chain([&self.last]);
        earlier.flatten().next().map(|(plan,)| plan)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Progress {
    /// Since when, and as one of how many batches.
    Processing(Instant, usize),
    Processed,
    Committing,
}

/// When to begin the next attempt.
#[derive(Clone, Copy)]
enum Wake {
    At(Instant),
    AfterAnOutcome,
    Never,
}

pub(crate) struct Coordinator<S: BatchSpout> {
    spout: S,
    session: Session,
    position: Position<S::Plan>,
    /// The attempts at the first of the open batches. The others wait for their replay.
    running: VecDeque<(Attempt, Progress)>,
    /// The user's max pending, or else a limit that follows the time that batches take.
    max_batches: Option<usize>,
    limit: AdaptiveLimit,
    has_ended: bool,
    not_before: Instant,
    failures: u32,
    wake: watch::Sender<Wake>,
}

impl<S: BatchSpout> Coordinator<S> {
    pub(crate) async fn new(spout: S, cx: &TaskContext) -> Result<Self> {
        let max_batches = cx.config().get::<std::num::NonZeroUsize>(MAX_BATCHES)?;
        let internals = cx.internals();
        let message_timeout = Settings::of(
            &internals.graph,
            &internals.graph.components()[internals.component],
        )?
        .message_timeout;
        let (session, mut stored) =
            Session::open::<(), _>(cx.as_owner(), Contents::Position, None, keep_second).await?;
        let mut position = stored.pop().map_or_else(Position::first, |((), own)| own);
        position.attempt += 1;
        Ok(Self {
            spout,
            session,
            position,
            running: VecDeque::new(),
            max_batches: max_batches.map(Into::into),
            limit: AdaptiveLimit::new(
                DEFAULT_MAX_BATCHES,
                DEFAULT_MAX_BATCHES,
                [1, DEFAULT_MAX_BATCHES],
                message_timeout,
                false,
            ),
            has_ended: false,
            not_before: Instant::now(),
            failures: 0,
            wake: watch::Sender::new(Wake::At(Instant::now())),
        })
    }

    fn next_wake(&self) -> Wake {
        let owes_replays = self.running.len() < self.position.open.len();
        if self.has_ended && self.position.open.is_empty() {
            Wake::Never
        } else if self.running.len() >= self.max_batches.unwrap_or(self.limit.size())
            || (self.has_ended && !owes_replays)
        {
            Wake::AfterAnOutcome
        } else {
            Wake::At(self.not_before)
        }
    }

    fn reschedule(&self) {
        self.wake.send_replace(self.next_wake());
    }

    fn back_off(&mut self) {
        self.failures = self.failures.saturating_add(1);
        self.not_before = Instant::now() + BACKOFF.after(self.failures);
    }

    async fn begin_attempt(&mut self, out: &mut Orders) -> Result<()> {
        let index = self.running.len();
        let is_replay = index < self.position.open.len();
        if !is_replay || S::OPAQUE {
            let planned = self.spout.plan(self.position.plan_before(index)).await;
            let plan = match planned.inspect_err(|_| self.back_off())? {
                NextBatch::Ready(plan) => Some((plan,)),
                _ if is_replay => None,
                NextBatch::Wait(span) => {
                    self.not_before = Instant::now() + span.clamp(SHORTEST_WAIT, LONGEST_WAIT);
                    return Ok(());
                }
                NextBatch::End => {
                    self.has_ended = true;
                    return Ok(());
                }
            };
            // Later plans followed from the one that is replaced.
            let open = &mut self.position.open;
            let length = open.len().max(index + 1);
            open.truncate(index);
            open.push_back(plan);
            open.resize(length, None);
        }
        self.store_position().await?;
        let attempt = Attempt {
            era: self.position.era,
            txid: self.position.committed + 1 + index as u64,
            id: self.position.attempt,
        };
        let plan = self.position.open[index].as_ref();
        let plan = plan.map(|(plan,)| encode_plan(plan)).transpose()?;
        self.running
            .push_back((attempt, Progress::Processing(Instant::now(), index + 1)));
        self.order(attempt, BatchPhase::Process, plan, out).await;
        Ok(())
    }

    async fn order(
        &mut self,
        attempt: Attempt,
        phase: BatchPhase,
        plan: Option<Vec<u8>>,
        out: &mut Orders,
    ) {
        let order = Order {
            attempt,
            phase,
            committed: self.position.committed,
            plan,
        };
        out.emit_tracked(order, (attempt, phase)).await;
    }

    async fn store_position(&mut self) -> Result<()> {
        let mut changes = Rows::default();
        format::push_change(&mut changes, &(), Some(&self.position))
            .map_err(|error| Error::from(error).context("encoding a plan").fatal())?;
        self.session.commit(changes).await
    }

    /// Gives the plan of the batch, if it has one.
    async fn note_commit(&mut self) -> Result<Option<S::Plan>> {
        self.running.pop_front();
        self.position.committed += 1;
        let plan = self.position.open.pop_front().flatten();
        if plan.is_some() {
            self.position.last.clone_from(&plan);
        }
        self.failures = 0;
        self.store_position().await?;
        Ok(plan.map(|(plan,)| plan))
    }

    /// `None` for an attempt that has been given up.
    fn index_of(&self, attempt: Attempt) -> Option<usize> {
        self.running.iter().position(|(own, _)| *own == attempt)
    }
}

#[diagnostic::do_not_recommend]
impl<S: BatchSpout> Spout for Coordinator<S> {
    type Item = ();
    type Id = (Attempt, BatchPhase);

    async fn open(&mut self, cx: &TaskContext) -> Result<impl Stream<Item = ()> + 'static> {
        self.spout.open(cx).await?;
        Ok(stream::unfold(self.wake.subscribe(), next_wake_up))
    }

    async fn next(&mut self, (): (), out: &mut SpoutCollector<Self>) -> Result<()> {
        let begun = match self.next_wake() {
            Wake::At(time) if time <= Instant::now() => self.begin_attempt(out).await,
            _ => Ok(()),
        };
        self.reschedule();
        begun
    }

    async fn ack(&mut self, id: Self::Id, out: &mut SpoutCollector<Self>) -> Result<()> {
        let (attempt, phase) = id;
        let Some(index) = self.index_of(attempt) else {
            return Ok(());
        };
        let mut committed = None;
        match phase {
            BatchPhase::Process => {
                let progress = std::mem::replace(&mut self.running[index].1, Progress::Processed);
                if let Progress::Processing(since, batches) = progress {
                    self.limit
                        .adjust(DEFAULT_MAX_BATCHES, batches, since.elapsed());
                }
            }
            BatchPhase::Commit => committed = self.note_commit().await?,
        }
        if let Some((attempt, progress @ Progress::Processed)) = self.running.front_mut() {
            *progress = Progress::Committing;
            let attempt = *attempt;
            self.order(attempt, BatchPhase::Commit, None, out).await;
        }
        self.reschedule();
        match committed {
            Some(plan) => self.spout.committed(&plan).await,
            None => Ok(()),
        }
    }

    async fn fail(
        &mut self,
        (attempt, _): Self::Id,
        failure: Failure,
        _: &mut SpoutCollector<Self>,
    ) -> Result<()> {
        if let Some(index) = self.index_of(attempt) {
            tracing::warn!("{attempt} {failure}");
            if failure.kind() == FailureKind::TimedOut {
                self.limit.shrink();
            }
            self.running.truncate(index);
            self.position.attempt += 1;
            self.has_ended = false;
            self.back_off();
            self.reschedule();
        }
        Ok(())
    }

    async fn close(&mut self) -> Result<()> {
        self.spout.close().await
    }
}

async fn next_wake_up(mut wake: watch::Receiver<Wake>) -> Option<((), watch::Receiver<Wake>)> {
    loop {
        let next = *wake.borrow_and_update();
        match next {
            Wake::Never => return None,
            Wake::AfterAnOutcome => wake.changed().await.ok()?,
            Wake::At(time) if time <= Instant::now() => return Some(((), wake)),
            Wake::At(time) => _ = tokio::time::timeout_at(time, wake.changed()).await,
        }
    }
}

#[diagnostic::do_not_recommend]
impl<S: BatchSpout> Component for Coordinator<S> {
    type Streams<P: Port> = P::Of<Order>;

    fn make_streams<P: Port>(maker: &mut impl MakePort<P>) -> P::Of<Order> {
        maker.make("orders")
    }

    fn visit_streams<P: Port>(stream: &mut P::Of<Order>, visitor: &mut impl VisitPort<P>) {
        visitor.visit::<Order>(stream);
    }
}
