//! The gauge of how far a spout is behind.

use std::collections::HashMap;

use metrics::Gauge;
use storm_core::TaskContext;

const NAME: &str = "storm_kafka_lag";

/// One task's gauges. A partition that it no longer reads is set to zero, so that a sum over tasks
/// counts each partition once.
pub(crate) struct LagGauges {
    task: TaskContext,
    gauges: HashMap<(String, i32), Gauge>,
}

impl LagGauges {
    pub(crate) fn new(task: &TaskContext) -> Self {
        metrics::describe_gauge!(NAME, "Offsets of a Kafka partition that are not yet done");
        Self {
            task: task.clone(),
            gauges: HashMap::new(),
        }
    }

    /// Takes the lag of every partition that the task reads now. One whose lag is unknown keeps its
    /// last value.
    pub(crate) fn set<'a>(
        &mut self,
        lags: impl IntoIterator<Item = ((&'a str, i32), Option<i64>)>,
    ) {
        let mut former = std::mem::take(&mut self.gauges);
        for ((topic, partition), lag) in lags {
            let key = (topic.to_owned(), partition);
            let gauge = former.remove(&key).unwrap_or_else(|| {
                metrics::gauge!(
                    NAME,
                    "topology" => self.task.topology_name().to_owned(),
                    "component" => self.task.component_id().to_owned(),
                    "task" => self.task.task_id().to_string(),
                    "topic" => topic.to_owned(),
                    "partition" => partition.to_string(),
                )
            });
            if let Some(lag) = lag {
                gauge.set(lag.max(0) as f64);
            }
            self.gauges.insert(key, gauge);
        }
        former.values().for_each(|gauge| gauge.set(0));
    }
}

impl Drop for LagGauges {
    fn drop(&mut self) {
        self.set([]);
    }
}
