//! A thread that looks after the task, and goes on even when user code blocks the runtime.

use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{io, thread};

use storm_core::stats::ComponentStats;
use tokio::sync::oneshot;

use super::metrics::PublishedCounts;
use super::reporter::Reporter;
use super::task::MonitoredTask;
use super::wire::frame::Outbound;
use crate::process::CLEANUP_LIMIT;

const BEAT: Duration = Duration::from_millis(250);
const BEATS_PER_REPORT: u64 = 4;
/// How long a busy bolt's held records may keep the others of their trees pending.
const LONGEST_SHARED_HOLD: Duration = Duration::from_millis(500);

struct Monitor {
    task: Arc<MonitoredTask>,
    counters: PublishedCounts,
    reporter: Reporter,
    /// The sum of the task's counts when it last changed, and the time spent busy by then.
    progress: (u64, Duration),
    /// The time spent busy by the last report.
    busy: Duration,
    reported_at: Option<Instant>,
}

/// `give_up` is told when a task outlasts its worker. The monitor ends with its receiver.
pub(super) fn start(task: Arc<MonitoredTask>, give_up: oneshot::Sender<()>) -> io::Result<()> {
    let monitor = Monitor {
        reporter: Reporter::new(task.assignment.task.into()),
        task,
        counters: PublishedCounts::default(),
        progress: (0, Duration::ZERO),
        busy: Duration::ZERO,
        reported_at: None,
    };
    let thread = thread::Builder::new().name("monitor".into());
    thread.spawn(|| monitor.run(give_up)).map(drop)
}

impl Monitor {
    fn run(mut self, give_up: oneshot::Sender<()>) {
        let transport = self.task.transport.clone();
        let mut patience = self.task.assignment.message_timeout / 4;
        if self.task.assignment.may_hold_inputs() {
            patience = patience.min(LONGEST_SHARED_HOLD);
        }
        let mut beats = 0;
        while !transport.is_broken() {
            thread::sleep(BEAT);
            if give_up.is_closed() {
                return;
            }
            transport.move_unfinished(patience);
            // While the bridge holds us back it expects nothing, and these would only pile up.
            if transport.is_moving() {
                transport.send_frame(Outbound::Heartbeat);
                beats += 1;
                if beats % BEATS_PER_REPORT == 0 {
                    let stats = self.task.stats();
                    self.counters.publish(&stats, &transport);
                    if let Ok(json) = serde_json::to_string(&self.reporter.report(&stats)) {
                        transport.send_frame(Outbound::Report(&json));
                    }
                    if !stats.inputs.is_empty() {
                        self.look_for_a_stuck_call(&stats);
                    }
                    transport.repeat_signals();
                }
            }
            transport.flush();
        }
        // The worker is gone. The task gets its moment to clean up, and no more.
        self.task.orphaned.notify_one();
        thread::sleep(CLEANUP_LIMIT);
        let _ = give_up.send(());
    }

    /// Heartbeats go on whatever a handler does, so one that never ends must be told of.
    fn look_for_a_stuck_call(&mut self, stats: &ComponentStats) {
        let assignment = &self.task.assignment;
        let limit = assignment.message_timeout * 2;
        let settled = stats.acked() + stats.failed() + stats.emitted();
        let mut ages = None;
        (self.task.transport).with_open_tuples(|inputs, _| ages = inputs.ages());
        let (tracked, (youngest, oldest)) = (ages.is_some(), ages.unwrap_or_default());
        // Tracked inputs may have their timeouts reset. For others, only the time spent can tell.
        if tracked || settled != self.progress.0 {
            self.progress = (settled, stats.busy);
        }
        let is_in_a_call = std::mem::replace(&mut self.busy, stats.busy) + BEAT < stats.busy;
        let is_starved = youngest > assignment.message_timeout * 3 / 4 && !is_in_a_call;
        let problem = if is_starved && assignment.may_lack_holds_inputs() {
            format!(
                "has held its tickets for {} s while no input came: if it keeps them until more \
                 input comes, mark it `holds_inputs` and have it reset their timeouts",
                youngest.as_secs(),
            )
        } else if oldest.max(stats.busy.saturating_sub(self.progress.1)) > limit {
            let secs = limit.as_secs();
            format!("has neither finished an input nor reset its timeout in {secs} s")
        } else {
            return;
        };
        if self.reported_at.is_none_or(|at| at.elapsed() > limit) {
            self.reported_at = Some(Instant::now());
            let (id, task) = (&assignment.spec().id, assignment.task);
            (self.task).report_error(&format!("`{id}` (task {task}) {problem}"));
        }
    }
}
