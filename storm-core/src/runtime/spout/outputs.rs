//! Making a spout's collector.

use std::sync::Arc;

use crate::api::{MakePort, Spout, SpoutCollector, SpoutOutput, Tracking, VisitPort, Warn};
use crate::runtime::output::{Outbox, Staging, StreamOutput, open_staging};
use crate::runtime::task::Task;
use crate::runtime::trees::{AnyIds, Trees, Warnings, open_stream};
use crate::task::{PartitionLog, StagingWriter};
use crate::tuple::Tuple;

pub(super) type SpoutOutbox = Outbox<Trees>;

/// Gathers a spout's streams as its outputs are made.
pub(super) struct SpoutOpener<'a> {
    task: &'a Task,
    streams: Vec<Box<dyn StreamOutput<Trees>>>,
    /// See [`Spout::REPLAYS`].
    pub(super) replays: bool,
    /// There for a spout that hears its outcomes.
    pub(super) ids: Option<Box<dyn AnyIds>>,
}

impl<'a> SpoutOpener<'a> {
    pub(super) fn new(task: &'a Task) -> Self {
        Self {
            task,
            streams: Vec::new(),
            replays: false,
            ids: None,
        }
    }

    #[inline(never)]
    fn add(&mut self, staging: Box<dyn Staging<Trees>>) -> Option<Arc<PartitionLog>> {
        let mut output = open_stream(self.task, self.streams.len(), staging, self.replays);
        let partitions = output.time().and_then(|time| time.partition_log());
        self.streams.push(output);
        partitions
    }

    /// There if the next stream has a `Retry`.
    fn warning_of_untracked(&self) -> Option<Warn> {
        let (task, stream) = (self.task.clone(), self.streams.len());
        let is_retried = task.setup.spec().streams[stream].is_retried();
        is_retried.then(|| Box::new(move || Warnings::default().untracked(stream, &task)) as Warn)
    }

    pub(super) fn into_outbox(self) -> SpoutOutbox {
        Outbox::new(self.task, Trees::new(self.task, self.ids), self.streams)
    }
}

impl<Id: Send + 'static> MakePort<Tracking<Id>> for SpoutOpener<'_> {
    fn make<T: Tuple>(&mut self, _: &'static str) -> SpoutOutput<T, Id> {
        if T::IS_NO_OUTPUT {
            return SpoutOutput::new(StagingWriter::unread(&self.task.shared), None, None);
        }
        let (writer, staging) = open_staging(self.task, self.streams.len());
        let warning = self.warning_of_untracked();
        SpoutOutput::new(writer, self.add(staging), warning)
    }
}

/// How many tracked emits the task has ever made.
#[inline(always)]
pub(super) fn tracked_emits<S: Spout>(out: &mut SpoutCollector<S>) -> u64 {
    struct Visitor(u64);
    impl<Id: Send + 'static> VisitPort<Tracking<Id>> for Visitor {
        #[inline(always)]
        fn visit<T: Tuple>(&mut self, output: &mut SpoutOutput<T, Id>) {
            self.0 += output.tracked();
        }
    }
    let mut total = Visitor(0);
    S::visit_streams::<Tracking<S::Id>>(out, &mut total);
    total.0
}

/// Whether an emit on some stream would wait for the bytes that are staged.
#[inline(always)]
pub(super) fn is_over_budget<S: Spout>(out: &mut SpoutCollector<S>) -> bool {
    struct Visitor(bool);
    impl<Id: Send + 'static> VisitPort<Tracking<Id>> for Visitor {
        #[inline(always)]
        fn visit<T: Tuple>(&mut self, output: &mut SpoutOutput<T, Id>) {
            self.0 |= output.is_over_budget();
        }
    }
    let mut any = Visitor(false);
    S::visit_streams::<Tracking<S::Id>>(out, &mut any);
    any.0
}
