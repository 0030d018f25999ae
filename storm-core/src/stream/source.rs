//! Where streams start.

#![expect(
    missing_debug_implementations,
    reason = "users cannot name these types"
)]

use std::marker::PhantomData;
use std::time::Duration;

use super::chain::{Operators, Start};
use super::data_stream::{DataStream, Headed};
use super::records::Data;
use super::stage::Stage;
use super::steps::Map;
use super::subscription::Subscription;
use super::wire::{Carrier, Item, Plain, position_of};
use crate::api::{Component, Prototype, Spout};
use crate::builder::{
    Address, AsStreamRef, BoltDeclarer, SpoutDeclarer, StreamRef, TopologyBuilder,
};
use crate::config::Config;
use crate::graph::{BuildError, BuildErrorKind, ComponentSpec, DeadLetter, Retry, WatermarkRules};
use crate::runtime::Bolt;
use crate::tuple::Tuple;

/// What [`TopologyBuilder::stream`] reads: a file, a Kafka topic, a spout with one stream, or anything that
/// can be cloned and iterated. `Kind` is inferred. It is sealed.
#[diagnostic::on_unimplemented(
    message = "a stream cannot start from `{Self}`",
    label = "expected a spout with one stream, or a `Clone` collection or iterator of serde records",
    note = "declare any other spout with the builder, and give its stream to `stream_of`"
)]
pub trait Source<Kind> {
    /// The type of its records.
    type Record: 'static;

    #[doc(hidden)]
    type Carrier: Carrier<Record = Self::Record>;

    #[doc(hidden)]
    fn declare(
        self,
        builder: &mut TopologyBuilder,
        id: String,
    ) -> StreamRef<<Self::Carrier as Carrier>::Tuple>;
}

pub enum IteratorKind {}

#[diagnostic::do_not_recommend]
impl<I> Source<IteratorKind> for I
where
    I: IntoIterator<Item: Data, IntoIter: Send + 'static> + Clone + Send + 'static,
{
    type Record = I::Item;
    type Carrier = Item<I::Item>;

    fn declare(self, builder: &mut TopologyBuilder, id: String) -> StreamRef<Item<I::Item>> {
        let first = position_of(&id) >> 1;
        builder
            .spout_iter(id, Numbered { items: self, first })
            .output()
    }
}

/// Gives each item a position, from `first` on.
#[derive(Clone)]
struct Numbered<I> {
    items: I,
    first: u64,
}

impl<I: IntoIterator<Item: Data>> IntoIterator for Numbered<I> {
    type Item = Item<I::Item>;
    type IntoIter = NumberedItems<I::IntoIter>;

    fn into_iter(self) -> Self::IntoIter {
        NumberedItems(self.items.into_iter(), self.first)
    }
}

struct NumberedItems<I>(I, u64);

impl<I: Iterator<Item: Data>> Iterator for NumberedItems<I> {
    type Item = Item<I::Item>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        self.1 += 1;
        Some(Item::new(self.0.next()?, self.1))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.0.size_hint()
    }

    /// A task passes over the items of the others, which a range need not make.
    #[inline]
    fn nth(&mut self, skipped: usize) -> Option<Self::Item> {
        self.1 += skipped as u64 + 1;
        Some(Item::new(self.0.nth(skipped)?, self.1))
    }
}

pub enum SpoutKind {}

#[diagnostic::do_not_recommend]
impl<T: Tuple, S> Source<SpoutKind> for S
where
    S: Spout + Prototype + Component<Streams<AsStreamRef> = StreamRef<T>>,
{
    type Record = T;
    type Carrier = Plain<T>;

    fn declare(self, builder: &mut TopologyBuilder, id: String) -> StreamRef<T> {
        builder.spout(id, self).output()
    }
}

/// A spout of another crate whose first stream has its records, and whose records say where they are from.
pub trait MainStream: Spout + Prototype {
    /// What that stream carries.
    type Record: Tuple;

    /// What tells the record from all others, and is the same in a replay: texts and integers.
    fn position(record: &Self::Record) -> impl serde::Serialize;
}

