//! The results of a bolt's windows, each in a tree of its own, so that one that fails is sent again
//! without its inputs. They outlive the bolt, so a panic loses none.

use std::collections::VecDeque;
use std::time::Duration;

use foldhash::HashMap;

use crate::ack::{AckDeltas, Anchor, Failure, Root};
use crate::graph::Spouts;
use crate::runtime::deadline::Deadline;
use crate::runtime::output::{Outbox, StreamOutput};
use crate::runtime::task::Task;
use crate::runtime::trees::{Ids, Trees};

/// One call for a window, until all that it has emitted is done. It is known by a proxy, which
/// keeps the window's inputs open meanwhile.
struct Firing {
    /// Counted like a tree whose children are the results.
    count: i64,
    has_inputs: bool,
}

pub(crate) struct Results {
    task: Task,
    pub(crate) outbox: Outbox<Trees>,
    firings: HashMap<Root, Firing>,
    /// The firings that have ended, each with the failure of a result that was given up.
    pub(crate) ended: Vec<(Root, Option<Failure>)>,
    local_proxies: u64,
    renewal: Deadline,
    renewal_period: Duration,
}

impl Results {
    pub(super) fn new(task: &Task, streams: Vec<Box<dyn StreamOutput<Trees>>>) -> Self {
        let setup = &task.setup;
        let spouts = Spouts::above(&setup.topology.graph, &setup.layout, setup.component);
        Self {
            task: task.clone(),
            outbox: Outbox::new(
                task,
                Trees::new(task, Some(Ids::<Root>::boxed(None))),
                streams,
            ),
            firings: HashMap::default(),
            ended: Vec::new(),
            local_proxies: 0,
            renewal: Deadline::default(),
            renewal_period: spouts.map_or(setup.settings.message_timeout, |it| it.shortest_timeout)
                / 3,
        }
    }

    /// Starts a firing. `inputs` is a proxy for its tracked inputs, if it has any.
    pub(crate) fn start(&mut self, inputs: Anchor) -> Root {
        self.local_proxies += 1;
        let id = inputs
            .root()
            .unwrap_or(Root::local_proxy(self.local_proxies));
        let has_inputs = inputs != Anchor::NONE;
        self.firings.insert(
            id,
            Firing {
                count: 1,
                has_inputs,
            },
        );
        id
    }

    pub(crate) fn count(&mut self, id: Root, delta: i64, deltas: &mut AckDeltas) {
        let Some(firing) = self.firings.get_mut(&id) else {
            return;
        };
        firing.count += delta;
        if firing.count == 0 {
            if firing.has_inputs {
                deltas.add(id, -1);
            }
            self.firings.remove(&id);
            self.ended.push((id, None));
        }
    }

    /// Forgets a firing whose call has failed. What that had emitted goes on.
    pub(crate) fn abandon(&mut self, id: Root) {
        self.firings.remove(&id);
    }

    pub(crate) fn is_pending(&self) -> bool {
        !self.firings.is_empty() || !self.ended.is_empty() || self.outbox.tracking.pending() > 0
    }

    pub(crate) fn may_replay(&self) -> bool {
        self.outbox.tracking.may_replay()
    }

    /// Sends results, and adds what their outcomes mean for the inputs to `deltas`.
    pub(super) fn pump(&mut self, deltas: &mut AckDeltas) {
        self.outbox.pump();
        while let Some((key, failure)) = self.outbox.tracking.failed.pop_front() {
            let Some(id) = Ids::of(&mut self.outbox.tracking).take(key) else {
                continue;
            };
            match failure.is_dead_lettered() {
                true => self.count(id, -1, deltas),
                false => self.give_up(id, failure, deltas),
            }
        }
        let mut acked = VecDeque::new();
        while let Some(keys) = self.outbox.tracking.acked.pop_front() {
            Ids::of(&mut self.outbox.tracking).take_all(keys, &mut acked);
        }
        acked.into_iter().for_each(|id| self.count(id, -1, deltas));
        self.renew_inputs();
    }

    #[cold]
    fn give_up(&mut self, id: Root, failure: Failure, deltas: &mut AckDeltas) {
        let Some(firing) = self.firings.remove(&id) else {
            return;
        };
        let windows = self.task.setup.spec().windows.as_ref();
        match firing.has_inputs {
            // The result has had the retries that its inputs would have had.
            true if windows.is_some_and(|it| it.retry.is_some()) => {
                deltas.fail(Some(id), &failure.clone().into_final())
            }
            true => deltas.fail(Some(id), &failure),
            false => self.task.context.report_error(format!(
                "gave up a window's result, as it is not retried further and no bolt has taken its \
                 dead letter: {failure}"
            )),
        }
        self.ended.push((id, Some(failure)));
    }

    fn renew_inputs(&mut self) {
        if self.firings.is_empty() {
            return self.renewal.clear();
        }
        if self.renewal.poll_elapsed(&self.task).is_some() {
            self.renewal.clear();
            let with_inputs = self.firings.iter().filter(|(_, firing)| firing.has_inputs);
            self.task
                .shared
                .renew(&Vec::from_iter(with_inputs.map(|(id, _)| *id)));
        }
        self.renewal.set_unless_running(self.renewal_period);
        self.renewal.wake_when_elapsed(&self.task);
    }
}
