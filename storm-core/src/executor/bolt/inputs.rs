//! The batch that a bolt is working through.

use std::vec;

use super::BoltOutbox;
use crate::component::TaskId;
use crate::seam::Batch;
use crate::topology::Conversion;
use crate::tracking::{FailureKind, Groups, Record, Root};

/// It outlives the bolt, so a panic does not cost the rest of the batch.
pub(super) struct Inputs<T> {
    pub(super) records: vec::IntoIter<Record<T>>,
    pub(super) groups: Groups,
    /// The index of the subscription that the batch came by.
    pub(super) input: usize,
    #[allow(dead_code)]
    pub(super) sender: TaskId,
}

impl<T: 'static> Inputs<T> {
    pub(super) fn none() -> Self {
        Self {
            records: Vec::new().into_iter(),
            groups: Groups::default(),
            input: 0,
            sender: TaskId::from(0),
        }
    }

    /// Converts a batch to the bolt's input. A tuple that cannot be converted fails alone.
    pub(super) fn of(batch: Batch, input: usize, sender: TaskId, outbox: &mut BoltOutbox) -> Self {
        let task = outbox.post.task.clone();
        let conversion = task.setup.spec().inputs[input].conversion.as_ref();
        let (records, groups) =
            match conversion.and_then(|typed| typed.downcast_ref::<Conversion<T>>()) {
                None => batch.into_parts(),
                Some(conversion) => conversion.apply(batch, &mut |roots: &[Root], problem| {
                    task.desk.meter().inputs[input].fail(FailureKind::Failed);
                    outbox
                        .post
                        .fail(roots, format!("cannot convert an input: {problem}"));
                }),
            };
        task.desk
            .take_in_hand(records.iter().map(|(_, anchor)| *anchor), &groups);
        Self {
            records: records.into_iter(),
            groups,
            input,
            sender,
        }
    }
}
