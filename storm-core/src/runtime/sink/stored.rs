//! A sink's rows in the store. `docs/checkpoints.md` describes them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::store::{RowKind, Rows, StoreError, rest_of};
use crate::tuple::Fields;

const PAGE_BYTES: usize = 128 << 10;

const PUBLISHED: u8 = b'm';
const PAGE: u8 = b'p';
const REFUSED: u8 = b'r';

/// A slot, a kind of row, an epoch and an index.
#[derive(Clone, Copy)]
pub(super) struct Key(u64, u8, u64, u64);

impl Key {
    pub(super) fn push(self, changes: &mut Rows, content: &[u8]) {
        let rest = [
            &self.0.to_be_bytes()[..],
            &[self.1],
            &self.2.to_be_bytes(),
            &self.3.to_be_bytes(),
        ];
        changes.push_of(RowKind::Output, 0, &rest.concat(), content);
    }

    fn parse(key: &[u8]) -> Option<Self> {
        let (slot, rest) = rest_of(key).split_first_chunk()?;
        let (kind, rest) = rest.split_first()?;
        let (epoch, index) = rest.split_first_chunk()?;
        let [slot, epoch, index] = [*slot, *epoch, index.try_into().ok()?].map(u64::from_be_bytes);
        Some(Self(slot, *kind, epoch, index))
    }
}

/// Encoded rows, in the order of their arrival.
#[derive(Default)]
pub(super) struct EncodedRows {
    pub(super) bytes: Vec<u8>,
    /// Where each row ends.
    pub(super) ends: Vec<usize>,
}

impl EncodedRows {
    pub(super) fn iter(&self) -> impl Iterator<Item = &[u8]> {
        let starts = std::iter::once(&0).chain(&self.ends);
        starts
            .zip(&self.ends)
            .map(|(start, end)| &self.bytes[*start..*end])
    }

    pub(super) fn push(&mut self, row: &[u8]) {
        self.bytes.extend(row);
        self.ends.push(self.bytes.len());
    }
}

/// The rows that one task has taken in one epoch.
pub(super) struct Output {
    pub(super) slot: u64,
    pub(super) epoch: u64,
    pub(super) rows: EncodedRows,
    /// How many pages the store has of them.
    pub(super) pages: u64,
}

/// A row that the target has refused, and that has yet to be emitted.
pub(super) struct Refused {
    pub(super) key: Key,
    pub(super) row: Vec<u8>,
    pub(super) reason: String,
}

/// Rows that have these fields. Only a refused row has a reason.
#[derive(Serialize, Deserialize)]
struct Page<'a> {
    #[serde(borrow)]
    fields: Vec<&'a str>,
    reason: &'a str,
    lengths: Vec<usize>,
}

fn encode(fields: &Fields, reason: &str, rows: &[&[u8]]) -> Vec<u8> {
    let page = Page {
        fields: fields.iter().collect(),
        reason,
        lengths: rows.iter().map(|row| row.len()).collect(),
    };
    let mut bytes = postcard::to_stdvec(&page).expect("a page has only strings and numbers");
    rows.iter().for_each(|row| bytes.extend(*row));
    bytes
}

impl Output {
    /// Adds the changes that store its rows, in place of any that are stored.
    pub(super) fn store(&mut self, fields: &Fields, changes: &mut Rows) {
        let (mut rows, mut pages) = (self.rows.iter().peekable(), 0);
        // An output whose rows were all refused keeps a page, until its marker is known to be written.
        while rows.peek().is_some() || pages == 0 {
            let mut bytes = 0;
            let mut page = Vec::new();
            while let Some(row) = rows.next_if(|_| bytes < PAGE_BYTES) {
                bytes += row.len() + 1;
                page.push(row);
            }
            Key(self.slot, PAGE, self.epoch, pages).push(changes, &encode(fields, "", &page));
            pages += 1;
        }
        drop(rows);
        self.delete_from(pages, changes);
    }

