//! What users implement and emit through: spouts, bolts and their outputs.

mod bolt;
mod context;
mod emitter;
mod guest;
mod output;
mod port;
mod rich_output;
mod spout;
mod spout_output;
pub(crate) mod staging;

pub use bolt::{BasicBolt, ConcurrentBolt, RichBolt};
pub(crate) use context::{Placement, ReportError};
pub use context::{TaskContext, TaskId};
pub use emitter::{Emitter, TaskEnded};
pub use guest::{AnyTuple, Backstage, GuestBolt};
pub use output::{Basic, Collector, CurrentInput, Output};
pub use port::{Component, Defaults, MakePort, Port, Prototype, VisitPort};
pub use rich_output::{Rich, RichCollector, RichOutput};
pub use spout::Spout;
pub use spout_output::{SpoutCollector, SpoutOutput, Tracking};
