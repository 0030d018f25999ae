//! The configuration keys that only a Storm worker reads.

use std::ops::RangeInclusive;

use storm_core::{Config, ConfigError};

/// These keys must be 1: Storm flushes only its executor thread's batches, and the bridge emits
/// from another thread.
pub(crate) const BATCH_SIZES: [&str; 2] = [
    "topology.producer.batch.size",
    "topology.transfer.batch.size",
];

#[derive(Debug, thiserror::Error)]
pub(crate) enum TuningError {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error("configuration key `{key}` {problem}")]
    Refused { key: &'static str, problem: String },
}

/// What one component's keys come to.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tuning {
    /// The most records in a pack, which is 1 if packing is off.
    pub(crate) pack_records: usize,
    pub(crate) max_record_bytes: usize,
    /// Whether the bolt takes plain tuples even from Rust components.
    pub(crate) plain_inputs: bool,
    pub(crate) threads: usize,
}

impl Tuning {
    const PACKING: &str = "rust.packing";
    const PACK_RECORDS: &str = "rust.pack.max.records";
    pub(crate) const MAX_RECORD_BYTES: &str = "rust.record.max.bytes";
    const PLAIN_INPUTS: &str = "rust.plain.inputs";
    const THREADS: &str = "rust.task.threads";

    pub(crate) const MAX_PACK_RECORDS: usize = 1 << 16;

    pub(crate) fn read(config: &Config) -> Result<Self, TuningError> {
        let number = |key, default, range: RangeInclusive<usize>| {
            let value = config.get(key)?.unwrap_or(default);
            if !range.contains(&value) {
                let problem = format!("is {value}, not from {} to {}", range.start(), range.end());
                return Err(TuningError::Refused { key, problem });
            }
            Ok(value)
        };
        let pack_records = number(Self::PACK_RECORDS, 8192, 1..=Self::MAX_PACK_RECORDS)?;
        let packing = config.get(Self::PACKING)?.unwrap_or(true);
        Ok(Self {
            pack_records: if packing { pack_records } else { 1 },
            max_record_bytes: number(Self::MAX_RECORD_BYTES, 32 << 20, 1..=32 << 20)?,
            plain_inputs: config.get(Self::PLAIN_INPUTS)?.unwrap_or(false),
            threads: number(Self::THREADS, 1, 1..=1024)?,
        })
    }
}
