//! What moves between tasks, and the queues that it moves through.

mod attempt;
mod batch;
mod batch_protocol;
mod codec;
mod control;
mod gate;
mod inbox;
mod message;
pub(crate) mod ring;
mod time;

pub use attempt::Attempt;
pub use batch::Batch;
pub(crate) use batch_protocol::{BatchPhase, Mark, Order, decode_plan, encode_plan};
pub(crate) use codec::Copies;
pub use codec::{BatchReader, BatchWriter, Codec, EncodeError};
pub use control::Control;
pub(crate) use control::{Content, Report, Step};
pub use gate::{Gate, GateGuard};
pub(crate) use inbox::Inbox;
pub(crate) use message::SenderId;
pub use message::{Body, Message, Probe, Signal, TaskId};
pub(crate) use time::{EarlierWindows, NEVER};
pub use time::{Progress, Stamp};
