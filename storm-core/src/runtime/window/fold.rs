//! Running a [`FoldBolt`]: its windows are keyed state, and an input is acked once committed.

use std::sync::Arc;

use super::agenda::Agenda;
use super::clock::Times;
use super::delivery::{Delivery, UnderWay};
use super::open::{Arrival, OpenWindows, WindowContext};
use super::operator::{describe, launcher};
use super::panes::{Accumulate, Panes};
use super::rules::WindowRules;
use crate::ack::{Failure, Root};
use crate::api::{Collector, FoldBolt, FoldKind};
use crate::error::Result;
use crate::graph::{ComponentSpec, Purpose};
use crate::runtime::bolt::committer::StateCommitter;
use crate::runtime::bolt::outputs::BoltOutbox;
use crate::runtime::bolt::pending_inputs::PendingInputs;
use crate::runtime::launcher::{Bolt, Factory, Launcher};
use crate::runtime::task::{Task, TaskResult};
use crate::store::{Check, Contents, Kept, Rows, StateValue, StoreError, StoreErrorKind, TaskTime};
use crate::task::Command;
use crate::unwind::catch;

impl<B: FoldBolt> Bolt<FoldKind> for B {
    type Input = B::Input;

    const TICKETS: bool = true;

    fn describe(spec: &mut ComponentSpec) {
        describe::<B::Key>(spec, Purpose::Fold);
        spec.keep_state();
    }

    fn launcher(factory: Factory<Self>) -> Launcher {
        launcher(factory, |bolt, rules| Fold {
            bolt,
            committer: None,
            agenda: Agenda::new(rules),
            full: None,
            delivery: Delivery::new(),
            is_flushed: false,
            is_closed: false,
        })
    }
}

pub(super) type KeyPanes<B> = Panes<<B as FoldBolt>::Accumulator>;
type Committer<B> = StateCommitter<<B as FoldBolt>::Key, KeyPanes<B>>;

pub(super) const PREPARED: &str = "the bolt has been prepared";

pub(super) struct Fold<B: FoldBolt> {
    pub(super) bolt: B,
    /// There from `prepare` on.
    pub(super) committer: Option<Committer<B>>,
    pub(super) agenda: Agenda<B::Key>,
    /// The key that has just completed a slide by count.
    full: Option<B::Key>,
    pub(super) delivery: Delivery<B::Key>,
    /// Whether no input has come since all windows fired.
    is_flushed: bool,
    /// Whether the task has come to a proper end, after which no replay can follow.
    is_closed: bool,
}

impl<B: FoldBolt> Accumulate<B::Accumulator> for (&mut B, &B::Input) {
    fn add_input(&mut self, value: &mut B::Accumulator) -> Result<()> {
        self.0.fold(value, self.1)
    }

    fn merge(&mut self, value: &mut B::Accumulator, later: &B::Accumulator) {
        self.0.merge(value, later);
    }
}

impl<B: FoldBolt> Fold<B> {
    #[inline]
    fn fold(
        &mut self,
        key: B::Key,
        input: &B::Input,
        time: i64,
        (times, is_late): (Times, bool),
    ) -> Result<()> {
        let mut entry = self.committer.as_mut().expect(PREPARED).state.entry(key);
        let (key, agenda) = (entry.key(), &mut self.agenda);
        let panes = entry.or_insert_with(|| Panes::new(agenda.rules.form));
        if let Some(value) = panes.latest_for(time) {
            return self.bolt.fold(value, input);
        }
        let bolt = &mut (&mut self.bolt, input);
        let added = if times.closed.is_some() && panes.has_fired_for(time, times.now, &agenda.rules)
        {
            agenda.updates.schedule(key, !is_late);
            panes
                .revise(
                    time,
                    (&agenda.rules, times.now),
                    bolt,
                    &mut agenda.updates.owed,
                )
                .map(|()| false)
        } else {
            panes.add(time, &agenda.rules, bolt)
        };
        agenda.enter(key, panes);
        if let Ok(true) = added {
            self.full = Some(key.clone());
        } else if panes.is_blank() {
            entry.remove();
        }
        added.map(drop)
    }

