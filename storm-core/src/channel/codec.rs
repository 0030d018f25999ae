//! Turns a stream's batches into bytes or plain values and back, for transports that need to.

use std::marker::PhantomData;
use std::ops::Range;

use super::batch::Batch;
use crate::ack::{Anchor, Record, Root};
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
    /// Appends the self-delimiting bytes of the tuples at `run`, until `out` has `full` bytes.
    /// It stops before a tuple that cannot be encoded or takes more than `largest` bytes, and
    /// gives the number of tuples that it has appended.
    fn encode(
        &self,
        run: Range<usize>,
        out: &mut Vec<u8>,
        full: usize,
        largest: usize,
    ) -> (usize, Option<EncodeError>);

    /// One tuple's plain values.
    ///
    /// # Errors
    /// If a field has no plain value.
    fn values(&self, index: usize) -> Result<Vec<Value>, ValueError>;
}

/// Why a tuple was not encoded.
#[derive(Debug)]
pub enum EncodeError {
    /// It would not survive the trip.
    Invalid(ValueError),
    /// It takes this many bytes.
    TooLarge(usize),
}

/// Builds a batch. A panic in a user's serde code becomes an error.
pub trait BatchWriter: Send {
    /// Decodes `count` tuples from the front of `input`, all of the same tree.
    ///
    /// # Errors
    /// If the bytes are not tuples of this stream. None of the `count` is added then.
    fn push_encoded(
        &mut self,
        input: &mut &[u8],
        count: usize,
        root: Option<Root>,
    ) -> Result<(), ValueError>;

    /// Adds a tuple from its plain values.
    ///
    /// # Errors
    /// If a value has the wrong shape; the error names its field.
    fn push_values(&mut self, values: Vec<Value>, root: Option<Root>) -> Result<(), ValueError>;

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

            fields: fields.clone(),
        })
    }
}

impl<T: Tuple> BatchReader for &[Record<T>] {
    fn encode(
        &self,
        run: Range<usize>,
        out: &mut Vec<u8>,
        full: usize,
        largest: usize,
    ) -> (usize, Option<EncodeError>) {
        let (mut count, mut end) = (0, out.len());
        let encoded = guarded(|| {
            for (tuple, _) in &self[run] {
                if end >= full {
                    break;
                }
                tuple.encode(out)?;
                if out.len() - end > largest {
                    return Ok(Some(EncodeError::TooLarge(out.len() - end)));
                }
                (count, end) = (count + 1, out.len());
            }
            Ok(None)
        });
        out.truncate(end);
        (
            count,
            encoded.unwrap_or_else(|error| Some(EncodeError::Invalid(error))),
        )
    }

    fn values(&self, index: usize) -> Result<Vec<Value>, ValueError> {
        guarded(|| self[index].0.to_values())
    }
}

struct TypedWriter<T> {
    records: Vec<Record<T>>,

    fields: Fields,
}

impl<T: Tuple> BatchWriter for TypedWriter<T> {
    fn push_encoded(
        &mut self,
        input: &mut &[u8],
        count: usize,
        root: Option<Root>,
    ) -> Result<(), ValueError> {
        let start = self.records.len();
        let anchor = Anchor::from(root);
        let decoded = guarded(|| {
            for _ in 0..count {
                self.records.push((T::decode(input, &self.fields)?, anchor));
            }
            Ok(())
        });
        decoded.inspect_err(|_| self.records.truncate(start))
    }

    fn push_values(&mut self, values: Vec<Value>, root: Option<Root>) -> Result<(), ValueError> {
        let tuple = guarded(|| T::from_values(values, &self.fields))?;
        self.records.push((tuple, Anchor::from(root)));
        Ok(())
    }

    fn finish(self: Box<Self>) -> Batch {
        Batch::measured(self.records)
    }
}

#[inline(always)]
fn guarded<T>(convert: impl FnOnce() -> Result<T, ValueError>) -> Result<T, ValueError> {
    catch(convert).unwrap_or_else(|panic| Err(ValueError::new(format!("panicked: {}", panic.0))))
}
