//! Windows that keep their tuples.

use std::hash::Hash;

use super::buffer::{Buffer, Indexed, KeyIndex};
use super::clock::Times;
use super::firings::Firings;
use super::journal::Journal;
use super::open::{Arrival, OpenWindows, WindowContext};
use super::operator::windows_of;
use super::restore::{StoredKey, restore};
use super::rules::{Extent, ResolvedShape, WindowRules};
use super::table::KeyTable;
use super::timer_queue::TimerQueue;
use super::updates::Updates;
use crate::ack::{Anchor, Failure, Root};
use crate::api::{Collector, Component, Window, WindowItem, WindowRange};
use crate::channel::NEVER;
use crate::error::{Error, Result};
use crate::graph::InputKey;
use crate::runtime::bolt::pending_inputs::PendingInputs;
use crate::runtime::task::{Task, TaskResult};
use crate::store::{Rows, TaskTime};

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
        firings: &mut Firings,
        context: &mut WindowContext<'_, Self::Bolt>,
    ) -> impl Future<Output = TaskResult> + Send;

    /// Whether an input can be the replay of one that has failed, given that their times are equal.
    fn may_replace(_replay: &Self::Input, _failed: &Self::Input) -> bool {
        true
    }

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

type Table<V> = KeyTable<
    <V as WindowHandler>::Key,
    Buffer<<V as WindowHandler>::Input, <V as WindowHandler>::Index>,
>;

pub(super) struct Tuples<V: WindowHandler> {
    handler: V,
    rules: WindowRules,
    table: Table<V>,
    /// The tuples ahead of the watermark, which others may yet precede.
    waiting: TimerQueue<(V::Key, WindowItem<V::Input>)>,
    /// The slot that has just completed a slide by count.
    full: Option<usize>,
    /// The time of the current call of `catch_up` or `flush`.
    times: Times,
    arrivals: u64,
    /// The latest end of a window that has fired. It is ahead of the clock after the end of input.
    latest_end: i64,
    /// The slots that retain tuples, by the ends of their windows.
    retained: TimerQueue<usize>,
    updates: Updates<usize>,
    firings: Firings,
    /// There under checkpoints.
    journal: Option<Box<Journal<V::Key>>>,
    /// Whether no input has come since all windows fired, and whether the task has then ended.
    is_flushed: bool,
    is_closed: bool,
}

/// What a panic leaves of retained windows.
pub(super) struct Remains<V: WindowHandler> {
    table: Table<V>,
    firings: Firings,
    arrivals: u64,
    time: TaskTime,
}

impl<V: WindowHandler> Tuples<V> {
    pub(super) fn new(handler: V, rules: WindowRules) -> Self {
        Self {
            handler,
            rules,
            table: KeyTable::new(),
            waiting: TimerQueue::new(),
            full: None,
            times: Times {
                now: NEVER,
                closed: None,
            },
            arrivals: 0,
            latest_end: NEVER,
            retained: TimerQueue::new(),
            updates: Updates::new(),
            firings: Firings::default(),
            journal: None,
            is_flushed: false,
            is_closed: false,
        }
    }

    #[inline]
    fn schedule(&mut self, slot: usize) {
        if !self.table.is_scheduled(slot) {
            let buffer = &self.table.slots[slot].value;
            self.table
                .schedule(slot, buffer.due(&self.rules, self.rules.repeats));
        }
    }

    /// Notes that a slot's windows have moved, and drops its first `count` entries.
    #[inline]
    fn drop_front(&mut self, slot: usize, count: usize) {
        self.note_changed(slot, count);
        self.table.slots[slot].value.drop_front(count);
    }

    /// Tells the journal of a slot whose windows move, and whose first `dropped` entries go.
    #[inline]
    fn note_changed(&mut self, slot: usize, dropped: usize) {
        if let Some(journal) = &mut self.journal {
            let own = &self.table.slots[slot];
            journal.note_changed(
                &own.key,
                own.value.entries.range(..dropped).map(|entry| entry.serial),
            );
        }
    }

