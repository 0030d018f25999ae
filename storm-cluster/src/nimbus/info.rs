//! What Nimbus reports about the cluster and its topologies.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::RangeInclusive;

use serde::Serialize;

use super::definition::{CONTROL_STREAM, IDLE_SPOUT, NOTICE_STREAM, OUTCOME_STREAM, RELAY};
use super::task_report::{self, CheckpointInfo, LoadInfo, TaskReport, add_counts};
use crate::rpc::thrift::{DecodeError, Struct, ThriftValue};

type Result<T> = std::result::Result<T, DecodeError>;

/// The cluster's room for workers, and its topologies.
#[doc(alias = "ClusterSummary")]
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ClusterInfo {
    /// The leader's Storm version.
    pub version: String,
    /// How many workers the supervisors can run.
    pub slots: u32,
    /// How many workers they do run.
    pub used_slots: u32,
    /// The topologies, by name.
    pub topologies: Vec<TopologySummary>,
}

/// One line of the list of topologies.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct TopologySummary {
    /// The id of this submission, which also names its folder of worker logs.
    pub id: String,
    /// The name that it was submitted under.
    pub name: String,
    /// What it is doing.
    pub status: TopologyStatus,
    /// Seconds since it was submitted.
    pub uptime_secs: u32,
    /// Worker JVMs that are assigned to it.
    pub workers: u32,
    /// Executors, Storm's own included.
    pub executors: u32,
    /// Tasks, Storm's own included.
    pub tasks: u32,
}

/// What a topology is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum TopologyStatus {
    /// Its spouts emit.
    Active,
    /// Its spouts are paused.
    Inactive,
    /// Its spouts are paused until its workers are assigned anew.
    Rebalancing,
    /// Its spouts are paused until it is removed.
    Killed,
    /// A status that this client does not know.
    Unknown,
}

/// A topology with its statistics and errors.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct TopologyInfo {
    /// The id of this submission, which also names its folder of worker logs.
    pub id: String,
    /// The name that it was submitted under.
    pub name: String,
    /// What it is doing.
    pub status: TopologyStatus,
    /// Seconds since it was submitted.
    pub uptime_secs: u32,
    /// The scheduler's remark, such as why it found no room.
    pub scheduler_status: Option<String>,
    /// What the scheduler has set aside for it.
    pub assigned: Option<Resources>,
    /// Its last checkpoint, if it has taken one.
    pub checkpoint: Option<CheckpointInfo>,
    /// Its components by id. The ids of Storm's own start with `__`.
    pub components: BTreeMap<String, ComponentInfo>,
}

/// Memory and CPU, for all the workers of a topology.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct Resources {
    /// For the JVMs' heaps.
    pub heap_mb: f64,
    /// For all else, which includes the Rust processes.
    pub off_heap_mb: f64,
    /// 100 is one core.
    pub cpu_percent: f64,
}

/// One spout or bolt, summed over its tasks since each of them started.
///
/// A Rust component counts its records exactly. One that has no [`load`](Self::load) has Storm's counts, which
/// are sampled. Both are late by up to the cluster's `executor.metrics.frequency.secs`.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct ComponentInfo {
    /// Where it runs.
    pub executors: Vec<ExecutorInfo>,
    /// Tuples emitted, by stream.
    pub emitted: BTreeMap<String, u64>,
    /// Tuples that a bolt was given.
    pub executed: u64,
    /// A spout's trees that were completed, or the inputs that a bolt acked.
    pub acked: u64,
    /// A spout's trees that failed or timed out, or the inputs that a bolt failed.
    pub failed: u64,
    /// The mean of a spout's complete latency, or of a bolt's time for an input.
    pub latency_ms: Option<f64>,
    /// What Storm has sampled of [`acked`](Self::acked), where a pack of records is one tuple.
    pub acked_storm_tuples: u64,
    /// There once a Rust task has reported.
    pub load: Option<LoadInfo>,
    /// Its last ten errors, newest first.
    pub errors: Vec<ErrorInfo>,
}

/// Where some tasks of a component run.
#[doc(alias = "ExecutorSummary")]
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ExecutorInfo {
    /// The ids of its tasks.
    pub tasks: RangeInclusive<u32>,
    /// The worker's host.
    pub host: String,
    /// The worker's port, which also names the folder of its log.
    pub port: u16,
    /// Seconds since it started: zero until it has.
    pub uptime_secs: u32,
}

