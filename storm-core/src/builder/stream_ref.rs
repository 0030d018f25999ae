//! Streams, as the things that bolts subscribe to.

use std::any::TypeId;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use crate::api::Port;
use crate::graph::Conversion;
use crate::tuple::{DynTuple, Tuple, ValueError};

/// Which stream of which component, in which builder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address {
    pub(crate) builder: u64,
    pub(crate) component: usize,
    pub(crate) stream: usize,
}

/// The view of streams as [`StreamRef`]s.
#[derive(Debug)]
pub enum AsStreamRef {}

impl Port for AsStreamRef {
    type Of<T: Tuple> = StreamRef<T>;
}

/// A component's stream of `T`, for bolts to subscribe to.
#[doc(alias = "GlobalStreamId")]
pub struct StreamRef<T> {
    pub(crate) address: Address,
    tuples: PhantomData<fn() -> T>,
}

impl<T: Tuple> StreamRef<T> {
    pub(crate) fn new(address: Address) -> Self {
        Self {
            address,
            tuples: PhantomData,
        }
    }

    /// The same stream, with each tuple converted in the task that receives it. Groupings still
    /// see the original.
    pub fn map<U>(&self, convert: impl Fn(T) -> U + Send + Sync + 'static) -> Mapped<T, U> {
        Mapped {
            address: self.address,
            convert: Arc::new(move |tuple| Ok(convert(tuple))),
        }
    }

    /// The same stream as [`DynTuple`]s, for a bolt that takes any shape.
    pub fn dynamic(&self) -> Mapped<T, DynTuple> {
        Mapped {
            address: self.address,
            convert: Arc::new(|tuple| DynTuple::from_tuple(&tuple)),
        }
    }
}

impl<T> Clone for StreamRef<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for StreamRef<T> {}

impl<T> fmt::Debug for StreamRef<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "StreamRef<{}>", std::any::type_name::<T>())
    }
}

/// A stream of `T` that its subscriber gets as `U`. See [`StreamRef::map`].
pub struct Mapped<T, U> {
    address: Address,
    convert: Arc<dyn Fn(T) -> Result<U, ValueError> + Send + Sync>,
}

impl<T, U> fmt::Debug for Mapped<T, U> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Mapped").finish_non_exhaustive()
    }
}

/// A stream that a bolt with this `Input` can subscribe to: one of `T` where `Input: From<T>`.
#[diagnostic::on_unimplemented(
    message = "a bolt that takes `{Input}` cannot subscribe to `{Self}`",
    label = "this stream does not carry `{Input}`",
    note = "a stream is what `.output()` gives for a spout or bolt, or a field of its `.outputs()`",
    note = "for a stream of another tuple, implement `From` for `{Input}`, or subscribe to `&stream.map(|tuple| ..)`"
)]
pub trait Feeds<Input> {
    /// What the stream carries, and what its groupings see.
    type Tuple: Tuple;

    #[doc(hidden)]
    const IS_MAPPED: bool = false;

    #[doc(hidden)]
    fn connect(&self) -> (Address, Option<Conversion<Input>>);
}

#[diagnostic::do_not_recommend]
impl<T: Tuple, Input: From<T> + 'static> Feeds<Input> for StreamRef<T> {
    type Tuple = T;

    fn connect(&self) -> (Address, Option<Conversion<Input>>) {
        let differs = TypeId::of::<T>() != TypeId::of::<Input>();
        let conversion = differs.then(|| Conversion::new(|tuple: T| Ok(tuple.into())));
        (self.address, conversion)
    }
}

#[diagnostic::do_not_recommend]
impl<T: Tuple, U: 'static, Input: From<U>> Feeds<Input> for Mapped<T, U> {
    type Tuple = T;
    const IS_MAPPED: bool = true;

    fn connect(&self) -> (Address, Option<Conversion<Input>>) {
        let convert = self.convert.clone();
        let conversion = Conversion::new(move |tuple| convert(tuple).map(Input::from));
        (self.address, Some(conversion))
    }
}
