//! The policy for replaying failed tuples, and what becomes of those past its limit.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::spec::ComponentSpec;
use crate::ack::Failure;
use crate::backoff::Backoff;
use crate::channel::Batch;
use crate::tuple::{Fields, Tuple, Value, ValueError, codec};

/// When to replay a spout's failed tuples, or a window's failed results. Give it to
/// [`TopologyBuilder::retry`].
///
/// The task keeps a clone of each tracked tuple, which stays pending until the end. The spout hears
/// one outcome: `ack` once an attempt succeeds, or `fail` once the retries are used up.
///
/// Before that `fail`, the tuple goes out as a [`DeadLetter`] if a bolt subscribes to those. The
/// letter is tracked and has as many retries again, and [`Failure::is_dead_lettered`] tells the
/// spout whether it got through.
///
/// ```
/// use std::time::Duration;
/// use storm_core::prelude::*;
///
/// #[derive(Clone, Tuple)]
/// struct Line {
///     text: String,
/// }
///
/// #[bolt]
/// async fn parse(line: Line) -> Result<()> {
///     line.text.parse::<u64>()?;
///     Ok(())
/// }
///
/// #[bolt]
/// async fn complain(letter: DeadLetter<Line>) {
///     eprintln!("{:?} {}", letter.tuple.text, letter.failure);
/// }
///
/// let mut t = TopologyBuilder::new();
/// let lines = t.spout_iter("lines", ["1", "two"].map(|text| Line { text: text.into() })).output();
/// let dead = t.retry(&lines, Retry::times(3).backoff(Duration::from_millis(10), Duration::from_secs(1)));
/// t.bolt("parse", parse()).shuffle(&lines);
/// t.bolt("complain", complain()).shuffle(&dead);
/// # t.build().unwrap();
/// ```
///
/// [`TopologyBuilder::retry`]: crate::TopologyBuilder::retry
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Retry {
    limit: Option<u32>,
    backoff: Backoff,
}

impl Retry {
    /// Replays a tuple up to `retries` times after its first attempt.
    pub fn times(retries: u32) -> Self {
        Self {
            limit: Some(retries),
            ..Self::forever()
        }
    }

    /// Replays a tuple until it succeeds.
    pub fn forever() -> Self {
        Self {
            limit: None,
            backoff: Backoff::millis(100, 10_000),
        }
    }

    /// Waits `first` before the first replay and twice as long before each later one, up to
    /// `longest`. The defaults are 100 ms and 10 s.
    #[must_use]
    pub fn backoff(mut self, first: Duration, longest: Duration) -> Self {
        self.backoff = Backoff { first, longest };
        self
    }

    pub(crate) fn without_limit(&self) -> Self {
        Self {
            limit: None,
            ..*self
        }
    }

    pub(super) fn patience(&self) -> u64 {
        self.limit.map_or(u64::MAX, u64::from)
    }

    /// The wait after a tuple has failed `failures` times. `None` if that is once too often.
    pub(crate) fn delay_after(&self, failures: u32) -> Option<Duration> {
        let delay = self.backoff.after(failures);
        (self.limit.is_none_or(|limit| failures <= limit)).then_some(delay)
    }
}

/// A tuple that has used up its retries. Its fields are the tuple's own, then `dead_letter_failure`
/// and `dead_letter_attempts`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DeadLetter<T> {
    /// The tuple as the spout emitted it.
    pub tuple: T,
    /// Why its last attempt failed.
    pub failure: Failure,
    /// How many attempts failed.
    pub attempts: u32,
}

impl<T: Tuple> DeadLetter<T> {
    /// An [`IntoLetters`](super::spec::IntoLetters).
    pub(crate) fn of_each(tuples: Batch, failures: Vec<(Failure, u32)>) -> Batch {
        let mut letters = Vec::with_capacity(failures.len());
        for ((tuple, anchor), (failure, attempts)) in
            tuples.into_records::<T>().into_iter().zip(failures)
        {
            letters.push((
                Self {
                    tuple,
                    failure,
                    attempts,
                },
                anchor,
            ));
        }
        Batch::new(letters)
    }
}

const OWN_FIELDS: [&str; 2] = ["dead_letter_failure", "dead_letter_attempts"];

fn with_own_fields(fields: &Fields) -> Fields {
    Fields::new(fields.iter().chain(OWN_FIELDS))
}

fn without_own_fields(fields: &Fields) -> Fields {
    Fields::new(
        fields
            .iter()
            .take(fields.len().saturating_sub(OWN_FIELDS.len())),
    )
}

/// Runs in `build`, because a stream of `DynTuple`s may get its fields after its retries.
pub(super) fn name_fields_of_dead_letters(component: &mut ComponentSpec) {
    for retried in 0..component.streams.len() {
        if let Some(letters) = component.streams[retried].dead_letters() {
            component.streams[letters].fields = with_own_fields(&component.streams[retried].fields);
            component.streams[letters].lacks_fields = false;
        }
    }
}

#[diagnostic::do_not_recommend]
impl<T: Tuple> Tuple for DeadLetter<T> {
    const LOCAL: bool = T::LOCAL;

    fn fields() -> Option<Fields> {
        T::fields().as_ref().map(with_own_fields)
    }

    fn estimated_heap_bytes(&self) -> usize {
        self.tuple.estimated_heap_bytes() + self.failure.message().map_or(0, str::len)
    }

    fn encode(&self, out: &mut Vec<u8>) -> Result<(), ValueError> {
        codec::all_or_nothing(out, |out| {
            self.tuple.encode(out)?;
            let own = (&self.failure, self.attempts);
            postcard::to_io(&own, out)
                .map(drop)
                .map_err(ValueError::new)
        })
    }

    fn decode(input: &mut &[u8], fields: &Fields) -> Result<Self, ValueError> {
        let tuple = T::decode(input, &without_own_fields(fields))?;
        let ((failure, attempts), rest) =
            postcard::take_from_bytes(input).map_err(ValueError::new)?;
        *input = rest;
        Ok(Self {
            tuple,
            failure,
            attempts,
        })
    }

    fn to_values(&self) -> Result<Vec<Value>, ValueError> {
        let mut values = self.tuple.to_values()?;
        values.extend([Value::from_serde(&self.failure)?, self.attempts.into()]);
        Ok(values)
    }

    fn from_values(mut values: Vec<Value>, fields: &Fields) -> Result<Self, ValueError> {
        let (Some(attempts), Some(failure)) = (values.pop(), values.pop()) else {
            return Err(ValueError::new(
                "a dead letter lacks its failure and attempts",
            ));
        };
        Ok(Self {
            tuple: T::from_values(values, &without_own_fields(fields))?,
            failure: failure.into_serde()?,
            attempts: attempts.into_serde()?,
        })
    }
}
