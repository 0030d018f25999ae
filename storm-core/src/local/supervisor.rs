//! Starts a topology's tasks, and watches them to their end.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::transport::{LocalTransport, Mailboxes};
use super::warnings::RecentWarnings;
use super::{ReportedError, RunError, Summary};
use crate::channel::TaskId;
use crate::error::Error;
use crate::graph::{Layout, Role};
use crate::runtime::{GRACE, TaskSetup, Topology};
use crate::stats::Stats;
use crate::store::{Siblings, Store};
use crate::task::{Mailbox, TaskEvent};

const ERRORS_KEPT_PER_COMPONENT: usize = 10;
/// Far more than inboxes hold, so that a quick topology needs few probes.
const MOST_QUEUED: usize = 1 << 20;

#[derive(Clone, Debug, Default)]
pub(super) struct Status {
    /// Tasks that are starting or restarting.
    pub(super) unready: HashSet<TaskId>,
    /// When draining must give way to a halt.
    deadline: Option<Instant>,
    /// The error of the first spout that has lost its source, and how long the drain may take.
    lost_source: Option<(ReportedError, Duration)>,
    /// The statistics at the moment when the tasks were told to halt.
    halted_with: Option<Stats>,
    pub(super) end: Option<Result<Summary, RunError>>,
}

/// Hears from the tasks.
#[derive(Debug)]
pub(super) struct TaskEvents {
    pub(super) status: watch::Sender<Status>,
    pub(super) errors: Mutex<Vec<ReportedError>>,
    pub(super) warnings: RecentWarnings,
    #[cfg(feature = "metrics")]
    pub(super) metrics: crate::stats::Publisher,
}

impl TaskEvents {
    pub(super) fn record(&self, component: &str, task: TaskId, event: TaskEvent<'_>) {
        let reported = |message: &str| ReportedError {
            component: component.to_owned(),
            task,
            message: message.to_owned(),
        };
        match event {
            TaskEvent::Ready => self
                .status
                .send_modify(|status| _ = status.unready.remove(&task)),
            TaskEvent::Restarting => self
                .status
                .send_modify(|status| _ = status.unready.insert(task)),
            TaskEvent::RolledBack(_) => {}
            TaskEvent::Warning(warning) => self.warnings.add(warning.clone()),
            TaskEvent::SourceLost { error, patience } => self.status.send_modify(|status| {
                status
                    .lost_source
                    .get_or_insert((reported(error), patience));
            }),
            TaskEvent::Error(message) => {
                let mut errors = self.errors.lock();
                let mut own =
                    (0..errors.len()).filter(|&index| errors[index].component == component);
                if let Some(oldest) = own.nth_back(ERRORS_KEPT_PER_COMPONENT - 1) {
                    errors.remove(oldest);
                }
                errors.push(reported(message));
            }
        }
    }
}

/// A topology that has been launched.
#[derive(Debug)]
pub(super) struct Running {
    pub(super) name: String,
    pub(super) mailboxes: Arc<Mailboxes>,
    pub(super) watch: Arc<TaskEvents>,
    topology: Topology,
    layout: Layout,
    start: Instant,
}

