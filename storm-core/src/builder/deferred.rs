//! Declarations that stream operators make without a borrow of their builder.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;

use super::topology::TopologyBuilder;
use crate::graph::{BuildError, BuildErrorKind};

type Step = Box<dyn FnOnce(&mut TopologyBuilder) + Send>;

/// The builder takes these steps, in order, before it next looks at a stream or adds a component. So the
/// index of a component is known at once.
#[derive(Clone, Default)]
pub(crate) struct Deferred(Arc<Mutex<Queue>>);

#[derive(Default)]
struct Queue {
    /// How many components there will be after the steps.
    components: usize,
    steps: Vec<Step>,
    /// The last operator of each stream that nothing has taken yet.
    unfinished: BTreeMap<u64, String>,
    streams: u64,
}

impl Deferred {
    pub(crate) fn change(&self, step: impl FnOnce(&mut TopologyBuilder) + Send + 'static) {
        self.0.lock().steps.push(Box::new(step));
    }

    /// `step` adds one component, and gets the index that this gives.
    pub(crate) fn add(
        &self,
        step: impl FnOnce(&mut TopologyBuilder, usize) + Send + 'static,
    ) -> usize {
        let mut queue = self.0.lock();
        let index = queue.components;
        queue.components += 1;
        queue
            .steps
            .push(Box::new(move |builder| step(builder, index)));
        index
    }

    pub(crate) fn refuse(&self, kind: BuildErrorKind, problem: String) {
        self.change(move |builder| {
            _ = builder
                .mistake
                .get_or_insert(BuildError::new(kind, problem))
        });
    }

    /// Notes the last operator of a stream, which gets a serial if it has none.
    pub(crate) fn begin(&self, stream: &mut Option<u64>, operator: String) {
        let mut queue = self.0.lock();
        queue.streams += 1;
        let stream = *stream.get_or_insert(queue.streams);
        queue.unfinished.insert(stream, operator);
    }

    pub(crate) fn finish(&self, stream: u64) {
        self.0.lock().unfinished.remove(&stream);
    }

    pub(super) fn note_components(&self, count: usize) {
        let mut queue = self.0.lock();
        queue.components = queue.components.max(count);
    }

    pub(super) fn check_finished(&self) -> Result<(), BuildError> {
        self.0.lock().unfinished.values().next().map_or(Ok(()), |operator| {
            let problem = format!(
                "nothing takes the records of {operator}: end the stream with `to`, `for_each`, `print` or `discard`"
            );
            Err(BuildError::new(BuildErrorKind::InvalidStream, problem))
        })
    }
}

impl TopologyBuilder {
    pub(crate) fn run_deferred(&mut self) {
        let steps = std::mem::take(&mut self.deferred.0.lock().steps);
        steps.into_iter().for_each(|step| step(self));
    }
}

impl fmt::Debug for Deferred {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Deferred")
    }
}
