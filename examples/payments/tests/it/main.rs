//! Runs the example while it and its servers are killed, and compares its targets with a model. They only
//! append, so a repeat shows.

mod files;
mod model;
mod program;
#[cfg(all(feature = "kafka", feature = "postgres"))]
mod servers;
#[cfg(all(feature = "kafka", feature = "postgres"))]
mod storm;
