//! Which tasks each component has.

use std::sync::Arc;

use super::Graph;
use super::error::{BuildError, BuildErrorKind};
use super::settings::Settings;
use crate::channel::TaskId;

/// The tasks of each of a topology's components.
#[derive(Clone, Debug)]
pub struct Layout(Arc<[Arc<[TaskId]>]>);

impl Layout {
    /// The bits of a root that name its spout task allow no more.
    pub(crate) const MAX_SPOUT_TASKS: usize = 1 << 12;
    const MAX_TASKS: usize = 1 << 16;

    /// Takes each component's tasks in ascending order. Every component needs at least one.
    pub fn new(tasks: impl IntoIterator<Item = Vec<TaskId>>) -> Self {
        Self(tasks.into_iter().map(Arc::from).collect())
    }

    /// Numbers the tasks as Storm does: from 1, over the components in the order of their ids.
    ///
    /// # Errors
    /// If a component's settings cannot be used, or there are too many tasks.
    pub fn embedded(graph: &Graph) -> Result<Self, BuildError> {
        let mut by_id: Vec<_> = graph.components().iter().enumerate().collect();
        by_id.sort_by_key(|(_, component)| &component.id);
        let mut tasks = vec![Vec::new(); by_id.len()];
        let (mut all, mut of_spouts) = (0_usize, 0_usize);
        for (index, component) in by_id {
            let count = Settings::of(graph, component)?.tasks;
            let first = all + 1;
            all = all.saturating_add(count);
            if component.starts_trees() {
                of_spouts = of_spouts.saturating_add(count);
            }
            if all > Self::MAX_TASKS || of_spouts > Self::MAX_SPOUT_TASKS {
                let problem = format!(
                    "takes the topology past its limit of {} tasks, {} of them in spouts and windows",
                    Self::MAX_TASKS,
                    Self::MAX_SPOUT_TASKS,
                );
                return Err(BuildError::at(
                    BuildErrorKind::InvalidSetting,
                    &component.id,
                    problem,
                ));
            }
            tasks[index] = (first..=all).map(|id| TaskId::from(id as u32)).collect();
        }
        let layout = Self::new(tasks);
        super::window_check::check(graph, &layout)?;
        Ok(layout)
    }

    /// The tasks of the component at `index`.
    pub fn tasks(&self, component: usize) -> &Arc<[TaskId]> {
        &self.0[component]
    }
}
