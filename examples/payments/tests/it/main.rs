//! Runs the example while it and its servers are killed, and compares its targets with a model. They only
//! append, so a repeat shows.

mod files;
mod model;
mod program;
mod servers;
mod storm;
