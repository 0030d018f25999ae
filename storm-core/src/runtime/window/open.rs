//! What differs between the kinds of bolt with windows.

use std::pin::Pin;
use std::task::Waker;

use super::clock::Times;
use super::operator::windows_of;
use crate::ack::{Anchor, Failure, Root};
use crate::api::{Basic, Collector, Component};
use crate::channel::Stamp;
use crate::error::Result;
use crate::graph::{InputKey, Timing};
use crate::runtime::bolt::anchored::{CallSite, FailedCall, Handler, call_anchored};
use crate::runtime::bolt::outputs::BoltOutbox;
use crate::runtime::bolt::pending_inputs::PendingInputs;
use crate::runtime::task::{Task, TaskResult};
use crate::store::{Rows, TaskTime};

/// What it takes to call a bolt and settle its inputs.
pub(super) struct WindowContext<'a, B: Component> {
    pub(super) out: &'a mut Collector<B>,
    pub(super) outbox: &'a mut BoltOutbox,
    pub(super) pending: &'a mut PendingInputs,
    /// Later bolts have not been told of any watermark beyond this.
    pub(super) announced: i64,
    /// Under checkpoints, the input that is being added, for windows that store their tuples.
    pub(super) encoded: &'a [u8],
}

impl<B: Component> WindowContext<'_, B> {
    /// Makes the anchor for the results of the pending inputs at `keys`: their tree, or a proxy of
    /// their trees. It adds 1 to each tree, and the call that gets the anchor subtracts that again.
    pub(super) fn anchor_for(&mut self, keys: impl IntoIterator<Item = usize>) -> Anchor {
        let (parents, sends) = (self.pending.roots(keys), &mut self.outbox.sends);
        parents
            .iter()
            .for_each(|&parent| sends.deltas.add(parent, 1));
        match *parents {
            [] => Anchor::NONE,
            [only] => Anchor::one(only),
            _ => Anchor::one(sends.task.transport.proxy(&parents)),
        }
    }

    /// Like [`anchor_for`](Self::anchor_for), for a [`call`](Self::call). If the bolt tracks its results,
    /// the anchor names the firing. Without tracked inputs it does so only for those that are retried.
    pub(super) fn start_firing(&mut self, keys: impl IntoIterator<Item = usize>) -> Anchor {
        let sends = &mut self.outbox.sends;
        let Some(results) = &mut self.outbox.tracking.results else {
            return self.anchor_for(keys);
        };
        let parents = self.pending.roots(keys);
        parents
            .iter()
            .for_each(|&parent| sends.deltas.add(parent, 1));
        let inputs = match *parents {
            [] if windows_of(&sends.task).has_own_retry
                || sends.task.setup.spec().is_fold()
                || sends.task.has_checkpoints() =>
            {
                Anchor::NONE
            }
            [] => return Anchor::NONE,
            _ => Anchor::one(sends.task.transport.proxy(&parents)),
        };
        Anchor::one(results.start(inputs))
    }

    /// The root under which the end of a firing will be reported, if it will and that matters. Under
    /// checkpoints no result is sent again, so nothing waits for one.
    pub(super) fn tracked(&self, firing: Anchor) -> Option<Root> {
        firing.root().filter(|_| {
            self.outbox.tracking.results.is_some() && !self.outbox.sends.task.has_checkpoints()
        })
    }

    /// Gives the calls that follow the event time of a window, which is its last moment.
    pub(super) fn stamp(&mut self, time: i64, is_update: bool) {
        if self.outbox.sends.task.setup.spec().timing != Timing::None {
            self.outbox.set_stamp(Stamp::at(time).update_if(is_update));
        }
    }

    /// Calls `handler` for one firing.
    pub(super) async fn call<Input: Send, H>(
        &mut self,
        handler: &mut H,
        input: Input,
        firing: Anchor,
    ) -> Result<(), FailedCall>
    where
        H: Handler<Input, Port = Basic>,
        H::Bolt: Component<Streams<Basic> = Collector<B>>,
    {
        let inputs = std::iter::once((input, firing));
        let called = call_anchored(handler, inputs, self.out, &mut FiringSite(self.outbox)).await;
        if let (Err(_), Some(results), Some(id)) =
            (&called, &mut self.outbox.tracking.results, firing.root())
        {
            results.abandon(id);
        }
        called
    }

    /// Reports a call that has failed, and fails the pending inputs at `keys`, which it was for.
    #[cold]
    pub(super) fn fail(
        &mut self,
        keys: impl IntoIterator<Item = usize>,
        failed: FailedCall,
    ) -> TaskResult {
        let sends = &mut self.outbox.sends;
        let (failure, next) = sends.task.report_failure(failed.cause);
        self.pending.fail(keys, &failure, &mut sends.deltas);
        // A proxy would otherwise stay open for good.
        sends.deltas.fail(failed.anchor.root(), &failure);
        sends.task.fail_window(failure);
        next
    }
}

