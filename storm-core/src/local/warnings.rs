//! The warnings of an embedded topology, and the search for bolts that make no progress.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::stats::{ActivityFlag, ComponentStats, Stats};
use crate::task::{WARNING_PERIOD, Warning, WarningKind};

/// The latest warning of each kind for each component, with its time.
#[derive(Debug, Default)]
pub(super) struct RecentWarnings {
    warnings: Mutex<Vec<(Instant, Warning)>>,
    pub(super) activity: ActivityFlag,
}

impl RecentWarnings {
    pub(super) fn add(&self, warning: Warning) {
        let mut warnings = self.warnings.lock();
        warnings
            .retain(|(_, old)| (old.kind, &old.component) != (warning.kind, &warning.component));
        warnings.push((Instant::now(), warning));
    }

    /// Trouble that goes on is told of again each period, so what is two periods old is over.
    pub(super) fn current(&self) -> Vec<Warning> {
        let warnings = self.warnings.lock();
        let current = warnings.iter().filter(|(at, warning)| {
            warning.kind == WarningKind::NoProgress || at.elapsed() < WARNING_PERIOD * 2
        });
        current.map(|(_, warning)| warning.clone()).collect()
    }

    /// Compares the statistics once in each `period`, while any task has work. It never returns.
    pub(super) async fn watch_progress(&self, period: Duration, stats: impl Fn() -> Stats) {
        let (mut before, mut logged) = (stats(), None::<Instant>);
        loop {
            tokio::time::sleep(period).await;
            self.activity.lower();
            let now = stats();
            (self.warnings.lock()).retain(|(_, warning)| warning.kind != WarningKind::NoProgress);
            let may_log = logged.is_none_or(|logged| logged.elapsed() >= WARNING_PERIOD);
            for (before, bolt) in before.components().iter().zip(now.components()) {
                if !is_stuck(before, bolt, period) {
                    continue;
                }
                let message = format!(
                    "`{}` has finished no input in {period:?}, and {} more wait for it: look for a \
                     call that hangs, a store that is away or an outlet that nobody reads",
                    bolt.id, bolt.queued,
                );
                if may_log {
                    tracing::warn!("{message}");
                    logged = Some(Instant::now());
                }
                self.add(Warning {
                    kind: WarningKind::NoProgress,
                    component: bolt.id.clone(),
                    message,
                });
            }
            let mut components = before.components().iter().zip(now.components());
            let is_idle =
                components.all(|(before, now)| now.queued == 0 && now.busy == before.busy);
            before = now;
            if is_idle {
                self.activity.raised().await;
            }
        }
    }
}

/// A bolt that waits for room downstream is not at fault.
fn is_stuck(before: &ComponentStats, now: &ComponentStats, period: Duration) -> bool {
    let finished = |bolt: &ComponentStats| bolt.executed() + bolt.acked() + bolt.emitted();
    let has_worked = now.busy.saturating_sub(before.busy) >= period;
    let has_waiting = before.queued > 0 && now.blocked == before.blocked;
    !now.inputs.is_empty() && finished(now) == finished(before) && (has_worked || has_waiting)
}