    /// Adds the changes that leave it `first` pages.
    pub(super) fn delete_from(&mut self, first: u64, changes: &mut Rows) {
        for page in first..std::mem::replace(&mut self.pages, first) {
            Key(self.slot, PAGE, self.epoch, page).push(changes, &[]);
        }
    }

    /// Adds the change that notes the epoch of the slot's marker.
    pub(super) fn note_published(&self, changes: &mut Rows) {
        Key(self.slot, PUBLISHED, 0, 0).push(changes, self.epoch.to_string().as_bytes());
    }

    /// Takes out the rows at `indices`, and adds the changes that store them as refused.
    pub(super) fn refuse(
        &mut self,
        indices: &[(usize, String)],
        fields: &Fields,
        changes: &mut Rows,
    ) -> Vec<Refused> {
        let (all, mut indices, mut refused) = (
            std::mem::take(&mut self.rows),
            indices.iter().peekable(),
            Vec::new(),
        );
        for (index, row) in all.iter().enumerate() {
            let Some((_, reason)) = indices.next_if(|(own, _)| *own == index) else {
                self.rows.push(row);
                continue;
            };
            // Each refusal leaves fewer rows, so this number is new.
            let key = Key(
                self.slot,
                REFUSED,
                self.epoch,
                (all.ends.len() - refused.len()) as u64,
            );
            key.push(changes, &encode(fields, reason, &[row]));
            refused.push(Refused {
                key,
                row: row.to_vec(),
                reason: reason.clone(),
            });
        }
        self.store(fields, changes);
        refused
    }
}

/// What the store has for the slots of one task.
#[derive(Default)]
pub(super) struct Loaded {
    /// For each slot, the epoch that its marker was last known to have.
    pub(super) published: BTreeMap<u64, u64>,
    pub(super) outputs: Vec<Output>,
    pub(super) refused: Vec<Refused>,
}

impl Loaded {
    pub(super) fn of(
        rows: &Rows,
        is_own: impl Fn(u64) -> bool,
        fields: &Fields,
    ) -> Result<Self, StoreError> {
        let mut loaded = Self::default();
        for (key, content) in rows.iter() {
            let key = Key::parse(key)
                .ok_or_else(|| StoreError::damaged("a sink's row has a wrong key"))?;
            match key {
                Key(slot, ..) if !is_own(slot) => {}
                Key(slot, PUBLISHED, ..) => {
                    _ = loaded.published.insert(
                        slot,
                        serde_json::from_slice(content).map_err(StoreError::damaged)?,
                    )
                }
                _ => loaded.add_page(key, content, fields)?,
            }
        }
        Ok(loaded)
    }

    fn add_page(&mut self, key: Key, content: &[u8], fields: &Fields) -> Result<(), StoreError> {
        let (page, mut bytes) =
            postcard::take_from_bytes::<Page<'_>>(content).map_err(StoreError::damaged)?;
        if !fields.iter().eq(page.fields.iter().copied()) {
            let problem = format!(
                "holds rows with the fields {:?} that are not published yet: run the program that wrote them once more",
                page.fields
            );
            return Err(StoreError::new(
                crate::store::StoreErrorKind::WrongType,
                problem,
            ));
        }
        let Key(slot, kind, epoch, _) = key;
        if kind == REFUSED {
            self.refused.push(Refused {
                key,
                row: bytes.to_vec(),
                reason: page.reason.to_owned(),
            });
            return Ok(());
        }
        let known = self
            .outputs
            .pop_if(|last| (last.slot, last.epoch) == (slot, epoch));
        let mut output = known.unwrap_or(Output {
            slot,
            epoch,
            rows: EncodedRows::default(),
            pages: 0,
        });
        for length in page.lengths {
            let row = bytes
                .split_off(..length)
                .ok_or_else(|| StoreError::damaged("a sink's page is cut short"))?;
            output.rows.push(row);
        }
        output.pages += 1;
        self.outputs.push(output);
        Ok(())
    }
}
