//! Where streams end.

use std::collections::HashMap;
use std::fmt;
use std::future::ready;
use std::io::{self, Write};
use std::sync::Arc;

use parking_lot::Mutex;

use super::chain::Operators;
use super::data_stream::DataStream;
use super::records::Data;
use super::stage::Subscriber;
use super::steps::{FilterMap, adapt};
use super::wire::Item;
use crate::api::{Prototype, Sink, SinkBatch, one_stream_component};
use crate::builder::{BoltDeclarer, StreamRef};
use crate::error::{Error, Result};
use crate::runtime::Bolt;
use crate::service::Outlet;
use crate::tuple::{NoOutput, Tuple};

impl<T: 'static, S: Operators<T>> DataStream<T, S> {
    /// Gives the stream for bolts, sinks and outlets to subscribe to, with any grouping and settings.
    pub fn output(self) -> StreamRef<T>
    where
        T: Tuple,
    {
        let passed =
            super::stage::Head::passes_on(&self.head).filter(|_| self.stage.operators.is_empty());
        match passed
            .and_then(|streams| streams.downcast_ref::<Vec<StreamRef<T>>>())
            .map(Vec::as_slice)
        {
            Some(&[only]) => only,
            _ => self.declare(|record, _| record).0,
        }
    }

    /// Ends the stream in a bolt or a [`Sink`], with the settings of its attribute. For other settings, or for
    /// [`bolt_with`](crate::TopologyBuilder::bolt_with), subscribe to [`output`](Self::output).
    #[doc(alias = "sink", alias = "partitionPersist")]
    pub fn to<Kind, B>(self, id: impl Into<String>, bolt: B)
    where
        T: Tuple,
        B: Bolt<Kind, Input: From<T>> + Prototype,
    {
        let (id, builder) = (id.into(), self.stage.builder.clone());
        let stream = self.output();
        builder.add(move |builder, _| _ = builder.bolt(id, bolt).forward(&stream));
    }

    /// Ends the stream in an [`Outlet`].
    pub fn to_outlet(self, id: impl Into<String>, outlet: &Outlet<T>)
    where
        T: Data,
    {
        let (id, feed, (streams, stage)) = (id.into(), outlet.feed(), self.close(Item::new));
        stage.builder.add(move |builder, _| {
            streams
                .iter()
                .fold(feed.declare(builder, id), |bolt, stream| {
                    bolt.forward(&stream.map(|item| item.value))
                });
        });
    }

    /// Calls `take` with each record. After a failure or a rollback, a record can come again.
    #[track_caller]
    pub fn for_each(self, take: impl Fn(T) + Send + Sync + 'static) {
        self.end("for_each", adapt::infallible(take));
    }

    /// Like [`for_each`](Self::for_each), but an error fails the record.
    #[track_caller]
    pub fn try_for_each(self, take: impl Fn(T) -> Result<()> + Send + Sync + 'static) {
        self.end("try_for_each", take);
    }

    /// Writes each record to standard output, on a line of its own. The run fails if that is closed.
    #[track_caller]
    pub fn print(self)
    where
        T: fmt::Debug,
    {
        self.end("print", |record| {
            writeln!(io::stdout(), "{record:?}").map_err(|error| Error::from(error).fatal())
        });
    }

    /// Drops the records. It ends a stream whose state is all that matters.
    #[track_caller]
    pub fn discard(self) {
        self.end("discard", |_| Ok(()));
    }

    #[track_caller]
    fn end(self, kind: &'static str, take: impl Fn(T) -> Result<()> + Send + Sync + 'static) {
        self.then(kind, FilterMap, move |record| {
            take(record).map(|()| None::<NoOutput>)
        })
        .declare(|record, _| record);
    }

    /// Keeps all records in memory, for a test to look at. Under checkpoints it has each once.
    #[must_use]
    pub fn collect(self) -> Collected<T>
    where
        T: Data,
    {
        let collected = Collected::new();
        self.collect_into(&collected);
        collected
    }

    /// Like [`collect`](Self::collect), for a test whose topology runs several times on one store.
    pub fn collect_into(self, collected: &Collected<T>)
    where
        T: Data,
    {
        let (collected, (streams, stage)) = (collected.clone(), self.close(Item::new));
        stage.builder.add(move |builder, index| {
            let sinks = builder
                .components
                .iter()
                .filter(|it| it.id.starts_with("collect-"))
                .count();
            builder.bolt_with(format!("collect-{sinks}"), move |_| {
                ready(Ok(CollectingSink(collected.clone())))
            });
            let bolt: Subscriber<'_, Item<T>> = BoltDeclarer::new(builder, Some(index));
            streams
                .iter()
                .fold(bolt, |bolt, stream| bolt.global(stream));
        });
    }
}

/// The records that a stream has [collected](DataStream::collect). Clones share them.
pub struct Collected<T>(Arc<Mutex<Contents<T>>>);

struct Contents<T> {
    records: Vec<T>,
    markers: HashMap<String, String>,
}

impl<T> Collected<T> {
    /// One with no records.
    pub fn new() -> Self {
        Self(Arc::new(Mutex::new(Contents {
            records: Vec::new(),
            markers: HashMap::new(),
        })))
    }

    /// Takes those that have come since the last call, in the order of their arrival.
    pub fn take(&self) -> Vec<T> {
        std::mem::take(&mut self.0.lock().records)
    }
}

impl<T> Default for Collected<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> Clone for Collected<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: fmt::Debug> fmt::Debug for Collected<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.lock().records.fmt(f)
    }
}

struct CollectingSink<T>(Collected<T>);

one_stream_component!(CollectingSink<T: Data>, "default": NoOutput);

impl<T: Data> Sink for CollectingSink<T> {
    type Input = Item<T>;

    const EMBEDDED_ONLY: Option<&'static str> = Some("a `collect`");

    async fn write(&mut self, batch: &SinkBatch<'_, Item<T>>) -> Result<()> {
        let contents = &mut *self.0.0.lock();
        contents
            .records
            .extend(batch.rows().iter().map(|item| item.value.clone()));
        contents.markers.extend(
            batch
                .marker()
                .map(|it| (it.slot().to_owned(), it.value().to_owned())),
        );
        Ok(())
    }

    async fn read_marker(&mut self, slot: &str) -> Result<Option<String>> {
        Ok(self.0.0.lock().markers.get(slot).cloned())
    }
}