    /// Goes on from the last checkpoint. The tuples that have been in no window arrive again.
    async fn restore(
        &mut self,
        task: &Task,
        pending: &mut PendingInputs,
    ) -> Result<Option<TaskTime>> {
        let restored = restore::<V::Key, V::Input>(task, &self.rules).await?;
        (self.arrivals, self.journal) = (restored.next_serial, Some(Box::new(restored.journal)));
        for (key, StoredKey { tuples, place }) in restored.keys {
            let (released, seen) = place
                .as_ref()
                .map_or((0, 0), |place| (place.released, place.previous.end));
            let mut entries = tuples
                .into_iter()
                .enumerate()
                .map(|(index, stored)| WindowItem {
                    tuple: stored.tuple,
                    time: stored.time,
                    serial: stored.serial,
                    pending_key: (index >= released)
                        .then(|| pending.add(Anchor::NONE, stored.input) as u32),
                    has_failed: false,
                    is_replacement: false,
                });
            if let Some(place) = place {
                self.journal
                    .iter_mut()
                    .for_each(|journal| _ = journal.placed.insert(key.clone()));
                let slot = self.table.find_or_add(key.clone());
                let buffer = &mut self.table.slots[slot].value;
                buffer.entries.extend(entries.by_ref().take(seen));
                buffer.go_to(place);
                self.latest_end = self.latest_end.max(buffer.previous_end);
                self.retain_restored(slot);
                self.schedule(slot);
            }
            entries.for_each(|entry| self.waiting.add(entry.time, (key.clone(), entry)));
            tokio::task::coop::consume_budget().await;
        }
        Ok(restored.time)
    }

    /// Has the entries before a slot's previous window dropped once that has closed.
    fn retain_restored(&mut self, slot: usize) {
        let buffer = &self.table.slots[slot].value;
        if buffer.previous.start > 0 {
            self.retained.add(buffer.previous_end, slot);
        }
    }

    /// Adds a tuple that may be in windows which have fired.
    #[cold]
    fn add_behind(
        &mut self,
        key: V::Key,
        entry: WindowItem<V::Input>,
        (now, is_late): (i64, bool),
        context: &mut WindowContext<'_, V::Bolt>,
    ) {
        let has_fired = |buffer: &Buffer<_, _>| buffer.has_fired_for(entry.time, now, &self.rules);
        if !self
            .table
            .get(&key)
            .map_or_else(|| has_fired(&Buffer::default()), has_fired)
        {
            return self.add_in_turn(key, entry, now, context);
        }
        let slot = self.table.find_or_add(key);
        let buffer = &mut self.table.slots[slot].value;
        buffer.revise(
            entry,
            V::may_replace,
            (&self.rules, now),
            &mut self.updates.owed,
            releaser(context),
        );
        self.updates.schedule(&slot, !is_late);
        self.note_changed(slot, 0);
        self.schedule(slot);
    }

