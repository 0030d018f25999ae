//! Running a [`FoldBolt`]: its windows are keyed state, and an input is acked once committed.

use std::sync::Arc;

use foldhash::HashMap;
use tokio::time::Instant;

use super::clock::Times;
use super::open::{Arrival, OpenWindows, WindowContext};
use super::operator::{describe, launcher, windows_of};
use super::panes::{Accumulate, Panes, Total};
use super::retained::{Retained, Status, Unsent};
use super::rules::WindowRules;
use super::timer_queue::TimerQueue;
use super::updates::Updates;
use crate::ack::{Anchor, Failure, Root};
use crate::api::{Basic, Collector, FoldBolt, FoldKind};
use crate::error::Result;
use crate::graph::{ComponentSpec, Purpose, Retry};
use crate::runtime::bolt::anchored::Handler;
use crate::runtime::bolt::committer::StateCommitter;
use crate::runtime::bolt::outputs::BoltOutbox;
use crate::runtime::launcher::{Bolt, Factory, Launcher};
use crate::runtime::task::{Task, TaskResult};
use crate::store::{
    Check, Contents, Kept, StateKey, StateValue, StoreError, StoreErrorKind, TaskTime,
};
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
            agenda: Agenda {
                rules,
                due: TimerQueue::new(),
                closing: TimerQueue::new(),
                updates: Updates::new(),
            },
            full: None,
            retry: None,
            under_way: HashMap::default(),
            is_flushed: false,
        })
    }
}

type KeyPanes<B> = Panes<<B as FoldBolt>::Accumulator>;
type Committer<B> = StateCommitter<<B as FoldBolt>::Key, KeyPanes<B>>;

const PREPARED: &str = "the bolt has been prepared";

struct Fold<B: FoldBolt> {
    bolt: B,
    /// There from `prepare` on.
    committer: Option<Committer<B>>,
    agenda: Agenda<B::Key>,
    /// The key that has just completed a slide by count.
    full: Option<B::Key>,
    /// With it, a window's total is kept until its results are acked.
    retry: Option<Retry>,
    /// The key of each firing whose results have no outcome yet.
    under_way: HashMap<Root, B::Key>,
    /// Whether no input has come since all windows fired.
    is_flushed: bool,
}

/// When each key needs attention. Nothing is ever removed from its queues: a time that is not the
/// key's own is ignored.
struct Agenda<K> {
    rules: WindowRules,
    due: TimerQueue<K>,
    closing: TimerQueue<K>,
    updates: Updates<K>,
}

impl<K: StateKey> Agenda<K> {
    /// Enters the key's next window and next retained pane, unless earlier ones are entered.
    fn enter<A: StateValue + Default>(&mut self, key: &K, panes: &mut Panes<A>) {
        let enter = |time: Option<i64>, entered: &mut Option<i64>, queue: &mut TimerQueue<K>| {
            if let Some(time) = time.filter(|time| entered.is_none_or(|entered| *time < entered)) {
                *entered = Some(time);
                queue.add(time, key.clone());
            }
        };
        enter(panes.due(&self.rules), &mut panes.scheduled, &mut self.due);
        enter(
            panes.next_to_close(&self.rules),
            &mut panes.closing,
            &mut self.closing,
        );
    }

    /// The windows that end before this are closed, and owe nothing.
    fn closed(&self, times: Times) -> i64 {
        times
            .closed
            .unwrap_or(times.now)
            .min(self.updates.earliest())
    }
}

impl<B: FoldBolt> Accumulate<B::Accumulator> for (&mut B, &B::Input) {
    fn add_input(&mut self, value: &mut B::Accumulator) -> Result<()> {
        self.0.fold(value, self.1)
    }

    fn merge(&mut self, value: &mut B::Accumulator, later: &B::Accumulator) {
        self.0.merge(value, later);
    }
}

struct FinishCalls<'a, B>(&'a mut B);

