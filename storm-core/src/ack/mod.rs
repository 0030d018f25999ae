//! How a tuple's tree is tracked: by a count of unfinished deliveries for each root.
//!
//! A root starts at 1. A task that is done with an input adds `children - 1`, which is nothing at
//! all for one in, one out, and reports its sums before it sends the tuples that they describe. A
//! task that lets children go before it is done adds [`HOLD`] first and takes it back at the end,
//! so the count cannot reach zero meanwhile. A failure never subtracts.

mod deltas;
mod failure;
mod root;

pub use deltas::AckDeltas;
pub(crate) use deltas::HOLD;
pub use failure::{Failure, FailureKind};
pub(crate) use root::{Anchor, Groups, Record};
pub use root::{Root, Roots};
