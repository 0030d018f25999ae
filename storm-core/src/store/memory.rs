//! The store in this process's memory.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;

use super::format::{HEADER_KEY, Rows};
use super::{Backend, Connection, Reply, StoreScope, Write, Written};

#[derive(Default)]
pub(super) struct Memory(Mutex<HashMap<String, Rows>>);

impl Backend for Memory {
    fn scope(&self) -> StoreScope {
        StoreScope::Memory
    }

    fn connect(self: Arc<Self>) -> Box<dyn Connection> {
        Box::new(self)
    }
}

impl Connection for Arc<Memory> {
    fn read<'a>(&'a mut self, component: &'a str) -> Reply<'a, Rows> {
        Box::pin(async { Ok(self.0.lock().get(component).cloned().unwrap_or_default()) })
    }

    fn write<'a>(&'a mut self, component: &'a str, write: Write) -> Reply<'a, Written> {
        Box::pin(async move {
            let mut tables = self.0.lock();
            let rows = tables.entry(component.to_owned()).or_default();
            let header = rows.get(HEADER_KEY).cloned().unwrap_or_default();
            if header != write.expected {
                return Ok(Written::Refused { header });
            }
            rows.insert(HEADER_KEY.to_vec(), write.header);
            for (key, row) in write.changes.iter() {
                match row {
                    Some(row) => rows.insert(key.clone(), row.clone()),
                    None => rows.remove(key),
                };
            }
            Ok(Written::Done)
        })
    }
}

impl fmt::Display for Memory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("memory")
    }
}
