//! When the keys that owe an update get their turn.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use tokio::time::Instant;

use crate::runtime::deadline::Deadline;
use crate::runtime::task::Task;

/// The inputs of a failed window are replayed together, so one update waits for them: until none
/// has come for the first span, and at most for the second.
const LULL: Duration = Duration::from_millis(200);
const LONGEST_WAIT: Duration = Duration::from_secs(1);

/// The ends of some windows. Many keys have a window with the same end.
#[derive(Default)]
pub(super) struct Ends(BTreeMap<i64, usize>);

impl Ends {
    pub(super) fn add(&mut self, end: i64) {
        *self.0.entry(end).or_default() += 1;
    }

    pub(super) fn remove(&mut self, end: i64) {
        if let Some(count) = self.0.get_mut(&end) {
            *count -= 1;
            if *count == 0 {
                self.0.remove(&end);
            }
        }
    }

    /// `i64::MAX` if there are none.
    #[inline]
    pub(super) fn earliest(&self) -> i64 {
        self.0.first_key_value().map_or(i64::MAX, |(end, _)| *end)
    }
}

/// A key may get a turn although it owes nothing any more.
pub(super) struct Updates<K> {
    pub(super) owed: Ends,
    ready: VecDeque<K>,
    /// The keys that wait for further replays, and when the first and the last replay came.
    waiting: Vec<K>,
    replays: Option<(Instant, Instant)>,
    delayed: BTreeMap<Instant, Vec<K>>,
    timer: Deadline,
}

impl<K: Clone + PartialEq> Updates<K> {
    pub(super) fn new() -> Self {
        Self {
            owed: Ends::default(),
            ready: VecDeque::new(),
            waiting: Vec::new(),
            replays: None,
            delayed: BTreeMap::new(),
            timer: Deadline::default(),
        }
    }

    /// Gives a key its turn at once, or for a replay once the others have come.
    pub(super) fn schedule(&mut self, key: &K, is_replay: bool) {
        if !is_replay {
            return self.ready.push_back(key.clone());
        }
        let now = Instant::now();
        self.replays = Some((self.replays.map_or(now, |(first, _)| first), now));
        if self.waiting.last() != Some(key) {
            self.waiting.push(key.clone());
        }
    }

    pub(super) fn schedule_at(&mut self, key: K, instant: Instant) {
        self.delayed.entry(instant).or_default().push(key);
    }

    pub(super) fn has_delayed(&self) -> bool {
        !self.delayed.is_empty()
    }

    pub(super) fn stop_waiting(&mut self) {
        self.ready.extend(self.waiting.drain(..));
        self.replays = None;
    }

    /// Readies the keys whose time has come, and has the task woken for the next.
    pub(super) fn poll(&mut self, task: &Task) {
        loop {
            let replays = self
                .replays
                .map(|(first, last)| (first + LONGEST_WAIT).min(last + LULL));
            let Some(next) = replays
                .into_iter()
                .chain(self.delayed.keys().next().copied())
                .min()
            else {
                return self.timer.clear();
            };
            self.timer.set(next);
            match self.timer.poll_elapsed(task) {
                None => return,
                elapsed if elapsed == replays => self.stop_waiting(),
                Some(_) => self
                    .ready
                    .extend(self.delayed.remove(&next).into_iter().flatten()),
            }
        }
    }

    #[inline]
    pub(super) fn has_ready(&self) -> bool {
        !self.ready.is_empty()
    }

    pub(super) fn pop_ready(&mut self) -> Option<K> {
        self.ready.pop_front()
    }
}
