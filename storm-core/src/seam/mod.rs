//! Where the one executor meets a transport: the embedded runtime, a Storm worker, the test kit.
//!
//! **This module is not part of the stable API.** It serves this project's own crates, which pin
//! the exact version, and may change in any release.
//!
//! A transport makes a [`TaskSetup`] for a task, and runs the future of [`TaskSetup::launch`].
//! Batches, signals, commands and a spout's ledgers go in through its [`Mailbox`]. Emits and each
//! input's completion come out through the [`Transport`].

mod batch;
mod codec;
mod gate;
mod inbox;
mod mailbox;
mod transport;

pub use batch::Batch;
pub use codec::{BatchReader, BatchWriter, Codec};
pub use gate::{Gate, GateGuard};
pub(crate) use mailbox::Command;
pub use mailbox::Mailbox;
pub use transport::{Body, Message, Outgoing, Route, Signal, Target, TaskEvent, Transport};

pub use crate::component::{AnyTuple, Backstage, GuestBolt};
pub use crate::executor::{TaskFuture, TaskSetup};
pub use crate::state::store::Reach;
pub use crate::topology::{
    BatchSpec, ComponentSpec, Grouping, GuestKind, InputSpec, Layout, Role, Settings, StreamSpec,
};
pub use crate::tracking::{Ledger, Root, Roots};