pub enum MainStreamKind {}

pub struct Located<S>(PhantomData<fn() -> S>);

impl<S: MainStream> Carrier for Located<S> {
    type Tuple = S::Record;
    type Record = S::Record;

    const HAS_POSITIONS: bool = true;

    fn record(tuple: &S::Record) -> &S::Record {
        tuple
    }

    fn open(tuple: S::Record) -> (S::Record, u64) {
        let position = position_of(S::position(&tuple));
        (tuple, position)
    }
}

#[diagnostic::do_not_recommend]
impl<S: MainStream> Source<MainStreamKind> for S {
    type Record = S::Record;
    type Carrier = Located<S>;

    fn declare(self, builder: &mut TopologyBuilder, id: String) -> StreamRef<S::Record> {
        builder.spout(id, self);
        StreamRef::new(Address {
            builder: builder.serial,
            component: builder.components.len() - 1,
            stream: 0,
        })
    }
}

/// The origin of a stream that is a spout's own.
pub enum FromSpout {}

impl TopologyBuilder {
    /// Adds a spout, and starts a chain of [operators](crate::stream) from it.
    ///
    /// A bad line or an undecodable record is reported and skipped. To take those, declare the spout with
    /// [`spout`](Self::spout) and use [`stream_of`](Self::stream_of).
    #[doc(alias = "newStream")]
    pub fn stream<Kind, S: Source<Kind>>(
        &mut self,
        id: impl Into<String>,
        source: S,
    ) -> DataStream<S::Record, Start<Subscription<S::Carrier, FromSpout>>> {
        let stream = source.declare(self, id.into());
        self.start_at_spout(stream)
    }

    /// Starts a chain of [operators](crate::stream) from any stream of a spout or bolt.
    pub fn stream_of<T: Tuple>(
        &mut self,
        stream: &StreamRef<T>,
    ) -> DataStream<T, Start<Subscription<Plain<T>>>> {
        DataStream::of(
            Subscription::to(vec![*stream]),
            self.stage_after(stream.address),
        )
    }

    fn start_at_spout<C: Carrier>(
        &mut self,
        stream: StreamRef<C::Tuple>,
    ) -> Headed<Subscription<C, FromSpout>> {
        let mut stage = self.stage_after(stream.address);
        (stage.source, stage.has_positions) = (Some(stream.address), C::HAS_POSITIONS);
        DataStream::of(Subscription::to(vec![stream]), stage)
    }

    fn stage_after(&mut self, address: Address) -> Stage {
        let mut stage = Stage::new(self);
        if self.stream_mut(address).is_some() {
            stage.parallelism = self.components[address.component].parallelism;
            stage.has_time = has_time(
                &self.components,
                address.component,
                address.stream,
                self.components.len(),
            );
        }
        stage
    }
}

/// Whether event time has been declared for all that reaches a stream. `depth` ends the search in a cycle.
fn has_time(all: &[ComponentSpec], component: usize, stream: usize, depth: usize) -> bool {
    let spec = &all[component];
    let passes_time = stream < spec.declared_streams
        && !spec
            .windows
            .as_ref()
            .is_some_and(|it| it.in_processing_time);
    match &*spec.inputs {
        [] => spec.streams[stream].time.is_some(),
        inputs => {
            passes_time
                && depth > 0
                && inputs
                    .iter()
                    .all(|it| has_time(all, it.source, it.stream, depth - 1))
        }
    }
}

impl<S: Component> SpoutDeclarer<'_, S> {
    /// Starts a chain of [operators](crate::stream) from the spout's one stream.
    pub fn stream<T: Tuple>(self) -> DataStream<T, Start<Subscription<Plain<T>, FromSpout>>>
    where
        S: Component<Streams<AsStreamRef> = StreamRef<T>>,
    {
        let stream = self.output();
        self.builder.start_at_spout(stream)
    }
}

