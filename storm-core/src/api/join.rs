//! Matching the tuples of several streams by key, within windows.

use std::any::Any;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use super::port::{Component, MakePort, Port, VisitPort};
use crate::tuple::Tuple;

/// The bolt of [`TopologyBuilder::join`](crate::TopologyBuilder::join). It joins streams of the
/// types `Sides`, where `Option` marks a left join, and emits `Row`s.
#[doc(alias = "JoinBolt")]
pub struct Join<Sides, Row> {
    /// For each stream, whether a row can do without it.
    pub(crate) is_optional: Arc<[bool]>,
    pub(crate) select: Arc<Select<Row>>,
    pub(crate) sides: PhantomData<fn() -> Sides>,
}

pub(crate) type Select<Row> = dyn Fn(&[Option<&JoinInput>]) -> Row + Send + Sync;

/// The kind of a [`Join`].
#[derive(Debug)]
pub enum JoinKind {}

/// A tuple of any of a join's streams. Users cannot make one, so they cannot subscribe a join in a
/// way that would part equal keys.
#[derive(Debug)]
pub struct JoinInput {
    pub(crate) side: usize,
    pub(crate) tuple: Box<dyn Any + Send + Sync>,
}

impl JoinInput {
    const TYPED: &str = "each side has the type of its stream";

    pub(crate) fn tuple<T: 'static>(&self) -> &T {
        self.tuple.downcast_ref().expect(Self::TYPED)
    }

    pub(crate) fn into_tuple<T: 'static>(self) -> T {
        *self.tuple.downcast().expect(Self::TYPED)
    }
}

#[diagnostic::do_not_recommend]
impl<Sides: 'static, Row: Tuple> Component for Join<Sides, Row> {
    type Streams<P: Port> = P::Of<Row>;

    fn make_streams<P: Port>(maker: &mut impl MakePort<P>) -> P::Of<Row> {
        maker.make("default")
    }

    fn visit_streams<P: Port>(stream: &mut P::Of<Row>, visitor: &mut impl VisitPort<P>) {
        visitor.visit::<Row>(stream);
    }
}

impl<Sides, Row> fmt::Debug for Join<Sides, Row> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Join").finish_non_exhaustive()
    }
}
