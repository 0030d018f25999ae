//! Windows that keep their tuples.

use std::hash::Hash;

use super::buffer::Buffer;
use super::open::{Arrival, OpenWindows, Stage};
use super::rules::{Extent, Form, Rules};
use super::table::Table;
use super::timer_queue::Agenda;
use crate::api::{Collector, Component, Cut, Window, WindowItem};
use crate::error::Result;
use crate::graph::InputKey;
use crate::runtime::task::{Step, Task};

/// What is done with each window.
pub(super) trait Viewer: Send + 'static {
    type Bolt: Component;
    type Key: InputKey + Clone + Eq + Hash + Sync;
    type Input: Send + Sync + 'static;

    fn view(
        &mut self,
        window: Window<'_, Self::Input, Self::Key>,
        stage: &mut Stage<'_, Self::Bolt>,
    ) -> impl Future<Output = Step> + Send;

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

pub(super) struct Tuples<V: Viewer> {
    viewer: V,
    rules: Rules,
    table: Table<V::Key, Buffer<V::Input>>,
    /// The tuples ahead of the watermark, which others may yet precede.
    waiting: Agenda<(V::Key, WindowItem<V::Input>)>,
    /// The slot that has just completed a slide by count.
    full: Option<usize>,
}

impl<V: Viewer> Tuples<V> {
    pub(super) fn new(viewer: V, rules: Rules) -> Self {
        Self {
            viewer,
            rules,
            table: Table::new(),
            waiting: Agenda::new(),
            full: None,
        }
    }

    #[inline]
    fn push(&mut self, key: V::Key, entry: WindowItem<V::Input>, stage: &mut Stage<'_, V::Bolt>) {
        let slot = self.table.find_or_add(key);
        let buffer = &mut self.table.slots[slot].value;
        if buffer.push(entry, &self.rules, releaser(stage)) {
            self.full = Some(slot);
        }
        if !self.table.is_scheduled(slot) {
            let buffer = &self.table.slots[slot].value;
            self.table
                .schedule(slot, buffer.due(&self.rules, self.rules.repeats));
        }
    }

    /// Pushes the tuples that wait for a time before `limit`, and fires the windows between them.
    async fn admit_before(&mut self, limit: i64, stage: &mut Stage<'_, V::Bolt>) -> Step {
        loop {
            if let Some(slot) = self.full.take() {
                self.fire_at_last(slot, stage).await?;
            }
            let Some((time, (key, entry))) = self.waiting.pop_before(limit) else {
                return Ok(());
            };
            if self.table.earliest() < time {
                self.fire_due(time, self.rules.repeats, stage).await?;
            }
            self.push(key, entry, stage);
        }
    }

    async fn fire_at_last(&mut self, slot: usize, stage: &mut Stage<'_, V::Bolt>) -> Step {
        match self.table.slots[slot].value.cut_at_last(&self.rules) {
            Some(cut) => self.fire(slot, cut, stage).await,
            None => Ok(()),
        }
    }

    async fn fire(&mut self, slot: usize, cut: Cut, stage: &mut Stage<'_, V::Bolt>) -> Step {
        let own = &mut self.table.slots[slot];
        if !cut.inside.is_empty() || cut.previous > 0 {
            let window = Window {
                key: &own.key,
                entries: &own.value.entries,
                cut: cut.clone(),
            };
            stage.holds.renew_if_due();
            self.viewer.view(window, stage).await?;
        }
        own.value.slide_on(&cut, &self.rules, releaser(stage));
        Ok(())
    }

    async fn fire_due(
        &mut self,
        limit: i64,
        repeats: bool,
        stage: &mut Stage<'_, V::Bolt>,
    ) -> Step {
        let rules = self.rules;
        let due = |buffer: &Buffer<_>| buffer.due(&rules, repeats);
        while let Some((time, slot)) = self.table.pop_before(limit, due) {
            let buffer = &mut self.table.slots[slot].value;
            if let Some(cut) = buffer.reach(time, &rules, releaser(stage)) {
                self.fire(slot, cut, stage).await?;
            }
            match &self.table.slots[slot].value {
                buffer if buffer.entries.is_empty() => drop(self.table.remove(slot)),
                buffer => self.table.schedule(slot, due(buffer)),
            }
        }
        Ok(())
    }
}

fn releaser<B: Component>(stage: &mut Stage<'_, B>) -> impl FnMut(usize) {
    |hold| stage.holds.release(hold, &mut stage.outbox.post.ledger)
}

impl<V: Viewer> OpenWindows for Tuples<V> {
    type Bolt = V::Bolt;
    type Key = V::Key;
    type Input = V::Input;

    async fn prepare(&mut self, task: &Task, out: &mut Collector<V::Bolt>) -> Result<()> {
        self.viewer.prepare(task, out).await
    }

    #[inline]
    fn add(
        &mut self,
        arrival: Arrival<'_, V::Key, V::Input>,
        now: i64,
        stage: &mut Stage<'_, V::Bolt>,
    ) -> Step {
        let Arrival {
            key, tuple, time, ..
        } = arrival;
        let hold = (stage.holds).take(arrival.anchor, arrival.groups, arrival.input);
        let entry = WindowItem { tuple, time, hold };
        if self.rules.skips(time) {
            releaser(stage)(hold);
        } else if time > now || self.is_behind(now) {
            self.waiting.add(time, (key, entry));
        } else {
            self.push(key, entry, stage);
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

    async fn catch_up(&mut self, now: i64, stage: &mut Stage<'_, V::Bolt>) -> Step {
        self.admit_before(now + 1, stage).await?;
        self.fire_due(now, self.rules.repeats, stage).await
    }

    async fn flush(&mut self, stage: &mut Stage<'_, V::Bolt>) -> Step {
        self.admit_before(i64::MAX, stage).await?;
        if let Form::Sliding {
            slide: Extent::Count(_),
            ..
        } = self.rules.form
        {
            for slot in self.table.all_slots() {
                if self.table.slots[slot].value.unseen() > 0 {
                    self.fire_at_last(slot, stage).await?;
                }
            }
        }
        self.fire_due(i64::MAX, false, stage).await?;
        for slot in self.table.all_slots() {
            self.table.remove(slot).value.release_all(releaser(stage));
        }
        Ok(())
    }

    async fn tick(&mut self, out: &mut Collector<V::Bolt>) -> Result<()> {
        self.viewer.tick(out).await
    }

    async fn cleanup(&mut self, out: &mut Collector<V::Bolt>) -> Result<()> {
        self.viewer.cleanup(out).await
    }
}