/// Counts a call's emits as the results of its firing, if the bolt tracks those.
struct FiringSite<'a>(&'a mut BoltOutbox);

impl CallSite for FiringSite<'_> {
    fn waker(&self) -> Waker {
        self.0.waker()
    }

    fn count(&mut self, anchor: Anchor, delta: i64) {
        match (&mut self.0.tracking.results, anchor.root()) {
            (Some(results), Some(id)) => results.count(id, delta, &mut self.0.sends.deltas),
            _ => self.0.count(anchor, delta),
        }
    }

    fn finish<'a>(
        &'a mut self,
        call: Pin<&'a mut (dyn Future<Output = Result<()>> + Send + 'a)>,
    ) -> impl Future<Output = Result<()>> + Send {
        self.0.finish(call)
    }
}

/// An input that a window takes.
pub(super) struct Arrival<K, T> {
    pub(super) key: K,
    pub(super) tuple: T,
    pub(super) time: i64,
    pub(super) anchor: Anchor,
    pub(super) input: usize,
    /// Whether it was behind the watermark at its source.
    pub(super) is_late: bool,
}

/// The open windows of all keys of one task, and the bolt that they are for.
pub(super) trait OpenWindows: Send + 'static {
    type Bolt: Component;
    type Key: InputKey + Clone;
    type Input: Send + 'static;
    /// What outlives a panic, other than in the store.
    type Remains: Send + 'static;

    /// Gives the event time to go on from, if any.
    fn prepare(
        &mut self,
        task: &Task,
        remains: Option<Self::Remains>,
        pending: &mut PendingInputs,
        out: &mut Collector<Self::Bolt>,
    ) -> impl Future<Output = Result<Option<TaskTime>>> + Send;

    /// Follows a panic, which fails the pending inputs. `time` is there if windows are retained.
    fn into_remains(self, time: Option<TaskTime>) -> Option<Self::Remains>;

    /// Whether a session of `key`, open or retained, has tuples both up to `time` and from it on.
    fn has_session_around(&self, key: &Self::Key, time: i64) -> bool;

    /// Takes an input, and becomes responsible for settling it. If the windows are then
    /// [behind](Self::is_behind), [`catch_up`](Self::catch_up) runs before the next input.
    fn add(
        &mut self,
        arrival: Arrival<Self::Key, Self::Input>,
        times: Times,
        context: &mut WindowContext<'_, Self::Bolt>,
    ) -> TaskResult;

    /// No window ends before this time.
    fn earliest(&self) -> i64;

    fn is_behind(&self, now: i64) -> bool;

    /// The watermark that later bolts must not pass, while results of windows that have fired wait.
    fn held_watermark(&self) -> Option<i64> {
        None
    }

    /// The earliest end of a window that has fired and may yet send a result, or `i64::MAX`.
    fn earliest_owed(&self) -> i64;

    /// Whether there is more to [catch up](Self::catch_up) on than what is behind: an update whose wait is
    /// over, or windows that have closed. If not, the task is woken for the next update.
    fn has_due_work(&mut self, times: Times, task: &Task) -> bool;

    /// Hears that all results of a tracked firing are done, or that one was given up.
    fn on_firing_ended(&mut self, firing: Root, failure: Option<Failure>);

    /// Fires the windows that are full or due, in the order of their ends, and the updates that are ready.
    /// Then it drops the windows that have closed.
    fn catch_up(
        &mut self,
        times: Times,
        context: &mut WindowContext<'_, Self::Bolt>,
    ) -> impl Future<Output = TaskResult> + Send;

    /// Fires every open window, and forgets all that is not retained.
    fn flush(
        &mut self,
        times: Times,
        context: &mut WindowContext<'_, Self::Bolt>,
    ) -> impl Future<Output = TaskResult> + Send;

    fn tick(&mut self, out: &mut Collector<Self::Bolt>) -> impl Future<Output = Result<()>> + Send;

    fn cleanup(
        &mut self,
        time: Option<TaskTime>,
        out: &mut Collector<Self::Bolt>,
    ) -> impl Future<Output = Result<()>> + Send;

    /// Has the updates that wait for further replays fire at the next [`catch_up`](Self::catch_up).
    fn stop_waiting(&mut self);

    /// Under checkpoints, encodes what has changed since the last call.
    fn take_changes(&mut self, time: Option<TaskTime>)
    -> impl Future<Output = Result<Rows>> + Send;

    /// Whether [`commit`](Self::commit) has something to do.
    fn is_commit_due(&mut self) -> bool {
        false
    }

    fn commit(
        &mut self,
        _: Option<TaskTime>,
        _: &mut BoltOutbox,
    ) -> impl Future<Output = TaskResult> + Send {
        async { Ok(()) }
    }

    fn has_room(&self) -> bool {
        true
    }

    fn waits_for_store(&self) -> bool {
        false
    }

    fn is_working(&self) -> bool {
        false
    }
}
