//! The timers of a task's keys, and when their values expire.

use std::collections::{BTreeSet, VecDeque};

use crate::channel::NEVER;
use crate::graph::Expiry;
use crate::store::StoredTimers;
use crate::task::{SystemClock, millis};

/// How long a timer that has set itself in the past waits, in processing time.
const PAUSE_MILLIS: i64 = 100;
/// How long a timer waits whose call has returned an error.
const RETRY_MILLIS: i64 = 1_000;

/// A moment at which a [`StatefulBolt`](super::StatefulBolt) is called with a key's entry. A key has
/// each moment once, so a timer is also its own name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timer {
    pub(crate) domain: Domain,
    millis: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Domain {
    Event,
    Processing,
}

impl Timer {
    /// Fires when the watermark reaches `millis` since the Unix epoch.
    #[doc(alias = "registerEventTimeTimer")]
    pub const fn at_event_time(millis: i64) -> Self {
        Self {
            domain: Domain::Event,
            millis,
        }
    }

    /// Fires when the system's clock reaches `millis` since the Unix epoch.
    #[doc(alias = "registerProcessingTimeTimer")]
    pub const fn at_processing_time(millis: i64) -> Self {
        Self {
            domain: Domain::Processing,
            millis,
        }
    }

    /// Its time, in milliseconds since the Unix epoch.
    pub const fn millis(self) -> i64 {
        self.millis
    }

    /// Whether that is event time.
    pub const fn is_in_event_time(self) -> bool {
        matches!(self.domain, Domain::Event)
    }
}

impl Domain {
    pub(crate) const BOTH: [Self; 2] = [Self::Event, Self::Processing];

    fn of(expiry: Expiry) -> Self {
        if expiry.in_event_time {
            Self::Event
        } else {
            Self::Processing
        }
    }
}

/// What is due for one key.
#[derive(Default)]
pub(super) struct KeyTimers {
    /// In order.
    timers: VecDeque<Timer>,
    /// The timers that wait beyond their time, each after the moment that it waits for.
    postponed: Vec<(Timer, Timer)>,
    /// When a value that expires was last written. `NEVER` until there is a watermark to say.
    pub(super) written: Option<i64>,
    /// The key's place in each index. It is never after what is due first, and a cancelled timer
    /// leaves it as it is, so moving a timer later costs no search.
    indexed: [Option<i64>; 2],
}

/// What is due first for a key.
pub(super) enum Due {
    Timer(Timer),
    Expiry,
}

/// When each key of a task is next due. Keys are known by the indices of their slots.
pub(crate) struct Schedule {
    index: [BTreeSet<(i64, usize)>; 2],
    expiry: Option<Expiry>,
    pub(crate) clock: SystemClock,
    pub(crate) watermark: i64,
    /// That of the current input.
    pub(crate) input_time: i64,
    /// The timer whose call is running.
    pub(crate) firing: Option<Timer>,
}

impl KeyTimers {
    pub(super) fn iter(&self) -> impl Iterator<Item = Timer> {
        (self.timers.iter().copied()).chain(self.postponed.iter().map(|(_, timer)| *timer))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.timers.is_empty() && self.postponed.is_empty() && self.written.is_none()
    }

    pub(super) fn remove(&mut self, timer: Timer) -> bool {
        match self.timers.binary_search(&timer) {
            Ok(index) => self.timers.remove(index).is_some(),
            Err(_) => {
                self.postponed
                    .extract_if(.., |(_, own)| *own == timer)
                    .count()
                    > 0
            }
        }
    }

    pub(super) fn clear(&mut self) {
        self.timers.clear();
        self.postponed.clear();
    }
}

impl Schedule {
    pub(super) fn new(expiry: Option<Expiry>) -> Self {
        Self {
            index: Default::default(),
            expiry,
            clock: SystemClock::start(),
            watermark: NEVER,
            input_time: NEVER,
            firing: None,
        }
    }

    pub(super) fn expires_values(&self) -> bool {
        self.expiry.is_some()
    }

    pub(crate) fn now(&self, domain: Domain) -> i64 {
        match domain {
            Domain::Event => self.watermark,
            Domain::Processing => self.clock.now(),
        }
    }

    /// Nothing is due before this.
    #[inline]
    pub(crate) fn earliest(&self, domain: Domain) -> Option<i64> {
        self.index[domain as usize].first().map(|(time, _)| *time)
    }

    pub(super) fn set(&mut self, slot: usize, own: &mut KeyTimers, timer: Timer) {
        let Err(index) = own.timers.binary_search(&timer) else {
            return;
        };
        if own.postponed.iter().any(|(_, other)| *other == timer) {
            return;
        }
        // A timer's call may set the next one in the past, as long as time moves on.
        let would_spin = self.firing.is_some_and(|firing| {
            (firing.domain != timer.domain || timer <= firing)
                && timer.millis <= self.now(timer.domain)
        });
        if would_spin {
            let pause = if timer.is_in_event_time() {
                1
            } else {
                PAUSE_MILLIS
            };
            let millis = self.now(timer.domain) + pause;
            return self.postpone(slot, own, timer, Timer { millis, ..timer });
        }
        // Most keys have one.
        own.timers
            .reserve_exact(usize::from(own.timers.capacity() == 0));
        own.timers.insert(index, timer);
        self.bring_forward(slot, own, timer);
    }

