//! What every workload shares: the harness, the book, and our plain word count.

pub mod book;
pub mod harness;
pub mod overload;
pub mod recovery;
#[cfg(feature = "dataflow-peers")]
pub mod timely_peer;
pub mod word_count;

use std::num::NonZero;

/// Every contender gets this many threads.
pub fn threads() -> usize {
    std::thread::available_parallelism().map_or(2, NonZero::get)
}

/// Runs `work` on a fresh runtime like that of `#[tokio::main]`.
pub fn on_tokio<T>(work: impl Future<Output = storm_core::Result<T>>) -> storm_core::Result<T> {
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    runtime
        .worker_threads(threads())
        .enable_all()
        .build()?
        .block_on(work)
}

/// A folder beside the executable, as the temporary folder may be in memory.
pub fn folder() -> storm_core::Result<tempfile::TempDir> {
    let executable = std::env::current_exe()?;
    Ok(tempfile::tempdir_in(
        executable.parent().ok_or("no folder")?,
    )?)
}
