//! Runs `storm-core` topologies on an Apache Storm cluster.
