//! Keyed state, and the stores that keep it.
//!
//! A [`StatefulBolt`] has one value for each key that its inputs are grouped by. The values are
//! filed in the topology's [`Store`] by component and key, and an input is acked only once its
//! change has been committed there.

pub use crate::api::{Entry, State, StatefulBolt, StatefulKind, Timer};
pub use crate::store::{StateKey, StateValue, Store, StoreError, StoreErrorKind};

pub mod backend {
    //! Keeping a [`Store`](super::Store) in a database of your own.

    pub use crate::store::{
        Backend, Connection, KeyRange, Refusal, Reply, Rows, StoreScope, Write, Written,
    };
}
