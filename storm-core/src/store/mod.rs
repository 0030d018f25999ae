//! Where state is kept.

mod backend;
mod bounds;
pub(crate) mod conformance;
mod equal_keys;
mod error;
#[cfg(feature = "redb")]
mod file;
pub(crate) mod format;
mod inspect;
mod layout;
mod memory;
#[cfg(feature = "redis")]
mod redis;
mod rows;
mod session;
mod siblings;
mod staging;
mod table;
mod time;

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use backend::Swap;
pub use backend::{Backend, Connection, KeyRange, Refusal, Reply, StoreScope, Write, Written};
pub use bounds::{StateKey, StateValue};
pub(crate) use equal_keys::{Kept, keep_newer, keep_second};
pub use error::{StoreError, StoreErrorKind};
use format::Header;
pub(crate) use format::{Contents, Versioned, canonical};
pub use inspect::StoredTable;
use layout::Section;
pub(crate) use layout::{RowKind, hashes_of, rest_of};
pub use rows::Rows;
pub(crate) use session::{Owner, Session};
pub(crate) use siblings::Siblings;
pub(crate) use staging::{Staged, recover};
pub(crate) use table::Check;
use table::Table;
pub(crate) use time::{StoredTimers, TaskTime, push_timers};

use crate::unwind::Panic;

/// The id of the coordinator of checkpoints, whose table says which is complete.
pub(crate) const COORDINATOR: &str = "~checkpoints";

/// Where a topology keeps its state. Give it to
/// [`TopologyBuilder::store`](crate::TopologyBuilder::store).
///
/// It is a cheap handle, and opens nothing until a task starts or it is [`read`](Self::read).
#[doc(alias = "StateProvider")]
#[derive(Clone)]
pub struct Store(Arc<dyn Backend>);

impl Store {
    /// A store in a back end of your own.
    pub fn new(backend: impl Backend) -> Self {
        Self(Arc::new(backend))
    }

    /// A store that lasts as long as its handles do. On Storm each task has its own, which a crash
    /// loses.
    #[doc(alias = "InMemoryKeyValueState")]
    pub fn memory() -> Self {
        Self(Arc::new(memory::Memory::default()))
    }

    /// A store in a file, which is made if it is missing. Each commit is synced to disk. The file
    /// is locked while a topology uses it, and such a topology cannot be submitted to Storm.
    ///
    /// It needs the feature `redb`.
    #[cfg(feature = "redb")]
    pub fn redb(path: impl Into<std::path::PathBuf>) -> Self {
        Self(Arc::new(file::File::new(path.into())))
    }

    /// A store in the Redis server at `url`, such as `redis://:password@host:6379/0`. Its keys
    /// contain `name`, so topologies with different names can share a server.
    ///
    /// It needs the feature `redis`.
    ///
    /// # Errors
    /// If `url` is not a Redis URL.
    #[cfg(feature = "redis")]
    #[doc(alias = "RedisKeyValueState")]
    pub fn redis(url: &str, name: &str) -> Result<Self, StoreError> {
        Ok(Self(Arc::new(redis::Redis::new(url, name)?)))
    }

    /// The committed values of a stateful or transactional bolt, which may be running. There are
    /// none for a component that has stored nothing.
    ///
    /// # Errors
    /// If the store cannot be read, or holds other types.
    pub async fn read<K: StateKey, V: StateValue>(
        &self,
        component: &str,
    ) -> Result<HashMap<K, V>, StoreError> {
        let read = async {
            let mut table = Table::new(self, component);
            let Some(header) = table.read_header(Section::all_entries()).await? else {
                return Ok(HashMap::new());
            };
            // Entries only move out of the root, so in this order a migration hides none.
            let root = table.read(Section::Root).await?;
            let entries = table.read(Section::all_entries()).await?;
            off_thread(move || {
                // Closing a file takes a while.
                drop(table);
                let old = (root.iter()).filter(|(key, _)| layout::is_entry_of_format_1(key));
                values_in(&header, old.chain(entries.iter()))
            })
            .await
        };
        read.await.map_err(|error| self.blame(component, error))
    }

    /// The committed value of one key, as [`read`](Self::read) would give it, without reading the others.
    ///
    /// # Errors
    /// If the store cannot be read, holds other types, or has never been used by `component`.
    pub async fn get<K: StateKey, V: StateValue>(
        &self,
        component: &str,
        key: &K,
    ) -> Result<Option<V>, StoreError> {
        let read = async {
            let unusable = |cause| {
                StoreError::new(
                    StoreErrorKind::WrongType,
                    format!("cannot have this key: {cause}"),
                )
            };
            let (old, new) = (
                canonical(key).map_err(unusable)?,
                format::key_of(key).map_err(unusable)?,
            );
            let mut table = Table::new(self, component);
            let Some(header) = table.read_header(Section::Row(new.clone())).await? else {
                let problem = "does not exist: no such component has started with this store";
                return Err(StoreError::new(StoreErrorKind::NoSuchComponent, problem));
            };
            let (old, new) = (
                table.read(Section::Row(old)).await?,
                table.read(Section::Row(new)).await?,
            );
            // A key of a wrong type is never found, so only another entry can show the mistake.
            let others = match old.is_empty() && new.is_empty() && !header.has_types::<K, V>() {
                true => table.read_some_entries().await?,
                false => Rows::default(),
            };
            off_thread(move || {
                drop(table);
                values_in::<K, V>(&header, others.iter().take(1))?;
                Ok(values_in::<K, V>(&header, old.iter().chain(new.iter()))?
                    .into_values()
                    .next())
            })
            .await
        };
        read.await.map_err(|error| self.blame(component, error))
    }

    /// Who can see it. Part of the unstable [`internal`](crate::internal).
    #[doc(hidden)]
    pub fn scope(&self) -> StoreScope {
        self.0.scope()
    }

    fn connect(&self) -> Box<dyn Connection> {
        self.0.clone().connect()
    }

    pub(super) fn blame(&self, component: &str, error: StoreError) -> StoreError {
        error.about(format_args!("the state of `{component}` in {}", self.0))
    }
}

fn values_in<'a, K: StateKey, V: StateValue>(
    header: &Header,
    rows: impl Iterator<Item = (&'a [u8], &'a [u8])>,
) -> Result<HashMap<K, V>, StoreError> {
    if header.contents == Contents::Transactional {
        let rows = format::decode::<K, Versioned<V>>(header, rows)?;
        let entries = equal_keys::separate(rows).combine(keep_newer).1.into_iter();
        let present = entries.filter_map(|(key, row)| Some((key, row.into_value()?)));
        return Ok(present.collect());
    }
    header.expect(Contents::Keyed)?;
    let rows = equal_keys::separate(format::decode(header, rows)?);
    Ok(HashMap::from_iter(rows.combine(keep_second).1))
}

/// Never shows a password.
impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Store({})", self.0)
    }
}

pub(super) async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, StoreError> + Send + 'static,
) -> Result<T, StoreError> {
    let ended = tokio::task::spawn_blocking(work).await;
    ended.unwrap_or_else(|error| match error.try_into_panic() {
        Ok(panic) => Err(StoreError::damaged(Panic::from(panic).0)),
        Err(cancelled) => Err(StoreError::unavailable(cancelled)),
    })
}
