//! Stamping the records of one stream, and telling its subscribers how far it has come.
//!
//! A window that declares its own time gets stamps and a watermark of its own, from a clock in the
//! sender. Each of its tasks sees only a part of the stream, and none sees the partitions.

use std::sync::Arc;

use super::pending::PendingTimes;
use super::source_clock::{SourceClock, Stamping};
use crate::ack::Root;
use crate::channel::{Batch, EarlierWindows, NEVER, Progress, Stamp};
use crate::graph::{ComponentSpec, Grouping, Role, Timing};
use crate::runtime::task::Task;
use crate::task::{PartitionEvent, PartitionLog, Route, millis};

pub(crate) struct StreamTime {
    stream: usize,
    /// A spout's, with how many of its emits have been stamped.
    log: Option<(Arc<PartitionLog>, usize)>,
    /// The time that the stream carries, if any.
    carried: Option<Timeline>,
    /// For each route, that of a window which declares its own.
    windows: Vec<Option<(Route, Timeline)>>,
}

/// One kind of time on a stream.
struct Timeline {
    /// `None` if a bolt passes on the time of its inputs.
    clock: Option<SourceClock>,
    /// There if the stream's records are replayed from here, to a bolt that waits for them.
    pending: Option<PendingTimes>,
    /// The longest of any later window.
    allowed_lateness: i64,
    announced: Option<Progress>,
    /// The latest time that a bolt has passed on.
    latest: i64,
}

/// What one route gets with the records of a batch.
#[derive(Clone, Default)]
pub(crate) struct RouteTimes {
    pub(crate) stamps: Vec<Stamp>,
    /// What to announce ahead of the record at each index.
    pub(crate) splits: Vec<(usize, Progress)>,
}

/// What a stream knows at the end of a pump.
pub(crate) struct StreamState<'a> {
    /// A bolt's own progress, if no emit from before it is still staged.
    pub(crate) progress: Option<Progress>,
    /// Whether nothing holds a spout back.
    pub(crate) is_reading: bool,
    pub(crate) is_pending: &'a dyn Fn(Root) -> bool,
}

impl StreamTime {
    /// `None` for a stream that has nothing to do with event time.
    pub(crate) fn of(task: &Task, stream: usize) -> Option<Box<Self>> {
        let (setup, graph) = (&task.setup, &task.setup.topology.graph);
        let (spec, is_spout) = (
            setup.spec().streams.get(stream)?,
            setup.spec().role == Role::Spout,
        );
        let waits_for_replays = |bolt: &ComponentSpec| {
            (bolt.windows.is_some() || bolt.operators.expires_behind_replays)
                && bolt.timing != Timing::None
        };
        let later = Vec::from_iter(
            graph
                .downstream_of(setup.component)
                .iter()
                .map(|&bolt| &graph.components()[bolt]),
        );
        // Under checkpoints nothing is replayed but whole epochs.
        let is_awaited = (!task.has_checkpoints() || setup.spec().takes_requests())
            && later.iter().copied().any(waits_for_replays);
        let lateness = later
            .iter()
            .filter_map(|bolt| bolt.windows.as_ref()?.allowed_lateness)
            .max()
            .map_or(0, millis);
        let carried = (spec.timing != Timing::None).then(|| {
            let clock = (spec.time.as_ref()).map(|time| SourceClock::new(task, time.rules, false));
            Timeline::new(clock, spec.starts_trees && is_awaited, lateness)
        });
        let window_of = |&route: &Route| {
            let Route::Subscriber { component, input } = route else {
                return None;
            };
            let bolt = &graph.components()[component];
            let windows = bolt.windows.as_ref().filter(|it| it.event_time.is_some())?;
            let is_shared = setup.layout.tasks(component).len() > 1
                && !matches!(
                    bolt.inputs[input].grouping,
                    Grouping::All | Grouping::Global
                );
            let clock = SourceClock::new(task, windows.watermark_rules(), true);
            let replays = is_spout || spec.retry.is_some();
            (is_shared || replays || carried.is_some())
                .then(|| (route, Timeline::new(Some(clock), replays, lateness)))
        };
        let windows = Vec::from_iter(setup.routes[stream].iter().map(window_of));
        (carried.is_some() || windows.iter().any(Option::is_some)).then(|| {
            Box::new(Self {
                stream,
                log: is_spout.then(Default::default),
                carried,
                windows,
            })
        })
    }