    pub(super) fn retry(&mut self, slot: usize, own: &mut KeyTimers, timer: Timer) {
        own.remove(timer);
        self.postpone(
            slot,
            own,
            timer,
            Timer::at_processing_time(self.clock.now() + RETRY_MILLIS),
        );
    }

    fn postpone(&mut self, slot: usize, own: &mut KeyTimers, timer: Timer, until: Timer) {
        own.postponed.push((until, timer));
        self.bring_forward(slot, own, until);
    }

    pub(super) fn note_write(&mut self, slot: usize, own: &mut KeyTimers) {
        let time = match self.expiry.map(Domain::of) {
            Some(Domain::Event) => self.input_time.max(self.watermark),
            _ => self.clock.now(),
        };
        self.set_written(slot, own, time);
    }

    pub(super) fn set_written(&mut self, slot: usize, own: &mut KeyTimers, time: i64) {
        own.written = own.written.max(Some(time));
        if let Some(expiry) = self.expiry_of(own) {
            self.bring_forward(slot, own, expiry);
        }
    }

    fn expiry_of(&self, own: &KeyTimers) -> Option<Timer> {
        let (expiry, written) = self.expiry.zip(own.written)?;
        let millis = if written == NEVER {
            NEVER
        } else {
            written.saturating_add(millis(expiry.span))
        };
        Some(Timer {
            domain: Domain::of(expiry),
            millis,
        })
    }

    fn bring_forward(&mut self, slot: usize, own: &mut KeyTimers, Timer { domain, millis }: Timer) {
        if own.indexed[domain as usize].is_none_or(|indexed| millis < indexed) {
            self.place(slot, own, domain, Some(millis));
        }
    }

    fn place(&mut self, slot: usize, own: &mut KeyTimers, domain: Domain, time: Option<i64>) {
        let index = &mut self.index[domain as usize];
        if let Some(old) = std::mem::replace(&mut own.indexed[domain as usize], time) {
            index.remove(&(old, slot));
        }
        index.extend(time.map(|time| (time, slot)));
    }

    /// Follows a key to another slot, or with `None` forgets it.
    pub(super) fn move_key(&mut self, own: &KeyTimers, from: usize, to: Option<usize>) {
        for (index, time) in self.index.iter_mut().zip(own.indexed) {
            if let Some(time) = time {
                index.remove(&(time, from));
                index.extend(to.map(|to| (time, to)));
            }
        }
    }

    pub(super) fn first_slot(&self, domain: Domain) -> Option<usize> {
        self.index[domain as usize].first().map(|(_, slot)| *slot)
    }

    fn first_due(&self, own: &KeyTimers, domain: Domain) -> Option<(i64, Due)> {
        let first = own
            .timers
            .get(own.timers.partition_point(|timer| timer.domain < domain));
        let timers = first
            .map(|timer| (*timer, *timer))
            .into_iter()
            .chain(own.postponed.iter().copied());
        let all = (timers.map(|(due, timer)| (due, Due::Timer(timer))))
            .chain(self.expiry_of(own).map(|due| (due, Due::Expiry)));
        let in_domain = all.filter(|(due, _)| due.domain == domain);
        in_domain
            .map(|(due, what)| (due.millis, what))
            .min_by_key(|(time, _)| *time)
    }

    /// For the key that is first in an index: takes what it is there for, unless that has been
    /// cancelled or put off, and gives the key its next place.
    pub(super) fn take_due(
        &mut self,
        slot: usize,
        own: &mut KeyTimers,
        domain: Domain,
    ) -> Option<Due> {
        if own.written == Some(NEVER) && domain == Domain::Event {
            own.written = Some(self.watermark);
        }
        let due = self
            .first_due(own, domain)
            .filter(|(time, _)| Some(*time) <= own.indexed[domain as usize]);
        match due {
            Some((_, Due::Timer(timer))) => _ = own.remove(timer),
            Some((_, Due::Expiry)) => own.written = None,
            None => {}
        }
        self.place(
            slot,
            own,
            domain,
            self.first_due(own, domain).map(|(time, _)| time),
        );
        due.map(|(_, what)| what)
    }

    pub(super) fn to_stored(&self, own: &KeyTimers) -> StoredTimers {
        let times = |domain| {
            own.iter()
                .filter(|it| it.domain == domain)
                .map(Timer::millis)
                .collect()
        };
        let written = |domain| {
            own.written
                .filter(|it| *it > NEVER && self.expiry.map(Domain::of) == Some(domain))
        };
        StoredTimers {
            event: times(Domain::Event),
            processing: times(Domain::Processing),
            written_in_event_time: written(Domain::Event),
            written_in_processing_time: written(Domain::Processing),
        }
    }

    /// Says whether the row is as this task would write it.
    pub(super) fn restore(
        &mut self,
        slot: usize,
        own: &mut KeyTimers,
        stored: StoredTimers,
    ) -> bool {
        let event = stored.event.into_iter().map(Timer::at_event_time);
        for timer in event.chain(stored.processing.into_iter().map(Timer::at_processing_time)) {
            self.set(slot, own, timer);
        }
        let mut written = [
            stored.written_in_event_time,
            stored.written_in_processing_time,
        ];
        if let Some(time) = self
            .expiry
            .and_then(|expiry| written[Domain::of(expiry) as usize].take())
        {
            self.set_written(slot, own, time);
        }
        written == [None, None]
    }
}
