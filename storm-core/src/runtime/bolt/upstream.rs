//! How far each of a bolt's senders has come, in event time and towards its end.

use std::collections::{HashMap, HashSet};

use crate::channel::{Progress, SenderId, Signal};
use crate::graph::{Timing, WatermarkRules};
use crate::runtime::task::Task;
use crate::runtime::time::Watermark;

/// What a task has last said about its end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Phase {
    Flowing,
    Replaying,
    Exhausted,
    Finished,
}

impl Phase {
    const ALL: [Self; 4] = [
        Self::Flowing,
        Self::Replaying,
        Self::Exhausted,
        Self::Finished,
    ];

    pub(crate) fn signal(self) -> Signal {
        match self {
            Self::Flowing => Signal::Resumed,
            Self::Replaying => Signal::Replaying,
            Self::Exhausted => Signal::Exhausted,
            Self::Finished => Signal::Finished,
        }
    }
}

pub(super) struct Upstream {
    phases: HashMap<SenderId, Phase>,
    /// How many senders are in each phase.
    counts: [usize; Phase::ALL.len()],
    progress: HashMap<SenderId, Progress>,
    /// The senders that feed a table and have not caught up.
    loading: HashSet<SenderId>,
    /// There for a bolt with event time. One with windows has its own instead.
    pub(super) watermark: Option<Watermark>,
}

impl Upstream {
    pub(super) fn of(task: &Task) -> Self {
        let senders = task.setup.senders(&task.setup.spec().inputs);
        let phases: HashMap<_, _> = senders.map(|sender| (sender, Phase::Flowing)).collect();
        let (spec, components) = (task.setup.spec(), task.setup.topology.components());
        let has_time = |(input, _): &SenderId| {
            let (is_table, input) = (*input < spec.operators.table_inputs, &spec.inputs[*input]);
            !is_table && components[input.source].streams[input.stream].timing == spec.timing
        };
        let timed = task.setup.senders(&spec.inputs).filter(has_time);
        Self {
            progress: HashMap::new(),
            loading: (phases.keys().copied())
                .filter(|(input, _)| components[spec.inputs[*input].source].feeds_table())
                .collect(),
            watermark: (spec.timing != Timing::None && spec.windows.is_none())
                .then(|| Watermark::new(task, timed, &WatermarkRules::default())),
            counts: [phases.len(), 0, 0, 0],
            phases,
        }
    }

    pub(super) fn on_signal(&mut self, sender: SenderId, signal: &Signal) {
        if let Some(watermark) = &mut self.watermark {
            watermark.on_signal(sender, signal);
        }
        if let Signal::Progress(progress) = signal {
            self.progress.insert(sender, *progress);
        }
        let new = Phase::ALL
            .into_iter()
            .find(|phase| phase.signal() == *signal);
        if *signal == Signal::CaughtUp || new > Some(Phase::Flowing) {
            self.loading.remove(&sender);
        }
        if let (Some(new), Some(phase)) = (new, self.phases.get_mut(&sender)) {
            self.counts[std::mem::replace(phase, new) as usize] -= 1;
            self.counts[new as usize] += 1;
        }
    }

    /// Whether the senders on the first so many inputs have caught up.
    pub(super) fn is_caught_up(&self, inputs: usize) -> bool {
        self.loading.iter().all(|(input, _)| *input >= inputs)
    }

    /// The phase of the sender that is furthest from its end.
    pub(super) fn phase(&self) -> Phase {
        let mut phases = Phase::ALL.into_iter();
        (phases.find(|phase| self.counts[*phase as usize] > 0)).unwrap_or(Phase::Finished)
    }

    /// What the senders have said so far, for a bolt that starts again and did not hear it. A watermark
    /// that does not cover replays is left out, as it would make them late.
    pub(super) fn signals(&self) -> impl Iterator<Item = (SenderId, Signal)> {
        let progress = self.progress.iter().filter(|(_, it)| it.covers_replays());
        let ended = self
            .phases
            .iter()
            .filter(|(_, phase)| **phase > Phase::Flowing);
        (progress.map(|(sender, it)| (*sender, Signal::Progress(*it))))
            .chain(ended.map(|(sender, phase)| (*sender, phase.signal())))
    }
}
