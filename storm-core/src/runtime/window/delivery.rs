//! Sending a fold's totals.
//!
//! A total that may be retried is committed before `finish` gets it, and stays stored until its
//! results are acked. So a crash can repeat a result, but can neither lose one nor follow it with an
//! older one.

use std::collections::VecDeque;

use foldhash::HashMap;
use tokio::time::Instant;

use super::agenda::Agenda;
use super::fold::{Fold, KeyPanes, PREPARED};
use super::open::WindowContext;
use super::operator::windows_of;
use super::panes::{Panes, Total};
use super::retained::{Status, Unsent};
use crate::ack::{Anchor, Root};
use crate::api::{Basic, Collector, FoldBolt};
use crate::error::Result;
use crate::graph::Retry;
use crate::runtime::bolt::anchored::Handler;
use crate::runtime::bolt::outputs::BoltOutbox;
use crate::runtime::task::{Task, TaskResult};
use crate::store::StateKey;
use crate::unwind::catch;

/// The key and end of each firing whose results have no outcome yet.
pub(super) type UnderWay<K> = HashMap<Root, (K, i64)>;

pub(super) struct Delivery<K> {
    /// Without it, totals are not stored. Under checkpoints a rollback makes them again.
    retry: Option<Retry>,
    waits_for_commits: bool,
    /// The totals that wait for a commit, in the order that they fired.
    uncommitted: VecDeque<Uncommitted<K>>,
    pub(super) under_way: UnderWay<K>,
    /// The windows whose totals the commit that is under way drops.
    dropping: Vec<i64>,
}

struct Uncommitted<K> {
    key: K,
    commit: u64,
    /// A watermark from before it fired.
    watermark: i64,
}

impl<K: StateKey> Delivery<K> {
    pub(super) fn new() -> Self {
        Self {
            retry: None,
            waits_for_commits: false,
            uncommitted: VecDeque::new(),
            under_way: UnderWay::default(),
            dropping: Vec::new(),
        }
    }

    /// Takes over the firings of an instance that has panicked, and gives them by key and end.
    pub(super) fn resume(
        &mut self,
        task: &Task,
        under_way: UnderWay<K>,
    ) -> HashMap<(K, i64), Root> {
        let windows = windows_of(task);
        (self.retry, self.waits_for_commits, self.under_way) = (
            windows.retry.clone().filter(|_| !task.has_checkpoints()),
            !windows.is_in_test_kit,
            under_way,
        );
        (self.under_way.iter())
            .map(|(firing, window)| (window.clone(), *firing))
            .collect()
    }

