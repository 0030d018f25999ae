//! A window's shape as numbers.
//!
//! Inside the executor every window covers `(start, end]`, and is due once the clock is past its
//! end. One that covers `[start, end)` gets there by adding a millisecond to all times.

use serde::{Deserialize, Serialize};

#[cfg(feature = "time-zones")]
use crate::graph::Calendar;
use crate::graph::{Shape, Span, WindowSpec};
use crate::task::millis;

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

#[derive(Clone, Debug)]
pub(super) struct WindowRules {
    pub(super) form: ResolvedShape,
    /// What has been added to all times.
    pub(super) shift: i64,
    /// A time at which a slide ends.
    origin: i64,
    /// With it, `origin` is the offset on the local clock.
    #[cfg(feature = "time-zones")]
    calendar: Option<Calendar>,
    /// Whether a length by count fires at a slide of time that brought no tuple.
    pub(super) repeats: bool,
}

impl WindowRules {
    /// Unless they are aligned, the windows count from `start`.
    pub(super) fn in_processing_time(windows: &WindowSpec, start: i64) -> Self {
        let rules = Self::new(windows, 1);
        let is_aligned = windows.is_aligned || windows.offset.is_some() || windows.has_calendar();
        Self {
            origin: if is_aligned { rules.origin } else { start },
            repeats: true,
            ..rules
        }
    }

    /// One tuple can move event time on by any number of slides, so nothing repeats.
    pub(super) fn in_event_time(windows: &WindowSpec) -> Self {
        let includes_start =
            windows.includes_start || windows.event_time.is_none() || windows.has_calendar();
        Self::new(windows, includes_start.into())
    }

    #[cfg(test)]
    pub(super) fn of_form(form: ResolvedShape) -> Self {
        Self {
            form,
            shift: 0,
            origin: 0,
            #[cfg(feature = "time-zones")]
            calendar: None,
            repeats: false,
        }
    }

    fn new(windows: &WindowSpec, shift: i64) -> Self {
        let extent = |span| match span {
            Span::Count(tuples) => Extent::Count(tuples as usize),
            Span::Time(time) => Extent::Millis(millis(time)),
        };
        let form = match windows
            .shape
            .expect("`build` refuses a bolt without windows")
        {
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
            origin: windows.offset.map_or(0, millis),
            #[cfg(feature = "time-zones")]
            calendar: windows.calendar.clone(),
            repeats: false,
        }
    }

    /// The length and the slide, if both are times.
    #[inline]
    pub(super) fn spans(&self) -> Option<(i64, i64)> {
        match self.form {
            ResolvedShape::Sliding {
                length: Extent::Millis(length),
                slide: Extent::Millis(slide),
            } => Some((length, slide)),
            _ => None,
        }
    }

    pub(super) fn has_counts(&self) -> bool {
        self.spans().is_none() && !matches!(self.form, ResolvedShape::Session { .. })
    }

    /// The bounds of the calendar's window that has `time`. Times beyond the calendar's years, and
    /// rules without one, have none.
    #[inline]
    fn on_calendar(&self, _time: i64) -> Option<(i64, i64)> {
        #[cfg(feature = "time-zones")]
        if let Some(calendar) = &self.calendar {
            return calendar.window_at(_time - self.shift, self.origin);
        }
        None
    }

    /// The first end of a slide that is not before `time`.
    #[inline]
    pub(super) fn end_at(&self, time: i64, slide: i64) -> i64 {
        (self.on_calendar(time)).map_or_else(|| round_up(time, slide, self.origin), |(_, end)| end)
    }

    /// The last end of a slide that is before `time`.
    pub(super) fn end_before(&self, time: i64, slide: i64) -> i64 {
        self.start_of(self.end_at(time, slide), slide)
    }

    /// The start of the window that ends at `end`.
    #[inline]
    pub(super) fn start_of(&self, end: i64, length: i64) -> i64 {
        self.on_calendar(end)
            .map_or(end - length, |(start, _)| start)
    }

    /// Panes end wherever a window ends or starts.
    pub(super) fn end_of_pane(&self, time: i64, length: i64, slide: i64) -> i64 {
        match length % slide {
            0 => self.end_at(time, slide),
            _ => self
                .end_at(time, slide)
                .min(round_up(time, slide, self.origin - length)),
        }
    }

    /// The ends, up to `last`, of the windows of time that have `time`.
    pub(super) fn ends_with(
        &self,
        time: i64,
        last: i64,
        (length, slide): (i64, i64),
    ) -> impl Iterator<Item = i64> {
        let ends = std::iter::successors(Some(self.end_at(time, slide)), move |end| {
            Some(self.end_at(end + 1, slide))
        });
        ends.take_while(move |&end| end <= last && self.start_of(end, length) < time)
    }

    /// Whether `time` is in one window only, a tumbling one of time that is not due at `now`.
    pub(super) fn is_in_open_tumbling_window(&self, time: i64, now: i64) -> bool {
        self.spans()
            .is_some_and(|(length, slide)| length == slide && self.end_at(time, slide) >= now)
    }

    /// Whether `time` lies between two windows, as it can if the slide is above the length.
    #[inline]
    pub(super) fn skips(&self, time: i64) -> bool {
        self.spans().is_some_and(|(length, slide)| {
            slide > length && self.end_at(time, slide) - length >= time
        })
    }
}

/// The first of `origin + n * step` that is not below `value`.
#[inline]
pub(super) fn round_up(value: i64, step: i64, origin: i64) -> i64 {
    value + (origin - value).rem_euclid(step)
}
