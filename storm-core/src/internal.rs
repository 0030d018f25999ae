//! Where the one executor meets a transport: the embedded runtime, a Storm worker, the test kit.
//!
//! **This module is not part of the stable API.** It serves this project's own crates, which pin
//! the exact version, and may change in any release.
//!
//! A transport makes a [`TaskSetup`] for a task, and runs the future of [`TaskSetup::launch`].
//! Batches, signals, commands and a spout's [`AckDeltas`] go in through its [`Mailbox`]. Emits and
//! each input's completion come out through the [`Transport`].

pub use crate::ack::{AckDeltas, Proxies, Root, RootCounts, Sum};
pub use crate::api::{AnyTuple, EncodedSink, ExternalBolt, TaskInternals};
pub use crate::channel::{
    Batch, BatchReader, BatchWriter, Body, Codec, Control, EncodeError, Gate, GateGuard, Message,
    Probe, Progress, Signal, Stamp,
};
pub use crate::graph::{
    BatchSpec, ComponentSpec, Graph, Grouping, InputSpec, Layout, Role, Settings, StreamSpec,
};
pub use crate::runtime::{ExternalKind, TaskFuture, TaskSetup};
pub use crate::service::answers::Caller;
pub use crate::store::{StoreScope, StoredTable};
pub use crate::stream::source::MainStream;
pub use crate::task::{Load, Mailbox, Outgoing, Route, Target, TaskEvent, Transport};
