//! Making a bolt's outputs.

use std::any::TypeId;

use tokio::time::Instant;

use super::results::Results;
use crate::ack::{AckDeltas, Anchor, Record};
use crate::api::{Basic, Component, MakePort, Output, Port, Rich, RichOutput};
use crate::channel::{Probe, Stamp};
use crate::graph::Timing;
use crate::runtime::output::{
    AckTracking, Backlog, Outbox, PendingSends, StagedOutput, StreamOutput,
};
use crate::runtime::task::Task;
use crate::runtime::trees::{Trees, open_stream};
use crate::task::StagingWriter;
use crate::tuple::{NoOutput, Tuple};

pub(crate) type BoltOutbox = Outbox<BoltTracking>;

/// A bolt passes its sums on, and owns no tree but those of its windows' results.
pub(crate) struct BoltTracking {
    task: Task,
    /// When the task last failed a tree, which a spout may be about to replay.
    pub(crate) last_failure: Option<Instant>,
    /// The probes whose inputs have been executed, and that wait for their emits to leave.
    pub(crate) probes: Vec<Probe>,
    pub(crate) results: Option<Box<Results>>,
}

impl AckTracking for BoltTracking {
    type Tag = Anchor;

    fn begin_pump(&mut self, deltas: &mut AckDeltas) {
        self.task.shared.collect_into(deltas);
        if let Some(results) = &mut self.results {
            results.pump(deltas);
        }
    }

    fn backlog(&self) -> Backlog {
        (self.results.as_ref()).map_or(Backlog::NONE, |results| results.outbox.backlog())
    }

    fn set_stamp(&mut self, stamp: Stamp) {
        (self.results.iter_mut()).for_each(|results| results.outbox.set_stamp(stamp));
    }

    fn anchor_all<T>(&mut self, _: usize, records: Vec<Record<T>>) -> Vec<Record<T>> {
        records
    }

    fn add_probes(&mut self, sends: &mut PendingSends, is_flushed: impl FnOnce() -> bool) {
        if !self.probes.is_empty() && is_flushed() && self.backlog().is_empty {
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
    results: Vec<Box<dyn StreamOutput<Trees<Anchor>>>>,
    /// The index of the stream that is opened next.
    pub(crate) next: usize,
}

impl Opener<'_> {
    fn next_stream<T: Tuple>(&mut self) -> StagingWriter<T, Anchor> {
        if TypeId::of::<T>() == TypeId::of::<NoOutput>() {
            return StagedOutput::<T, BoltTracking>::open(self.task, usize::MAX).0;
        }
        self.next += 1;

        let (writer, output) = StagedOutput::open(self.task, self.next - 1);
        self.streams.push(Box::new(output));
        writer
    }
}

impl MakePort<Basic> for Opener<'_> {
    fn make<T: Tuple>(&mut self, _: &'static str) -> Output<T> {
        Output::new(self.next_stream())
    }
}

/// Opens the streams that a bolt with windows declares.
struct ResultOpener<'a, 'b>(&'a mut Opener<'b>);

impl MakePort<Basic> for ResultOpener<'_, '_> {
    fn make<T: Tuple>(&mut self, _: &'static str) -> Output<T> {
        let opener = &mut *self.0;
        if TypeId::of::<T>() == TypeId::of::<NoOutput>() || !opener.task.setup.spec().starts_trees()
        {
            return Output::new(opener.next_stream());
        }
        let opened = open_stream(opener.task, opener.next, false);
        opener.next += 1;
        opener.results.push(opened.output);
        Output::new(opened.writer)
    }
}

impl MakePort<Rich> for Opener<'_> {
    fn make<T: Tuple>(&mut self, _: &'static str) -> RichOutput<T> {
        // Each emit has the time of its own anchors, and only the slow queue has room for that.
        match self.task.setup.spec().timing {
            Timing::None => RichOutput::new(self.next_stream()),
            _ => RichOutput::new(self.next_stream().detached()),
        }
    }
}

pub(crate) fn open<C: Component, P: Port>(task: &Task) -> (C::Streams<P>, BoltOutbox)
where
    for<'a> Opener<'a>: MakePort<P>,
{
    open_with(task, |opener| C::make_streams(opener))
}

/// For a bolt with windows. `further` opens the streams that the builder has added.
pub(crate) fn open_for_windows<C: Component, Further>(
    task: &Task,
    further: impl FnOnce(&mut Opener<'_>) -> Further,
) -> ((C::Streams<Basic>, Further), BoltOutbox) {
    open_with(task, |opener| {
        (C::make_streams(&mut ResultOpener(opener)), further(opener))
    })
}

pub(crate) fn open_with<Out>(
    task: &Task,
    open: impl FnOnce(&mut Opener<'_>) -> Out,
) -> (Out, BoltOutbox) {
    let mut opener = Opener {
        task,
        streams: Vec::new(),
        results: Vec::new(),
        next: 0,
    };
    let out = open(&mut opener);
    (
        out,
        Outbox::new(
            task,
            BoltTracking {
                task: task.clone(),
                last_failure: None,
                probes: Vec::new(),
                results: (!opener.results.is_empty())
                    .then(|| Box::new(Results::new(task, opener.results))),
            },
            opener.streams,
        ),
    )
}
