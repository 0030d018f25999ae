//! How many records a spout may have queued, from the time that they take to get through.

use std::time::Duration;

/// The queues hold this much work, so that even a bolt that turns a hundred times slower finishes
/// it within the default timeout.
const USUAL_DELAY: Duration = Duration::from_millis(250);
/// Slow tasks get this many records each, so that an uneven grouping leaves none of them idle.
const RECORDS_PER_SLOW_TASK: usize = 16;

pub(super) struct AdaptiveLimit {
    size: usize,
    most: usize,
    /// The tasks of the widest bolt downstream, and of all of them.
    width: usize,
    tasks: usize,
    message_timeout: Duration,
    usual_delay: Duration,
    /// The delay up to which slow tasks get their records.
    longest_delay: Duration,
    /// The time of a record that had no other before it.
    service_time: Duration,
}

impl AdaptiveLimit {
    pub(super) fn new(
        first: usize,
        most: usize,
        [width, tasks]: [usize; 2],
        message_timeout: Duration,
    ) -> Self {
        Self {
            size: first.min(most),
            most,
            width,
            tasks,
            message_timeout,
            usual_delay: USUAL_DELAY.min(message_timeout / 8),
            longest_delay: message_timeout / 3,
            service_time: Duration::ZERO,
        }
    }

    #[inline]
    pub(super) fn size(&self) -> usize {
        self.size
    }

    /// Hears that `passed` more records have got through. The last of them `took` this long, and
    /// was one of `queued` when it left.
    pub(super) fn adjust(&mut self, passed: usize, queued: usize, took: Duration) {
        self.service_time = if queued == 1 {
            took
        } else {
            self.service_time.min(took)
        };
        let rate = queued as f64 / took.as_secs_f64().max(1e-9);
        let within = |delay: Duration| rate * delay.as_secs_f64();
        let in_time = within(self.longest_delay) as usize;
        // A limit of a few records moves in large steps, so it rests in a band and does not swing.
        let for_slow_tasks = match took {
            _ if took < self.longest_delay => in_time.max(queued + 1),
            _ if took <= self.message_timeout / 2 => self.size,
            _ => in_time,
        };
        let for_slow_tasks = for_slow_tasks.min(RECORDS_PER_SLOW_TASK * self.width);
        // Where a lone record takes longer than any delay above, the tasks can still work side by
        // side. Several bolts can too, if a record that had to wait for another would be in time.
        let side_by_side = if self.service_time * 2 < self.message_timeout {
            self.tasks
        } else {
            self.width
        };
        let for_long_calls = ((within(self.service_time) * 1.5).ceil() as usize).min(side_by_side);
        let wanted = (within(self.usual_delay) as usize)
            .max(for_slow_tasks)
            .max(for_long_calls);
        // A few quick records say little, so the limit at most doubles while as many pass.
        self.size = wanted
            .clamp(1, self.size + passed.min(self.size))
            .min(self.most);
    }

    /// Hears that records have timed out, so that their time is not known.
    pub(super) fn shrink(&mut self) {
        self.size = (self.size / 4).clamp(1, RECORDS_PER_SLOW_TASK * self.width);
    }
}
