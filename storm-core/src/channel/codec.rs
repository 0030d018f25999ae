//! What needs the type of a stream: its batches' copies and sizes, and their bytes or plain values.

use std::marker::PhantomData;
use std::ops::Range;

use super::batch::Batch;
use crate::ack::{Anchor, Record, Root};
use crate::tuple::heap::budgeted_size;
use crate::tuple::{Fields, Tuple, Value, ValueError};
use crate::unwind::catch;

/// Knows the type of one stream.
pub trait Codec: Send + Sync {
    /// Opens a batch, which must be of this stream.
    fn reader<'a>(&self, batch: &'a Batch) -> Box<dyn BatchReader + 'a>;

    /// Starts a batch with room for `capacity` tuples. `fields` is the stream's schema.
    fn writer(&self, fields: &Fields, capacity: usize) -> Box<dyn BatchWriter>;

    /// The size of the batch's tuples, as queues count it.
    fn bytes(&self, batch: &Batch) -> usize;

    /// The fields of the tuple at `index`, if its type has none.
    fn own_fields<'a>(&self, batch: &'a Batch, index: usize) -> Option<&'a Fields>;

    /// A batch of clones of the tuples at `runs`, without stamps. `reject` gets the index and the
    /// message of each one whose `clone` panics.
    fn copy(
        &self,
        batch: &Batch,
        runs: &[Range<usize>],
        reject: &mut dyn FnMut(usize, String),
    ) -> Batch;

    /// Clones of the tuples at `indices`, to be given up one by one. Their sizes go to `sizes`.
    fn keep(&self, batch: &Batch, indices: &[usize], sizes: &mut [u32]) -> Box<dyn Copies>;
}

/// Clones of some tuples of a batch. A tuple whose `clone` has panicked is missing.
pub trait Copies: Send {
    /// Drops these.
    fn release(&mut self, run: Range<usize>);

    /// Takes one out, as a batch of its own.
    fn take(&mut self, index: usize) -> Option<Batch>;
}

impl<T: Send + 'static> Copies for Vec<Option<T>> {
    fn release(&mut self, run: Range<usize>) {
        for copy in &mut self[run] {
            *copy = None;
        }
    }

    fn take(&mut self, index: usize) -> Option<Batch> {
        Some(Batch::new(vec![(self[index].take()?, Anchor::NONE)]))
    }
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

    fn bytes(&self, batch: &Batch) -> usize {
        let mut bytes = 0;
        for (tuple, _) in batch.records::<T>() {
            bytes += budgeted_size(tuple);
        }
        bytes
    }

    fn own_fields<'a>(&self, batch: &'a Batch, index: usize) -> Option<&'a Fields> {
        batch.records::<T>()[index].0.own_fields()
    }

    fn copy(
        &self,
        batch: &Batch,
        runs: &[Range<usize>],
        reject: &mut dyn FnMut(usize, String),
    ) -> Batch {
        let records = batch.records::<T>();
        let mut copies = Vec::with_capacity(length_of(runs));
        for run in runs {
            for index in run.clone() {
                match catch(|| records[index].clone()) {
                    Ok(copy) => copies.push(copy),
                    Err(panic) => reject(index, panic.0),
                }
            }
        }
        Batch::new(copies)
    }

    fn keep(&self, batch: &Batch, indices: &[usize], sizes: &mut [u32]) -> Box<dyn Copies> {
        let (records, mut copies) = (batch.records::<T>(), Vec::with_capacity(indices.len()));
        for (&index, size) in indices.iter().zip(sizes) {
            let tuple = &records[index].0;
            *size = budgeted_size(tuple).try_into().unwrap_or(u32::MAX);
            copies.push(catch(|| tuple.clone()).ok());
        }
        Box::new(copies)
    }
}

fn length_of(runs: &[Range<usize>]) -> usize {
    runs.iter().map(Range::len).sum()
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
        let batch = Batch::new(self.records);
        let bytes = Typed::<T>(PhantomData).bytes(&batch);
        batch.with_bytes(bytes)
    }
}

#[inline(always)]
fn guarded<T>(convert: impl FnOnce() -> Result<T, ValueError>) -> Result<T, ValueError> {
    catch(convert).unwrap_or_else(|panic| Err(ValueError::new(format!("panicked: {}", panic.0))))
}
