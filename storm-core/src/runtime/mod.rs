//! The one loop that drives a spout or a bolt, whatever the transport.

mod adaptive_limit;
mod bolt;
mod checkpoint;
mod deadline;
mod launcher;
mod output;
mod restart;
mod setup;
mod sink;
mod spout;
mod stats;
mod task;
mod time;
mod time_budget;
mod topology;
mod transaction;
mod trees;
mod window;
mod yielding;

pub(crate) use bolt::async_map::{AsyncMap, StartCall};
pub(crate) use bolt::combining::{CombinedInputs, CombiningBolt, launcher as combining_launcher};
pub(crate) use checkpoint::launcher as checkpoint_coordinator;
pub use launcher::{BasicKind, Bolt, ConcurrentKind, ExternalKind, RichKind};
pub(crate) use launcher::{EmitterKind, Factory, Launch, Launcher, SpoutKind};
pub use setup::{TaskFuture, TaskSetup};
pub(crate) use task::GRACE;
pub use topology::Topology;
pub(crate) use transaction::Coordinator;
pub(crate) use trees::origin_of;
pub(crate) use window::LateStream;
