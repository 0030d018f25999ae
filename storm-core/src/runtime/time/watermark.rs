//! How far event time has come for a bolt's task: as far as its slowest sender.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::Instant;

use super::highest::{HighestTime, JumpCheck};
use crate::channel::{NEVER, Progress, SenderId, Signal};
use crate::graph::WatermarkRules;
use crate::runtime::task::Task;
use crate::task::{Command, millis};

#[derive(Clone, Copy, PartialEq)]
enum Activity {
    Active,
    /// It has been silent for the receiver's idle timeout.
    Silent,
    Exhausted,
    Finished,
}

struct Sender {
    id: SenderId,
    announced: Progress,
    /// Of the timestamps that the receiver has read itself.
    highest: HighestTime,
    /// The watermark that follows from those, or from what the sender's siblings have announced.
    inferred: i64,
    heard: Instant,
    activity: Activity,
}

impl Sender {
    fn watermark(&self) -> i64 {
        self.announced.watermark.max(self.inferred)
    }

    fn has_ended(&self) -> bool {
        matches!(self.activity, Activity::Exhausted | Activity::Finished)
    }

    fn is_awaited(&self) -> bool {
        self.activity == Activity::Active && !self.announced.is_idle
    }
}

pub(crate) struct Watermark {
    task: Task,
    /// In the order of their ids.
    senders: Vec<Sender>,
    lag: i64,
    check: JumpCheck,
    /// It is never lowered.
    value: i64,
    /// The sender of the records that are being read, and how far the others let the watermark go.
    current: Option<(usize, i64)>,
    /// For each input, the watermarks that its senders had with the results of each earlier window.
    after_windows: BTreeMap<(usize, i64), i64>,
}

impl Watermark {
    /// `rules` are for the timestamps that it is shown.
    pub(crate) fn new(
        task: &Task,
        senders: impl IntoIterator<Item = SenderId>,
        rules: &WatermarkRules,
    ) -> Self {
        // Time that a spout has declared always comes with a frontier.
        let replay_frontier = task.setup.spec().has_source_time().then_some(i64::MAX);
        let sender = |id| Sender {
            id,
            announced: Progress {
                replay_frontier,
                ..Progress::at(NEVER)
            },
            highest: HighestTime::NONE,
            inferred: NEVER,
            heard: Instant::now(),
            activity: Activity::Active,
        };
        Self {
            task: task.clone(),
            senders: senders.into_iter().map(sender).collect(),
            lag: millis(rules.lag),
            check: JumpCheck::new(task, rules),
            value: NEVER,
            current: None,
            after_windows: BTreeMap::new(),
        }
    }

    #[inline]
    pub(crate) fn value(&self) -> i64 {
        self.value
    }

    pub(crate) fn raise(&mut self, value: i64) {
        self.value = self.value.max(value);
    }

    fn position(&self, id: SenderId) -> Option<usize> {
        self.senders
            .binary_search_by_key(&id, |sender| sender.id)
            .ok()
    }

    /// Notes that the sender is not silent, and that the timestamps which follow are its own.
    pub(crate) fn hear(&mut self, id: SenderId) {
        self.current = None;
        let Some(index) = self
            .position(id)
            .filter(|&index| !self.senders[index].has_ended())
        else {
            return;
        };
        (self.senders[index].activity, self.senders[index].heard) =
            (Activity::Active, Instant::now());
        let others = self
            .senders
            .iter()
            .filter(|other| other.id != id && other.is_awaited());
        self.current = Some((
            index,
            others.map(Sender::watermark).min().unwrap_or(i64::MAX),
        ));
    }

    /// Follows a timestamp that no sender has read.
    #[inline]
    pub(crate) fn observe(&mut self, time: i64) {
        if let Some((index, ceiling)) = self.current {
            let sender = &mut self.senders[index];
            sender.highest.observe(time, &mut self.check);
            sender.inferred = sender.inferred.max(sender.highest.value - self.lag);
            self.value = self.value.max(sender.inferred.min(ceiling));
        }
    }

    /// Says whether the sender has moved on in time.
    pub(crate) fn on_signal(&mut self, id: SenderId, signal: &Signal) -> bool {
        let Some(index) = self.position(id) else {
            return false;
        };
        let ignores_ends = self.outlasts_its_senders();
        let (sender, mut has_moved) = (&mut self.senders[index], false);
        match *signal {
            Signal::Progress(progress) => {
                has_moved = progress.fastest > sender.announced.fastest;
                let is_news = has_moved || progress.watermark != sender.announced.watermark;
                sender.announced = progress;
                if is_news {
                    self.hear(id);
                }
                self.infer_from_siblings(id.0, progress);
            }
            // The senders will go on in the next run, so the slowest still counts.
            _ if ignores_ends => {}
            Signal::Replaying | Signal::Exhausted => sender.activity = Activity::Exhausted,
            Signal::Finished => sender.activity = Activity::Finished,
            Signal::Resumed if sender.has_ended() => {
                (sender.activity, sender.heard) = (Activity::Active, Instant::now());
            }
            Signal::Resumed | Signal::Batch(_) | Signal::CaughtUp => {}
        }
        self.raise(self.slowest());
        has_moved
    }

