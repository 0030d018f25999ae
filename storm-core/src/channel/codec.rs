//! Turns a stream's batches into bytes or plain values and back, for transports that need to.

use std::marker::PhantomData;

use super::batch::Batch;
use crate::ack::{Anchor, Record, Roots};
use crate::tuple::{Fields, Tuple, Value, ValueError};
use crate::unwind::catch;

/// Knows the type of one stream.
pub trait Codec: Send + Sync {
    /// Opens a batch, which must be of this stream.
    fn reader<'a>(&self, batch: &'a Batch) -> Box<dyn BatchReader + 'a>;

    /// Starts a batch with room for `capacity` tuples. `fields` is the stream's schema.
    fn writer(&self, fields: &Fields, capacity: usize) -> Box<dyn BatchWriter>;
}

/// Reads the tuples of a batch. A panic in a user's serde code becomes an error.
pub trait BatchReader {
    /// Appends one tuple's self-delimiting bytes. On an error, `out` is as it was.
    ///
    /// # Errors
    /// If the tuple would not survive the trip.
    fn encode(&self, index: usize, out: &mut Vec<u8>) -> Result<(), ValueError>;

    /// One tuple's plain values.
    ///
    /// # Errors
    /// If a field has no plain value.
    fn values(&self, index: usize) -> Result<Vec<Value>, ValueError>;
}

/// Builds a batch. A panic in a user's serde code becomes an error.
pub trait BatchWriter: Send {
    /// Decodes `count` tuples from the front of `input`, all of the same trees.
    ///
    /// # Errors
    /// If the bytes are not tuples of this stream. None of the `count` is added then.
    fn push_encoded(
        &mut self,
        input: &mut &[u8],
        count: usize,
        roots: Roots,
    ) -> Result<(), ValueError>;

    /// Adds a tuple from its plain values.
    ///
    /// # Errors
    /// If a value has the wrong shape; the error names its field.
    fn push_values(&mut self, values: Vec<Value>, roots: Roots) -> Result<(), ValueError>;

    /// The batch of all that was added.
    fn finish(self: Box<Self>) -> Batch;
}

impl dyn Codec {
    pub(crate) fn of<T: Tuple>() -> Box<Self> {
        Box::new(Typed::<T>(PhantomData))
    }
}

struct Typed<T>(PhantomData<fn() -> T>);

impl<T: Tuple> Codec for Typed<T> {
    fn reader<'a>(&self, batch: &'a Batch) -> Box<dyn BatchReader + 'a> {
        Box::new(batch.records::<T>())
    }

    fn writer(&self, fields: &Fields, capacity: usize) -> Box<dyn BatchWriter> {
        Box::new(TypedWriter::<T> {
            records: Vec::with_capacity(capacity),
            groups: Vec::new(),
            fields: fields.clone(),
        })
    }
}

impl<T: Tuple> BatchReader for &[Record<T>] {
    fn encode(&self, index: usize, out: &mut Vec<u8>) -> Result<(), ValueError> {
        let start = out.len();
        guarded(|| self[index].0.encode(out)).inspect_err(|_| out.truncate(start))
    }

    fn values(&self, index: usize) -> Result<Vec<Value>, ValueError> {
        guarded(|| self[index].0.to_values())
    }
}

struct TypedWriter<T> {
    records: Vec<Record<T>>,
    groups: Vec<Roots>,
    fields: Fields,
}

impl<T: Tuple> BatchWriter for TypedWriter<T> {
    fn push_encoded(
        &mut self,
        input: &mut &[u8],
        count: usize,
        roots: Roots,
    ) -> Result<(), ValueError> {
        let start = self.records.len();
        let anchor = Anchor::of(roots, &mut self.groups);
        let decoded = guarded(|| {
            for _ in 0..count {
                self.records.push((T::decode(input, &self.fields)?, anchor));
            }
            Ok(())
        });
        decoded.inspect_err(|_| self.records.truncate(start))
    }

    fn push_values(&mut self, values: Vec<Value>, roots: Roots) -> Result<(), ValueError> {
        let tuple = guarded(|| T::from_values(values, &self.fields))?;
        self.records
            .push((tuple, Anchor::of(roots, &mut self.groups)));
        Ok(())
    }

    fn finish(self: Box<Self>) -> Batch {
        Batch::new(self.records, self.groups.into())
    }
}

#[inline(always)]
fn guarded<T>(convert: impl FnOnce() -> Result<T, ValueError>) -> Result<T, ValueError> {
    catch(convert).unwrap_or_else(|panic| Err(ValueError::new(format!("panicked: {}", panic.0))))
}
