//! From a component's emits to the transport.
//!
//! An emit only pushes onto its stream's ring. A pump of the [`Outbox`] empties each ring in bulk
//! (`lane`), splits the tuples among tasks (`dispatch`, `router`), reports the ledger, and then
//! sends the batches (`post`).

mod dispatch;
mod herald;
mod lane;
mod outbox;
mod post;
mod router;

pub(super) use dispatch::{Dispatch, Load};
pub(super) use lane::{Backlog, Books, Lane, StreamLane};
pub(super) use outbox::Outbox;
pub(super) use post::{Post, Sent};
