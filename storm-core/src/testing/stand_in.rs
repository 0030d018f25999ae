//! A source that exists only for the bolt under test to subscribe to.

use std::marker::PhantomData;

use futures_core::Stream;

use crate::api::{Spout, SpoutCollector, TaskContext, one_stream_component};
use crate::builder::{SpoutDeclarer, TopologyBuilder};
use crate::error::Result;
use crate::tuple::Tuple;

/// Declares a component with one stream of `T`, in whose name a test can
/// [`feed_from`](super::BoltTest::feed_from). Its parallelism is the number of senders.
pub fn stand_in<T: Tuple>(
    builder: &mut TopologyBuilder,
    id: impl Into<String>,
) -> SpoutDeclarer<'_, StandIn<T>> {
    builder.spout_with(id, |_| async { Ok(StandIn(PhantomData)) })
}

/// Takes the place of any component that has a stream of `T`. See [`stand_in`].
pub struct StandIn<T>(PhantomData<fn() -> T>);

one_stream_component!(StandIn<T: Tuple>, "default": T);

#[diagnostic::do_not_recommend]
impl<T: Tuple> Spout for StandIn<T> {
    type Item = ();
    type Id = ();

    async fn open(&mut self, _: &TaskContext) -> Result<impl Stream<Item = ()> + 'static> {
        Ok(futures_util::stream::empty())
    }

    async fn next(&mut self, (): (), _: &mut SpoutCollector<Self>) -> Result<()> {
        Ok(())
    }
}
