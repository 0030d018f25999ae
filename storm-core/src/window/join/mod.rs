//! Matching the tuples of several streams by key, within windows.

mod builder;
mod sides;

use std::any::Any;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

pub use builder::JoinBuilder;

use crate::component::{Component, MakePort, Port, VisitPort};
use crate::topology::{BoltDeclarer, StreamRef};
use crate::tuple::Tuple;

/// The bolt of [`TopologyBuilder::join`](crate::TopologyBuilder::join). It joins streams of the
/// types `Sides`, where `Option` marks a left join, and emits `Row`s.
#[doc(alias = "JoinBolt")]
pub struct Join<Sides, Row> {
    /// For each stream, whether a row can do without it.
    pub(crate) is_optional: Arc<[bool]>,
    pub(crate) select: Arc<Select<Row>>,
    sides: PhantomData<fn() -> Sides>,
}

type Select<Row> = dyn Fn(&[Option<&JoinInput>]) -> Row + Send + Sync;

/// The kind of a [`Join`].
#[derive(Debug)]
pub enum JoinKind {}

/// A tuple of any of a join's streams. Users cannot make one, so they cannot subscribe a join in a
/// way that would part equal keys.
#[derive(Debug)]
pub struct JoinInput {
    pub(crate) side: usize,
    tuple: Box<dyn Any + Send + Sync>,
}

impl JoinInput {
    const TYPED: &str = "each side has the type of its stream";

    fn tuple<T: 'static>(&self) -> &T {
        self.tuple.downcast_ref().expect(Self::TYPED)
    }

    fn into_tuple<T: 'static>(self) -> T {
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

/// The settings of a [`Join`].
impl<Sides: 'static, Row: Tuple> BoltDeclarer<'_, Join<Sides, Row>, JoinKind> {
    /// Emits a row only from the first window that has all of its tuples. By default a sliding
    /// window repeats it for as long as it has them, as in Storm.
    pub fn new_matches_only(self) -> Self {
        self.change_windows(|windows| windows.new_matches_only = true)
    }

    /// The tuples of `stream` that come behind the watermark. The first joined stream's go on
    /// `late-0`, the second's on `late-1`, and so on. `build` fails if `stream` is not joined.
    pub fn late_of<T: Tuple>(&mut self, stream: &StreamRef<T>) -> StreamRef<T> {
        let input = self.input_of(stream);
        let id = format!("late-{}", input.unwrap_or_default());
        self.add_late_stream(id, input, JoinInput::into_tuple)
    }
}
