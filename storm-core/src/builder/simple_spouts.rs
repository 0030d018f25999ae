//! Spouts from an iterator or a `Stream`.

use std::marker::PhantomData;

use futures_core::Stream;
use parking_lot::Mutex;

use super::declarer::SpoutDeclarer;
use super::iter_share::IterShare;
use super::topology::TopologyBuilder;
use crate::api::{Positions, Spout, SpoutCollector, TaskContext, one_stream_component};
use crate::error::Result;
use crate::source;
use crate::tuple::Tuple;

impl TopologyBuilder {
    /// Adds a spout that emits each of `tuples`, tracked, and then ends. With several tasks, each
    /// runs through a clone and emits its share. Under checkpoints every clone must give the same tuples,
    /// and a later run goes on after those that are done.
    ///
    /// If the iterator panics, what it has yielded is processed and the run then fails.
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
        let spout = self.spout_with(id, move |cx| {
            std::future::ready(IterShare::of(&cx).map(|share| {
                // Counting the gap is cheaper for each tuple than `skip` and `step_by`.
                let (mut all, mut gaps) = (tuples.lock().clone().into_iter(), share.clone());
                let is_endless = all.size_hint() == (usize::MAX, None);
                let own = std::iter::from_fn(move || match gaps.next_gap() {
                    0 => all.next(),
                    gap => all.nth(gap),
                });
                StreamSpout {
                    is_endless,
                    ..StreamSpout::new(source::iter(own), true, Some(share))
                }
            }))
        });
        spout.change(|spec| spec.resumes = true)
    }

    /// Adds a spout that emits what a stream yields, tracked, and ends with it. Each task opens a
    /// stream of its own.
    ///
    /// If the stream panics, `open` is called again. But the run fails, once what was yielded has
    /// been processed, if that would repeat tuples or never end: the stream's `size_hint` has an
    /// upper bound, as a collection's has, or it panics three times at one place, or `open` panics.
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
            let stream = open(&cx);
            let starts_over = stream.size_hint().1.is_some();
            std::future::ready(Ok(StreamSpout::new(stream, starts_over, None)))
        })
    }
}

/// The spout of [`TopologyBuilder::spout_iter`] and [`TopologyBuilder::spout_stream`].
pub struct StreamSpout<T, S> {
    stream: Option<S>,
    starts_over: bool,
    /// Whether it is known never to end, so that a table must not wait for that.
    is_endless: bool,
    /// There for an iterator, with the tuples that have been emitted since it was last saved.
    share: Option<IterShare>,
    emitted: usize,
    tuples: PhantomData<fn() -> T>,
}

impl<T, S> StreamSpout<T, S> {
    fn new(stream: S, starts_over: bool, share: Option<IterShare>) -> Self {
        Self {
            stream: Some(stream),
            starts_over,
            is_endless: false,
            share,
            emitted: 0,
            tuples: PhantomData,
        }
    }
}

one_stream_component!(StreamSpout<T: Tuple, S: Send>, "default": T);

#[diagnostic::do_not_recommend]
impl<T: Tuple, S: Stream<Item = T> + Send + 'static> Spout for StreamSpout<T, S> {
    type Item = T;
    type Id = ();
    const HEARS_OUTCOMES: bool = false;

    fn starts_over(&self) -> bool {
        self.starts_over
    }

    async fn open(&mut self, cx: &TaskContext) -> Result<impl Stream<Item = T> + 'static> {
        cx.shared().set_caught_up(self.is_endless);
        Ok(self.stream.take().ok_or("the stream is already open")?)
    }

    #[inline]
    async fn next(&mut self, tuple: T, out: &mut SpoutCollector<Self>) -> Result<()> {
        self.emitted = self.emitted.wrapping_add(1);
        out.emit_tracked(tuple, ()).await;
        Ok(())
    }

    fn save_positions(&mut self, positions: &mut Positions) -> Result<()> {
        let emitted = std::mem::take(&mut self.emitted);
        self.share
            .as_mut()
            .map_or(Ok(()), |share| share.save(emitted, positions))
    }
}
