//! The highest of a series of timestamps, leaving out those of a clock that has gone wrong.

use crate::channel::NEVER;
use crate::graph::WatermarkRules;
use crate::runtime::task::Task;
use crate::task::millis;

/// So many far timestamps in a row are believed. A series that has kept to the system's clock needs
/// more, as one faulty device may send several at once.
const ENOUGH: u32 = 2;
const ENOUGH_AFTER_SOUND_ONES: u32 = 16;

#[derive(Clone, Copy)]
pub(super) struct HighestTime {
    pub(super) value: i64,
    /// The lowest of the latest timestamps that are too far ahead, and how many those are.
    suspect: i64,
    suspects: u32,
}

/// Decides which timestamps are too far ahead, and reports them.
pub(super) struct JumpCheck {
    task: Task,
    max_jump: i64,
    found: u64,
}

impl HighestTime {
    pub(super) const NONE: Self = Self {
        value: NEVER,
        suspect: NEVER,
        suspects: 0,
    };

    #[inline]
    pub(super) fn observe(&mut self, time: i64, check: &mut JumpCheck) {
        if self.suspects == 0 && time <= self.value + check.max_jump {
            self.value = self.value.max(time);
        } else {
            self.observe_jump(time, check);
        }
    }

    #[cold]
    fn observe_jump(&mut self, time: i64, check: &mut JumpCheck) {
        let now = check.task.clock.now();
        let is_far = time > self.value.max(now) + check.max_jump;
        if self.suspects > 0 && !(is_far && time >= self.suspect - check.max_jump) {
            check.report(self.suspect);
            self.suspects = 0;
        }
        if !is_far {
            self.value = self.value.max(time);
            return;
        }
        self.suspect = if self.suspects == 0 {
            time
        } else {
            self.suspect.min(time)
        };
        self.suspects += 1;
        let is_sound = (NEVER + 1..=now + check.max_jump).contains(&self.value);
        if self.suspects
            >= if is_sound {
                ENOUGH_AFTER_SOUND_ONES
            } else {
                ENOUGH
            }
        {
            (self.value, self.suspects) = (self.suspect, 0);
            self.observe(time, check);
        }
    }
}

impl JumpCheck {
    pub(super) fn new(task: &Task, rules: &WatermarkRules) -> Self {
        Self {
            task: task.clone(),
            max_jump: millis(rules.max_jump),
            found: 0,
        }
    }

    fn report(&mut self, time: i64) {
        self.found += 1;
        if self.found.is_power_of_two() {
            self.task.context.report_error(format!(
                "the timestamp {time} is over {} ms ahead of both the clock and its neighbours, so it \
                 moves no watermark ({} so far): mend its source, or raise `max_time_jump`",
                self.max_jump, self.found
            ));
        }
    }
}
