//! Keeping many calls of a [`ConcurrentBolt`] in flight.

use std::any::Any;
use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use futures_core::future::BoxFuture;
use tokio::task::JoinSet;
use tokio::time::Instant;
use tracing::Instrument;

use super::anchored::{CallSite, Handler, call_anchored};
use super::basic::AutoAck;
use super::inputs::Inputs;
use super::operator::{Operator, Scheduling};
use super::outputs::{BoltOutbox, Opener};
use super::task;
use crate::ack::Anchor;
use crate::api::{
    Basic, BasicBolt, Collector, Component, ConcurrentBolt, MakePort, Output, TaskContext,
    VisitPort, streams_like,
};
use crate::channel::Stamp;
use crate::error::Result;
use crate::runtime::launcher::{Bolt, ConcurrentKind, Factory, Launcher};
use crate::runtime::task::{Task, TaskExit, TaskResult};
use crate::task::Ticket;
use crate::tuple::Tuple;

impl<B: ConcurrentBolt> Bolt<ConcurrentKind> for B {
    type Input = B::Input;
    const CONCURRENT: bool = true;

    fn launcher(factory: Factory<Self>) -> Launcher {
        let one_at_a_time = factory.clone().map(|bolt| AutoAck(OneAtATime(bolt)));
        let many = factory.map(Concurrent::new);
        Launcher::new(move |task| match task.setup.spec().concurrency {
            1 => task::run(task, one_at_a_time.clone()),
            _ => task::run(task, many.clone()),
        })
    }
}

/// Runs each call as a tokio task, so that it goes on whatever the bolt's own task waits for.
struct Concurrent<B: ConcurrentBolt> {
    bolt: Arc<B>,
    calls: Calls,
}

/// A boxed [`Collector`]. Erasing it spares the compiler a kind of tokio task for each bolt.
type AnyCollector = Box<dyn Any + Send>;

#[derive(Default)]
struct Calls {
    running: JoinSet<(AnyCollector, TaskResult)>,
    limit: usize,
    spare_collectors: Vec<AnyCollector>,
}

impl Calls {
    #[inline(never)]
    fn spawn(&mut self, call: BoxFuture<'static, (AnyCollector, TaskResult)>, task: &Task) {
        let call = call.in_current_span();
        if task.setup.spec().blocking {
            self.running.spawn_blocking(|| pollster::block_on(call));
        } else {
            self.running.spawn(call);
        }
    }

    #[inline(never)]
    fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<TaskResult> {
        match self.running.poll_join_next(cx) {
            Poll::Ready(Some(Ok((collector, step)))) => {
                self.spare_collectors.push(collector);
                Poll::Ready(step)
            }
            Poll::Ready(Some(Err(lost))) => Poll::Ready(Err(TaskExit::Fatal(lost.into()))),
            Poll::Ready(None) | Poll::Pending => Poll::Pending,
        }
    }

    #[inline(never)]
    fn cancel(&mut self) -> BoxFuture<'_, ()> {
        Box::pin(self.running.shutdown())
    }

    fn room(&self) -> usize {
        self.limit - self.running.len()
    }
}

impl<B: ConcurrentBolt> Concurrent<B> {
    fn new(bolt: B) -> Self {
        Self {
            bolt: Arc::new(bolt),
            calls: Calls::default(),
        }
    }

    fn exclusive(&mut self) -> Result<&mut B> {
        Arc::get_mut(&mut self.bolt).ok_or_else(|| "calls are still in flight".into())
    }
}

impl<B: ConcurrentBolt> Operator for Concurrent<B> {
    type Input = B::Input;
    type Out = Collector<B>;
    const EXECUTES_IN_PLACE: bool = false;

    fn open_outputs(opener: &mut Opener<'_>) -> Self::Out {
        B::make_streams::<Basic>(opener)
    }

    async fn prepare(&mut self, task: &Task, out: &mut Self::Out) -> Result<()> {
        self.calls.limit = task.setup.spec().concurrency;
        self.exclusive()?.prepare(&task.context, out).await
    }

    async fn execute(
        &mut self,
        inputs: &mut Inputs<B::Input>,
        limit: usize,
        out: &mut Self::Out,
        outbox: &mut BoltOutbox,
    ) -> TaskResult {
        let (task, input) = (&outbox.sends.task, inputs.input);
        for _ in 0..limit.min(self.calls.room()) {
            let Some(((tuple, anchor), stamp)) = inputs.next_stamped() else {
                break;
            };
            let spare = self
                .calls
                .spare_collectors
                .pop()
                .and_then(|spare| spare.downcast().ok());
            let mut out: Box<Collector<B>> = spare.unwrap_or_else(|| Box::new(detach::<B>(out)));
            B::visit_streams::<Basic>(&mut out, &mut SetStamp(stamp));
            let ticket = Ticket::open(&task.shared, anchor, stamp, input);
            let call = call(self.bolt.clone(), tuple, input, ticket, out, task.clone());
            self.calls.spawn(Box::pin(call), task);
        }
        Ok(())
    }

