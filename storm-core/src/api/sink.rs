//! Writing rows to a database or any other target.

#![expect(unused_variables, reason = "users copy the names of parameters")]

use std::fmt;

use futures_core::future::BoxFuture;

use super::context::TaskContext;
use super::port::Component;
use crate::error::{Error, Result};
use crate::tuple::{Fields, Tuple};

/// A bolt that writes its inputs in batches. Declare it with `#[bolt]`, and write each method as an
/// `async fn`.
///
/// The task gathers rows by count, bytes and time, tries a failed write again with back-off for as long
/// as it takes, and acks the rows once they are written. Under
/// [checkpoints](crate::TopologyBuilder::checkpoints) it writes an epoch's rows as one batch, once they
/// are in a checkpoint. That is exactly once if the sink stores each batch's [`Marker`] and has
/// [`read_marker`](Self::read_marker). Otherwise a crash can repeat a batch.
///
/// ```
/// use storm_core::prelude::*;
/// use storm_core::{Sink, SinkBatch};
///
/// #[derive(Clone, Tuple)]
/// struct Sale {
///     cents: i64,
/// }
///
/// #[bolt]
/// struct Ledger;
///
/// impl Sink for Ledger {
///     type Input = Sale;
///
///     async fn write(&mut self, batch: &SinkBatch<'_, Sale>) -> Result<()> {
///         if let Some(index) = batch.rows().iter().position(|sale| sale.cents < 0) {
///             return Err(batch.refuse([(index, "the amount is negative")]));
///         }
///         println!("{} sales", batch.rows().len());
///         Ok(())
///     }
/// }
/// ```
pub trait Sink: Component {
    /// One row. The sink can subscribe to any stream of `T` where `Input: From<T>`.
    type Input: Tuple + Sync;

    /// What it is, with its article, if it cannot run on Storm.
    #[doc(hidden)]
    const EMBEDDED_ONLY: Option<&'static str> = None;

    /// Runs once in each task before its first batch, and again after each restart. An error at the
    /// first start fails the start of the topology.
    fn open(&mut self, cx: &TaskContext) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }

    /// Writes the batch. An error is reported, and unless it is [fatal](Error::fatal) the same batch comes
    /// again. If the batch has a [`marker`](SinkBatch::marker), write that in the same transaction.
    fn write(
        &mut self,
        batch: &SinkBatch<'_, Self::Input>,
    ) -> impl Future<Output = Result<()>> + Send;

    /// The [value](Marker::value) of the marker that was last written for `slot`, if any.
    ///
    /// It is asked at the start, and after each write that has failed. No write that began earlier may
    /// take effect after it has answered, unless writes test the [previous](Marker::previous) value.
    fn read_marker(&mut self, slot: &str) -> impl Future<Output = Result<Option<String>>> + Send {
        async { Err(NoMarkers.into()) }
    }

    /// Runs after the last batch.
    fn close(&mut self) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }
}

/// The kind of a [`Sink`].
#[derive(Debug)]
pub enum SinkKind {}

/// The rows of one call of [`Sink::write`].
#[derive(Debug)]
pub struct SinkBatch<'a, Row> {
    rows: &'a [Row],
    marker: Option<&'a Marker>,
}

impl<'a, Row> SinkBatch<'a, Row> {
    pub(crate) fn new(rows: &'a [Row], marker: Option<&'a Marker>) -> Self {
        Self { rows, marker }
    }

    /// The rows, in the order of their arrival. There can be none if the batch has a marker.
    pub fn rows(&self) -> &'a [Row] {
        self.rows
    }

    /// There under checkpoints, for a sink that has [`read_marker`](Sink::read_marker).
    pub fn marker(&self) -> Option<&'a Marker> {
        self.marker
    }

    /// The error to return, with nothing written, if the target will never take some of the rows. It
    /// takes their indices with the reasons. They go to the [`refused`](crate::BoltDeclarer::refused)
    /// stream, and the others come again at once.
    pub fn refuse<Reason: fmt::Display>(
        &self,
        rows: impl IntoIterator<Item = (usize, Reason)>,
    ) -> Error {
        let mut refused = Vec::from_iter(
            rows.into_iter()
                .map(|(index, reason)| (index, reason.to_string())),
        );
        refused.sort_by_key(|(index, _)| *index);
        refused.dedup_by_key(|(index, _)| *index);
        match refused.last() {
            Some((last, _)) if *last < self.rows.len() => Refusals(refused).into(),
            _ => format!(
                "`refuse` needs the indices of some of the batch's {} rows",
                self.rows.len()
            )
            .into(),
        }
    }
}

