//! The runtime, the log and the time limits of a task's process.

use std::time::Duration;
use std::{env, io, process};

use storm_core::Config;
use tokio::runtime::Builder;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

use super::{Tuning, TuningError};

/// Storm kills a process three seconds after it has asked it to stop, so cleanup must end sooner.
pub(crate) const CLEANUP_LIMIT: Duration = Duration::from_millis(2_500);
/// User code gets as much stack as a main thread has.
pub(crate) const STACK_BYTES: usize = 8 << 20;

/// Whether `launch.sh` has started this process.
pub(crate) fn is_worker() -> bool {
    env::var("STORM_RUST_WORKER").is_ok_and(|pid| pid == process::id().to_string())
}

/// A runtime with as many threads as `conf` gives a task.
pub(crate) fn runtime_builder(conf: &Config) -> Result<Builder, TuningError> {
    let mut builder = Builder::new_multi_thread();
    builder.worker_threads(Tuning::read(conf)?.threads);
    builder.thread_stack_size(STACK_BYTES).enable_all();
    Ok(builder)
}

/// Logs to standard error, without times: the bridge adds those, and reads the level from the start
/// of the line.
pub(crate) fn log_to_stderr() {
    let wanted = env::var("RUST_LOG").ok().and_then(|text| text.parse().ok());
    let filter = wanted.unwrap_or_else(|| Targets::new().with_default(LevelFilter::INFO));
    let lines = tracing_subscriber::fmt::layer().without_time();
    let lines = lines.with_ansi(false).with_writer(io::stderr);
    // A subscriber that the program has set already stays.
    let _ = tracing_subscriber::registry()
        .with(lines)
        .with(filter)
        .try_init();
}
