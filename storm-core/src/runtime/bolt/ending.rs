//! When a bolt whose senders have nothing new releases what it holds, and what it tells those
//! after it. A window must fire whole, so it waits for replays and totals where it can.

use std::time::Duration;

use tokio::time::Instant;

use super::upstream::Phase;
use crate::runtime::deadline::Deadline;
use crate::runtime::task::Task;

/// How long a failure may take to reach its spouts, and their `Replaying` to come back.
const QUIET: Duration = Duration::from_millis(200);
/// A record that always fails is replayed without end, so the wait for replays is bounded, by
/// these parts of the message timeout. The first is short, as a shutdown may be waiting for it.
const FIRST_REPLAY_WAITS_PER_TIMEOUT: u32 = 6;
const LATER_REPLAY_WAITS_PER_TIMEOUT: u32 = 2;

/// The next thing to do.
pub(super) enum EndStep {
    Wait,
    /// Call the operator's `exhausted`.
    Release,
    Announce(Phase),
    Finish,
}

/// What a task has to go by.
#[derive(Clone, Copy)]
pub(super) struct Situation {
    pub(super) upstream: Phase,
    /// When the task last failed a tree.
    pub(super) last_failure: Option<Instant>,
    pub(super) has_timers: bool,
    /// Whether results of its windows have no outcome yet, and whether one of those has failed.
    pub(super) has_pending_results: bool,
    pub(super) replays_results: bool,
}

/// A task's progress towards its end. It outlives the bolt, so a restart does not lose it.
pub(super) struct Ending {
    pub(super) announced: Phase,
    /// Whether the operator may hold something that it has not been told to release.
    has_unreleased: bool,
    has_released: bool,
    can_hold: bool,
    /// Since when no replay has been expected, while `replay_wait` runs.
    calm_since: Option<Instant>,
    waits_for_replays: bool,
    /// Whether the first release cannot wait for `Finished`, even if no spout waits for it.
    releases_early: bool,
    last_replay: Option<Instant>,
    /// With one spout task upstream, its `Replaying` answers every failure up to this time.
    answered: Option<Instant>,
    has_one_source: bool,
    quiet: Deadline,
    replay_wait: Deadline,
    ticket_wait: Deadline,
}

impl Ending {
    pub(super) fn new(task: &Task) -> Self {
        let (graph, own) = (&task.setup.topology.graph, task.setup.component);
        let is_final = task.setup.settings.is_exhaustion_final;
        let spec = task.setup.spec();
        // A later bolt may release at `Exhausted`, and needs this one's results by then: a rich bolt, or
        // one that holds tracked tuples, from another input or from this bolt's own trees.
        let is_needed_early = graph.downstream_of(own).into_iter().any(|bolt| {
            let bolt = &graph.components()[bolt];
            bolt.inputs.len() > 1
                || (bolt.is_rich && bolt.endpoint.is_none())
                || (bolt.keeps_tuples_in_windows() && (spec.starts_trees() || spec.is_stateful()))
        });
        let spouts = (0..graph.components().len()).filter(|&index| {
            graph.components()[index].inputs.is_empty() && graph.downstream_of(index).contains(&own)
        });
        let sources = spouts.map(|spout| task.setup.layout.tasks(spout).len());
        Self {
            announced: Phase::Flowing,
            has_unreleased: true,
            has_released: false,
            waits_for_replays: graph.leads_to_holder(own) && !is_final,
            releases_early: is_needed_early || is_final,
            can_hold: spec.windows.is_some() || spec.is_rich,
            calm_since: None,
            last_replay: None,
            answered: None,
            has_one_source: sources.sum::<usize>() == 1,
            quiet: Deadline::default(),
            replay_wait: Deadline::default(),
            ticket_wait: Deadline::default(),
        }
    }

    /// The operator has taken input, or has loaded state.
    pub(super) fn note_input(&mut self) {
        self.has_unreleased = true;
    }

    /// The operator has crashed while it released, and its successor must do so again.
    pub(super) fn note_failed_release(&mut self) {
        self.has_released = false;
    }

