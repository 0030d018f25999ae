//! The stored form of a component's state, the same in every store. docs/state.md describes it.
//!
//! A component has one table of bytes: a header, a count of commits for each task, and entries.
//! An entry holds a key and its value, each encoded as a [`Value`].

use std::any::type_name;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::bounds::{StateKey, StateValue};
use super::error::StoreError;
use super::error::StoreErrorKind::{NewerFormat, WrongType};
use super::layout::{entry_key, is_entry_of_format_1, written_in};
use super::rows::Rows;
use crate::channel::Attempt;
use crate::tuple::key::{is_reordered_set, write_bytes_of};
use crate::tuple::{Value, ValueError, encode_key, encode_readable};

const VERSION: u64 = 2;
/// Growing a buffer takes a lock of the allocator, where making a small one does not.
const USUAL_BYTES: usize = 256;

/// What a component keeps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Contents {
    /// The values of a stateful bolt.
    Keyed,
    /// The open windows of a fold.
    Windows,
    /// The [`Versioned`] values of a transactional bolt.
    Transactional,
    /// Where the coordinator of a batch spout stands.
    Position,
    /// The tuples in the open windows of a windowed bolt or a join.
    Inputs,
    /// The positions of a spout.
    Source,
    /// What a sink has yet to publish.
    Output,
    /// The number of the last checkpoint.
    Checkpoints,
}

