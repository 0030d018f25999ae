//! Runs `storm-core` topologies on an Apache Storm cluster.

#![allow(dead_code)] // until the command line uses these modules

mod client_config;
mod executable;
mod jar;
mod nimbus;
mod plan;
mod program;
mod submitter;
#[cfg(target_os = "linux")]
mod worker;

pub use client_config::{ClientConfig, ClientConfigError};
pub use nimbus::{
    ClusterInfo, ComponentInfo, ErrorInfo, ExecutorInfo, Nimbus, NimbusError, Rebalance,
    TopologyInfo, TopologyStatus, TopologySummary, UploadProgress,
};
pub use program::{Program, serve_if_worker};
pub use submitter::{StormSubmitter, SubmitError};
