//! What has changed in a task's windows of tuples since the last checkpoint.
//!
//! Each tuple has a row, in the encoding of its stream, from the first checkpoint that finds it until
//! its last window is gone. Each key that has had a window also has a row with its [`Place`].

use std::hash::Hash;
use std::ops::Range;

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::rules::ResolvedShape;
use crate::channel::{Batch, EncodeError};
use crate::graph::{InputKey, StreamSpec};
use crate::runtime::task::Task;
use crate::store::{RowKind, Rows, TaskTime, format, hashes_of};
use crate::tuple::ValueError;
use crate::tuple::key::hash_of_bytes;

/// Where a key's windows fall among its tuples, which are in the order of their times and serials. It
/// is stored, so its names must stay.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Place {
    pub(super) form: ResolvedShape,
    pub(super) previous: Range<usize>,
    pub(super) previous_end: i64,
    pub(super) released: usize,
    pub(super) unseen_serial: u64,
    pub(super) shown: Option<Range<i64>>,
    pub(super) is_reopened: bool,
}

pub(super) fn stream_of(task: &Task, input: usize) -> (&str, &StreamSpec) {
    let input = &task.setup.spec().inputs[input];
    let source = &task.setup.topology.components()[input.source];
    (&source.id, &source.streams[input.stream])
}

/// Names each subscription in a way that holds for as long as its tuples can be decoded.
pub(super) fn signatures(task: &Task) -> Vec<u32> {
    let each = (0..task.setup.spec().inputs.len()).map(|input| {
        let (source, stream) = stream_of(task, input);
        let names = Vec::from_iter([source, &stream.id].into_iter().chain(stream.fields.iter()));
        xxh3_64(names.join("\0").as_bytes()) as u32
    });
    each.collect()
}

/// The tuples of the batch that is being executed, before their conversion to the bolt's input.
#[derive(Default)]
pub(super) struct EncodedBatch {
    bytes: Vec<u8>,
    tuples: Vec<Result<Range<usize>, ValueError>>,
}

impl EncodedBatch {
    pub(super) fn fill(&mut self, batch: &Batch, input: usize, task: &Task) {
        let reader = stream_of(task, input).1.codec.reader(batch);
        self.bytes.clear();
        self.tuples.clear();
        for index in 0..batch.len() {
            let start = self.bytes.len();
            self.tuples.push(
                match reader
                    .encode(index..index + 1, &mut self.bytes, usize::MAX, 1 << 31)
                    .1
                {
                    None => Ok(start..self.bytes.len()),
                    Some(EncodeError::Invalid(error)) => Err(error),
                    Some(EncodeError::TooLarge(bytes)) => {
                        Err(ValueError::new(format_args!("it takes {bytes} bytes")))
                    }
                },
            );
        }
    }

    /// The tuple that has `left` after it. If one before them could not be converted, the epoch has failed.
    pub(super) fn before_last(&self, left: usize) -> Result<&[u8], &ValueError> {
        match self.tuples.iter().nth_back(left) {
            Some(tuple) => tuple.as_ref().map(|range| &self.bytes[range.clone()]),
            None => Ok(&[]),
        }
    }
}

pub(super) struct Journal<K> {
    task: Task,
    /// Whether the task has one key for all its tuples, so that its rows are filed under the task.
    is_whole_task: bool,
    signatures: Vec<u32>,
    /// The tuples from the serial `first_new` on, unless they are gone already.
    new: Vec<Option<(K, Range<usize>)>>,
    first_new: u64,
    contents: Vec<u8>,
    /// The keys whose places have changed, with the serials of their stored tuples that are gone.
    changed: HashMap<K, Vec<u64>>,
    /// The keys that have a place in the store. Many others come and go between two checkpoints.
    pub(super) placed: HashSet<K>,
    /// The deletions of rows that other tasks have left.
    stale: Rows,
    stored_time: Option<TaskTime>,
}

/// What a task's rows are filed under if it has one key.
pub(super) fn name_of_task(tasks: usize, index: usize) -> Vec<u8> {
    [tasks as u64, index as u64].map(u64::to_be_bytes).concat()
}

