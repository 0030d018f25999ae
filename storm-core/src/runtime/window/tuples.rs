//! Windows that keep their tuples.

use std::hash::Hash;

use super::buffer::{Buffer, Indexed, KeyIndex};
use super::open::{Arrival, OpenWindows, WindowContext};
use super::rules::{Extent, ResolvedShape, WindowRules};
use super::table::KeyTable;
use super::timer_queue::TimerQueue;
use crate::api::{Collector, Component, Window, WindowItem, WindowRange};
use crate::error::Result;
use crate::graph::InputKey;
use crate::runtime::task::{Task, TaskResult};

/// Pushing a tuple costs about as much as reading the clock.
const PUSHES_PER_LOOK_AT_CLOCK: usize = 256;

/// What is done with each window.
pub(super) trait WindowHandler: Send + 'static {
    type Bolt: Component;
    type Key: InputKey + Clone + Eq + Hash + Sync;
    type Input: Send + Sync + 'static;
    type Index: KeyIndex;

    fn handle(
        &mut self,
        window: Window<'_, Self::Input, Self::Key>,
        indexed: Indexed<'_, Self::Index>,
        context: &mut WindowContext<'_, Self::Bolt>,
    ) -> impl Future<Output = TaskResult> + Send;

    fn prepare(
        &mut self,
        task: &Task,
        out: &mut Collector<Self::Bolt>,
    ) -> impl Future<Output = Result<()>> + Send;

    fn tick(&mut self, _: &mut Collector<Self::Bolt>) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }

    fn cleanup(
        &mut self,
        _: &mut Collector<Self::Bolt>,
    ) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }
}

pub(super) struct Tuples<V: WindowHandler> {
    handler: V,
    rules: WindowRules,
    table: KeyTable<V::Key, Buffer<V::Input, V::Index>>,
    /// The tuples ahead of the watermark, which others may yet precede.
    waiting: TimerQueue<(V::Key, WindowItem<V::Input>)>,
    /// The slot that has just completed a slide by count.
    full: Option<usize>,
}

impl<V: WindowHandler> Tuples<V> {
    pub(super) fn new(handler: V, rules: WindowRules) -> Self {
        Self {
            handler,
            rules,
            table: KeyTable::new(),
            waiting: TimerQueue::new(),
            full: None,
        }
    }

    #[inline]
    fn push(
        &mut self,
        key: V::Key,
        entry: WindowItem<V::Input>,
        context: &mut WindowContext<'_, V::Bolt>,
    ) {
        let slot = self.table.find_or_add(key);
        let buffer = &mut self.table.slots[slot].value;
        if buffer.push(entry, &self.rules, releaser(context)) {
            self.full = Some(slot);
        }
        if !self.table.is_scheduled(slot) {
            let buffer = &self.table.slots[slot].value;
            self.table
                .schedule(slot, buffer.due(&self.rules, self.rules.repeats));
        }
    }

    /// Pushes the tuples that wait for a time before `limit`, and fires the windows between them.
    async fn admit_before(
        &mut self,
        limit: i64,
        context: &mut WindowContext<'_, V::Bolt>,
    ) -> TaskResult {
        let mut pushes = 0;
        loop {
            if let Some(slot) = self.full.take() {
                self.fire_at_last(slot, context).await?;
            }
            let Some((time, (key, entry))) = self.waiting.pop_before(limit) else {
                return Ok(());
            };
            if self.table.earliest() < time {
                self.fire_due(time, self.rules.repeats, context).await?;
            }
            self.push(key, entry, context);
            pushes += 1;
            if pushes % PUSHES_PER_LOOK_AT_CLOCK == 0 {
                context.outbox.yield_if_overdue().await;
            }
        }
    }

    async fn fire_at_last(
        &mut self,
        slot: usize,
        context: &mut WindowContext<'_, V::Bolt>,
    ) -> TaskResult {
        context.outbox.yield_if_overdue().await;
        match self.table.slots[slot].value.range_at_last(&self.rules) {
            Some(range) => self.fire(slot, range, context).await,
            None => Ok(()),
        }
    }

