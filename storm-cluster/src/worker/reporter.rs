//! Making the reports that `status` shows.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant, SystemTime};

use storm_core::stats::ComponentStats;

use crate::nimbus::task_report::{CheckpointInfo, LoadInfo, TaskReport};

/// Rates are of so many reports, which come each second.
const SAMPLES: usize = 10;

pub(super) struct Reporter {
    task: u32,
    samples: VecDeque<Sample>,
}

/// Totals: records executed and emitted, and seconds busy and blocked.
struct Sample(Instant, [f64; 4]);

fn millis(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH)
        .unwrap_or_default()
        .as_millis() as u64
}

impl Reporter {
    pub(super) fn new(task: u32) -> Self {
        Self {
            task,
            samples: [Sample(Instant::now(), [0.0; 4])].into(),
        }
    }

    pub(super) fn report(&mut self, stats: &ComponentStats) -> TaskReport {
        let is_spout = stats.inputs.is_empty();
        let inputs = stats
            .inputs
            .iter()
            .map(|it| (&it.outcomes, &it.execute_latency));
        let outputs = stats
            .outputs
            .iter()
            .map(|it| (&it.outcomes, &it.complete_latency));
        let (mut failures, mut timed, mut time) = (BTreeMap::new(), 0, 0.0);
        for (outcomes, latency) in inputs.chain(outputs.filter(|_| is_spout)) {
            for (kind, count) in outcomes.failures().filter(|(_, count)| *count > 0) {
                *failures.entry(kind.as_str().to_owned()).or_default() += count;
            }
            timed += latency.count();
            time +=
                latency.mean().div_duration_f64(Duration::from_millis(1)) * latency.count() as f64;
        }
        let [executed_per_sec, emitted_per_sec, busy, blocked] = self.rates(stats);
        TaskReport {
            task: self.task,
            emitted: stats
                .outputs
                .iter()
                .map(|it| (it.stream.clone(), it.emitted))
                .collect(),
            executed: stats.executed(),
            acked: stats.acked(),
            latency_ms: (timed > 0).then(|| time / timed as f64),
            load: LoadInfo {
                time_millis: millis(SystemTime::now()),
                executed_per_sec,
                emitted_per_sec,
                busy: busy.min(1.0),
                blocked: blocked.min(1.0),
                failures,
                errors: stats.errors,
                late: stats.late,
                lag: stats.lag,
                watermark: stats.watermarks.first().copied().flatten(),
            },
            checkpoint: stats.checkpoint.as_ref().map(|last| CheckpointInfo {
                number: last.number,
                time_millis: millis(last.time),
                rollbacks: stats.restarts,
            }),
        }
    }

    fn rates(&mut self, stats: &ComponentStats) -> [f64; 4] {
        let totals = [
            stats.executed() as f64,
            stats.emitted() as f64,
            stats.busy.as_secs_f64(),
            stats.blocked.as_secs_f64(),
        ];
        let Sample(since, before) = &self.samples[0];
        // A bolt that starts again after its end counts from zero.
        let rates = std::array::from_fn(|it| {
            (totals[it] - before[it]).max(0.0) / since.elapsed().as_secs_f64()
        });
        self.samples.push_back(Sample(Instant::now(), totals));
        if self.samples.len() > SAMPLES {
            self.samples.pop_front();
        }
        rates
    }
}
