//! The kinds of operator that a chain can have.

use std::sync::Arc;

use super::chain::{Flow, Label, Stop};
use super::wire::position_within;
use crate::error::Result;

pub(super) struct Closure<F> {
    pub(super) call: Arc<F>,
    pub(super) label: Label,
    /// Stays set after a panic, and so tells whose that is.
    pub(super) is_running: bool,
}

impl<F> Closure<F> {
    #[inline(always)]
    fn run<T>(&mut self, user_code: impl FnOnce(&F) -> T) -> T {
        self.is_running = true;
        let result = user_code(&self.call);
        self.is_running = false;
        result
    }

    #[inline(always)]
    fn try_run<T>(&mut self, user_code: impl FnOnce(&F) -> Result<T>) -> Result<T, Stop> {
        self.run(user_code)
            .map_err(|error| Stop::Failed(self.label.blame(error)))
    }
}

/// What an operator does with a closure `F` and each record `T`.
pub(super) trait Step<T, F>: Default + Send + 'static {
    type Output;

    fn apply(
        &mut self,
        closure: &mut Closure<F>,
        record: T,
        position: u64,
        take: &mut impl FnMut(Self::Output, u64) -> Flow,
    ) -> Flow;

    /// Gives the records that were left when the chain stopped.
    #[inline(always)]
    fn resume(
        &mut self,
        _: &mut Closure<F>,
        _take: &mut impl FnMut(Self::Output, u64) -> Flow,
    ) -> Flow {
        Ok(())
    }

    /// Forgets those.
    #[inline(always)]
    fn clear(&mut self) {}
}

/// A [`FilterMap`] would do, but moving a record through its enums stalls the processor.
#[derive(Default)]
pub(super) struct Map;

impl<T, U, F: Fn(T) -> U> Step<T, F> for Map {
    type Output = U;

    #[inline(always)]
    fn apply(
        &mut self,
        closure: &mut Closure<F>,
        record: T,
        position: u64,
        take: &mut impl FnMut(U, u64) -> Flow,
    ) -> Flow {
        take(closure.run(|map| map(record)), position)
    }
}

#[derive(Default)]
pub(super) struct Filter;

impl<T, F: Fn(&T) -> Result<bool>> Step<T, F> for Filter {
    type Output = T;

    #[inline(always)]
    fn apply(
        &mut self,
        closure: &mut Closure<F>,
        record: T,
        position: u64,
        take: &mut impl FnMut(T, u64) -> Flow,
    ) -> Flow {
        match closure.try_run(|keep| keep(&record))? {
            true => take(record, position),
            false => Ok(()),
        }
    }
}

/// Gives at most one record for each.
#[derive(Default)]
pub(super) struct FilterMap;

impl<T, U, F: Fn(T) -> Result<Option<U>>> Step<T, F> for FilterMap {
    type Output = U;

    #[inline(always)]
    fn apply(
        &mut self,
        closure: &mut Closure<F>,
        record: T,
        position: u64,
        take: &mut impl FnMut(U, u64) -> Flow,
    ) -> Flow {
        match closure.try_run(|map| map(record))? {
            Some(record) => take(record, position),
            None => Ok(()),
        }
    }
}

/// Gives each record a new position.
#[derive(Default)]
pub(super) struct SetPosition;

impl<T, F: Fn(&T) -> Result<u64>> Step<T, F> for SetPosition {
    type Output = T;

    #[inline(always)]
    fn apply(
        &mut self,
        closure: &mut Closure<F>,
        record: T,
        _: u64,
        take: &mut impl FnMut(T, u64) -> Flow,
    ) -> Flow {
        let position = closure.try_run(|position| position(&record))?;
        take(record, position)
    }
}

/// Gives any number of records for each.
#[derive(Default)]
pub(super) struct FlatMap<E> {
    records: E,
    position: u64,
    given: u64,
}

impl<T, F, E: Expansion<T, F>> Step<T, F> for FlatMap<E> {
    type Output = E::Record;

