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
    /// The time of a round trip through short queues. It is there if tasks are in other processes, where the
    /// hops alone can take longer than the usual delay.
    transit_time: Option<Duration>,
}

impl AdaptiveLimit {
    pub(super) fn new(
        first: usize,
        most: usize,
        [width, tasks]: [usize; 2],
        message_timeout: Duration,
        has_hops: bool,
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
            transit_time: has_hops.then_some(Duration::ZERO),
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
        let transit_time = self.measure_transit(queued, took);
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
        let wanted = (within(self.usual_delay + transit_time.mul_f64(1.25)) as usize)
            .max(for_slow_tasks)
            .max(for_long_calls);
        // A few quick records say little, so the limit at most doubles while as many pass.
        self.size = wanted
            .clamp(1, self.size + passed.min(self.size))
            .min(self.most);
    }

    /// It rises only while few records are queued, or it would follow the queue that it has allowed.
    fn measure_transit(&mut self, queued: usize, took: Duration) -> Duration {
        let Some(transit) = &mut self.transit_time else {
            return Duration::ZERO;
        };
        if queued <= RECORDS_PER_SLOW_TASK * self.width {
            // Anything longer is a slow bolt.
            *transit = if took < self.message_timeout / 8 {
                took
            } else {
                Duration::ZERO
            };
        } else if took < *transit {
            *transit -= (*transit - took) / 4;
        }
        *transit
    }

    /// Hears that records have timed out, so that their time is not known.
    pub(super) fn shrink(&mut self) {
        self.size = (self.size / 4).clamp(1, RECORDS_PER_SLOW_TASK * self.width);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The records per second and the delay, behind hops and a bolt that take so many milliseconds.
    fn settle(limit: &mut AdaptiveLimit, hops: f64, each: f64) -> (f64, f64) {
        let took = |queued: usize| (hops + each).max(queued as f64 * each) / 1e3;
        for _ in 0..200 {
            let queued = limit.size();
            limit.adjust(queued, queued, Duration::from_secs_f64(took(queued)));
        }
        (limit.size() as f64 / took(limit.size()), took(limit.size()))
    }

    #[test]
    fn slow_hops_cost_no_throughput_and_slow_bolts_get_no_long_queue() {
        let mut limit = AdaptiveLimit::new(4, 1 << 16, [1, 8], Duration::from_secs(30), true);
        for (hops, each, longest) in [
            (5.0, 1.0, 0.3),
            (800.0, 1.0, 1.3),
            (5.0, 20.0, 1.3),
            (5.0, 1e3, 15.0),
            (5.0, 0.1, 0.3),
        ] {
            let (rate, delay) = settle(&mut limit, hops, each);
            assert!(
                rate > 950.0 / each && delay <= longest,
                "{hops} {each}: {rate} {delay}"
            );
        }
    }
}