    pub(super) fn held_watermark(&self) -> Option<i64> {
        self.uncommitted.front().map(|first| first.watermark)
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
    /// Changes the panes of a key, if it has any, and forgets it if that leaves nothing.
    pub(super) fn change<T>(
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

    /// Like [`change`](Self::change), for a change that runs the user's code.
    fn try_change<T>(
        &mut self,
        key: &B::Key,
        task: &Task,
        change: impl FnOnce(&mut KeyPanes<B>, &mut B, &mut Agenda<B::Key>) -> Result<Option<T>>,
    ) -> TaskResult<Option<T>> {
        let changed = catch(|| self.change(key, change).unwrap_or(Ok(None)));
        task.split_result(changed).or_else(|(failure, next)| {
            task.fail_epoch(failure);
            next.map(|()| None)
        })
    }

    /// Sends or stores the total that `take` gives, and says whether it gave one.
    pub(super) async fn send_new(
        &mut self,
        key: &B::Key,
        take: impl FnOnce(
            &mut KeyPanes<B>,
            &mut B,
            &mut Agenda<B::Key>,
        ) -> Result<Option<Total<B::Accumulator>>>,
        context: &mut WindowContext<'_, B>,
    ) -> TaskResult<bool> {
        context.outbox.yield_if_overdue().await;
        let task = &context.outbox.sends.task;
        if self.delivery.retry.is_none() {
            let Some(total) = self.try_change(key, task, take)? else {
                return Ok(false);
            };
            return self.finish(key, total, context).await.map(|_| true);
        }
        let store = |panes: &mut KeyPanes<B>, bolt: &mut B, agenda: &mut Agenda<B::Key>| {
            Ok(take(panes, bolt, agenda)?.map(|total| {
                agenda.unsent.add(total.bounds.end);
                panes.unsent().push_back(Unsent::of(total));
            }))
        };
        if self.try_change(key, task, store)?.is_none() {
            return Ok(false);
        }
        if self.delivery.waits_for_commits {
            let (commit, watermark) = (
                self.committer.as_mut().expect(PREPARED).hurry(),
                context.announced,
            );
            self.delivery.uncommitted.push_back(Uncommitted {
                key: key.clone(),
                commit,
                watermark,
            });
        } else {
            self.send_stored(key, |it| it.status == Status::Uncommitted, context)
                .await?;
        }
        Ok(true)
    }

    /// Starts or ends a commit, if that is due. Later bolts keep a window for as long as a restart
    /// could send its total again.
    pub(super) async fn run_committer(&mut self, outbox: &mut BoltOutbox) -> TaskResult {
        let committer = self.committer.as_mut().expect(PREPARED);
        let (started, done) = (committer.started, committer.done);
        committer.run_due_work(outbox).await?;
        if committer.done > done {
            (self.delivery.dropping.drain(..)).for_each(|end| self.agenda.unsent.remove(end));
        }
        if committer.started > started {
            self.delivery.dropping.append(&mut self.agenda.forgotten);
        }
        Ok(())
    }

    pub(super) fn has_committed_totals(&self) -> bool {
        let first = self.delivery.uncommitted.front();
        first
            .zip(self.committer.as_ref())
            .is_some_and(|(first, committer)| first.commit <= committer.done)
    }

    pub(super) async fn send_committed(
        &mut self,
        context: &mut WindowContext<'_, B>,
    ) -> TaskResult {
        while self.has_committed_totals()
            && let Some(Uncommitted { key, .. }) = self.delivery.uncommitted.pop_front()
        {
            context.outbox.yield_if_overdue().await;
            self.send_stored(&key, |it| it.status == Status::Uncommitted, context)
                .await?;
        }
        Ok(())
    }

    /// Sends the key's totals that are due again, and then its updates.
    pub(super) async fn send_owed(
        &mut self,
        key: B::Key,
        context: &mut WindowContext<'_, B>,
    ) -> TaskResult {
        while self.send_stored(&key, Unsent::is_due, context).await? {
            context.outbox.yield_if_overdue().await;
        }
        let take = |panes: &mut KeyPanes<B>, bolt: &mut B, agenda: &mut Agenda<B::Key>| {
            let update =
                panes.take_update(&agenda.rules, |value, later| bolt.merge(value, later))?;
            Ok(update.inspect(|total| agenda.updates.owed.remove(total.bounds.end)))
        };
        while self.send_new(&key, take, context).await? {}
        Ok(())
    }

    /// Sends the first of the key's stored totals that `is_chosen`, and says whether there was one.
    async fn send_stored(
        &mut self,
        key: &B::Key,
        is_chosen: fn(&Unsent<B::Accumulator>) -> bool,
        context: &mut WindowContext<'_, B>,
    ) -> TaskResult<bool> {
        let take = |panes: &mut KeyPanes<B>, _: &mut B, _: &mut Agenda<B::Key>| {
            let Some((index, unsent)) = panes
                .unsent()
                .iter_mut()
                .enumerate()
                .find(|(_, it)| is_chosen(it))
            else {
                return Ok(None);
            };

            Ok(Some((index, unsent.total()?)))
        };
        let Some((index, total)) = self.try_change(key, &context.outbox.sends.task, take)? else {
            return Ok(false);
        };
        let (end, sent) = (total.bounds.end, self.finish(key, total, context).await?);
        if let Ok(Some(firing)) = sent {
            self.delivery.under_way.insert(firing, (key.clone(), end));
        }
        let retry = sent.err().and_then(|()| self.delivery.retry.clone());
        self.change(key, |panes, _, agenda| {
            let unsent = &mut panes.unsent()[index];
            unsent.failures = unsent.failures.saturating_add(sent.is_err().into());
            let next_try =
                retry.and_then(|it| Instant::now().checked_add(it.delay_after(unsent.failures)?));
            match (sent, next_try) {
                (Ok(Some(firing)), _) => unsent.status = Status::UnderWay(firing),
                (_, Some(instant)) => {
                    unsent.status = Status::Delayed(instant);

                    agenda.updates.schedule_at(key.clone(), instant);
                }
                _ => forget(index, key, panes, agenda),
            }
        });
        Ok(true)
    }

    /// Gives `Err` if the call did, and otherwise its firing if the results are tracked.
    async fn finish(
        &mut self,
        key: &B::Key,
        total: Total<B::Accumulator>,
        context: &mut WindowContext<'_, B>,
    ) -> TaskResult<Result<Option<Root>, ()>> {
        if context.outbox.sends.task.skips_window(key, total.bounds) {
            return Ok(Ok(None));
        }
        context.stamp(total.bounds.end - self.agenda.rules.shift, total.is_update);
        let firing = context.start_firing([]);
        match context
            .call(&mut FinishCalls(&mut self.bolt), (key, total), firing)
            .await
        {
            Ok(()) => Ok(Ok(context.tracked(firing))),
            Err(failed) => {
                let task = &context.outbox.sends.task;
                let (failure, next) = task.report_failure(failed.cause);
                task.fail_window(failure);
                next.map(Err)
            }
        }
    }

    pub(super) fn forget_sent(&mut self, firing: Root) {
        let Some((key, _)) = self.delivery.under_way.remove(&firing) else {
            return;
        };
        self.change(&key, |panes, _, agenda| {
            if let Some(index) = panes
                .unsent()
                .iter()
                .position(|it| it.status == Status::UnderWay(firing))
            {
                forget(index, &key, panes, agenda);
            }
        });
    }
}

/// Drops a stored total, which an update of its window may have been waiting for.
fn forget<K: StateKey, A>(index: usize, key: &K, panes: &mut Panes<A>, agenda: &mut Agenda<K>) {
    if let Some(retained) = &mut panes.retained {
        agenda
            .forgotten
            .extend(retained.unsent.remove(index).map(|it| it.end));
        if !retained.owed.is_empty() {
            agenda.updates.schedule(key, false);
        }
    }
}
