//! How a bolt's windows were declared.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use super::Retry;
use super::conversion::Conversion;
use super::spec::InputSpec;
use super::time_spec::WatermarkRules;
use crate::ack::Record;
use crate::channel::{Batch, Codec, Stamp};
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
    pub(crate) max_jump: Option<Duration>,
    pub(crate) allowed_lateness: Option<Duration>,
    pub(crate) quiet_span: Option<Duration>,
    pub(crate) offset: Option<Duration>,
    /// With it, the shape is a tumbling window of the longest that the calendar's can be.
    #[cfg(feature = "time-zones")]
    pub(crate) calendar: Option<super::Calendar>,
    pub(crate) in_processing_time: bool,
    /// The policy for its results, and whether the user has given it.
    pub(crate) retry: Option<Retry>,
    pub(crate) has_own_retry: bool,
    /// The test kit shows the inputs that each result is anchored to, and does not wait for a store.
    pub(crate) is_in_test_kit: bool,
    pub(crate) includes_start: bool,
    pub(crate) is_aligned: bool,
    pub(crate) new_matches_only: bool,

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
            max_jump: None,
            allowed_lateness: None,
            quiet_span: None,
            offset: None,
            #[cfg(feature = "time-zones")]
            calendar: None,
            in_processing_time: false,
            retry: None,
            has_own_retry: false,
            is_in_test_kit: false,
            includes_start: false,
            is_aligned: false,
            new_matches_only: false,
            has_late_stream: false,
        }
    }

    /// How the timestamps of its own [`EventTime`] move the watermark.
    pub(crate) fn watermark_rules(&self) -> WatermarkRules {
        let default = WatermarkRules::default();
        WatermarkRules {
            lag: self.lag.unwrap_or_default(),
            max_jump: self.max_jump.unwrap_or(default.max_jump),
            ..default
        }
    }

    pub(crate) fn has_calendar(&self) -> bool {
        #[cfg(feature = "time-zones")]
        if self.calendar.is_some() {
            return true;
        }
        false
    }

    pub(crate) fn has_counts(&self) -> bool {
        !self.slides_by_time() && !matches!(self.shape, Some(Shape::Session { .. }))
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
    pub(crate) fn waits_for_input(&self, in_event_time: bool) -> bool {
        self.purpose != Purpose::Fold && (in_event_time || self.has_counts())
    }

    /// Like [`waits_for_input`](Self::waits_for_input), and further input can prolong a session.
    pub(crate) fn holds_indefinitely(&self, in_event_time: bool) -> bool {
        let is_session = matches!(self.shape, Some(Shape::Session { .. }));
        self.waits_for_input(in_event_time) || (is_session && self.purpose != Purpose::Fold)
    }
}

pub(crate) type Timestamp<T> = Arc<dyn Fn(&T) -> i64 + Send + Sync>;

/// A bolt's timestamp function, with the type of its input erased.
pub(crate) struct EventTime {
    timestamp: Box<dyn Any + Send + Sync>,
    stamps: fn(&Self, &InputSpec, &Batch, &dyn Codec) -> Option<Vec<Stamp>>,
}

impl EventTime {
    /// Keeps all arithmetic on times far from overflowing.
    const FARTHEST: i64 = 1 << 62;

    pub(crate) fn new<Input: 'static>(timestamp: Timestamp<Input>) -> Self {
        Self {
            timestamp: Box::new(timestamp),
            stamps: |own, input, batch, codec| {
                let Some(conversion) = &input.conversion else {
                    return own.stamps_of(batch.records::<Input>());
                };
                let copies = codec.copy(
                    batch,
                    std::slice::from_ref(&(0..batch.len())),
                    &mut |_, _| {},
                );
                let batch = Some(copies).filter(|copies| copies.len() == batch.len())?;
                let conversion = conversion.downcast_ref::<Conversion<Input>>()?;
                let mut rejected = Vec::new();
                let inputs = conversion.apply(batch, &mut |index, _, _| rejected.push(index));
                let mut stamps = own.stamps_of(&inputs)?;
                rejected
                    .into_iter()
                    .for_each(|index| stamps.insert(index, Stamp::NONE));
                Some(stamps)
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

    /// The times of records that are about to be sent to `input`. Those that have none are left for
    /// the receiver to fail.
    pub(crate) fn stamps(&self, input: &InputSpec, batch: &Batch, codec: &dyn Codec) -> Vec<Stamp> {
        (self.stamps)(self, input, batch, codec).unwrap_or_else(|| vec![Stamp::NONE; batch.len()])
    }

    fn stamps_of<Input: 'static>(&self, records: &[Record<Input>]) -> Option<Vec<Stamp>> {
        let timestamp = self.timestamp()?;
        let stamp =
            |(input, _): &Record<Input>| catch(|| timestamp(input)).map_or(Stamp::NONE, Stamp::at);
        Some(records.iter().map(stamp).collect())
    }
}
