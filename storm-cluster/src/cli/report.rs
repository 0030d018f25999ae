//! What `list` and `status` print for people.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use indicatif::HumanCount;

use super::live::{COORDINATOR, busy_bar, mark_bottleneck};
use super::table::{age, latency, printable, table};
use crate::{ComponentInfo, ErrorInfo, LoadInfo, TopologyInfo, TopologySummary};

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
    lines.extend(topology.assigned.map(|it| {
        format!(
            "Assigned:  {:.0} MB of heap, {:.0} MB off heap, {:.0}% CPU",
            it.heap_mb, it.off_heap_mb, it.cpu_percent
        )
    }));
    lines.push(String::new());
    let own = Vec::from_iter(
        (topology.components.iter()).filter(|(id, _)| !id.starts_with("__") && *id != COORDINATOR),
    );
    lines.extend(components(&own));
    lines.extend(topology.checkpoint.iter().map(|last| {
        format!(
            "Checkpoint {}: {} ago. Rollbacks: {}.",
            last.number,
            since(last.time_millis),
            last.rollbacks
        )
    }));
    lines.extend(own.iter().filter_map(|(id, component)| {
        Some(format!("{id}: {}.", remarks(component.load.as_ref()?)?))
    }));
    let oldest = own
        .iter()
        .filter_map(|(_, it)| Some(it.load.as_ref()?.time_millis))
        .min();
    lines.extend(oldest.map(|time| format!("These figures are up to {} old.", since(time))));
    if own.iter().any(|(_, component)| component.load.is_none()) {
        lines.push("Rows without rates have Storm's sampled counts.".into());
    }
    for (id, component) in &topology.components {
        lines.extend(errors(id, &component.errors));
    }
    lines.iter().map(|line| printable(line)).collect()
}

fn since(millis: u64) -> String {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    age(now.saturating_sub(Duration::from_millis(millis)).as_secs())
}

fn count(count: u64) -> String {
    HumanCount(count).to_string()
}

fn components(components: &[(&String, &ComponentInfo)]) -> Vec<String> {
    let row = |&(id, component): &(&String, &ComponentInfo)| {
        let mean = (component.latency_ms).and_then(|ms| Duration::try_from_secs_f64(ms / 1e3).ok());
        let of_load =
            |cell: fn(&LoadInfo) -> String| component.load.as_ref().map_or("-".to_owned(), cell);
        [
            id.clone(),
            component.executors.len().to_string(),
            component.tasks().to_string(),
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
            count(
                (component.errors.len() as u64)
                    .max(component.load.as_ref().map_or(0, |it| it.errors)),
            ),
            of_load(|load| count(load.executed_per_sec.round() as u64)),
            of_load(|load| count(load.emitted_per_sec.round() as u64)),
            of_load(|load| format!("{:.0}%", load.blocked * 100.0)),
            of_load(|load| busy_bar(load.busy)),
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
        ">IN/S",
        ">OUT/S",
        ">BLOCKED",
        "BUSY",
    ];
    let mut lines = table(header, components.iter().map(row));
    if components
        .iter()
        .any(|(_, component)| component.load.is_some())
    {
        mark_bottleneck(
            &mut lines,
            components
                .iter()
                .map(|(id, it)| (id.as_str(), it.load.as_ref().map_or(0.0, |load| load.busy))),
        );
    }
    lines
}

/// What only some components have.
fn remarks(load: &LoadInfo) -> Option<String> {
    // RFC 3339 has only these years, so the end of time is left out too.
    let time = |millis: i64| {
        let time = (0..253_402_300_800_000)
            .contains(&millis)
            .then(|| SystemTime::UNIX_EPOCH + Duration::from_millis(millis as u64))?;
        Some(format!(
            "watermark {}, {} ago",
            humantime::format_rfc3339_seconds(time),
            since(millis as u64)
        ))
    };
    let failures = (load.failures.iter())
        .map(|(kind, times)| format!("{} {}", count(*times), kind.replace('_', " ")));
    let others = [
        load.lag.map(|lag| format!("lag {}", count(lag))),
        load.watermark.and_then(time),
        (load.late > 0).then(|| format!("{} late", count(load.late))),
    ];
    let all = Vec::from_iter(others.into_iter().flatten().chain(failures));
    (!all.is_empty()).then(|| all.join("; "))
}

/// The newest of each group of errors that differ only in numbers, without the frames of its Java stack trace.
fn errors(component: &str, errors: &[ErrorInfo]) -> Vec<String> {
    fn causes(error: &ErrorInfo) -> impl Iterator<Item = &str> {
        let lines = error
            .message
            .lines()
            .filter(|line| !line.starts_with("\tat ") && !line.starts_with("\t... "));
        lines.map(|line| line.trim_start_matches("rs.storm.bridge.ChildError: "))
    }
    let shape = |error| {
        String::from_iter(
            causes(error)
                .flat_map(str::chars)
                .filter(|c| !c.is_ascii_digit()),
        )
    };
    let (mut seen, mut lines) = (BTreeSet::new(), Vec::new());
    for error in errors.iter().filter(|error| seen.insert(shape(error))) {
        let ago = since(error.time_secs.saturating_mul(1000));
        let worker = error.host.as_ref().zip(error.port);
        let place = worker.map_or_else(String::new, |(host, port)| format!(" on {host}:{port}"));
        let repeats = match errors
            .iter()
            .filter(|other| shape(other) == shape(error))
            .count()
        {
            1 => String::new(),
            alike => format!(", like {alike} of its last {}", errors.len()),
        };
        lines.extend([
            String::new(),
            format!("Error in {component}{place}, {ago} ago{repeats}:"),
        ]);
        lines.extend(causes(error).map(|line| format!("  {line}")));
    }
    lines
}
