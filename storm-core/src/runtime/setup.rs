//! How a transport starts a task.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;

use futures_core::future::BoxFuture;
use tracing::Instrument;

use super::checkpoint;
use super::task::Task;
use super::topology::Topology;
use super::yielding::with_empty_polls;
use crate::channel::{Gate, SenderId, TaskId};
use crate::error::{Error, Result};
use crate::graph::{BuildError, ComponentSpec, InputSpec, Layout, Settings};
use crate::stats::Meter;
use crate::store::{Siblings, Store};
use crate::task::{AbandonedTrees, Mailbox, Route, Target, TaskShared, Transport};

/// Runs a task from start to end. It gives `Ok` once the task has finished or was halted, and an
/// error if it could not start, met a fatal error or passed its restart limit.
pub type TaskFuture = BoxFuture<'static, Result<()>>;

/// One task, about to be launched. A transport may change the public fields first.
#[derive(Debug)]
pub struct TaskSetup {
    pub(super) name: Arc<str>,
    pub(super) topology: Topology,
    pub(super) layout: Layout,
    pub(super) component: usize,
    pub(super) task_index: usize,
    pub(super) mailbox: Mailbox,
    /// There if all of the component's tasks start in this process.
    pub(crate) siblings: Option<Arc<Siblings>>,
    /// Serves it if the topology has no store.
    pub(crate) default_store: Store,
    /// The component's settings. The inbox already has its size.
    pub settings: Settings,
    /// For each of the component's streams, where its tuples go. It starts as all subscribers.
    pub routes: Vec<Vec<Route>>,
    /// The tasks that local-or-shuffle prefers. It starts empty, which prefers none.
    pub nearby: Vec<TaskId>,
    /// Marks the task's own roots, for a transport that mixes those of several tasks. Below 4096.
    pub origin: u16,
    /// The largest encoded tuple that the transport can send. It starts as no limit.
    pub max_record_bytes: Option<usize>,
    /// The ceiling of a spout's adaptive limit, for a transport that carries probes. It starts as
    /// `None`, which leaves the spout without that limit.
    pub most_queued: Option<usize>,
    /// For a bolt whose results' outcomes arrive in one queue with its input: the gate that its inbox
    /// shuts on that queue. It must not wait for an outcome while this is shut.
    pub input_gate: Option<Gate>,
    /// A transport that keeps all tasks in one process gives them the same.
    pub(crate) abandoned: Arc<AbandonedTrees>,
}

impl TaskSetup {
    /// The task at `task_index` of the component at index `component`, in the topology `name`.
    ///
    /// # Errors
    /// If the component's settings cannot be used.
    pub fn new(
        name: &str,
        topology: &Topology,
        layout: &Layout,
        component: usize,
        task_index: usize,
    ) -> Result<Self, BuildError> {
        let spec = &topology.components()[component];
        let settings = Settings::of(&topology.graph, spec)?;
        let meter = Meter::new(spec.inputs.len(), spec.streams.len());
        let mut routes = vec![Vec::new(); spec.streams.len()];
        for (bolt, subscriber) in topology.components().iter().enumerate() {
            for (input, subscription) in subscriber.inputs.iter().enumerate() {
                if subscription.source == component {
                    routes[subscription.stream].push(Route::Subscriber {
                        component: bolt,
                        input,
                    });
                }
            }
        }
        Ok(Self {
            name: name.into(),
            topology: topology.clone(),
            layout: layout.clone(),
            component,
            task_index,
            mailbox: Mailbox::new(
                TaskShared::new(spec.id.clone(), meter),
                settings.queue_size,
                settings.queue_bytes,
            ),
            siblings: None,
            default_store: Store::memory(),
            settings,
            routes,
            nearby: Vec::new(),
            origin: 0,
            max_record_bytes: None,
            most_queued: None,
            input_gate: None,
            abandoned: Arc::default(),
        })
    }

    /// The way in to this task. It takes mail even before the launch.
    pub fn mailbox(&self) -> &Mailbox {
        &self.mailbox
    }

    /// The task's id.
    pub fn task_id(&self) -> TaskId {
        self.layout.tasks(self.component)[self.task_index]
    }

    pub(super) fn spec(&self) -> &ComponentSpec {
        &self.topology.components()[self.component]
    }

    /// Whether it starts trees, has no max pending of its own, and can send probes.
    pub(super) fn has_adaptive_limit(&self) -> bool {
        let is_spout = self.spec().inputs.is_empty();
        self.spec().starts_trees()
            && self.most_queued.is_some()
            && self.settings.tracks
            && !(is_spout && self.settings.max_pending.is_some())
    }