impl<'k, B: FoldBolt> Handler<(&'k B::Key, Total<B::Accumulator>)> for FinishCalls<'_, B> {
    type Bolt = B;
    type Port = Basic;

    async fn call(
        &mut self,
        (key, total): (&'k B::Key, Total<B::Accumulator>),
        _: Anchor,
        out: &mut Collector<B>,
    ) -> Result<()> {
        self.0.finish(key, total.bounds, total.value, out).await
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
                .revise(time, (&agenda.rules, times.now), bolt, &mut agenda.updates)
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

    /// Changes the panes of a key, if it has any, and forgets it if that leaves nothing.
    fn change<T>(
        &mut self,
        key: &B::Key,
        change: impl FnOnce(&mut KeyPanes<B>, &mut B, &mut Agenda<B::Key>) -> T,
    ) -> Option<T> {
        let mut entry = self
            .committer
            .as_mut()
            .expect(PREPARED)
            .state
            .existing(key)?;
        let panes = entry.get_mut()?;
        let result = change(panes, &mut self.bolt, &mut self.agenda);
        panes.tidy();
        self.agenda.enter(key, panes);
        if panes.is_blank() {
            entry.remove();
        }
        Some(result)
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
        self.finish_next(
            &key,
            |panes, bolt, agenda| Ok(take(panes, bolt, agenda)?.map(|total| (total, None))),
            context,
        )
        .await
        .map(drop)
    }

    /// Sends the key's totals that are due again, and then its updates.
    async fn send_owed(&mut self, key: B::Key, context: &mut WindowContext<'_, B>) -> TaskResult {
        let take = |panes: &mut KeyPanes<B>, bolt: &mut B, agenda: &mut Agenda<B::Key>| {
            let unsent = panes
                .retained
                .as_mut()
                .and_then(|it| it.unsent.remove(it.unsent.iter().position(Unsent::is_due)?));
            let total = match &unsent {
                Some(unsent) => Some(unsent.total()?),
                None => {
                    panes.take_update(&agenda.rules, |value, later| bolt.merge(value, later))?
                }
            };
            total
                .iter()
                .for_each(|total| agenda.updates.note_done(total.bounds.end));
            Ok(total.map(|total| (total, unsent)))
        };
        while self.finish_next(&key, take, context).await? {}
        Ok(())
    }

    /// Calls `finish` with the total that `take` gives, and says whether it gave one. If that has been
    /// sent before, it gives its stored form too.
    async fn finish_next(
        &mut self,
        key: &B::Key,
        take: impl FnOnce(
            &mut KeyPanes<B>,
            &mut B,
            &mut Agenda<B::Key>,
        ) -> Result<Option<Taken<B::Accumulator>>>,
        context: &mut WindowContext<'_, B>,
    ) -> TaskResult<bool> {
        context.outbox.yield_if_overdue().await;
        let is_retried = self.retry.is_some();
        let taken = catch(|| match self.change(key, take).transpose()?.flatten() {
            Some((total, None)) if is_retried => Ok(Some((Some(Unsent::of(&total)?), total))),
            taken => Ok(taken.map(|(total, unsent)| (unsent, total))),
        });
        let (unsent, total) = match context.outbox.sends.task.split_result(taken) {
            Ok(Some(taken)) => taken,
            Ok(None) => return Ok(false),
            Err((_, next)) => return next.map(|()| false),
        };
        context.stamp(total.bounds.end - self.agenda.rules.shift, total.is_update);
        let firing = context.start_firing([]);
        let called = context
            .call(&mut FinishCalls(&mut self.bolt), (key, total), firing)
            .await;
        let (status, failures) = match (called, unsent.as_ref().map_or(0, |it| it.failures)) {
            (Ok(()), failures) => (context.tracked(firing).map(Status::UnderWay), failures),
            (Err(failed), failures) => {
                context.outbox.sends.task.report_failure(failed.cause).1?;
                let delay = self
                    .retry
                    .as_ref()
                    .and_then(|retry| retry.delay_after(failures.saturating_add(1)));
                (
                    delay
                        .and_then(|delay| Instant::now().checked_add(delay))
                        .map(Status::Delayed),
                    failures.saturating_add(1),
                )
            }
        };
        if let Some((mut unsent, status)) = unsent.zip(status) {
            (unsent.status, unsent.failures) = (status, failures);
            self.keep_unsent(key, unsent);
        }
        Ok(true)
    }

    fn keep_unsent(&mut self, key: &B::Key, unsent: Unsent<B::Accumulator>) {
        match unsent.status {
            Status::UnderWay(firing) => _ = self.under_way.insert(firing, key.clone()),
            Status::Delayed(until) => {
                self.agenda.updates.note_owed(unsent.end);
                self.agenda.updates.schedule_at(key.clone(), until);
            }
            Status::Ready => {}
        }
        let mut entry = self
            .committer
            .as_mut()
            .expect(PREPARED)
            .state
            .entry(key.clone());
        let panes = entry.or_insert_with(|| Panes::new(self.agenda.rules.form));
        panes
            .retained
            .get_or_insert_with(Retained::new)
            .unsent
            .push_back(unsent);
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

/// A total that is about to be sent, and its stored form if it has one yet.
type Taken<A> = (Total<A>, Option<Unsent<A>>);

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
    type Remains = ();

    async fn prepare(
        &mut self,
        task: &Task,
        _: Option<()>,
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
        let restore = |key: &B::Key, panes: &mut KeyPanes<B>| {
            agenda.enter(key, panes);
            if let Some(retained) = &panes.retained {
                let owed = retained
                    .unsent
                    .iter()
                    .map(|it| it.end)
                    .chain(retained.owed.iter().copied());
                if owed.inspect(|end| agenda.updates.note_owed(*end)).count() > 0 {
                    agenda.updates.schedule(key, false);
                }
            }
        };
        committer.state.restore(restore).await;
        self.retry = windows_of(task).retry.clone();
        self.bolt.prepare(&task.context, out).await?;
        Ok(committer.time)
    }

    fn into_remains(self) -> Option<()> {
        None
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
        self.committer.as_mut().expect(PREPARED).hold(anchor, input);
        Ok(())
    }

    fn earliest(&self) -> i64 {
        self.agenda.due.earliest()
    }

    fn earliest_owed(&self) -> i64 {
        self.agenda.updates.earliest()
    }

    #[inline]
    fn is_behind(&self, now: i64) -> bool {
        self.full.is_some() || self.agenda.due.earliest() < now || self.agenda.updates.has_ready()
    }

    fn has_due_work(&mut self, times: Times, task: &Task) -> bool {
        self.agenda.updates.poll(task);
        self.agenda.closing.earliest() < self.agenda.closed(times)
    }

    fn on_firing_ended(&mut self, firing: Root, _: Option<Failure>) {
        let Some(key) = self.under_way.remove(&firing) else {
            return;
        };
        self.change(&key, |panes, _, agenda| {
            let Some(retained) = &mut panes.retained else {
                return;
            };
            let index = retained
                .unsent
                .iter()
                .position(|it| it.status == Status::UnderWay(firing));
            index.and_then(|index| retained.unsent.remove(index));
            if !retained.owed.is_empty() {
                agenda.updates.schedule(&key, false);
            }
        });
    }

    async fn catch_up(&mut self, times: Times, context: &mut WindowContext<'_, B>) -> TaskResult {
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

    async fn cleanup(&mut self, mut time: Option<TaskTime>, out: &mut Collector<B>) -> Result<()> {
        // No replay can follow a proper end, so all windows close.
        if self.is_flushed
            && self
                .committer
                .as_ref()
                .expect(PREPARED)
                .task
                .setup
                .mailbox
                .command()
                != Command::Halt
        {
            self.forget_windows();
            time.iter_mut()
                .for_each(|time| time.closed = time.watermark);
        }
        let committer = self.committer.as_mut().expect(PREPARED);
        committer.time = time;
        committer.close().await?;
        self.bolt.cleanup(out).await
    }

    fn is_commit_due(&mut self) -> bool {
        self.committer.as_mut().is_some_and(StateCommitter::is_due)
    }

    async fn commit(&mut self, time: Option<TaskTime>, outbox: &mut BoltOutbox) -> TaskResult {
        let committer = self.committer.as_mut().expect(PREPARED);
        committer.time = time;
        committer.run_due_work(outbox).await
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
                || (self.agenda.updates.has_delayed() && !committer.task.leaves_state_open())
        })
    }
}
