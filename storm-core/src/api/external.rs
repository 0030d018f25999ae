//! Components that stand for code which runs elsewhere and speaks in plain values. Part of the
//! unstable [`internal`](crate::internal).

use std::future::poll_fn;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll};

use parking_lot::Mutex;

use super::context::TaskContext;
use super::port::Component;
use super::positions::Positions;
use super::rich_output::RichCollector;
use crate::channel::TaskId;
use crate::error::Result;
use crate::graph::{ComponentSpec, Graph};
use crate::task::Ticket;
use crate::tuple::{Tuple, Value, ValueError};

/// A bolt that hands its inputs on, and hears of emits and acks later.
pub trait ExternalBolt: Component {
    /// Runs before the first input, and again after each restart.
    fn prepare(&mut self, cx: &TaskContext) -> impl Future<Output = Result<()>> + Send;

    /// Whether it can take an input now.
    fn has_room(&self) -> bool;

    /// Takes a tuple that `sender` sent by the subscription at index `input`.
    fn accept(&mut self, input: usize, sender: TaskId, tuple: AnyTuple, ticket: Ticket);

    /// Runs every tick period.
    fn tick(&mut self);

    /// Is ready when [`run_due_work`](Self::run_due_work) has something to do.
    fn poll_due(&mut self, cx: &mut Context<'_>) -> Poll<()>;

    /// Emits and settles what has come back.
    fn run_due_work(
        &mut self,
        out: &mut RichCollector<Self>,
    ) -> impl Future<Output = Result<()>> + Send;

    /// Whether an input has yet to be looked at. The end of input waits for it.
    fn is_working(&self) -> bool;

    /// Runs after the last input.
    fn cleanup(&mut self, out: &mut RichCollector<Self>)
    -> impl Future<Output = Result<()>> + Send;
}

/// The input of a bolt in another language, which can subscribe to any stream.
#[derive(Debug)]
pub struct AnyTuple(Result<Vec<Value>, ValueError>);

impl AnyTuple {
    /// The tuple's plain values.
    ///
    /// # Errors
    /// If a field has none.
    pub fn into_values(self) -> Result<Vec<Value>, ValueError> {
        self.0
    }
}

impl<T: Tuple> From<T> for AnyTuple {
    fn from(tuple: T) -> Self {
        Self(tuple.to_values())
    }
}

/// What a component that runs external code needs to know beyond its [`TaskContext`].
#[derive(Debug)]
pub struct TaskInternals {
    /// The whole topology.
    pub graph: Graph,
    /// The index of the task's component.
    pub component: usize,
    /// The largest encoded tuple that the transport can send, if it encodes tuples.
    pub max_record_bytes: Option<usize>,
    /// A spout's, as of the last checkpoint.
    pub(crate) positions: Mutex<Positions>,
    is_flushing: AtomicBool,
    receivers: Mutex<Vec<TaskId>>,
}

impl TaskInternals {
    pub(crate) fn new(graph: Graph, component: usize, max_record_bytes: Option<usize>) -> Self {
        Self {
            graph,
            component,
            max_record_bytes,
            positions: Mutex::default(),
            is_flushing: AtomicBool::new(false),
            receivers: Mutex::default(),
        }
    }

    /// Whether event time is read from one of the component's streams, here or by a window that takes it.
    pub fn has_event_time(&self, stream: usize) -> bool {
        let components = self.graph.components();
        let declares_time = |bolt: &&ComponentSpec| {
            bolt.windows
                .as_ref()
                .is_some_and(|it| it.event_time.is_some())
        };
        let mut inputs = components
            .iter()
            .filter(declares_time)
            .flat_map(|bolt| &bolt.inputs);
        components[self.component].streams[stream].has_source_time()
            || inputs.any(|input| (input.source, input.stream) == (self.component, stream))
    }

    /// Waits until all that has been emitted is sent, and gives the tasks that it went to. Only
    /// the component's own methods may await this.
    pub async fn flush(&self) -> Vec<TaskId> {
        self.receivers.lock().clear();
        self.is_flushing.store(true, Ordering::Relaxed);
        // The executor sends whenever a method waits, and wakes the task when it is done.
        poll_fn(|_| match self.is_flushing() {
            true => Poll::Pending,
            false => Poll::Ready(std::mem::take(&mut *self.receivers.lock())),
        })
        .await
    }

    #[inline]
    pub(crate) fn is_flushing(&self) -> bool {
        self.is_flushing.load(Ordering::Relaxed)
    }

    pub(crate) fn note_sent(&self, receivers: impl Iterator<Item = TaskId>, is_all: bool) {
        self.receivers.lock().extend(receivers);
        self.is_flushing.store(!is_all, Ordering::Relaxed);
    }
}
