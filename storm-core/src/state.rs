//! Keyed state, and the stores that keep it.
//!
//! A [`StatefulBolt`] has one value for each key that its inputs are grouped by. The values are
//! filed in the topology's [`Store`] by component and key, and an input is acked only once its
//! change has been committed there.

pub use crate::api::{Entry, State, StatefulBolt, StatefulKind, Timer};
pub use crate::store::{StateKey, StateValue, Store, StoreError, StoreErrorKind};
