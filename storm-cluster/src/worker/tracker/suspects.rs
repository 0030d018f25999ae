//! The records of lost packs, any of which may have killed or hung a process.
//!
//! Each is replayed in a pack half the size of the one that was lost, until the culprit is alone.
//! A replay is known by its bytes, since a spout may make it itself, at any later time.

use std::num::NonZeroU64;
use std::time::Duration;

use foldhash::HashMap;
use storm_core::internal::Root;
use tokio::time::Instant;

/// A spout need not replay. One that waits longer than this starts the halving again.
const MEMORY: Duration = Duration::from_secs(600);
const MAX_SUSPECTS: usize = 1 << 20;

/// By the hash of each record's bytes.
#[derive(Default)]
pub(super) struct Suspects(HashMap<NonZeroU64, Suspect>);

struct Suspect {
    pack_limit: usize,
    /// How many records with these bytes were lost, and have not come again.
    awaited: u32,
    /// The latest replay, which may go to several tasks.
    replay: Option<Root>,
    since: Instant,
}

impl Suspects {
    /// Notes the loss of a pack of `records` records, with these hashes.
    pub(super) fn add(&mut self, hashes: impl Iterator<Item = NonZeroU64>, records: usize) {
        let (pack_limit, since) = (records.div_ceil(2), Instant::now());
        if self.0.len() > MAX_SUSPECTS {
            self.0.clear();
        }
        for hash in hashes {
            let suspect = self.0.entry(hash).or_insert(Suspect {
                pack_limit,
                awaited: 0,
                replay: None,
                since,
            });
            suspect.pack_limit = suspect.pack_limit.min(pack_limit);
            suspect.awaited = suspect.awaited.saturating_add(1);
            suspect.since = since;
        }
    }

    /// For a record that is about to be sent: the most records that its pack may have, if it is
    /// a suspect.
    #[inline]
    pub(super) fn pack_limit(&mut self, hash: NonZeroU64, root: Root) -> Option<usize> {
        let suspect = self.0.get_mut(&hash)?;
        if suspect.replay != Some(root) {
            suspect.awaited = suspect.awaited.checked_sub(1)?;
            suspect.replay = Some(root);
        }
        Some(suspect.pack_limit)
    }

    pub(super) fn forget_old(&mut self) {
        let now = Instant::now();
        (self.0).retain(|_, suspect| suspect.awaited > 0 && now - suspect.since < MEMORY);
        self.0.shrink_to_fit();
    }
}
