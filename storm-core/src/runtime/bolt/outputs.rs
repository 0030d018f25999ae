//! Making a bolt's outputs.

use tokio::time::Instant;

use super::results::Results;
use crate::ack::{AckDeltas, Anchor, Record};
use crate::api::{Basic, MakePort, Output, Rich, RichOutput};
use crate::channel::{Probe, Stamp};
use crate::graph::Timing;
use crate::runtime::output::{
    AckTracking, Backlog, Outbox, PendingSends, StagedOutput, Staging, StreamOutput, Tag,
    open_staging,
};
use crate::runtime::task::Task;
use crate::runtime::trees::{Trees, open_stream};
use crate::task::StagingWriter;
use crate::tuple::Tuple;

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

impl Tag<BoltTracking> for Anchor {
    #[inline(always)]
    fn takes_room(&self) -> bool {
        false
    }

    #[inline(always)]
    fn anchor_all<T>(
        records: Vec<Record<T>>,
        _: usize,
        _: usize,
        _: &mut BoltTracking,
    ) -> Vec<Record<T>> {
        records
    }
}

/// Gathers a bolt's streams as its outputs are made.
pub(crate) struct Opener<'a> {
    pub(crate) task: &'a Task,
    streams: Vec<Box<dyn StreamOutput<BoltTracking>>>,
    results: Vec<Box<dyn StreamOutput<Trees>>>,
    /// The index of the stream that is opened next.
    pub(crate) next: usize,
}

impl<'a> Opener<'a> {
    pub(super) fn new(task: &'a Task) -> Self {
        Self {
            task,
            streams: Vec::new(),
            results: Vec::new(),
            next: 0,
        }
    }

    fn next_stream<T: Tuple>(&mut self) -> StagingWriter<T, Anchor> {
        if T::IS_NO_OUTPUT {
            return StagingWriter::unread(&self.task.shared);
        }
        let (writer, staging) = open_staging(self.task, self.next);
        self.add(staging);
        writer
    }

    #[inline(never)]
    fn add(&mut self, staging: Box<dyn Staging<BoltTracking>>) {
        self.streams
            .push(Box::new(StagedOutput::new(self.task, self.next, staging)));
        self.next += 1;
    }

    pub(super) fn into_outbox(self) -> BoltOutbox {
        let Self {
            task,
            streams,
            results,
            ..
        } = self;
        let tracking = BoltTracking {
            task: task.clone(),
            last_failure: None,
            probes: Vec::new(),
            results: (!results.is_empty()).then(|| Box::new(Results::new(task, results))),
        };
        Outbox::new(task, tracking, streams)
    }
}

impl MakePort<Basic> for Opener<'_> {
    fn make<T: Tuple>(&mut self, _: &'static str) -> Output<T> {
        Output::new(self.next_stream())
    }
}

/// Opens the streams that a bolt with windows declares.
pub(crate) struct ResultOpener<'a, 'b>(pub(crate) &'a mut Opener<'b>);

impl MakePort<Basic> for ResultOpener<'_, '_> {
    fn make<T: Tuple>(&mut self, _: &'static str) -> Output<T> {
        let opener = &mut *self.0;
        if T::IS_NO_OUTPUT || !opener.task.setup.spec().starts_trees() {
            return Output::new(opener.next_stream());
        }
        let (writer, staging) = open_staging(opener.task, opener.next);
        (opener.results).push(open_stream(opener.task, opener.next, staging, false));
        opener.next += 1;
        Output::new(writer)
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