    async fn fire(
        &mut self,
        slot: usize,
        range: WindowRange,
        context: &mut WindowContext<'_, V::Bolt>,
    ) -> TaskResult {
        let own = &mut self.table.slots[slot];
        if !range.inside.is_empty() || range.previous > 0 {
            let (entries, indexed) = own.value.parts();
            let window = Window {
                key: &own.key,
                entries,
                range: range.clone(),
            };
            context.pending.renew_if_due();
            self.handler.handle(window, indexed, context).await?;
        }
        own.value.slide_on(&range, &self.rules, releaser(context));
        Ok(())
    }

    async fn fire_due(
        &mut self,
        limit: i64,
        repeats: bool,
        context: &mut WindowContext<'_, V::Bolt>,
    ) -> TaskResult {
        let rules = self.rules;
        let due = |buffer: &Buffer<_, _>| buffer.due(&rules, repeats);
        while let Some((time, slot)) = self.table.pop_before(limit) {
            context.outbox.yield_if_overdue().await;
            let buffer = &mut self.table.slots[slot].value;
            // A session may have grown since it was scheduled.
            if due(buffer).is_some_and(|due| due <= time)
                && let Some(range) = buffer.advance_to(time, &rules, releaser(context))
            {
                self.fire(slot, range, context).await?;
            }
            match &self.table.slots[slot].value {
                buffer if buffer.entries.is_empty() => drop(self.table.remove(slot)),
                buffer => self.table.schedule(slot, due(buffer)),
            }
        }
        Ok(())
    }
}

pub(super) fn releaser<B: Component>(context: &mut WindowContext<'_, B>) -> impl FnMut(usize) {
    |pending_key| {
        context
            .pending
            .release(pending_key, &mut context.outbox.sends.deltas)
    }
}

impl<V: WindowHandler> OpenWindows for Tuples<V> {
    type Bolt = V::Bolt;
    type Key = V::Key;
    type Input = V::Input;

    async fn prepare(&mut self, task: &Task, out: &mut Collector<V::Bolt>) -> Result<()> {
        self.handler.prepare(task, out).await
    }

    #[inline]
    fn add(
        &mut self,
        arrival: Arrival<V::Key, V::Input>,
        now: i64,
        context: &mut WindowContext<'_, V::Bolt>,
    ) -> TaskResult {
        let Arrival {
            key, tuple, time, ..
        } = arrival;
        let pending_key = (context.pending).add(arrival.anchor, arrival.input);
        let entry = WindowItem {
            tuple,
            time,
            pending_key,
        };
        if self.rules.skips(time) {
            releaser(context)(pending_key);
        } else if time > now || self.is_behind(now) {
            self.waiting.add(time, (key, entry));
        } else {
            self.push(key, entry, context);
        }
        Ok(())
    }

    fn earliest(&self) -> i64 {
        self.table.earliest()
    }

    #[inline]
    fn is_behind(&self, now: i64) -> bool {
        self.full.is_some() || self.table.earliest() < now || self.waiting.earliest() <= now
    }

    async fn catch_up(&mut self, now: i64, context: &mut WindowContext<'_, V::Bolt>) -> TaskResult {
        self.admit_before(now + 1, context).await?;
        self.fire_due(now, self.rules.repeats, context).await
    }

    async fn flush(&mut self, context: &mut WindowContext<'_, V::Bolt>) -> TaskResult {
        self.admit_before(i64::MAX, context).await?;
        if let ResolvedShape::Sliding {
            slide: Extent::Count(_),
            ..
        } = self.rules.form
        {
            for slot in self.table.all_slots() {
                if self.table.slots[slot].value.unseen() > 0 {
                    self.fire_at_last(slot, context).await?;
                }
            }
        }
        self.fire_due(i64::MAX, false, context).await?;
        for slot in self.table.all_slots() {
            self.table.remove(slot).value.release_all(releaser(context));
            context.outbox.yield_if_overdue().await;
        }
        Ok(())
    }

    async fn tick(&mut self, out: &mut Collector<V::Bolt>) -> Result<()> {
        self.handler.tick(out).await
    }

    async fn cleanup(&mut self, out: &mut Collector<V::Bolt>) -> Result<()> {
        self.handler.cleanup(out).await
    }
}
