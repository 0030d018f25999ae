//! What time it is for a bolt's windows.

use std::time::Duration;

use tokio::time::Instant;

use super::operator::windows_of;
use super::rules::WindowRules;
use crate::channel::{NEVER, Progress, SenderId, Signal, Stamp};
use crate::graph::{EventTime, Timestamp, Timing};
use crate::runtime::deadline::Deadline;
use crate::runtime::task::Task;
use crate::runtime::time::Watermark;
use crate::store::TaskTime;
use crate::task::{SystemClock, millis};

/// How often time that goes on by the clock is passed to later bolts.
const QUIET_STEP: Duration = Duration::from_secs(1);

/// All of its times include the shift of the [`WindowRules`].
pub(super) enum Clock<T> {
    Processing(ProcessingClock),
    Event(Box<EventClock<T>>),
}

/// A reading of a [`Clock`].
#[derive(Clone, Copy)]
pub(super) struct Times {
    /// Windows that end before this are due.
    pub(super) now: i64,
    /// Windows that end before this are closed. `None` if each closes when it fires.
    pub(super) closed: Option<i64>,
}

pub(super) struct ProcessingClock {
    system: SystemClock,
    now: i64,
    timer: Deadline,
}

pub(super) struct EventClock<T> {
    /// There if the windows declare their own time.
    timestamp: Option<Timestamp<T>>,
    shift: i64,
    watermark: Watermark,
    allowed_lateness: i64,
    /// Whether windows of this shape can fire again.
    can_update: bool,
    /// The earliest time that is still to come, as of the last signal.
    replay_frontier: Option<i64>,
    closed: i64,
    /// The watermark that an earlier instance had reached.
    restored: i64,
    idleness: Option<Idleness>,
    quiet: Option<Quiet>,
}

struct Idleness {
    timeout: Duration,
    timer: Deadline,
    /// When the timer elapsed, and how many of the tuples that were then in the inbox are still
    /// there. Those are read first, since a sender whose tuples wait for this task is not silent.
    elapsed: Option<(Instant, usize)>,
}

/// Moves the watermark by the clock while all input is silent.
struct Quiet {
    span: Duration,
    /// When the silence began, and how far event time had come by then.
    since: Instant,
    base: i64,
    /// Whether a later bolt follows this one's watermark.
    is_followed: bool,
    timer: Deadline,
}

