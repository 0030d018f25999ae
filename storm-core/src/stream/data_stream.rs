//! The operators on single records, and those that split and unite streams.

use std::collections::VecDeque;
use std::fmt;

use serde::Serialize;

use super::chain::{Label, Operators, Start, Then};
use super::records::{Data, Rejected, Side};
use super::stage::{Head, Stage};
use super::steps::{Filter, FilterMap, FlatMap, Map, SetPosition, Step, adapt};
use super::subscription::Subscription;
use super::tail::{One, Tail, Two};
use super::wire::{self, Carrier, Item};
use crate::builder::{Address, StreamRef};
use crate::error::Result;
use crate::tuple::Tuple;

/// A stream of records of type `T`. See the [module](super).
///
/// `S` is the operators that will be fused into one bolt. A closure that returns an error or panics fails
/// its record, and the task goes on.
#[doc(alias = "KStream")]
#[must_use = "a stream needs an end, such as `to`, `print` or `discard`"]
pub struct DataStream<T, S: Operators<T> = Start<Subscription<Item<T>>>> {
    pub(super) head: S::Head,
    pub(super) chain: S,
    pub(super) stage: Stage,
    records: std::marker::PhantomData<fn() -> T>,
}

/// A stream whose stage has only a head.
pub(super) type Headed<H> = DataStream<<H as Head>::Record, Start<H>>;

impl<H: Head> DataStream<H::Record, Start<H>> {
    pub(super) fn of(head: H, stage: Stage) -> Self {
        Self::new(head, Start::new(), stage)
    }
}

