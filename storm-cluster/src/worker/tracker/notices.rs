//! The notices that a bolt has yet to send.

use std::collections::BTreeMap;

use super::Relay;
use crate::nimbus::definition::NOTICE_STREAM;
use crate::worker::wire::frame::{EmitAddress, Outbound};
use crate::worker::wire::notice::Notice;

const WORTH_SENDING: usize = 64 << 10;

/// For each spout task, one Storm tuple in the making.
#[derive(Default)]
pub(super) struct NoticeBuffers {
    by_task: BTreeMap<u32, NoticeBuffer>,
    bytes: usize,
    relay: Option<Relay>,
}

#[derive(Default)]
struct NoticeBuffer {
    encoded: Vec<u8>,
    anchors: Vec<u64>,
}

impl NoticeBuffers {
    pub(super) fn new(relay: Option<Relay>) -> Self {
        Self {
            relay,
            ..Self::default()
        }
    }
    pub(super) fn add(&mut self, task: u32, notice: &Notice, anchors: &[u64]) {
        let buffer = self.by_task.entry(task).or_default();
        let before = buffer.encoded.len();
        notice.put(&mut buffer.encoded);
        buffer.anchors.extend(anchors);
        self.bytes += buffer.encoded.len() - before;
    }

    pub(super) fn is_full(&self) -> bool {
        self.bytes >= WORTH_SENDING
    }

    /// Appends their frames, and gives every anchor as often as it was added.
    pub(super) fn send(&mut self, out: &mut Vec<u8>) -> Vec<u64> {
        let mut added = Vec::new();
        self.bytes = 0;
        for (task, mut buffer) in std::mem::take(&mut self.by_task) {
            added.extend(&buffer.anchors);
            let relay = self
                .relay
                .as_ref()
                .filter(|relay| relay.owners.contains(&task));
            let address = EmitAddress {
                task: Some(relay.map_or(task, |relay| relay.task)),
                stream: NOTICE_STREAM,
                ids: distinct(&mut buffer.anchors),
            };
            match relay {
                None => Outbound::Pack(address, &[&buffer.encoded]).put(out),
                Some(_) => Outbound::NoticesThrough {
                    relay: address,
                    owner: task,
                    notices: &buffer.encoded,
                }
                .put(out),
            }
        }
        added
    }
}

/// Storm would cancel out an anchor that is named twice.
pub(super) fn distinct(ids: &mut Vec<u64>) -> &[u64] {
    ids.sort_unstable();
    ids.dedup();
    ids
}
