//! Operators that are fused into one loop.
//!
//! A chain is fed one input, and then gives its records one by one. So the loop can stop at a full queue,
//! however many records an input has.

#![expect(
    missing_debug_implementations,
    reason = "users cannot name these types"
)]

use std::fmt;
use std::marker::PhantomData;
use std::panic::Location;
use std::sync::{Arc, OnceLock};

use super::stage::Head;
use super::wire::position_within;
use crate::error::{Error, Result};
use crate::unwind::catch;

/// The operators of a stream of `T` that will run in one bolt. Name it to take or give any stream, as in
/// `DataStream<T, impl Operators<T>>`. It is sealed.
pub trait Operators<T>: Chain<Output = T> {}

impl<C: Chain> Operators<C::Output> for C {}

pub trait Chain: Send + Sized + 'static {
    type Head: Head;
    type Output;

    /// A copy that has had no input.
    fn fresh(&self) -> Self;

    /// Forgets what is left of the last input.
    fn feed(&mut self, input: Input<Self>);

    fn next(&mut self) -> Result<Option<Self::Output>>;

    /// That of the latest record.
    fn position(&self) -> u64;
}

pub(super) type Input<C> = <<C as Chain>::Head as Head>::Output;

/// The first error among the records of one input. It fails the input only once the others have gone on,
/// since nothing may ever replay them.
#[derive(Default)]
pub(super) struct FirstError(Option<Error>);

impl FirstError {
    /// Gives the error back if it must end the task at once.
    #[cold]
    pub(super) fn keep(&mut self, error: Error) -> Result<()> {
        if error.is_fatal() {
            self.0 = None;
            return Err(error);
        }
        self.0.get_or_insert(error);
        Ok(())
    }

    #[inline(always)]
    pub(super) fn take(&mut self) -> Result<()> {
        match self.0 {
            None => Ok(()),
            Some(_) => self.0.take().map_or(Ok(()), Err),
        }
    }

    /// The next record of `chain` that has not failed.
    #[inline(always)]
    pub(super) fn next<C: Chain>(&mut self, chain: &mut C) -> Result<Option<C::Output>> {
        loop {
            match chain.next() {
                Ok(record) => return Ok(record),
                Err(error) => self.keep(error)?,
            }
        }
    }
}

/// What errors and drawings call an operator.
#[derive(Clone)]
pub struct Label(Arc<LabelParts>);

struct LabelParts {
    kind: &'static str,
    place: &'static Location<'static>,
    name: OnceLock<String>,
}

impl Label {
    #[track_caller]
    pub(super) fn new(kind: &'static str) -> Self {
        Self(Arc::new(LabelParts {
            kind,
            place: Location::caller(),
            name: OnceLock::new(),
        }))
    }

    pub(super) fn kind(&self) -> &'static str {
        self.0.kind
    }

    pub(super) fn name(&self) -> Option<&str> {
        self.0.name.get().map(String::as_str)
    }

    /// Says whether it had no name yet.
    pub(super) fn set_name(&self, name: String) -> bool {
        self.0.name.set(name).is_ok()
    }

    /// Runs a closure that changes no state, so that its panic is just its record's failure.
    #[inline(always)]
    pub(super) fn call<T>(&self, user_code: impl FnOnce() -> Result<T>) -> Result<T> {
        match catch(user_code) {
            Ok(Ok(value)) => Ok(value),
            Ok(Err(error)) => Err(self.blame(error)),
            Err(panic) => Err(self.blame_panic(&panic.0)),
        }
    }

    #[cold]
    pub(super) fn blame(&self, error: Error) -> Error {
        error.context(self)
    }

    #[cold]
    pub(super) fn blame_panic(&self, message: &str) -> Error {
        self.blame(format!("panicked: {message}").into())
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, place) = (self.name().unwrap_or(self.kind()), self.0.place);
        write!(f, "`{name}` at {}:{}", place.file(), place.line())
    }
}

/// What its head gives.
pub struct Start<H: Head> {
    record: Option<H::Record>,
    position: u64,
    head: PhantomData<fn() -> H>,
}

impl<H: Head> Start<H> {
    pub(super) fn new() -> Self {
        Self {
            record: None,
            position: 0,
            head: PhantomData,
        }
    }
}

impl<H: Head> Chain for Start<H> {
    type Head = H;
    type Output = H::Record;

    fn fresh(&self) -> Self {
        Self::new()
    }

    #[inline(always)]
    fn feed(&mut self, input: H::Output) {
        let (record, position) = H::open(input);
        (self.record, self.position) = (Some(record), position);
    }

    #[inline(always)]
    fn next(&mut self) -> Result<Option<H::Record>> {
        Ok(self.record.take())
    }

    #[inline(always)]
    fn position(&self) -> u64 {
        self.position
    }
}

/// An operator after the chain `C`, with what it keeps between two records.
pub(super) struct Then<C, F, Kept> {
    before: C,
    call: Arc<F>,
    label: Label,
    kept: Kept,
}

impl<C: Chain, F, Kept: Default> Then<C, F, Kept> {
    pub(super) fn new(before: C, call: F, label: Label) -> Self {
        Self {
            before,
            call: Arc::new(call),
            label,
            kept: Kept::default(),
        }
    }