impl<T: 'static, S: Operators<T>> DataStream<T, S> {
    pub(super) fn new(head: S::Head, chain: S, stage: Stage) -> Self {
        Self {
            head,
            chain,
            stage,
            records: std::marker::PhantomData,
        }
    }

    /// Fuses an operator that the stage does not list.
    pub(super) fn fuse<F: Send + Sync + 'static, Kind: Step<T, F, Output: 'static>>(
        self,
        label: Label,
        call: F,
    ) -> DataStream<Kind::Output, Then<S, F, Kind>> {
        DataStream::new(self.head, Then::new(self.chain, call, label), self.stage)
    }

    #[track_caller]
    pub(super) fn then<F: Send + Sync + 'static, Kind: Step<T, F, Output: 'static>>(
        mut self,
        kind: &'static str,
        _: Kind,
        call: F,
    ) -> DataStream<Kind::Output, Then<S, F, Kind>> {
        let label = self.stage.add_operator(kind);
        self.fuse(label, call)
    }

    /// Declares the stage with one stream, unless it would only pass such streams on.
    pub(super) fn close<W: Tuple>(
        self,
        wrap: impl Fn(T, u64) -> W + Copy + Send + 'static,
    ) -> (Vec<StreamRef<W>>, Stage) {
        let passed = self
            .head
            .passes_on()
            .filter(|_| self.stage.operators.is_empty());
        match passed.and_then(|streams| streams.downcast_ref::<Vec<StreamRef<W>>>()) {
            Some(streams) => (
                streams.clone(),
                Stage {
                    source: None,
                    ..self.stage
                },
            ),
            None => {
                let (stream, stage) = self.declare(wrap);
                (vec![stream], stage)
            }
        }
    }

    pub(super) fn declare<W: Tuple>(
        mut self,
        wrap: impl Fn(T, u64) -> W + Copy + Send + 'static,
    ) -> (StreamRef<W>, Stage) {
        let address = self
            .head
            .declare(&mut self.stage, Tail::<_, One<W>>::new(self.chain, wrap));
        (StreamRef::new(address), self.stage)
    }

    /// Names the last operator, for errors, metrics and drawings. A bolt has the id of its first named
    /// operator, and its state is stored under that.
    #[track_caller]
    pub fn named(self, name: impl Into<String>) -> Self {
        let name = name.into();
        if !self
            .stage
            .operators
            .last()
            .is_some_and(|last| last.set_name(name.clone()))
        {
            self.stage.refuse(format!(
                "the name `{name}` follows no operator that lacks one"
            ));
        }
        self
    }

    /// Makes one record of each.
    #[track_caller]
    pub fn map<U: 'static>(
        self,
        map: impl Fn(T) -> U + Send + Sync + 'static,
    ) -> DataStream<U, impl Operators<U>> {
        self.then("map", Map, map)
    }

    /// Like [`map`](Self::map), but an error fails the record.
    #[track_caller]
    pub fn try_map<U: 'static>(
        self,
        map: impl Fn(T) -> Result<U> + Send + Sync + 'static,
    ) -> DataStream<U, impl Operators<U>> {
        self.then("try_map", FilterMap, adapt::try_map(map))
    }

    /// Like [`map`](Self::map), but a record that gives an error goes to the second stream.
    #[track_caller]
    pub fn try_map_or_reject<U: Data>(
        self,
        map: impl Fn(&T) -> Result<U> + Send + Sync + 'static,
    ) -> (DataStream<U>, DataStream<Rejected<T>>)
    where
        T: Data,
    {
        let sort = move |record| {
            Ok(Some(match map(&record) {
                Ok(mapped) => Side::Left(mapped),
                Err(error) if error.is_fatal() => return Err(error),
                Err(error) => Side::Right(Rejected {
                    record,
                    reason: error.to_string(),
                }),
            }))
        };
        self.then("try_map_or_reject", FilterMap, sort).split()
    }

    /// Keeps the records that `keep` accepts.
    #[track_caller]
    pub fn filter(
        self,
        keep: impl Fn(&T) -> bool + Send + Sync + 'static,
    ) -> DataStream<T, impl Operators<T>> {
        self.then("filter", Filter, adapt::filter(keep))
    }

    /// Like [`filter`](Self::filter), but an error fails the record.
    #[track_caller]
    pub fn try_filter(
        self,
        keep: impl Fn(&T) -> Result<bool> + Send + Sync + 'static,
    ) -> DataStream<T, impl Operators<T>> {
        self.then("try_filter", Filter, keep)
    }

    /// Makes one record of each, or none.
    #[track_caller]
    pub fn filter_map<U: 'static>(
        self,
        map: impl Fn(T) -> Option<U> + Send + Sync + 'static,
    ) -> DataStream<U, impl Operators<U>> {
        self.then("filter_map", FilterMap, adapt::infallible(map))
    }

    /// Makes any number of records of each. They are taken from the iterator as there is room for them.
    #[track_caller]
    pub fn flat_map<I>(
        self,
        map: impl Fn(T) -> I + Send + Sync + 'static,
    ) -> DataStream<I::Item, impl Operators<I::Item>>
    where
        I: IntoIterator<IntoIter: Send> + 'static,
    {
        self.expand("flat_map", adapt::infallible(map))
    }

    /// Like [`flat_map`](Self::flat_map), but an error fails the record.
    #[track_caller]
    pub fn try_flat_map<I>(
        self,
        map: impl Fn(T) -> Result<I> + Send + Sync + 'static,
    ) -> DataStream<I::Item, impl Operators<I::Item>>
    where
        I: IntoIterator<IntoIter: Send> + 'static,
    {
        self.expand("try_flat_map", map)
    }

    #[track_caller]
    pub(super) fn expand<I, F>(
        mut self,
        kind: &'static str,
        map: F,
    ) -> DataStream<I::Item, Then<S, F, FlatMap<Option<I::IntoIter>>>>
    where
        F: Fn(T) -> Result<I> + Send + Sync + 'static,
        I: IntoIterator<IntoIter: Send> + 'static,
    {
        let label = self.stage.add_operator(kind);
        self.fuse(label, map)
    }

    /// Like [`flat_map`](Self::flat_map), for an iterator that borrows from the record, as a text's words do.
    /// `map` pushes the new records onto a `Vec`, which is empty and is used again.
    #[track_caller]
    pub fn flat_map_into<U: Send + 'static>(
        mut self,
        map: impl Fn(T, &mut Vec<U>) + Send + Sync + 'static,
    ) -> DataStream<U, impl Operators<U>> {
        let label = self.stage.add_operator("flat_map_into");
        self.fuse::<_, FlatMap<VecDeque<U>>>(label, map)
    }

    /// Shows `look` each record.
    #[doc(alias = "peek")]
    #[track_caller]
    pub fn inspect(
        self,
        look: impl Fn(&T) + Send + Sync + 'static,
    ) -> DataStream<T, impl Operators<T>> {
        self.then("inspect", Filter, adapt::inspect(look))
    }

    /// Says what tells a record from all others of its source and is the same in a replay, such as an offset.
    /// [`dedupe`](super::KeyedStream::dedupe) needs that. The records of files, Kafka and iterators have it.
    #[track_caller]
    pub fn position_by<P: Serialize + 'static>(
        mut self,
        position: impl Fn(&T) -> P + Send + Sync + 'static,
    ) -> DataStream<T, impl Operators<T>> {
        let label = self.stage.add_operator("position_by");
        self.stage.has_positions = true;
        self.fuse::<_, SetPosition>(label, adapt::position(position))
    }
}

/// The operators that send records to another bolt.
impl<T: Data, S: Operators<T>> DataStream<T, S> {
    /// Gives a stream that can be cloned, so that several operators each get all the records. Its type does
    /// not depend on the operators before it.
    pub fn share(self) -> DataStream<T> {
        let (streams, stage) = self.close(Item::new);
        DataStream::of(Subscription::to(streams), stage)
    }

