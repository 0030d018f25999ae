//! What generated code refers to. None of it is part of the stable API.

pub use serde;
pub use storm_macros::Prototype;

pub use crate::api::{Basic, CurrentInput, Defaults, MakePort, Port, Rich, Tracking, VisitPort};
pub use crate::builder::AsStreamRef;
use crate::tuple::ValueError;
pub use crate::tuple::codec::{
    Codec, Portable, TypeOf, ViaPostcard, ViaValue, With, all_or_nothing, one_per_field,
    refuse_local, serde_checks,
};
pub use crate::tuple::heap::{SizeByBytes, SizeByParts, SizeBySerde, SizeByType};
pub use crate::tuple::key::compare::choices as comparisons;

/// A component's field that is neither `#[transient]` nor `#[shared]`.
#[diagnostic::on_unimplemented(
    message = "a component's field of type `{Self}` cannot be copied to its tasks",
    label = "a plain field must be `Clone`, `Serialize` and `Deserialize`",
    note = "mark the field `#[transient]` to start it from `Default` in each task",
    note = "or mark it `#[shared]` if it is a `Clone` handle that stays in this process",
    note = "or build the component in each task, with `bolt_with` or `spout_with`"
)]
pub trait Plain: Clone + Portable {}

#[diagnostic::do_not_recommend]
impl<T: Clone + Portable> Plain for T {}

/// A component's `#[shared]` field.
#[diagnostic::on_unimplemented(
    message = "a `#[shared]` field of type `{Self}` cannot be cloned for each task",
    label = "a `#[shared]` field must be `Clone`",
    note = "put it in an `Arc`, or build the component in each task, with `bolt_with` or `spout_with`"
)]
pub trait Shared: Clone {}

#[diagnostic::do_not_recommend]
impl<T: Clone> Shared for T {}

/// A component's `#[transient]` field.
#[diagnostic::on_unimplemented(
    message = "a `#[transient]` field of type `{Self}` has no value to start from",
    label = "a `#[transient]` field must be `Default`",
    note = "put it in an `Option` and fill that when the task starts, or build the component in each task, with `bolt_with` or `spout_with`"
)]
pub trait Transient: Default {}

#[diagnostic::do_not_recommend]
impl<T: Default> Transient for T {}

/// What a function component may return.
#[diagnostic::on_unimplemented(
    message = "a bolt or spout function cannot return `{Self}`",
    label = "return nothing, or a `Result<()>`",
    note = "to send a tuple on, emit it: `out.emit(tuple).await`"
)]
pub trait Outcome<E> {
    /// The result that the executor sees.
    fn into_result(self) -> Result<(), E>;
}

#[diagnostic::do_not_recommend]
impl<E> Outcome<E> for () {
    #[inline(always)]
    fn into_result(self) -> Result<(), E> {
        Ok(())
    }
}

#[diagnostic::do_not_recommend]
impl<E, F: Into<E>> Outcome<E> for Result<(), F> {
    #[inline(always)]
    fn into_result(self) -> Result<(), E> {
        self.map_err(Into::into)
    }
}

/// The task context that a function component kept when its task started.
#[inline]
pub fn context<C>(kept: Option<&C>) -> Result<&C, ValueError> {
    kept.ok_or_else(|| ValueError::new("the component was called before its task had started"))
}

/// Tells whether `T` is `Send`: the inherent constant hides that of [`NotSend`] if it is.
#[derive(Debug)]
pub struct SendCheck<T>(std::marker::PhantomData<T>);

impl<T: Send> SendCheck<T> {
    /// It is.
    pub const IS_SEND: bool = true;
}

/// See [`SendCheck`].
pub trait NotSend {
    /// It is not.
    const IS_SEND: bool = false;
}

impl<T> NotSend for SendCheck<T> {}

/// Gives `T` through a constant. If that fails, the compiler says nothing more about the field.
pub trait Checked<T> {
    /// It is `T`.
    type Field;
}

impl<T> Checked<T> for [(); 0] {
    type Field = T;
}
