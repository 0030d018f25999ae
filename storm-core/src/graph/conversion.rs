//! Converting a stream's tuples to the input of a bolt that subscribes to it.

use std::fmt;

use crate::ack::{Anchor, Record};
use crate::channel::Batch;
use crate::tuple::{Tuple, ValueError};
use crate::unwind::catch;

/// Takes a record's index, its anchor and the reason.
type Reject<'a> = &'a mut dyn FnMut(usize, Anchor, String);
type ConvertBatch<Input> = dyn Fn(Batch, Reject<'_>) -> Vec<Record<Input>> + Send + Sync;

/// Turns a stream's batches into a bolt's inputs.
pub struct Conversion<Input>(Box<ConvertBatch<Input>>);

impl<Input> Conversion<Input> {
    pub(crate) fn new<T: Tuple>(
        convert: impl Fn(T) -> Result<Input, ValueError> + Send + Sync + 'static,
    ) -> Self {
        Self(Box::new(move |batch, reject| {
            let records = batch.into_records::<T>();
            let mut inputs = Vec::with_capacity(records.len());
            for (index, (tuple, anchor)) in records.into_iter().enumerate() {
                match catch(|| convert(tuple)) {
                    Ok(Ok(input)) => inputs.push((input, anchor)),
                    Ok(Err(error)) => reject(index, anchor, error.to_string()),
                    Err(panic) => reject(index, anchor, format!("panicked: {}", panic.0)),
                }
            }
            inputs
        }))
    }

    /// A tuple that cannot be converted goes to `reject`, with the reason.
    pub(crate) fn apply(&self, batch: Batch, reject: Reject<'_>) -> Vec<Record<Input>> {
        (self.0)(batch, reject)
    }
}

impl<Input> fmt::Debug for Conversion<Input> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Conversion")
    }
}
