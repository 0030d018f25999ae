//! The tuples that have failed in the attempts at one epoch.
//!
//! A rollback makes their source send them again as if they were new, so they are known by their values.

use std::time::Duration;

use foldhash::HashMap;
use xxhash_rust::xxh3::xxh3_128_with_seed;

use crate::ack::{Failure, FailureKind};
use crate::api::Bounds;
use crate::graph::{InputKey, Retry};
use crate::runtime::task::Task;
use crate::tuple::Value;

/// A replay can have another order, so a tuple may come again only some epochs later.
pub(super) const EPOCHS_KEPT: u8 = 16;

#[derive(Default)]
pub(crate) struct Suspects {
    all: HashMap<u128, Suspect>,
    /// The longest back-off that the failures of this attempt ask for.
    delay: Duration,
    has_given_up: bool,
    /// The window whose call is under way.
    window: Option<u128>,
}

/// Equal tuples are one suspect.
struct Suspect {
    failure: Failure,
    attempts: u32,
    /// How many of them are given up, and how many of those have come in this attempt.
    given_up: u32,
    diverted: u32,
    has_failed_now: bool,
    epochs: u8,
}

fn identity(stream: usize, values: Vec<Value>) -> Option<u128> {
    let mut bytes = Vec::new();
    Value::List(values).encode(&mut bytes).ok()?;
    Some(xxh3_128_with_seed(&bytes, stream as u64))
}

impl Suspects {
    /// Counts a failure. Each attempt counts once, however many equal tuples fail in it.
    pub(crate) fn charge(
        &mut self,
        stream: usize,
        values: Vec<Value>,
        failure: &Failure,
        policy: &Retry,
    ) {
        // The culprit of a pack is not known yet.
        let Some(identity) =
            identity(stream, values).filter(|_| failure.kind() != FailureKind::PackFailed)
        else {
            return;
        };
        self.charge_identity(identity, failure, policy);
    }

    fn charge_identity(&mut self, identity: u128, failure: &Failure, policy: &Retry) {
        let suspect = self.all.entry(identity).or_insert_with(|| Suspect {
            failure: failure.clone(),
            attempts: 0,
            given_up: 0,
            diverted: 0,
            has_failed_now: false,
            epochs: 0,
        });
        suspect.failure = failure.clone();
        if !std::mem::replace(&mut suspect.has_failed_now, true) {
            suspect.attempts = suspect.attempts.saturating_add(1);
        }
        match policy
            .delay_after(suspect.attempts)
            .filter(|_| !failure.is_final())
        {
            Some(delay) => self.delay = self.delay.max(delay),
            // This one has come already.
            None => {
                (suspect.given_up, suspect.diverted) = (suspect.given_up + 1, suspect.diverted + 1)
            }
        }
    }

    /// Gives how long the new attempt must wait.
    pub(super) fn begin_attempt(&mut self) -> Duration {
        for suspect in self.all.values_mut() {
            (suspect.diverted, suspect.has_failed_now) = (0, false);
        }
        self.has_given_up = self.all.values().any(|suspect| suspect.given_up > 0);
        std::mem::take(&mut self.delay)
    }

    /// Whether [`divert`](Self::divert) can find anything.
    pub(crate) fn has_given_up(&self) -> bool {
        self.has_given_up
    }

    /// The last failure and the number of attempts of a tuple that must not be sent again.
    pub(crate) fn divert(&mut self, stream: usize, values: Vec<Value>) -> Option<(Failure, u32)> {
        self.divert_identity(identity(stream, values)?)
    }

    fn divert_identity(&mut self, identity: u128) -> Option<(Failure, u32)> {
        let suspect = self
            .all
            .get_mut(&identity)
            .filter(|it| it.diverted < it.given_up)?;
        suspect.diverted += 1;
        Some((suspect.failure.clone(), suspect.attempts))
    }

    /// Follows an epoch that has passed its mark without a failure.
    pub(super) fn end_epoch(&mut self) {
        self.all.retain(|_, suspect| {
            suspect.given_up -= std::mem::take(&mut suspect.diverted);
            suspect.epochs += 1;
            suspect.epochs < EPOCHS_KEPT
        });
        self.has_given_up = self.all.values().any(|suspect| suspect.given_up > 0);
    }
}

impl Task {
    /// Comes before the call for a window. Says whether that has used up its retries and must be left out.
    pub(crate) fn skips_window(&self, key: &impl InputKey, bounds: Bounds) -> bool {
        let Some(mut epochs) = self.epochs() else {
            return false;
        };
        let (suspects, (start, end)) = (&mut epochs.suspects, (bounds.start(), bounds.end()));
        let name = key
            .to_bytes()
            .map(|key| [&key[..], &start.to_be_bytes(), &end.to_be_bytes()].concat());
        suspects.window = name.ok().map(|name| xxh3_128_with_seed(&name, u64::MAX));
        let Some((failure, attempts)) = suspects.window.and_then(|it| suspects.divert_identity(it))
        else {
            return false;
        };
        drop(epochs);
        self.context.report_error(format!("has given up the window from {start} to {end} of one key after {attempts} attempts: {failure}"));
        true
    }

    /// Has the epoch rolled back for the call of a window, which its bolt's `Retry` may give up.
    pub(crate) fn fail_window(&self, failure: Failure) {
        let Some(mut epochs) = self.epochs() else {
            return;
        };
        let policy = self
            .setup
            .spec()
            .windows
            .as_ref()
            .and_then(|it| it.retry.as_ref());
        if let Some((window, policy)) = epochs.suspects.window.zip(policy) {
            epochs.suspects.charge_identity(window, &failure, policy);
        }
        epochs.fail(failure);
    }
}
