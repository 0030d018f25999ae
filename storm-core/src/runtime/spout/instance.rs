//! A spout with its types erased, so that the task's loop is compiled once and not for each spout.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Poll};

use futures_core::Stream;
use futures_core::future::BoxFuture;

use super::outputs::{SpoutOpener, SpoutOutbox, is_over_budget, tracked_emits};
use crate::ack::{Failure, Root};
use crate::api::{Positions, Spout, SpoutCollector, TaskContext};
use crate::error::Result;
use crate::runtime::launcher::Factory;
use crate::runtime::task::Task;
use crate::runtime::trees::{Ids, Trees};
use crate::task::Command;

/// A method of [`Spout`] that runs inside [`Outbox::call`](crate::runtime::output::Outbox::call).
#[derive(Clone, Copy)]
pub(super) enum Call<'a> {
    Activate,
    Deactivate,
    Checkpointed(&'a Positions),
    /// It drops the spout too.
    Close,
}

/// What one call of [`Instance::read`] came to.
pub(super) struct Read {
    pub(super) items: usize,
    pub(super) has_ended: bool,
}

/// A [`Spout`] with its source, and the outputs that outlive it.
pub(super) trait Instance: Send {
    /// Makes and opens the spout, which most other methods need.
    fn open<'a>(&'a mut self, cx: &'a TaskContext) -> BoxFuture<'a, Result<()>>;

    /// Whether there is a spout, which is then owed its outcomes and a `close`.
    fn is_open(&self) -> bool;

    /// See [`Spout::GENERATOR`].
    fn is_generator(&self) -> bool;

    /// See [`Spout::starts_over`]. `None` without a spout.
    fn starts_over(&self) -> Option<bool>;

    /// How many tracked emits the task has ever made.
    fn tracked_emits(&mut self) -> u64;

    /// Gives `next` up to `limit` items that the source has ready, and stops at an error.
    fn read<'a>(
        &'a mut self,
        limit: usize,
        outbox: &'a mut SpoutOutbox,
    ) -> BoxFuture<'a, Result<Read>>;

    /// Calls `ack` until the spout has heard `total` outcomes, and stops at an error.
    fn ack<'a>(&'a mut self, total: u64, outbox: &'a mut SpoutOutbox) -> BoxFuture<'a, Result<()>>;

    fn fail(&mut self, key: Root, failure: Failure, trees: &mut Trees)
    -> BoxFuture<'_, Result<()>>;

    fn call<'a>(&'a mut self, call: Call<'a>) -> BoxFuture<'a, Result<()>>;

    fn save_positions(&mut self, positions: &mut Positions) -> Result<()>;

    fn drop_source(&mut self);

    fn drop_spout(&mut self);
}

pub(super) fn open<S: Spout>(
    factory: &Factory<S>,
    opener: &mut SpoutOpener<'_>,
) -> Box<dyn Instance> {
    opener.replays = S::REPLAYS;
    if S::HEARS_OUTCOMES {
        opener.ids = Some(Ids::boxed(S::ON_ATTEMPT));
    }
    Box::new(Typed {
        source: None,
        spout: None,
        out: S::make_streams(opener),
        acked: VecDeque::new(),
        factory: factory.clone(),
    })
}

struct Typed<S: Spout> {
    source: Option<Box<dyn Source<S>>>,
    spout: Option<S>,
    out: SpoutCollector<S>,
    /// The ids of the acks that are heard next.
    acked: VecDeque<S::Id>,
    factory: Factory<S>,
}

fn opened<T>(part: &mut Option<T>) -> &mut T {
    part.as_mut().expect("the spout has been opened")
}

