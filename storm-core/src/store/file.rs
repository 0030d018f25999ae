//! The store in a redb file.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{fmt, fs, io};

use parking_lot::Mutex;
use redb::{
    Builder, Database, DatabaseError, ReadOnlyDatabase, ReadTransaction, ReadableDatabase,
    ReadableTable, TableDefinition, TableError, TableHandle,
};

use super::error::StoreError;
use super::error::StoreErrorKind::{Locked, NewerFormat};
use super::rows::Rows;
use super::{Backend, Connection, KeyRange, Reply, StoreScope, Write, Written, off_thread};

/// Starts the name of each table, before the component's id.
const TABLE_PREFIX: &str = "storm-state/";
/// Tasks have their values in memory, so the cache serves only the paths to changed rows.
const CACHE_BYTES: usize = 64 << 20;

type Table<'a> = TableDefinition<'a, &'static [u8], &'static [u8]>;

pub(super) struct File {
    path: PathBuf,
    open: Mutex<Access>,
    /// The file is closed, and so unlocked, when the last of them goes.
    users: AtomicUsize,
}

/// Opening for writing changes a file, so that waits until its contents have been accepted.
#[derive(Default)]
enum Access {
    #[default]
    Closed,
    Reading(ReadOnlyDatabase),
    Writing(Database),
}

impl File {
    pub(super) fn new(path: PathBuf) -> Self {
        Self {
            path,
            open: Mutex::default(),
            users: AtomicUsize::new(0),
        }
    }

    /// `None` if there is no file yet.
    fn snapshot(&self, open: &mut Access) -> Result<Option<ReadTransaction>, redb::Error> {
        if matches!(open, Access::Closed) && !is_blank(&self.path)? {
            *open = match builder().open_read_only(&self.path) {
                // Its writer was killed, and only a writer can recover it.
                Err(DatabaseError::RepairAborted) => Access::Writing(builder().open(&self.path)?),
                opened => Access::Reading(opened?),
            };
        }
        let snapshot = match open {
            Access::Closed => return Ok(None),
            Access::Reading(database) => database.begin_read()?,
            Access::Writing(database) => database.begin_read()?,
        };
        let mut tables = snapshot.list_tables()?;
        if let Some(other) = tables.find(|table| !table.name().starts_with(TABLE_PREFIX)) {
            let problem = format!("it is another program's, with a table `{}`", other.name());
            return Err(redb::Error::Corrupted(problem));
        }
        drop(tables);
        Ok(Some(snapshot))
    }

    fn read(
        &self,
        open: &mut Access,
        table: Table<'_>,
        keys: Range<Vec<u8>>,
    ) -> Result<Rows, redb::Error> {
        let Some(snapshot) = self.snapshot(open)? else {
            return Ok(Rows::default());
        };
        let table = match snapshot.open_table(table) {
            Err(TableError::TableDoesNotExist(_)) => return Ok(Rows::default()),
            opened => opened?,
        };
        let mut rows = Rows::default();
        for row in table.range(&*keys.start..&*keys.end)? {
            let (key, content) = row?;
            if content.value().is_empty() {
                return Err(redb::Error::Corrupted("a row is empty".to_owned()));
            }
            rows.push(key.value(), content.value());
        }
        Ok(rows)
    }

    fn write(
        &self,
        open: &mut Access,
        table: Table<'_>,
        write: &Write,
    ) -> Result<Written, redb::Error> {
        let Access::Writing(database) = open else {
            *open = Access::Closed;
            if !self.path.try_exists()? {
                create(&self.path)?;
            }
            *open = Access::Writing(builder().create(&self.path)?);
            return self.write(open, table, write);
        };
        let transaction = database.begin_write()?;
        let mut table = transaction.open_table(table)?;
        let found = |key: &[u8]| {
            let row = table.get(key);
            row.map(|row| row.map(|row| row.value().to_vec()).unwrap_or_default())
        };
        if let Some(refusal) = write.refusal(found)? {
            return Ok(refusal);
        }
        // In order, each page of the file is visited once.
        for (key, content) in write.swapped().chain(write.changes.sorted()) {
            match content {
                [] => table.remove(key)?,
                _ => table.insert(key, content)?,
            };
        }
        drop(table);
        transaction.commit()?;
        Ok(Written::Done)
    }
}

