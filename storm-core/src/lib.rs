//! Typed, async Storm topologies that run as tokio tasks.

mod config;

pub use config::{Config, ConfigError};