/// Says in a sink's target which batch was written last, so that none is written twice.
#[derive(Clone, Debug)]
pub struct Marker {
    pub(crate) slot: String,
    pub(crate) value: String,
    pub(crate) previous: Option<String>,
}

impl Marker {
    /// Where to keep it. Each of a sink's tasks has a slot, which is named after the sink's id.
    pub fn slot(&self) -> &str {
        &self.slot
    }

    /// What to keep: a short line of ASCII.
    pub fn value(&self) -> &str {
        &self.value
    }

    /// What the slot must have now. If it has anything else, write nothing and return an error.
    pub fn previous(&self) -> Option<&str> {
        self.previous.as_deref()
    }
}

/// Indices of rows in ascending order, each with its reason.
#[derive(Debug, thiserror::Error)]
#[error("{} rows were refused", .0.len())]
pub(crate) struct Refusals(pub(crate) Vec<(usize, String)>);

#[derive(Debug, thiserror::Error)]
#[error("the sink keeps no markers")]
pub(crate) struct NoMarkers;

pub(crate) type Encode<Input> = Box<dyn FnMut(Input, &mut Vec<u8>) -> Result<()> + Send>;

/// A sink under checkpoints, whose rows are bytes from their arrival until they are written. Part of the
/// unstable [`internal`](crate::internal).
pub struct EncodedSink<Input> {
    pub(crate) encode: Encode<Input>,
    /// `None` for rows that have those of the sink's input.
    pub(crate) fields: Option<Fields>,
    pub(crate) target: Box<dyn Target>,
}

impl<Input> EncodedSink<Input> {
    /// `sink` gets what `convert` makes of each input. An error of that fails the input.
    pub fn new<S: Sink>(
        sink: S,
        mut convert: impl FnMut(Input) -> Result<S::Input> + Send + 'static,
    ) -> Self {
        Self {
            encode: Box::new(move |input, out| Ok(convert(input)?.encode(out)?)),
            fields: S::Input::fields(),
            target: Box::new(sink),
        }
    }
}

impl<Input> fmt::Debug for EncodedSink<Input> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EncodedSink").finish_non_exhaustive()
    }
}

/// A [`Sink`] with its types erased.
pub(crate) trait Target: Send {
    fn open_target<'a>(&'a mut self, cx: &'a TaskContext) -> BoxFuture<'a, Result<()>>;

    fn write_encoded<'a>(
        &'a mut self,
        rows: &'a [&'a [u8]],
        fields: &'a Fields,
        marker: Option<&'a Marker>,
    ) -> BoxFuture<'a, Result<()>>;

    fn marker_of<'a>(&'a mut self, slot: &'a str) -> BoxFuture<'a, Result<Option<String>>>;

    fn close_target(&mut self) -> BoxFuture<'_, Result<()>>;
}

impl<S: Sink> Target for S {
    fn open_target<'a>(&'a mut self, cx: &'a TaskContext) -> BoxFuture<'a, Result<()>> {
        Box::pin(self.open(cx))
    }

    fn write_encoded<'a>(
        &'a mut self,
        encoded: &'a [&'a [u8]],
        fields: &'a Fields,
        marker: Option<&'a Marker>,
    ) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            let mut rows = Vec::with_capacity(encoded.len());
            for (index, mut row) in encoded.iter().copied().enumerate() {
                let row = S::Input::decode(&mut row, fields);
                rows.push(row.map_err(|error| Refusals(vec![(index, error.to_string())]))?);
                tokio::task::coop::consume_budget().await;
            }
            self.write(&SinkBatch::new(&rows, marker)).await
        })
    }

    fn marker_of<'a>(&'a mut self, slot: &'a str) -> BoxFuture<'a, Result<Option<String>>> {
        Box::pin(self.read_marker(slot))
    }

    fn close_target(&mut self) -> BoxFuture<'_, Result<()>> {
        Box::pin(self.close())
    }
}
