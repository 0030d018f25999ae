//! The batch that a bolt is working through.

use std::vec;

use super::anchored::{FailedCall, Handler, Outputs, call_anchored};
use super::outputs::BoltOutbox;
use crate::ack::{Anchor, Failure, FailureKind, Record};
use crate::channel::{Batch, Stamp, TaskId};
use crate::graph::{Conversion, InputKey};
use crate::runtime::task::TaskResult;
use crate::unwind::catch;

/// The inputs of one batch that are not executed yet. They outlive the bolt, so a panic does not
/// cost the rest of the batch.
pub(crate) struct Inputs<T> {
    pub(crate) records: vec::IntoIter<Record<T>>,
    /// Those of the whole batch, so the last ones are of `records`. None without event time.
    pub(crate) stamps: Vec<Stamp>,
    /// The index of the subscription that the batch came by.
    pub(crate) input: usize,
    pub(crate) sender: TaskId,
}

/// How the calls of one chunk went.
pub(crate) struct Executed {
    pub(crate) succeeded: u64,
    /// The failure of the last call, with which its tree has been failed.
    pub(crate) failure: Option<(Anchor, Failure)>,
    pub(crate) next: TaskResult,
}

impl Executed {
    /// Counts the failure in the statistics, for a bolt whose inputs have no ticket to do so.
    pub(crate) fn count_failure(self, input: usize, outbox: &BoltOutbox) -> TaskResult {
        if let Some((anchor, failure)) = &self.failure {
            outbox
                .sends
                .task
                .shared
                .count_failed(*anchor, input, failure);
        }
        self.next
    }
}

impl<T: Send + 'static> Inputs<T> {
    pub(crate) fn none() -> Self {
        Self {
            records: Vec::new().into_iter(),
            stamps: Vec::new(),
            input: 0,
            sender: TaskId::from(0),
        }
    }

    /// Converts a batch to the bolt's input. A tuple that cannot be converted fails alone.
    pub(crate) fn of(
        mut batch: Batch,
        input: usize,
        sender: TaskId,
        outbox: &mut BoltOutbox,
    ) -> Self {
        let (mut stamps, mut rejected) = (batch.take_stamps(), Vec::new());
        let records = convert(batch, input, outbox, |index| rejected.push(index));
        remove_each(&mut stamps, &rejected);
        Self::current(records, stamps, input, sender, outbox)
    }

    /// The same inputs, all under one key.
    pub(crate) fn with_key<K: Clone>(self, key: &K) -> Inputs<(K, T)> {
        let records = self
            .records
            .map(|(tuple, anchor)| ((key.clone(), tuple), anchor));
        Inputs {
            records: Vec::from_iter(records).into_iter(),
            stamps: self.stamps,
            input: self.input,
            sender: self.sender,
        }
    }

    fn current(
        records: Vec<Record<T>>,
        stamps: Vec<Stamp>,
        input: usize,
        sender: TaskId,
        outbox: &BoltOutbox,
    ) -> Self {
        let task = &outbox.sends.task;
        if task.transport.is_searched() {
            task.shared
                .set_current_batch(records.iter().map(|(_, anchor)| *anchor));
        }
        Self {
            records: records.into_iter(),
            stamps,
            input,
            sender,
        }
    }

    /// Drops the next inputs if their trees have timed out and will be replayed. Gives how many
    /// of those that follow, up to `limit`, can be executed without another look.
    pub(crate) fn skip_abandoned(&mut self, limit: usize, outbox: &mut BoltOutbox) -> usize {
        let task = &outbox.sends.task;
        let (skipped, limit) = task.setup.abandoned.split(self.records.as_slice(), limit);
        for (tuple, _) in self.records.by_ref().take(skipped) {
            let _ = catch(|| drop(tuple));
            task.shared.meter().inputs[self.input].fail(FailureKind::TimedOut);
        }
        limit
    }

    pub(crate) fn next_anchor(&self) -> Anchor {
        (self.records.as_slice().first()).map_or(Anchor::NONE, |(_, anchor)| *anchor)
    }

    /// The stamps of the inputs that are left.
    #[inline]
    pub(crate) fn stamps_left(&self) -> &[Stamp] {
        &self.stamps[self.stamps.len().saturating_sub(self.records.len())..]
    }

    #[inline]
    pub(crate) fn next_stamp(&self) -> Stamp {
        self.stamps_left().first().copied().unwrap_or(Stamp::NONE)
    }

    #[inline]
    pub(crate) fn next_stamped(&mut self) -> Option<(Record<T>, Stamp)> {
        let stamp = self.next_stamp();
        Some((self.records.next()?, stamp))
    }

    /// Calls `handler` for at least one and at most `limit` inputs.
    pub(crate) async fn execute<H: Handler<T>>(
        &mut self,
        handler: &mut H,
        limit: usize,
        out: &mut Outputs<H, T>,
        outbox: &mut BoltOutbox,
    ) -> Executed {
        let waiting = self.records.len();
        let (rest, has_time) = (waiting.saturating_sub(limit), !self.stamps.is_empty());
        let called = loop {
            // The hot loop knows nothing of event time, so it gets inputs that all have the same.
            let mut rest_of_run = rest;
            if has_time {
                let (stamp, left) = (self.next_stamp(), self.records.len());
                let run = self.stamps_left()[..left - rest]
                    .iter()
                    .take_while(|own| **own == stamp);
                rest_of_run = left - run.count();
                outbox.set_stamp(stamp);
                handler.set_stamp(stamp);
            }
            let chunk = Chunk {
                records: std::mem::take(&mut self.records),
                rest: rest_of_run,
                owner: &mut self.records,
            };
            let called = call_anchored(handler, chunk, out, outbox).await;
            if called.is_err() || self.records.len() <= rest || outbox.is_chunk_over() {
                break called;
            }
        };
        if has_time {
            outbox.set_stamp(Stamp::NONE);
            handler.set_stamp(Stamp::NONE);
        }
        let succeeded = (waiting - self.records.len() - usize::from(called.is_err())) as u64;
        let Err(FailedCall { anchor, cause }) = called else {
            return Executed {
                succeeded,
                failure: None,
                next: Ok(()),
            };
        };
        let (failure, next) = outbox.sends.task.report_failure(cause);
        outbox.sends.deltas.fail(anchor.root(), &failure);
        Executed {
            succeeded,
            failure: Some((anchor, failure)),
            next,
        }
    }
}