impl<K: InputKey + Clone + Eq + Hash> Journal<K> {
    pub(super) fn new(
        task: &Task,
        is_whole_task: bool,
        first_new: u64,
        stale: Rows,
        time: Option<TaskTime>,
    ) -> Self {
        Self {
            task: task.clone(),
            is_whole_task,
            signatures: signatures(task),
            new: Vec::new(),
            first_new,
            contents: Vec::new(),
            changed: HashMap::default(),
            placed: HashSet::default(),
            stale,
            stored_time: time,
        }
    }

    pub(super) fn note_added(
        &mut self,
        key: &K,
        (serial, time): (u64, i64),
        input: usize,
        encoded: &[u8],
    ) {
        let start = self.contents.len();
        self.contents.extend(self.signatures[input].to_le_bytes());
        self.contents.extend(time.to_le_bytes());
        self.contents.extend(encoded);
        self.new.resize((serial - self.first_new) as usize, None);
        self.new
            .push(Some((key.clone(), start..self.contents.len())));
        // Its place tells a later run how many tasks there were.
        if self.is_whole_task {
            self.note_changed(key, []);
        }
    }

    pub(super) fn note_changed(&mut self, key: &K, dropped: impl IntoIterator<Item = u64>) {
        let gone = match self.changed.get_mut(key) {
            Some(gone) => gone,
            None => self.changed.entry(key.clone()).or_default(),
        };
        for serial in dropped {
            match serial.checked_sub(self.first_new) {
                None => gone.push(serial),
                Some(index) => self.new[index as usize] = None,
            }
        }
    }

    fn filed_under(&self, key: &K) -> Result<(u64, Vec<u8>), ValueError> {
        let (index, tasks) = (
            self.task.context.task_index(),
            self.task.context.task_count(),
        );
        if self.is_whole_task {
            return Ok((*hashes_of(index, tasks).start(), name_of_task(tasks, index)));
        }
        let bytes = key.to_bytes()?;
        Ok((hash_of_bytes(&bytes)?, bytes))
    }

    /// `place_of` gives the place of a key, if it needs one. `next_serial` is that of the next tuple.
    pub(super) async fn take_changes(
        &mut self,
        mut place_of: impl FnMut(&K, bool) -> Option<Place> + Send,
        next_serial: u64,
        time: Option<TaskTime>,
    ) -> Result<Rows, ValueError> {
        let mut changes = std::mem::take(&mut self.stale);
        let contents = std::mem::take(&mut self.contents);
        let serials = std::mem::replace(&mut self.first_new, next_serial)..;
        for (serial, new) in serials.zip(std::mem::take(&mut self.new)) {
            let (before, Some((key, content))) = (changes.bytes(), new) else {
                continue;
            };
            let (hash, mut name) = self.filed_under(&key)?;
            name.extend(serial.to_be_bytes());
            changes.push_of(RowKind::Input, hash, &name, &contents[content]);
            format::yield_while_encoding(before, &changes).await;
        }
        for (key, gone) in std::mem::take(&mut self.changed) {
            let place = place_of(&key, self.is_whole_task).map(|place| serde_json::to_vec(&place));
            let was_placed = match place {
                Some(_) => !self.placed.insert(key.clone()),
                None => self.placed.remove(&key),
            };
            if place.is_none() && !was_placed && gone.is_empty() {
                tokio::task::coop::consume_budget().await;
                continue;
            }
            let (hash, name) = self.filed_under(&key)?;
            let place = place.transpose().map_err(ValueError::new)?;
            changes.push_of(RowKind::Buffer, hash, &name, &place.unwrap_or_default());
            for serial in gone {
                changes.push_of(
                    RowKind::Input,
                    hash,
                    &[&name[..], &serial.to_be_bytes()].concat(),
                    &[],
                );
                tokio::task::coop::consume_budget().await;
            }
            tokio::task::coop::consume_budget().await;
        }
        if let Some(time) = time.filter(|_| std::mem::replace(&mut self.stored_time, time) != time)
        {
            time.push(
                &mut changes,
                self.task.context.task_index(),
                self.task.context.task_count(),
            );
        }
        Ok(changes)
    }
}