    pub(super) fn hears_outcomes_now(&self) -> bool {
        self.input_gate.as_ref().is_none_or(Gate::is_open)
    }

    /// Whether the tuples that wait for `target` count as queued. A program may fill an outlet
    /// before it reads, so one holds its tuples on purpose if it has never been read, or if the
    /// same program feeds an inlet.
    pub(super) fn takes_probes(&self, target: Target) -> bool {
        let Target::Task { task, .. } = target else {
            return false;
        };
        let specs = self.topology.components();
        let has_inlet = || {
            specs
                .iter()
                .any(|spec| spec.endpoint.is_some() && spec.inputs.is_empty())
        };
        !specs.iter().enumerate().any(|(index, spec)| {
            (spec.endpoint.as_ref())
                .is_some_and(|endpoint| !endpoint.queue.has_reader() || has_inlet())
                && self.layout.tasks(index).contains(&task)
        })
    }

    /// Each task that sends to this one by any of `inputs`.
    pub(super) fn senders<'a>(
        &'a self,
        inputs: &'a [InputSpec],
    ) -> impl Iterator<Item = SenderId> + 'a {
        inputs.iter().enumerate().flat_map(|(input, subscription)| {
            let tasks = self.layout.tasks(subscription.source).iter();
            tasks.map(move |&task| (input, task))
        })
    }

    /// Each task that this one sends to, with its component and the index of the stream.
    pub(super) fn receivers(&self) -> impl Iterator<Item = (&ComponentSpec, usize, Target)> {
        let routes = (self.routes.iter().enumerate())
            .flat_map(|(stream, routes)| routes.iter().map(move |route| (stream, *route)));
        let subscribers = routes.filter_map(|(stream, route)| match route {
            Route::Subscriber { component, input } => Some((stream, component, input)),
            Route::Delegated => None,
        });
        subscribers.flat_map(|(stream, component, input)| {
            let spec = &self.topology.components()[component];
            (self.layout.tasks(component).iter())
                .map(move |&task| (spec, stream, Target::Task { task, input }))
        })
    }

    /// The coordinator of checkpoints, unless there is none or this is it.
    pub(super) fn coordinator(&self) -> Option<TaskId> {
        let index = self
            .topology
            .graph
            .checkpoint_coordinator()
            .filter(|index| *index != self.component)?;
        self.layout.tasks(index).first().copied()
    }

    /// The task's future, to be run on a tokio runtime with timers.
    pub fn launch(self, transport: Arc<dyn Transport>) -> TaskFuture {
        let topology = self.topology.clone();
        let spec = &topology.components()[self.component];
        let span = tracing::error_span!(
            "task",
            component = &*spec.id,
            task = u32::from(self.task_id())
        );
        let mailbox = CloseOnDrop(self.mailbox.clone());
        let halt = spec.blocking.then(|| HaltTaskOnDrop(self.mailbox.clone()));
        let task = Task::new(self, transport);
        let run = match task.setup.coordinator() {
            Some(coordinator) => Box::pin(checkpoint::run(task, coordinator)),
            None => (topology.launchers[task.setup.component].start)(task),
        };
        let run = async move {
            let mailbox = mailbox;
            let mut run = pin!(run.instrument(span));
            poll_fn(|cx| {
                // Everything that the task waits for wakes it through its `TaskShared`.
                mailbox.0.shared().register(cx.waker());
                run.as_mut().poll(cx)
            })
            .await
        };
        match halt {
            Some(halt) => Box::pin(on_own_thread(run, halt)),
            None => Box::pin(with_empty_polls(run)),
        }
    }
}

/// The thread is outside the runtime, so blocking calls are allowed there, but it uses the
/// runtime's timers and sockets.
async fn on_own_thread(
    run: impl Future<Output = Result<()>> + Send + 'static,
    _halt: HaltTaskOnDrop,
) -> Result<()> {
    let runtime = tokio::runtime::Handle::current();
    let (sender, ended) = tokio::sync::oneshot::channel();
    let thread = std::thread::Builder::new().name("storm-task".to_owned());
    let spawned = thread.spawn(move || {
        let _context = runtime.enter();
        let _ = sender.send(pollster::block_on(run));
    });
    spawned.map_err(|error| Error::from(error).context("starting the task's thread"))?;
    ended
        .await
        .unwrap_or_else(|_| Err("the task's thread panicked".into()))
}

struct CloseOnDrop(Mailbox);

impl Drop for CloseOnDrop {
    fn drop(&mut self) {
        self.0.close();
    }
}

struct HaltTaskOnDrop(Mailbox);

impl Drop for HaltTaskOnDrop {
    fn drop(&mut self) {
        self.0.halt();
    }
}
