//! Telling every task of an event-time bolt how far a stream has come.
//!
//! A task gets only a part of the stream, perhaps none, so it cannot tell from its own tuples.

use super::pending_sends::PendingSends;
use crate::ack::Record;
use crate::channel::{Body, Signal};
use crate::graph::Grouping;
use crate::runtime::task::Task;
use crate::task::{Route, Target};
use crate::tuple::Tuple;

pub(super) struct WatermarkSender {
    component: usize,
    input: usize,
    highest: i64,
    /// Whether `highest` has yet to be announced.
    has_news: bool,
}

impl WatermarkSender {
    pub(super) fn for_route(task: &Task, route: Route) -> Option<Self> {
        let Route::Subscriber { component, input } = route else {
            return None;
        };
        let bolt = &task.setup.topology.components()[component];
        bolt.windows.as_ref()?.event_time.as_ref()?;
        let is_shared = task.setup.layout.tasks(component).len() > 1
            && !matches!(
                bolt.inputs[input].grouping,
                Grouping::All | Grouping::Global
            );
        is_shared.then_some(Self {
            component,
            input,
            highest: i64::MIN,
            has_news: false,
        })
    }

    /// Looks at tuples that are about to be routed.
    pub(super) fn note<T: Tuple>(&mut self, records: &[Record<T>], task: &Task) {
        let bolt = &task.setup.topology.components()[self.component];
        let event_time = (bolt.windows.as_ref()).and_then(|windows| windows.event_time.as_ref());
        let highest = event_time.and_then(|time| time.highest(&bolt.inputs[self.input], records));
        if let Some(highest) = highest.filter(|highest| *highest > self.highest) {
            (self.highest, self.has_news) = (highest, true);
        }
    }

    /// Follows the routing of those tuples.
    pub(super) fn announce(&mut self, stream: usize, sends: &mut PendingSends) {
        if std::mem::take(&mut self.has_news) {
            let (tasks, input) = (
                sends.task.setup.layout.tasks(self.component).clone(),
                self.input,
            );
            for &task in tasks.iter() {
                let signal = Body::Signal(Signal::Watermark(self.highest));
                sends.add(stream, Target::Task { task, input }, signal);
            }
        }
    }
}
