//! Making a bolt's outputs.

use std::any::TypeId;

use tokio::time::Instant;

use crate::ack::{AckDeltas, Anchor, Record};
use crate::api::{Basic, Component, MakePort, Output, Port, Rich, RichOutput};
use crate::channel::Probe;
use crate::runtime::output::{AckTracking, Outbox, PendingSends, StagedOutput, StreamOutput};
use crate::runtime::task::Task;
use crate::task::StagingWriter;
use crate::tuple::{NoOutput, Tuple};

pub(crate) type BoltOutbox = Outbox<BoltTracking>;

/// A bolt owns no tree, and passes its sums on.
pub(crate) struct BoltTracking {
    task: Task,
    /// When the task last failed a tree, which a spout may be about to replay.
    pub(crate) last_failure: Option<Instant>,
    /// The probes whose inputs have been executed, and that wait for their emits to leave.
    pub(crate) probes: Vec<Probe>,
}

impl AckTracking for BoltTracking {
    type Tag = Anchor;

    fn begin_pump(&mut self, deltas: &mut AckDeltas) {
        self.task.shared.collect_into(deltas);
    }

    fn stamp_all<T>(&mut self, _: usize, records: Vec<Record<T>>) -> Vec<Record<T>> {
        records
    }

    fn add_probes(&mut self, sends: &mut PendingSends, is_flushed: impl FnOnce() -> bool) {
        if !self.probes.is_empty() && is_flushed() {
            self.probes
                .drain(..)
                .for_each(|probe| sends.add_probe(probe));
        }
    }

    fn end_pump(&mut self, deltas: &mut AckDeltas) {
        if !deltas.failures.is_empty() {
            self.last_failure = Some(Instant::now());
        }
        if !deltas.is_empty() {
            self.task.transport.report(deltas.take());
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
        Outbox::new(
            task,
            BoltTracking {
                task: task.clone(),
                last_failure: None,
                probes: Vec::new(),
            },
            opener.streams,
        ),
    )
}
