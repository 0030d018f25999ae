//! Days, weeks and months in a time zone.

use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};

/// The length of a [calendar window](crate::BoltDeclarer::calendar_window).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CalendarUnit {
    /// From one midnight to the next, which may be 23 or 25 hours.
    Day,
    /// From one Monday to the next.
    Week,
    /// From the first of one month to the first of the next.
    Month,
}

#[derive(Clone, Debug)]
pub(crate) struct Calendar {
    unit: CalendarUnit,
    zone: TimeZone,
}

impl Calendar {
    pub(crate) fn new(unit: CalendarUnit, zone: &str) -> Result<Self, String> {
        match TimeZone::get(zone) {
            Ok(zone) => Ok(Self { unit, zone }),
            Err(_) => Err(format!(
                "has the unknown time zone {zone:?}: use a name such as \"Europe/Berlin\""
            )),
        }
    }

    /// The start and end of the window that has `time`. Each starts `offset` milliseconds after
    /// midnight, by the clock on the wall. `None` outside the years -9999 to 9999.
    pub(crate) fn window_at(&self, time: i64, offset: i64) -> Option<(i64, i64)> {
        let offset = offset.milliseconds();
        let wall = self
            .zone
            .to_datetime(Timestamp::from_millisecond(time).ok()?);
        let day = wall.checked_sub(offset).ok()?.date();
        let (mut first, step) = match self.unit {
            CalendarUnit::Day => (day, 1.day()),
            CalendarUnit::Week => (
                day.checked_sub(day.weekday().to_monday_zero_offset().days())
                    .ok()?,
                1.week(),
            ),
            CalendarUnit::Month => (day.first_of_month(), 1.month()),
        };
        let start_of = |day: Date| {
            let wall = day.at(0, 0, 0, 0).checked_add(offset).ok()?;
            Some(self.zone.to_timestamp(wall).ok()?.as_millisecond())
        };
        // Where clocks change at a window's bound, the wall can show a time on the other side of it.
        while start_of(first)? > time {
            first = first.checked_sub(step).ok()?;
        }
        loop {
            let next = first.checked_add(step).ok()?;
            if start_of(next)? > time {
                return Some((start_of(first)?, start_of(next)?));
            }
            first = next;
        }
    }
}
