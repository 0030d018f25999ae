//! The Storm tuples that a bolt has not answered yet. Each is one root, named by its id.

use std::time::Duration;

use storm_core::internal::{AckDeltas, Root, RootCounts};
use tokio::time::Instant;

use super::PackSharing;
use crate::worker::wire::frame::Outbound;

pub(in crate::worker) struct OpenTuples {
    open: RootCounts<OpenTuple>,
    timeout: Duration,
}

struct OpenTuple {
    alone: bool,
    /// When it arrived, or its timeout was last reset.
    fresh_at: Instant,
    /// Whether any of its records has moved on since then.
    advanced: bool,
}

impl OpenTuples {
    pub(in crate::worker) fn new(message_timeout: Duration) -> Self {
        Self {
            open: RootCounts::default(),
            timeout: message_timeout,
        }
    }

    pub(in crate::worker) fn insert(&mut self, id: u64, records: usize, alone: bool) {
        let input = OpenTuple {
            alone,
            fresh_at: Instant::now(),
            advanced: false,
        };
        self.open.insert(Root::new(id), records, input);
    }

    pub(in crate::worker) fn apply(&mut self, deltas: AckDeltas, out: &mut Vec<u8>) {
        let advanced = deltas.sums.iter().filter(|sum| sum.delta < 0);
        for root in advanced.flat_map(|sum| sum.roots()) {
            if let Some(input) = self.open.get_mut(root) {
                input.advanced = true;
            }
        }
        self.open.apply(deltas, |root, _, failure| match failure {
            None => Outbound::Ack(root.number()).put(out),
            Some(_) => Outbound::Fail(root.number()).put(out),
        });
    }

    pub(in crate::worker) fn proxy(&mut self, parents: &[Root]) -> Root {
        self.open.proxy(parents)
    }

    pub(in crate::worker) fn fail_all(&mut self, out: &mut Vec<u8>) {
        for (root, _) in std::mem::take(&mut self.open).iter_mut() {
            Outbound::Fail(root.number()).put(out);
        }
    }

    /// Many records may ask for one tuple, and each reset costs Storm a message for each root.
    pub(in crate::worker) fn renew(&mut self, roots: &[Root], out: &mut Vec<u8>) {
        let now = Instant::now();
        for root in self.open.inputs_of(roots.iter().copied()) {
            if let Some(input) = self.open.get_mut(root)
                && now - input.fresh_at >= self.timeout / 50
            {
                input.reset(root.number(), now, out);
            }
        }
    }

    /// Unpacked, a record would not wait for those that follow it. So a pack that is being
    /// worked through must not time out.
    pub(in crate::worker) fn renew_advancing(&mut self, out: &mut Vec<u8>) {
        let now = Instant::now();
        for (root, input) in self.open.iter_mut() {
            if input.advanced && !input.alone && now - input.fresh_at >= self.timeout / 4 {
                input.reset(root.number(), now, out);
            }
        }
    }

    pub(in crate::worker) fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    /// Whether a tuple has been here so long that its trees have timed out for certain.
    pub(in crate::worker) fn any_overdue(&mut self) -> bool {
        let now = Instant::now();
        (self.open.iter_mut()).any(|(_, input)| now - input.fresh_at > self.timeout * 2)
    }

    pub(super) fn sharing(&self, root: Root) -> PackSharing {
        let is_alone = |root| self.open.get(root).map(|input| input.alone);
        let alone = match root.is_proxy() {
            true => self
                .open
                .inputs_of([root])
                .into_iter()
                .filter_map(is_alone)
                .max(),
            false => is_alone(root),
        };
        match alone {
            None => PackSharing::Untracked,
            Some(false) => PackSharing::Shared,
            Some(true) => PackSharing::Alone,
        }
    }

    /// The distinct ids of a pack's inputs. Storm would cancel out an anchor that is named twice.
    pub(super) fn anchors(&self, sent: &AckDeltas) -> Vec<u64> {
        let inputs = self
            .open
            .inputs_of(sent.sums.iter().flat_map(|sum| sum.roots()));
        inputs.into_iter().map(Root::number).collect()
    }
}

impl OpenTuple {
    fn reset(&mut self, id: u64, now: Instant, out: &mut Vec<u8>) {
        self.fresh_at = now;
        self.advanced = false;
        Outbound::Reset(id).put(out);
    }
}