    /// Fires the key's next window, if the key is still scheduled for `at`. That is `None` for a
    /// window by count, which has no timer.
    async fn fire(
        &mut self,
        key: B::Key,
        at: Option<i64>,
        times: Times,
        context: &mut WindowContext<'_, B>,
    ) -> TaskResult {
        let retains = times.closed.is_some() && at >= Some(self.agenda.closed(times));
        let take = |panes: &mut KeyPanes<B>, bolt: &mut B, agenda: &mut Agenda<B::Key>| {
            if panes.scheduled != at {
                return Ok(None);
            }
            panes.scheduled = None;
            // A session may have grown since it was scheduled.
            match panes.due(&agenda.rules) == at {
                true => panes.fire(&agenda.rules, retains, |value, later| {
                    bolt.merge(value, later)
                }),
                false => Ok(None),
            }
        };
        self.send_new(&key, take, context).await.map(drop)
    }

    fn forget_windows(&mut self) {
        self.committer
            .as_mut()
            .expect(PREPARED)
            .state
            .for_each(|entry| {
                if entry.get_mut().is_some_and(|panes| {
                    panes.clear();
                    panes.is_blank()
                }) {
                    entry.remove();
                }
            });
    }
}

/// Refuses stored windows that `rules` would not have made.
fn check_of<A: StateValue + Default>(rules: WindowRules) -> Check<Panes<A>> {
    Arc::new(move |panes| {
        let difference = match panes.form == rules.form {
            // In processing time, each run has bounds of its own.
            true if rules.repeats || panes.fits(&rules) => return Ok(()),
            true => "with other bounds".to_owned(),
            false => format!("of another shape, {:?}", panes.form),
        };
        let problem = format!(
            "holds open windows {difference}: let the topology drain with those, or give the bolt a new id"
        );
        Err(StoreError::new(StoreErrorKind::WrongType, problem))
    })
}

impl<B: FoldBolt> OpenWindows for Fold<B> {
    type Bolt = B;
    type Key = B::Key;
    type Input = B::Input;
    type Remains = UnderWay<B::Key>;

    async fn prepare(
        &mut self,
        task: &Task,
        remains: Option<Self::Remains>,
        _: &mut PendingInputs,
        out: &mut Collector<B>,
    ) -> Result<Option<TaskTime>> {
        let (bolt, agenda) = (&mut self.bolt, &mut self.agenda);
        let merge = |first: &mut Panes<_>, second: Panes<_>| {
            first.absorb(second, |value, later| bolt.merge(value, later));
            Kept::Both
        };
        let check = Some(check_of(agenda.rules.clone()));
        let committer = self
            .committer
            .insert(Committer::<B>::open(task, Contents::Windows, check, merge).await?);
        let mut under_way = self.delivery.resume(task, remains.unwrap_or_default());
        let restore = |key: &B::Key, panes: &mut KeyPanes<B>| {
            agenda.enter(key, panes);
            agenda.enter_owed(key, panes, |end| under_way.remove(&(key.clone(), end)));
        };
        committer.state.restore(restore).await;
        self.bolt.prepare(&task.context, out).await?;
        Ok(committer.time)
    }

    fn into_remains(self, _: Option<TaskTime>) -> Option<Self::Remains> {
        Some(self.delivery.under_way)
    }

    fn has_session_around(&self, key: &B::Key, time: i64) -> bool {
        let panes = self.committer.as_ref().expect(PREPARED).state.get(key);
        panes.is_some_and(|panes| panes.has_session_around(time))
    }

    #[inline]
    fn add(
        &mut self,
        arrival: Arrival<B::Key, B::Input>,
        times: Times,
        context: &mut WindowContext<'_, B>,
    ) -> TaskResult {
        let Arrival {
            key,
            tuple,
            time,
            input,
            anchor,
            is_late,
        } = arrival;
        self.is_flushed = false;
        let folded = match self.agenda.rules.skips(time) {
            true => Ok(Ok(())),
            false => catch(|| self.fold(key, &tuple, time, (times, is_late))),
        };
        if let Err((failure, step)) = context.outbox.sends.task.split_result(folded) {
            context.outbox.sends.deltas.fail(anchor.root(), &failure);
            (context.outbox.sends.task.shared).count_failed(anchor, input, &failure);
            return step;
        }
        let change = self.committer.as_mut().expect(PREPARED).hold(anchor, input);
        context.outbox.sends.deltas.add_to(anchor, change);
        Ok(())
    }

