//! Reading a task's windows of tuples back from the rows of their [`Journal`].

use std::collections::HashMap;
use std::hash::Hash;

use indexmap::IndexMap;
use tokio::task::coop::consume_budget;

use super::journal::{Journal, Place, name_of_task, signatures, stream_of};
use super::operator::whole_task;
use super::rules::WindowRules;
use crate::error::Result;
use crate::graph::{Conversion, Grouping, InputKey, KeyBytes, Timing};
use crate::runtime::task::Task;
use crate::store::StoreErrorKind::WrongType;
use crate::store::{
    Contents, RowKind, Rows, Session, StoreError, TaskTime, hashes_of, keep_second, rest_of,
};
use crate::tuple::key::{hash_of_bytes, task_of_hash};

pub(super) struct StoredTuple<T> {
    pub(super) tuple: T,
    pub(super) time: i64,
    pub(super) serial: u64,
    pub(super) input: usize,
}

/// One key's tuples, in order. Its place counts the first of them, which have been in a window.
pub(super) struct StoredKey<T> {
    pub(super) tuples: Vec<StoredTuple<T>>,
    pub(super) place: Option<Place>,
}

pub(super) struct Restored<K, T> {
    pub(super) keys: Vec<(K, StoredKey<T>)>,
    pub(super) time: Option<TaskTime>,
    pub(super) next_serial: u64,
    pub(super) journal: Journal<K>,
}

/// A tuple's row.
struct Row<'a> {
    /// The key or task that it is filed under.
    name: &'a [u8],
    serial: u64,
    time: i64,
    input: usize,
    encoded: &'a [u8],
}

pub(super) async fn restore<K: InputKey + Clone + Eq + Hash + Sync, T: Send + 'static>(
    task: &Task,
    rules: &WindowRules,
) -> Result<Restored<K, T>> {
    let (mut session, _) =
        Session::open::<(), ()>(task.as_owner(), Contents::Inputs, None, keep_second).await?;
    let (index, tasks, is_whole_task) = (
        task.context.task_index(),
        task.context.task_count(),
        whole_task::<K>().is_some(),
    );
    let (own, all) = (hashes_of(index, tasks), hashes_of(0, 1));
    let places = session
        .read_rows(
            RowKind::Buffer,
            if is_whole_task {
                all.clone()
            } else {
                own.clone()
            },
        )
        .await?;
    let is_of_other_tasks =
        |(key, _): (&[u8], _)| !rest_of(key).starts_with(&name_of_task(tasks, 0)[..8]);
    let is_dealt_again = is_whole_task && places.iter().any(is_of_other_tasks);
    let inputs = session
        .read_rows(RowKind::Input, if is_dealt_again { all } else { own })
        .await?;
    let time = session.read_time().await?;
    let mut stale = Rows::default();
    if is_dealt_again && index == 0 {
        places
            .iter()
            .chain(inputs.iter())
            .for_each(|(key, _)| stale.delete(key));
    }
    let read = async {
        let rows = parse(&inputs, &signatures(task))?;
        let places = parse_places(&places, rules)?;
        let next_serial = rows
            .iter()
            .map(|row| row.serial + 1)
            .chain(places.values().map(|it| it.unseen_serial))
            .max()
            .unwrap_or(0);
        let journal = Journal::new(task, is_whole_task, next_serial, stale, time);
        // This host's clock may be behind the one that stamped them, and tuples must stay in order.
        let time = match task.setup.spec().timing {
            Timing::None => rows
                .iter()
                .map(|row| row.time)
                .max()
                .map(|watermark| TaskTime {
                    watermark,
                    closed: watermark,
                }),
            _ => time,
        };
        let mut restored = Restored {
            keys: Vec::new(),
            time,
            next_serial,
            journal,
        };
        match whole_task::<K>().filter(|_| is_dealt_again) {
            Some(key) => restored.deal(key, &rows, &places, task).await?,
            None => restored.group(&rows, &places, task).await?,
        }
        Ok(restored)
    };
    let restored = read.await.map_err(|error| session.named(error))?;
    task.lend_session(session);
    Ok(restored)
}