    #[inline(always)]
    fn apply(
        &mut self,
        closure: &mut Closure<F>,
        record: T,
        position: u64,
        take: &mut impl FnMut(E::Record, u64) -> Flow,
    ) -> Flow {
        (self.position, self.given) = (position, 0);
        closure.try_run(|call| self.records.refill(record, call))?;
        self.resume(closure, take)
    }

    // It has two callers, so forcing it inline would double the code for each such operator.
    #[inline]
    fn resume(
        &mut self,
        closure: &mut Closure<F>,
        take: &mut impl FnMut(E::Record, u64) -> Flow,
    ) -> Flow {
        while let Some(record) = closure.run(|_| self.records.pop()) {
            self.given += 1;
            take(record, position_within(self.position, self.given))?;
        }
        self.records.clear();
        Ok(())
    }

    #[inline(always)]
    fn clear(&mut self) {
        self.records.clear();
    }
}

/// The records that one record has become.
pub(super) trait Expansion<T, F>: Default + Send + 'static {
    type Record;

    fn refill(&mut self, record: T, call: &F) -> Result<()>;
    fn pop(&mut self) -> Option<Self::Record>;
    fn clear(&mut self);
}

impl<T, I, F, Items: Iterator + Send + 'static> Expansion<T, F> for Option<Items>
where
    F: Fn(T) -> Result<I>,
    I: IntoIterator<IntoIter = Items>,
{
    type Record = Items::Item;

    #[inline(always)]
    fn refill(&mut self, record: T, call: &F) -> Result<()> {
        *self = Some(call(record)?.into_iter());
        Ok(())
    }

    #[inline(always)]
    fn pop(&mut self) -> Option<Items::Item> {
        self.as_mut()?.next()
    }

    #[inline(always)]
    fn clear(&mut self) {
        *self = None;
    }
}

/// A buffer that is used again keeps no more room than this.
const KEPT_RECORDS: usize = 4096;

impl<T, U: Send + 'static, F: Fn(T, &mut Vec<U>)> Expansion<T, F>
    for std::collections::VecDeque<U>
{
    type Record = U;

    #[inline(always)]
    fn refill(&mut self, record: T, call: &F) -> Result<()> {
        // Clearing puts the start at the front, so neither conversion moves anything.
        self.clear();
        let mut records = Vec::from(std::mem::take(self));
        records.shrink_to(KEPT_RECORDS);
        call(record, &mut records);
        *self = records.into();
        Ok(())
    }

    #[inline(always)]
    fn pop(&mut self) -> Option<U> {
        self.pop_front()
    }

    #[inline(always)]
    fn clear(&mut self) {
        self.clear();
    }
}

/// Adapters of the user's closures. A closure that a stream's own method made would have the whole chain in
/// its type, which would then double with each operator.
pub(super) mod adapt {
    use crate::error::Result;

    pub(in crate::stream) fn try_map<T, U>(
        map: impl Fn(T) -> Result<U>,
    ) -> impl Fn(T) -> Result<Option<U>> {
        move |record| map(record).map(Some)
    }

    pub(in crate::stream) fn infallible<T, U>(call: impl Fn(T) -> U) -> impl Fn(T) -> Result<U> {
        move |record| Ok(call(record))
    }

    pub(in crate::stream) fn filter<T>(keep: impl Fn(&T) -> bool) -> impl Fn(&T) -> Result<bool> {
        move |record| Ok(keep(record))
    }

    pub(in crate::stream) fn inspect<T>(look: impl Fn(&T)) -> impl Fn(&T) -> Result<bool> {
        move |record| {
            look(record);
            Ok(true)
        }
    }

    pub(in crate::stream) fn key_by<T, K>(key: impl Fn(&T) -> K) -> impl Fn(T) -> (K, T) {
        move |record| (key(&record), record)
    }

    pub(in crate::stream) fn values<K, T, U>(map: impl Fn(T) -> U) -> impl Fn((K, T)) -> (K, U) {
        move |(key, record)| (key, map(record))
    }

    pub(in crate::stream) fn position<T, P: serde::Serialize>(
        place: impl Fn(&T) -> P,
    ) -> impl Fn(&T) -> Result<u64> {
        move |record| Ok(crate::stream::wire::try_position_of(&place(record))?)
    }
}