impl<T: 'static> Clock<T> {
    pub(super) fn start(task: &Task) -> (Self, WindowRules) {
        let (windows, spec) = (windows_of(task), task.setup.spec());
        if spec.timing == Timing::None {
            let system = if task.has_checkpoints() {
                task.clock
            } else {
                SystemClock::start()
            };
            let start = system.now();
            let clock = ProcessingClock {
                system,
                now: start + 1,
                timer: Deadline::default(),
            };
            // Windows from a checkpoint must keep their bounds, in whichever task they are.
            let origin = if task.has_checkpoints() { 0 } else { start };
            return (
                Self::Processing(clock),
                WindowRules::in_processing_time(windows, origin),
            );
        }
        let (rules, graph) = (
            WindowRules::in_event_time(windows),
            &task.setup.topology.graph,
        );
        let mut later = graph.downstream_of(task.setup.component).into_iter();
        let clock = EventClock {
            timestamp: windows
                .event_time
                .as_ref()
                .and_then(EventTime::timestamp)
                .cloned(),
            shift: rules.shift,
            watermark: Watermark::new(
                task,
                task.setup.senders(&spec.inputs),
                &windows.watermark_rules(),
            ),
            allowed_lateness: windows.allowed_lateness.map_or(0, millis),
            can_update: !rules.has_counts(),
            replay_frontier: None,
            closed: NEVER,
            restored: NEVER,
            idleness: windows.idle_timeout.map(|timeout| Idleness {
                timeout,
                timer: Deadline::default(),
                elapsed: None,
            }),
            quiet: windows.quiet_span.map(|span| Quiet {
                span,
                since: Instant::now(),
                base: NEVER,
                is_followed: later.any(|bolt| graph.components()[bolt].needs_source_time()),
                timer: Deadline::default(),
            }),
        };
        (Self::Event(Box::new(clock)), rules)
    }

    #[inline]
    pub(super) fn read(&mut self) -> Times {
        match self {
            Self::Processing(clock) => Times {
                now: clock.now,
                closed: None,
            },
            Self::Event(clock) => clock.read(),
        }
    }

    /// Begins a run of one sender's inputs.
    pub(super) fn hear(&mut self, sender: SenderId) {
        match self {
            Self::Processing(clock) => clock.advance(),
            Self::Event(clock) => clock.watermark.hear(sender),
        }
    }

    /// The time of an input. One that no sender has stamped may move the clock.
    #[inline]
    pub(super) fn time_of(&mut self, input: &T, stamp: Stamp) -> Result<i64, String> {
        let clock = match self {
            Self::Processing(clock) => return Ok(clock.now),
            Self::Event(clock) => clock,
        };
        let time = match (stamp.time(), &clock.timestamp) {
            (Some(time), _) => time,
            (None, None) => NEVER - 1,
            (None, Some(timestamp)) => {
                let time = EventTime::read(timestamp, input)?;
                clock.watermark.observe(time);
                time
            }
        };
        Ok(time + clock.shift)
    }

    /// For an input behind the watermark, the earliest end that a window must have to take it.
    /// `None` if none may.
    pub(super) fn earliest_taker(&mut self, stamp: Stamp) -> Option<i64> {
        let Self::Event(clock) = self else {
            return None;
        };
        let Times { now, closed } = clock.read();
        if is_replay(stamp) && clock.knows_replays() {
            return closed.or(Some(NEVER));
        }
        // In Storm, a tuple behind the watermark is late even for a window that is open.
        let is_strict = clock.timestamp.is_some() && clock.allowed_lateness == 0;
        closed
            .filter(|_| !is_strict)
            .map(|closed| closed.max(now - clock.allowed_lateness))
    }

    pub(super) fn on_batch(&mut self, sender: SenderId, tuples: usize) {
        let Self::Event(clock) = self else { return };
        if let Some(idleness) = &mut clock.idleness {
            clock.watermark.hear(sender);
            if let Some((_, backlog)) = &mut idleness.elapsed {
                *backlog = backlog.saturating_sub(tuples);
            }
        }
        clock.end_silence();
    }

    /// Follows a run of inputs.
    pub(super) fn on_executed(&mut self) {
        if let Self::Event(clock) = self {
            clock.end_silence();
        }
    }

    pub(super) fn on_signal(&mut self, sender: SenderId, signal: &Signal) {
        let Self::Event(clock) = self else { return };
        if clock.watermark.on_signal(sender, signal) {
            clock.end_silence();
        }
        clock.replay_frontier = clock.watermark.earliest_to_come();
    }

    /// Follows the passing of real time, and has the task woken when that next matters.
    pub(super) fn poll(&mut self, earliest_end: i64, task: &Task) {
        match self {
            Self::Processing(clock) => clock.poll(earliest_end, task),
            Self::Event(clock) => {
                if let Some(idleness) = &mut clock.idleness {
                    idleness.poll(&mut clock.watermark, task);
                    clock.replay_frontier = clock.watermark.earliest_to_come();
                }
                if let Some(quiet) = &mut clock.quiet {
                    quiet.poll(&mut clock.watermark, earliest_end - clock.shift, task);
                }
            }
        }
        self.publish(task);
    }

    /// Lets handlers and metrics read the watermark.
    pub(super) fn publish(&self, task: &Task) {
        if let Self::Event(clock) = self {
            task.shared.time.raise_watermark(clock.watermark.value());
        }
    }

    /// Whether it can tell a replay from a late record.
    pub(super) fn knows_replays(&self) -> bool {
        matches!(self, Self::Event(clock) if clock.knows_replays())
    }

    /// What to tell later bolts, once every window that is due has fired. No update that is owed
    /// ends before `owed`.
    pub(super) fn progress(&mut self, has_open_windows: bool, owed: i64) -> Option<Progress> {
        let Self::Event(clock) = self else {
            return None;
        };
        let (inputs, times) = (clock.watermark.progress(), clock.read());
        let is_idle = inputs.is_idle && !has_open_windows;
        let frontier = match inputs.replay_frontier {
            Some(i64::MAX) if is_idle => i64::MAX,
            _ => times.closed.unwrap_or(times.now) - clock.shift,
        };
        Some(Progress {
            is_idle,
            reached: inputs.reached,
            replay_frontier: Some(frontier.min(owed - clock.shift)),
            ..Progress::at(clock.watermark.value())
        })
    }

    /// Whether no sender can move event time any more.
    pub(super) fn has_input_ended(&self) -> bool {
        matches!(self, Self::Event(clock) if clock.watermark.is_exhausted())
    }

    /// Forgets all times, for windows that cannot take a replay in any other way.
    pub(super) fn start_over(&mut self) {
        if let Self::Event(clock) = self
            && !clock.knows_replays()
            && clock.read().closed.is_none()
        {
            clock.watermark.start_over();
            (clock.closed, clock.restored) = (NEVER, NEVER);
        }
    }

    /// Where a successor should go on. The end of input is no progress, as a later run may bring more.
    pub(super) fn save(&mut self) -> Option<TaskTime> {
        let Self::Event(clock) = self else {
            return None;
        };
        clock.read();
        let watermark = match clock.watermark.is_exhausted() {
            true => clock.watermark.reached_by_all().max(clock.restored),
            false => clock.watermark.value(),
        };
        let closed = watermark.min(clock.closed - clock.shift);
        (watermark > NEVER).then_some(TaskTime { watermark, closed })
    }

    pub(super) fn restore(&mut self, time: TaskTime) {
        match self {
            Self::Processing(clock) => clock.now = clock.now.max(time.watermark),
            Self::Event(clock) => {
                clock.watermark.raise(time.watermark);
                (clock.restored, clock.closed) = (time.watermark, time.closed + clock.shift);
                clock.end_silence();
            }
        }
    }
}

