//! Checkpoints. `docs/architecture.md` has the protocol.
//!
//! The `coordinator` gives orders. In every other task a `participant` obeys them: it starts and
//! drops the component, and writes its changes. The component's own loop follows the task's `epochs`,
//! and freezes at each mark.

mod coordinator;
mod epochs;
mod participant;
mod suspects;

pub(crate) use coordinator::launcher;
pub(super) use epochs::{Changes, Epochs, Publish, Stage};
pub(super) use participant::run;

/// How soon an order or a request that has had no effect is sent again.
const REPEAT: std::time::Duration = std::time::Duration::from_secs(1);