impl<B: Bolt<Kind>, Kind> BoltDeclarer<'_, B, Kind> {
    /// Starts a chain of [operators](crate::stream) from the bolt's one stream.
    pub fn stream<T: Tuple>(self) -> DataStream<T, Start<Subscription<Plain<T>>>>
    where
        B: Component<Streams<AsStreamRef> = StreamRef<T>>,
    {
        let stream = self.output();
        self.builder.stream_of(&stream)
    }
}

/// The settings of a source.
impl<C: Carrier> DataStream<C::Record, Start<Subscription<C, FromSpout>>> {
    /// Gives each record its time, in milliseconds since the Unix epoch, by which all later windows place it.
    /// See [`TopologyBuilder::event_time`].
    pub fn event_time<Millis: Into<Option<i64>>>(
        mut self,
        timestamp: impl Fn(&C::Record) -> Millis + Send + Sync + 'static,
    ) -> Self {
        let stream = self.head.streams[0];
        self.stage.has_time = true;
        self.stage.builder.change(move |builder| {
            _ = builder.event_time(&stream, move |tuple| timestamp(C::record(tuple)))
        });
        self
    }

    /// See [`TimeDeclarer::lag`](crate::TimeDeclarer::lag).
    pub fn lag(self, lag: Duration) -> Self {
        self.change_time("a `lag`", move |rules| rules.lag = lag)
    }

    /// See [`TimeDeclarer::idle_timeout`](crate::TimeDeclarer::idle_timeout).
    pub fn idle_timeout(self, silence: Duration) -> Self {
        self.change_time("an `idle_timeout`", move |rules| {
            rules.idle_timeout = Some(silence)
        })
    }

    /// See [`TimeDeclarer::max_time_jump`](crate::TimeDeclarer::max_time_jump).
    pub fn max_time_jump(self, span: Duration) -> Self {
        self.change_time("a `max_time_jump`", move |rules| rules.max_jump = span)
    }

    /// See [`TimeDeclarer::manual_watermarks`](crate::TimeDeclarer::manual_watermarks).
    pub fn manual_watermarks(self) -> Self {
        self.change_time("`manual_watermarks`", |rules| rules.is_manual = true)
    }

    /// See [`SpoutDeclarer::max_pending`].
    pub fn max_pending(self, records: u32) -> Self {
        self.config(Config::MAX_SPOUT_PENDING, records)
    }

    /// Replays the records that fail. See [`Retry`].
    pub fn retry(self, policy: Retry) -> Self {
        let stream = self.head.streams[0];
        self.stage
            .builder
            .change(move |builder| _ = builder.retry(&stream, policy));
        self
    }

    /// Like [`retry`](Self::retry), and gives the stream of the records that have used up their retries.
    #[track_caller]
    pub fn retry_with_dead_letters(
        &self,
        builder: &mut TopologyBuilder,
        policy: Retry,
    ) -> DataStream<DeadLetter<C::Record>, impl Operators<DeadLetter<C::Record>> + use<C>> {
        let letters = builder.retry(&self.head.streams[0], policy);
        builder
            .stream_of(&letters)
            .then("dead_letters", Map, |letter: DeadLetter<C::Tuple>| {
                let DeadLetter {
                    tuple,
                    failure,
                    attempts,
                } = letter;
                DeadLetter {
                    tuple: C::open(tuple).0,
                    failure,
                    attempts,
                }
            })
    }

    fn change_time(
        self,
        setting: &'static str,
        change: impl FnOnce(&mut WatermarkRules) + Send + 'static,
    ) -> Self {
        let address = self.head.streams[0].address;
        self.stage.builder.change(move |builder| {
            match builder.stream_mut(address).map(|it| &mut it.time) {
                Some(Some(time)) => change(&mut time.rules),
                Some(None) => {
                    let (id, problem) = (
                        &builder.components[address.component].id,
                        format!("has {setting} before its `event_time`"),
                    );
                    builder.mistake.get_or_insert(BuildError::at(
                        BuildErrorKind::InvalidSetting,
                        id,
                        problem,
                    ));
                }
                None => {}
            }
        });
        self
    }
}
