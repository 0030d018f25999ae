//! The gauge of how far a spout is behind.

use std::collections::HashMap;

use metrics::Gauge;
use storm_core::TaskContext;

const NAME: &str = "storm_kafka_lag";

/// One task's gauges. A partition that it no longer reads is set to zero, so that a sum over tasks
/// counts each partition once.
pub(crate) struct LagGauges {
    task: TaskContext,
    gauges: HashMap<(String, i32), (Gauge, u64)>,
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
            let (gauge, last) = former.remove(&key).unwrap_or_else(|| {
                let gauge = metrics::gauge!(
                    NAME,
                    "topology" => self.task.topology_name().to_owned(),
                    "component" => self.task.component_id().to_owned(),
                    "task" => self.task.task_id().to_string(),
                    "topic" => topic.to_owned(),
                    "partition" => partition.to_string(),
                );
                (gauge, 0)
            });
            let lag = lag.map_or(last, |lag| lag.max(0) as u64);
            gauge.set(lag as f64);
            self.gauges.insert(key, (gauge, lag));
        }
        former.values().for_each(|(gauge, _)| gauge.set(0));
        self.task
            .set_lag(self.gauges.values().map(|(_, lag)| lag).sum());
    }
}

impl Drop for LagGauges {
    fn drop(&mut self) {
        self.gauges.values().for_each(|(gauge, _)| gauge.set(0));
    }
}
