//! The embedded runtime: each task is a tokio task of the user's own runtime.

mod cluster;
mod error;
mod handle;
mod summary;
mod supervisor;
mod transport;
mod warnings;

pub use cluster::LocalCluster;
pub use error::RunError;
pub use handle::{Health, TopologyHandle};
pub use summary::{ReportedError, Summary};
