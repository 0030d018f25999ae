//! The Storm tuples that a spout has in flight, and the records in each.

use std::time::Duration;

use slab::Slab;
use storm_core::seam::{Ledger, Root};
use storm_core::{Failure, FailureKind};
use tokio::time::Instant;

use super::{Company, Members, Window};
use crate::worker::wire::frame::Outcome;

pub(in crate::worker) struct Pending {
    /// Storm answers each message id once, so ids can be used again.
    sent: Slab<Sent>,
    window: Window,
    alone_span: Duration,
    suspicion: Option<Suspicion>,
    tell_spout: Box<dyn Fn(Ledger) + Send>,
}

struct Sent {
    members: Members,
    alone: bool,
    at: Instant,
}

/// After a pack has failed, records go alone until its replays have had their turn. Time covers a
/// spout that waits before it replays, and the count covers one that is held back for longer.
struct Suspicion {
    until: Instant,
    records_left: usize,
}

impl Pending {
    pub(in crate::worker) fn new(
        window: Window,
        alone_span: Duration,
        tell_spout: impl Fn(Ledger) + Send + 'static,
    ) -> Self {
        Self {
            sent: Slab::new(),
            window,
            alone_span,
            suspicion: None,
            tell_spout: Box::new(tell_spout),
        }
    }

    #[inline]
    pub(super) fn company(&mut self) -> Company {
        let Some(suspicion) = &mut self.suspicion else {
            return Company::Shared;
        };
        if suspicion.records_left == 0 && Instant::now() >= suspicion.until {
            self.suspicion = None;
            return Company::Shared;
        }
        suspicion.records_left = suspicion.records_left.saturating_sub(1);
        Company::Alone
    }

    pub(super) fn pack_limit(&self) -> usize {
        self.window.pack_limit()
    }

    pub(super) fn has_room(&self) -> bool {
        self.window.has_room()
    }

    /// Gives the tuple's message id.
    pub(super) fn insert(&mut self, members: Members, alone: bool) -> u64 {
        self.window.sent(members.len());
        let at = Instant::now();
        self.sent.insert(Sent { members, alone, at }) as u64
    }

    pub(super) fn refuse(&mut self, roots: &[Root], failure: &Failure) {
        let mut ledger = Ledger::default();
        ledger.fail_each(roots, failure);
        (self.tell_spout)(ledger);
    }

    pub(in crate::worker) fn resolve(&mut self, id: u64, outcome: Outcome) {
        let Some(mut sent) = self.sent.try_remove(id as usize) else {
            return;
        };
        let records = sent.members.len();
        self.window.answered(records, outcome, sent.at);
        let mut ledger = Ledger::default();
        let kind = match outcome {
            Outcome::Acked => {
                sent.members.iter_mut().for_each(|(_, count)| *count *= -1);
                ledger.sums = sent.members;
                return (self.tell_spout)(ledger);
            }
            Outcome::Failed if sent.alone => FailureKind::Unknown,
            Outcome::TimedOut if sent.alone => FailureKind::TimedOut,
            Outcome::Failed | Outcome::TimedOut => {
                let earlier = self.suspicion.take();
                self.suspicion = Some(Suspicion {
                    until: Instant::now() + self.alone_span,
                    records_left: records + earlier.map_or(0, |earlier| earlier.records_left),
                });
                FailureKind::PackFailed
            }
        };
        let failure = Failure::new(kind);
        let failures = sent
            .members
            .iter()
            .map(|&(root, _)| (root, failure.clone()));
        ledger.failures.extend(failures);
        (self.tell_spout)(ledger);
    }
}
