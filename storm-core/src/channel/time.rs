//! What travels between tasks about event time.

use serde::{Deserialize, Serialize};

/// A watermark below every timestamp, with room to subtract a lag.
pub(crate) const NEVER: i64 = i64::MIN / 4 * 3;

/// A record's event time, and how it stands to the watermark, in one word.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp(i64);

impl Stamp {
    pub(crate) const NONE: Self = Self(i64::MIN);
    /// Leaves two bits for the flags.
    pub(crate) const FARTHEST: i64 = 1 << 60;
    const LATE: i64 = 1;
    const UPDATE: i64 = 2;

    /// A time that is too far from the epoch gives no stamp.
    #[inline]
    pub(crate) fn at(time: i64) -> Self {
        match (-Self::FARTHEST..=Self::FARTHEST).contains(&time) {
            true => Self(time << 2),
            false => Self::NONE,
        }
    }

    #[inline]
    pub(crate) fn time(self) -> Option<i64> {
        (self != Self::NONE).then_some(self.0 >> 2)
    }

    /// Whether the record was behind the watermark when its source first sent it. Any other record
    /// that is behind a watermark is a replay.
    #[inline]
    pub fn is_late(self) -> bool {
        self.0 & Self::LATE != 0
    }

    pub(crate) fn is_update(self) -> bool {
        self.0 & Self::UPDATE != 0
    }

    pub(crate) fn late_if(self, is_late: bool) -> Self {
        self.with(Self::LATE, is_late)
    }

    pub(crate) fn update_if(self, is_update: bool) -> Self {
        self.with(Self::UPDATE, is_update)
    }

    fn with(self, flag: i64, is_set: bool) -> Self {
        match is_set && self != Self::NONE {
            true => Self(self.0 | flag),
            false => self,
        }
    }

    /// The stamp with the later time.
    pub(crate) fn later(self, other: Self) -> Self {
        Self(self.0.max(other.0))
    }

    /// The word, for a transport to encode.
    #[inline]
    pub fn to_bits(self) -> i64 {
        self.0
    }

    /// The stamp of a word from [`to_bits`](Self::to_bits).
    #[inline]
    pub fn from_bits(bits: i64) -> Self {
        Self(bits)
    }
}

/// How far one sender has come in event time. It replaces what that sender said before, and may be
/// further back, as when the sender has taken over a partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Progress {
    /// Only late records and replays will have a time before this.
    pub(crate) watermark: i64,
    /// What the watermark would be if it followed the partition that is furthest ahead.
    pub(crate) fastest: i64,
    /// What it would be if it still waited for the sources that have ended, which a later run may go on with.
    pub(crate) reached: i64,
    /// No record that has been sent, and may come again, has a time before this. `None` if the sender
    /// cannot know.
    pub(crate) replay_frontier: Option<i64>,
    /// Whether the sender asks not to be waited for.
    pub(crate) is_idle: bool,
    /// Set between two windows that each declare their own time.
    pub(crate) earlier_windows: Option<EarlierWindows>,
}

/// Where a sender stands in the time of the windows that its records come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct EarlierWindows {
    pub(crate) watermark: i64,
    /// The latest window that it has sent a result of.
    pub(crate) latest: i64,
}

impl Progress {
    pub(crate) fn at(watermark: i64) -> Self {
        Self {
            watermark,
            fastest: watermark,
            reached: watermark,
            replay_frontier: None,
            is_idle: false,
            earlier_windows: None,
        }
    }

    /// Whether a receiver that has restarted can be told this again, and still take its replays.
    pub fn covers_replays(&self) -> bool {
        self.replay_frontier.is_some()
    }

    /// Keeps it from passing a record that has yet to be sent.
    pub(crate) fn held_at(mut self, time: i64) -> Self {
        (self.watermark, self.fastest) = (self.watermark.min(time), self.fastest.min(time));
        (self.reached, self.is_idle) = (self.reached.min(time), false);
        self.replaying_from(time)
    }

    /// Keeps the replay frontier from passing `time`.
    pub(crate) fn replaying_from(mut self, time: i64) -> Self {
        self.replay_frontier = self.replay_frontier.map(|frontier| frontier.min(time));
        self
    }
}