    #[inline]
    fn add_in_turn(
        &mut self,
        key: V::Key,
        entry: WindowItem<V::Input>,
        now: i64,
        context: &mut WindowContext<'_, V::Bolt>,
    ) {
        match entry.time > now || self.is_behind(now) {
            true => self.waiting.add(entry.time, (key, entry)),
            false => self.push(key, entry, context),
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
        self.schedule(slot);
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

    /// Has the handler deal with one window.
    async fn call(
        &mut self,
        slot: usize,
        range: &WindowRange,
        context: &mut WindowContext<'_, V::Bolt>,
    ) -> TaskResult {
        let own = &mut self.table.slots[slot];
        let changes = own.value.changes(range);
        let (entries, indexed) = own.value.parts(self.arrivals);
        let window = Window {
            key: &own.key,
            entries,
            range: range.clone(),
            changes: changes.as_ref(),
        };
        context.pending.renew_if_due();
        // The end of input can make a window by count fire behind the watermark.
        let earliest = if self.rules.has_counts() {
            context.announced
        } else {
            NEVER
        };
        context.stamp(
            earliest.max(range.bounds.end - self.rules.shift),
            window.is_update(),
        );
        self.firings
            .begin(self.times.closed.map(|_| (slot, range.bounds.end)));
        self.handler
            .handle(window, indexed, &mut self.firings, context)
            .await?;
        own.value.unseen_serial = self.arrivals;
        for inputs in self.firings.failed.drain(..) {
            inputs.mark_failed(&mut own.value.entries);
        }
        Ok(())
    }

    async fn fire(
        &mut self,
        slot: usize,
        range: WindowRange,
        context: &mut WindowContext<'_, V::Bolt>,
    ) -> TaskResult {
        if !range.inside.is_empty() || self.table.slots[slot].value.has_shown() {
            self.call(slot, &range, context).await?;
        }
        let (closed, end) = (self.closed(), range.bounds.end);
        let buffer = &mut self.table.slots[slot].value;
        buffer.slide_on(&range, &self.rules, releaser(context));
        self.latest_end = self.latest_end.max(end);
        let needless = buffer.previous.start;
        if closed.is_some_and(|closed| closed <= end) && needless > 0 {
            self.retained.add(end, slot);
            self.note_changed(slot, 0);
        } else {
            self.drop_front(slot, needless);
        }
        Ok(())
    }

    /// The windows that end before this are closed, and owe nothing.
    fn closed(&self) -> Option<i64> {
        self.times
            .closed
            .map(|closed| closed.min(self.updates.owed.earliest()))
    }

    /// Fires the updates that are ready. One waits while an earlier result of its window is under way,
    /// or a retry of that could overtake it.
    async fn fire_updates(&mut self, context: &mut WindowContext<'_, V::Bolt>) -> TaskResult {
        while let Some(slot) = self.updates.pop_ready() {
            while let Some(own) = self.table.slots.get_mut(slot)
                && let Some(range) = own.value.take_update(
                    |end| !self.firings.is_under_way(slot, end),
                    &self.rules,
                    self.times.now,
                )
            {
                context.outbox.yield_if_overdue().await;
                self.call(slot, &range, context).await?;
                self.table.slots[slot]
                    .value
                    .end_update(&range, releaser(context));
                self.updates.owed.remove(range.bounds.end);
                self.retained.add(range.bounds.end, slot);
                self.note_changed(slot, 0);
                self.schedule(slot);
            }
        }
        Ok(())
    }

    async fn drop_closed(&mut self, context: &mut WindowContext<'_, V::Bolt>) {
        let closed = self.closed().unwrap_or(self.times.now);
        while let Some((_, slot)) = self.retained.pop_before(closed) {
            if let Some(own) = self.table.slots.get(slot) {
                self.drop_front(slot, own.value.count_closed(closed, &self.rules));
                if self.table.slots[slot].value.entries.is_empty() && !self.table.is_scheduled(slot)
                {
                    self.table.remove(slot);
                }
            }
            context.outbox.yield_if_overdue().await;
        }
    }

    async fn fire_due(
        &mut self,
        limit: i64,
        repeats: bool,
        context: &mut WindowContext<'_, V::Bolt>,
    ) -> TaskResult {
        let rules = self.rules.clone();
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
            self.note_changed(slot, 0);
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

    type Remains = Remains<V>;

    async fn prepare(
        &mut self,
        task: &Task,
        remains: Option<Self::Remains>,
        pending: &mut PendingInputs,
        out: &mut Collector<V::Bolt>,
    ) -> Result<Option<TaskTime>> {
        let time = match task.has_checkpoints() {
            true => self.restore(task, pending).await?,
            false => remains.as_ref().map(|remains| remains.time),
        };
        if let Some(remains) = remains {
            (self.table, self.firings, self.arrivals) =
                (remains.table, remains.firings, remains.arrivals);
            self.firings.failed.clear();
            self.table.unschedule_all();
            for slot in self.table.all_slots() {
                let buffer = &mut self.table.slots[slot].value;
                buffer.fail_pending(remains.time.watermark + self.rules.shift, &self.rules);
                self.latest_end = self.latest_end.max(buffer.previous_end);
                self.retained.add(buffer.previous_end, slot);
                self.schedule(slot);
            }
        }
        self.firings.are_retried = windows_of(task).retry.is_some();
        self.handler.prepare(task, out).await.map(|()| time)
    }

    fn into_remains(self, time: Option<TaskTime>) -> Option<Self::Remains> {
        Some(Remains {
            table: self.table,
            firings: self.firings,
            arrivals: self.arrivals,
            time: time?,
        })
    }

    fn has_session_around(&self, key: &V::Key, time: i64) -> bool {
        let ResolvedShape::Session { reach } = self.rules.form else {
            return false;
        };
        self.table
            .get(key)
            .is_some_and(|buffer| buffer.has_session_around(time, reach))
    }

    #[inline]
    fn add(
        &mut self,
        arrival: Arrival<V::Key, V::Input>,
        Times { now, closed }: Times,
        context: &mut WindowContext<'_, V::Bolt>,
    ) -> TaskResult {
        let Arrival {
            key, tuple, time, ..
        } = arrival;
        let mut anchor = arrival.anchor;
        // The checkpoint will have the tuple, so its tree need not wait.
        if self.journal.is_some() {
            context
                .outbox
                .sends
                .deltas
                .add_to(std::mem::replace(&mut anchor, Anchor::NONE), -1);
        }
        let pending_key = (context.pending).add(anchor, arrival.input);
        let mut entry = WindowItem {
            tuple,
            time,
            serial: self.arrivals,
            pending_key: Some(pending_key as u32),
            has_failed: false,
            is_replacement: false,
        };
        (self.arrivals, self.is_flushed) = (self.arrivals + 1, false);
        if self.rules.skips(time) {
            releaser(context)(pending_key);
            return Ok(());
        }
        let is_behind = closed.is_some() && (time < now || time <= self.latest_end);
        // A window by count cannot fire again, so a replay joins the next.
        if !is_behind && time < now && self.rules.has_counts() {
            entry.time = now;
        }
        if let Some(journal) = &mut self.journal {
            journal.note_added(
                &key,
                (entry.serial, entry.time),
                arrival.input,
                context.encoded,
            );
        }
        match is_behind {
            true => self.add_behind(key, entry, (now, arrival.is_late), context),
            false => self.add_in_turn(key, entry, now, context),
        }
        Ok(())
    }

    fn earliest(&self) -> i64 {
        match self.waiting.earliest() {
            i64::MAX => self.table.earliest(),
            waiting => self.table.earliest().min(waiting - 1),
        }
    }

    fn earliest_owed(&self) -> i64 {
        self.updates.owed.earliest()
    }

    #[inline]
    fn is_behind(&self, now: i64) -> bool {
        self.full.is_some()
            || self.table.earliest() < now
            || self.waiting.earliest() <= now
            || self.updates.has_ready()
    }

    fn has_due_work(&mut self, times: Times, task: &Task) -> bool {
        self.updates.poll(task);
        self.times = times;
        self.retained.earliest() < self.closed().unwrap_or(times.now)
    }

    fn on_firing_ended(&mut self, firing: Root, failure: Option<Failure>) {
        let Some((slot, inputs)) = self.firings.end(firing) else {
            return;
        };
        let Some(own) = self.table.slots.get_mut(slot) else {
            return;
        };
        if failure.is_some() && !self.firings.are_retried {
            inputs.mark_failed(&mut own.value.entries);
        }
        if own.value.owes_updates() {
            self.updates.schedule(&slot, failure.is_some());
        }
    }

    async fn catch_up(
        &mut self,
        times: Times,
        context: &mut WindowContext<'_, V::Bolt>,
    ) -> TaskResult {
        self.times = times;
        self.admit_before(times.now + 1, context).await?;
        self.fire_due(times.now, self.rules.repeats, context)
            .await?;
        if self.updates.has_ready() {
            Box::pin(self.fire_updates(context)).await?;
        }
        self.drop_closed(context).await;
        Ok(())
    }

    async fn flush(
        &mut self,
        times: Times,
        context: &mut WindowContext<'_, V::Bolt>,
    ) -> TaskResult {
        self.updates.stop_waiting();
        self.catch_up(times, context).await?;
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
        self.is_flushed = true;
        if times.closed.is_some() {
            return Ok(());
        }
        for slot in self.table.all_slots() {
            self.note_changed(slot, self.table.slots[slot].value.entries.len());
            self.table.remove(slot).value.release_all(releaser(context));
            context.outbox.yield_if_overdue().await;
        }
        Ok(())
    }

    async fn tick(&mut self, out: &mut Collector<V::Bolt>) -> Result<()> {
        self.handler.tick(out).await
    }

    async fn cleanup(&mut self, _: Option<TaskTime>, out: &mut Collector<V::Bolt>) -> Result<()> {
        self.is_closed = self.is_flushed;
        self.handler.cleanup(out).await
    }

    fn stop_waiting(&mut self) {
        self.updates.stop_waiting();
    }

    async fn take_changes(&mut self, time: Option<TaskTime>) -> Result<Rows> {
        if self.is_closed {
            for slot in self.table.all_slots() {
                self.note_changed(slot, self.table.slots[slot].value.entries.len());
            }
        }
        let Some(journal) = &mut self.journal else {
            return Ok(Rows::default());
        };
        let (table, rules, is_closed) = (&mut self.table, &self.rules, self.is_closed);
        let place_of =
            move |key: &V::Key, is_needed: bool| match table.get(key).filter(|_| !is_closed) {
                Some(buffer) if !buffer.entries.is_empty() => Some(buffer.place(rules)),
                _ => (is_needed && !is_closed)
                    .then(|| Buffer::<V::Input, V::Index>::default().place(rules)),
            };
        let changes = journal.take_changes(
            place_of,
            self.arrivals,
            time.map(|time| time.closed_if(is_closed)),
        );
        changes
            .await
            .map_err(|error| Error::from(error).context("encoding a key").fatal())
    }
}
