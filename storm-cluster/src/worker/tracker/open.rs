//! The Storm tuples that a bolt has not answered yet. Each is one root, named by its id.

use std::collections::BTreeMap;
use std::time::Duration;

use storm_core::internal::{AckDeltas, Root};
use tokio::time::Instant;

use super::{PackSharing, RecordsByRoot};
use crate::worker::wire::frame::Outbound;

pub(in crate::worker) struct OpenTuples {
    open: BTreeMap<u64, OpenTuple>,
    timeout: Duration,
    anchors: Vec<u64>,
}

struct OpenTuple {
    /// Its unfinished records, and their children that have not been written out.
    count: i64,
    alone: bool,
    /// When it arrived, or its timeout was last reset.
    fresh_at: Instant,
    /// Whether any of its records has moved on since then.
    advanced: bool,
}

impl OpenTuples {
    pub(in crate::worker) fn new(message_timeout: Duration) -> Self {
        Self {
            open: BTreeMap::new(),
            timeout: message_timeout,
            anchors: Vec::new(),
        }
    }

    pub(in crate::worker) fn insert(&mut self, id: u64, records: usize, alone: bool) {
        let input = OpenTuple {
            count: records as i64,
            alone,
            fresh_at: Instant::now(),
            advanced: false,
        };
        self.open.insert(id, input);
    }

    pub(in crate::worker) fn apply(&mut self, deltas: AckDeltas, out: &mut Vec<u8>) {
        for (root, _) in deltas.failures {
            self.fail(root, out);
        }
        for (root, delta) in deltas.sums {
            self.add(root, delta, out);
        }
    }

    pub(super) fn add(&mut self, root: Root, delta: i64, out: &mut Vec<u8>) {
        let id = root.number();
        if let Some(input) = self.open.get_mut(&id) {
            input.count = input.count.wrapping_add(delta);
            input.advanced |= delta < 0;
            if input.count == 0 {
                self.open.remove(&id);
                Outbound::Ack(id).put(out);
            }
        }
    }

    pub(super) fn fail(&mut self, root: Root, out: &mut Vec<u8>) {
        if self.open.remove(&root.number()).is_some() {
            Outbound::Fail(root.number()).put(out);
        }
    }

    pub(in crate::worker) fn fail_all(&mut self, out: &mut Vec<u8>) {
        for id in std::mem::take(&mut self.open).into_keys() {
            Outbound::Fail(id).put(out);
        }
    }

    /// Many records may ask for one tuple, and each reset costs Storm a message for each root.
    pub(in crate::worker) fn renew(&mut self, roots: &[Root], out: &mut Vec<u8>) {
        let now = Instant::now();
        for id in roots.iter().map(|root| root.number()) {
            if let Some(input) = self.open.get_mut(&id)
                && now - input.fresh_at >= self.timeout / 50
            {
                input.reset(id, now, out);
            }
        }
    }

    /// Unpacked, a record would not wait for those that follow it. So a pack that is being
    /// worked through must not time out.
    pub(in crate::worker) fn renew_advancing(&mut self, out: &mut Vec<u8>) {
        let now = Instant::now();
        for (&id, input) in &mut self.open {
            if input.advanced && !input.alone && now - input.fresh_at >= self.timeout / 4 {
                input.reset(id, now, out);
            }
        }
    }

    pub(in crate::worker) fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    /// Whether a tuple has been here so long that its trees have timed out for certain.
    pub(in crate::worker) fn any_overdue(&self) -> bool {
        let now = Instant::now();
        (self.open.values()).any(|input| now - input.fresh_at > self.timeout * 2)
    }

    pub(super) fn sharing(&self, roots: &[Root]) -> PackSharing {
        let inputs = roots
            .iter()
            .filter_map(|root| self.open.get(&root.number()));
        match inputs.map(|input| input.alone).max() {
            None => PackSharing::Untracked,
            Some(false) => PackSharing::Shared,
            Some(true) => PackSharing::Alone,
        }
    }

    /// The distinct ids of `records_by_root`. Storm would cancel out an anchor that is named twice.
    pub(super) fn anchors(&mut self, records_by_root: &RecordsByRoot) -> &[u64] {
        self.anchors.clear();
        let ids = records_by_root.iter().map(|(root, _)| root.number());
        (self.anchors).extend(ids.filter(|id| self.open.contains_key(id)));
        self.anchors.sort_unstable();
        self.anchors.dedup();
        &self.anchors
    }
}

impl OpenTuple {
    fn reset(&mut self, id: u64, now: Instant, out: &mut Vec<u8>) {
        self.fresh_at = now;
        self.advanced = false;
        Outbound::Reset(id).put(out);
    }
}