/// A record that was on time at its source, and is behind a watermark now, has been sent before.
pub(super) fn is_replay(stamp: Stamp) -> bool {
    stamp != Stamp::NONE && !stamp.is_late()
}

impl<T> EventClock<T> {
    #[inline]
    fn read(&mut self) -> Times {
        let now = self.watermark.value() + self.shift;
        let limit = match self.replay_frontier {
            Some(frontier) => frontier.saturating_add(self.shift),
            None if self.knows_replays() => NEVER,
            None => i64::MAX,
        };
        self.closed = self.closed.max(limit.min(now - self.allowed_lateness));
        let retains = self.can_update && (self.allowed_lateness > 0 || self.knows_replays());
        Times {
            now,
            closed: retains.then_some(self.closed),
        }
    }

    /// Whether it has gone on from an earlier instance, and the senders have yet to catch up.
    #[inline]
    fn awaits_senders(&self) -> bool {
        self.restored > NEVER && self.watermark.value() == self.restored
    }

    #[inline]
    fn knows_replays(&self) -> bool {
        self.timestamp.is_none() || self.replay_frontier.is_some() || self.awaits_senders()
    }

    fn end_silence(&mut self) {
        if let Some(quiet) = &mut self.quiet {
            quiet.since = Instant::now();
            quiet.base = self.watermark.fastest().max(self.watermark.value());
        }
    }
}

impl ProcessingClock {
    fn advance(&mut self) {
        self.now = self.now.max(self.system.now() + 1);
    }

    fn poll(&mut self, earliest_end: i64, task: &Task) {
        if earliest_end == i64::MAX {
            return self.timer.clear();
        }
        self.timer.set(self.system.instant_of(earliest_end));
        if self.timer.poll_elapsed(task).is_some() {
            self.advance();
        }
    }
}

impl Idleness {
    fn poll(&mut self, watermark: &mut Watermark, task: &Task) {
        loop {
            match self.elapsed {
                Some((moment, 0)) => watermark.pass_over_silent(moment, self.timeout),
                Some(_) => return,
                None => {}
            }
            self.elapsed = None;
            let Some(deadline) = watermark.next_silent(self.timeout) else {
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

impl Quiet {
    /// Keeps an instant from overflowing.
    const LONGEST_WAIT: Duration = Duration::from_secs(24 * 3600);

    /// The next window is due once the watermark has passed `earliest_end`.
    fn poll(&mut self, watermark: &mut Watermark, earliest_end: i64, task: &Task) {
        if self.base <= NEVER {
            return;
        }
        let silence = self.since.elapsed();
        if silence >= self.span && task.setup.mailbox.queued() == 0 {
            watermark.raise(self.base + millis(silence));
        }
        let until_due = earliest_end
            .saturating_sub(self.base)
            .saturating_add(1)
            .max(0);
        let step = if self.is_followed {
            QUIET_STEP
        } else {
            Self::LONGEST_WAIT
        };
        let next = Duration::from_millis(until_due as u64)
            .min(Duration::from_secs(silence.as_secs()) + step);
        self.timer.set(self.since + next.max(self.span));
        // A window that is due has the task go round again, so only a later time needs the timer.
        self.timer.poll_elapsed(task);
    }
}
