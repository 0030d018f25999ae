//! Running a [`FoldBolt`]: its windows are keyed state, and an input is acked once committed.

use std::sync::Arc;

use super::open::{Arrival, OpenWindows, WindowContext};
use super::operator::{describe, launcher};
use super::panes::{Accumulate, Panes};
use super::rules::WindowRules;
use super::timer_queue::TimerQueue;
use crate::api::{Collector, FoldBolt, FoldKind};
use crate::error::Result;
use crate::graph::{ComponentSpec, Purpose};
use crate::runtime::bolt::committer::StateCommitter;
use crate::runtime::bolt::outputs::BoltOutbox;
use crate::runtime::launcher::{Bolt, Factory, Launcher};
use crate::runtime::task::{Task, TaskResult};
use crate::store::{Check, Contents, Kept, StoreError, StoreErrorKind};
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
            rules,
            committer: None,
            timers: TimerQueue::new(),
            full: None,
        })
    }
}

type Committer<B> = StateCommitter<<B as FoldBolt>::Key, Panes<<B as FoldBolt>::Accumulator>>;

const PREPARED: &str = "the bolt has been prepared";

struct Fold<B: FoldBolt> {
    bolt: B,
    rules: WindowRules,
    /// There from `prepare` on.
    committer: Option<Committer<B>>,
    /// Timers are never removed: one whose time is not its key's `scheduled` is ignored.
    timers: TimerQueue<B::Key>,
    /// The key that has just completed a slide by count.
    full: Option<B::Key>,
}

impl<B: FoldBolt> Accumulate<B::Accumulator> for (&mut B, &B::Input) {
    fn add_input(&mut self, value: &mut B::Accumulator) -> Result<()> {
        self.0.fold(value, self.1)
    }

    fn merge(&mut self, value: &mut B::Accumulator, later: &B::Accumulator) {
        self.0.merge(value, later);
    }
}

/// Sets a timer for the key's next window, unless an earlier one is set.
fn schedule<K: Clone, A: Default>(
    key: &K,
    panes: &mut Panes<A>,
    rules: &WindowRules,
    timers: &mut TimerQueue<K>,
) {
    let is_sooner = |due: &i64| panes.scheduled.is_none_or(|scheduled| *due < scheduled);
    if let Some(due) = panes.due(rules).filter(is_sooner) {
        panes.scheduled = Some(due);
        timers.add(due, key.clone());
    }
}

impl<B: FoldBolt> Fold<B> {
    #[inline]
    fn fold(&mut self, key: B::Key, input: &B::Input, time: i64) -> Result<()> {
        let mut entry = self.committer.as_mut().expect(PREPARED).state.entry(key);
        let key = entry.key();
        let panes = entry.or_insert_with(|| Panes::new(self.rules.form));
        if let Some(value) = panes.latest_for(time) {
            return self.bolt.fold(value, input);
        }
        let added = panes.add(time, &self.rules, &mut (&mut self.bolt, input));
        schedule(key, panes, &self.rules, &mut self.timers);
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
        context: &mut WindowContext<'_, B>,
    ) -> TaskResult {
        context.outbox.yield_if_overdue().await;
        let Self {
            bolt,
            rules,
            timers,
            ..
        } = self;
        let mut entry = self.committer.as_mut().expect(PREPARED).state.entry(key);
        let key = entry.key();
        let call = async {
            let Some(panes) = entry.get_mut().filter(|panes| panes.scheduled == at) else {
                return Ok(());
            };
            panes.scheduled = None;
            // A session may have grown since it was scheduled.
            let window = (panes.due(rules) == at)
                .then(|| panes.fire(rules, |value, later| bolt.merge(value, later)));
            schedule(key, panes, rules, timers);
            if panes.is_blank() {
                entry.remove();
            }
            match window.flatten() {
                Some((bounds, value)) => bolt.finish(key, bounds, value, context.out).await,
                None => Ok(()),
            }
        };
        let called = context.outbox.call(call).await;
        context.outbox.sends.task.check(called)
    }
}

