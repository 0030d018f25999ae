//! A [`StatefulBolt`]: anchored like a basic bolt, but acked by its [`StateCommitter`].

use super::anchored::Handler;
use super::committer::StateCommitter;
use super::inputs::Inputs;
use super::operator::{Operator, Scheduling};
use super::outputs::{BoltOutbox, Opener};
use super::task;
use crate::ack::Anchor;
use crate::api::{Basic, Collector, Domain, StatefulBolt, StatefulKind, Timer};
use crate::channel::{Batch, NEVER, Progress, Stamp, TaskId};
use crate::error::Result;
use crate::graph::{ComponentSpec, Timing};
use crate::runtime::checkpoint::Changes;
use crate::runtime::deadline::Deadline;
use crate::runtime::launcher::{Bolt, Factory, Launcher};
use crate::runtime::task::{Task, TaskResult};
use crate::store::{Contents, keep_second};

impl<B: StatefulBolt> Bolt<StatefulKind> for B {
    type Input = B::Input;

    const TICKETS: bool = true;

    fn describe(spec: &mut ComponentSpec) {
        spec.take_keys_from_grouping::<B::Key>();
        spec.keep_state();
    }

    fn launcher(factory: Factory<Self>) -> Launcher {
        task::launcher(factory.map(|bolt| Stateful {
            bolt,
            committer: None,
            next_timer: Deadline::default(),
            announced: NEVER,
            lacks_event_time: false,
        }))
    }
}

struct Stateful<B: StatefulBolt> {
    bolt: B,
    /// There from `prepare` on.
    committer: Option<StateCommitter<B::Key, B::Value>>,
    /// When the schedule is next due in processing time.
    next_timer: Deadline,
    /// The watermark that later bolts were last told.
    announced: i64,
    /// Whether an event-time timer would be a mistake that has not been reported yet.
    lacks_event_time: bool,
}

impl<B: StatefulBolt> Stateful<B> {
    fn parts(&mut self) -> (&mut B, &mut StateCommitter<B::Key, B::Value>) {
        let committer = self.committer.as_mut().expect("the bolt has been prepared");
        (&mut self.bolt, committer)
    }

    /// Whether a timer or an expiry may be due. If none is, the task is woken when one is.
    fn is_timer_due(&mut self, task: &Task) -> bool {
        let schedule = self.parts().1.state.schedule();
        let (event, watermark) = (schedule.earliest(Domain::Event), schedule.watermark);
        match schedule
            .earliest(Domain::Processing)
            .map(|time| schedule.clock.instant_of(time))
        {
            Some(instant) => self.next_timer.set(instant),
            None => self.next_timer.clear(),
        }
        if event.is_some() && std::mem::take(&mut self.lacks_event_time) {
            task.context.report_error("has set a timer in event time, but its inputs have none, so that fires only when they end: declare `event_time` on their spout");
        }
        self.next_timer.poll_elapsed(task).is_some()
            || (watermark > NEVER && event.is_some_and(|time| time <= watermark))
    }

    async fn fire_due(
        &mut self,
        domain: Domain,
        out: &mut Collector<B>,
        outbox: &mut BoltOutbox,
    ) -> TaskResult {
        let schedule = self.parts().1.state.schedule();
        let Some(now) = schedule
            .earliest(domain)
            .map(|_| schedule.now(domain))
            .filter(|now| *now > NEVER)
        else {
            return Ok(());
        };
        while self
            .parts()
            .1
            .state
            .schedule()
            .earliest(domain)
            .is_some_and(|time| time <= now)
        {
            if let Some((slot, timer)) = self.parts().1.state.take_due(domain) {
                self.fire(slot, timer, out, outbox).await?;
            }
            outbox.yield_if_overdue().await;
        }
        Ok(())
    }

    async fn fire(
        &mut self,
        slot: usize,
        timer: Timer,
        out: &mut Collector<B>,
        outbox: &mut BoltOutbox,
    ) -> TaskResult {
        // What a timer in the past emits must not be late.
        let time = timer
            .is_in_event_time()
            .then(|| timer.millis().max(self.announced));
        outbox.set_stamp(time.map_or(Stamp::NONE, Stamp::at));
        let (bolt, committer) = self.parts();
        committer.renew_if_due();
        let state = &mut committer.state;
        state.schedule().firing = Some(timer);
        let called = outbox
            .call(async { bolt.on_timer(timer, &mut state.entry_at(slot), out).await })
            .await;
        state.schedule().firing = None;
        outbox.set_stamp(Stamp::NONE);
        if let Ok(Err(_)) = called {
            state.retry(slot, timer);
        }
        let task = &outbox.sends.task;
        task.split_result(called).or_else(|(failure, next)| {
            task.fail_epoch(failure);
            next
        })
    }
}

impl<B: StatefulBolt> Operator for Stateful<B> {
    type Input = (B::Key, B::Input);
    type Out = Collector<B>;

