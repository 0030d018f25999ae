//! The rows that are about time: the timers of keys, and the watermarks of tasks.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::bounds::StateKey;
use super::error::StoreError;
use super::error::StoreErrorKind::WrongType;
use super::format::{canonical, push_row, split};
use super::layout::{hashes_of, timers_key, watermark_key};
use super::rows::Rows;
use crate::tuple::ValueError;

/// All that is due for one key at some time. It is stored, so its names must stay.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct StoredTimers {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) event: Vec<i64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) processing: Vec<i64>,
    /// When the value was last written, in the time that it expires by.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) written_in_event_time: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) written_in_processing_time: Option<i64>,
}

/// How far one task of a bolt with windows has come in event time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct TaskTime {
    pub(crate) watermark: i64,
    /// No window that has a time before this is retained.
    pub(crate) closed: i64,
}

/// It is stored, so its names must stay.
#[derive(Serialize, Deserialize)]
struct WatermarkRow {
    task: usize,
    tasks: usize,
    watermark: i64,
    closed: i64,
}

/// Adds the change that writes a key's timers, or without any deletes their row.
pub(crate) fn push_timers(
    changes: &mut Rows,
    key: &impl Serialize,
    timers: Option<&StoredTimers>,
) -> Result<(), ValueError> {
    push_row(changes, &timers_key(&canonical(key)?)?, key, timers)
}

pub(super) fn decode_timers<K: StateKey>(
    rows: &Rows,
) -> Result<Vec<(K, StoredTimers)>, StoreError> {
    let decode = |(_, row)| {
        let (key, timers) = split(row).map_err(StoreError::damaged)?;
        let wrong_type = |cause| {
            StoreError::new(
                WrongType,
                format!("holds timers for another type of key: {cause}"),
            )
        };
        Ok((
            key.into_serde().map_err(wrong_type)?,
            timers.into_serde().map_err(StoreError::damaged)?,
        ))
    };
    rows.iter().map(decode).collect()
}

impl TaskTime {
    /// With every window that has fired closed, if `is_final`.
    pub(crate) fn closed_if(self, is_final: bool) -> Self {
        Self {
            closed: if is_final {
                self.watermark
            } else {
                self.closed
            },
            ..self
        }
    }

    pub(crate) fn push(self, changes: &mut Rows, task: usize, tasks: usize) {
        let Self { watermark, closed } = self;
        let row = serde_json::to_vec(&WatermarkRow {
            task,
            tasks,
            watermark,
            closed,
        });
        changes.push(
            &watermark_key(task, tasks),
            &row.expect("it has only numbers"),
        );
    }

    /// The time that holds for all keys of a task. With another number of tasks that is the least of
    /// those which had some of its keys. Time never goes back, so the latest such time counts.
    pub(super) fn decode(
        rows: &Rows,
        task: usize,
        tasks: usize,
    ) -> Result<Option<Self>, StoreError> {
        let (own, mut by_count) = (
            hashes_of(task, tasks),
            BTreeMap::<usize, Vec<WatermarkRow>>::new(),
        );
        for (_, row) in rows.iter() {
            let row: WatermarkRow = serde_json::from_slice(row).map_err(StoreError::damaged)?;
            if row.task >= row.tasks {
                return Err(StoreError::damaged("a watermark belongs to no task"));
            }
            let hashes = hashes_of(row.task, row.tasks);
            if hashes.start() <= own.end() && own.start() <= hashes.end() {
                by_count.entry(row.tasks).or_default().push(row);
            }
        }
        let least = by_count.into_values().filter_map(|rows| {
            Some(Self {
                watermark: rows.iter().map(|row| row.watermark).min()?,
                closed: rows.iter().map(|row| row.closed).min()?,
            })
        });
        Ok(least.max_by_key(|time| (time.watermark, time.closed)))
    }
}
