//! From a component's emits to the transport.
//!
//! An emit only pushes onto its stream's ring. A pump of the [`Outbox`] empties each ring in bulk
//! (`staged`, `stream_output`), splits the tuples among tasks (`dispatch`, `router`), reports the sums, and
//! then sends the batches (`pending_sends`). Only `staged` knows the type of the tuples.

mod dispatch;
mod outbox;
mod pending_sends;
mod router;

mod shuffle;
mod staged;
mod stamp_runs;
mod stream_output;

pub(super) use dispatch::{Dispatch, StagedRecords};
pub(super) use outbox::Outbox;
pub(super) use pending_sends::{PendingSends, SentCounts};
pub(super) use staged::{Staging, Tag, open_staging};
pub(super) use stream_output::{AckTracking, Backlog, StagedOutput, StreamOutput};
