//! Handing out tickets to a [`RichBolt`].

use std::pin::pin;
use std::task::Poll;

use super::anchored::Handler;
use super::inputs::Inputs;
use super::operator::{Operator, Scheduling};
use super::outputs::{BoltOutbox, Opener};
use super::task;
use crate::ack::Anchor;
use crate::api::{Rich, RichBolt, RichCollector};
use crate::channel::Stamp;
use crate::error::Result;
use crate::graph::{ComponentSpec, SinkSpec};
use crate::inline_poll::inline_poll;
use crate::runtime::launcher::{Bolt, Factory, Launcher, RichKind};
use crate::runtime::sink;
use crate::runtime::task::{Task, TaskResult};
use crate::task::TicketIssuer;

impl<B: RichBolt> Bolt<RichKind> for B {
    type Input = B::Input;
    const TICKETS: bool = true;

    fn describe(spec: &mut ComponentSpec) {
        spec.is_rich = true;
        spec.sink = B::INTO_SINK.map(|_| SinkSpec::default());
    }

    fn launcher(factory: Factory<Self>) -> Launcher {
        let ticketed = factory.clone().map(|bolt| Ticketed {
            bolt,
            issuer: None,
            is_awaited: true,
        });
        if const { B::INTO_SINK.is_none() } {
            return task::launcher(ticketed);
        }
        Launcher::new(
            move |task| match B::INTO_SINK.filter(|_| task.has_checkpoints()) {
                Some(into_sink) => sink::publish_only(task, factory.clone().map(into_sink)),
                None => task::run(task, ticketed.clone()),
            },
        )
    }
}

struct Ticketed<B> {
    bolt: B,
    /// There from the first input on.
    issuer: Option<TicketIssuer>,
    /// `false` while nothing tracked has come since `exhausted`.
    is_awaited: bool,
}

/// The calls of one chunk.
struct RichCalls<'a, B> {
    bolt: &'a mut B,
    issuer: &'a mut TicketIssuer,
    input: usize,
    /// The inputs that were acked without their tickets ever being opened.
    acked: u64,
}

impl<B: RichBolt> Handler<B::Input> for RichCalls<'_, B> {
    type Bolt = B;
    type Port = Rich;

    #[inline(always)]
    async fn call(
        &mut self,
        input: B::Input,
        anchor: Anchor,
        out: &mut RichCollector<B>,
    ) -> Result<()> {
        let (bolt, ticket) = (&mut *self.bolt, self.issuer.issue(anchor, self.input));
        // The block puts all of the user's code inside the first poll.
        let mut call = pin!(async move { bolt.execute(input, ticket, out).await });
        let first_poll = inline_poll(
            #[inline(always)]
            |cx| {
                Poll::Ready(self.issuer.first_poll(
                    anchor,
                    #[inline(always)]
                    || call.as_mut().poll(cx),
                ))
            },
        );
        match first_poll.await {
            Poll::Ready(result) => result,
            Poll::Pending => call.await,
        }
    }

    fn set_stamp(&mut self, stamp: Stamp) {
        self.issuer.stamp = stamp;
    }

    #[inline(always)]
    fn settle(&mut self, _: Anchor) -> i64 {
        let children = self.issuer.acked.take();
        self.acked += u64::from(children.is_some());
        children.map_or(0, |children| children - 1)
    }
}

impl<B: RichBolt> Operator for Ticketed<B> {
    type Input = B::Input;
    type Out = RichCollector<B>;

    fn open_outputs(opener: &mut Opener<'_>) -> Self::Out {
        B::make_streams::<Rich>(opener)
    }

    async fn prepare(&mut self, task: &Task, out: &mut Self::Out) -> Result<()> {
        self.bolt.prepare(&task.context, out).await
    }

    async fn execute(
        &mut self,
        inputs: &mut Inputs<B::Input>,
        limit: usize,
        out: &mut Self::Out,
        outbox: &mut BoltOutbox,
    ) -> TaskResult {
        let (first, input) = (inputs.next_anchor(), inputs.input);
        self.is_awaited = self.is_awaited
            || (inputs.records.as_slice().iter().take(limit))
                .any(|(_, anchor)| *anchor != Anchor::NONE);
        let shared = outbox.sends.task.shared.clone();
        let issuer = self
            .issuer
            .get_or_insert_with(|| TicketIssuer::new(&shared));
        let mut calls = RichCalls {
            bolt: &mut self.bolt,
            issuer,
            input,
            acked: 0,
        };
        // An error reaches the spout ahead of the dropped ticket, and says more.
        let executed = inputs.execute(&mut calls, limit, out, outbox).await;
        shared.count_acked(first, input, calls.acked);
        match calls.issuer.acked.take() {
            Some(_) => executed.count_failure(input, outbox),
            None => executed.next,
        }
    }

    async fn tick(&mut self, out: &mut Self::Out) -> Result<()> {
        self.bolt.tick(out).await
    }

    async fn exhausted(&mut self, out: &mut Self::Out, outbox: &mut BoltOutbox) -> TaskResult {
        self.is_awaited = false;
        let called = outbox.call(async { self.bolt.exhausted(out).await }).await;
        outbox.sends.task.check(called)
    }

    /// The spouts wait for the checkpoint, so no more input will settle the tickets that are out.
    async fn end_epoch(&mut self, out: &mut Self::Out, outbox: &mut BoltOutbox) -> TaskResult {
        match outbox.sends.task.shared.has_tickets_out() {
            true => self.exhausted(out, outbox).await,
            false => Ok(()),
        }
    }

    async fn cleanup(&mut self, out: &mut Self::Out) -> Result<()> {
        self.bolt.cleanup(out).await
    }
}

impl<B: RichBolt> Scheduling for Ticketed<B> {
    fn is_awaited(&self) -> bool {
        self.is_awaited
    }
}
