//! How a tuple's tree is tracked: by a count of unfinished deliveries for each root.
//!
//! `docs/architecture.md` has the rules of counting, with a worked count.

mod deltas;
mod failure;
mod proxies;
mod root;
mod root_counts;

pub(crate) use deltas::HOLD;
pub use deltas::{AckDeltas, Sum};
pub use failure::{Failure, FailureKind};
pub use proxies::Proxies;
pub use root::Root;
pub(crate) use root::{Anchor, Record};
pub use root_counts::RootCounts;
