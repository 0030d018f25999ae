//! Converting a stream's tuples to the input of a bolt that subscribes to it.

use std::fmt;

use crate::ack::{Groups, Record, Root};
use crate::channel::Batch;
use crate::tuple::{Tuple, ValueError};
use crate::unwind::catch;

/// Takes a record's index, its roots and the reason.
type Reject<'a> = &'a mut dyn FnMut(usize, &[Root], String);
type ConvertBatch<Input> = dyn Fn(Batch, Reject<'_>) -> (Vec<Record<Input>>, Groups) + Send + Sync;

/// Turns a stream's batches into a bolt's inputs.
pub struct Conversion<Input>(Box<ConvertBatch<Input>>);

impl<Input> Conversion<Input> {
    pub(crate) fn new<T: Tuple>(
        convert: impl Fn(T) -> Result<Input, ValueError> + Send + Sync + 'static,
    ) -> Self {
        Self(Box::new(move |batch, reject| {
            let (records, groups) = batch.into_parts::<T>();
            let mut inputs = Vec::with_capacity(records.len());
            for (index, (tuple, anchor)) in records.into_iter().enumerate() {
                match catch(|| convert(tuple)) {
                    Ok(Ok(input)) => inputs.push((input, anchor)),
                    Ok(Err(error)) => reject(index, groups.roots(&anchor), error.to_string()),
                    Err(panic) => reject(
                        index,
                        groups.roots(&anchor),
                        format!("panicked: {}", panic.0),
                    ),
                }
            }
            (inputs, groups)
        }))
    }

    /// A tuple that cannot be converted goes to `reject`, with the reason.
    pub(crate) fn apply(&self, batch: Batch, reject: Reject<'_>) -> (Vec<Record<Input>>, Groups) {
        (self.0)(batch, reject)
    }
}

impl<Input> fmt::Debug for Conversion<Input> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Conversion")
    }
}
