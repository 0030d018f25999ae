//! The store in this process's memory.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::Arc;

use tokio::sync::Mutex;

use super::layout::Section;
use super::rows::Rows;
use super::{Backend, Connection, KeyRange, Reply, StoreScope, Write, Written, off_thread};

/// A larger write would hold up the runtime's other tasks.
const INLINE_BYTES: usize = 32 << 10;

type Table = BTreeMap<RowKey, Vec<u8>>;

/// It sorts as its bytes do. Most comparisons end at the copy of the first eight, which spares them a
/// cache miss.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct RowKey {
    start: u64,
    bytes: Box<[u8]>,
}

impl RowKey {
    fn new(bytes: &[u8]) -> Self {
        let start = std::array::from_fn(|index| bytes.get(index).copied().unwrap_or(0));
        Self {
            start: u64::from_be_bytes(start),
            bytes: bytes.into(),
        }
    }
}

fn rows_in<'a>(
    table: &'a Table,
    section: &Section,
) -> impl Iterator<Item = (&'a [u8], &'a [u8])> + use<'a> {
    let keys = section.keys();
    (table.range(RowKey::new(&keys.start)..RowKey::new(&keys.end)))
        .map(|(key, content)| (&*key.bytes, &**content))
}

/// The lock is asynchronous, as another thread holds it throughout a large read or write.
#[derive(Default)]
pub(super) struct Memory(Arc<Mutex<HashMap<String, Table>>>);

impl Backend for Memory {
    fn scope(&self) -> StoreScope {
        StoreScope::Memory
    }

    fn connect(self: Arc<Self>) -> Box<dyn Connection> {
        Box::new(self)
    }
}

impl Connection for Arc<Memory> {
    fn read<'a>(&'a mut self, component: &'a str, KeyRange(section): KeyRange) -> Reply<'a, Rows> {
        Box::pin(async move {
            let tables = self.0.clone().lock_owned().await;
            let Some(table) = tables.get(component) else {
                return Ok(Rows::default());
            };
            let is_large = matches!(section, Section::Hashed { .. });
            if !is_large || rows_in(table, &section).next().is_none() {
                return Ok(rows_in(table, &section).collect());
            }
            let component = component.to_owned();
            off_thread(move || Ok(rows_in(&tables[&component], &section).collect())).await
        })
    }

    fn write<'a>(&'a mut self, component: &'a str, write: Write) -> Reply<'a, Written> {
        Box::pin(async move {
            let (mut tables, component) = (self.0.clone().lock_owned().await, component.to_owned());
            let is_small = write.changes.bytes() <= INLINE_BYTES;
            let work = move || apply(tables.entry(component).or_default(), &write);
            match is_small {
                true => work(),
                false => off_thread(work).await,
            }
        })
    }
}

fn apply(table: &mut Table, write: &Write) -> Result<Written, super::StoreError> {
    let found = |key: &[u8]| Ok(table.get(&RowKey::new(key)).cloned().unwrap_or_default());
    if let Some(refusal) = write.refusal(found)? {
        return Ok(refusal);
    }
    let keyed = |(key, content)| (RowKey::new(key), content);
    let mut changes = Vec::from_iter(write.changes().map(keyed));
    // In this order each change finds its path through the tree in the cache.
    changes.sort_by_key(|(key, _)| key.start);
    for (key, content) in changes {
        match content {
            [] => table.remove(&key),
            _ => table.insert(key, content.to_vec()),
        };
    }
    Ok(Written::Done)
}

impl fmt::Display for Memory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("memory")
    }
}