    pub(crate) fn partition_log(&self) -> Option<Arc<PartitionLog>> {
        self.log.as_ref().map(|(log, _)| log.clone())
    }

    /// Gives the times for each route. `inherited` has a bolt's stamps, and `reject` hears of each
    /// record whose time cannot be read.
    pub(crate) fn stamp(
        &mut self,
        records: &Batch,
        inherited: Vec<Stamp>,
        is_replay: bool,
        task: &Task,
        mut reject: impl FnMut(usize, String),
    ) -> Vec<RouteTimes> {
        let events = self.take_events(if is_replay { 0 } else { records.len() }, is_replay);
        let roots =
            || (records.runs()).flat_map(|(root, run)| std::iter::repeat_n(root, run.len()));
        let spec = &task.setup.spec().streams[self.stream];
        let stamps =
            (spec.time.as_ref()).map_or(inherited, |time| time.stamps(records, &mut reject));
        let carried = (self.carried.as_mut())
            .map(|timeline| timeline.stamp(stamps, &mut roots(), &events, is_replay))
            .unwrap_or_default();
        let components = task.setup.topology.components();
        let times = self.windows.iter_mut().map(|window| {
            let Some((Route::Subscriber { component, input }, timeline)) = window else {
                return carried.clone();
            };
            let bolt = &components[*component];
            let own = bolt.windows.iter().flat_map(|it| &it.event_time).next();
            let stamps = own.map(|time| time.stamps(&bolt.inputs[*input], records, &*spec.codec));
            timeline.stamp(stamps.unwrap_or_default(), &mut roots(), &events, is_replay)
        });
        times.collect()
    }

    fn take_events(&mut self, records: usize, is_replay: bool) -> Vec<(usize, PartitionEvent)> {
        let Some((log, position)) = self.log.as_mut().filter(|_| !is_replay) else {
            return Vec::new();
        };
        log.take(
            std::mem::replace(position, position.wrapping_add(records)),
            records,
        )
    }

    fn timelines(&mut self) -> impl Iterator<Item = &mut Timeline> {
        let windows = self.windows.iter_mut().flatten();
        self.carried
            .iter_mut()
            .chain(windows.map(|(_, timeline)| timeline))
    }

    /// Each clock, with a name that holds from one run to the next.
    fn named_clocks<'a>(
        &'a mut self,
        task: &'a Task,
    ) -> impl Iterator<Item = (String, &'a mut SourceClock)> {
        let stream = &task.setup.spec().streams[self.stream].id;
        let windows = self
            .windows
            .iter_mut()
            .flatten()
            .filter_map(move |(route, timeline)| match route {
                Route::Subscriber { component, .. } => Some((
                    format!(
                        "{stream} to {}",
                        task.setup.topology.components()[*component].id
                    ),
                    timeline,
                )),
                Route::Delegated => None,
            });
        let all = self
            .carried
            .iter_mut()
            .map(move |timeline| (stream.clone(), timeline))
            .chain(windows);
        all.filter_map(|(name, timeline)| Some((name, timeline.clock.as_mut()?)))
    }

    /// The times that a checkpoint keeps, each by the names of its clock and its partition.
    pub(crate) fn save(&mut self, task: &Task) -> Vec<((String, String), i64)> {
        let own = name_of(task);
        let clocks = self.named_clocks(task).flat_map(|(name, clock)| {
            clock
                .save(&own)
                .into_iter()
                .map(move |(partition, time)| ((name.clone(), partition), time))
        });
        clocks.collect()
    }

    /// Takes back the times of its own clocks.
    pub(crate) fn restore(&mut self, task: &Task, times: &[(&(String, String), i64)]) {
        let own = name_of(task);
        for (name, clock) in self.named_clocks(task) {
            for ((_, partition), time) in times.iter().filter(|((clock, _), _)| *clock == name) {
                clock.restore(&own, partition, *time);
            }
        }
    }

    /// Hears of failed records that no [`Retry`](crate::Retry) replays, although the spout may.
    pub(crate) fn await_replays(&mut self, roots: &[Root], task: &Task) {
        for pending in self.timelines().filter_map(|it| it.pending.as_mut()) {
            pending.await_replays(roots, task.setup.settings.message_timeout);
        }
    }

    /// Gives `announce` the index and the progress of each route that has any to hear.
    pub(crate) fn announce(
        &mut self,
        state: &StreamState<'_>,
        task: &Task,
        mut announce: impl FnMut(usize, Progress),
    ) {
        let events = self.take_events(0, false);
        for timeline in self.timelines() {
            timeline.stamp(Vec::new(), &mut std::iter::empty(), &events, false);
            if let Some(clock) = &mut timeline.clock {
                clock.watch_idleness(state.is_reading, task);
            }
        }
        if let Some(log) = self.partition_log()
            && let Some(clock) = self.timelines().find_map(|it| it.clock.as_ref())
        {
            let mut times = log.times.lock();
            times.clear();
            times.extend(clock.partition_times());
            task.shared.time.raise_watermark(clock.progress().watermark);
        }
        let carried = self.carried.as_mut().and_then(|it| it.news(state, None));
        let earlier_windows = self.carried.as_ref().and_then(|carried| {
            let (watermark, latest) = (carried.announced?.watermark, carried.latest);
            Some(EarlierWindows { watermark, latest })
        });
        for (route, window) in self.windows.iter_mut().enumerate() {
            let news = match window {
                Some((_, timeline)) => timeline.news(state, earlier_windows),
                None => carried,
            };
            news.into_iter()
                .for_each(|progress| announce(route, progress));
        }
    }
}

