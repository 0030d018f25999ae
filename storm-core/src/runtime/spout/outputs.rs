//! Making a spout's collector.

use std::any::TypeId;

use crate::api::{MakePort, Spout, SpoutCollector, SpoutOutput, Tracking, VisitPort};
use crate::runtime::output::{Outbox, StreamOutput};
use crate::runtime::task::Task;
use crate::runtime::trees::{Trees, open_stream};
use crate::tuple::{NoOutput, Tuple};

pub(super) type SpoutOutbox<S> = Outbox<Trees<Option<<S as Spout>::Id>>>;

pub(super) fn open<S: Spout>(task: &Task) -> (SpoutCollector<S>, SpoutOutbox<S>) {
    let mut opener = SpoutOpener {
        task,
        streams: Vec::new(),
        replays: S::REPLAYS,
    };
    let out = S::make_streams(&mut opener);
    let mut trees = Trees::new(task, S::HEARS_OUTCOMES);
    trees.on_attempt = S::ON_ATTEMPT;
    (out, Outbox::new(task, trees, opener.streams))
}

struct SpoutOpener<'a, Id: Send + 'static> {
    task: &'a Task,
    streams: Vec<Box<dyn StreamOutput<Trees<Option<Id>>>>>,
    replays: bool,
}

impl<Id: Send + 'static> MakePort<Tracking<Id>> for SpoutOpener<'_, Id> {
    fn make<T: Tuple>(&mut self, _: &'static str) -> SpoutOutput<T, Id> {
        let opened = open_stream(self.task, self.streams.len(), self.replays);
        if TypeId::of::<T>() != TypeId::of::<NoOutput>() {
            self.streams.push(opened.output);
        }
        SpoutOutput::new(opened.writer, opened.partitions)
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
