//! Keyed state, and the stores that keep it.
//!
//! A [`StatefulBolt`] has one value for each key that its inputs are grouped by. The values are
//! filed in the topology's [`Store`] by component and key, and an input is acked only once its
//! change has been committed there.

mod bolt;
mod error;
pub(crate) mod format;
pub(crate) mod session;
pub(crate) mod store;
mod table;

use serde::Serialize;
use serde::de::DeserializeOwned;

pub use bolt::{StatefulBolt, StatefulKind};
pub use error::{StoreError, StoreErrorKind};
pub use store::Store;
pub use table::{Entry, State};

pub use crate::topology::StateKey;

/// A type that a [`Store`] can keep.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be kept in a store",
    label = "this needs serde's `Serialize` and `Deserialize`"
)]
pub trait StateValue: Serialize + DeserializeOwned + Send + Sync + 'static {}

#[diagnostic::do_not_recommend]
impl<V: Serialize + DeserializeOwned + Send + Sync + 'static> StateValue for V {}
