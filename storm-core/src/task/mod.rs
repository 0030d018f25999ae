//! The parts of a task that others reach: its mailbox, tickets, staged emits and transport.

mod abandoned;
mod mailbox;
mod partitions;
mod shared;
mod slow_emits;
pub(crate) mod staging;
mod system_clock;
#[cfg(test)]
mod tests;
mod ticket;
mod time;
mod transport;
mod warning;

pub(crate) use abandoned::AbandonedTrees;
pub(crate) use mailbox::Command;
pub use mailbox::Mailbox;
pub(crate) use partitions::{PartitionEvent, PartitionLog};
pub(crate) use shared::TaskShared;
pub use slow_emits::TaskEnded;
pub(crate) use slow_emits::{SlowEmit, SlowEmitQueue};
pub(crate) use staging::{EmitPath, StagingReader, StagingWriter};
pub(crate) use system_clock::{SystemClock, millis};
pub(crate) use ticket::TicketIssuer;
pub(crate) use ticket::sealed::Parent;
pub use ticket::{Anchors, Ticket};
pub use transport::{Load, Outgoing, Route, Target, TaskEvent, Transport};
pub(crate) use warning::WARNING_PERIOD;
pub use warning::{Warning, WarningKind};
