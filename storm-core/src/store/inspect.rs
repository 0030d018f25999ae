//! Reading a store without the types that wrote it.

use std::collections::BTreeMap;

use super::error::StoreError;
use super::format::{Contents, split};
use super::layout::{RowKind, Section, is_entry, is_entry_of_format_1};
use super::rows::Rows;
use super::staging::writes_of;
use super::table::Table;
use super::{COORDINATOR, Store, off_thread};
use crate::tuple::Value;

/// What one component has stored.
#[derive(Debug)]
#[non_exhaustive]
pub struct StoredTable {
    /// What kind of state it is, in words.
    pub contents: &'static str,
    /// The names of the key's and the value's types.
    pub types: String,
    /// Whether its entries say how far a source or the checkpoints have come.
    pub is_position: bool,
    /// The size of all its rows.
    pub bytes: usize,
    /// Each key with its value.
    pub entries: Vec<(Value, Value)>,
}

impl Store {
    /// The components that have stored anything, if the back end can list them. Part of the unstable
    /// [`internal`](crate::internal).
    #[doc(hidden)]
    pub async fn components(&self) -> Result<Vec<String>, StoreError> {
        let listed = self.connect().components().await;
        listed.map_err(|error| error.about(format_args!("the store {}", self.0)))
    }

    /// `None` if the component has stored nothing. Part of the unstable [`internal`](crate::internal).
    #[doc(hidden)]
    pub async fn inspect(&self, component: &str) -> Result<Option<StoredTable>, StoreError> {
        let read = async {
            let mut table = Table::new(self, component);
            let Some(header) = table.read_header(Section::all_entries()).await? else {
                return Ok(None);
            };
            let (root, entries) = (
                table.read(Section::Root).await?,
                table.read(Section::all_entries()).await?,
            );
            let mut bytes = root.bytes() + entries.bytes();
            let others =
                [RowKind::Input, RowKind::Buffer, RowKind::Output].map(|kind| Section::Hashed {
                    kind: kind as u8,
                    hashes: 0..=u64::MAX,
                });
            for section in others.into_iter().chain([Section::timers_of(0, 1)]) {
                bytes += table.read(section).await?.bytes();
            }
            let staged = table.read(Section::staged()).await?;
            let complete = if staged.is_empty() {
                0
            } else {
                self.last_complete().await?
            };
            off_thread(move || {
                drop(table);
                let rows = (root.iter().filter(|(key, _)| is_entry_of_format_1(key)))
                    .chain(entries.iter());
                // A crash can leave the changes of a complete checkpoint staged, and the next start applies them.
                let (mut rows, unapplied) =
                    (BTreeMap::from_iter(rows), writes_of(&staged, complete));
                rows.extend(
                    unapplied
                        .iter()
                        .flat_map(Rows::iter)
                        .filter(|(key, _)| is_entry(key)),
                );
                let mut entries: Vec<_> = rows
                    .into_values()
                    .filter(|row| !row.is_empty())
                    .map(split)
                    .collect::<Result<_, _>>()
                    .map_err(StoreError::damaged)?;
                if header.contents == Contents::Transactional {
                    entries = entries
                        .into_iter()
                        .filter_map(|(key, row)| Some((key, item(item(row, 1)?, 0)?)))
                        .collect();
                }
                Ok(Some(StoredTable {
                    contents: header.contents.in_words(),
                    is_position: matches!(
                        header.contents,
                        Contents::Position | Contents::Source | Contents::Checkpoints
                    ),
                    types: header.types,
                    bytes,
                    entries,
                }))
            })
            .await
        };
        read.await.map_err(|error| self.blame(component, error))
    }

    async fn last_complete(&self) -> Result<u64, StoreError> {
        #[derive(serde::Deserialize)]
        struct Record {
            complete: u64,
        }
        let rows = Table::new(self, COORDINATOR)
            .read(Section::all_entries())
            .await?;
        let Some((_, row)) = rows.iter().next() else {
            return Ok(0);
        };
        let record = split(row).and_then(|(_, record)| record.into_serde::<Record>());
        Ok(record.map_err(StoreError::damaged)?.complete)
    }
}

fn item(list: Value, index: usize) -> Option<Value> {
    match list {
        Value::List(items) => items.into_iter().nth(index),
        _ => None,
    }
}