fn builder() -> Builder {
    let mut builder = Builder::new();
    builder.set_cache_size(CACHE_BYTES);
    builder.set_check_integrity_on_open(true);
    builder
}

fn is_blank(path: &Path) -> io::Result<bool> {
    match fs::metadata(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(true),
        found => found.map(|file| file.is_file() && file.len() == 0),
    }
}

/// A file that was half made when its process died would count as damaged, so it gets its name last.
fn create(path: &Path) -> Result<(), redb::Error> {
    let path = std::path::absolute(path)?;
    let folder = path.parent().unwrap_or(&path);
    let draft = tempfile::NamedTempFile::new_in(folder)?.into_temp_path();
    builder().create(&draft)?.close()?;
    match draft.persist_noclobber(&path) {
        Err(lost) if lost.error.kind() != io::ErrorKind::AlreadyExists => Err(lost.error.into()),
        _ if cfg!(unix) => Ok(fs::File::open(folder)?.sync_all()?),
        _ => Ok(()),
    }
}

fn explain(error: redb::Error) -> StoreError {
    use io::ErrorKind::{InvalidData, UnexpectedEof};
    match error {
        redb::Error::DatabaseAlreadyOpen | redb::Error::LockProtocolMismatch => {
            StoreError::new(Locked, "is locked: the file is open elsewhere")
        }
        redb::Error::Corrupted(cause) => StoreError::damaged(cause),
        redb::Error::Io(cause) if matches!(cause.kind(), InvalidData | UnexpectedEof) => {
            StoreError::damaged(format_args!("it is not a whole redb file ({cause})"))
        }
        redb::Error::Io(cause) => StoreError::unavailable(cause),
        redb::Error::TableTypeMismatch { .. } | redb::Error::TableIsMultimap(_) => {
            let problem = format!("has a format that this release cannot read: {error}");
            StoreError::new(NewerFormat, problem)
        }
        other => StoreError::damaged(other),
    }
}

impl Backend for File {
    fn scope(&self) -> StoreScope {
        StoreScope::File
    }

    fn connect(self: Arc<Self>) -> Box<dyn Connection> {
        Box::new(FileConnection::of(&self))
    }
}

struct FileConnection(Arc<File>);

impl FileConnection {
    fn of(file: &Arc<File>) -> Self {
        file.users.fetch_add(1, Ordering::SeqCst);
        Self(file.clone())
    }

    fn with_table<T: Send + 'static>(
        &self,
        component: &str,
        work: impl FnOnce(&File, &mut Access, Table<'_>) -> Result<T, redb::Error> + Send + 'static,
    ) -> Reply<'static, T> {
        // The work goes on if its caller is cancelled, so it is a user too.
        let (user, name) = (Self::of(&self.0), format!("{TABLE_PREFIX}{component}"));
        Box::pin(off_thread(move || {
            let mut open = user.0.open.lock();
            let done = work(&user.0, &mut open, Table::new(&name));
            // After an I/O error, redb refuses everything until it is opened again.
            if done.is_err() {
                *open = Access::Closed;
            }
            done.map_err(explain)
        }))
    }
}

impl Connection for FileConnection {
    fn components(&mut self) -> Reply<'_, Vec<String>> {
        self.with_table("", |file, open, _| {
            let Some(snapshot) = file.snapshot(open)? else {
                return Ok(Vec::new());
            };
            Ok(snapshot
                .list_tables()?
                .map(|table| table.name()[TABLE_PREFIX.len()..].to_owned())
                .collect())
        })
    }

    fn read<'a>(&'a mut self, component: &'a str, range: KeyRange) -> Reply<'a, Rows> {
        self.with_table(component, move |file, open, table| {
            file.read(open, table, range.bounds())
        })
    }

    fn write<'a>(&'a mut self, component: &'a str, write: Write) -> Reply<'a, Written> {
        self.with_table(component, move |file, open, table| {
            file.write(open, table, &write)
        })
    }
}

impl Drop for FileConnection {
    fn drop(&mut self) {
        if self.0.users.fetch_sub(1, Ordering::SeqCst) == 1 {
            *self.0.open.lock() = Access::Closed;
        }
    }
}

impl fmt::Display for File {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.path.display().fmt(f)
    }
}