impl Running {
    /// Spawns every task, with the spouts inactive.
    pub(super) fn launch(name: &str, topology: Topology) -> Result<Arc<Self>, RunError> {
        let layout = Layout::embedded(&topology.graph)?;
        for warning in topology.graph.unknown_keys() {
            tracing::warn!("{warning}");
        }
        let (mut setups, mut spouts, mut owners) = (Vec::new(), Vec::new(), Vec::new());
        let (abandoned, mut timeout) = (Arc::default(), Duration::MAX);
        let memory = Store::memory();
        for (component, spec) in topology.components().iter().enumerate() {
            let siblings = Arc::new(Siblings::new(layout.tasks(component).len()));
            for task_index in 0..layout.tasks(component).len() {
                let mut setup = TaskSetup::new(name, &topology, &layout, component, task_index)?;
                setup.abandoned = Arc::clone(&abandoned);
                setup.siblings = Some(siblings.clone());
                if topology.graph.has_checkpoints() {
                    setup.default_store = memory.clone();
                }
                if spec.starts_trees() {
                    setup.most_queued = Some(MOST_QUEUED);
                    setup.origin = owners.len() as u16;
                    owners.push(setup.mailbox().clone());
                }
                if spec.role == Role::Spout {
                    timeout = timeout.min(setup.settings.message_timeout);
                    spouts.push(setup.mailbox().clone());
                }
                setups.push(setup);
            }
        }
        topology.graph.claim_endpoints()?;
        setups.sort_by_key(TaskSetup::task_id);
        let tasks = setups.iter().map(|setup| setup.mailbox().clone()).collect();
        let status = Status {
            unready: setups.iter().map(TaskSetup::task_id).collect(),
            ..Status::default()
        };
        let running = Arc::new(Self {
            name: name.to_owned(),
            mailboxes: Arc::new(Mailboxes {
                tasks,
                spouts,
                owners,
                proxies: Mutex::default(),
            }),
            watch: Arc::new(TaskEvents {
                status: watch::Sender::new(status),
                errors: Mutex::default(),
                warnings: RecentWarnings::default(),
                #[cfg(feature = "metrics")]
                metrics: crate::stats::Publisher::new(name),
            }),
            topology,
            layout,
            start: Instant::now(),
        });
        let mut tasks = JoinSet::new();
        let mut ids = HashMap::new();
        for setup in setups {
            let task = setup.task_id();
            let transport = LocalTransport {
                task,
                attempt: 0.into(),
                mailboxes: running.mailboxes.clone(),
                watch: running.watch.clone(),
            };
            ids.insert(tasks.spawn(setup.launch(Arc::new(transport))).id(), task);
        }
        tokio::spawn(Supervisor(running.clone()).watch(tasks, ids, timeout));
        Ok(running)
    }

    pub(super) fn stats(&self) -> Stats {
        let components = (0..self.topology.components().len()).map(|component| {
            let tasks = self.layout.tasks(component).iter();
            Mailbox::stats(
                &self.topology,
                component,
                tasks.map(|&task| self.mailboxes.mailbox(task)),
            )
        });
        Stats {
            uptime: self.start.elapsed(),
            components: components.collect(),
        }
    }

    #[cfg(feature = "metrics")]
    pub(super) fn publish_metrics(&self) {
        self.watch.metrics.publish(|| self.stats());
    }

    /// Never returns.
    async fn keep_metrics_fresh(&self) {
        #[cfg(feature = "metrics")]
        self.watch.metrics.keep_up(|| self.stats()).await;
        std::future::pending().await
    }

    /// Lets the topology run dry, and has it halted if that takes longer than `patience`.
    pub(super) fn drain(&self, patience: Duration) {
        self.topology.graph.close_inlets();
        // A later run would otherwise give the rest of each open window a second result.
        if self.topology.graph.has_checkpoints() {
            self.mailboxes.tasks.iter().for_each(Mailbox::suspend);
        }
        // The bolts must know before their input ends.
        let components = self.topology.components().iter().enumerate();
        let bolts = components
            .filter(|(_, spec)| spec.role == Role::Bolt)
            .flat_map(|(index, _)| self.layout.tasks(index).iter());
        let bolts = bolts.map(|&task| self.mailboxes.mailbox(task));
        bolts.chain(&self.mailboxes.spouts).for_each(Mailbox::drain);
        let deadline = Instant::now().checked_add(patience);
        (self.watch.status).send_modify(|status| {
            status.deadline = status.deadline.into_iter().chain(deadline).min()
        });
    }

    /// Never returns. A run that has lost a source must end, although other spouts could go on.
    async fn drain_if_a_source_is_lost(&self) {
        let mut statuses = self.watch.status.subscribe();
        let lost = statuses.wait_for(|status| status.lost_source.is_some());
        // The status is locked while it is borrowed, and a drain writes to it.
        let lost = lost.await.ok().and_then(|it| it.lost_source.clone());
        if let Some((_, patience)) = lost {
            self.drain(patience);
        }
        std::future::pending().await
    }

