//! What a store needs of the place that it keeps its rows in.

use std::fmt;
use std::ops::Range;
use std::pin::Pin;
use std::sync::Arc;

use super::error::StoreError;
use super::layout::{HEADER_KEY, Section};
use super::rows::Rows;

/// A place for a [`Store`](super::Store) to keep its rows. It displays as the store's name in errors,
/// so it must not show a password.
///
/// Each component has a table from keys to contents, which are both bytes. A back end only reads a
/// range of keys, and writes several rows at once on a condition; formats, migrations and fencing are
/// built on that. [`check_store`](crate::testing::check_store) tests one.
pub trait Backend: fmt::Display + Send + Sync + 'static {
    /// Who can see it.
    fn scope(&self) -> StoreScope;

    /// Makes a connection for one task. Whatever must be opened is opened at its first use, and again
    /// after an error.
    fn connect(self: Arc<Self>) -> Box<dyn Connection>;
}

/// Who can see a store.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum StoreScope {
    /// One process, while it lives.
    Memory,
    /// One process at a time, on one machine.
    File,
    /// Every machine.
    Network,
}

/// What the methods of a [`Connection`] return.
pub type Reply<'a, T> = Pin<Box<dyn Future<Output = Result<T, StoreError>> + Send + 'a>>;

/// One task's way to the tables of a [`Backend`].
///
/// An error of the kind [`Unavailable`](super::StoreErrorKind::Unavailable) is tried again, so a write
/// that returns it may or may not have happened. Any other stops the task. A reply may be dropped at
/// any point.
pub trait Connection: Send + Sync {
    /// The rows of a component's table whose keys are in `range`, in the order of their bytes. It
    /// changes nothing, and a table that does not exist has no rows.
    fn read<'a>(&'a mut self, component: &'a str, range: KeyRange) -> Reply<'a, Rows>;

    /// Makes all of `write`'s changes durable, or none if it is [refused](Write::refusal). No other
    /// write may come between that test and the changes.
    fn write<'a>(&'a mut self, component: &'a str, write: Write) -> Reply<'a, Written>;

    /// The components that have tables, for the command `state`. Without this, that shows only those that the
    /// topology has now.
    fn components(&mut self) -> Reply<'_, Vec<String>> {
        Box::pin(async { Ok(Vec::new()) })
    }

    /// The content of the row with the empty key, which is empty if there is none.
    #[doc(hidden)]
    fn header<'a>(&'a mut self, component: &'a str) -> Reply<'a, Vec<u8>> {
        Box::pin(async {
            let rows = self
                .read(component, KeyRange(Section::Row(HEADER_KEY.to_vec())))
                .await?;
            Ok(rows
                .iter()
                .flat_map(|(_, header)| header)
                .copied()
                .collect())
        })
    }
}

/// The keys that one read asks for.
#[derive(Clone, Debug)]
pub struct KeyRange(pub(super) Section);

impl KeyRange {
    /// The lowest key, which may be empty, and the first that is too high.
    pub fn bounds(&self) -> Range<Vec<u8>> {
        self.0.keys()
    }
}

/// Changes that hold only if some rows are as the task expects.
#[derive(Debug)]
pub struct Write {
    pub(super) header: Swap,
    /// The task's count of commits.
    pub(super) count: Option<Swap>,
    pub(super) changes: Arc<Rows>,
}

/// A row's new content, and what it must have had. An absent row is empty.
#[derive(Debug, Default)]
pub(super) struct Swap {
    pub(super) key: Vec<u8>,
    pub(super) expected: Vec<u8>,
    pub(super) content: Vec<u8>,
}

impl Write {
    /// The keys of the rows that [`refusal`](Self::refusal) looks at.
    pub fn conditions(&self) -> impl Iterator<Item = &[u8]> {
        self.swapped().map(|(key, _)| key)
    }

    /// What to reply instead of writing, if the rows are not as expected. `found` gives the content of
    /// a key, which is empty for an absent row.
    ///
    /// # Errors
    /// Those of `found`.
    pub fn refusal<E>(
        &self,
        found: impl Fn(&[u8]) -> Result<Vec<u8>, E>,
    ) -> Result<Option<Written>, E> {
        let header = found(&self.header.key)?;
        let (count, expected) = match &self.count {
            Some(swap) => (found(&swap.key)?, &*swap.expected),
            None => (Vec::new(), &[][..]),
        };
        let is_refused = header != self.header.expected || count != expected;
        Ok(is_refused.then_some(Written::Refused(Refusal { header, count })))
    }

    /// Each key with its new content. An empty content deletes the row, and no key comes twice.
    pub fn changes(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        self.swapped().chain(self.changes.iter())
    }

    pub(super) fn swapped(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        let swaps = std::iter::once(&self.header).chain(&self.count);
        swaps.map(|swap| (&*swap.key, &*swap.content))
    }
}

/// What became of a [`Write`].
#[derive(Debug)]
#[non_exhaustive]
pub enum Written {
    /// All of its changes are durable.
    Done,
    /// Nothing has changed. [`Write::refusal`] makes this.
    Refused(Refusal),
}

/// What a refused [`Write`] has found in the rows of its conditions.
#[derive(Debug)]
pub struct Refusal {
    pub(super) header: Vec<u8>,
    pub(super) count: Vec<u8>,
}