/// Gives the rows of each name in the order of their times.
fn parse<'a>(rows: &'a Rows, signatures: &[u32]) -> Result<Vec<Row<'a>>, StoreError> {
    let parts = |key: &'a [u8], content: &'a [u8]| {
        let (signature, rest) = content.split_first_chunk()?;
        Some((
            rest_of(key).split_last_chunk()?,
            signature,
            rest.split_first_chunk()?,
        ))
    };
    let each = rows.iter().map(|(key, content)| {
        let ((name, serial), signature, (time, encoded)) = parts(key, content)
            .ok_or_else(|| StoreError::damaged("the row of a tuple is cut short"))?;
        let input = signatures
            .iter()
            .position(|own| own.to_le_bytes() == *signature);
        let input = input.ok_or_else(|| {
            unusable("of a stream that it no longer takes, or whose fields have changed")
        })?;
        Ok(Row {
            name,
            serial: u64::from_be_bytes(*serial),
            time: i64::from_le_bytes(*time),
            input,
            encoded,
        })
    });
    let mut rows = each.collect::<Result<Vec<_>, _>>()?;
    for same in rows.chunk_by_mut(|a, b| a.name == b.name) {
        same.sort_by_key(|row| row.time);
    }
    Ok(rows)
}

fn parse_places<'a>(
    rows: &'a Rows,
    rules: &WindowRules,
) -> Result<HashMap<&'a [u8], Place>, StoreError> {
    let each = rows.iter().map(|(key, content)| {
        let place: Place = serde_json::from_slice(content).map_err(StoreError::damaged)?;
        match place.form == rules.form || place.previous.end == 0 {
            true => Ok((
                rest_of(key),
                Place {
                    form: rules.form,
                    ..place
                },
            )),
            false => Err(unusable(format_args!("of another shape, {:?}", place.form))),
        }
    });
    each.collect()
}

fn unusable(how: impl std::fmt::Display) -> StoreError {
    let problem = format!(
        "holds open windows {how}: let the topology drain as it was, or give the bolt a new id"
    );
    StoreError::new(WrongType, problem)
}

impl Row<'_> {
    /// Gives the bolt's input, and its key.
    fn decode<K: InputKey, T: 'static>(
        &self,
        task: &Task,
    ) -> Result<(Option<K>, StoredTuple<T>), StoreError> {
        let unreadable = |cause: &dyn std::fmt::Display| {
            unusable(format_args!("with a tuple that cannot be read ({cause})"))
        };
        let (stream, subscription) = (
            stream_of(task, self.input).1,
            &task.setup.spec().inputs[self.input],
        );
        let (mut batch, mut rest) = (stream.codec.writer(&stream.fields, 1), self.encoded);
        batch
            .push_encoded(&mut rest, 1, None)
            .map_err(|error| unreadable(&error))?;
        if !rest.is_empty() {
            return Err(unreadable(&"its fields have other types"));
        }
        let batch = batch.finish();
        let key = K::read(subscription, &batch, task.context.task_count())
            .pop()
            .and_then(Result::ok);
        let (conversion, mut problem) = (subscription.conversion.as_ref(), String::new());
        let mut records = match conversion.and_then(|typed| typed.downcast_ref::<Conversion<T>>()) {
            Some(conversion) => conversion.apply(batch, &mut |_, _, cause| problem = cause),
            None => batch.into_records(),
        };
        let (tuple, _) = records.pop().ok_or_else(|| unreadable(&problem))?;
        Ok((
            key,
            StoredTuple {
                tuple,
                time: self.time,
                serial: self.serial,
                input: self.input,
            },
        ))
    }

    /// Whether it would go to this task now, if that has one key for all its tuples.
    fn is_for(&self, task: &Task, grouped_by: Option<KeyBytes>) -> bool {
        let (index, tasks) = (task.context.task_index(), task.context.task_count());
        let former = self
            .name
            .last_chunk()
            .map_or(0, |index| u64::from_be_bytes(*index)) as usize;
        match task.setup.spec().inputs[self.input].grouping {
            Grouping::All => former == 0,
            Grouping::Global => index == 0,
            Grouping::Fields(_) => {
                task_of_hash(
                    grouped_by
                        .and_then(|key| hash_of_bytes(&key.0).ok())
                        .unwrap_or(0),
                    tasks,
                ) == index
            }
            _ => former % tasks == index,
        }
    }
}

