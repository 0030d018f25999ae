//! Whether a spout that has crashed is opened again, or has lost its source for good.

use crate::ack::{Failure, FailureKind};

/// A source that panics this often at one place starts over each time, and will never get past it.
const MOST_REPEATS: u32 = 3;

/// What a task remembers of its crashes.
#[derive(Default)]
pub(super) struct Reopening {
    /// The latest crash, with the tuples that its spout had emitted.
    latest: Option<(Failure, u64)>,
    repeats: u32,
    /// The tuples of all spouts before the present one.
    emitted: u64,
}

impl Reopening {
    /// Gives the error to end the run with, if the source is lost. `starts_over` is `None` if the spout
    /// could not be opened again, and `emitted` counts from the start of the task.
    ///
    /// It is only for function spouts and streams. A `Spout` hears its outcomes, so it can know
    /// where to go on.
    pub(super) fn loss(
        &mut self,
        starts_over: Option<bool>,
        is_generator: bool,
        cause: &Failure,
        emitted: u64,
    ) -> Option<String> {
        let Some(starts_over) = starts_over else {
            // A function spout's factory may yet succeed, but a stream's closure cannot say so.
            let (first_cause, _) = self.latest.as_ref().filter(|_| !is_generator)?;
            return Some(describe(first_cause));
        };
        let own = emitted - std::mem::replace(&mut self.emitted, emitted);
        let crash = Some((cause.clone(), own));
        let is_repeat = own > 0 && self.latest == crash;
        self.repeats = if is_repeat { self.repeats + 1 } else { 1 };
        self.latest = crash;
        let has_returned = cause.kind() != FailureKind::Panicked;
        let is_lost = has_returned || starts_over || self.repeats == MOST_REPEATS;
        is_lost.then(|| describe(cause))
    }
}

fn describe(cause: &Failure) -> String {
    let message = cause.message().unwrap_or_default();
    match cause.kind() {
        FailureKind::Panicked => format!("panicked: {message}"),
        _ => message.to_owned(),
    }
}
