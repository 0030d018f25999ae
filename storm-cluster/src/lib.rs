//! Runs `storm-core` topologies on an Apache Storm cluster.

#![allow(dead_code, unused_imports)] // until the submitter uses these modules

mod client_config;
mod executable;
mod jar;
mod nimbus;

pub use client_config::{ClientConfig, ClientConfigError};
pub use nimbus::{
    ClusterInfo, ComponentInfo, ErrorInfo, ExecutorInfo, Nimbus, NimbusError, Rebalance,
    TopologyInfo, TopologyStatus, TopologySummary, UploadProgress,
};