impl<S: Spout> Instance for Typed<S> {
    fn open<'a>(&'a mut self, cx: &'a TaskContext) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            let mut spout = self.factory.make(cx).await?;
            self.source = Some(Box::new(Box::pin(spout.open(cx).await?)));
            self.spout = Some(spout);
            Ok(())
        })
    }

    fn is_open(&self) -> bool {
        self.spout.is_some()
    }

    fn is_generator(&self) -> bool {
        S::GENERATOR
    }

    fn starts_over(&self) -> Option<bool> {
        self.spout.as_ref().map(S::starts_over)
    }

    fn tracked_emits(&mut self) -> u64 {
        tracked_emits::<S>(&mut self.out)
    }

    fn read<'a>(
        &'a mut self,
        limit: usize,
        outbox: &'a mut SpoutOutbox,
    ) -> BoxFuture<'a, Result<Read>> {
        opened(&mut self.source).read(opened(&mut self.spout), limit, &mut self.out, outbox)
    }

    fn ack<'a>(&'a mut self, total: u64, outbox: &'a mut SpoutOutbox) -> BoxFuture<'a, Result<()>> {
        let (spout, acked, out) = (opened(&mut self.spout), &mut self.acked, &mut self.out);
        Box::pin(async move {
            let waker = outbox.sends.task.waker.clone();
            while S::HEARS_OUTCOMES && outbox.tracking.heard < total {
                let Some(id) = acked.pop_front() else {
                    let Some(keys) = outbox.tracking.acked.pop_front() else {
                        break;
                    };
                    Ids::of(&mut outbox.tracking).take_all(keys, acked);
                    continue;
                };
                outbox.tracking.heard += 1;
                let mut call = pin!(spout.ack(id, out));
                let first_poll = call.as_mut().poll(&mut Context::from_waker(&waker));
                match first_poll {
                    Poll::Ready(result) => result?,
                    Poll::Pending => outbox.finish_call(call).await?,
                }
            }
            Ok(())
        })
    }

    fn fail(
        &mut self,
        key: Root,
        failure: Failure,
        trees: &mut Trees,
    ) -> BoxFuture<'_, Result<()>> {
        let id = if S::HEARS_OUTCOMES {
            Ids::of(trees).take(key)
        } else {
            None
        };
        Box::pin(async move {
            match id {
                Some(id) => {
                    opened(&mut self.spout)
                        .fail(id, failure, &mut self.out)
                        .await
                }
                None => Ok(()),
            }
        })
    }

    fn call<'a>(&'a mut self, call: Call<'a>) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            let (spout, out) = (&mut self.spout, &mut self.out);
            match call {
                Call::Activate => opened(spout).activate(out).await,
                Call::Deactivate => opened(spout).deactivate(out).await,
                Call::Checkpointed(positions) => opened(spout).checkpointed(positions).await,
                Call::Close => opened(&mut spout.take()).close().await,
            }
        })
    }

    fn save_positions(&mut self, positions: &mut Positions) -> Result<()> {
        opened(&mut self.spout).save_positions(positions)
    }

    fn drop_source(&mut self) {
        self.source = None;
    }

    fn drop_spout(&mut self) {
        self.spout = None;
    }
}

/// The stream that a spout has opened, whose type has no name.
trait Source<S: Spout>: Send {
    fn read<'a>(
        &'a mut self,
        spout: &'a mut S,
        limit: usize,
        out: &'a mut SpoutCollector<S>,
        outbox: &'a mut SpoutOutbox,
    ) -> BoxFuture<'a, Result<Read>>;
}

impl<S: Spout, Items: Stream<Item = S::Item> + Send> Source<S> for Pin<Box<Items>> {
    fn read<'a>(
        &'a mut self,
        spout: &'a mut S,
        limit: usize,
        out: &'a mut SpoutCollector<S>,
        outbox: &'a mut SpoutOutbox,
    ) -> BoxFuture<'a, Result<Read>> {
        let mut source = self.as_mut();
        Box::pin(async move {
            let (task, most_tracked) = (outbox.sends.task.clone(), outbox.tracking.most_emits());
            let (mut left, mut has_ended, waker) = (limit, false, task.waker.clone());
            while left > 0 && tracked_emits::<S>(out) < most_tracked && !is_over_budget::<S>(out) {
                let item = match source.as_mut().poll_next(&mut Context::from_waker(&waker)) {
                    Poll::Ready(Some(item)) => item,
                    Poll::Ready(None) => {
                        (left, has_ended) = (left - 1, true);
                        break;
                    }
                    Poll::Pending => {
                        // An inlet has no backlog but what is in its queue.
                        if task.setup.spec().endpoint.is_some() {
                            task.shared.set_caught_up(true);
                        }
                        break;
                    }
                };
                left -= 1;
                let mut call = pin!(spout.next(item, out));
                let first_poll = call.as_mut().poll(&mut Context::from_waker(&waker));
                match first_poll {
                    Poll::Ready(result) => result?,
                    Poll::Pending if S::GENERATOR => {
                        outbox.finish_call(pin!(under_command(&task, call))).await?
                    }
                    Poll::Pending => {
                        outbox.finish_call(call).await?;
                        break;
                    }
                }
            }
            Ok(Read {
                items: limit - left,
                has_ended,
            })
        })
    }
}

/// A generator never returns to the loop, so commands act on its one call.
async fn under_command(
    task: &Task,
    mut next: Pin<&mut impl Future<Output = Result<()>>>,
) -> Result<()> {
    poll_fn(|cx| match task.setup.mailbox.command() {
        Command::Pause => Poll::Pending,
        Command::Run => next.as_mut().poll(cx),
        Command::Drain | Command::Halt => Poll::Ready(Ok(())),
    })
    .await
}
