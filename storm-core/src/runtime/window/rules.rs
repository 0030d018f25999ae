//! A window's shape as numbers.
//!
//! Inside the executor every window covers `(start, end]`, and is due once the clock is past its
//! end. One that covers `[start, end)` gets there by adding a millisecond to all times.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::graph::{Shape, Span};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Extent {
    Count(usize),
    Millis(i64),
}

/// A fold stores it, so its names must stay.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum ResolvedShape {
    Sliding {
        length: Extent,
        slide: Extent,
    },
    /// A session ends this long after its last tuple.
    Session {
        reach: i64,
    },
}

#[derive(Clone, Copy, Debug)]
pub(super) struct WindowRules {
    pub(super) form: ResolvedShape,
    /// What has been added to all times.
    pub(super) shift: i64,
    /// A time at which a slide ends.
    pub(super) origin: i64,
    /// Whether a length by count fires at a slide of time that brought no tuple.
    pub(super) repeats: bool,
}

impl WindowRules {
    pub(super) fn in_processing_time(shape: Shape, origin: i64) -> Self {
        Self::new(shape, 1, origin, true)
    }

    /// One tuple can move event time on by any number of slides, so nothing repeats.
    pub(super) fn in_event_time(shape: Shape, includes_start: bool) -> Self {
        Self::new(shape, includes_start.into(), 0, false)
    }

    fn new(shape: Shape, shift: i64, origin: i64, repeats: bool) -> Self {
        let extent = |span| match span {
            Span::Count(tuples) => Extent::Count(tuples as usize),
            Span::Time(time) => Extent::Millis(millis(time)),
        };
        let form = match shape {
            Shape::Sliding { length, slide } => ResolvedShape::Sliding {
                length: extent(length),
                slide: extent(slide),
            },
            Shape::Session { gap } => ResolvedShape::Session {
                reach: millis(gap) - shift,
            },
        };
        Self {
            form,
            shift,
            origin,
            repeats,
        }
    }

    /// Whether `time` is in one window only, a tumbling one of time that is not due at `now`.
    pub(super) fn is_in_open_tumbling_window(&self, time: i64, now: i64) -> bool {
        match self.form {
            ResolvedShape::Sliding {
                length: Extent::Millis(length),
                slide: Extent::Millis(slide),
            } => length == slide && round_up(time, slide, self.origin) >= now,
            _ => false,
        }
    }

    /// Whether `time` lies between two windows, as it can if the slide is above the length.
    #[inline]
    pub(super) fn skips(&self, time: i64) -> bool {
        match self.form {
            ResolvedShape::Sliding {
                length: Extent::Millis(length),
                slide: Extent::Millis(slide),
            } => slide > length && round_up(time, slide, self.origin) - length >= time,
            _ => false,
        }
    }
}

/// The first of `origin + n * step` that is not below `value`.
#[inline]
pub(super) fn round_up(value: i64, step: i64, origin: i64) -> i64 {
    value + (origin - value).rem_euclid(step)
}

/// The cast is safe, because `build` has refused longer times.
pub(super) fn millis(time: Duration) -> i64 {
    time.as_millis() as i64
}