impl Contents {
    pub(super) fn in_words(self) -> &'static str {
        match self {
            Self::Keyed => "keyed state",
            Self::Windows => "open windows",
            Self::Transactional => "transactional state",
            Self::Position => "the position of a batch spout",
            Self::Inputs => "the tuples of open windows",
            Self::Source => "the positions of a spout",
            Self::Output => "the output of a sink",
            Self::Checkpoints => "the number of a checkpoint",
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Header {
    format: u64,
    pub(super) contents: Contents,
    /// The names of the types that last wrote, such as `String -> u64`.
    pub(super) types: String,
    /// For each task of the component, the token of the one instance that may commit.
    owners: Vec<Option<u64>>,
    /// Counts the versions of this header, so that none comes twice.
    turn: u64,
    /// The era of the batches or checkpoints that it has had.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) era: Option<u64>,
    /// Under checkpoints, the latest attempt that has used it. Earlier ones may not.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) attempt: Option<u64>,
}

impl Header {
    pub(super) fn new<K, V>(contents: Contents) -> Self {
        Self {
            format: VERSION,
            contents,
            types: types::<K, V>(),
            owners: Vec::new(),
            turn: 0,
            era: None,
            attempt: None,
        }
    }

    pub(super) fn parse(bytes: &[u8]) -> Result<Self, StoreError> {
        #[derive(Deserialize)]
        struct AnyVersion {
            format: u64,
        }
        let unreadable = |error| StoreError::damaged(format_args!("its header: {error}"));
        let AnyVersion { format } = serde_json::from_slice(bytes).map_err(unreadable)?;
        if format > VERSION {
            let problem = format!("has format {format}, and this release reads up to {VERSION}");
            return Err(StoreError::new(NewerFormat, problem));
        }
        serde_json::from_slice(bytes).map_err(unreadable)
    }

    pub(super) fn is_current(&self) -> bool {
        self.format == VERSION
    }

    /// The header that starts a migration. It unseats every owner.
    pub(super) fn upgraded(mut self) -> Vec<u8> {
        (self.format, self.owners) = (VERSION, Vec::new());
        self.next_version()
    }

    pub(super) fn has_owners(&self) -> bool {
        !self.owners.is_empty()
    }

    pub(super) fn has_types<K, V>(&self) -> bool {
        self.types == types::<K, V>()
    }

    /// The header to write in place of `self`.
    pub(super) fn next_version(&self) -> Vec<u8> {
        let turn = self.turn.wrapping_add(1);
        let next = Self {
            turn,
            ..self.clone()
        };
        serde_json::to_vec(&next).expect("a header has only strings and numbers")
    }

    /// Carries on from the stored header.
    pub(super) fn inherit(&mut self, stored: Self) {
        (self.owners, self.turn, self.era) = (stored.owners, stored.turn, stored.era);
        self.attempt = stored.attempt;
    }

    /// Ties it to an attempt at a checkpoint, and unseats the owners of earlier ones.
    pub(super) fn enter(&mut self, attempt: Attempt) -> Result<(), StoreError> {
        if *self.era.get_or_insert(attempt.era) != attempt.era {
            let problem = "belongs to other checkpoints: the table of `~checkpoints` is missing or has been replaced";
            return Err(StoreError::new(WrongType, problem));
        }
        if self.attempt > Some(attempt.id) {
            return Err(StoreError::fenced());
        }
        if self.attempt.replace(attempt.id) != Some(attempt.id) {
            self.owners.clear();
        }
        Ok(())
    }

    /// Another number of tasks moves the keys, so it unseats every owner.
    pub(super) fn set_owner(&mut self, token: u64, task: usize, tasks: usize) {
        if self.owners.len() != tasks {
            self.owners = vec![None; tasks];
        }
        self.owners[task] = Some(token);
    }

    pub(super) fn is_owner(&self, token: u64) -> bool {
        self.owners.contains(&Some(token))
    }

    pub(super) fn expect(&self, contents: Contents) -> Result<(), StoreError> {
        if self.contents == contents {
            return Ok(());
        }
        let (held, wanted) = (self.contents.in_words(), contents.in_words());
        let problem = format!("holds {held}, not {wanted}");
        Err(StoreError::new(WrongType, problem))
    }
}

/// Without the paths, which change when code is moved.
fn types<K, V>() -> String {
    let full = format!("{} -> {}", type_name::<K>(), type_name::<V>());
    let paths = full.split_inclusive(|c: char| !(c.is_alphanumeric() || c == '_' || c == ':'));
    paths.filter_map(|path| path.rsplit("::").next()).collect()
}

/// Adds the change that writes an entry, or without a value deletes it.
pub(crate) fn push_change<K: Serialize, V: Serialize + DeserializeOwned>(
    changes: &mut Rows,
    key: &K,
    value: Option<&V>,
) -> Result<(), ValueError> {
    push_row(changes, &key_of(key)?, key, value)
}

pub(super) fn push_row<V: Serialize + DeserializeOwned>(
    changes: &mut Rows,
    filed_under: &[u8],
    key: &impl Serialize,
    value: Option<&V>,
) -> Result<(), ValueError> {
    let mut content = Vec::with_capacity(USUAL_BYTES);
    if let Some(value) = value {
        encode_key(key, &mut content)?;
        encode_readable::<V>(value, &mut content)?;
    }
    if u32::try_from(filed_under.len().max(content.len())).is_err() {
        return Err(ValueError::new("an entry is over 4 GiB"));
    }
    changes.push(filed_under, &content);
    Ok(())
}

/// Lets other tasks run between changes: after some rows, and after fewer if they are large.
pub(crate) async fn yield_while_encoding(bytes_before: usize, changes: &Rows) {
    const BYTES_PER_TURN: usize = 32 << 10;
    if bytes_before / BYTES_PER_TURN != changes.bytes() / BYTES_PER_TURN {
        tokio::task::yield_now().await;
    }
    tokio::task::coop::consume_budget().await;
}

/// The key of the row that `key` is written to.
pub(super) fn key_of(key: &impl Serialize) -> Result<Vec<u8>, ValueError> {
    let own = canonical(key)?;
    entry_key(&own, &own)
}

pub(crate) fn canonical(value: &impl Serialize) -> Result<Vec<u8>, ValueError> {
    let mut bytes = Vec::with_capacity(USUAL_BYTES);
    write_bytes_of(value, &mut bytes)?;
    Ok(bytes)
}

/// A decoded entry.
pub(super) struct Row<K, V> {
    pub(super) key: K,
    pub(super) value: V,
    /// The key of its row, or for a row of format 1 the key that it moves to.
    pub(super) filed_under: Vec<u8>,
    /// Whether those bytes have a hash set of the key in another order than it is written in.
    pub(super) is_misfiled: bool,
}

/// Decodes entries of either format.
///
/// A type may change as far as serde can read its old form. One with another name must also lose
/// nothing, or any struct of optional fields would pass for any other.
pub(super) fn decode<'a, K: StateKey, V: StateValue>(
    header: &Header,
    rows: impl Iterator<Item = (&'a [u8], &'a [u8])>,
) -> Result<Vec<Row<K, V>>, StoreError> {
    let own_types = types::<K, V>();
    let wrong_type = |cause: ValueError| {
        let problem = match header.types == own_types {
            true => format!("holds an older form of `{own_types}`: {cause}"),
            false => format!("holds `{}`, not `{own_types}`: {cause}", header.types),
        };
        StoreError::new(WrongType, problem)
    };
    let mut entries = Vec::new();
    for (row_key, row) in rows {
        let written = written_in(row_key);
        let (key, value) = split(row).map_err(StoreError::damaged)?;
        let original = (header.types != own_types).then(|| value.clone());
        let key: K = key.into_serde().map_err(wrong_type)?;
        let own_bytes = canonical(&key).map_err(wrong_type)?;
        let is_misfiled = own_bytes != written;
        // A key that changed its bytes would be routed to one task and loaded by another.
        if is_misfiled && !is_reordered_set(&key, written) {
            return Err(wrong_type(ValueError::new("a key would change")));
        }
        let filed_under = entry_key(&own_bytes, written).map_err(StoreError::damaged)?;
        if filed_under != row_key && !is_entry_of_format_1(row_key) {
            return Err(StoreError::damaged("an entry is filed under another hash"));
        }
        let value: V = value.into_serde().map_err(wrong_type)?;
        if original.is_some_and(|original| !is_unchanged(&original, &value)) {
            return Err(wrong_type(ValueError::new("a value would change")));
        }
        entries.push(Row {
            key,
            value,
            filed_under,
            is_misfiled,
        });
    }
    Ok(entries)
}

fn is_unchanged(original: &Value, value: &impl Serialize) -> bool {
    let original = canonical(original);
    original == canonical(value) || original.is_ok_and(|bytes| is_reordered_set(value, &bytes))
}

pub(super) fn split(mut row: &[u8]) -> Result<(Value, Value), ValueError> {
    let pair = (Value::decode(&mut row)?, Value::decode(&mut row)?);
    match row {
        [] => Ok(pair),
        _ => Err(ValueError::new("bytes follow a value")),
    }
}

/// A value that may be absent. The list tells that from a value that is itself null.
type Maybe<V> = Option<(V,)>;

/// A value of a transactional bolt, as `[txid, value, before]`.
#[derive(Serialize, Deserialize)]
pub(crate) struct Versioned<V>(u64, Maybe<V>, Maybe<Maybe<V>>);

impl<V> Versioned<V> {
    pub(crate) fn new(txid: u64, value: Option<V>, before: Option<Option<V>>) -> Self {
        let before = before.map(|before| (before.map(|value| (value,)),));
        Self(txid, value.map(|value| (value,)), before)
    }

    /// The batch that last wrote it.
    pub(crate) fn txid(&self) -> u64 {
        self.0
    }

    /// `None` if that batch removed the key.
    pub(crate) fn value(&self) -> Option<&V> {
        self.1.as_ref().map(|(value,)| value)
    }

    pub(super) fn into_value(self) -> Option<V> {
        self.1.map(|(value,)| value)
    }

    /// In opaque state, what [`value`](Self::value) was before that batch.
    pub(crate) fn before(&self) -> Option<Option<&V>> {
        let (before,) = self.2.as_ref()?;
        Some(before.as_ref().map(|(value,)| value))
    }
}
