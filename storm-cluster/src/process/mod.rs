//! What any process that Storm starts needs, whether it runs behind the bridge or over multilang.

#[cfg(target_os = "linux")]
mod runtime;
mod tuning;

#[cfg(target_os = "linux")]
pub(crate) use self::runtime::{
    CLEANUP_LIMIT, STACK_BYTES, is_worker, log_to_stderr, runtime_builder,
};
pub(crate) use self::tuning::{BATCH_SIZES, Tuning, TuningError};
