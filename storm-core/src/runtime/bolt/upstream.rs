//! How far each of a bolt's senders has come towards its end.

use std::collections::HashMap;

use crate::channel::{SenderId, Signal};
use crate::runtime::task::Task;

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
}

impl Upstream {
    pub(super) fn of(task: &Task) -> Self {
        let senders = task.setup.senders(&task.setup.spec().inputs);
        let phases: HashMap<_, _> = senders.map(|sender| (sender, Phase::Flowing)).collect();
        Self {
            counts: [phases.len(), 0, 0, 0],
            phases,
        }
    }

    pub(super) fn on_signal(&mut self, sender: SenderId, signal: &Signal) {
        let new = Phase::ALL
            .into_iter()
            .find(|phase| phase.signal() == *signal);
        if let (Some(new), Some(phase)) = (new, self.phases.get_mut(&sender)) {
            self.counts[std::mem::replace(phase, new) as usize] -= 1;
            self.counts[new as usize] += 1;
        }
    }

    /// The phase of the sender that is furthest from its end.
    pub(super) fn phase(&self) -> Phase {
        let mut phases = Phase::ALL.into_iter();
        (phases.find(|phase| self.counts[*phase as usize] > 0)).unwrap_or(Phase::Finished)
    }

    /// The senders that have nothing new, for a bolt that starts again and did not hear it.
    pub(super) fn ended(&self) -> impl Iterator<Item = SenderId> {
        let ended = self
            .phases
            .iter()
            .filter(|(_, phase)| **phase > Phase::Flowing);
        ended.map(|(sender, _)| *sender)
    }
}