/// An error that a component reported.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ErrorInfo {
    /// The error, as a Java stack trace.
    pub message: String,
    /// When it happened, in seconds since 1970.
    pub time_secs: u64,
    /// The worker's host.
    pub host: Option<String>,
    /// The worker's port.
    pub port: Option<u16>,
}

impl fmt::Display for TopologyStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl TopologyStatus {
    fn decode(value: &ThriftValue) -> Result<Self> {
        Ok(match &*value.as_text()? {
            "ACTIVE" => Self::Active,
            "INACTIVE" => Self::Inactive,
            "REBALANCING" => Self::Rebalancing,
            "KILLED" => Self::Killed,
            _ => Self::Unknown,
        })
    }
}

fn each<T>(list: &ThriftValue, decode: impl Fn(&Struct) -> Result<T>) -> Result<Vec<T>> {
    let items = list.as_list()?.iter();
    items.map(|item| decode(item.as_struct()?)).collect()
}

impl ClusterInfo {
    pub(crate) fn decode(value: &ThriftValue) -> Result<Self> {
        let cluster = value.as_struct()?;
        let slots = |id| {
            let counts = each(cluster.field(1)?, |host| host.field(id)?.as_count())?;
            Result::Ok(counts.into_iter().fold(0, u32::saturating_add))
        };
        let mut topologies = each(cluster.field(3)?, TopologySummary::decode)?;
        topologies.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(Self {
            version: String::new(),
            slots: slots(3)?,
            used_slots: slots(4)?,
            topologies,
        })
    }
}

impl TopologySummary {
    fn decode(summary: &Struct) -> Result<Self> {
        Ok(Self {
            id: summary.field(1)?.as_text()?,
            name: summary.field(2)?.as_text()?,
            tasks: summary.field(3)?.as_count()?,
            executors: summary.field(4)?.as_count()?,
            workers: summary.field(5)?.as_count()?,
            uptime_secs: summary.field(6)?.as_count()?,
            status: TopologyStatus::decode(summary.field(7)?)?,
        })
    }
}

impl TopologyInfo {
    pub(crate) fn decode(value: &ThriftValue) -> Result<Self> {
        let info = value.as_struct()?;
        let mut components = BTreeMap::<String, ComponentInfo>::new();
        let mut reports = BTreeMap::<String, BTreeMap<u32, TaskReport>>::new();
        for executor in info.field(4)?.as_list()? {
            let executor = executor.as_struct()?;
            let id = executor.field(2)?.as_text()?;
            let component = components.entry(id.clone()).or_default();
            component.executors.push(ExecutorInfo::decode(executor)?);
            if let Some(stats) = executor.optional(7) {
                component.add(stats.as_struct()?)?;
                reports
                    .entry(id)
                    .or_default()
                    .extend(reports_in(stats.as_struct()?)?.map(|it| (it.task, it)));
            }
        }
        for (id, errors) in info.field(6)?.as_map()? {
            let component = components.entry(id.as_text()?).or_default();
            component.errors = each(errors, ErrorInfo::decode)?;
        }
        components.retain(|id, _| id != IDLE_SPOUT && id != RELAY);
        for (id, component) in &mut components {
            component.count_records(reports.get(id).into_iter().flat_map(BTreeMap::values));
            component.executors.sort_by_key(|each| *each.tasks.start());
        }
        let assigned = |id| info.optional(id)?.as_double().ok();
        let resources = || {
            Some(Resources {
                heap_mb: assigned(524)?,
                off_heap_mb: assigned(525)?,
                cpu_percent: assigned(526)?,
            })
        };
        Ok(Self {
            assigned: resources(),
            checkpoint: (reports.into_values().flat_map(BTreeMap::into_values))
                .find_map(|report| report.checkpoint),
            id: info.field(1)?.as_text()?,
            name: info.field(2)?.as_text()?,
            uptime_secs: info.field(3)?.as_count()?,
            status: TopologyStatus::decode(info.field(5)?)?,
            scheduler_status: info.optional(513).map(ThriftValue::as_text).transpose()?,
            components,
        })
    }
}

impl ComponentInfo {
    /// The number of its tasks.
    pub fn tasks(&self) -> usize {
        self.executors
            .iter()
            .map(|executor| executor.tasks.size_hint().0)
            .sum()
    }

