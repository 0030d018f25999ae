//! What differs between the kinds of bolt with windows.

use crate::ack::Anchor;
use crate::api::{Collector, Component};
use crate::error::Result;
use crate::graph::InputKey;
use crate::runtime::bolt::anchored::FailedCall;
use crate::runtime::bolt::outputs::BoltOutbox;
use crate::runtime::bolt::pending_inputs::PendingInputs;
use crate::runtime::task::{Task, TaskResult};

/// What it takes to call a bolt and settle its inputs.
pub(super) struct WindowContext<'a, B: Component> {
    pub(super) out: &'a mut Collector<B>,
    pub(super) outbox: &'a mut BoltOutbox,
    pub(super) pending: &'a mut PendingInputs,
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
        next
    }
}

/// An input that is not late.
pub(super) struct Arrival<K, T> {
    pub(super) key: K,
    pub(super) tuple: T,
    pub(super) time: i64,
    pub(super) anchor: Anchor,

    pub(super) input: usize,
}

/// The open windows of all keys of one task, and the bolt that they are for.
pub(super) trait OpenWindows: Send + 'static {
    type Bolt: Component;
    type Key: InputKey + Clone;
    type Input: Send + 'static;

    fn prepare(
        &mut self,
        task: &Task,
        out: &mut Collector<Self::Bolt>,
    ) -> impl Future<Output = Result<()>> + Send;

    /// Takes an input, and becomes responsible for settling it. If the windows are then
    /// [behind](Self::is_behind), [`catch_up`](Self::catch_up) runs before the next input.
    fn add(
        &mut self,
        arrival: Arrival<Self::Key, Self::Input>,
        now: i64,
        context: &mut WindowContext<'_, Self::Bolt>,
    ) -> TaskResult;

    /// No window ends before this time.
    fn earliest(&self) -> i64;

    fn is_behind(&self, now: i64) -> bool;

    /// Fires the windows that are full or end before `now`, in the order of their ends.
    fn catch_up(
        &mut self,
        now: i64,
        context: &mut WindowContext<'_, Self::Bolt>,
    ) -> impl Future<Output = TaskResult> + Send;

    /// Fires every open window, and forgets all keys.
    fn flush(
        &mut self,
        context: &mut WindowContext<'_, Self::Bolt>,
    ) -> impl Future<Output = TaskResult> + Send;

    fn tick(&mut self, out: &mut Collector<Self::Bolt>) -> impl Future<Output = Result<()>> + Send;

    fn cleanup(
        &mut self,
        out: &mut Collector<Self::Bolt>,
    ) -> impl Future<Output = Result<()>> + Send;

    /// Whether [`commit`](Self::commit) has something to do.
    fn is_commit_due(&mut self) -> bool {
        false
    }

    fn commit(&mut self, _: &mut BoltOutbox) -> impl Future<Output = TaskResult> + Send {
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
