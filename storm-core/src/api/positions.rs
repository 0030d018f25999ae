//! How far a spout has read.

use std::collections::BTreeMap;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Error, Result};
use crate::tuple::Value;

/// How far a spout has read each part of its source, such as a partition or a file.
///
/// A position is filed under the name of its part and not under a task, so the parallelism can change
/// between runs. [`TaskContext::positions`](crate::TaskContext::positions) gives those of the last
/// checkpoint, and [`Spout::save_positions`](crate::Spout::save_positions) sets those of the next.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Positions(pub(crate) BTreeMap<String, Value>);

impl Positions {
    /// The position of `part`, if it has one.
    ///
    /// # Errors
    /// If it is not a `T`.
    pub fn get<T: DeserializeOwned>(&self, part: &str) -> Result<Option<T>> {
        let position = self.0.get(part).cloned().map(Value::into_serde).transpose();
        position.map_err(|error| {
            Error::from(error).context(format_args!("reading the position of `{part}`"))
        })
    }

    /// Sets the position of `part`.
    ///
    /// # Errors
    /// As [`Value::from_serde`].
    pub fn set(&mut self, part: impl Into<String>, position: &impl Serialize) -> Result<()> {
        self.0.insert(part.into(), Value::from_serde(position)?);
        Ok(())
    }

    /// The names of the parts, in order.
    pub fn parts(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }
}