    fn copy(&self) -> Self {
        Self {
            before: self.before.fresh(),
            call: self.call.clone(),
            label: self.label.clone(),
            kept: Kept::default(),
        }
    }
}

/// Gives at most one record for each.
#[derive(Default)]
pub(super) struct FilterMap;

impl<C: Chain, U, F> Chain for Then<C, F, FilterMap>
where
    F: Fn(C::Output) -> Result<Option<U>> + Send + Sync + 'static,
{
    type Head = C::Head;
    type Output = U;

    fn fresh(&self) -> Self {
        self.copy()
    }

    #[inline(always)]
    fn feed(&mut self, input: Input<Self>) {
        self.before.feed(input);
    }

    #[inline(always)]
    fn next(&mut self) -> Result<Option<U>> {
        while let Some(record) = self.before.next()? {
            if let Some(output) = self.label.call(|| (self.call)(record))? {
                return Ok(Some(output));
            }
        }
        Ok(None)
    }

    #[inline(always)]
    fn position(&self) -> u64 {
        self.before.position()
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

/// Gives any number of records for each.
#[derive(Default)]
pub(super) struct FlatMap<E> {
    records: E,
    given: u64,
}

impl<C: Chain, E: Expansion<C::Output, F>, F: Send + Sync + 'static> Chain
    for Then<C, F, FlatMap<E>>
{
    type Head = C::Head;
    type Output = E::Record;

    fn fresh(&self) -> Self {
        self.copy()
    }

    #[inline(always)]
    fn feed(&mut self, input: Input<Self>) {
        self.kept.records.clear();
        self.before.feed(input);
    }

    #[inline(always)]
    fn next(&mut self) -> Result<Option<E::Record>> {
        let FlatMap { records, given } = &mut self.kept;
        loop {
            if let Some(output) = self
                .label
                .call(|| Ok(records.pop()))
                .inspect_err(|_| records.clear())?
            {
                *given += 1;
                return Ok(Some(output));
            }
            let Some(record) = self.before.next()? else {
                return Ok(None);
            };
            *given = 0;
            self.label.call(|| records.refill(record, &self.call))?;
        }
    }

    #[inline(always)]
    fn position(&self) -> u64 {
        position_within(self.before.position(), self.kept.given)
    }
}

/// Gives each record a new position.
#[derive(Default)]
pub(super) struct SetPosition(u64);

impl<C: Chain, F: Fn(&C::Output) -> u64 + Send + Sync + 'static> Chain for Then<C, F, SetPosition> {
    type Head = C::Head;
    type Output = C::Output;

    fn fresh(&self) -> Self {
        self.copy()
    }

    #[inline(always)]
    fn feed(&mut self, input: Input<Self>) {
        self.before.feed(input);
    }

    #[inline(always)]
    fn next(&mut self) -> Result<Option<C::Output>> {
        let record = self.before.next()?;
        if let Some(record) = &record {
            self.kept.0 = self.label.call(|| Ok((self.call)(record)))?;
        }
        Ok(record)
    }

    #[inline(always)]
    fn position(&self) -> u64 {
        self.kept.0
    }
}

/// Adapters of the user's closures. A closure that a stream's own method made would have the whole chain in
/// its type, which would then double with each operator.
pub(super) mod adapt {
    use crate::error::Result;

    pub(in crate::stream) fn map<T, U>(map: impl Fn(T) -> U) -> impl Fn(T) -> Result<Option<U>> {
        move |record| Ok(Some(map(record)))
    }

    pub(in crate::stream) fn try_map<T, U>(
        map: impl Fn(T) -> Result<U>,
    ) -> impl Fn(T) -> Result<Option<U>> {
        move |record| map(record).map(Some)
    }

    pub(in crate::stream) fn infallible<T, U>(call: impl Fn(T) -> U) -> impl Fn(T) -> Result<U> {
        move |record| Ok(call(record))
    }

    pub(in crate::stream) fn filter<T>(
        keep: impl Fn(&T) -> bool,
    ) -> impl Fn(T) -> Result<Option<T>> {
        move |record| Ok(keep(&record).then_some(record))
    }

    pub(in crate::stream) fn try_filter<T>(
        keep: impl Fn(&T) -> Result<bool>,
    ) -> impl Fn(T) -> Result<Option<T>> {
        move |record| Ok(keep(&record)?.then_some(record))
    }

    pub(in crate::stream) fn inspect<T>(look: impl Fn(&T)) -> impl Fn(T) -> Result<Option<T>> {
        move |record| {
            look(&record);
            Ok(Some(record))
        }
    }

    pub(in crate::stream) fn key_by<T, K>(
        key: impl Fn(&T) -> K,
    ) -> impl Fn(T) -> Result<Option<(K, T)>> {
        move |record| Ok(Some((key(&record), record)))
    }

    pub(in crate::stream) fn values<K, T, U>(
        map: impl Fn(T) -> U,
    ) -> impl Fn((K, T)) -> Result<Option<(K, U)>> {
        move |(key, record)| Ok(Some((key, map(record))))
    }

    pub(in crate::stream) fn position<T, P: std::hash::Hash>(
        place: impl Fn(&T) -> P,
    ) -> impl Fn(&T) -> u64 {
        move |record| crate::stream::wire::position_of(place(record))
    }
}
