//! The watermark of a sender that reads timestamps: that of its slowest partition.

use std::ops::Range;
use std::time::Duration;

use foldhash::HashMap;
use tokio::time::Instant;

use super::highest::{HighestTime, JumpCheck};
use crate::channel::{NEVER, Progress, Stamp};
use crate::graph::WatermarkRules;
use crate::runtime::deadline::Deadline;
use crate::runtime::task::Task;
use crate::task::{PartitionEvent, millis};

/// Each announcement ahead of a late record splits a batch, which is dear between processes. Beyond
/// this many, a late record may still find its window open.
const MOST_ENCODED_SPLITS: usize = 16;

#[derive(Clone, Copy)]
struct Partition {
    highest: HighestTime,
    /// The [`SourceClock::reading_time`] of its last record.
    heard: Duration,
    /// `None` if the spout does not say.
    has_backlog: Option<bool>,
}

pub(super) struct SourceClock {
    rules: WatermarkRules,
    lag: i64,
    /// Whether it serves a window that declares its own time. Such a window does not wait for a
    /// partition that has nothing to read, and has no use for the spout's own watermarks.
    pub(super) is_for_window: bool,
    /// `None` is the one partition of a sender that has named none.
    partitions: HashMap<Option<u64>, Partition>,
    highest: i64,
    /// The spout's own watermark.
    emitted: i64,
    /// The highest time of each partition at the last checkpoint.
    restored: HashMap<u64, i64>,
    check: JumpCheck,
    most_splits: usize,
    /// How long the spout has been free to read, and since when it is, if it is now.
    reading_time: Duration,
    reading_since: Option<Instant>,
    next_idle: Deadline,
}

/// One batch on its way through a clock.
pub(super) struct Stamping<'a> {
    pub(super) stamps: &'a mut [Stamp],
    /// Says whether a record with this time is one that has failed before.
    pub(super) is_replay: &'a mut dyn FnMut(i64) -> bool,
    /// The late records that the watermark must reach their receivers ahead of, so that they are
    /// late there too.
    pub(super) splits: Vec<(usize, Progress)>,
    pub(super) announced: i64,
}

impl SourceClock {
    pub(super) fn new(task: &Task, rules: WatermarkRules, is_for_window: bool) -> Self {
        Self {
            lag: millis(rules.lag),
            is_for_window,
            partitions: HashMap::from_iter([(None, Partition::new(Duration::ZERO))]),
            highest: NEVER,
            emitted: NEVER,
            restored: HashMap::default(),
            check: JumpCheck::new(task, &rules),
            most_splits: task
                .setup
                .max_record_bytes
                .map_or(usize::MAX, |_| MOST_ENCODED_SPLITS),
            reading_time: Duration::ZERO,
            reading_since: None,
            next_idle: Deadline::default(),
            rules,
        }
    }

    /// Follows a batch and the events among its records, and marks those that are late.
    pub(super) fn observe(&mut self, batch: &mut Stamping<'_>, events: &[(usize, PartitionEvent)]) {
        self.count_reading_time();
        let mut next = 0;
        for &(index, event) in events {
            self.observe_run(None, next..index.max(next), batch);
            next = next.max(index);
            match event {
                PartitionEvent::Added(id) => _ = self.named(id),
                PartitionEvent::Removed(id) => {
                    self.named(id);
                    self.partitions.remove(&Some(id));
                }
                PartitionEvent::Records(id, count) => {
                    self.named(id);
                    self.observe_run(Some(id), next..index + count, batch);
                    next = index + count;
                }
                PartitionEvent::Backlog(id, has_backlog) => {
                    if let Some(partition) = self.partitions.get_mut(&Some(id)) {
                        (partition.has_backlog, partition.heard) =
                            (Some(has_backlog), self.reading_time);
                    }
                }
                PartitionEvent::Watermark(_) if self.is_for_window => {}
                PartitionEvent::Watermark(time) => {
                    self.emitted = self.emitted.max(time.min(Stamp::FARTHEST));
                    let heard = self.reading_time;
                    self.partitions
                        .entry(None)
                        .and_modify(|only| only.heard = heard);
                }
            }
        }
        self.observe_run(None, next..batch.stamps.len(), batch);
    }

    fn named(&mut self, id: u64) -> &mut Partition {
        self.partitions.remove(&None);
        self.partitions.entry(Some(id)).or_insert_with(|| {
            let mut partition = Partition::new(self.reading_time);
            partition.highest.value = self.restored.get(&id).copied().unwrap_or(NEVER);
            self.highest = self.highest.max(partition.highest.value);
            partition
        })
    }