    async fn tick(&mut self, out: &mut Self::Out) -> Result<()> {
        self.bolt.tick(out).await
    }

    async fn cleanup(&mut self, out: &mut Self::Out) -> Result<()> {
        self.exclusive()?.cleanup(out).await
    }

    async fn cancel(&mut self) {
        self.calls.cancel().await;
    }
}

impl<B: ConcurrentBolt> Scheduling for Concurrent<B> {
    fn poll_background(&mut self, cx: &mut Context<'_>) -> Poll<TaskResult> {
        self.calls.poll_next(cx)
    }

    fn has_room(&self) -> bool {
        self.calls.room() > 0
    }

    fn is_working(&self) -> bool {
        !self.calls.running.is_empty()
    }
}

async fn call<B: ConcurrentBolt>(
    bolt: Arc<B>,
    tuple: B::Input,
    input: usize,
    ticket: Ticket,
    mut out: Box<Collector<B>>,
    task: Task,
) -> (AnyCollector, TaskResult) {
    let start = Instant::now();
    let (inputs, mut site) = (
        std::iter::once((tuple, ticket.anchor())),
        OwnTask::default(),
    );
    let called = call_anchored(&mut SharedBolt(&*bolt), inputs, &mut *out, &mut site).await;
    task.shared.meter().inputs[input].time(start.elapsed(), 1);
    let Err(failed) = called else {
        ticket.ack_with_children(site.children);
        return (out, Ok(()));
    };
    let (failure, next) = task.report_failure(failed.cause);
    ticket.fail_as(failure);
    (out, next)
}

struct SharedBolt<'a, B>(&'a B);

impl<B: ConcurrentBolt> Handler<B::Input> for SharedBolt<'_, B> {
    type Bolt = B;
    type Port = Basic;

    fn call(
        &mut self,
        input: B::Input,
        _: Anchor,
        out: &mut Collector<B>,
    ) -> impl Future<Output = Result<()>> + Send {
        self.0.execute(input, out)
    }

    fn settle(&mut self, _: Anchor) -> i64 {
        0
    }
}

/// The site of a call that is a tokio task of its own. Its ticket keeps the tree open.
#[derive(Default)]
struct OwnTask {
    children: i64,
}

impl CallSite for OwnTask {
    fn waker(&self) -> Waker {
        // `finish` polls again at once, with the waker of the call's own task.
        Waker::noop().clone()
    }

    fn count(&mut self, _: Anchor, delta: i64) {
        self.children += delta;
    }

    fn finish<'a>(
        &'a mut self,
        call: Pin<&'a mut (dyn Future<Output = Result<()>> + Send + 'a)>,
    ) -> impl Future<Output = Result<()>> + Send {
        call
    }
}

struct SetStamp(Stamp);

impl VisitPort<Basic> for SetStamp {
    fn visit<T: Tuple>(&mut self, output: &mut Output<T>) {
        output.set_stamp(self.0);
    }
}

/// A collector on the same streams as `out`, for one call.
fn detach<C: Component>(out: &mut Collector<C>) -> Collector<C> {
    struct DetachedOutputs(VecDeque<Box<dyn Any>>);
    impl VisitPort<Basic> for DetachedOutputs {
        fn visit<T: Tuple>(&mut self, output: &mut Output<T>) {
            self.0.push_back(Box::new(output.detached()));
        }
    }
    impl MakePort<Basic> for DetachedOutputs {
        fn make<T: Tuple>(&mut self, _: &'static str) -> Output<T> {
            let output = self.0.pop_front().and_then(|output| output.downcast().ok());
            *output.expect("streams are visited and made in one order")
        }
    }
    let mut outputs = DetachedOutputs(VecDeque::new());
    C::visit_streams(out, &mut outputs);
    C::make_streams(&mut outputs)
}

/// With a concurrency of one, the bolt takes the fast path of a basic bolt.
struct OneAtATime<B>(B);

streams_like!(OneAtATime<B: Component>, B);

impl<B: ConcurrentBolt> BasicBolt for OneAtATime<B> {
    type Input = B::Input;

    async fn prepare(&mut self, cx: &TaskContext, out: &mut Collector<B>) -> Result<()> {
        self.0.prepare(cx, out).await
    }

    #[inline(always)]
    fn execute(
        &mut self,
        input: B::Input,
        out: &mut Collector<B>,
    ) -> impl Future<Output = Result<()>> + Send {
        self.0.execute(input, out)
    }

    async fn tick(&mut self, out: &mut Collector<B>) -> Result<()> {
        self.0.tick(out).await
    }

    async fn cleanup(&mut self, out: &mut Collector<B>) -> Result<()> {
        self.0.cleanup(out).await
    }
}
