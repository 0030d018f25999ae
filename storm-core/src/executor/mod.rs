//! The one loop that drives a spout or a bolt, whatever the transport.

mod alarm;
mod bolt;
mod output;
mod pace;
mod restart;
mod setup;
mod spout;
mod task;
mod turns;

pub use setup::{TaskFuture, TaskSetup};
pub(crate) use spout::origin_of;
pub(crate) use task::GRACE;