/// All but the last `rest` of the records. Owning them saves the hot loop a load for each, and
/// what is left goes back to `owner` when the loop ends, panics or is cancelled.
struct Chunk<'a, T> {
    records: vec::IntoIter<Record<T>>,
    rest: usize,
    owner: &'a mut vec::IntoIter<Record<T>>,
}

impl<T> Iterator for Chunk<'_, T> {
    type Item = Record<T>;

    #[inline(always)]
    fn next(&mut self) -> Option<Record<T>> {
        if self.records.len() > self.rest {
            self.records.next()
        } else {
            None
        }
    }
}

impl<T> Drop for Chunk<'_, T> {
    fn drop(&mut self) {
        std::mem::swap(self.owner, &mut self.records);
    }
}

impl<K: InputKey, T: Send + 'static> Inputs<(K, T)> {
    /// Like [`of`](Self::of), with the key that each tuple was grouped by. The bolt's spec must
    /// have been told to `take_keys_from_grouping::<K>`.
    pub(crate) fn keyed(
        mut batch: Batch,
        input: usize,
        sender: TaskId,
        outbox: &mut BoltOutbox,
    ) -> Self {
        let task = &outbox.sends.task;
        let (bolt, tasks) = (task.setup.spec(), task.context.task_count());
        let mut keys = K::read(&bolt.inputs[input], &batch, tasks);
        if let Some(problem) = K::sample(bolt, input, &batch, &keys, tasks) {
            task.context.report_error(problem);
        }
        let (mut stamps, mut rejected) = (batch.take_stamps(), Vec::new());
        let records = convert::<T>(batch, input, outbox, |index| rejected.push(index));
        remove_each(&mut keys, &rejected);
        remove_each(&mut stamps, &rejected);
        rejected.clear();
        let mut keyed = Vec::with_capacity(records.len());
        for (key, (tuple, anchor)) in keys.into_iter().zip(records) {
            match key {
                Ok(key) => keyed.push(((key, tuple), anchor)),
                Err(error) => {
                    let problem = format!("cannot read the key of an input: {error}");
                    rejected.push(keyed.len() + rejected.len());
                    reject(anchor, input, problem, outbox);
                }
            }
        }
        remove_each(&mut stamps, &rejected);
        Self::current(keyed, stamps, input, sender, outbox)
    }
}

/// `indices` ascend. An empty list stays as it is.
fn remove_each<T>(items: &mut Vec<T>, indices: &[usize]) {
    if !indices.is_empty() {
        let mut each = 0..;
        items.retain(|_| {
            each.next()
                .is_some_and(|index| indices.binary_search(&index).is_err())
        });
    }
}

/// `rejected` hears the index of each record that is left out.
fn convert<T: 'static>(
    batch: Batch,
    input: usize,
    outbox: &mut BoltOutbox,
    mut rejected: impl FnMut(usize),
) -> Vec<Record<T>> {
    let task = outbox.sends.task.clone();
    let conversion = task.setup.spec().inputs[input].conversion.as_ref();
    match conversion.and_then(|typed| typed.downcast_ref::<Conversion<T>>()) {
        None => batch.into_records(),
        Some(conversion) => conversion.apply(batch, &mut |index, anchor, problem| {
            rejected(index);
            let problem = format!("cannot convert an input: {problem}");
            reject(anchor, input, problem, outbox);
        }),
    }
}

#[cold]
pub(crate) fn reject(anchor: Anchor, input: usize, problem: String, outbox: &mut BoltOutbox) {
    outbox.sends.task.shared.meter().inputs[input].fail(FailureKind::Failed);
    outbox.sends.fail(anchor, problem);
}
