//! Rows of bytes, packed so that a million of them are a few allocations.

use super::error::StoreError;
use super::layout::{RowKind, hashed_key};

/// A page is sent to a server in one request, which must be short for both sides.
pub(super) const PAGE_BYTES: usize = 256 << 10;

/// Keys with their contents, as a [`Connection`](super::Connection) reads them. Collect it from pairs.
#[derive(Debug, Default)]
pub struct Rows {
    /// Each key and each content follows its length, as four bytes in little-endian order. An empty
    /// content stands for a row that is deleted.
    pages: Vec<Vec<u8>>,
    bytes: usize,
}

impl Rows {
    /// Neither part may be longer than `u32::MAX`.
    pub(super) fn push(&mut self, key: &[u8], content: &[u8]) {
        let size = 8 + key.len() + content.len();
        if (self.pages.last()).is_none_or(|page| page.len() + size > PAGE_BYTES) {
            self.pages.push(Vec::new());
        }
        let page = self.pages.last_mut().expect("there is a page");
        for part in [key, content] {
            page.extend((part.len() as u32).to_le_bytes());
            page.extend(part);
        }
        self.bytes += size;
    }

    pub(crate) fn push_of(&mut self, kind: RowKind, hash: u64, rest: &[u8], content: &[u8]) {
        self.push(&hashed_key(kind as u8, hash, rest), content);
    }

    pub(crate) fn delete(&mut self, key: &[u8]) {
        self.push(key, &[]);
    }

    pub(super) fn push_page(&mut self, page: Vec<u8>) {
        self.bytes += page.len();
        self.pages.push(page);
    }

    pub(super) fn pages(&self) -> &[Vec<u8>] {
        &self.pages
    }

    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.bytes == 0
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        self.pages.iter().flat_map(|page| {
            let mut rest = &page[..];
            std::iter::from_fn(move || Some((take_part(&mut rest)?, take_part(&mut rest)?)))
        })
    }

    /// The rows in the order of their keys. Of several with one key, the first counts.
    #[cfg(any(feature = "redb", feature = "redis"))]
    pub(super) fn sorted(&self) -> Vec<(&[u8], &[u8])> {
        let mut rows = Vec::from_iter(self.iter());
        rows.sort_by_key(|&(key, _)| key);
        rows.dedup_by_key(|&mut (key, _)| key);
        rows
    }

    /// The number in the row `key`, or 0 without that row.
    pub(super) fn number_at(&self, key: &[u8]) -> Result<u64, StoreError> {
        let row = self.iter().find(|(own, _)| *own == key);
        parse_number(row.map_or(&[], |(_, content)| content))
    }
}

impl<K: AsRef<[u8]>, C: AsRef<[u8]>> FromIterator<(K, C)> for Rows {
    fn from_iter<I: IntoIterator<Item = (K, C)>>(all: I) -> Self {
        let mut rows = Self::default();
        for (key, content) in all {
            rows.push(key.as_ref(), content.as_ref());
        }
        rows
    }
}

fn take_part<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let (length, tail) = rest.split_first_chunk()?;
    let part;
    (part, *rest) = tail.split_at_checked(u32::from_le_bytes(*length) as usize)?;
    Some(part)
}

/// Reads a count of commits. An absent row, which is empty, counts none.
pub(super) fn parse_number(content: &[u8]) -> Result<u64, StoreError> {
    let unreadable = |error| StoreError::damaged(format_args!("a count of commits: {error}"));
    match content {
        [] => Ok(0),
        _ => serde_json::from_slice(content).map_err(unreadable),
    }
}
