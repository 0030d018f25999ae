//! How far event time has come: as far as the slowest sender, less the lag.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::Instant;

use crate::channel::{SenderId, TaskId};

/// Below every timestamp, with room to subtract a lag.
const NEVER: i64 = i64::MIN / 4 * 3;

#[derive(PartialEq)]
enum State {
    Active,
    Idle,
    Exhausted,
}

struct Sender {
    highest: i64,
    heard: Instant,
    state: State,
}

pub(super) struct Watermark {
    senders: BTreeMap<SenderId, Sender>,
    lag: i64,
    /// It is never lowered.
    value: i64,
}

/// The sender of one batch. It saves a look at the others for each tuple.
pub(super) struct SenderCursor {
    id: SenderId,
    highest: i64,
    /// How far the other senders let the watermark go.
    ceiling: i64,
}

impl SenderCursor {
    pub(super) fn nobody() -> Self {
        Self {
            id: (usize::MAX, TaskId::from(0)),
            highest: i64::MAX,
            ceiling: NEVER,
        }
    }
}

impl Watermark {
    pub(super) fn new(senders: impl IntoIterator<Item = SenderId>, lag: i64) -> Self {
        let sender = || Sender {
            highest: NEVER,
            heard: Instant::now(),
            state: State::Active,
        };
        Self {
            senders: senders.into_iter().map(|id| (id, sender())).collect(),
            lag,
            value: NEVER,
        }
    }

    /// A timestamp below this is late.
    #[inline]
    pub(super) fn value(&self) -> i64 {
        self.value
    }

    pub(super) fn open_cursor(&self, id: SenderId) -> SenderCursor {
        let others = self.active().filter(|(other, _)| **other != id);
        let ceiling = others.map(|(_, sender)| sender.highest).min();
        let active = self
            .senders
            .get(&id)
            .filter(|own| own.state == State::Active);
        SenderCursor {
            id,
            highest: active.map_or(i64::MAX, |own| own.highest),
            ceiling: ceiling.unwrap_or(i64::MAX),
        }
    }

    #[inline]
    pub(super) fn observe(&mut self, cursor: &mut SenderCursor, time: i64) {
        if time > cursor.highest {
            cursor.highest = time;
            self.value = self.value.max(time.min(cursor.ceiling) - self.lag);
        }
    }

    pub(super) fn close_cursor(&mut self, cursor: &SenderCursor) {
        let sender = self.senders.get_mut(&cursor.id);
        if let Some(sender) = sender.filter(|sender| sender.state == State::Active) {
            sender.highest = cursor.highest;
        }
    }

    /// Notes that the sender is not idle, and the highest timestamp that it has sent to any task.
    pub(super) fn note_activity(&mut self, id: SenderId, highest: Option<i64>) {
        let sender = self.senders.get_mut(&id);
        if let Some(sender) = sender.filter(|sender| sender.state != State::Exhausted) {
            sender.state = State::Active;
            sender.heard = Instant::now();
            if let Some(highest) = highest {
                sender.highest = sender.highest.max(highest);
                self.advance();
            }
        }
    }

    pub(super) fn exhaust(&mut self, id: SenderId) {
        if let Some(sender) = self.senders.get_mut(&id) {
            sender.state = State::Exhausted;
            self.advance();
        }
    }

    pub(super) fn resume(&mut self, id: SenderId) {
        let sender = self.senders.get_mut(&id);
        if let Some(sender) = sender.filter(|sender| sender.state == State::Exhausted) {
            (sender.state, sender.heard) = (State::Active, Instant::now());
        }
    }

    pub(super) fn is_exhausted(&self) -> bool {
        self.senders
            .values()
            .all(|sender| sender.state == State::Exhausted)
    }

    /// When the next sender will have been silent for `timeout`.
    pub(super) fn next_idle(&self, timeout: Duration) -> Option<Instant> {
        self.active()
            .map(|(_, sender)| sender.heard + timeout)
            .min()
    }

    /// Stops waiting for the senders that had been silent for `timeout` at `moment`.
    pub(super) fn pass_over_idle(&mut self, moment: Instant, timeout: Duration) {
        for sender in self.senders.values_mut() {
            if sender.state == State::Active && sender.heard + timeout <= moment {
                sender.state = State::Idle;
            }
        }
        self.advance();
    }

    /// Once every window has been flushed, a replay is not late: it gets windows of its own.
    pub(super) fn start_over(&mut self) {
        self.value = NEVER;
        (self.senders.values_mut()).for_each(|sender| sender.highest = NEVER);
    }

    fn advance(&mut self) {
        let slowest = self.active().map(|(_, sender)| sender.highest).min();
        let fastest = || self.senders.values().map(|sender| sender.highest).max();
        if let Some(time) = slowest.or_else(fastest) {
            self.value = self.value.max(time - self.lag);
        }
    }

    fn active(&self) -> impl Iterator<Item = (&SenderId, &Sender)> {
        (self.senders.iter()).filter(|(_, sender)| sender.state == State::Active)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sender(input: usize) -> SenderId {
        (input, TaskId::from(1))
    }

    /// Gives the times that were late.
    fn send(watermark: &mut Watermark, input: usize, times: &[i64]) -> Vec<i64> {
        let mut cursor = watermark.open_cursor(sender(input));
        let mut late = times.to_vec();
        late.retain(|&time| {
            watermark.observe(&mut cursor, time);
            time < watermark.value()
        });
        watermark.close_cursor(&cursor);
        late
    }

    #[test]
    fn it_trails_the_highest_time_by_the_lag() {
        let mut watermark = Watermark::new([sender(0)], 5);
        assert_eq!(send(&mut watermark, 0, &[100, 110]), [0; 0]);
        assert_eq!(watermark.value(), 105);
        assert_eq!(send(&mut watermark, 0, &[105, 106, 115, 104]), [104]);
        assert_eq!(watermark.value(), 110);
    }

    #[test]
    fn it_follows_the_slowest_sender_that_is_not_exhausted() {
        let mut watermark = Watermark::new([sender(0), sender(1)], 5);
        send(&mut watermark, 0, &[100, 110]);
        assert!(watermark.value() <= NEVER);
        send(&mut watermark, 1, &[95, 98]);
        assert_eq!(watermark.value(), 93);
        watermark.exhaust(sender(1));
        assert_eq!(watermark.value(), 105);
        send(&mut watermark, 1, &[200]);
        assert_eq!(watermark.value(), 105);
    }
}
