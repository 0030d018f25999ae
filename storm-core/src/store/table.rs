//! A component's table, and the move of its entries from format 1.

use std::sync::Arc;

use super::bounds::{StateKey, StateValue};
use super::error::StoreError;
use super::format::{self, Contents, Header, Row};
use super::layout::{self, HEADER_KEY, Section};
use super::rows::Rows;
use super::{Connection, KeyRange, Store, Swap, Write, Written, off_thread};

/// Bounds what one write of a migration or a recovery adds to a server's memory.
pub(super) const BYTES_PER_MOVE: usize = 8 << 20;

/// Says what is wrong with a stored value that the task cannot use.
pub(crate) type Check<V> = Arc<dyn Fn(&V) -> Result<(), StoreError> + Send + Sync>;

pub(super) struct Table {
    connection: Box<dyn Connection>,
    component: String,
    /// The header as it was last seen in the store, or empty.
    pub(super) header: Vec<u8>,
}

impl Table {
    pub(super) fn new(store: &Store, component: &str) -> Self {
        Self {
            connection: store.connect(),
            component: component.to_owned(),
            header: Vec::new(),
        }
    }

    pub(super) async fn read(&mut self, section: Section) -> Result<Rows, StoreError> {
        self.connection
            .read(&self.component, KeyRange(section))
            .await
    }

    /// Reads the header, unless the table is empty. Without one, it looks for rows in `entries`.
    pub(super) async fn read_header(
        &mut self,
        entries: Section,
    ) -> Result<Option<Header>, StoreError> {
        self.header = self.connection.header(&self.component).await?;
        if self.header.is_empty() {
            if self.read(Section::Root).await?.is_empty() && self.read(entries).await?.is_empty() {
                return Ok(None);
            }
            // Another task may have just written them.
            self.header = self.connection.header(&self.component).await?;
        }
        match self.header.is_empty() {
            true => Err(StoreError::damaged("it has no header")),
            false => Header::parse(&self.header).map(Some),
        }
    }

    /// A few entries of a large table, and none only of an empty one.
    pub(super) async fn read_some_entries(&mut self) -> Result<Rows, StoreError> {
        for parts in [4_096, 64] {
            let rows = self.read(Section::entries_of(0, parts)).await?;
            if !rows.is_empty() {
                return Ok(rows);
            }
        }
        self.read(Section::all_entries()).await
    }

    /// Decodes the entries in `rows`, off the runtime's threads, and gives what `then` makes of them.
    pub(super) async fn decode<K: StateKey, V: StateValue, T: Send + 'static>(
        header: &Header,
        rows: Rows,
        check: &Check<V>,
        then: fn(Vec<Row<K, V>>) -> T,
    ) -> Result<T, StoreError> {
        if rows.is_empty() {
            return Ok(then(Vec::new()));
        }
        let (header, check) = (header.clone(), check.clone());
        off_thread(move || {
            let entries = format::decode::<K, V>(&header, rows.iter())?;
            entries.iter().try_for_each(|row| check(&row.value))?;
            Ok(then(entries))
        })
        .await
    }

    /// Writes all or nothing, if the header is still the one last seen. A refusal updates that one.
    pub(super) async fn write(
        &mut self,
        header: Vec<u8>,
        count: Option<Swap>,
        changes: Arc<Rows>,
    ) -> Result<Written, StoreError> {
        let write = Write {
            header: Swap {
                key: HEADER_KEY.to_vec(),
                expected: self.header.clone(),
                content: header.clone(),
            },
            count,
            changes,
        };
        let written = self.connection.write(&self.component, write).await?;
        self.header = match &written {
            Written::Done => header,
            Written::Refused(found) => found.header.clone(),
        };
        Ok(written)
    }

    /// Gives the header and the root of a table that is in the current format. One of format 1 is
    /// migrated first, if all of its entries can be used.
    ///
    /// The header changes first, which shuts out the release that wrote it. Each later write moves
    /// some entries, so any task can go on after a crash. Tasks that migrate at once write the same
    /// rows, and the first that takes over its keys changes the header, which stops the others.
    pub(super) async fn read_root<K: StateKey, V: StateValue>(
        &mut self,
        contents: Contents,
        entries: Section,
        check: &Check<V>,
    ) -> Result<(Option<Header>, Rows), StoreError> {
        let mut is_checked = false;
        loop {
            let Some(header) = self.read_header(entries.clone()).await? else {
                return Ok((None, Rows::default()));
            };
            header.expect(contents)?;
            let root = self.read(Section::Root).await?;
            let is_moved = !(root.iter()).any(|(key, _)| layout::is_entry_of_format_1(key));
            if header.is_current() && is_moved {
                return Ok((Some(header), root));
            }
            if !std::mem::replace(&mut is_checked, true) {
                let moved = self.read(Section::all_entries()).await?;
                Self::decode::<K, V, ()>(&header, moved, check, drop).await?;
            }
            let (stored, check) = (header.clone(), check.clone());
            let moves = off_thread(move || moves_of::<K, V>(&stored, &root, &check)).await?;
            if !header.is_current() {
                // The old release can commit until this is written, so the root is read again.
                self.write(header.upgraded(), None, Arc::default()).await?;
            } else if header.has_owners() {
                return Err(StoreError::damaged("it has rows of two formats"));
            } else {
                for changes in moves {
                    let moved = self.write(self.header.clone(), None, Arc::new(changes));
                    if !matches!(moved.await?, Written::Done) {
                        break;
                    }
                }
            }
        }
    }
}

/// The writes that give the entries of format 1 their new keys.
fn moves_of<K: StateKey, V: StateValue>(
    header: &Header,
    root: &Rows,
    check: &Check<V>,
) -> Result<Vec<Rows>, StoreError> {
    let old = || (root.iter()).filter(|(key, _)| layout::is_entry_of_format_1(key));
    let (mut moves, mut changes) = (Vec::new(), Rows::default());
    for (row, (key, content)) in format::decode::<K, V>(header, old())?.iter().zip(old()) {
        check(&row.value)?;
        if changes.bytes() >= BYTES_PER_MOVE {
            moves.push(std::mem::take(&mut changes));
        }
        changes.push(key, &[]);
        changes.push(&row.filed_under, content);
    }
    moves.push(changes);
    Ok(moves)
}