    /// Both sides of a union can stem from one record, and then neither is a replay of the other.
    fn share_as_side(self, side: u64) -> DataStream<T> {
        let (stream, stage) = self.declare(wire::item_of_side(side));
        DataStream::of(Subscription::to(vec![stream]), stage)
    }

    /// Like [`share`](Self::share), but a `repartition` that nothing has followed is left to the next bolt.
    pub(super) fn into_subscription(self) -> DataStream<T> {
        let own = (&self.head as &dyn std::any::Any).downcast_ref::<Subscription<Item<T>>>();
        match own.filter(|_| self.stage.operators.is_empty()) {
            Some(own) => DataStream::of(own.clone(), self.stage),
            None => self.share(),
        }
    }

    /// The records that `is_first` accepts, and the others.
    #[track_caller]
    pub fn branch(
        self,
        is_first: impl Fn(&T) -> bool + Send + Sync + 'static,
    ) -> (DataStream<T>, DataStream<T>) {
        let sort = move |record| {
            if is_first(&record) {
                Side::Left(record)
            } else {
                Side::Right(record)
            }
        };
        self.then("branch", Map, sort).split()
    }

    /// The records of both streams.
    #[doc(alias = "merge")]
    pub fn union(self, other: DataStream<T, impl Operators<T>>) -> DataStream<T> {
        let has_positions = self.stage.has_positions && other.stage.has_positions;
        let (mut all, mut other) = match has_positions {
            true => (self.share_as_side(0), other.share_as_side(1)),
            false => (self.share(), other.share()),
        };
        // A bolt can subscribe to a stream only once.
        if other.head.streams.iter().any(|new| {
            all.head
                .streams
                .iter()
                .any(|old| old.address == new.address)
        }) {
            let (copy, stage) = other.declare(Item::new);
            other = DataStream::of(Subscription::to(vec![copy]), stage);
        }
        all.head.streams.append(&mut other.head.streams);
        all.stage.unite(&other.stage);
        all
    }

    /// Deals the records evenly among `tasks` tasks, which run the operators that follow.
    #[doc(alias = "shuffle", alias = "rebalance")]
    pub fn repartition(self, tasks: usize) -> DataStream<T> {
        let mut next = self.share().parallelism(tasks);
        next.head.is_shuffled = true;
        next
    }

    /// Lets at most so many records pass each second. Each task has an equal share, and the others wait at
    /// their source. Infinity is no limit.
    #[doc(alias = "throttle")]
    #[track_caller]
    pub fn rate_limit(self, per_second: f64) -> DataStream<T, impl Operators<T>> {
        let mut next = self.into_subscription();
        let label = next.stage.add_operator("rate_limit");
        if per_second.is_nan() || per_second <= 0.0 {
            next.stage
                .refuse(format!("{label} needs a rate above zero, not {per_second}"));
        }
        next.head.rate = per_second.is_finite().then_some(per_second);
        next
    }
}

impl<L: Data, R: Data, S: Operators<Side<L, R>>> DataStream<Side<L, R>, S> {
    fn split(mut self) -> (DataStream<L>, DataStream<R>) {
        let tail =
            Tail::<_, Two<Item<L>, Item<R>>>::new(self.chain, |record, position| match record {
                Side::Left(record) => Side::Left(Item::new(record, position)),
                Side::Right(record) => Side::Right(Item::new(record, position)),
            });
        let left = self.head.declare(&mut self.stage, tail);
        let right = Address { stream: 1, ..left };
        (
            DataStream::of(
                Subscription::to(vec![StreamRef::new(left)]),
                self.stage.clone(),
            ),
            DataStream::of(Subscription::to(vec![StreamRef::new(right)]), self.stage),
        )
    }
}

impl<T: Data, E: Data, S: Operators<Result<T, E>>> DataStream<Result<T, E>, S> {
    /// The values, and the errors. It serves any operator whose errors should go to a stream.
    #[track_caller]
    pub fn split_results(self) -> (DataStream<T>, DataStream<E>) {
        self.then("split_results", Map, |result: Result<T, E>| {
            result.map_or_else(Side::Right, Side::Left)
        })
        .split()
    }
}

impl<T: Send + 'static, S: Operators<Vec<T>>> DataStream<Vec<T>, S> {
    /// The last part of the operator `label`.
    pub(super) fn flatten(self, label: Label) -> DataStream<T, impl Operators<T>> {
        self.fuse::<_, FlatMap<Option<std::vec::IntoIter<T>>>>(label, Ok::<Vec<T>, crate::Error>)
    }
}

impl<C: Carrier> Clone for DataStream<C::Record, Start<Subscription<C>>> {
    fn clone(&self) -> Self {
        Self::of(self.head.clone(), self.stage.clone())
    }
}

impl<T, S: Operators<T>> fmt::Debug for DataStream<T, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DataStream<{}>", std::any::type_name::<T>())
    }
}