    /// Returns once the tasks have been told to halt, by a deadline or by anyone else.
    async fn halted(&self) {
        let mut statuses = self.watch.status.subscribe();
        loop {
            let deadline = match &*statuses.borrow_and_update() {
                Status {
                    halted_with: Some(_),
                    ..
                } => return,
                status => status.deadline,
            };
            match deadline {
                None => _ = statuses.changed().await,
                Some(deadline) => {
                    if tokio::time::timeout_at(deadline, statuses.changed())
                        .await
                        .is_err()
                    {
                        self.halt();
                    }
                }
            }
        }
    }

    /// Stops every task where it is, and notes what was left.
    pub(super) fn halt(&self) {
        let is_first = self.watch.status.send_if_modified(|status| {
            let is_first = status.end.is_none() && status.halted_with.is_none();
            if is_first {
                status.halted_with = Some(self.stats());
            }
            is_first
        });
        if is_first {
            // Spouts go first, so that their trees fail as stopped and not for a bolt's leaving.
            self.mailboxes
                .spouts
                .iter()
                .chain(&self.mailboxes.tasks)
                .for_each(Mailbox::halt);
            self.topology.graph.close_inlets();
        }
    }
}

struct Supervisor(Arc<Running>);

impl Supervisor {
    async fn watch(
        self,
        mut tasks: JoinSet<Result<(), Error>>,
        ids: HashMap<tokio::task::Id, TaskId>,
        message_timeout: Duration,
    ) {
        let running = &self.0;
        let mut first_error = None;
        let join_all = async {
            while let Some(joined) = tasks.join_next_with_id().await {
                let (id, ended) = joined.unwrap_or_else(|lost| (lost.id(), Err(lost.into())));
                if let Err(error) = ended {
                    first_error.get_or_insert(self.report(ids[&id], &error));
                    running.halt();
                }
            }
        };
        // A task that blocks its thread cannot be cancelled, and is left behind.
        let give_up = async {
            running.halted().await;
            tokio::time::sleep(GRACE * 2).await;
        };
        tokio::select! {
            biased;
            () = join_all => {}
            () = running.keep_metrics_fresh() => {}
            () = running.watch.warnings.watch_progress(message_timeout, || running.stats()) => {}
            () = running.drain_if_a_source_is_lost() => {}
            () = give_up => tracing::warn!(topology = running.name, "some tasks did not stop"),
        }
        running.topology.graph.end_endpoints();
        #[cfg(feature = "metrics")]
        running.publish_metrics();
        let (stats, errors) = (running.stats(), running.watch.errors.lock().clone());
        running.watch.status.send_modify(|status| {
            let left = status.halted_with.clone();
            let summary = Summary {
                stats,
                errors,
                left,
            };
            let lost_source = status.lost_source.take().map(|(error, _)| error);
            let first_error = lost_source.or(first_error);
            status.end = Some(first_error.map_or(Ok(summary), |error| Err(RunError::Task(error))));
        });
    }

    fn report(&self, task: TaskId, error: &Error) -> ReportedError {
        let component = self
            .0
            .mailboxes
            .mailbox(task)
            .shared()
            .component()
            .to_string();
        tracing::debug!(
            component,
            task = u32::from(task),
            "stopping the topology: {error}"
        );
        ReportedError {
            component,
            task,
            message: error.to_string(),
        }
    }
}

/// A runtime that shuts down drops the supervisor, and whoever waits elsewhere must hear of it.
impl Drop for Supervisor {
    fn drop(&mut self) {
        self.0.topology.graph.end_endpoints();
        let status = &self.0.watch.status;
        status.send_modify(|status| _ = status.end.get_or_insert(Err(RunError::RuntimeGone)));
    }
}
