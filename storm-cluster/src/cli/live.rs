//! The table that `--live` redraws.

use std::time::Duration;

use indicatif::{HumanBytes, HumanCount};
use storm_core::stats::{ComponentStats, Stats};

use super::table::{latency, table};

/// A component that is busy for less than this share of its time is not marked as the bottleneck.
const SATURATED: f64 = 0.5;

/// It has a line of its own, and no row.
pub(super) const COORDINATOR: &str = "~checkpoints";

/// What one component did between two snapshots.
struct Interval<'a> {
    before: &'a ComponentStats,
    now: &'a ComponentStats,
    seconds: f64,
}

impl Interval<'_> {
    fn rate(&self, count: fn(&ComponentStats) -> u64) -> String {
        let gained = count(self.now).saturating_sub(count(self.before));
        HumanCount((gained as f64 / self.seconds).round() as u64).to_string()
    }

    /// The share of its tasks' time, from 0 to 1.
    fn share(&self, time: fn(&ComponentStats) -> Duration) -> f64 {
        let spent = time(self.now).saturating_sub(time(self.before));
        (spent.as_secs_f64() / self.seconds / self.now.tasks.max(1) as f64).min(1.0)
    }

    fn busy(&self) -> f64 {
        self.share(|stats| stats.busy)
    }

    /// A bolt's execute latency, or a spout's complete latency, of its slowest stream.
    fn p99(&self) -> Option<Duration> {
        let execute = self.now.inputs.iter().map(|input| &input.execute_latency);
        let complete = self.now.outputs.iter().map(|out| &out.complete_latency);
        let timed = execute.chain(complete).filter(|times| times.count() > 0);
        timed.map(|times| times.quantile(0.99)).max()
    }

    fn row(&self) -> [String; 9] {
        let is_spout = self.now.inputs.is_empty();
        let unless_spout = |cell| if is_spout { "-".to_owned() } else { cell };

        [
            self.now.id.clone(),
            self.now.tasks.to_string(),
            unless_spout(self.rate(ComponentStats::executed)),
            self.rate(ComponentStats::emitted),
            HumanCount(self.now.failed()).to_string(),
            unless_spout(HumanCount(self.now.queued).to_string()),
            latency(self.p99()),
            format!("{:.0}%", self.share(|stats| stats.blocked) * 100.0),
            busy_bar(self.busy()),
        ]
    }
}

/// The rates between two snapshots, with the busiest component marked if it is saturated.
pub(super) fn render(before: &Stats, now: &Stats) -> String {
    let seconds = now.uptime().saturating_sub(before.uptime()).as_secs_f64();
    let intervals: Vec<_> = (before.components().iter().zip(now.components()))
        .filter(|(_, now)| now.id != COORDINATOR)
        .map(|(before, now)| Interval {
            before,
            now,
            seconds,
        })
        .collect();
    let header = [
        "COMPONENT",
        ">TASKS",
        ">IN/S",
        ">OUT/S",
        ">FAILED",
        ">QUEUED",
        ">P99",
        ">BLOCKED",
        "BUSY",
    ];
    let mut lines = table(header, intervals.iter().map(Interval::row));
    mark_bottleneck(
        &mut lines,
        intervals.iter().map(|it| (&*it.now.id, it.busy())),
    );
    lines.extend(now.component(COORDINATOR).map(checkpoints));
    lines.join("\n")
}

/// Marks the busiest row of a table if it is saturated, and adds the verdict. `rows` has each id and busy share.
pub(super) fn mark_bottleneck<'a>(
    table: &mut Vec<String>,
    rows: impl Iterator<Item = (&'a str, f64)>,
) {
    let saturated = rows
        .zip(&mut table[1..])
        .filter(|((_, busy), _)| *busy >= SATURATED);
    let verdict = match saturated.max_by(|((_, a), _), ((_, b), _)| a.total_cmp(b)) {
        Some(((id, _), line)) => {
            line.push_str(" ◀");
            let id = super::table::printable(id);
            format!("Bottleneck: {id}. Give it more tasks or concurrency, or less work.")
        }
        None => "No bottleneck: every component has time to spare.".to_owned(),
    };
    table.push(verdict);
}

pub(super) fn busy_bar(share: f64) -> String {
    let bar = "█".repeat((share.clamp(0.0, 1.0) * 5.0).round() as usize);
    format!("{bar:░<5} {:3.0}%", share * 100.0)
}

fn checkpoints(coordinator: &ComponentStats) -> String {
    let last = coordinator
        .checkpoint
        .as_ref()
        .map_or("No checkpoint yet".to_owned(), |last| {
            let (age, took, size) = (
                last.age.as_secs_f64(),
                latency(Some(last.duration)),
                HumanBytes(last.bytes),
            );
            format!(
                "Checkpoint {}: {age:.1} s ago, took {took}, {size}",
                last.number
            )
        });
    format!("{last}. Rollbacks: {}.", coordinator.restarts)
}

#[cfg(test)]
mod tests {
    use storm_core::prelude::*;

    use super::*;

    #[derive(Clone, Tuple)]
    struct Number {
        value: u64,
    }

    #[bolt]
    async fn pass(number: Number, out: &mut Output<Number>, millis: &u64) {
        if *millis > 0 {
            tokio::time::sleep(Duration::from_millis(*millis)).await;
        }
        out.emit(number).await;
    }

    #[tokio::test(start_paused = true)]
    async fn the_slow_bolt_is_marked_and_not_those_that_wait_for_it() {
        let mut t = TopologyBuilder::new();
        t.config_mut().set_queue_size(16);
        let numbers = (0..).map(|value| Number { value });
        let numbers = t.spout_iter("numbers", numbers).output();
        let quick = t.bolt("quick", pass(0)).shuffle(&numbers).output();
        let slow = t.bolt("slow", pass(10)).shuffle(&quick).output();
        t.bolt("last", pass(1)).shuffle(&slow);
        let handle = t.build().unwrap().start().await.unwrap();

        let before = handle.stats();
        tokio::time::sleep(Duration::from_secs(10)).await;
        let table = render(&before, &handle.stats());
        let marked = table.lines().filter(|line| line.contains('◀'));
        assert_eq!(marked.count(), 1, "{table}");
        assert!(table.contains("Bottleneck: slow."), "{table}");
    }

    #[tokio::test(start_paused = true)]
    async fn the_last_checkpoint_has_a_line() {
        let mut t = TopologyBuilder::new();
        t.checkpoints(Duration::from_secs(1));
        let numbers = t
            .spout_iter("numbers", (0..).map(|value| Number { value }))
            .output();
        t.bolt("slow", pass(10)).shuffle(&numbers);
        let handle = t.build().unwrap().start().await.unwrap();

        let before = handle.stats();
        assert!(render(&before, &before).ends_with("No checkpoint yet. Rollbacks: 0."));
        tokio::time::sleep(Duration::from_secs(2)).await;
        let table = render(&before, &handle.stats());
        assert!(
            table.contains("Checkpoint 1: 0.") && table.contains(" B. ") && !table.contains('~'),
            "{table}"
        );
    }
}