    /// A tracked batch has come although its senders had nothing new.
    pub(super) fn note_replay(&mut self) {
        self.last_replay = Some(Instant::now());
    }

    /// What those downstream must hear at once, because the task is further from its end than it
    /// has said.
    pub(super) fn setback(&mut self, now: Situation, task: &Task) -> Option<Phase> {
        if self.announced == Phase::Flowing {
            return None;
        }
        let phase = match now.upstream {
            Phase::Flowing => Phase::Flowing,
            _ if now.replays_results || self.expects_replays(now, task) => Phase::Replaying,
            _ => return None,
        };
        (phase < self.announced).then_some(phase)
    }

    fn expects_replays(&mut self, now: Situation, task: &Task) -> bool {
        let Situation {
            upstream,
            last_failure,
            ..
        } = now;
        if upstream == Phase::Replaying && self.has_one_source {
            self.answered = self.last_replay.max(last_failure);
        }
        if !self.waits_for_replays || upstream != Phase::Exhausted {
            return self.waits_for_replays && upstream == Phase::Replaying;
        }
        let latest = self.last_replay.max(last_failure);
        let Some(latest) = latest.filter(|_| latest > self.answered) else {
            return false;
        };
        self.quiet.set(latest + QUIET);
        self.quiet.poll_elapsed(task).is_none()
    }

    /// For a task that has nothing to do, and whose senders have nothing new. `is_awaited` says
    /// whether a spout may be waiting for what the operator holds.
    pub(super) fn next_step(
        &mut self,
        now: Situation,
        is_awaited: impl FnOnce() -> bool,
        task: &Task,
    ) -> EndStep {
        let timeout = task.setup.settings.message_timeout;
        let (is_finished, expects_replays) = (
            now.upstream == Phase::Finished,
            self.expects_replays(now, task),
        );
        let is_wanted = (self.can_hold || now.has_timers)
            && self.has_unreleased
            && (is_finished
                || !self.has_released && (self.releases_early || expects_replays)
                || is_awaited());
        let waits = match self.has_released {
            false => FIRST_REPLAY_WAITS_PER_TIMEOUT,
            true => LATER_REPLAY_WAITS_PER_TIMEOUT,
        };
        if !expects_replays {
            self.calm_since.get_or_insert_with(Instant::now);
        } else if self
            .calm_since
            .take()
            .is_some_and(|since| since.elapsed() > timeout / waits)
        {
            // These replays have nothing to do with those that started the wait.
            self.replay_wait.clear();
        }
        if is_wanted && expects_replays {
            self.replay_wait.set_unless_running(timeout / waits);
        }
        if is_wanted && (!expects_replays || self.replay_wait.poll_elapsed(task).is_some()) {
            (self.has_unreleased, self.has_released) = (false, true);
            self.replay_wait.clear();
            return EndStep::Release;
        }
        // Those downstream would start to wait too, and give up before this task's results came.
        if is_wanted && self.announced == Phase::Flowing {
            return EndStep::Wait;
        }
        let phase = match now.upstream.max(Phase::Exhausted) {
            _ if expects_replays || now.replays_results => Phase::Replaying,
            _ if now.has_pending_results => Phase::Exhausted,
            phase => phase,
        };
        if phase == self.announced {
            return EndStep::Wait;
        }
        // A ticket that is out may still get children from another task or thread. Once the
        // senders have finished, so have their trees, and only untracked inputs are worth a wait.
        let has_tickets_out = match phase {
            Phase::Finished => task.shared.has_untracked_tickets_out(),
            _ => phase > self.announced && task.shared.has_tickets_out(),
        };
        if has_tickets_out {
            self.ticket_wait.set_unless_running(timeout / 2);
            if self.ticket_wait.poll_elapsed(task).is_none() {
                return EndStep::Wait;
            }
        }
        self.ticket_wait.clear();
        if phase == Phase::Finished {
            EndStep::Finish
        } else {
            EndStep::Announce(phase)
        }
    }
}
