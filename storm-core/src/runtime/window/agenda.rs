//! When each key of a fold needs attention.

use super::clock::Times;
use super::panes::Panes;
use super::retained::Status;
use super::rules::WindowRules;
use super::timer_queue::TimerQueue;
use super::updates::{Ends, Updates};
use crate::ack::Root;
use crate::store::{StateKey, StateValue};

/// Nothing is ever removed from its queues: a time that is not the key's own is ignored.
pub(super) struct Agenda<K> {
    pub(super) rules: WindowRules,
    pub(super) due: TimerQueue<K>,
    pub(super) closing: TimerQueue<K>,
    pub(super) updates: Updates<K>,
    /// The windows whose totals a restart would send, and those among them that the next commit drops.
    pub(super) unsent: Ends,
    pub(super) forgotten: Vec<i64>,
}

impl<K: StateKey> Agenda<K> {
    pub(super) fn new(rules: WindowRules) -> Self {
        Self {
            rules,
            due: TimerQueue::new(),
            closing: TimerQueue::new(),
            updates: Updates::new(),
            unsent: Ends::default(),
            forgotten: Vec::new(),
        }
    }

    /// Enters the key's next window and next retained pane, unless earlier ones are entered.
    pub(super) fn enter<A: StateValue + Default>(&mut self, key: &K, panes: &mut Panes<A>) {
        let enter = |time: Option<i64>, entered: &mut Option<i64>, queue: &mut TimerQueue<K>| {
            if let Some(time) = time.filter(|time| entered.is_none_or(|entered| *time < entered)) {
                *entered = Some(time);
                queue.add(time, key.clone());
            }
        };
        enter(panes.due(&self.rules), &mut panes.scheduled, &mut self.due);
        enter(
            panes.next_to_close(&self.rules),
            &mut panes.closing,
            &mut self.closing,
        );
    }

    /// Enters all that a key has just been loaded with and has yet to send. `under_way` gives the
    /// firing of a window whose results have outlived a panic.
    pub(super) fn enter_owed<A>(
        &mut self,
        key: &K,
        panes: &mut Panes<A>,
        mut under_way: impl FnMut(i64) -> Option<Root>,
    ) {
        let Some(retained) = &mut panes.retained else {
            return;
        };
        for unsent in &mut retained.unsent {
            self.unsent.add(unsent.end);
            unsent.status = under_way(unsent.end).map_or(Status::Ready, Status::UnderWay);
        }
        retained
            .owed
            .iter()
            .for_each(|end| self.updates.owed.add(*end));
        if !(retained.unsent.is_empty() && retained.owed.is_empty()) {
            self.updates.schedule(key, false);
        }
    }

    /// The windows that end before this are closed, and owe nothing.
    pub(super) fn closed(&self, times: Times) -> i64 {
        times
            .closed
            .unwrap_or(times.now)
            .min(self.updates.owed.earliest())
    }
}