impl<K: InputKey + Clone + Eq + Hash + Sync, T: Send + 'static> Restored<K, T> {
    async fn group(
        &mut self,
        rows: &[Row<'_>],
        places: &HashMap<&[u8], Place>,
        task: &Task,
    ) -> Result<(), StoreError> {
        let mut keys = IndexMap::<K, StoredKey<T>>::new();
        for row in rows {
            let (key, tuple) = row.decode::<K, T>(task)?;
            let key = whole_task::<K>()
                .cloned()
                .or(key)
                .ok_or_else(|| unusable("whose keys cannot be read"))?;
            if whole_task::<K>().is_none() && key.to_bytes().is_ok_and(|bytes| bytes != row.name) {
                return Err(unusable("that were grouped by another key"));
            }
            let first = || StoredKey {
                tuples: Vec::new(),
                place: places.get(row.name).cloned(),
            };
            keys.entry(key).or_insert_with(first).tuples.push(tuple);
            consume_budget().await;
        }
        let fits = |own: &StoredKey<T>| {
            own.place.as_ref().is_none_or(|it| {
                it.previous.start.max(it.released) <= it.previous.end
                    && it.previous.end <= own.tuples.len()
            })
        };
        if !keys.values().all(fits) {
            return Err(StoreError::damaged("a window has lost some of its tuples"));
        }
        self.keys = keys.into_iter().collect();
        Ok(())
    }

    /// Takes this task's share of the tuples that another number of tasks has left, as new ones.
    async fn deal(
        &mut self,
        key: &K,
        rows: &[Row<'_>],
        places: &HashMap<&[u8], Place>,
        task: &Task,
    ) -> Result<(), StoreError> {
        let mut place = places
            .values()
            .max_by_key(|place| place.previous_end)
            .cloned();
        place
            .iter_mut()
            .for_each(|place| (place.previous, place.released) = (0..0, 0));
        let mut share = Vec::new();
        for same in rows.chunk_by(|a, b| a.name == b.name) {
            for (index, row) in same.iter().enumerate() {
                let (grouped_by, tuple) = row.decode::<KeyBytes, T>(task)?;
                if let (true, Some(place), Some(former)) = (
                    row.is_for(task, grouped_by),
                    &mut place,
                    places.get(row.name),
                ) {
                    place.previous.start += usize::from(index < former.previous.start);
                    place.previous.end += usize::from(index < former.previous.end);
                    place.released += usize::from(index < former.released);
                    share.push((index >= former.previous.end, tuple, row.encoded));
                }
                consume_budget().await;
            }
        }
        share.sort_by_key(|(is_unseen, tuple, _)| (*is_unseen, tuple.time));
        if let Some(place) = &mut place {
            place.unseen_serial = self.next_serial + place.previous.end as u64;
        }
        let mut tuples = Vec::with_capacity(share.len());
        for (_, tuple, encoded) in share {
            self.journal
                .note_added(key, (self.next_serial, tuple.time), tuple.input, encoded);
            tuples.push(StoredTuple {
                serial: self.next_serial,
                ..tuple
            });
            self.next_serial += 1;
        }
        self.keys.push((key.clone(), StoredKey { tuples, place }));
        Ok(())
    }
}
