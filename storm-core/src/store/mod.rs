//! Where state is kept.

mod bounds;
mod equal_keys;
mod error;
#[cfg(feature = "redb")]
mod file;
pub(crate) mod format;
mod memory;
#[cfg(feature = "redis")]
mod redis;
mod session;

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

pub use bounds::{StateKey, StateValue};
use equal_keys::OtherRows;
pub(crate) use equal_keys::{Kept, keep_newer, keep_second};
pub use error::{StoreError, StoreErrorKind};
pub(crate) use format::{Change, Contents, Versioned, canonical};
use format::{Header, Rows};
use futures_core::future::BoxFuture;
pub(crate) use session::{Owner, Session};

use crate::unwind::Panic;

/// Where a topology keeps its state. Give it to
/// [`TopologyBuilder::store`](crate::TopologyBuilder::store).
///
/// It is a cheap handle, and opens nothing until a task starts or it is [`read`](Self::read).
#[doc(alias = "StateProvider")]
#[derive(Clone)]
pub struct Store(Arc<dyn Backend>);

impl Store {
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
            let rows = self.connect().read(component).await?;
            off_thread(move || values_in(&rows)).await
        };
        read.await.map_err(|error| self.blame(component, error))
    }

    /// Who can see it. Part of the unstable [`internal`](crate::internal).
    #[doc(hidden)]
    pub fn scope(&self) -> StoreScope {
        self.0.scope()
    }

    pub(super) fn connect(&self) -> Box<dyn Connection> {
        self.0.clone().connect()
    }

    pub(super) fn blame(&self, component: &str, error: StoreError) -> StoreError {
        error.about(format_args!("the state of `{component}` in {}", self.0))
    }
}

fn values_in<K: StateKey, V: StateValue>(rows: &Rows) -> Result<HashMap<K, V>, StoreError> {
    let Some(header) = Header::of(rows)? else {
        return Ok(HashMap::new());
    };
    if header.contents == Contents::Transactional {
        let rows = format::decode::<K, Versioned<V>>(&header, rows, |_| true)?;
        let entries = OtherRows::split_off(rows, keep_newer).1.into_iter();
        let present = entries.filter_map(|(key, row)| Some((key, row.into_value()?)));
        return Ok(present.collect());
    }
    header.expect(Contents::Keyed)?;
    let rows = format::decode(&header, rows, |_| true)?;
    Ok(HashMap::from_iter(
        OtherRows::split_off(rows, keep_second).1,
    ))
}

/// Never shows a password.
impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Store({})", self.0)
    }
}

/// Who can see a store.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StoreScope {
    /// One process, while it lives.
    Memory,
    /// One process at a time, on one machine.
    File,
    /// Every machine.
    Network,
}

/// It displays as the store's name in an error.
trait Backend: fmt::Display + Send + Sync {
    fn scope(&self) -> StoreScope;

    /// Whatever must be opened is opened at the first use, and again after an error.
    fn connect(self: Arc<Self>) -> Box<dyn Connection>;
}

pub(super) type Reply<'a, T> = BoxFuture<'a, Result<T, StoreError>>;

/// A table of bytes for each component.
pub(super) trait Connection: Send + Sync {
    /// Every row, and changes nothing.
    fn read<'a>(&'a mut self, component: &'a str) -> Reply<'a, Rows>;

    /// Does all of `write` or nothing.
    fn write<'a>(&'a mut self, component: &'a str, write: Write) -> Reply<'a, Written>;
}

/// Changes that hold only if the table's header is as expected. An absent header is empty.
pub(super) struct Write {
    pub(super) expected: Vec<u8>,
    pub(super) header: Vec<u8>,
    pub(super) changes: Arc<Vec<Change>>,
}

pub(super) enum Written {
    Done,
    Refused { header: Vec<u8> },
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
