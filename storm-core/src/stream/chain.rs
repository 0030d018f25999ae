//! Operators that are fused into one loop.
//!
//! Each operator calls the next with its records, so none is copied through a return value. The last can stop
//! the loop at a full queue, however many records an input has, and the chain goes on from there.

#![expect(
    missing_debug_implementations,
    reason = "users cannot name these types"
)]

use std::fmt;
use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, Location, catch_unwind, resume_unwind};
use std::sync::{Arc, OnceLock};

use super::stage::Head;
use super::steps::{Closure, Step};
use crate::api::TaskContext;
use crate::error::{Error, Result};
use crate::unwind::{Panic, catch};

/// The operators of a stream of `T` that will run in one bolt. Name it to take or give any stream, as in
/// `DataStream<T, impl Operators<T>>`. It is sealed.
pub trait Operators<T>: Chain<Output = T> {}

impl<C: Chain> Operators<C::Output> for C {}

pub trait Chain: Send + Sized + 'static {
    type Head: Head;
    type Output;

    /// A copy that has had no input.
    fn fresh(&self) -> Self;

    /// Tells the first operator after a fold where it runs.
    fn prepare(&mut self, _cx: &TaskContext) {}

    /// Gives `take` the records of `input` with their positions, or without one those that are left of the last.
    fn run(
        &mut self,
        input: Option<Input<Self>>,
        take: &mut impl FnMut(Self::Output, u64) -> Flow,
    ) -> Flow;

    /// The operator whose closure has panicked, which is then ready to go on.
    fn take_panicked(&mut self) -> Option<&Label> {
        None
    }
}

/// Why a chain has stopped before the end of its input's records.
pub enum Stop {
    Full,
    Failed(Error),
}

pub(super) type Flow = Result<(), Stop>;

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

    /// Runs `chain` to the end of an input, unless it stops at a full queue. A panic of its closures is an error
    /// of their record, and any other goes on unwinding.
    #[inline(always)]
    pub(super) fn run<C: Chain>(
        &mut self,
        chain: &mut C,
        mut input: Option<Input<C>>,
        take: &mut impl FnMut(C::Output, u64) -> Flow,
    ) -> Result<()> {
        loop {
            let error = match catch_unwind(AssertUnwindSafe(|| chain.run(input.take(), take))) {
                Ok(Ok(())) => return self.take(),
                Ok(Err(Stop::Full)) => return Ok(()),
                Ok(Err(Stop::Failed(error))) => error,
                Err(panic) => match chain.take_panicked() {
                    Some(label) => label.blame_panic(&Panic::from(panic).0),
                    None => resume_unwind(panic),
                },
            };
            self.keep(error)?;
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
pub struct Start<H: Head>(PhantomData<fn() -> H>);

impl<H: Head> Start<H> {
    pub(super) fn new() -> Self {
        Self(PhantomData)
    }
}

impl<H: Head> Chain for Start<H> {
    type Head = H;
    type Output = H::Record;

    fn fresh(&self) -> Self {
        Self::new()
    }

    #[inline(always)]
    fn run(
        &mut self,
        input: Option<H::Output>,
        take: &mut impl FnMut(H::Record, u64) -> Flow,
    ) -> Flow {
        let Some(input) = input else { return Ok(()) };
        let (record, position) = H::open(input);
        take(record, position)
    }
}

/// An operator after the chain `C`: the user's closure, and the [`Step`] that calls it.
pub(super) struct Then<C, F, S> {
    before: C,
    closure: Closure<F>,
    step: S,
}

impl<C: Chain, F, S: Default> Then<C, F, S> {
    pub(super) fn new(before: C, call: F, label: Label) -> Self {
        Self {
            before,
            closure: Closure {
                call: Arc::new(call),
                label,
                is_running: false,
            },
            step: S::default(),
        }
    }
}

impl<C: Chain, F: Send + Sync + 'static, S: Step<C::Output, F>> Chain for Then<C, F, S> {
    type Head = C::Head;
    type Output = S::Output;

    fn fresh(&self) -> Self {
        let Closure { call, label, .. } = &self.closure;
        Self {
            before: self.before.fresh(),
            closure: Closure {
                call: call.clone(),
                label: label.clone(),
                is_running: false,
            },
            step: S::default(),
        }
    }

    #[inline(always)]
    fn run(
        &mut self,
        input: Option<Input<Self>>,
        take: &mut impl FnMut(S::Output, u64) -> Flow,
    ) -> Flow {
        let Self {
            before,
            closure,
            step,
        } = self;
        match input {
            Some(_) => step.clear(),
            None => step.resume(closure, take)?,
        }
        before.run(input, &mut |record, position| {
            step.apply(closure, record, position, take)
        })
    }

    fn take_panicked(&mut self) -> Option<&Label> {
        if !std::mem::take(&mut self.closure.is_running) {
            return self.before.take_panicked();
        }
        self.step.clear();
        Some(&self.closure.label)
    }
}
