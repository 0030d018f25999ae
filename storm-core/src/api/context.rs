//! What a task knows about itself and its topology.

use std::fmt;
use std::sync::Arc;

use super::external::TaskInternals;
use super::positions::Positions;
use crate::channel::TaskId;
use crate::config::Config;
use crate::error::{Error, ReportError};
use crate::store::{Owner, Siblings, Store};
use crate::task::TaskShared;

/// Where a task stands in its topology.
#[derive(Debug)]
pub(crate) struct Placement {
    pub(crate) topology: Arc<str>,
    /// Every component's id and tasks.
    pub(crate) components: Vec<(Arc<str>, Arc<[TaskId]>)>,
    pub(crate) component: usize,
    pub(crate) task_index: usize,
    pub(crate) config: Config,
    pub(crate) internals: TaskInternals,
    pub(crate) store: Store,
    pub(crate) siblings: Option<Arc<Siblings>>,
    pub(crate) shared: Arc<TaskShared>,
}

/// Tells a task who it is and how it is configured. It is cheap to clone.
#[doc(alias = "TopologyContext")]
#[derive(Clone)]
pub struct TaskContext {
    placement: Arc<Placement>,
    report_error: ReportError,
}

impl TaskContext {
    pub(crate) fn new(placement: Placement, report_error: ReportError) -> Self {
        Self {
            placement: Arc::new(placement),
            report_error,
        }
    }

    /// The name that the topology was submitted under.
    pub fn topology_name(&self) -> &str {
        &self.placement.topology
    }

    /// The id of this task's component.
    #[doc(alias = "getThisComponentId")]
    pub fn component_id(&self) -> &str {
        &self.placement.components[self.placement.component].0
    }

    /// This task's id.
    #[doc(alias = "getThisTaskId")]
    pub fn task_id(&self) -> TaskId {
        self.own_tasks()[self.task_index()]
    }

    /// This task's place among its component's tasks, from 0.
    #[doc(alias = "getThisTaskIndex")]
    pub fn task_index(&self) -> usize {
        self.placement.task_index
    }

    /// How many tasks this component has.
    pub fn task_count(&self) -> usize {
        self.own_tasks().len()
    }

    /// The tasks of a component in ascending order, for direct emits. `None` for an unknown id.
    #[doc(alias = "getComponentTasks")]
    pub fn tasks_of(&self, component_id: &str) -> Option<&[TaskId]> {
        let mut components = self.placement.components.iter();
        let (_, tasks) = components.find(|(id, _)| &**id == component_id)?;
        Some(tasks)
    }

    /// The topology's configuration, overlaid with the component's own.
    pub fn config(&self) -> &Config {
        &self.placement.config
    }

    /// For a spout that [resumes](crate::Spout::RESUMES), the positions of all its tasks at the
    /// checkpoint that this one has started from. There are none without checkpoints.
    pub fn positions(&self) -> Positions {
        self.internals().positions.lock().clone()
    }

    /// Reports an error as if a method had returned it, but fails and stops nothing.
    #[doc(alias = "reportError")]
    pub fn report_error(&self, error: impl Into<Error>) {
        (self.report_error)(&error.into());
    }

    /// Says how many records of this spout task's source are not yet done, for statistics and `status`.
    pub fn set_lag(&self, records: u64) {
        self.shared().meter().lag = Some(records);
    }

    pub(crate) fn as_owner(&self) -> Owner {
        Owner {
            store: self.placement.store.clone(),
            component: self.component_id().to_owned(),
            task_index: self.task_index(),
            task_count: self.task_count(),
            siblings: self.placement.siblings.clone(),
            report_error: self.report_error.clone(),
            attempt: None,
        }
    }

    /// Part of the unstable [`internal`](crate::internal).
    #[doc(hidden)]
    pub fn internals(&self) -> &TaskInternals {
        &self.placement.internals
    }

    pub(crate) fn shared(&self) -> &Arc<TaskShared> {
        &self.placement.shared
    }

    fn own_tasks(&self) -> &[TaskId] {
        &self.placement.components[self.placement.component].1
    }
}

impl fmt::Debug for TaskContext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TaskContext")
            .field("topology", &self.topology_name())
            .field("component", &self.component_id())
            .field("task", &self.task_id())
            .finish_non_exhaustive()
    }
}
