//! Tells the batch bolts downstream whose tuples they are getting, and how many there were.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};

use crate::channel::{Attempt, Mark, Signal};
use crate::runtime::bolt::outputs::BoltOutbox;
use crate::runtime::output::SentCounts;

pub(super) struct MarkSender {
    serial: u64,
    /// The attempt that emits now belong to.
    current: Option<Attempt>,
    sent: HashMap<Attempt, SentCounts>,
}

impl MarkSender {
    pub(super) fn new() -> Self {
        Self {
            serial: RandomState::new().hash_one(()),
            current: None,
            sent: HashMap::new(),
        }
    }

    /// Makes the emits that follow belong to `attempt`.
    pub(super) async fn switch_to(&mut self, attempt: Attempt, outbox: &mut BoltOutbox) {
        if self.current != Some(attempt) {
            self.count(outbox).await;
            self.current = Some(attempt);
            self.announce(attempt, None, outbox);
        }
    }

    /// Says that the current attempt is done here, unless one of its tuples could not be sent.
    pub(super) async fn finish(&mut self, outbox: &mut BoltOutbox) -> bool {
        self.count(outbox).await;
        let finished = self.current.take();
        let Some((attempt, sent)) = finished.and_then(|attempt| self.sent.remove_entry(&attempt))
        else {
            return false;
        };
        if !sent.has_lost_any {
            self.announce(attempt, Some(&sent), outbox);
        }
        !sent.has_lost_any
    }

    pub(super) fn forget_unless(&mut self, is_open: impl Fn(Attempt) -> bool) {
        self.sent.retain(|attempt, _| is_open(*attempt));
    }

    async fn count(&mut self, outbox: &mut BoltOutbox) {
        outbox.flush().await;
        let latest = outbox.sends.sent.replace(SentCounts::default());
        if let Some(attempt) = self.current {
            let sent = self.sent.entry(attempt).or_default();
            sent.absorb(latest.unwrap_or_default());
        }
    }

    fn announce(&mut self, attempt: Attempt, sent: Option<&SentCounts>, outbox: &mut BoltOutbox) {
        self.serial = self.serial.wrapping_add(1);
        outbox.signal_each(|subscriber, stream, target| {
            let mark = Mark {
                serial: self.serial,
                attempt,
                total: sent.map(|sent| sent.to(stream, target)),
            };
            subscriber.batch.map(|_| Signal::Batch(mark))
        });
    }
}
