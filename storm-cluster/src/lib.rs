//! Runs `storm-core` topologies on an Apache Storm cluster.

#[cfg(feature = "cli")]
mod cli;
mod client_config;
mod drpc;
mod executable;
mod foreign;
#[cfg(test)]
#[path = "../../storm-core/tests/it/fuzzing.rs"]
mod fuzzing;
mod jar;
mod multilang;
mod nimbus;
mod plan;
mod process;
mod program;
mod rpc;
mod submitter;
#[cfg(target_os = "linux")]
mod worker;

#[cfg(feature = "cli")]
pub use cli::{CommandLine, main};
pub use client_config::{ClientConfig, ClientConfigError};
pub use drpc::{DrpcClient, DrpcError, DrpcFunction};
pub use foreign::{ForeignBolt, ForeignSpout, JavaClass, Shell};
#[cfg(target_os = "linux")]
pub use multilang::serve::serve_multilang;
pub use nimbus::{
    CheckpointInfo, ClusterInfo, ComponentInfo, ErrorInfo, ExecutorInfo, LoadInfo, Nimbus,
    NimbusError, Rebalance, Resources, TopologyInfo, TopologyStatus, TopologySummary,
    UploadProgress,
};
pub use program::{Program, serve_if_worker};
pub use submitter::{StormSubmitter, SubmitError};
