//! The Storm tuples that a spout has in flight, and the records in each.

use std::time::Duration;

use slab::Slab;
use storm_core::internal::AckDeltas;
use storm_core::{Failure, FailureKind};
use tokio::time::Instant;

use super::{PackSharing, SendLimit};
use crate::worker::wire::frame::TupleOutcome;

pub(in crate::worker) struct SentTuples {
    /// Storm answers each message id once, so ids can be used again.
    sent: Slab<SentTuple>,
    limit: SendLimit,
    alone_span: Duration,
    isolation: Option<IsolationPeriod>,
    pub(super) tell_spout: Box<dyn Fn(AckDeltas) + Send>,
}

struct SentTuple {
    /// What its ack means for the trees of its records.
    ack: AckDeltas,
    records: usize,
    alone: bool,
    at: Instant,
}

/// After a pack has failed, records go alone until its replays have had their turn. Time covers a
/// spout that waits before it replays, and the count covers one that is held back for longer.
struct IsolationPeriod {
    until: Instant,
    records_left: usize,
}

impl SentTuples {
    pub(in crate::worker) fn new(
        limit: SendLimit,
        alone_span: Duration,
        tell_spout: impl Fn(AckDeltas) + Send + 'static,
    ) -> Self {
        Self {
            sent: Slab::new(),
            limit,
            alone_span,
            isolation: None,
            tell_spout: Box::new(tell_spout),
        }
    }

    #[inline]
    pub(super) fn sharing(&mut self) -> PackSharing {
        let Some(isolation) = &mut self.isolation else {
            return PackSharing::Shared;
        };
        if isolation.records_left == 0 && Instant::now() >= isolation.until {
            self.isolation = None;
            return PackSharing::Shared;
        }
        isolation.records_left = isolation.records_left.saturating_sub(1);
        PackSharing::Alone
    }

    pub(super) fn pack_limit(&self) -> usize {
        self.limit.pack_limit()
    }

    pub(super) fn has_room(&self) -> bool {
        self.limit.has_room()
    }

    /// Gives the tuple's message id, and whether it is alone.
    pub(super) fn insert(&mut self, ack: AckDeltas, alone: bool) -> (u64, bool) {
        let records = ack.sums.iter().map(|sum| sum.length as usize).sum();
        // A record without neighbours stays so, and then its outcome is its own.
        let (alone, at) = (alone || records == 1, Instant::now());
        self.limit.sent(records);
        (
            self.sent.insert(SentTuple {
                ack,
                records,
                alone,
                at,
            }) as u64,
            alone,
        )
    }

    pub(in crate::worker) fn resolve(&mut self, id: u64, outcome: TupleOutcome) {
        let Some(sent) = self.sent.try_remove(id as usize) else {
            return;
        };
        let records = sent.records;
        self.limit.answered(records, outcome, sent.at);
        let kind = match outcome {
            TupleOutcome::Acked => return (self.tell_spout)(sent.ack),
            TupleOutcome::Failed if sent.alone => FailureKind::Unknown,
            TupleOutcome::TimedOut if sent.alone => FailureKind::TimedOut,
            TupleOutcome::Failed | TupleOutcome::TimedOut => {
                let earlier = self.isolation.take();
                self.isolation = Some(IsolationPeriod {
                    until: Instant::now() + self.alone_span,
                    records_left: records + earlier.map_or(0, |earlier| earlier.records_left),
                });
                FailureKind::PackFailed
            }
        };
        let (failure, mut deltas) = (Failure::new(kind), AckDeltas::default());
        for root in sent.ack.sums.iter().flat_map(|sum| sum.roots()) {
            deltas.fail(Some(root), &failure);
        }
        (self.tell_spout)(deltas);
    }
}