fn name_of(task: &Task) -> String {
    format!(
        "{}/{}",
        task.context.task_count(),
        task.context.task_index()
    )
}

impl Timeline {
    fn new(clock: Option<SourceClock>, replays: bool, allowed_lateness: i64) -> Self {
        Self {
            clock,
            pending: replays.then(PendingTimes::default),
            allowed_lateness,
            announced: None,
            latest: NEVER,
        }
    }

    fn stamp(
        &mut self,
        mut stamps: Vec<Stamp>,
        roots: &mut dyn Iterator<Item = Option<Root>>,
        events: &[(usize, PartitionEvent)],
        is_replay: bool,
    ) -> RouteTimes {
        let announced = self.announced.map_or(NEVER, |progress| progress.watermark);
        let mut splits = Vec::new();
        if let Some(clock) = self.clock.as_mut().filter(|_| !is_replay) {
            let mut batch = Stamping {
                stamps: &mut stamps,
                is_replay: &mut |time| self.pending.as_mut().is_some_and(|it| it.take_failed(time)),
                splits,
                announced,
            };
            clock.observe(&mut batch, events);
            splits = batch.splits;
        } else if self.clock.is_none() {
            let latest = stamps.iter().filter_map(|stamp| stamp.time()).max();
            self.latest = self.latest.max(latest.unwrap_or(NEVER));
        }
        if let Some(pending) = &mut self.pending {
            pending.add(roots, &stamps, announced - self.allowed_lateness);
            // The records of this batch are not behind the watermark that was last announced.
            let frontier = self.announced.and_then(|it| it.replay_frontier);
            let frontier = Some(frontier.unwrap_or(NEVER).min(announced));
            (splits.iter_mut()).for_each(|(_, progress)| progress.replay_frontier = frontier);
        }
        self.announced = splits
            .last()
            .map(|(_, progress)| *progress)
            .or(self.announced);
        RouteTimes { stamps, splits }
    }

    /// The progress, unless it is what was last announced.
    fn news(
        &mut self,
        state: &StreamState<'_>,
        earlier_windows: Option<EarlierWindows>,
    ) -> Option<Progress> {
        let mut progress = match &self.clock {
            None => state.progress?,
            Some(clock) => {
                let progress = clock.progress();
                Progress {
                    replay_frontier: (self.pending.is_some() || !clock.is_for_window)
                        .then_some(i64::MAX),
                    earlier_windows,
                    ..progress
                }
            }
        };
        if let Some(time) = self
            .pending
            .as_mut()
            .and_then(|it| it.earliest(state.is_pending))
        {
            progress = progress.replaying_from(time);
        }
        (self.announced.replace(progress) != Some(progress)).then_some(progress)
    }
}