    fn open_outputs(opener: &mut Opener<'_>) -> Self::Out {
        B::make_streams::<Basic>(opener)
    }

    async fn prepare(&mut self, task: &Task, out: &mut Self::Out) -> Result<()> {
        self.lacks_event_time = task.setup.spec().timing == Timing::None;
        let committer = self
            .committer
            .insert(StateCommitter::open(task, Contents::Keyed, None, keep_second).await?);
        committer.state.schedule().clock = task.clock;
        self.bolt
            .prepare(&task.context, &committer.state, out)
            .await
    }

    fn receive(
        &mut self,
        batch: Batch,
        input: usize,
        sender: TaskId,
        outbox: &mut BoltOutbox,
    ) -> Inputs<Self::Input> {
        Inputs::keyed(batch, input, sender, outbox)
    }

    async fn execute(
        &mut self,
        inputs: &mut Inputs<Self::Input>,
        limit: usize,
        out: &mut Self::Out,
        outbox: &mut BoltOutbox,
    ) -> TaskResult {
        let ((bolt, committer), input) = (self.parts(), inputs.input);
        let mut calls = StatefulCalls {
            bolt,
            committer,
            input,
        };
        let executed = inputs.execute(&mut calls, limit, out, outbox).await;
        executed.count_failure(input, outbox)
    }

    async fn tick(&mut self, out: &mut Self::Out) -> Result<()> {
        let (bolt, committer) = self.parts();
        bolt.tick(&mut committer.state, out).await
    }

    async fn cleanup(&mut self, out: &mut Self::Out) -> Result<()> {
        let (bolt, committer) = self.parts();
        committer.close().await?;
        bolt.cleanup(&committer.state, out).await
    }

    async fn take_changes(&mut self) -> Result<Changes> {
        self.parts().1.take_changes().await.map(Changes::from)
    }

    async fn run_due_work(&mut self, out: &mut Self::Out, outbox: &mut BoltOutbox) -> TaskResult {
        for domain in Domain::BOTH {
            self.fire_due(domain, out, outbox).await?;
        }
        self.parts().1.run_due_work(outbox).await
    }

    async fn exhausted(&mut self, out: &mut Self::Out, outbox: &mut BoltOutbox) -> TaskResult {
        if outbox.sends.task.leaves_state_open() {
            return Ok(());
        }
        for (timer, slot) in self.parts().1.state.all_timers() {
            if self.parts().1.state.entry_at(slot).cancel_timer(timer) {
                self.fire(slot, timer, out, outbox).await?;
            }
            outbox.yield_if_overdue().await;
        }
        Ok(())
    }
}

impl<B: StatefulBolt> Scheduling for Stateful<B> {
    fn is_awaited(&self) -> bool {
        false
    }

    fn has_timers(&self) -> bool {
        self.committer
            .as_ref()
            .is_some_and(|committer| committer.state.may_have_timers())
    }

    fn on_watermark(&mut self, watermark: i64) {
        self.parts().1.state.schedule().watermark = watermark;
    }

    fn progress(&mut self, inputs: Option<Progress>) -> Option<Progress> {
        // An idle task is not waited for, but its timers will still emit.
        let next = self.parts().1.state.schedule().earliest(Domain::Event);
        let progress =
            inputs.map(|it| next.map_or(it, |time| it.replaying_from(time.max(it.watermark))));
        self.announced = self
            .announced
            .max(progress.map_or(NEVER, |it| it.watermark));
        progress
    }

    fn is_due(&mut self, task: &Task) -> bool {
        self.parts().1.is_due() | self.is_timer_due(task)
    }

    fn has_room(&self) -> bool {
        self.committer
            .as_ref()
            .is_some_and(StateCommitter::has_room)
    }

    fn waits_for_store(&self) -> bool {
        self.committer
            .as_ref()
            .is_some_and(StateCommitter::waits_for_store)
    }

    fn is_working(&self) -> bool {
        self.committer
            .as_ref()
            .is_some_and(StateCommitter::is_working)
    }
}

/// The calls of one chunk.
struct StatefulCalls<'a, B: StatefulBolt> {
    bolt: &'a mut B,
    committer: &'a mut StateCommitter<B::Key, B::Value>,
    input: usize,
}

impl<B: StatefulBolt> Handler<(B::Key, B::Input)> for StatefulCalls<'_, B> {
    type Bolt = B;
    type Port = Basic;

    #[inline(always)]
    async fn call(
        &mut self,
        (key, input): (B::Key, B::Input),
        _: Anchor,
        out: &mut Collector<B>,
    ) -> Result<()> {
        self.bolt
            .execute(input, &mut self.committer.state.entry(key), out)
            .await
    }

    fn set_stamp(&mut self, stamp: Stamp) {
        self.committer.state.schedule().input_time = stamp.time().unwrap_or(NEVER);
    }

    #[inline(always)]
    fn settle(&mut self, anchor: Anchor) -> i64 {
        self.committer.hold(anchor, self.input)
    }
}
