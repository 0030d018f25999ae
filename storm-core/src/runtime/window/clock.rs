//! What time it is for a bolt's windows.

use std::time::{Duration, SystemTime};

use tokio::time::Instant;

use super::operator::windows_of;
use super::rules::{WindowRules, millis};
use super::watermark::{SenderCursor, Watermark};
use crate::channel::{SenderId, Signal};
use crate::graph::{EventTime, Timestamp};
use crate::runtime::deadline::Deadline;
use crate::runtime::task::Task;

/// All of its times include the shift of the [`WindowRules`].
pub(super) enum Clock<T> {
    Processing(ProcessingClock),
    Event(EventClock<T>),
}

/// Tokio's clock, set to the system's at the start.
pub(super) struct ProcessingClock {
    started: Instant,
    /// The system's time at `started`.
    epoch: i64,
    now: i64,
    timer: Deadline,
}

pub(super) struct EventClock<T> {
    timestamp: Timestamp<T>,
    shift: i64,
    watermark: Watermark,
    cursor: SenderCursor,
    idleness: Option<Idleness>,
}

struct Idleness {
    timeout: Duration,
    timer: Deadline,
    /// When the timer elapsed, and how many of the tuples that were then in the inbox are still
    /// there. Those are read first, since a sender whose tuples wait for this task is not silent.
    elapsed: Option<(Instant, usize)>,
}

impl<T: 'static> Clock<T> {
    pub(super) fn start(task: &Task) -> (Self, WindowRules) {
        let windows = windows_of(task);
        let shape = windows
            .shape
            .expect("`build` refuses a bolt without windows");
        let Some(timestamp) = windows.event_time.as_ref().and_then(EventTime::timestamp) else {
            let epoch = SystemTime::UNIX_EPOCH.elapsed().map_or(0, millis);
            let clock = ProcessingClock {
                started: Instant::now(),
                epoch,
                now: epoch + 1,
                timer: Deadline::default(),
            };
            let origin = if windows.is_aligned { 0 } else { epoch };
            return (
                Self::Processing(clock),
                WindowRules::in_processing_time(shape, origin),
            );
        };
        let senders = task.setup.senders(&task.setup.spec().inputs);
        let rules = WindowRules::in_event_time(shape, windows.includes_start);
        let clock = EventClock {
            timestamp: timestamp.clone(),
            shift: rules.shift,
            watermark: Watermark::new(senders, windows.lag.map_or(0, millis)),
            cursor: SenderCursor::nobody(),
            idleness: windows.idle_timeout.map(|timeout| Idleness {
                timeout,
                timer: Deadline::default(),
                elapsed: None,
            }),
        };
        (Self::Event(clock), rules)
    }

    /// Windows that end before this are due, and tuples before it are late.
    #[inline]
    pub(super) fn now(&self) -> i64 {
        match self {
            Self::Processing(clock) => clock.now,
            Self::Event(clock) => clock.watermark.value(),
        }
    }

    /// Begins a run of [`stamp`](Self::stamp)s.
    pub(super) fn open_cursor(&mut self, sender: SenderId) {
        match self {
            Self::Processing(clock) => clock.read(),
            Self::Event(clock) => {
                clock.watermark.note_activity(sender, None);
                clock.cursor = clock.watermark.open_cursor(sender);
            }
        }
    }

    /// The time of an input, which may move the clock.
    #[inline]
    pub(super) fn stamp(&mut self, input: &T) -> Result<i64, String> {
        match self {
            Self::Processing(clock) => Ok(clock.now),
            Self::Event(clock) => {
                let time = EventTime::read(&clock.timestamp, input)? + clock.shift;
                clock.watermark.observe(&mut clock.cursor, time);
                Ok(time)
            }
        }
    }

    pub(super) fn close_cursor(&mut self) {
        if let Self::Event(clock) = self {
            clock.watermark.close_cursor(&clock.cursor);
        }
    }

    pub(super) fn on_batch(&mut self, sender: SenderId, tuples: usize) {
        if let Self::Event(EventClock {
            watermark,
            idleness: Some(idleness),
            ..
        }) = self
        {
            watermark.note_activity(sender, None);
            if let Some((_, backlog)) = &mut idleness.elapsed {
                *backlog = backlog.saturating_sub(tuples);
            }
        }
    }

    pub(super) fn on_signal(&mut self, sender: SenderId, signal: &Signal) {
        let Self::Event(clock) = self else { return };
        match *signal {
            Signal::Watermark(highest) => clock
                .watermark
                .note_activity(sender, Some(highest + clock.shift)),
            Signal::Replaying | Signal::Exhausted | Signal::Finished => {
                clock.watermark.exhaust(sender)
            }
            Signal::Resumed => clock.watermark.resume(sender),
            Signal::Batch(_) => {}
        }
    }

    /// Follows the passing of real time, and has the task woken when that next matters.
    pub(super) fn poll(&mut self, earliest_end: i64, task: &Task) {
        match self {
            Self::Processing(clock) => clock.poll(earliest_end, task),
            Self::Event(EventClock {
                watermark,
                idleness: Some(idleness),
                ..
            }) => {
                idleness.poll(watermark, task);
            }
            Self::Event(_) => {}
        }
    }

    /// Whether no sender can move event time any more.
    pub(super) fn has_input_ended(&self) -> bool {
        matches!(self, Self::Event(clock) if clock.watermark.is_exhausted())
    }

    pub(super) fn start_over(&mut self) {
        if let Self::Event(clock) = self {
            clock.watermark.start_over();
        }
    }
}

impl ProcessingClock {
    fn read(&mut self) {
        self.now = self.epoch + millis(self.started.elapsed()) + 1;
    }

    fn poll(&mut self, earliest_end: i64, task: &Task) {
        if earliest_end == i64::MAX {
            return self.timer.clear();
        }
        let wait = u64::try_from(earliest_end - self.epoch).unwrap_or(0);
        self.timer.set(self.started + Duration::from_millis(wait));
        if self.timer.poll_elapsed(task).is_some() {
            self.read();
        }
    }
}

impl Idleness {
    fn poll(&mut self, watermark: &mut Watermark, task: &Task) {
        loop {
            match self.elapsed {
                Some((moment, 0)) => watermark.pass_over_idle(moment, self.timeout),
                Some(_) => return,
                None => {}
            }
            self.elapsed = None;
            let Some(deadline) = watermark.next_idle(self.timeout) else {
                return self.timer.clear();
            };
            self.timer.set(deadline);
            if self.timer.poll_elapsed(task).is_none() {
                return;
            }
            self.elapsed = Some((deadline, task.setup.mailbox.queued()));
        }
    }
}