    /// Records without a partition move no watermark once the spout has named any.
    fn observe_run(&mut self, id: Option<u64>, run: Range<usize>, batch: &mut Stamping<'_>) {
        if run.is_empty() {
            return;
        }
        let mut own = self.partitions.get(&id).copied();
        own.iter_mut().for_each(|own| own.heard = self.reading_time);
        let is_waited_for = own.is_some_and(|own| self.waits_for(&own));
        for index in run {
            let time = batch.stamps[index].time();
            if let (Some(own), Some(time)) = (&mut own, time) {
                own.highest.observe(time, &mut self.check);
                if is_waited_for && time >= (own.highest.value - self.lag).max(self.emitted) {
                    continue;
                }
            }
            self.update(id, own);
            let progress = self.progress();
            match time {
                // The window reads such a record's time itself, and fails it.
                None if self.is_for_window => {}
                None if progress.watermark > NEVER => {
                    batch.stamps[index] = Stamp::at(progress.watermark)
                }
                None => batch.stamps[index] = Stamp::at(self.highest),
                Some(time) if time >= progress.watermark || (batch.is_replay)(time) => {}
                Some(_) => {
                    batch.stamps[index] = batch.stamps[index].late_if(true);
                    if progress.watermark > batch.announced && batch.splits.len() < self.most_splits
                    {
                        batch.announced = progress.watermark;
                        batch.splits.push((index, progress));
                    }
                }
            }
        }
        self.update(id, own);
    }

    fn update(&mut self, id: Option<u64>, partition: Option<Partition>) {
        if let Some(partition) = partition {
            self.highest = self.highest.max(partition.highest.value);
            self.partitions.insert(id, partition);
        }
    }

    fn waits_for(&self, partition: &Partition) -> bool {
        match partition.has_backlog {
            Some(true) => true,
            Some(false) if self.is_for_window => false,
            _ => {
                (self.rules.idle_timeout).is_none_or(|it| self.reading_time - partition.heard < it)
            }
        }
    }

    /// It has no replay frontier.
    pub(super) fn progress(&self) -> Progress {
        let awaited = self.partitions.values().filter(|it| self.waits_for(it));
        let slowest = awaited.map(|partition| partition.highest.value).min();
        let watermark_at = |highest: i64| match self.rules.is_manual {
            true => self.emitted,
            false => (highest - self.lag).max(self.emitted),
        };
        Progress {
            fastest: watermark_at(self.highest),
            is_idle: slowest.is_none() && (!self.is_for_window || self.partitions.is_empty()),
            ..Progress::at(watermark_at(slowest.unwrap_or(self.highest)))
        }
    }

    /// The highest time of each named partition that has one.
    pub(super) fn partition_times(&self) -> impl Iterator<Item = (u64, i64)> {
        let times = self
            .partitions
            .iter()
            .filter_map(|(id, it)| Some(((*id)?, it.highest.value)));
        times.filter(|(_, time)| *time > NEVER)
    }

    /// The times that a checkpoint keeps, by their names. `own` names the task, for those of no partition.
    pub(super) fn save(&self, own: &str) -> Vec<(String, i64)> {
        let partitions = self.partitions.iter().map(|(id, partition)| {
            (
                id.map_or_else(|| format!("highest of {own}"), |id| id.to_string()),
                partition.highest.value,
            )
        });
        let all = partitions.chain([(format!("emitted by {own}"), self.emitted)]);
        all.filter(|(_, time)| *time > NEVER).collect()
    }

    /// Takes back a time that any task has [saved](Self::save).
    pub(super) fn restore(&mut self, own: &str, name: &str, time: i64) {
        if let Ok(id) = name.parse() {
            self.restored.insert(id, time);
        } else if name == format!("emitted by {own}") {
            self.emitted = time;
        } else if let Some(only) = self
            .partitions
            .get_mut(&None)
            .filter(|_| name == format!("highest of {own}"))
        {
            (only.highest.value, self.highest) = (time, time);
        }
    }

    fn count_reading_time(&mut self) {
        if let Some(since) = &mut self.reading_since {
            let now = Instant::now();
            self.reading_time += now - std::mem::replace(since, now);
        }
    }

    /// Notes whether the spout is free to read from now on, and has the task woken when the next
    /// partition becomes idle.
    pub(super) fn watch_idleness(&mut self, is_reading: bool, task: &Task) {
        let Some(timeout) = self.rules.idle_timeout else {
            return;
        };
        self.count_reading_time();
        self.reading_since = is_reading.then(Instant::now);
        let may_idle = |it: &&Partition| it.has_backlog != Some(true) && self.waits_for(it);
        let quietest = self
            .partitions
            .values()
            .filter(may_idle)
            .map(|it| it.heard)
            .min();
        match self.reading_since.zip(quietest) {
            Some((now, heard)) => {
                self.next_idle
                    .set(now + (heard + timeout - self.reading_time));
                self.next_idle.wake_when_elapsed(task);
            }
            None => self.next_idle.clear(),
        }
    }
}

impl Partition {
    fn new(heard: Duration) -> Self {
        Self {
            highest: HighestTime::NONE,
            heard,
            has_backlog: None,
        }
    }
}