    /// Puts the tasks' own counts, if there are any, in place of Storm's.
    fn count_records<'a>(&mut self, reports: impl Iterator<Item = &'a TaskReport>) {
        self.acked_storm_tuples = self.acked;
        for report in reports {
            match &mut self.load {
                Some(load) => load.add(&report.load),
                None => {
                    (self.emitted, self.executed, self.acked) = Default::default();
                    (self.load, self.latency_ms) = (Some(report.load.clone()), None);
                }
            }
            add_counts(&mut self.emitted, &report.emitted);
            self.executed = self.executed.saturating_add(report.executed);
            self.add_acked(report.acked, report.latency_ms);
        }
        if let Some(load) = &self.load {
            self.failed = load.failures.values().copied().fold(0, u64::saturating_add);
        }
    }

    fn add_acked(&mut self, acked: u64, latency_ms: Option<f64>) {
        self.acked = self.acked.saturating_add(acked);
        if let Some(latency) = latency_ms.filter(|_| acked > 0) {
            let mean = self.latency_ms.get_or_insert(0.0);
            *mean += (latency - *mean) * acked as f64 / self.acked as f64;
        }
    }

    /// Adds one executor's statistics.
    fn add(&mut self, stats: &Struct) -> Result<()> {
        for (_, stream, count) in all_time(stats.field(1)?)? {
            let sum = self.emitted.entry(stream).or_default();
            *sum = sum.saturating_add(count.as_count()?);
        }
        // A spout's statistics are numbered like the first three of a bolt's.
        let union = stats.field(3)?.as_struct()?;
        let stats = union.field(1).or_else(|_| union.field(2))?.as_struct()?;
        let latencies = all_time(stats.field(3)?)?;
        for (key, _, acked) in all_time(stats.field(1)?)? {
            let latency = latencies.iter().find(|(other, ..)| *other == key);
            self.add_acked(
                acked.as_count()?,
                latency
                    .map(|(.., latency)| latency.as_double())
                    .transpose()?,
            );
        }
        for (id, sum) in [(2, &mut self.failed), (4, &mut self.executed)] {
            for (.., count) in stats.optional(id).map_or(Ok(Vec::new()), all_time)? {
                *sum = sum.saturating_add(count.as_count()?);
            }
        }
        Ok(())
    }
}

fn all_time_entries(windows: &ThriftValue) -> Result<&[(ThriftValue, ThriftValue)]> {
    let wanted = ThriftValue::from(":all-time");
    let found = windows.as_map()?.iter().find(|(name, _)| *name == wanted);
    found.map_or(Ok(&[]), |(_, window)| window.as_map())
}

/// The reports of an executor's tasks.
fn reports_in(stats: &Struct) -> Result<impl Iterator<Item = TaskReport>> {
    let transferred = stats.optional(2).map_or(Ok(&[][..]), all_time_entries)?;
    Ok(transferred.iter().filter_map(|(stream, _)| {
        serde_json::from_str(stream.as_text().ok()?.strip_prefix(task_report::PREFIX)?).ok()
    }))
}

/// The key, stream and figure of each entry in a statistic's all-time window.
fn all_time(windows: &ThriftValue) -> Result<Vec<(&ThriftValue, String, &ThriftValue)>> {
    let mut entries = Vec::new();
    for (key, figure) in all_time_entries(windows)? {
        let stream = match key {
            ThriftValue::Struct(global_id) => global_id.field(2)?.as_text()?,
            name => name.as_text()?,
        };
        if !stream.starts_with("__")
            && ![NOTICE_STREAM, OUTCOME_STREAM, CONTROL_STREAM].contains(&stream.as_str())
        {
            entries.push((key, stream, figure));
        }
    }
    Ok(entries)
}

impl ExecutorInfo {
    fn decode(executor: &Struct) -> Result<Self> {
        let tasks = executor.field(1)?.as_struct()?;
        Ok(Self {
            tasks: tasks.field(1)?.as_count()?..=tasks.field(2)?.as_count()?,
            host: executor.field(3)?.as_text()?,
            port: executor.field(4)?.as_count()?,
            uptime_secs: executor.field(5)?.as_count()?,
        })
    }
}

impl ErrorInfo {
    fn decode(error: &Struct) -> Result<Self> {
        Ok(Self {
            message: error.field(1)?.as_text()?,
            time_secs: error.field(2)?.as_count()?,
            host: error.optional(3).map(ThriftValue::as_text).transpose()?,
            port: error.optional(4).map(ThriftValue::as_count).transpose()?,
        })
    }
}
