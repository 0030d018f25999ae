//! Keeping many calls of an async closure in flight, and passing each result to a basic bolt.

use std::collections::{BTreeMap, VecDeque};
use std::task::{Context, Poll};

use futures_core::future::BoxFuture;
use tokio::task::JoinSet;
use tokio::time::Instant;
use tracing::Instrument;

use super::basic::AutoAck;
use super::inputs::Inputs;
use super::operator::{Operator, Scheduling};
use super::outputs::{BoltOutbox, Opener};
use super::task;
use crate::api::{BasicBolt, Collector};
use crate::channel::Stamp;
use crate::error::Result;
use crate::runtime::launcher::{Factory, Launcher};
use crate::runtime::task::{Task, TaskExit, TaskResult};
use crate::task::Ticket;

/// Neither it nor its future panics.
pub(crate) type StartCall<In, Out> = Box<dyn Fn(In) -> BoxFuture<'static, Result<Out>> + Send>;

pub(crate) struct AsyncMap<In, B: BasicBolt> {
    start: StartCall<In, B::Input>,
    bolt: AutoAck<B>,
    keeps_order: bool,
    limit: usize,
    /// Each is a tokio task, so that it goes on whatever the bolt's own task waits for.
    running: JoinSet<(u64, Result<B::Input>)>,
    /// By the order of their inputs.
    calls: BTreeMap<u64, Call<B::Input>>,
    started: u64,
    /// The calls that are over, unless the order is kept.
    done: VecDeque<u64>,
}

struct Call<T> {
    ticket: Ticket,
    stamp: Stamp,
    input: usize,
    since: Instant,
    result: Option<Result<T>>,
}

impl<In: Send + 'static, B: BasicBolt> AsyncMap<In, B> {
    pub(crate) fn new(start: StartCall<In, B::Input>, bolt: B, keeps_order: bool) -> Self {
        Self {
            start,
            bolt: AutoAck(bolt),
            keeps_order,
            limit: 1,
            running: JoinSet::new(),
            calls: BTreeMap::new(),
            started: 0,
            done: VecDeque::new(),
        }
    }

    pub(crate) fn launcher(factory: Factory<Self>) -> Launcher {
        task::launcher(factory)
    }

    fn next_done(&self) -> Option<u64> {
        let first = || {
            self.calls
                .first_key_value()
                .filter(|(_, call)| call.result.is_some())
        };
        match self.keeps_order {
            true => first().map(|(serial, _)| *serial),
            false => self.done.front().copied(),
        }
    }
}

impl<In: Send + 'static, B: BasicBolt> Operator for AsyncMap<In, B> {
    type Input = In;
    type Out = Collector<B>;
    const EXECUTES_IN_PLACE: bool = false;

    fn open_outputs(opener: &mut Opener<'_>) -> Self::Out {
        AutoAck::<B>::open_outputs(opener)
    }

    async fn prepare(&mut self, task: &Task, out: &mut Self::Out) -> Result<()> {
        self.limit = task.setup.spec().concurrency;
        self.bolt.prepare(task, out).await
    }

    async fn execute(
        &mut self,
        inputs: &mut Inputs<In>,
        limit: usize,
        _: &mut Self::Out,
        outbox: &mut BoltOutbox,
    ) -> TaskResult {
        let (input, since) = (inputs.input, Instant::now());
        for _ in 0..limit.min(self.limit - self.calls.len()) {
            let Some(((tuple, anchor), stamp)) = inputs.next_stamped() else {
                break;
            };
            let ticket = Ticket::open(&outbox.sends.task.shared, anchor, stamp, input);
            let (serial, call) = (self.started, (self.start)(tuple));
            self.calls.insert(
                serial,
                Call {
                    ticket,
                    stamp,
                    input,
                    since,
                    result: None,
                },
            );
            self.running
                .spawn(async move { (serial, call.await) }.in_current_span());
            self.started += 1;
        }
        Ok(())
    }

    async fn tick(&mut self, _: &mut Self::Out) -> Result<()> {
        Ok(())
    }

    async fn cleanup(&mut self, _: &mut Self::Out) -> Result<()> {
        Ok(())
    }

    async fn run_due_work(&mut self, out: &mut Self::Out, outbox: &mut BoltOutbox) -> TaskResult {
        while let Some(serial) = self.next_done()
            && let Some(Call {
                ticket,
                stamp,
                input,
                since,
                result: Some(result),
            }) = self.calls.remove(&serial)
        {
            self.done.pop_front();
            outbox.sends.task.shared.meter().inputs[input].time(since.elapsed(), 1);
            let (failure, next) = match outbox.sends.task.split_result(Ok(result)) {
                Err((failure, next)) => (Some(failure), next),
                Ok(value) => {
                    // The result is one more child, which the bolt settles as its input.
                    outbox.sends.deltas.add_to(ticket.anchor(), 1);
                    let mut inputs = Inputs::none();
                    inputs.records = vec![(value, ticket.anchor())].into_iter();
                    inputs
                        .stamps
                        .extend((stamp != Stamp::NONE).then_some(stamp));
                    let executed = inputs.execute(&mut self.bolt, 1, out, outbox).await;
                    (executed.failure.map(|(_, failure)| failure), executed.next)
                }
            };
            match failure {
                Some(failure) => ticket.fail_as(failure),
                None => ticket.ack(),
            }
            next?;
        }
        Ok(())
    }

    async fn cancel(&mut self) {
        self.running.shutdown().await;
    }
}

impl<In: Send + 'static, B: BasicBolt> Scheduling for AsyncMap<In, B> {
    fn is_due(&mut self, _: &Task) -> bool {
        self.next_done().is_some()
    }

    fn poll_background(&mut self, cx: &mut Context<'_>) -> Poll<TaskResult> {
        let Poll::Ready(Some(joined)) = self.running.poll_join_next(cx) else {
            return Poll::Pending;
        };
        let (serial, result) = joined.map_err(|lost| TaskExit::Fatal(lost.into()))?;
        self.calls
            .entry(serial)
            .and_modify(|call| call.result = Some(result));
        self.done.extend((!self.keeps_order).then_some(serial));
        Poll::Ready(Ok(()))
    }

    fn has_room(&self) -> bool {
        self.calls.len() < self.limit
    }

    fn is_working(&self) -> bool {
        !self.calls.is_empty()
    }
}
