//! One key's place in the state.

use std::fmt;
use std::time::Duration;

use super::timer::{KeyTimers, Schedule, Timer};
use crate::task::millis;

/// What a [`State`](super::State) knows of a key besides its value.
#[derive(Default)]
pub(super) struct Marks {
    pub(super) value: RowStatus,
    pub(super) timers_row: RowStatus,
    pub(super) timers: Option<Box<KeyTimers>>,
}

#[derive(Default)]
pub(super) struct RowStatus {
    pub(super) is_changed: bool,
    pub(super) is_stored: bool,
}

/// What entries tell their [`State`](super::State).
pub(super) struct Log {
    /// The indices of the slots that are marked as changed.
    pub(super) changed: Vec<usize>,
    /// How many slots have a value.
    pub(super) values: usize,
    pub(super) schedule: Schedule,
}

/// Where an entry is in a [`State`](super::State).
pub(super) struct Place<'a> {
    pub(super) slot: usize,
    pub(super) marks: &'a mut Marks,
    pub(super) log: &'a mut Log,
}

impl RowStatus {
    /// Says whether a commit must write or delete the row, given whether it should exist.
    pub(super) fn take_change(&mut self, exists: bool) -> bool {
        std::mem::take(&mut self.is_changed)
            && (std::mem::replace(&mut self.is_stored, exists) || exists)
    }
}

impl Marks {
    pub(super) fn is_changed(&self) -> bool {
        self.value.is_changed || self.timers_row.is_changed
    }
}

impl Place<'_> {
    fn list(&mut self) {
        if !self.marks.is_changed() {
            self.log.changed.push(self.slot);
        }
    }

    pub(super) fn change_value(&mut self) {
        self.list();
        self.marks.value.is_changed = true;
    }

    pub(super) fn change_timers(&mut self) -> (&mut Schedule, &mut KeyTimers) {
        self.list();
        self.marks.timers_row.is_changed = true;
        (
            &mut self.log.schedule,
            self.marks.timers.get_or_insert_default(),
        )
    }

    /// Says whether further writes before the next commit can go unnoted.
    fn note_write(&mut self) -> bool {
        self.change_value();
        let (slot, expires) = (self.slot, self.log.schedule.expires_values());
        if expires {
            let (schedule, own) = self.change_timers();
            schedule.note_write(slot, own);
        }
        !expires
    }
}

/// One key's place in the state, with or without a value. Any method that could change the value
/// has it written at the next commit.
pub struct Entry<'a, K, V> {
    pub(super) key: &'a K,
    pub(super) value: &'a mut Option<V>,
    /// Whether a write needs no note, as it follows another.
    pub(super) is_noted: &'a mut bool,
    pub(super) place: Option<Place<'a>>,
}

impl<'a, K, V> Entry<'a, K, V> {
    /// An entry that is in no [`State`](super::State).
    pub(crate) fn of(key: &'a K, value: &'a mut Option<V>, is_changed: &'a mut bool) -> Self {
        Self {
            key,
            value,
            is_noted: is_changed,
            place: None,
        }
    }

    /// The key.
    pub fn key(&self) -> &'a K {
        self.key
    }

    /// The value, if there is one.
    pub fn get(&self) -> Option<&V> {
        self.value.as_ref()
    }

    /// The value to change, if there is one.
    pub fn get_mut(&mut self) -> Option<&mut V> {
        self.change().as_mut()
    }

    /// The value to change, which starts as its type's default.
    #[inline]
    pub fn or_default(&mut self) -> &mut V
    where
        V: Default,
    {
        self.or_insert_with(V::default)
    }

    /// The value to change, which starts as what `first` gives.
    #[inline]
    pub fn or_insert_with(&mut self, first: impl FnOnce() -> V) -> &mut V {
        self.change();
        self.value.get_or_insert_with(|| {
            let value = first();
            self.place
                .iter_mut()
                .for_each(|place| place.log.values += 1);
            value
        })
    }

    /// Sets the value, and gives the one before.
    #[doc(alias = "put")]
    pub fn insert(&mut self, value: V) -> Option<V> {
        let before = self.remove();
        self.or_insert_with(|| value);
        before
    }

    /// Removes the key's value, and gives it. Its timers stay.
    #[doc(alias = "delete")]
    pub fn remove(&mut self) -> Option<V> {
        let value = self.change().take()?;
        self.place
            .iter_mut()
            .for_each(|place| place.log.values -= 1);
        Some(value)
    }

    /// Has [`on_timer`](super::StatefulBolt::on_timer) called for this key, once, at the timer's time.
    /// One in the past fires after the current call.
    ///
    /// # Panics
    /// In a transactional bolt, which has no timers.
    pub fn set_timer(&mut self, timer: Timer) {
        let place = self.place.as_mut().expect(NO_TIMERS);
        let (slot, (schedule, own)) = (place.slot, place.change_timers());
        schedule.set(slot, own, timer);
    }

    /// Sets a timer for `delay` from now, in processing time, and gives it.
    ///
    /// # Panics
    /// As [`set_timer`](Self::set_timer).
    pub fn set_timer_after(&mut self, delay: Duration) -> Timer {
        let now = self
            .place
            .as_ref()
            .expect(NO_TIMERS)
            .log
            .schedule
            .clock
            .now();
        let timer = Timer::at_processing_time(now + millis(delay));
        self.set_timer(timer);
        timer
    }

    /// Cancels a timer of this key, and says whether it was set.
    #[doc(alias = "deleteEventTimeTimer", alias = "deleteProcessingTimeTimer")]
    pub fn cancel_timer(&mut self, timer: Timer) -> bool {
        self.with_timers()
            .is_some_and(|place| place.change_timers().1.remove(timer))
    }

    /// Cancels all timers of this key.
    pub fn cancel_timers(&mut self) {
        if let Some(place) = self.with_timers() {
            place.change_timers().1.clear();
        }
    }

    /// The timers that this key has, in no particular order.
    pub fn timers(&self) -> impl Iterator<Item = Timer> {
        (self.place.iter())
            .flat_map(|place| &place.marks.timers)
            .flat_map(|own| own.iter())
    }

    /// The event time by which values expire.
    pub(crate) fn watermark(&self) -> Option<i64> {
        self.place
            .as_ref()
            .map(|place| place.log.schedule.watermark)
    }

    fn with_timers(&mut self) -> Option<&mut Place<'a>> {
        self.place
            .as_mut()
            .filter(|place| place.marks.timers.is_some())
    }

    #[inline]
    fn change(&mut self) -> &mut Option<V> {
        if !*self.is_noted {
            *self.is_noted = self.place.as_mut().is_none_or(Place::note_write);
        }
        self.value
    }
}

const NO_TIMERS: &str = "only a `StatefulBolt` has timers";

impl<K: fmt::Debug, V: fmt::Debug> fmt::Debug for Entry<'_, K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_tuple("Entry").field(self.key).field(self.value)).finish()
    }
}
