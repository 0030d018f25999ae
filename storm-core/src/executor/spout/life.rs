//! A spout task from its start to its end: its source, outcomes, commands and restarts.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::Poll;

use futures_core::Stream;

use super::outputs::{self, tracked_emits};
use super::trees::Trees;
use crate::component::{Spout, SpoutCollector};
use crate::error::Result;
use crate::executor::output::Outbox;
use crate::executor::restart::Restarts;
use crate::executor::setup;
use crate::executor::task::{Crash, Step, Task};
use crate::seam::{Command, Signal, TaskEvent};
use crate::stats::Activity;
use crate::topology::{Factory, Launch, Launcher, SpoutKind};
use crate::unwind::catch;

impl<S: Spout> Launch<SpoutKind> for S {
    fn launcher(factory: Factory<Self>) -> Launcher {
        setup::launcher(move |task| Box::pin(run(task, factory.clone())))
    }
}

async fn run<S: Spout>(task: Task, factory: Factory<S>) -> Result<()> {
    if !task.setup.settings.tracks && task.setup.task_index == 0 {
        tracing::warn!("there are no ackers: tracked emits are acked at once, and never fail");
    }
    let (out, outbox) = outputs::open::<S>(&task);
    let mut life = Life {
        task: task.clone(),
        out,
        outbox,
        is_active: false,
        source: Source::Open,
        restarts: Restarts::default(),
    };
    let mut spout = None;
    let ended = task.unless_halted(life.serve(&factory, &mut spout)).await;
    task.within_grace(life.stop(&mut spout)).await;
    ended.unwrap_or(Ok(()))
}

#[derive(PartialEq)]
enum Source {
    Open,
    /// It has ended or is being drained, and those downstream have yet to be told.
    Ended,
    Exhausted,
}

/// All of a spout task that outlives a panic.
struct Life<S: Spout> {
    task: Task,
    out: SpoutCollector<S>,
    outbox: Outbox<Trees<S::Id>>,
    /// What this instance of the spout has been told.
    is_active: bool,
    source: Source,
    restarts: Restarts,
}

impl<S: Spout> Life<S> {
    /// `slot` holds the spout for as long as it is owed its outcomes and a `close`.
    async fn serve(&mut self, factory: &Factory<S>, slot: &mut Option<S>) -> Result<()> {
        loop {
            match self.live_once(factory, slot).await {
                Ok(()) => break,
                Err(Crash::Fatal(error)) => return Err(error),
                Err(Crash::Restart(cause)) => {
                    let _ = catch(|| drop(slot.take()));
                    self.restarts
                        .wait(&self.task, &mut self.outbox, cause)
                        .await?;
                }
            }
        }
        self.close(slot).await?;
        self.outbox.broadcast(Signal::Finished).await;
        Ok(())
    }

    async fn live_once(&mut self, factory: &Factory<S>, slot: &mut Option<S>) -> Step {
        let (task, is_first) = (self.task.clone(), self.restarts.is_first_start());
        let made = self.outbox.call(factory.make(&task.context)).await;
        let mut spout = task.check_start(made, is_first)?;
        let opened = self.outbox.call(open(&mut spout, &task)).await;
        let mut source = task.check_start(opened, is_first)?;
        let spout = slot.insert(spout);
        self.is_active = false;
        task.transport.notify(TaskEvent::Ready);
        loop {
            let stride = self.outbox.start_lap();
            let heard = self.hear_outcomes(spout, stride).await?;
            let obeyed = self.obey(spout).await?;
            let read = self.read(spout, source.as_mut(), stride).await?;
            self.outbox.end_lap(heard.max(read));
            if self.source == Source::Ended && self.outbox.is_flushed() {
                self.source = Source::Exhausted;
                self.outbox.broadcast(Signal::Exhausted).await;
            }
            if self.source == Source::Exhausted && self.unheard() == 0 {
                return Ok(());
            }
            if heard + read > 0 || obeyed {
                self.outbox.carry_on().await;
            } else if self.source == Source::Open && !self.is_below_max_pending() {
                self.outbox.rest(Activity::Blocked).await;
            } else {
                self.outbox.rest(Activity::Idle).await;
            }
        }
    }

