//! What a bolt's handlers can read of event time.

use std::sync::atomic::{AtomicI64, Ordering};

use crate::channel::{NEVER, Stamp};

/// Only the task itself writes it, between calls of user code.
#[derive(Debug)]
pub(crate) struct CurrentTime {
    stamp: AtomicI64,
    watermark: AtomicI64,
}

impl Default for CurrentTime {
    fn default() -> Self {
        Self {
            stamp: Stamp::NONE.to_bits().into(),
            watermark: NEVER.into(),
        }
    }
}

impl CurrentTime {
    /// That of the input, window or timer that is being handled.
    pub(crate) fn stamp(&self) -> Stamp {
        Stamp::from_bits(self.stamp.load(Ordering::Relaxed))
    }

    #[inline]
    pub(crate) fn set_stamp(&self, stamp: Stamp) {
        self.stamp.store(stamp.to_bits(), Ordering::Relaxed);
    }

    pub(crate) fn watermark(&self) -> Option<i64> {
        Some(self.watermark.load(Ordering::Relaxed)).filter(|&watermark| watermark > NEVER)
    }

    pub(crate) fn reset(&self) {
        self.set_stamp(Stamp::NONE);
        self.watermark.store(NEVER, Ordering::Relaxed);
    }

    /// Only a rollback takes it back.
    pub(crate) fn raise_watermark(&self, watermark: i64) {
        self.watermark.fetch_max(watermark, Ordering::Relaxed);
    }
}
