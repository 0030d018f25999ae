//! A chain with its types erased, which emits into a bolt's streams.
//!
//! So a bolt is compiled once for each pair of tuple types, and an input costs one dynamic call.

#![expect(
    missing_debug_implementations,
    reason = "users cannot name these types"
)]

use std::marker::PhantomData;

use parking_lot::Mutex;

use super::chain::{Chain, FirstError, Input, Stop};
use super::records::Side;
use crate::api::{
    Collector, Component, MakePort, Output, Port, TaskContext, VisitPort, one_stream_component,
};
use crate::error::Result;
use crate::tuple::Tuple;

/// The streams of a bolt that runs operators.
pub trait Ports: Component {
    type Record: Send + 'static;

    /// How many the builder declares.
    fn count() -> usize;

    /// Gives the record back if it might have to wait.
    fn try_emit(out: &mut Collector<Self>, record: Self::Record) -> Option<Self::Record>;

    fn emit(out: &mut Collector<Self>, record: Self::Record) -> impl Future<Output = ()> + Send;
}

pub(super) struct One<T>(PhantomData<fn() -> T>);

one_stream_component!(One<T: Tuple>, "default": T);

impl<T: Tuple> Ports for One<T> {
    type Record = T;

    fn count() -> usize {
        usize::from(!T::IS_NO_OUTPUT)
    }

    #[inline(always)]
    fn try_emit(out: &mut Output<T>, record: T) -> Option<T> {
        out.try_emit(record)
    }

    fn emit(out: &mut Output<T>, record: T) -> impl Future<Output = ()> + Send {
        out.emit(record)
    }
}

pub(super) struct Two<L, R>(PhantomData<fn() -> (L, R)>);

#[diagnostic::do_not_recommend]
impl<L: Tuple, R: Tuple> Component for Two<L, R> {
    type Streams<P: Port> = (P::Of<L>, P::Of<R>);

    fn make_streams<P: Port>(maker: &mut impl MakePort<P>) -> Self::Streams<P> {
        (maker.make("default"), maker.make("other"))
    }

    #[inline(always)]
    fn visit_streams<P: Port>(
        (left, right): &mut Self::Streams<P>,
        visitor: &mut impl VisitPort<P>,
    ) {
        visitor.visit::<L>(left);
        visitor.visit::<R>(right);
    }
}

impl<L: Tuple, R: Tuple> Ports for Two<L, R> {
    type Record = Side<L, R>;

    fn count() -> usize {
        2
    }

    #[inline(always)]
    fn try_emit(out: &mut Collector<Self>, record: Side<L, R>) -> Option<Side<L, R>> {
        match record {
            Side::Left(tuple) => out.0.try_emit(tuple).map(Side::Left),
            Side::Right(tuple) => out.1.try_emit(tuple).map(Side::Right),
        }
    }

    async fn emit(out: &mut Collector<Self>, record: Side<L, R>) {
        match record {
            Side::Left(tuple) => out.0.emit(tuple).await,
            Side::Right(tuple) => out.1.emit(tuple).await,
        }
    }
}

pub(super) trait Emit<In, P: Ports>: Send {
    fn fresh(&self) -> Box<dyn Emit<In, P>>;

    fn prepare(&mut self, _cx: &TaskContext) {}

    /// Emits the records of `input`, or goes on with the last. The first that has found no room goes into
    /// `waiting`, since a result with room for it would be copied after each input.
    fn run(
        &mut self,
        input: Option<In>,
        out: &mut Collector<P>,
        waiting: &mut Option<P::Record>,
    ) -> Result<()>;
}

/// A chain, and what makes a tuple of each record and its position.
struct Wrapped<C, W>(C, W, FirstError);

impl<C: Chain, P: Ports, W> Emit<Input<C>, P> for Wrapped<C, W>
where
    W: Fn(C::Output, u64) -> P::Record + Copy + Send + 'static,
{
    fn fresh(&self) -> Box<dyn Emit<Input<C>, P>> {
        Box::new(Self(self.0.fresh(), self.1, FirstError::default()))
    }

    fn prepare(&mut self, cx: &TaskContext) {
        self.0.prepare(cx);
    }

    fn run(
        &mut self,
        input: Option<Input<C>>,
        out: &mut Collector<P>,
        waiting: &mut Option<P::Record>,
    ) -> Result<()> {
        let Self(chain, wrap, error) = self;
        error.run(chain, input, &mut |record, position| match P::try_emit(
            out,
            wrap(record, position),
        ) {
            None => Ok(()),
            refused => {
                *waiting = refused;
                Err(Stop::Full)
            }
        })
    }
}

/// A conversion, and the tail that takes its result.
struct Converted<F, In, P>(F, Tail<In, P>);

impl<Before, In: 'static, P: Ports, F: Fn(Before) -> In + Copy + Send + 'static> Emit<Before, P>
    for Converted<F, In, P>
{
    fn fresh(&self) -> Box<dyn Emit<Before, P>> {
        Box::new(Self(self.0, Tail(self.1.0.fresh())))
    }

    fn run(
        &mut self,
        input: Option<Before>,
        out: &mut Collector<P>,
        waiting: &mut Option<P::Record>,
    ) -> Result<()> {
        self.1.0.run(input.map(self.0), out, waiting)
    }
}

pub struct Tail<In, P>(Box<dyn Emit<In, P>>);

impl<In: Send + 'static, P: Ports> Tail<In, P> {
    pub(super) fn new<C: Chain<Head: super::stage::Head<Output = In>>>(
        chain: C,
        wrap: impl Fn(C::Output, u64) -> P::Record + Copy + Send + 'static,
    ) -> Self {
        Self(Box::new(Wrapped(chain, wrap, FirstError::default())))
    }

    pub(super) fn after<Before>(
        self,
        convert: impl Fn(Before) -> In + Copy + Send + 'static,
    ) -> Tail<Before, P> {
        Tail(Box::new(Converted(convert, self)))
    }

    pub(super) fn prepared(mut self, cx: &TaskContext) -> Self {
        self.0.prepare(cx);
        self
    }

    /// What makes a copy for each task.
    pub(super) fn into_factory(self) -> impl Fn() -> Self + Send + Sync {
        let original = Mutex::new(self);
        move || Self(original.lock().0.fresh())
    }

    #[inline(always)]
    pub(super) async fn push(&mut self, input: In, out: &mut Collector<P>) -> Result<()> {
        let mut waiting = None;
        self.0.run(Some(input), out, &mut waiting)?;
        while let Some(record) = waiting {
            P::emit(out, record).await;
            waiting = None;
            self.0.run(None, out, &mut waiting)?;
        }
        Ok(())
    }
}