    /// Tracked emits whose outcome the spout has not heard.
    #[inline(always)]
    fn unheard(&mut self) -> u64 {
        tracked_emits::<S>(&mut self.out) - self.outbox.books.heard
    }

    #[inline(always)]
    fn is_below_max_pending(&mut self) -> bool {
        self.unheard() < self.outbox.books.max_pending as u64
    }

    async fn hear_outcomes(&mut self, spout: &mut S, limit: usize) -> Step<usize> {
        let Self {
            task, out, outbox, ..
        } = self;
        for heard in 0..limit {
            let Some((id, outcome)) = outbox.books.outcomes.pop_front() else {
                return Ok(heard);
            };
            outbox.books.heard += 1;
            let called = match outcome {
                None => {
                    outbox
                        .call_pinned(pin!(async { spout.ack(id, out).await }), |_| {})
                        .await
                }
                Some(failure) => {
                    outbox
                        .call(async { spout.fail(id, failure, out).await })
                        .await
                }
            };
            task.check(called)?;
        }
        Ok(limit)
    }

    /// Says whether the spout had to be told anything.
    async fn obey(&mut self, spout: &mut S) -> Step<bool> {
        let command = self.task.setup.mailbox.command();
        if command >= Command::Drain && self.source == Source::Open {
            self.source = Source::Ended;
        }
        let active = command == Command::Run;
        if std::mem::replace(&mut self.is_active, active) == active {
            return Ok(false);
        }
        let out = &mut self.out;
        let called = self.outbox.call(async {
            match active {
                true => spout.activate(out).await,
                false => spout.deactivate(out).await,
            }
        });
        self.task.check(called.await).map(|()| true)
    }

    /// Gives `next` up to `limit` items that the source has ready.
    async fn read(
        &mut self,
        spout: &mut S,
        mut source: Pin<&mut (dyn Stream<Item = S::Item> + Send)>,
        limit: usize,
    ) -> Step<usize> {
        if !self.is_active || self.source != Source::Open {
            return Ok(0);
        }
        let limit = limit.min(self.outbox.room());
        for read in 0..limit {
            if !self.is_below_max_pending() {
                return Ok(read);
            }
            let Self {
                task, out, outbox, ..
            } = self;
            let item = match catch(|| source.as_mut().poll_next(&mut task.poll_context())) {
                Ok(Poll::Ready(Some(item))) => item,
                Ok(Poll::Ready(None)) => {
                    self.source = Source::Ended;
                    return Ok(read + 1);
                }
                Ok(Poll::Pending) => return Ok(read),
                Err(panic) => return task.check(Err(panic)).map(|()| read),
            };
            let next = pin!(async { spout.next(item, out).await });
            let called = match S::GENERATOR {
                true => outbox.call(under_command(task, next)).await,
                false => outbox.call_pinned(next, |_| {}).await,
            };
            task.check(called)?;
        }
        Ok(limit)
    }

    async fn close(&mut self, slot: &mut Option<S>) -> Result<()> {
        let Some(mut spout) = slot.take() else {
            return Ok(());
        };
        let called = self.outbox.call(async move { spout.close().await }).await;
        self.task.check_end(called)
    }

    /// Fails what is pending when the task ends early. What the spout emits in answer is dropped.
    async fn stop(&mut self, slot: &mut Option<S>) -> Result<()> {
        let Some(spout) = slot else {
            return Ok(());
        };
        self.outbox.pump();
        self.outbox.books.stop();
        self.outbox.post.discarding = true;
        self.outbox.pump();
        let owed = self.outbox.books.outcomes.len();
        match self.hear_outcomes(spout, owed).await {
            Ok(_) => self.close(slot).await,
            Err(Crash::Fatal(error)) => Err(error),
            Err(Crash::Restart(_)) => Ok(()),
        }
    }
}

async fn open<S: Spout>(
    spout: &mut S,
    task: &Task,
) -> Result<Pin<Box<dyn Stream<Item = S::Item> + Send>>> {
    Ok(Box::pin(spout.open(&task.context).await?))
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
