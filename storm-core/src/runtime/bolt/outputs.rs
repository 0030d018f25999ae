//! Making a bolt's collector, and telling it which input is current.

use std::any::TypeId;

use crate::ack::{AckDeltas, Anchor, Record, Roots};
use crate::api::{
    Basic, Collector, Component, MakePort, Output, Port, Rich, RichOutput, VisitPort,
};
use crate::runtime::output::{AckTracking, Outbox, StagedOutput, StreamOutput};
use crate::runtime::task::Task;
use crate::task::StagingWriter;
use crate::tuple::{NoOutput, Tuple};

pub(crate) type BoltOutbox = Outbox<BoltTracking>;

/// A bolt's books: it owns no tree, and passes its sums on.
pub(crate) struct BoltTracking(Task);

impl AckTracking for BoltTracking {
    type Tag = Anchor;

    fn open(&mut self, deltas: &mut AckDeltas) {
        self.0.shared.collect_into(deltas);
    }

    #[inline(always)]
    fn stamp(&mut self, _: usize, anchor: Anchor) -> Anchor {
        anchor
    }

    fn stamp_all<T>(&mut self, _: usize, records: Vec<Record<T>>) -> Vec<Record<T>> {
        records
    }

    fn close(&mut self, deltas: &mut AckDeltas) {
        if !deltas.is_empty() {
            self.0.transport.report(deltas.take());
        }
    }
}

pub(crate) struct Opener<'a> {
    task: &'a Task,
    streams: Vec<Box<dyn StreamOutput<BoltTracking>>>,
}

impl Opener<'_> {
    fn next_stream<T: Tuple>(&mut self) -> StagingWriter<T, Anchor> {
        let (writer, output) = StagedOutput::open(self.task, self.streams.len());
        if TypeId::of::<T>() != TypeId::of::<NoOutput>() {
            self.streams.push(Box::new(output));
        }
        writer
    }
}

impl MakePort<Basic> for Opener<'_> {
    fn make<T: Tuple>(&mut self, _: &'static str) -> Output<T> {
        Output::new(self.next_stream())
    }
}

impl MakePort<Rich> for Opener<'_> {
    fn make<T: Tuple>(&mut self, _: &'static str) -> RichOutput<T> {
        RichOutput::new(self.next_stream())
    }
}

pub(crate) fn open<C: Component, P: Port>(task: &Task) -> (C::Streams<P>, BoltOutbox)
where
    for<'a> Opener<'a>: MakePort<P>,
{
    let ((out, ()), outbox) = open_with::<C, P, _>(task, |_| ());
    (out, outbox)
}

/// Like [`open`]. `further` opens the streams that the builder added behind the declared ones.
pub(crate) fn open_with<C: Component, P: Port, Further>(
    task: &Task,
    further: impl FnOnce(&mut Opener<'_>) -> Further,
) -> ((C::Streams<P>, Further), BoltOutbox)
where
    for<'a> Opener<'a>: MakePort<P>,
{
    let mut opener = Opener {
        task,
        streams: Vec::new(),
    };
    let out = (C::make_streams(&mut opener), further(&mut opener));
    (
        out,
        Outbox::new(task, BoltTracking(task.clone()), opener.streams),
    )
}

/// Anchors the emits that follow to `roots`, and starts counting them.
pub(crate) fn anchor_to<C: Component>(out: &mut Collector<C>, roots: &Roots) {
    struct Visitor<'a>(&'a Roots);
    impl VisitPort<Basic> for Visitor<'_> {
        fn visit<T: Tuple>(&mut self, output: &mut Output<T>) {
            output.anchor_to(self.0);
        }
    }
    C::visit_streams(out, &mut Visitor(roots));
}

/// The quick form of [`anchor_to`], for a run of inputs none of which has several roots.
#[inline(always)]
pub(crate) fn anchor_to_one<C: Component>(out: &mut Collector<C>, anchor: Anchor) {
    struct Visitor(Anchor);
    impl VisitPort<Basic> for Visitor {
        #[inline(always)]
        fn visit<T: Tuple>(&mut self, output: &mut Output<T>) {
            output.anchor_to_one(self.0);
        }
    }
    C::visit_streams(out, &mut Visitor(anchor));
}

/// The number of anchored emits since it was last asked.
#[inline(always)]
pub(crate) fn take_children<C: Component>(out: &mut Collector<C>) -> i64 {
    struct Visitor(i64);
    impl VisitPort<Basic> for Visitor {
        #[inline(always)]
        fn visit<T: Tuple>(&mut self, output: &mut Output<T>) {
            self.0 += output.take_children();
        }
    }
    let mut children = Visitor(0);
    C::visit_streams(out, &mut children);
    children.0
}
