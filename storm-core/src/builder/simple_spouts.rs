//! Spouts from an iterator or a `Stream`.

use std::marker::PhantomData;

use futures_core::Stream;
use parking_lot::Mutex;

use super::declarer::SpoutDeclarer;
use super::topology::TopologyBuilder;
use crate::api::{Spout, SpoutCollector, TaskContext, one_stream_component};
use crate::error::Result;
use crate::source;
use crate::tuple::Tuple;

impl TopologyBuilder {
    /// Adds a spout that emits each of `tuples`, tracked, and then ends. With several tasks, each
    /// runs through a clone and emits its share.
    pub fn spout_iter<T, I>(
        &mut self,
        id: impl Into<String>,
        tuples: I,
    ) -> SpoutDeclarer<'_, StreamSpout<T, impl Stream<Item = T> + Send + 'static>>
    where
        T: Tuple,
        I: IntoIterator<Item = T, IntoIter: Send + 'static> + Clone + Send + 'static,
    {
        let tuples = Mutex::new(tuples);
        self.spout_stream(id, move |cx| {
            let mut all = tuples.lock().clone().into_iter();
            // Counting the gap is cheaper for each tuple than `skip` and `step_by`.
            let (mut gap, others) = (cx.task_index(), cx.task_count() - 1);
            source::iter(std::iter::from_fn(move || {
                match std::mem::replace(&mut gap, others) {
                    0 => all.next(),
                    gap => all.nth(gap),
                }
            }))
        })
    }

    /// Adds a spout that emits what a stream yields, tracked, and ends with it. Each task opens a
    /// stream of its own.
    pub fn spout_stream<T, S>(
        &mut self,
        id: impl Into<String>,
        open: impl Fn(&TaskContext) -> S + Send + Sync + 'static,
    ) -> SpoutDeclarer<'_, StreamSpout<T, S>>
    where
        T: Tuple,
        S: Stream<Item = T> + Send + 'static,
    {
        self.spout_with(id, move |cx| {
            std::future::ready(Ok(StreamSpout {
                stream: Some(open(&cx)),
                tuples: PhantomData,
            }))
        })
    }
}

/// The spout of [`TopologyBuilder::spout_iter`] and [`TopologyBuilder::spout_stream`].
pub struct StreamSpout<T, S> {
    stream: Option<S>,
    tuples: PhantomData<fn() -> T>,
}

one_stream_component!(StreamSpout<T: Tuple, S: Send>, "default": T);

#[diagnostic::do_not_recommend]
impl<T: Tuple, S: Stream<Item = T> + Send + 'static> Spout for StreamSpout<T, S> {
    type Item = T;
    type Id = ();
    const HEARS_OUTCOMES: bool = false;

    async fn open(&mut self, _: &TaskContext) -> Result<impl Stream<Item = T> + 'static> {
        Ok(self.stream.take().ok_or("the stream is already open")?)
    }

    #[inline]
    async fn next(&mut self, tuple: T, out: &mut SpoutCollector<Self>) -> Result<()> {
        out.emit_tracked(tuple, ()).await;
        Ok(())
    }
}
