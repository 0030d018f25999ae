//! What `list` and `status` print for people.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use indicatif::HumanCount;

use super::table::{age, latency, printable, table};
use crate::{ComponentInfo, ErrorInfo, TopologyInfo, TopologySummary};

pub(super) fn list(topologies: &[TopologySummary]) -> Vec<String> {
    if topologies.is_empty() {
        return vec!["No topologies are running.".to_owned()];
    }
    let rows = topologies.iter().map(|topology| {
        [
            topology.name.clone(),
            topology.status.to_string(),
            topology.workers.to_string(),
            topology.tasks.to_string(),
            age(topology.uptime_secs.into()),
            topology.id.clone(),
        ]
    });
    let header = ["NAME", "STATUS", ">WORKERS", ">TASKS", ">UPTIME", "ID"];
    table(header, rows)
}

pub(super) fn status(topology: &TopologyInfo) -> Vec<String> {
    let executors = topology.components.values().flat_map(|c| &c.executors);
    let workers: BTreeSet<_> = executors
        .map(|executor| format!("{}:{}", executor.host, executor.port))
        .collect();
    let mut lines = vec![
        format!("Topology:  {} ({})", topology.name, topology.id),
        format!("Status:    {}", topology.status),
        format!("Uptime:    {}", age(topology.uptime_secs.into())),
        match workers.is_empty() {
            true => "Workers:   none assigned yet".to_owned(),
            false => format!("Workers:   {}", Vec::from_iter(workers).join(", ")),
        },
    ];
    let remark = topology.scheduler_status.iter().filter(|s| !s.is_empty());
    lines.extend(remark.map(|remark| format!("Scheduler: {remark}")));
    lines.push(String::new());
    lines.extend(components(topology));
    lines.push("These are Storm's sampled counts, in which a pack of records is one tuple.".into());
    for (id, component) in &topology.components {
        lines.extend(errors(id, &component.errors));
    }
    lines.iter().map(|line| printable(line)).collect()
}

fn components(topology: &TopologyInfo) -> Vec<String> {
    let count = |count| HumanCount(count).to_string();
    let row = |(id, component): (&String, &ComponentInfo)| {
        let tasks = component.executors.iter().map(|e| e.tasks.size_hint().0);
        let mean = (component.latency_ms).and_then(|ms| Duration::try_from_secs_f64(ms / 1e3).ok());
        [
            id.clone(),
            component.executors.len().to_string(),
            tasks.sum::<usize>().to_string(),
            count(
                component
                    .emitted
                    .values()
                    .copied()
                    .fold(0, u64::saturating_add),
            ),
            count(component.acked),
            count(component.failed),
            latency(mean),
            component.errors.len().to_string(),
        ]
    };
    let header = [
        "COMPONENT",
        ">EXECUTORS",
        ">TASKS",
        ">EMITTED",
        ">ACKED",
        ">FAILED",
        ">LATENCY",
        ">ERRORS",
    ];
    let own = (topology.components.iter()).filter(|(id, _)| !id.starts_with("__"));
    table(header, own.map(row))
}

/// Each distinct error once, without the frames of its Java stack trace.
fn errors(component: &str, errors: &[ErrorInfo]) -> Vec<String> {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    let mut seen = BTreeSet::new();
    let mut lines = Vec::new();
    for error in errors.iter().filter(|error| seen.insert(&error.message)) {
        let ago = age(now.as_secs().saturating_sub(error.time_secs));
        let worker = error.host.as_ref().zip(error.port);
        let place = worker.map_or_else(String::new, |(host, port)| format!(" on {host}:{port}"));
        lines.extend([
            String::new(),
            format!("Error in {component}{place}, {ago} ago:"),
        ]);
        let is_frame = |line: &&str| line.starts_with("\tat ") || line.starts_with("\t... ");
        let causes = error.message.lines().filter(|line| !is_frame(line));
        lines.extend(causes.map(|line| format!("  {line}")));
    }
    lines
}
