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

type Table = BTreeMap<Vec<u8>, Vec<u8>>;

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
            let (tables, keys) = (self.0.clone().lock_owned().await, section.keys());
            let mut rows =
                (tables.get(component).into_iter()).flat_map(|table| table.range(keys.clone()));
            if !matches!(section, Section::Hashed { .. }) {
                return Ok(rows.collect());
            }
            if rows.next().is_none() {
                return Ok(Rows::default());
            }
            let component = component.to_owned();
            off_thread(move || Ok(tables[&component].range(keys).collect())).await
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
    let found = |key: &[u8]| Ok(table.get(key).cloned().unwrap_or_default());
    if let Some(refusal) = write.refusal(found)? {
        return Ok(refusal);
    }
    for (key, content) in write.changes() {
        match content {
            [] => table.remove(key),
            _ => table.insert(key.to_vec(), content.to_vec()),
        };
    }
    Ok(Written::Done)
}

impl fmt::Display for Memory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("memory")
    }
}
