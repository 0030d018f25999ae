//! The batch that a bolt is working through.

use std::vec;

use super::outputs::BoltOutbox;
use crate::ack::{FailureKind, Groups, Record, Root};
use crate::channel::{Batch, TaskId};
use crate::graph::{Conversion, InputKey};

/// It outlives the bolt, so a panic does not cost the rest of the batch.
pub(crate) struct Inputs<T> {
    pub(crate) records: vec::IntoIter<Record<T>>,
    pub(crate) groups: Groups,
    /// The index of the subscription that the batch came by.
    pub(crate) input: usize,
    pub(crate) sender: TaskId,
}

impl<T: 'static> Inputs<T> {
    pub(crate) fn none() -> Self {
        Self {
            records: Vec::new().into_iter(),
            groups: Groups::default(),
            input: 0,
            sender: TaskId::from(0),
        }
    }

    /// Converts a batch to the bolt's input. A tuple that cannot be converted fails alone.
    pub(crate) fn of(batch: Batch, input: usize, sender: TaskId, outbox: &mut BoltOutbox) -> Self {
        let (records, groups) = convert(batch, input, outbox, |_| {});
        Self::current_batch(records, groups, input, sender, outbox)
    }

    /// The same inputs, all under one key.
    pub(crate) fn with_key<K: Clone>(self, key: &K) -> Inputs<(K, T)> {
        let records = self
            .records
            .map(|(tuple, anchor)| ((key.clone(), tuple), anchor));
        Inputs {
            records: Vec::from_iter(records).into_iter(),
            groups: self.groups,
            input: self.input,
            sender: self.sender,
        }
    }

    fn current_batch(
        records: Vec<Record<T>>,
        groups: Groups,
        input: usize,
        sender: TaskId,
        outbox: &BoltOutbox,
    ) -> Self {
        let anchors = records.iter().map(|(_, anchor)| *anchor);
        outbox.sends.task.shared.set_current_batch(anchors, &groups);
        Self {
            records: records.into_iter(),
            groups,
            input,
            sender,
        }
    }
}

impl<K: InputKey, T: 'static> Inputs<(K, T)> {
    /// Like [`of`](Self::of), with the key that each tuple was grouped by. The bolt's spec must
    /// have been told to `take_keys_from_grouping::<K>`.
    pub(crate) fn keyed(
        batch: Batch,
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
        let mut rejected = Vec::new();
        let (records, groups) = convert::<T>(batch, input, outbox, |index| rejected.push(index));
        for index in rejected.into_iter().rev() {
            drop(keys.remove(index));
        }
        let mut keyed = Vec::with_capacity(records.len());
        for (key, (tuple, anchor)) in keys.into_iter().zip(records) {
            match key {
                Ok(key) => keyed.push(((key, tuple), anchor)),
                Err(error) => {
                    let problem = format!("cannot read the key of an input: {error}");
                    reject(groups.roots(&anchor), input, problem, outbox);
                }
            }
        }
        Self::current_batch(keyed, groups, input, sender, outbox)
    }
}

/// `rejected` hears the index of each record that is left out.
fn convert<T: 'static>(
    batch: Batch,
    input: usize,
    outbox: &mut BoltOutbox,
    mut rejected: impl FnMut(usize),
) -> (Vec<Record<T>>, Groups) {
    let task = outbox.sends.task.clone();
    let conversion = task.setup.spec().inputs[input].conversion.as_ref();
    match conversion.and_then(|typed| typed.downcast_ref::<Conversion<T>>()) {
        None => batch.into_parts(),
        Some(conversion) => conversion.apply(batch, &mut |index, roots: &[Root], problem| {
            rejected(index);
            let problem = format!("cannot convert an input: {problem}");
            reject(roots, input, problem, outbox);
        }),
    }
}

#[cold]
fn reject(roots: &[Root], input: usize, problem: String, outbox: &mut BoltOutbox) {
    outbox.sends.task.shared.meter().inputs[input].fail(FailureKind::Failed);
    outbox.sends.fail(roots, problem);
}
