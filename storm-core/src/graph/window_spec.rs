//! How a bolt's windows were declared.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use super::conversion::Conversion;
use super::spec::InputSpec;
use crate::ack::Record;
use crate::channel::Batch;
use crate::unwind::catch;

/// The length or the slide of a window. A [`Duration`] converts to one.
#[doc(alias = "Count", alias = "Duration")]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Span {
    /// So many tuples of one key.
    Count(u32),
    /// So much time, in whole milliseconds.
    Time(Duration),
}

impl From<Duration> for Span {
    fn from(time: Duration) -> Self {
        Self::Time(time)
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Shape {
    Sliding { length: Span, slide: Span },
    Session { gap: Duration },
}

/// What a bolt makes of the tuples in its windows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    Execute,
    Join,
    Fold,
}

pub(crate) struct WindowSpec {
    pub(crate) purpose: Purpose,
    pub(crate) shape: Option<Shape>,
    pub(crate) event_time: Option<EventTime>,
    pub(crate) lag: Option<Duration>,
    pub(crate) idle_timeout: Option<Duration>,
    pub(crate) includes_start: bool,
    pub(crate) is_aligned: bool,
    pub(crate) new_matches_only: bool,
    /// They follow the bolt's own streams, in this order.
    pub(crate) has_late_stream: bool,
}

impl WindowSpec {
    pub(crate) fn new(purpose: Purpose) -> Self {
        Self {
            purpose,
            shape: None,
            event_time: None,
            lag: None,
            idle_timeout: None,
            includes_start: false,
            is_aligned: false,
            new_matches_only: false,
            has_late_stream: false,
        }
    }

    /// Whether both its length and its slide are times.
    pub(crate) fn slides_by_time(&self) -> bool {
        matches!(
            self.shape,
            Some(Shape::Sliding {
                length: Span::Time(_),
                slide: Span::Time(_),
            })
        )
    }

    /// Whether a tuple may be kept, unacked, until further input comes.
    pub(crate) fn waits_for_input(&self) -> bool {
        let is_all_time =
            self.slides_by_time() || matches!(self.shape, Some(Shape::Session { .. }));
        self.purpose != Purpose::Fold && (self.event_time.is_some() || !is_all_time)
    }

    /// Like [`waits_for_input`](Self::waits_for_input), and further input can prolong a session.
    pub(crate) fn holds_indefinitely(&self) -> bool {
        let is_session = matches!(self.shape, Some(Shape::Session { .. }));
        self.waits_for_input() || (is_session && self.purpose != Purpose::Fold)
    }
}

pub(crate) type Timestamp<T> = Arc<dyn Fn(&T) -> i64 + Send + Sync>;

/// A bolt's timestamp function, with the type of its input erased.
pub(crate) struct EventTime {
    timestamp: Box<dyn Any + Send + Sync>,
    highest_converted: fn(&Self, &InputSpec, Batch) -> Option<i64>,
}

impl EventTime {
    /// Keeps all arithmetic on times far from overflowing.
    const FARTHEST: i64 = 1 << 62;

    pub(crate) fn new<Input: 'static>(timestamp: Timestamp<Input>) -> Self {
        Self {
            timestamp: Box::new(timestamp),
            highest_converted: |own, input, batch| {
                let conversion = input.conversion.as_ref()?;
                let conversion = conversion.downcast_ref::<Conversion<Input>>()?;
                own.highest_of(&conversion.apply(batch, &mut |_, _, _| {}))
            },
        }
    }

    pub(crate) fn timestamp<Input: 'static>(&self) -> Option<&Timestamp<Input>> {
        self.timestamp.downcast_ref()
    }

    /// The time of one input, or why it has none.
    #[inline]
    pub(crate) fn read<T>(timestamp: &Timestamp<T>, input: &T) -> Result<i64, String> {
        match catch(|| timestamp(input)) {
            Ok(time) if (-Self::FARTHEST..=Self::FARTHEST).contains(&time) => Ok(time),
            Ok(time) => Err(format!("its timestamp {time} is beyond 2^62 milliseconds")),
            Err(panic) => Err(format!("reading its timestamp panicked: {}", panic.0)),
        }
    }

    /// The highest time among the records that are about to be sent to `input`. Those that have
    /// none are left for the receiver to fail.
    pub(crate) fn highest<T: Clone + Send + 'static>(
        &self,
        input: &InputSpec,
        records: &[Record<T>],
    ) -> Option<i64> {
        if input.conversion.is_none() {
            return self.highest_of(records);
        }
        let copies = catch(|| records.to_vec()).ok()?;
        (self.highest_converted)(self, input, Batch::new(copies))
    }

    fn highest_of<Input: 'static>(&self, records: &[Record<Input>]) -> Option<i64> {
        let timestamp = self.timestamp()?;
        let times = records
            .iter()
            .map(|(input, _)| Self::read(timestamp, input));
        times.flatten().max()
    }
}
