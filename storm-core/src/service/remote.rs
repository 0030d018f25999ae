//! Requests from callers outside the program, for a topology whose tasks are in several processes.
//!
//! The transport then takes each answer to the spout task that has its request.

use futures_core::stream::BoxStream;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::answers::Caller;
use crate::api::TaskContext;
use crate::error::Result;
use crate::tuple::Value;

type Open<Q, A> = dyn Fn(&TaskContext) -> Result<BoxStream<'static, (Q, Caller<A>)>> + Send + Sync;

pub(super) struct Remote<Q, A> {
    /// Comes before each answer, since a bolt may have the requests of several functions.
    name: Value,
    pub(super) open: Box<Open<Q, A>>,
    to_value: fn(&A) -> Result<Value>,
    from_value: fn(Value) -> Result<A>,
}

impl<Q, A> Remote<Q, A> {
    pub(super) fn new(name: &str, open: Box<Open<Q, A>>) -> Self
    where
        A: Serialize + DeserializeOwned,
    {
        Self {
            name: Value::Text(name.into()),
            open,
            to_value: |answer| Ok(Value::from_serde(answer)?),
            from_value: |value| Ok(value.into_serde()?),
        }
    }

    pub(super) fn encode(&self, answer: &A) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.name.encode(&mut bytes)?;
        (self.to_value)(answer)?.encode(&mut bytes)?;
        Ok(bytes)
    }

    /// `None` for the answer of another function.
    pub(super) fn decode(&self, mut bytes: &[u8]) -> Result<Option<A>> {
        let is_own = Value::decode(&mut bytes)? == self.name;
        is_own
            .then(|| (self.from_value)(Value::decode(&mut bytes)?))
            .transpose()
    }
}

/// Whether the task's transport encodes tuples, and so has the other tasks elsewhere.
pub(super) fn is_distributed(cx: &TaskContext) -> bool {
    cx.internals().max_record_bytes.is_some()
}