    /// Windows with their own time must see the end of a shutdown, as only that tells them replays.
    fn outlasts_its_senders(&self) -> bool {
        let setup = &self.task.setup;
        setup.mailbox.is_suspending()
            || (setup.spec().has_source_time() && setup.mailbox.command() >= Command::Drain)
    }

    /// Once all tasks of an earlier bolt have passed a window, what they send next is later than
    /// any result of that window. So one without results of its own is as far as its siblings.
    fn infer_from_siblings(&mut self, input: usize, progress: Progress) {
        let Some(earlier) = progress.earlier_windows else {
            return;
        };
        let known = self
            .after_windows
            .entry((input, earlier.latest))
            .or_insert(NEVER);
        *known = progress.watermark.max(*known);
        let awaited = self
            .senders
            .iter()
            .filter(|it| it.id.0 == input && it.is_awaited());
        let passed = awaited.map(|it| {
            it.announced
                .earlier_windows
                .map_or(NEVER, |it| it.watermark)
        });
        let range = (input, i64::MIN)..(input, passed.min().unwrap_or(NEVER));
        let inferred = self
            .after_windows
            .extract_if(range, |_, _| true)
            .map(|(_, it)| it)
            .max();
        for sender in self.senders.iter_mut().filter(|it| it.id.0 == input) {
            sender.inferred = sender.inferred.max(inferred.unwrap_or(NEVER));
        }
    }

    /// With no sender to wait for, time has come as far as any has.
    fn slowest(&self) -> i64 {
        let awaited = self.senders.iter().filter(|sender| sender.is_awaited());
        (awaited.map(Sender::watermark).min()).unwrap_or_else(|| self.fastest())
    }

    pub(crate) fn fastest(&self) -> i64 {
        let each = self
            .senders
            .iter()
            .map(|it| it.watermark().max(it.announced.fastest));
        each.max().unwrap_or(NEVER)
    }

    /// How far the senders have come by their records, whether or not they have ended.
    pub(crate) fn reached_by_all(&self) -> i64 {
        let counted = self
            .senders
            .iter()
            .filter(|it| it.activity != Activity::Silent && !it.announced.is_idle);
        counted
            .map(|it| it.announced.reached.max(it.inferred))
            .fold(self.value, i64::min)
    }

    /// The earliest time of a record that has been sent and may come again, if all senders know theirs.
    fn replay_frontier(&self) -> Option<i64> {
        self.senders.iter().try_fold(i64::MAX, |earliest, sender| {
            let own = sender.announced.replay_frontier?;
            Some(if sender.activity == Activity::Finished {
                earliest
            } else {
                earliest.min(own)
            })
        })
    }

    /// The earliest time that any record but a late one can still have. The watermark can be further,
    /// as it does not go back with its senders.
    pub(crate) fn earliest_to_come(&self) -> Option<i64> {
        let awaited = self.senders.iter().filter(|sender| sender.is_awaited());
        Some(
            awaited
                .map(Sender::watermark)
                .fold(self.replay_frontier()?, i64::min),
        )
    }

    /// What a bolt that holds nothing passes on.
    pub(crate) fn progress(&self) -> Progress {
        Progress {
            fastest: self.fastest(),
            reached: self.reached_by_all(),
            replay_frontier: self.replay_frontier(),
            is_idle: !self.senders.iter().any(Sender::is_awaited) && !self.is_exhausted(),
            ..Progress::at(self.slowest())
        }
    }

    pub(crate) fn is_exhausted(&self) -> bool {
        self.senders.iter().all(Sender::has_ended)
    }

    /// When the next sender will have been silent for `timeout`.
    pub(crate) fn next_silent(&self, timeout: Duration) -> Option<Instant> {
        let active = self
            .senders
            .iter()
            .filter(|it| it.activity == Activity::Active);
        active.map(|sender| sender.heard + timeout).min()
    }

    /// Stops waiting for the senders that had been silent for `timeout` at `moment`.
    pub(crate) fn pass_over_silent(&mut self, moment: Instant, timeout: Duration) {
        for sender in &mut self.senders {
            if sender.activity == Activity::Active && sender.heard + timeout <= moment {
                sender.activity = Activity::Silent;
            }
        }
        self.raise(self.slowest());
    }

    /// Forgets all times.
    pub(crate) fn start_over(&mut self) {
        self.value = NEVER;
        for sender in &mut self.senders {
            sender.announced = Progress {
                is_idle: sender.announced.is_idle,
                ..Progress::at(NEVER)
            };
            (sender.highest, sender.inferred) = (HighestTime::NONE, NEVER);
        }
    }
}
