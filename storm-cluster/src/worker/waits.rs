//! How long packs have waited on their way here, though the clocks of hosts disagree.
//!
//! A pack says when it left by its sender's clock. The quickest pack so far is taken to have had no
//! wait, so an estimate errs only on the short side.

use std::time::Duration;

use foldhash::HashMap;
use tokio::time::Instant;

use super::wire::pack::SentAt;

/// Two clocks drift apart by far less than one part in this many.
const DRIFT: i64 = 1_000;

/// Tells the time of one process.
#[derive(Clone, Copy)]
pub(super) struct ProcessClock {
    id: u32,
    start: Instant,
}

impl ProcessClock {
    /// `id` must differ from that of the task's earlier processes.
    pub(super) fn start(id: u32) -> Self {
        let start = Instant::now();
        Self { id, start }
    }

    pub(super) fn now(self) -> SentAt {
        SentAt {
            clock: self.id,
            millis: self.start.elapsed().as_millis() as u32,
        }
    }
}

pub(super) struct Waits {
    start: Instant,
    limit: i64,
    senders: HashMap<u32, Sender>,
}

/// All in milliseconds, by our clock.
struct Sender {
    clock: u32,
    /// How far our clock is ahead of theirs, at most.
    ahead: u32,
    measured_at: i64,
    /// Since when all of its packs have been overdue.
    overdue_since: Option<i64>,
}

impl Waits {
    pub(super) fn new(limit: Duration) -> Self {
        Self {
            start: Instant::now(),
            limit: limit.as_millis() as i64,
            senders: HashMap::default(),
        }
    }

    /// Whether a pack that arrives now has waited longer than the limit.
    pub(super) fn is_overdue(&mut self, sender: u32, sent: SentAt) -> bool {
        let now = self.start.elapsed().as_millis() as i64;
        let quickest = || Sender {
            clock: sent.clock,
            ahead: (now as u32).wrapping_sub(sent.millis),
            measured_at: now,
            overdue_since: None,
        };
        let sender = self.senders.entry(sender).or_insert_with(quickest);
        let waited = i64::from(quickest().ahead.wrapping_sub(sender.ahead) as i32);
        let waited = waited - (now - sender.measured_at) / DRIFT;
        // Skipping soon empties any queue. If it does not, the sender's clock has stood still.
        let is_implausible = (sender.overdue_since).is_some_and(|since| now - since > self.limit);
        if sender.clock != sent.clock || waited <= 0 || is_implausible {
            *sender = quickest();
            return false;
        }
        sender.overdue_since = (waited > self.limit).then(|| sender.overdue_since.unwrap_or(now));
        sender.overdue_since.is_some()
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;

    const LIMIT: Duration = Duration::from_secs(30);

    #[tokio::test(start_paused = true)]
    async fn only_a_wait_counts_and_not_the_state_of_a_clock() {
        let clock = ProcessClock::start(1);
        advance(LIMIT * 10).await;
        let mut waits = Waits::new(LIMIT);
        let sent = clock.now();
        assert!(!waits.is_overdue(7, sent));
        advance(LIMIT).await;
        assert!(!waits.is_overdue(7, sent));
        advance(LIMIT / 10).await;
        assert!(waits.is_overdue(7, sent));
        assert!(!waits.is_overdue(7, clock.now()));

        assert!(waits.is_overdue(7, sent));
        advance(LIMIT * 2).await;
        assert!(!waits.is_overdue(7, sent), "its clock stands still");
        assert!(!waits.is_overdue(7, ProcessClock::start(2).now()));
    }
}