    fn earliest(&self) -> i64 {
        self.agenda.due.earliest()
    }

    fn held_watermark(&self) -> Option<i64> {
        self.delivery.held_watermark()
    }

    fn earliest_owed(&self) -> i64 {
        self.agenda
            .updates
            .owed
            .earliest()
            .min(self.agenda.unsent.earliest())
    }

    #[inline]
    fn is_behind(&self, now: i64) -> bool {
        self.full.is_some() || self.agenda.due.earliest() < now || self.agenda.updates.has_ready()
    }

    fn has_due_work(&mut self, times: Times, task: &Task) -> bool {
        self.agenda.updates.poll(task);
        self.agenda.closing.earliest() < self.agenda.closed(times) || self.has_committed_totals()
    }

    fn on_firing_ended(&mut self, firing: Root, _: Option<Failure>) {
        self.forget_sent(firing);
    }

    async fn catch_up(&mut self, times: Times, context: &mut WindowContext<'_, B>) -> TaskResult {
        self.send_committed(context).await?;
        // What an earlier run has left unsent is older than any window that is due.
        while let Some(key) = self.agenda.updates.pop_ready() {
            Box::pin(self.send_owed(key, context)).await?;
        }
        if let Some(key) = self.full.take() {
            self.fire(key, None, times, context).await?;
        }
        while let Some((time, key)) = self.agenda.due.pop_before(times.now) {
            self.fire(key, Some(time), times, context).await?;
        }
        let closed = self.agenda.closed(times);
        while let Some((time, key)) = self.agenda.closing.pop_before(closed) {
            self.change(&key, |panes, _, agenda| {
                if panes.closing.take_if(|closing| *closing == time).is_some() {
                    panes.drop_closed(closed, &agenda.rules);
                }
            });
            context.outbox.yield_if_overdue().await;
        }
        Ok(())
    }

    async fn flush(&mut self, times: Times, context: &mut WindowContext<'_, B>) -> TaskResult {
        self.agenda.updates.stop_waiting();
        self.catch_up(times, context).await?;
        while let Some((time, key)) = self.agenda.due.pop_before(i64::MAX) {
            self.fire(key, Some(time), times, context).await?;
        }
        let keys = self.committer.as_ref().expect(PREPARED).state.iter();
        let keys = keys.filter(|(_, panes)| panes.has_part_of_slide());
        for key in Vec::from_iter(keys.map(|(key, _)| key.clone())) {
            self.fire(key, None, times, context).await?;
        }
        if times.closed.is_none() {
            self.forget_windows();
        }
        self.is_flushed = true;
        Ok(())
    }

    async fn tick(&mut self, out: &mut Collector<B>) -> Result<()> {
        self.bolt.tick(out).await
    }

    async fn cleanup(&mut self, time: Option<TaskTime>, out: &mut Collector<B>) -> Result<()> {
        let task = &self.committer.as_ref().expect(PREPARED).task;
        self.is_closed = self.is_flushed && task.setup.mailbox.command() != Command::Halt;
        if self.is_closed {
            self.forget_windows();
        }
        let committer = self.committer.as_mut().expect(PREPARED);
        committer.time = time.map(|time| time.closed_if(self.is_closed));
        committer.close().await?;
        self.bolt.cleanup(out).await
    }

    fn stop_waiting(&mut self) {
        self.agenda.updates.stop_waiting();
    }

    async fn take_changes(&mut self, time: Option<TaskTime>) -> Result<Rows> {
        let committer = self.committer.as_mut().expect(PREPARED);
        committer.time = time.map(|time| time.closed_if(self.is_closed));
        committer.take_changes().await
    }

    fn is_commit_due(&mut self) -> bool {
        self.committer.as_mut().is_some_and(StateCommitter::is_due)
    }

    async fn commit(&mut self, time: Option<TaskTime>, outbox: &mut BoltOutbox) -> TaskResult {
        self.committer.as_mut().expect(PREPARED).time = time;
        self.run_committer(outbox).await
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
        self.committer.as_ref().is_some_and(|committer| {
            committer.is_working()
                || self.delivery.held_watermark().is_some()
                || (self.agenda.updates.has_delayed() && !committer.task.leaves_state_open())
        })
    }
}