impl<B: FoldBolt> OpenWindows for Fold<B> {
    type Bolt = B;
    type Key = B::Key;
    type Input = B::Input;

    async fn prepare(&mut self, task: &Task, out: &mut Collector<B>) -> Result<()> {
        let (bolt, form) = (&mut self.bolt, self.rules.form);
        let check: Check<Panes<B::Accumulator>> = Arc::new(move |panes| {
            if panes.form == form {
                return Ok(());
            }
            let problem = format!(
                "holds open windows of another shape, {:?}: let the topology drain with those, or \
                 give the bolt a new id",
                panes.form
            );
            Err(StoreError::new(StoreErrorKind::WrongType, problem))
        });
        let merge = |first: &mut Panes<_>, second: Panes<_>| {
            first.absorb(second, |value, later| bolt.merge(value, later));
            Kept::Both
        };
        let mut committer =
            Committer::<B>::open(task, Contents::Windows, Some(check), merge).await?;
        let (rules, timers) = (&self.rules, &mut self.timers);
        let state = &mut committer.state;
        state
            .restore(|key, panes| schedule(key, panes, rules, timers))
            .await;
        self.committer = Some(committer);
        self.bolt.prepare(&task.context, out).await
    }

    #[inline]
    fn add(
        &mut self,
        arrival: Arrival<B::Key, B::Input>,
        _: i64,
        context: &mut WindowContext<'_, B>,
    ) -> TaskResult {
        let Arrival {
            key,
            tuple,
            time,
            input,
            ..
        } = arrival;
        let folded = match self.rules.skips(time) {
            true => Ok(Ok(())),
            false => catch(|| self.fold(key, &tuple, time)),
        };
        let anchor = arrival.anchor;
        if let Err((failure, step)) = context.outbox.sends.task.split_result(folded) {
            context.outbox.sends.deltas.fail(anchor.root(), &failure);
            (context.outbox.sends.task.shared).count_failed(anchor, input, &failure);
            return step;
        }
        self.committer.as_mut().expect(PREPARED).hold(anchor, input);
        Ok(())
    }

    fn earliest(&self) -> i64 {
        self.timers.earliest()
    }

    #[inline]
    fn is_behind(&self, now: i64) -> bool {
        self.full.is_some() || self.timers.earliest() < now
    }

    async fn catch_up(&mut self, now: i64, context: &mut WindowContext<'_, B>) -> TaskResult {
        if let Some(key) = self.full.take() {
            self.fire(key, None, context).await?;
        }
        while let Some((time, key)) = self.timers.pop_before(now) {
            self.fire(key, Some(time), context).await?;
        }
        Ok(())
    }

    async fn flush(&mut self, context: &mut WindowContext<'_, B>) -> TaskResult {
        self.catch_up(i64::MAX, context).await?;
        let keys = self.committer.as_ref().expect(PREPARED).state.iter();
        let keys = keys.filter(|(_, panes)| panes.has_part_of_slide());
        for key in Vec::from_iter(keys.map(|(key, _)| key.clone())) {
            self.fire(key, None, context).await?;
        }
        let state = &mut self.committer.as_mut().expect(PREPARED).state;
        state.for_each(|entry| drop(entry.remove()));
        Ok(())
    }

    async fn tick(&mut self, out: &mut Collector<B>) -> Result<()> {
        self.bolt.tick(out).await
    }

    async fn cleanup(&mut self, out: &mut Collector<B>) -> Result<()> {
        self.committer.as_mut().expect(PREPARED).close().await?;
        self.bolt.cleanup(out).await
    }

    fn is_commit_due(&mut self) -> bool {
        self.committer.as_mut().is_some_and(StateCommitter::is_due)
    }

    async fn commit(&mut self, outbox: &mut BoltOutbox) -> TaskResult {
        self.committer
            .as_mut()
            .expect(PREPARED)
            .run_due_work(outbox)
            .await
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
